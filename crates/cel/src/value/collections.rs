//! Lists and maps, whichever memory they are in.

use ephor_json::{Json, Object};

use super::Value;
use super::compare::key_order;
use crate::program::Constant;

#[derive(Clone, Copy)]
pub(crate) enum List<'a> {
    Json(&'a [Json<'a>]),
    Constant(&'a [Constant]),
    Built(&'a [Value<'a>]),
}

impl<'a> List<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            List::Json(items) => items.len(),
            List::Constant(items) => items.len(),
            List::Built(items) => items.len(),
        }
    }

    #[inline]
    pub(crate) fn get(self, index: usize) -> Option<Value<'a>> {
        match self {
            List::Json(items) => items.get(index).map(|&item| item.into()),
            List::Constant(items) => items.get(index).map(Value::from),
            List::Built(items) => items.get(index).copied(),
        }
    }

    #[inline]
    pub(crate) fn iter(self) -> impl DoubleEndedIterator<Item = Value<'a>> + ExactSizeIterator + Clone {
        (0..self.len()).map(move |index| self.get(index).unwrap_or(Value::Null))
    }

    pub(crate) fn slice(self, range: std::ops::Range<usize>) -> Option<Self> {
        match self {
            List::Json(items) => items.get(range).map(List::Json),
            List::Constant(items) => items.get(range).map(List::Constant),
            List::Built(items) => items.get(range).map(List::Built),
        }
    }
}

/// Both kinds are sorted by key, so iteration has one order on every run.
#[derive(Clone, Copy)]
pub(crate) enum Map<'a> {
    /// An object's members, which keep a value a word smaller than the object would.
    Json(&'a [(&'a str, Json<'a>)]),
    Built(&'a Entries<'a>),
}

pub(crate) struct Entries<'a> {
    /// The name before the braces of `Object.spec{…}` or `JSONPatch{…}`.
    pub(crate) type_name: Option<&'a str>,
    /// In `key_order`, each key once.
    pub(crate) sorted: &'a [(Value<'a>, Value<'a>)],
}

impl<'a> Map<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Map::Json(members) => members.len(),
            Map::Built(entries) => entries.sorted.len(),
        }
    }

    #[inline]
    pub(crate) fn get(self, key: Value) -> Option<Value<'a>> {
        match (self, key) {
            (Map::Json(members), Value::Str(key)) => Object::from_sorted(members).get(key).map(Value::from),
            (Map::Json(_), _) => None,
            (Map::Built(Entries { sorted, .. }), _) => {
                sorted.get(sorted.binary_search_by(|entry| key_order(entry.0, key)).ok()?).map(|entry| entry.1)
            }
        }
    }

    #[inline]
    pub(crate) fn entry(self, index: usize) -> Option<(Value<'a>, Value<'a>)> {
        match self {
            Map::Json(members) => members.get(index).map(|&(key, value)| (Value::Str(key), value.into())),
            Map::Built(entries) => entries.sorted.get(index).copied(),
        }
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        (0..).map_while(move |index| self.entry(index))
    }

    pub(crate) fn type_name(self) -> Option<&'a str> {
        if let Map::Built(entries) = self { entries.type_name } else { None }
    }
}
