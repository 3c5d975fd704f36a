//! Reads objects other than the request's.

use ephor_json::{Arena, Json};
use ephor_lookup::{Lookup, Miss};

use crate::Needed;
use crate::evaluate::{Halt, Scene};

/// Each target has a budget of its own, so their number is what bounds the work of one trigger.
pub(crate) const MAX_TARGETS: usize = 10_000;

pub(crate) fn ask(scene: Scene<'_>, lookup: Lookup) -> Result<Json<'_>, Halt> {
    scene.answers.get(lookup).map_err(|miss| match miss {
        Miss::Needed(lookup) => Halt::Needed(Needed(lookup)),
        Miss::Failed(failure) => Halt::Failed(failure.to_string()),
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
