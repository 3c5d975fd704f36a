//! What refuses or warns of the kinds of `kyverno.io`. The causes are in Kyverno's words.
//!
//! Whatever Kyverno admits must be admitted here, so a check errs towards silence. Those that need the cluster or the
//! stored object are in [`write`].

mod conditions;
mod context;
mod filters;
mod generate;
mod images;
mod mutate;
mod other_kinds;
mod policy;
mod validate;
mod variables;
mod write;

use std::fmt::{Debug, Display};

pub(crate) use other_kinds::{check_cleanup_policy, check_exception};
pub(crate) use policy::check_policy;
pub use write::{Accounts, WriteVerdict, check_write};

use crate::{Problem, Severity};

/// The problems found so far.
#[derive(Default)]
struct Findings(Vec<Problem>);

impl Findings {
    fn refuse(&mut self, field: impl Display, cause: impl Into<String>) {
        self.0.push(Problem::new(Severity::Refusal, field.to_string(), cause));
    }

    fn forbid(&mut self, field: impl Display, detail: impl Display) {
        self.refuse(field, format!("Forbidden: {detail}"));
    }

    fn require(&mut self, field: impl Display, detail: &str) {
        self.0.push(Problem::required(field.to_string(), detail));
    }

    fn invalid(&mut self, field: impl Display, value: impl Debug, detail: impl Display) {
        self.0.push(Problem::invalid(Severity::Refusal, field.to_string(), value, detail));
    }

    fn warn(&mut self, field: impl Display, cause: impl Into<String>) {
        self.0.push(Problem::new(Severity::Warning, field.to_string(), cause));
    }
}

/// The items of a list, each with its path.
fn indexed<T>(field: impl Display, items: &[T]) -> impl Iterator<Item = (String, &T)> {
    items.iter().enumerate().map(move |(index, item)| (format!("{field}[{index}]"), item))
}

/// How many of several exclusive fields are set.
fn count<const N: usize>(set: [bool; N]) -> usize {
    set.into_iter().filter(|set| *set).count()
}

/// A nested `foreach`, which the CRD leaves unchecked.
fn nested<T: serde::de::DeserializeOwned>(found: &mut Findings, field: &str, entries: &serde_json::Value) -> Vec<T> {
    let entries = <Option<Vec<T>> as serde::Deserialize>::deserialize(entries);
    entries.map_err(|error| found.refuse(field, error.to_string())).ok().flatten().unwrap_or_default()
}

#[cfg(test)]
mod tests;
