//! What has to be listed for a policy that deletes. Evaluation decides about each object, so this may cover too much.

use ephor_api::cel::{DeletingPolicySpec, ResourceRule};
use ephor_api::classic::{CleanupPolicySpec, ResourceDescription};
use ephor_formats::glob;
use ephor_json::Json;

use crate::matcher::KindPattern;
use crate::problem::read_spec;
use crate::{PolicyKind, Problem};

/// The objects that one entry of `kinds` or `resources` stands for. All but `names` are globs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidates {
    /// The entry as its author wrote it.
    pub entry: String,
    pub groups: Vec<String>,
    pub versions: Vec<String>,
    pub kind: String,
    pub plural: String,
    /// Empty means all.
    pub names: Vec<String>,
}

impl Candidates {
    /// Subresources are left out, since they cannot be deleted.
    pub fn of(kind: PolicyKind, policy: Json<'_>) -> Result<Vec<Self>, Problem> {
        if kind.is_cleanup_policy() {
            let filters = read_spec::<CleanupPolicySpec>(policy)?.r#match;
            return Ok(filters.any.iter().chain(&filters.all).flat_map(|it| Self::of_filter(&it.resources)).collect());
        }
        let constraints = read_spec::<DeletingPolicySpec>(policy)?.match_constraints.unwrap_or_default();
        Ok(constraints.resource_rules.iter().flat_map(Self::of_rule).collect())
    }

    fn of_filter(filter: &ResourceDescription) -> impl Iterator<Item = Self> {
        let mut names: Vec<String> =
            filter.names.iter().chain([&filter.name]).filter(|name| !name.is_empty()).cloned().collect();
        if names.iter().any(|name| glob::has_wildcards(name)) {
            names.clear();
        }
        filter.kinds.iter().filter_map(move |entry| {
            let KindPattern { group, version, kind, subresource } = KindPattern::parse(entry);
            subresource.matches("").then(|| Candidates {
                entry: entry.clone(),
                groups: vec![group.as_str().into()],
                versions: vec![version.as_str().into()],
                kind: kind.as_str().into(),
                plural: "*".into(),
                names: names.clone(),
            })
        })
    }

    fn of_rule(rule: &ResourceRule) -> impl Iterator<Item = Self> {
        rule.resources.iter().filter_map(|entry| {
            let plural = entry.strip_suffix("/*").unwrap_or(entry);
            (!plural.contains('/')).then(|| Candidates {
                entry: entry.clone(),
                groups: rule.api_groups.clone(),
                versions: rule.api_versions.clone(),
                kind: "*".into(),
                plural: plural.into(),
                names: rule.resource_names.clone(),
            })
        })
    }
}
