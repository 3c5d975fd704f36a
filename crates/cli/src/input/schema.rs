//! Checks a document against its type's schema, as an API server would have before any controller saw it.

use ephor_json::{Arena, Json, Object};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};

/// The schemas of the types that were asked for so far.
#[derive(Default)]
pub(super) struct Schemas(SchemaGenerator);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    Exact,
    /// As Kyverno reads its own files: names in any case, and any scalar for a string.
    Loose,
}

pub(super) struct Misfit {
    pub(super) field: String,
    pub(super) cause: String,
    pub(super) is_unknown_field: bool,
}

struct Check<'a> {
    definitions: &'a Map<String, Value>,
    arena: &'a Arena,
    spelling: Spelling,
}

impl Schemas {
    /// The value as `T` spells it, without null fields. `field` is its path, for errors.
    pub(super) fn conform<'a, T: JsonSchema>(
        &'a mut self,
        arena: &'a Arena,
        value: Json<'a>,
        field: &str,
        spelling: Spelling,
    ) -> Result<Json<'a>, Misfit> {
        let schema = self.0.subschema_for::<T>();
        let check = Check { definitions: self.0.definitions(), arena, spelling };
        check.value(schema.as_value(), value).map_err(|misfit| misfit.inside(field))
    }
}

impl Misfit {
    fn new(cause: String) -> Self {
        Misfit { field: String::new(), cause, is_unknown_field: false }
    }

    pub(super) fn unknown_field<'k>(key: &str, known: impl Iterator<Item = &'k str>) -> Self {
        let nearest = known.map(|name| (strsim::damerau_levenshtein(key, name), name)).min();
        let hint = nearest.filter(|(edits, _)| *edits <= 2).map(|(_, name)| format!("; did you mean {name}?"));
        Misfit {
            field: key.into(),
            cause: format!("unknown field{}", hint.unwrap_or_default()),
            is_unknown_field: true,
        }
    }

    fn inside(self, outer: &str) -> Self {
        let dot = if outer.is_empty() || self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Misfit { field: format!("{outer}{dot}{}", self.field), ..self }
    }
}

impl<'a> Check<'a> {
    fn value(&self, schema: &Value, value: Json<'a>) -> Result<Json<'a>, Misfit> {
        if value.is_null() {
            return Ok(value);
        }
        if let Some(inner) = self.wrapped(schema) {
            return self.value(inner, value);
        }
        let wanted = schema.get("type").and_then(|types| types.get(0).unwrap_or(types).as_str());
        match (wanted, value) {
            (Some("object"), Json::Object(object)) => self.object(schema, object),
            (Some("array"), Json::Array(items)) => {
                let schema = schema.get("items").unwrap_or_default();
                let item = |(index, item): (usize, &Json<'a>)| {
                    self.value(schema, *item).map_err(|misfit| misfit.inside(&format!("[{index}]")))
                };
                Ok(Json::array(self.arena, items.iter().enumerate().map(item).collect::<Result<Vec<_>, _>>()?))
            }
            (Some("string"), Json::Str(text)) => match schema.get("enum").and_then(Value::as_array) {
                Some(choices) if !choices.iter().any(|choice| choice == text) => {
                    let choices: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
                    Err(Misfit::new(format!("{text:?} is not one of {}", choices.join(", "))))
                }
                _ => Ok(value),
            },
            (Some("string"), Json::Bool(_) | Json::Int(_) | Json::Float(_)) => match self.spelling {
                Spelling::Loose => self.value(schema, Json::Str(self.arena.alloc_str(&value.to_string()))),
                Spelling::Exact => {
                    Err(Misfit::new(format!("must be a string, but YAML reads it as {value}; quote it")))
                }
            },
            (Some("integer"), Json::Float(number)) if number.fract() == 0.0 => Ok(value),
            (Some("integer"), Json::Int(_))
            | (Some("number"), Json::Int(_) | Json::Float(_))
            | (Some("boolean"), Json::Bool(_))
            | (None, _) => Ok(value),
            (Some(wanted), _) => {
                let article = if wanted.starts_with(['a', 'i', 'o']) { "an" } else { "a" };
                Err(Misfit::new(format!("must be {article} {wanted}")))
            }
        }
    }

    /// The schema that this one refers to, or makes optional.
    fn wrapped<'s>(&'s self, schema: &'s Value) -> Option<&'s Value> {
        if let Some(reference) = schema.get("$ref").and_then(Value::as_str) {
            return self.definitions.get(reference.rsplit('/').next()?);
        }
        match schema.get("anyOf")?.as_array()?.as_slice() {
            [inner, null] if null.get("type").is_some_and(|name| name == "null") => Some(inner),
            _ => None,
        }
    }

    fn object(&self, schema: &Value, object: Object<'a>) -> Result<Json<'a>, Misfit> {
        let (properties, others) =
            (schema.get("properties").and_then(Value::as_object), schema.get("additionalProperties"));
        let mut members = Vec::with_capacity(object.len());
        for (key, value) in object.iter() {
            let (name, schema) = match properties {
                Some(properties) => self.property(properties, key)?,
                None => (key, others.unwrap_or_default()),
            };
            if !value.is_null() || properties.is_none() {
                members.push((name, self.value(schema, value).map_err(|misfit| misfit.inside(key))?));
            }
        }
        let object = Json::object(self.arena, members);
        let required = schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        match required.into_iter().find(|name| object.get(name).is_none()) {
            Some(name) => Err(Misfit::new("this field is required".into()).inside(name)),
            None => Ok(object),
        }
    }

    fn property<'s>(&self, known: &'s Map<String, Value>, key: &'a str) -> Result<(&'a str, &'s Value), Misfit> {
        if let Some(schema) = known.get(key) {
            return Ok((key, schema));
        }
        match known.iter().find(|(name, _)| self.spelling == Spelling::Loose && name.eq_ignore_ascii_case(key)) {
            Some((name, schema)) => Ok((self.arena.alloc_str(name), schema)),
            None => Err(Misfit::unknown_field(key, known.keys().map(String::as_str))),
        }
    }
}
