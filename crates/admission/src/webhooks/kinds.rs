//! From the kinds that classic policies name to the rules of a webhook.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ephor_formats::Glob;
use ephor_formats::api::group_and_version;
use ephor_policy::{KindPattern, Operation, Policy};
use ephor_runtime::Causes;
use ephor_runtime::discovery::{Discovery, Resource, named};
use futures::future::join_all;
use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use tokio::time::timeout;

use super::Group;

/// An API service that hangs must not hold up the webhooks.
const PATIENCE: Duration = Duration::from_secs(3);
const EPHEMERAL: &str = "pods/ephemeralcontainers";

/// What the API server serves, by API version. `None` is a version that has never answered.
#[derive(Default)]
pub(crate) struct Served(pub(super) BTreeMap<String, Option<Arc<[Resource]>>>);

/// One resource in a webhook's rules. The fields are in the order in which rules gather them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    group: String,
    version: String,
    scope: &'static str,
    resource: String,
}

impl Served {
    /// A version that does not answer keeps what it had, so that no rule is lost to a passing fault.
    pub(crate) async fn refresh(&mut self, discovery: &Discovery, age: Duration) -> kube::Result<()> {
        let versions = discovery.api_versions().await?;
        let read = versions.iter().map(|version| timeout(PATIENCE, discovery.no_older_than(age, version)));
        let mut previous = std::mem::take(&mut self.0);
        for (version, outcome) in versions.iter().zip(join_all(read).await) {
            if let Ok(Err(error)) = &outcome {
                tracing::debug!(version, error = %Causes(error), "failed to read an API version");
            }
            let resources = outcome.ok().and_then(Result::ok).or_else(|| previous.remove(version).flatten());
            self.0.insert(version.clone(), resources);
        }
        Ok(())
    }

    /// The kinds of a policy that name no served resource.
    pub(crate) fn unknown_kinds<'p>(&self, policy: &'p Policy) -> impl Iterator<Item = &'p KindPattern> {
        let kinds = policy.webhooks().iter().flat_map(|webhook| &webhook.kinds).map(|(kind, _)| kind);
        kinds.filter(|kind| kind.kind.as_str() != "*" && self.resources(kind).next().is_none())
    }

    /// The group, version and plural of each resource that a kind names.
    pub(crate) fn plurals(&self, kind: &KindPattern) -> Vec<[String; 3]> {
        self.resources(kind).map(|it| [&it.group, &it.version, &it.plural].map(String::clone)).collect()
    }

    /// Whether an unknown kind may only be hidden by a failure.
    pub(crate) fn may_hide(&self, kind: &KindPattern) -> bool {
        self.0.is_empty() || self.versions(kind).any(Option::is_none)
    }

    /// Entries that another covers are left out, as the API server demands.
    pub(super) fn rules(&self, group: &Group<'_>) -> Vec<RuleWithOperations> {
        let mut wanted = BTreeMap::<Entry, BTreeSet<Operation>>::new();
        for (policy, webhook) in &group.members {
            for (kind, operations) in &webhook.kinds {
                for entry in self.entries(kind, policy.kind().is_namespaced()) {
                    wanted.entry(entry).or_default().extend(operations);
                }
            }
        }
        let wide: Vec<_> = wanted.iter().filter(|(entry, _)| entry.is_wide()).collect();
        let mut gathered = BTreeMap::<_, Vec<String>>::new();
        for (entry, operations) in &wanted {
            let covering: Vec<_> = wide.iter().filter(|(other, _)| *other != entry && other.covers(entry)).collect();
            let left = operations.iter().filter(|operation| !covering.iter().any(|(_, its)| its.contains(operation)));
            let left: Vec<String> = left.map(|operation| operation.as_str().into()).collect();
            if !left.is_empty() {
                let key = (&entry.group, &entry.version, entry.scope, left);
                gathered.entry(key).or_default().push(entry.resource.clone());
            }
        }
        let rules = gathered.into_iter().map(|((group, version, scope, operations), resources)| RuleWithOperations {
            api_groups: Some(vec![group.clone()]),
            api_versions: Some(vec![version.clone()]),
            resources: Some(resources),
            operations: Some(operations),
            scope: Some(scope.into()),
        });
        rules.collect()
    }

    fn entries(&self, kind: &KindPattern, of_tenant: bool) -> Vec<Entry> {
        let scope = |namespaced| if namespaced { "Namespaced" } else { "*" };
        let mut entries: Vec<Entry> = if kind.kind.as_str() == "*" {
            // A webhook knows no wildcard but a whole `*`.
            let whole = |glob: &Glob| String::from(if glob.is_literal() { glob.as_str() } else { "*" });
            let resource = format!("*/{}", whole(&kind.subresource)).trim_end_matches('/').into();
            let entry =
                Entry { group: whole(&kind.group), version: whole(&kind.version), scope: scope(of_tenant), resource };
            Vec::from_iter((!entry.version.is_empty()).then_some(entry))
        } else {
            let entry = |it: &Resource| Entry {
                group: it.group.clone(),
                version: it.version.clone(),
                scope: scope(it.namespaced),
                resource: it.plural.clone(),
            };
            // A Policy never applies to cluster-scoped objects, and must not stand in their way.
            self.resources(kind).filter(|it| it.namespaced || !of_tenant).map(entry).collect()
        };
        let pods = entries.iter().find(|entry| {
            matches!((&*entry.group, &*entry.version, &*entry.resource), ("" | "*", "v1" | "*", "pods" | "*"))
        });
        entries.extend(pods.map(|pods| Entry { resource: EPHEMERAL.into(), ..pods.clone() }));
        entries
    }

    fn resources<'s>(&'s self, kind: &'s KindPattern) -> impl Iterator<Item = &'s Resource> {
        self.versions(kind).flatten().flat_map(|list| named(list, kind.kind.as_str(), kind.subresource.as_str()))
    }

    fn versions<'s>(&'s self, kind: &'s KindPattern) -> impl Iterator<Item = &'s Option<Arc<[Resource]>>> {
        self.0.iter().filter_map(|(api_version, resources)| {
            let (group, version) = group_and_version(api_version);
            (kind.group.matches(group) && kind.version.matches(version)).then_some(resources)
        })
    }
}

impl Entry {
    fn is_wide(&self) -> bool {
        [&self.group, &self.version, &self.resource].iter().any(|part| part.contains('*'))
    }

    fn covers(&self, other: &Entry) -> bool {
        let part = |own: &str, other: &str| own == "*" || own == other;
        let [(plural, subresource), (other_plural, other_subresource)] =
            [self, other].map(|entry| entry.resource.split_once('/').unwrap_or((&entry.resource, "")));
        part(&self.group, &other.group)
            && part(&self.version, &other.version)
            && part(self.scope, other.scope)
            && (self.resource == "*/*" || part(plural, other_plural) && subresource == other_subresource)
    }
}
