//! The front end for the kinds of `policies.kyverno.io`, and their rules at run time.
//!
//! Each `*_policy` module reads one spec. All else exists once: `parts` turns a spec into rules and a webhook, and
//! `rule` runs them. The kinds differ only in their action.

mod annotations;
mod autogen;
mod compiler;
mod conditions;
mod deleting_policy;
mod exemption;
mod generating_policy;
mod generation;
mod mutating_policy;
mod mutation;
mod parts;
mod rule;
mod targets;
mod template;
mod validating_policy;
mod validation;
mod webhook;

pub(crate) use conditions::all_hold;
pub(crate) use deleting_policy::compile_deleting;
pub(crate) use exemption::{Exemption, check_exception};
pub(crate) use generating_policy::compile_generating;
pub(crate) use mutating_policy::compile_mutating;
pub(crate) use rule::CelRule;
pub(crate) use validating_policy::compile_validating;

use ephor_json::{Arena, Json};
use ephor_lookup::{Lookup, Miss};

use crate::Needed;
use crate::evaluate::{Halt, Scene};

impl From<ephor_cel::Stop> for Halt {
    fn from(stop: ephor_cel::Stop) -> Self {
        match stop {
            ephor_cel::Stop::Needed(lookup) => Halt::Needed(Needed(lookup)),
            ephor_cel::Stop::Failed(error) => Halt::Failed(error.to_string()),
        }
    }
}

impl Halt {
    /// Says in which step a failure arose.
    pub(crate) fn within(self, step: impl std::fmt::Display) -> Self {
        match self {
            Halt::Failed(cause) => Halt::Failed(format!("{step}: {cause}")),
            needed @ Halt::Needed(_) => needed,
        }
    }
}

fn ask(scene: Scene<'_>, lookup: Lookup) -> Result<Json<'_>, Halt> {
    scene.answers.get(lookup).map_err(|miss| match miss {
        Miss::Needed(lookup) => Halt::Needed(Needed(lookup)),
        Miss::Failed(failure) => Halt::Failed(failure.to_string()),
    })
}

/// The items of a list, or else the value itself. The API server names the type of built-in items only on their list.
fn objects_in<'a>(arena: &'a Arena, value: Json<'a>) -> Vec<Json<'a>> {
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
