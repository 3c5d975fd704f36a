//! One entry of `resourceRules` or `excludeResourceRules`.

use std::collections::HashSet;

use compact_str::CompactString;
use ephor_api::cel as api;
use ephor_formats::glob::is_same;
use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use smallvec::SmallVec;

use super::IndexKey;
use super::objection::{About, Objection};
use crate::{Operation, Problem, Request, ResourceType};

const SCOPES: [&str; 3] = ["*", "Cluster", "Namespaced"];

/// The usual few are in place, since every request would wait for them to come from memory.
type Names<const USUAL: usize> = SmallVec<[CompactString; USUAL]>;

#[derive(Clone, Debug)]
pub(super) struct ResourceRule {
    groups: Names<1>,
    versions: Names<1>,
    /// Each is `<plural>` or `<plural>/<subresource>`, and either part may be `*`.
    resources: Names<2>,
    operations: Names<2>,
    names: Box<[String]>,
    scope: Option<&'static str>,
}

impl ResourceRule {
    pub(super) fn compile(rule: &api::ResourceRule, field: &str, problems: &mut Vec<Problem>) -> Self {
        let mut operations = Names::<2>::new();
        for (index, operation) in rule.operations.iter().enumerate() {
            if operation == "*" || Operation::parse(operation).is_some() {
                operations.push(operation.into());
            } else {
                let supported = ["*", "CONNECT", "CREATE", "DELETE", "UPDATE"];
                problems.push(Problem::unsupported(format!("{field}.operations[{index}]"), operation, &supported));
            }
        }
        let scope = SCOPES.into_iter().find(|scope| *scope == rule.scope);
        if scope.is_none() && !rule.scope.is_empty() {
            problems.push(Problem::unsupported(format!("{field}.scope"), &rule.scope, &SCOPES));
        }

        ResourceRule {
            groups: rule.api_groups.iter().map(Into::into).collect(),
            versions: not_blank(&rule.api_versions).collect(),
            resources: not_blank(&rule.resources).collect(),
            operations,
            names: rule.resource_names.as_slice().into(),
            scope,
        }
    }

    /// The first list that is empty, which makes the rule match nothing.
    pub(super) fn empty_list(&self) -> Option<&'static str> {
        let lists = [
            ("apiGroups", self.groups.as_slice()),
            ("apiVersions", &self.versions),
            ("resources", &self.resources),
            ("operations", &self.operations),
        ];
        lists.into_iter().find(|(_, list)| list.is_empty()).map(|(name, _)| name)
    }

    /// `None` if the rule matches.
    pub(super) fn objection(&self, request: &Request<'_>) -> Option<Objection> {
        self.objection_to_type(request.operation, request.resource, request.subresource).or_else(|| {
            let namespaced = !request.namespace.is_empty() && !request.resource.is_namespace();
            if self.scope == Some(if namespaced { "Cluster" } else { "Namespaced" }) {
                return Objection::to("scope", About::Field("metadata.namespace"));
            }
            Objection::to("resourceNames", About::Field("metadata.name")).filter(|_| !self.names(request))
        })
    }

    pub(super) fn covers(&self, operation: Operation, resource: ResourceType<'_>, subresource: &str) -> bool {
        self.objection_to_type(operation, resource, subresource).is_none()
    }

    fn objection_to_type(&self, verb: Operation, resource: ResourceType<'_>, subresource: &str) -> Option<Objection> {
        let fits = |entry: &CompactString| {
            let rest = entry.strip_prefix('*').or_else(|| entry.strip_prefix(resource.plural));
            let own = rest.and_then(|rest| if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') });
            own.is_some_and(|own| own == "*" || is_same(own, subresource))
        };
        if !self.resources.iter().any(fits) {
            Objection::to("resources", About::Field("kind"))
        } else if !listed(&self.operations, verb.as_str()) {
            Objection::to("operations", About::Operation)
        } else if !listed(&self.groups, resource.group) {
            Objection::to("apiGroups", About::Field("apiVersion"))
        } else if !listed(&self.versions, resource.version) {
            Objection::to("apiVersions", About::Field("apiVersion"))
        } else {
            None
        }
    }

    fn names(&self, request: &Request<'_>) -> bool {
        if self.names.is_empty() {
            return true;
        }
        if !request.name.is_empty() {
            return self.names.iter().any(|name| name == request.name);
        }
        let prefix = request.subject().text_at(&["metadata", "generateName"]);
        !prefix.is_empty() && self.names.iter().any(|name| prefix.starts_with(name.as_str()))
    }

    /// This rule with `pods/ephemeralcontainers`, if it covers updates of Pods.
    pub(super) fn include_ephemeral_containers(&mut self) {
        let pods = ResourceType { group: "", version: "v1", plural: "pods", kind: "Pod" };
        if self.covers(Operation::Update, pods, "") && !self.covers(Operation::Update, pods, "ephemeralcontainers") {
            self.resources.push("pods/ephemeralcontainers".into());
        }
    }

    pub(super) fn index_keys(&self) -> impl Iterator<Item = IndexKey<'_>> {
        self.resources.iter().map(|entry| match split(entry).0 {
            "*" => IndexKey::Any,
            plural => IndexKey::Plural(plural),
        })
    }

    /// The rule as the API server accepts it: no empty list, and nothing beside a wildcard that covers it.
    pub(super) fn for_webhook(&self) -> Option<RuleWithOperations> {
        if self.empty_list().is_some() {
            return None;
        }
        let collapsed = |list: &[CompactString]| {
            Some(if listed(list, "*") { vec!["*".into()] } else { list.iter().map(ToString::to_string).collect() })
        };
        let all: HashSet<_> = self.resources.iter().map(|entry| split(entry)).collect();
        let is_covered = |entry @ (resource, subresource)| {
            let wider = [("*", subresource), (resource, "*"), ("*", "*")];
            wider.iter().any(|wide| *wide != entry && all.contains(wide))
        };
        let mut seen = HashSet::new();
        let kept = self.resources.iter().filter(|entry| !is_covered(split(entry)) && seen.insert(entry.as_str()));
        let resources = kept.map(ToString::to_string).collect();
        Some(RuleWithOperations {
            api_groups: collapsed(&self.groups),
            api_versions: collapsed(&self.versions),
            operations: collapsed(&self.operations),
            resources: Some(resources),
            scope: self.scope.map(String::from),
        })
    }
}

fn not_blank(list: &[String]) -> impl Iterator<Item = CompactString> {
    list.iter().filter(|entry| !entry.is_empty()).map(Into::into)
}

fn listed(list: &[CompactString], value: &str) -> bool {
    list.iter().any(|entry| is_same(entry, value) || entry == "*")
}

fn split(entry: &str) -> (&str, &str) {
    entry.split_once('/').unwrap_or((entry, ""))
}
