//! Finding things in an object's JSON.

use ephor_json::Json;

use crate::input::resources::Key;

/// The list at this path, or an empty one.
pub(super) fn items<'a>(object: Json<'a>, path: &[&str]) -> impl Iterator<Item = Json<'a>> + use<'a> {
    object.at(path).and_then(Json::as_array).unwrap_or_default().iter().copied()
}

pub(super) fn texts<'a>(object: Json<'a>, path: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
    items(object, path).filter_map(Json::as_str)
}

/// Every value in the object's spec, with a path such as `spec.rules[0].name`.
pub(super) fn spec_values(object: Json<'_>) -> Vec<(String, Json<'_>)> {
    let mut found = Vec::new();
    collect("spec".into(), object.get("spec").unwrap_or_default(), &mut found);
    found
}

fn collect<'a>(path: String, value: Json<'a>, found: &mut Vec<(String, Json<'a>)>) {
    found.push((path.clone(), value));
    match value {
        Json::Array(all) => {
            all.iter().enumerate().for_each(|(index, it)| collect(format!("{path}[{index}]"), *it, found))
        }
        Json::Object(all) => all.iter().for_each(|(key, it)| collect(format!("{path}.{key}"), it, found)),
        _ => {}
    }
}

pub(super) fn name(object: Json<'_>) -> &str {
    object.text_at(&["metadata", "name"])
}

/// `<kind> <name>`, or `<kind> <namespace>/<name>`.
pub(super) fn title(object: Json<'_>) -> String {
    Key::of(object).title()
}
