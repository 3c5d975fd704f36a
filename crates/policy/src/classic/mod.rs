//! The front end for ClusterPolicy and Policy, and their rules at run time.

mod autogen;
mod budget;
mod cel;
mod checks;
mod cleanup;
mod conditions;
mod context;
mod exemption;
mod failure_action;
mod foreach;
mod generate;
mod images;
mod manifests;
mod mutate;
mod operator;
mod patch;
mod pattern;
mod pod_security;
mod policy;
mod rule;
mod scope;
mod search;
mod source;
mod targets;
mod validate;
mod variables;
mod verify;
mod webhook;

use ephor_formats::go;
use ephor_jmespath::Template;
use ephor_json::{Arena, Json};
use serde_json::Value;

pub(crate) use self::checks::check_exception;
pub use self::checks::{Accounts, WriteVerdict, check_write};
pub(crate) use self::cleanup::compile_cleanup;
pub(crate) use self::exemption::ClassicException;
pub(crate) use self::policy::compile;
pub(crate) use self::rule::ClassicRule;
pub(crate) use self::variables::with_given_objects;

/// Compiles a free-form field of a spec.
fn template(value: &Value) -> Template {
    // A spec was JSON within the limit on nesting before it was typed, so reading it back cannot fail.
    Template::document(Json::read(&Arena::new(), value).unwrap_or_default())
}

/// A substituted value where text is wanted: a string as it is, anything else as JSON.
fn as_text(value: Json<'_>) -> String {
    value.as_str().map_or_else(|| go::json(value).to_string(), String::from)
}
