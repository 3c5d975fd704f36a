//! Which requests a rule is about.

mod constraints;
mod filters;
mod kind_pattern;
mod objection;
mod requester;
mod resource_rule;
mod selector;
mod sieve;

use ephor_json::{Footprint, Json};
use ephor_lookup::{Lookup, Miss};

pub(crate) use self::constraints::Constraints;
pub(crate) use self::filters::{Filters, GlobSelector};
pub use self::kind_pattern::KindPattern;
pub(crate) use self::requester::Requester;
pub(crate) use self::selector::Selector;
pub(crate) use self::sieve::Sieve;
use crate::evaluate::{Halt, Scene};
use crate::{Needed, Operation, ResourceType};

#[derive(Debug)]
pub(crate) enum Matcher {
    /// Kubernetes' `matchConstraints`.
    Constraints(Constraints),
    /// Classic `match` and `exclude`.
    Filters(Filters),
    /// Any JSON that the command line is given, and nothing in a cluster.
    Payload,
    Nothing,
}

/// Under what a [`crate::PolicySet`] files a rule.
pub(crate) enum IndexKey<'a> {
    Plural(&'a str),
    Kind(&'a str),
    Any,
}

impl Matcher {
    pub(crate) fn matches(&self, scene: Scene<'_>) -> Result<bool, Halt> {
        match self {
            Matcher::Constraints(constraints) => constraints.matches(scene),
            Matcher::Filters(filters) => filters.matches(scene),
            Matcher::Payload => Ok(scene.request.origin == crate::Origin::CommandLine),
            Matcher::Nothing => Ok(false),
        }
    }

    /// Whether some request of this type and operation matches.
    pub(crate) fn may_match(&self, operation: Operation, resource: ResourceType<'_>) -> bool {
        match self {
            Matcher::Constraints(constraints) => constraints.may_match(operation, resource),
            Matcher::Filters(filters) => filters.may_match(operation, resource),
            Matcher::Payload | Matcher::Nothing => false,
        }
    }

    pub(crate) fn mark(&self, footprint: &mut Footprint) {
        match self {
            Matcher::Constraints(constraints) => constraints.mark(footprint),
            Matcher::Filters(filters) => filters.mark(footprint),
            Matcher::Payload | Matcher::Nothing => {}
        }
    }

    pub(crate) fn index_keys(&self) -> Vec<IndexKey<'_>> {
        match self {
            Matcher::Constraints(constraints) => constraints.index_keys(),
            Matcher::Filters(filters) => filters.index_keys(),
            Matcher::Payload => vec![IndexKey::Any],
            Matcher::Nothing => Vec::new(),
        }
    }
}

/// The labels of the request's namespace. One that cannot be found has only the label that every namespace has.
fn namespace_labels(scene: Scene<'_>) -> Result<Json<'_>, Halt> {
    let name = scene.request.namespace;
    Ok(match namespace(scene)? {
        Json::Null => Json::object(scene.arena, [("kubernetes.io/metadata.name", Json::Str(name))]),
        namespace => labels(namespace),
    })
}

/// The request's Namespace, or null.
fn namespace(scene: Scene<'_>) -> Result<Json<'_>, Halt> {
    let name = scene.request.namespace;
    match scene.answers.get(Lookup::Namespace { name: name.into() }) {
        Ok(namespace) => Ok(namespace),
        Err(Miss::Needed(lookup)) => Err(Needed(lookup).into()),
        Err(Miss::Failed(failure)) => Err(Halt::Failed(format!("failed to get namespace {name}: {failure}"))),
    }
}

pub(crate) fn labels(object: Json<'_>) -> Json<'_> {
    object.at(&["metadata", "labels"]).unwrap_or_default()
}
