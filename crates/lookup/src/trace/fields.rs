//! Paths in an object. Values are borrowed and never copied, so a value's address tells where it came from.

use std::collections::HashMap;

use ephor_json::Json;

/// The field of each map, list and string of one object.
#[derive(Debug, Default)]
pub(super) struct Fields(HashMap<(usize, usize), String>);

impl Fields {
    pub(super) fn new(object: Json<'_>) -> Self {
        let (mut fields, mut pending) = (HashMap::new(), vec![(String::new(), object)]);
        while let Some((field, value)) = pending.pop() {
            let Some(address) = address(value) else { continue };
            let items = value.as_array().unwrap_or_default().iter().enumerate();
            pending.extend(items.map(|(index, &item)| (format!("{field}[{index}]"), item)));
            pending
                .extend(value.as_object().unwrap_or_default().iter().map(|(key, member)| (join(&field, key), member)));
            fields.insert(address, field);
        }
        Fields(fields)
    }

    pub(super) fn of(&self, value: Json<'_>) -> Option<String> {
        self.0.get(&address(value)?).cloned()
    }
}

/// What is empty has no memory of its own.
fn address(value: Json<'_>) -> Option<(usize, usize)> {
    let (start, length) = match value {
        Json::Str(text) => (text.as_ptr().addr(), text.len()),
        Json::Array(items) => (items.as_ptr().addr(), items.len()),
        Json::Object(object) => (object.members().as_ptr().addr(), object.len()),
        _ => return None,
    };
    (length > 0).then_some((start, length))
}

/// A field below another. Either may be empty.
pub fn join(field: &str, below: &str) -> String {
    let dot = if field.is_empty() || below.is_empty() || below.starts_with('[') { "" } else { "." };
    format!("{field}{dot}{below}")
}

/// The value at a field, whose keys may have dots of their own.
pub fn value_at<'a>(value: Json<'a>, field: &str) -> Option<Json<'a>> {
    if field.is_empty() {
        return Some(value);
    }
    let below = |member, rest: &str| value_at(member, rest.strip_prefix('.').unwrap_or(rest));
    if let Json::Array(items) = value {
        let (index, rest) = field.strip_prefix('[')?.split_once(']')?;
        return below(*items.get(index.parse::<usize>().ok()?)?, rest);
    }
    value.as_object()?.iter().find_map(|(key, member)| {
        below(member, field.strip_prefix(key).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?)
    })
}
