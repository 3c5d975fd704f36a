//! Builds values in an arena from any serde source.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::object::Member;
use crate::{Arena, Deferred, Json, Object};

/// The deepest nesting that is read. Code that walks a value recursively relies on it.
pub const MAX_DEPTH: usize = 256;

impl<'a> Json<'a> {
    /// Parses JSON text. Strings without escapes are borrowed from it.
    pub fn parse(arena: &'a Arena, text: &'a str) -> Result<Self, serde_json::Error> {
        crate::parse::value(arena, text, &[]).map_or_else(|| Self::parse_with_serde(arena, text), Ok)
    }

    /// Gives what [`Json::parse`] gives, but sooner: the field sets of `managedFields` are checked now, and built when
    /// they are first read.
    pub fn parse_deferring(
        arena: &'a Arena,
        text: &'a str,
        deferred: &'a mut Deferred,
    ) -> Result<Self, serde_json::Error> {
        *deferred = Deferred::default();
        crate::parse::value(arena, text, &deferred.0).map_or_else(|| Self::parse_with_serde(arena, text), Ok)
    }

    /// Reads a value from a serde source, such as YAML or a `&serde_json::Value`, and copies its strings.
    pub fn read<'de, D: Deserializer<'de>>(arena: &'a Arena, source: D) -> Result<Self, D::Error> {
        Reader::new(arena).deserialize(source)
    }

    /// Slower, but it says what is wrong with a text.
    #[cold]
    pub(crate) fn parse_with_serde(arena: &'a Arena, text: &str) -> Result<Self, serde_json::Error> {
        let mut source = serde_json::Deserializer::from_str(text);
        source.disable_recursion_limit();
        let value = Self::read(arena, &mut source)?;
        source.end().map(|()| value)
    }
}

/// Collects unfinished containers on two stacks, so that each takes exactly its size in the arena.
struct Reader<'a> {
    arena: &'a Arena,
    items: Vec<Json<'a>>,
    members: Vec<Member<'a>>,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn new(arena: &'a Arena) -> Self {
        Reader { arena, items: Vec::with_capacity(24), members: Vec::with_capacity(64), depth: 0 }
    }

    fn descend<E: Error>(&mut self) -> Result<(), E> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(E::custom(format_args!("nesting exceeds the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    /// YAML allows scalar keys of any type, which Kubernetes turns into strings.
    fn key<E: Error>(&self, key: Json<'a>) -> Result<&'a str, E> {
        match key {
            Json::Str(text) => Ok(text),
            Json::Array(_) | Json::Object(_) => Err(E::custom("a key must be a scalar")),
            scalar => Ok(self.arena.alloc_str(&scalar.to_string())),
        }
    }
}

impl<'de, 'a> DeserializeSeed<'de> for &mut Reader<'a> {
    type Value = Json<'a>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Json<'a>, D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de, 'a> Visitor<'de> for &mut Reader<'a> {
    type Value = Json<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'a>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'a>, E> {
        Ok(Json::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'a>, E> {
        Ok(i64::try_from(value).map_or(Json::Float(value as f64), Json::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'a>, E> {
        Ok(Json::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'a>, E> {
        Ok(Json::Str(self.arena.alloc_str(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Json<'a>, A::Error> {
        self.descend()?;
        let start = self.items.len();
        while let Some(item) = source.next_element_seed(&mut *self)? {
            self.items.push(item);
        }
        let items = self.arena.alloc_slice_copy(self.items.split_at(start).1);
        self.items.truncate(start);
        self.depth -= 1;
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Json<'a>, A::Error> {
        self.descend()?;
        let start = self.members.len();
        while let Some(key) = source.next_key_seed(&mut *self)? {
            let member = (self.key(key)?, source.next_value_seed(&mut *self)?);
            self.members.push(member);
        }
        if self.members.len() == start {
            self.depth -= 1;
            return Ok(Json::Object(Object::EMPTY));
        }
        let members = self.arena.alloc_slice_copy(self.members.split_at(start).1);
        self.members.truncate(start);
        self.depth -= 1;
        Ok(Json::Object(Object::sorting(members)))
    }
}
