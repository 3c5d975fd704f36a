//! A mutation as the fields that it changes.

use ephor_formats::pointer;
use ephor_json::{Arena, Json};
use ephor_lookup::trace::{join, value_at};
use serde::Serialize;

use super::secrecy::{HIDDEN, Veil};

/// The values are JSON text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Change {
    field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
}

impl Change {
    pub(crate) fn between(before: Json<'_>, after: Json<'_>, veil: &Veil<'_>) -> Vec<Change> {
        let (arena, mut changes) = (Arena::new(), Vec::new());
        for operation in ephor_policy::diff(&arena, before, after).as_array().unwrap_or_default() {
            let field = field(before, operation.text_at(&["path"]));
            let old = value_at(before, &field).filter(|_| operation.text_at(&["op"]) != "add");
            add(&mut changes, field, old, operation.get("value"), veil);
        }
        changes
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let sides = [('-', &self.before), ('+', &self.after)].into_iter();
        sides.filter_map(|(sign, value)| Some(format!("{sign} {}: {}", self.field, value.as_ref()?)))
    }
}

/// A new map is shown member by member.
fn add(changes: &mut Vec<Change>, field: String, before: Option<Json<'_>>, after: Option<Json<'_>>, veil: &Veil<'_>) {
    if let (None, Some(Json::Object(members))) = (before, after)
        && !members.is_empty()
    {
        return members.iter().for_each(|(key, member)| add(changes, join(&field, key), None, Some(member), veil));
    }
    let text = |value: Json<'_>, shown: bool| if shown { value.to_string() } else { HIDDEN.into() };
    changes.push(Change {
        field: if veil.shows_field(&field) { field } else { HIDDEN.into() },
        before: before.map(|value| text(value, veil.is_open())),
        after: after.map(|value| text(value, veil.is_open() || value.as_str().is_some_and(|it| veil.shows(it)))),
    });
}

/// A JSON pointer into `object` as a field.
fn field(object: Json<'_>, pointer: &str) -> String {
    pointer.split('/').skip(1).fold(String::new(), |field, segment| match value_at(object, &field) {
        Some(Json::Array(_)) => format!("{field}[{segment}]"),
        _ => join(&field, &pointer::unescape(segment)),
    })
}
