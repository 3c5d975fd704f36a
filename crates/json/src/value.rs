//! The value and its accessors.

use crate::{Arena, Object};

/// A borrowed JSON value. `==` compares structure, so `1` and `1.0` differ.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Json<'a> {
    #[default]
    Null,
    Bool(bool),
    /// A number written without a fraction or an exponent, if it fits.
    Int(i64),
    Float(f64),
    Str(&'a str),
    Array(&'a [Json<'a>]),
    Object(Object<'a>),
}

impl<'a> Json<'a> {
    /// The member of an object; `None` for a missing key and for any other type.
    #[inline]
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        self.as_object()?.get(key)
    }

    /// The value at the end of a path of keys.
    #[inline]
    pub fn at(self, path: &[&str]) -> Option<Json<'a>> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }

    /// The string at a path, or `""`, which is how Kubernetes reads an absent string.
    #[inline]
    pub fn text_at(self, path: &[&str]) -> &'a str {
        self.at(path).and_then(Json::as_str).unwrap_or_default()
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Json::Null)
    }

    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        if let Json::Bool(value) = self { Some(value) } else { None }
    }

    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        if let Json::Str(text) = self { Some(text) } else { None }
    }

    #[inline]
    pub fn as_array(self) -> Option<&'a [Json<'a>]> {
        if let Json::Array(items) = self { Some(items) } else { None }
    }

    #[inline]
    pub fn as_object(self) -> Option<Object<'a>> {
        if let Json::Object(object) = self { Some(object) } else { None }
    }

    /// An object of the given members; of repeated keys the last stays.
    pub fn object(arena: &'a Arena, members: impl IntoIterator<Item = (&'a str, Json<'a>)>) -> Self {
        Json::Object(Object::new(arena, members))
    }

    pub fn array(arena: &'a Arena, items: impl IntoIterator<Item = Json<'a>>) -> Self {
        Json::Array(bumpalo::collections::Vec::from_iter_in(items, arena).into_bump_slice())
    }

    /// A copy that borrows from `arena` alone.
    pub fn copy_into(self, arena: &Arena) -> Json<'_> {
        match self {
            Json::Null => Json::Null,
            Json::Bool(value) => Json::Bool(value),
            Json::Int(value) => Json::Int(value),
            Json::Float(value) => Json::Float(value),
            Json::Str(text) => Json::Str(arena.alloc_str(text)),
            Json::Array(items) => Json::Array(arena.alloc_slice_fill_iter(items.iter().map(|i| i.copy_into(arena)))),
            Json::Object(object) => {
                let members = object.iter().map(|(key, value)| (&*arena.alloc_str(key), value.copy_into(arena)));
                Json::Object(Object::from_sorted(arena.alloc_slice_fill_iter(members)))
            }
        }
    }
}
