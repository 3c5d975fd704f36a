//! Reads objects other than the request's, and keeps a changed one in its place.

use ephor_json::{Arena, Json};
use ephor_lookup::Answers;
use ephor_lookup::{Lookup, Miss};

use crate::evaluate::{Halt, Scene};
use crate::{Identity, Needed};

/// Each target has a budget of its own, so their number is what bounds the work of one trigger.
pub(crate) const MAX_TARGETS: usize = 10_000;

pub(crate) fn ask(answers: &Answers, lookup: Lookup) -> Result<Json<'_>, Halt> {
    answers.get(lookup).map_err(|miss| match miss {
        Miss::Needed(lookup) => Halt::Needed(Needed(lookup)),
        Miss::Failed(failure) => Halt::Failed(failure.to_string()),
    })
}

pub(crate) fn is_namespaced(scene: Scene<'_>, api_version: &str, kind: &str) -> Result<bool, Halt> {
    let found = ask(scene.answers, Lookup::Resource { api_version: api_version.into(), kind: kind.into() })?;
    Ok(found.get("namespaced") == Some(Json::Bool(true)))
}

/// An object's name and namespace become part of an API path, and must not lead elsewhere.
pub(crate) fn check_segments(object: Json<'_>) -> Result<(), Halt> {
    ["name", "namespace"].into_iter().try_for_each(|field| match object.text_at(&["metadata", field]) {
        text if [".", ".."].contains(&text) || text.contains(['/', '%']) => {
            Err(Halt::Failed(format!("metadata.{field} may not be '.' or '..', or contain '/' or '%'")))
        }
        _ => Ok(()),
    })
}

/// The items of a list, or else the value itself. The API server names the type of built-in items only on their list.
pub(crate) fn objects_in<'a>(arena: &'a Arena, value: Json<'a>) -> Vec<Json<'a>> {
    let Some(items) = value.get("items").and_then(Json::as_array) else { return vec![value] };
    let kind = value.text_at(&["kind"]).strip_suffix("List").unwrap_or_default();
    let typed = |&item: &Json<'a>| match item {
        Json::Object(members) if !kind.is_empty() && members.get("kind").is_none() => {
            let api_version = Json::Str(value.text_at(&["apiVersion"]));
            Json::Object(members.with(arena, "apiVersion", api_version).with(arena, "kind", Json::Str(kind)))
        }
        _ => item,
    };
    items.iter().map(typed).collect()
}

/// A target is written to the place that it names, which has to be the one that it was read from. A namespaced policy
/// cannot move the request's object out of its namespace either.
pub(crate) fn keeps_its_place(
    before: Json<'_>,
    after: Json<'_>,
    is_target: bool,
    policy: &Identity,
) -> Result<(), Halt> {
    const NAMESPACE: &[&str] = &["metadata", "namespace"];
    let fixed: &[&[&str]] = match (is_target, policy.namespace.is_empty()) {
        (true, _) => &[&["apiVersion"], &["kind"], &["metadata", "name"], NAMESPACE],
        (false, false) => &[NAMESPACE],
        (false, true) => &[],
    };
    match fixed.iter().find(|path| after.text_at(path) != before.text_at(path)) {
        Some(path) => Err(Halt::Failed(format!("the mutations may not change {}", path.join(".")))),
        None => Ok(()),
    }
}
