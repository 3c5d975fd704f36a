//! Translates a classic policy and its exceptions to the CEL kinds, one policy for each rule.
//!
//! A translation is a claim, not a proof: it leans on the types of fields, and on few of Kyverno's quirks mattering. So
//! it comes with a [`Sampler`] of requests, on which the caller must run both forms before it trusts the result.

mod cel;
mod data;
mod exception;
mod output;
mod policy;
mod query;
mod rule;
mod source;

use std::rc::Rc;

use ephor_json::Json;

use self::data::Survey;
pub use self::data::{Case, Catalog, KnownKind, Sampler};

/// From the most readable to the most literal. If a check finds one wrong, the next may be right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Simple mutations are apply configurations.
    Plain,
    /// All mutations are JSON patches.
    Patches,
    /// Also, a wildcard inside a resource's own value counts, and no field is taken to be there.
    Exact,
}

pub struct Conversion {
    /// As YAML, in the order of the rules that they replace.
    pub policies: Vec<String>,
    /// The exceptions, as YAML.
    pub exceptions: Vec<String>,
    /// Differences that no check of verdicts can see.
    pub notes: Vec<String>,
    pub sampler: Sampler,
}

/// Why something has no faithful translation.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    /// Where in the policy, such as `spec.rules[1]`.
    pub field: String,
    pub reason: String,
}

type Result<T> = std::result::Result<T, Refusal>;

/// `exceptions` are those that name the policy, which must be valid.
pub fn convert(policy: Json<'_>, exceptions: &[Json<'_>], catalog: &Rc<Catalog>, style: Style) -> Result<Conversion> {
    let survey = Rc::new(Survey::new(Rc::clone(catalog), style));
    let rules = policy::translate(policy, &survey)?;
    let mut converted_exceptions = Vec::new();
    for &exception in exceptions {
        let named = |cause: Refusal| {
            Refusal::new(format!("its exception {}: {cause}", exception.text_at(&["metadata", "name"])))
        };
        converted_exceptions.extend(exception::translate(exception, policy, &rules).map_err(named)?);
    }
    let policies = rules.into_iter().map(|rule| rule.yaml).collect();
    Ok(Conversion {
        policies,
        exceptions: converted_exceptions,
        notes: survey.notes.take(),
        sampler: Sampler::new(survey),
    })
}

impl Refusal {
    fn new(reason: impl Into<String>) -> Self {
        Refusal { field: String::new(), reason: reason.into() }
    }
}

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Refusal::new(reason))
}
