//! Which results a query wants.

use super::catalog::is_same_exception;
use super::model::{Facet, Hit, Severity, Status};

/// An empty list allows everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// The empty name stands for cluster reports.
    pub(crate) namespaces: Vec<String>,
    pub(crate) namespaced: Option<bool>,
    pub(crate) kinds: Vec<String>,
    pub(crate) apis: Vec<String>,
    pub(crate) sources: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) policies: Vec<String>,
    pub(crate) rules: Vec<String>,
    pub(crate) statuses: Vec<Status>,
    pub(crate) severities: Vec<Severity>,
    /// Pairs of a source and a kind.
    pub(crate) exclude: Vec<(String, String)>,
    /// The `namespace/name` of an exception that the result names.
    pub(crate) exception: String,
    pub(crate) resource_id: Option<u64>,
    /// Names of resources. This and `labels` are tested on each result, so their cost grows with the results.
    pub(crate) resources: Vec<String>,
    /// On the report.
    pub(crate) labels: Vec<(String, String)>,
    /// Part of a policy, rule, category, kind or source, or the start of a word in `namespace/name`.
    pub(crate) search: String,
    /// How many resources a search may find by their names.
    pub(crate) search_limit: Option<usize>,
}

impl Filter {
    pub(crate) fn admits_facet(&self, facet: &Facet) -> bool {
        (self.statuses.is_empty() || self.statuses.contains(&facet.status))
            && (self.severities.is_empty() || self.severities.contains(&facet.severity))
            && allows(&self.policies, &facet.policy)
            && allows(&self.rules, &facet.rule)
            && allows(&self.sources, &facet.source)
            && allows(&self.categories, &facet.category)
            && allows(&self.kinds, &facet.kind)
            && allows(&self.apis, &facet.api_version)
            && !self.exclude.iter().any(|(source, kind)| **source == *facet.source && **kind == *facet.kind)
            && (self.exception.is_empty() || facet.exceptions.iter().any(|it| is_same_exception(it, &self.exception)))
    }

    pub(crate) fn admits_namespace(&self, namespace: &str) -> bool {
        allows(&self.namespaces, namespace) && self.namespaced.is_none_or(|wanted| wanted != namespace.is_empty())
    }

    pub(super) fn tests_each_result(&self) -> bool {
        !self.resources.is_empty() || !self.labels.is_empty()
    }

    pub(super) fn admits_result(&self, hit: &Hit) -> bool {
        let has = |(key, value): &(String, String)| {
            hit.report().labels.iter().any(|label| *label.0 == **key && *label.1 == **value)
        };
        allows(&self.resources, &hit.resource().name) && self.labels.iter().all(has)
    }
}

impl Facet {
    /// `text` is in lower case.
    pub(super) fn mentions(&self, text: &str) -> bool {
        let fields = [&self.policy, &self.rule, &self.category, &self.kind, &self.source];
        text.is_empty() || fields.iter().any(|field| field.to_lowercase().contains(text))
    }
}

fn allows(wanted: &[String], value: &str) -> bool {
    wanted.is_empty() || wanted.iter().any(|wanted| wanted == value)
}
