//! Reads the parts of a classic policy.

use ephor_json::{Json, Object};

use crate::{Result, refuse};

pub(crate) fn items<'a>(owner: Json<'a>, field: &str) -> &'a [Json<'a>] {
    owner.get(field).and_then(Json::as_array).unwrap_or_default()
}

pub(crate) fn strings<'a>(owner: Json<'a>, field: &str) -> Vec<&'a str> {
    items(owner, field).iter().filter_map(|item| item.as_str()).collect()
}

pub(crate) fn members<'a>(owner: Json<'a>, field: &str) -> Object<'a> {
    owner.get(field).and_then(Json::as_object).unwrap_or_default()
}

/// A field that is neither absent nor empty.
pub(crate) fn given<'a>(owner: Json<'a>, field: &str) -> Option<Json<'a>> {
    owner.get(field).filter(|value| !is_empty(*value))
}

/// Refuses any field but these, which are separated by blanks, so that none is dropped in silence.
pub(crate) fn only(owner: Json<'_>, known: &str) -> Result<()> {
    let mut fields = owner.as_object().unwrap_or_default().iter();
    match fields.find(|(field, value)| !is_empty(*value) && !known.split_whitespace().any(|own| own == *field)) {
        Some((field, _)) => refuse(format!("`{field}` has no translation")),
        None => Ok(()),
    }
}

/// The mark of an anchor, such as `=` for `=(key)`, and the key.
pub(crate) fn anchor(written: &str) -> (Option<&str>, &str) {
    match written.trim().strip_suffix(')').and_then(|inner| inner.split_once('(')) {
        Some((mark @ ("" | "<" | "=" | "^" | "X" | "+"), key)) if !key.is_empty() => (Some(mark), key),
        _ => (None, written),
    }
}

/// Whether a key anywhere in it has one of these marks.
pub(crate) fn has_anchor(value: Json<'_>, marks: &[&str]) -> bool {
    let in_member = |(key, value)| anchor(key).0.is_some_and(|mark| marks.contains(&mark)) || has_anchor(value, marks);
    value.as_array().unwrap_or_default().iter().any(|&item| has_anchor(item, marks))
        || value.as_object().unwrap_or_default().iter().any(in_member)
}

fn is_empty(value: Json<'_>) -> bool {
    match value {
        Json::Null | Json::Str("") | Json::Array([]) => true,
        Json::Object(members) => members.is_empty(),
        _ => false,
    }
}
