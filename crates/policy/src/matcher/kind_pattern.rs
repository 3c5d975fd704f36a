//! An entry of a classic filter's `kinds`, such as `Pod`, `apps/v1/Deployment` or `Pod/exec`.

use ephor_formats::{Glob, names};

use crate::ResourceType;

/// Four globs. A missing group or version is `*`, and a missing subresource is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KindPattern {
    pub group: Glob,
    pub version: Glob,
    pub kind: Glob,
    pub subresource: Glob,
}

impl KindPattern {
    /// An entry with too many parts gets four empty globs, which match nothing.
    pub fn parse(text: &str) -> Self {
        let [group, version, kind, subresource] = names::kind_parts(text).map(Glob::new);
        KindPattern { group, version, kind, subresource }
    }

    /// Whatever names Pods also covers their ephemeral containers, which would otherwise escape every rule.
    pub(crate) fn matches(&self, resource: ResourceType<'_>, subresource: &str) -> bool {
        let ephemeral = || subresource == "ephemeralcontainers" && resource.kind == "Pod" && resource.group.is_empty();
        self.matches_type(resource) && (self.subresource.matches(subresource) || ephemeral())
    }

    pub fn matches_type(&self, resource: ResourceType<'_>) -> bool {
        self.kind.matches(resource.kind) && self.group.matches(resource.group) && self.version.matches(resource.version)
    }
}
