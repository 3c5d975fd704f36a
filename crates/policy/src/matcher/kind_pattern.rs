//! An entry of a classic filter's `kinds`, such as `Pod`, `apps/v1/Deployment` or `Pod/exec`.

use ephor_formats::Glob;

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
        let mut parts: Vec<&str> = text.split('/').collect();
        let last = parts.pop().unwrap_or_default();
        parts.extend(last.split('.'));
        let [group, version, kind, subresource] = match *parts.as_slice() {
            [kind] => ["*", "*", kind, ""],
            ["*", subresource] if !subresource.contains(char::is_uppercase) => ["*", "*", "*", subresource],
            [version, kind] if is_version(version) => ["*", version, kind, ""],
            [kind, subresource] => ["*", "*", kind, subresource],
            // So `*/v1/Pod` is the subresource `Pod` of a kind `v1`, as it is for Kyverno.
            [version, kind, subresource] if is_version(version) => ["*", version, kind, subresource],
            [group, version, kind] => [group, version, kind, ""],
            [group, version, kind, subresource] => [group, version, kind, subresource],
            _ => [""; 4],
        }
        .map(Glob::new);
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

fn is_version(text: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    let stage = |rest: &str| {
        ["alpha", "beta"]
            .into_iter()
            .any(|stage| rest.strip_prefix(stage).and_then(|n| n.strip_prefix(digit)) == Some(""))
    };
    let rest = text.strip_prefix('v').and_then(|rest| rest.strip_prefix(digit));
    text == "*" || rest.is_some_and(|rest| rest.is_empty() || stage(rest))
}
