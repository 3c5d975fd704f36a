//! Which types are scanned under one snapshot of the policies.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use ephor_api::report::PolicyResult;
use ephor_json::Json;
use ephor_policy::{ActivePolicy, Policy, PolicySet};
use ephor_runtime::discovery::Resource;
use jiff::Timestamp;

use crate::work::Subject;

/// Reports on these would feed on themselves, since writing a report makes more of them.
const NEVER_REPORTED: [(&str, &str); 5] = [
    ("", "events"),
    ("events.k8s.io", "*"),
    ("openreports.io", "*"),
    ("reports.kyverno.io", "*"),
    ("wgpolicyk8s.io", "*"),
];

pub(crate) struct Plan {
    pub(crate) policies: Arc<PolicySet>,
    /// Changes when a policy or an exception is removed or edited, which may outdate the results that came from admission.
    pub(crate) epoch: u32,
    /// Some policy may match a type that the cluster does not serve yet.
    pub(crate) awaits_other_types: bool,
    /// Every type that the cluster serves, by kind. Several groups may use one kind.
    types: HashMap<String, Vec<Arc<ObjectType>>>,
    /// By the `policy` of their results.
    reported: HashMap<String, Vec<Arc<ActivePolicy>>>,
}

/// A kind, in whatever version.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ObjectType {
    pub(crate) preferred: Resource,
    /// The versions that policies ask for. The first is watched, and the others are read when an object changes.
    pub(crate) scanned: Vec<Resource>,
}

impl Plan {
    /// `resources` has each kind's versions in order of preference.
    pub(crate) fn new(policies: Arc<PolicySet>, resources: &[Resource], previous: Option<&Plan>) -> Self {
        let mut reported: HashMap<String, Vec<Arc<ActivePolicy>>> = HashMap::new();
        for active in policies.policies().iter().filter(|active| active.policy().is_reported()) {
            reported.entry(active.policy().identity().key.clone()).or_default().push(Arc::clone(active));
        }
        let mut versions: HashMap<(&str, &str), Vec<&Resource>> = HashMap::new();
        for resource in resources.iter().filter(|resource| is_reportable(resource)) {
            versions.entry((&resource.group, &resource.kind)).or_default().push(resource);
        }
        let mut types: HashMap<String, Vec<Arc<ObjectType>>> = HashMap::new();
        for ((_, kind), versions) in versions {
            let object_type = ObjectType::new(&versions, reported.values().flatten().map(|active| active.policy()));
            types.entry(kind.into()).or_default().extend(object_type.map(Arc::new));
        }
        let is_kept = |old: &Arc<ActivePolicy>| {
            let mut named = reported.get(&old.policy().identity().key).into_iter().flatten();
            named.any(|new| addresses(old).all(|input| addresses(new).any(|kept| kept == input)))
        };
        let epoch = previous.map_or(0, |previous| {
            previous.epoch.wrapping_add(u32::from(!previous.reported.values().flatten().all(is_kept)))
        });
        let served: Vec<_> = resources.iter().map(Resource::as_type).collect();
        let awaits_other_types = reported.values().flatten().any(|active| active.policy().awaits_other_types(&served));
        Plan { policies, epoch, awaits_other_types, types, reported }
    }

    pub(crate) fn scanned_types(&self) -> impl Iterator<Item = &Arc<ObjectType>> {
        self.types.values().flatten().filter(|object_type| !object_type.scanned.is_empty())
    }

    /// `None` if discovery does not know it, which may only mean that its API service is down.
    pub(crate) fn type_of(&self, subject: &Subject) -> Option<&Arc<ObjectType>> {
        self.types.get(&*subject.kind)?.iter().find(|object_type| object_type.is_type_of(subject))
    }

    /// Whether this result came from admission and its rule still stands, so that a scan must leave it in place.
    pub(crate) fn keeps(&self, result: &PolicyResult, object_type: &ObjectType) -> bool {
        let versions = || object_type.scanned.iter().chain([&object_type.preferred]).map(Resource::as_type);
        let mut named = self.reported.get(&result.policy).into_iter().flatten();
        named.any(|active| versions().all(|version| active.keeps(result, version)))
    }

    pub(crate) fn has_policy_of(&self, result: &PolicyResult) -> bool {
        self.reported.contains_key(&result.policy)
    }

    /// Whether a policy that scans this type was there when the object was last written.
    pub(crate) fn has_admitted(&self, object_type: &ObjectType, object: Json<'_>) -> bool {
        let time = last_written(object);
        self.scanning(object_type).any(|active| active.policy().created().is_none_or(|created| created <= time))
    }

    /// The namespaces of the policies for which a scan of this type may not give what it gave under `other`.
    pub(crate) fn touched_namespaces<'a>(&'a self, other: &'a Plan, object_type: &ObjectType) -> BTreeSet<&'a str> {
        let inputs = |plan: &'a Plan| -> HashSet<(&'a str, Vec<*const ()>)> {
            let describe =
                |active: &'a ActivePolicy| (&*active.policy().identity().namespace, addresses(active).collect());
            plan.scanning(object_type).map(describe).collect()
        };
        let (now, before) = (inputs(self), inputs(other));
        now.symmetric_difference(&before).map(|(namespace, _)| *namespace).collect()
    }

    fn scanning(&self, object_type: &ObjectType) -> impl Iterator<Item = &ActivePolicy> {
        let all = self.policies.policies().iter().map(Arc::as_ref);
        all.filter(|active| object_type.version_for(active.policy()).is_some())
    }
}

/// When the object was created or last edited. Status does not count.
fn last_written(object: Json<'_>) -> Timestamp {
    let managers = object.at(&["metadata", "managedFields"]).and_then(Json::as_array).unwrap_or_default();
    let edits = managers.iter().filter(|manager| manager.text_at(&["subresource"]) != "status");
    let times =
        edits.map(|manager| manager.text_at(&["time"])).chain([object.text_at(&["metadata", "creationTimestamp"])]);
    times.filter_map(|time| time.parse().ok()).max().unwrap_or_default()
}

/// An unchanged policy or exception keeps its allocation from one snapshot to the next.
fn addresses(active: &ActivePolicy) -> impl Iterator<Item = *const ()> {
    let exceptions = active.exceptions().map(|exception| Arc::as_ptr(exception).cast());
    [Arc::as_ptr(active.policy()).cast()].into_iter().chain(exceptions)
}

impl ObjectType {
    fn new<'a>(versions: &[&Resource], policies: impl Iterator<Item = &'a Arc<Policy>>) -> Option<Self> {
        let watchable = || versions.iter().copied().filter(|version| version.watchable);
        let wanted: Vec<&Resource> =
            policies.filter_map(|policy| watchable().find(|version| scans(policy, version))).collect();
        let scanned = watchable().filter(|version| wanted.contains(version)).cloned().collect();
        Some(ObjectType { preferred: (*versions.first()?).clone(), scanned })
    }

    pub(crate) fn is_type_of(&self, subject: &Subject) -> bool {
        self.preferred.kind == *subject.kind && self.preferred.group == subject.group()
    }

    /// The version in which this policy sees these objects.
    pub(crate) fn version_for(&self, policy: &Policy) -> Option<&Resource> {
        self.scanned.iter().find(|version| scans(policy, version))
    }
}

fn scans(policy: &Policy, resource: &Resource) -> bool {
    policy.is_reported() && (resource.namespaced || !policy.kind().is_namespaced()) && policy.scans(resource.as_type())
}

fn is_reportable(resource: &Resource) -> bool {
    let is =
        |(group, plural): &(&str, &str)| resource.group == *group && (*plural == "*" || resource.plural == *plural);
    !resource.plural.contains('/') && !NEVER_REPORTED.iter().any(is)
}

#[cfg(test)]
mod tests {
    use ephor_json::Document;
    use ephor_policy::Options;
    use serde_json::json;

    use super::*;

    fn policy(name: &str, version: &str, resource: &str, background: bool) -> Arc<Policy> {
        let rule =
            json!({"apiGroups": ["*"], "apiVersions": [version], "resources": [resource], "operations": ["CREATE"]});
        let (kind, metadata) = match name.split_once('/') {
            Some((namespace, name)) => ("NamespacedValidatingPolicy", json!({"namespace": namespace, "name": name})),
            None => ("ValidatingPolicy", json!({"name": name})),
        };
        let object = json!({
            "apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": metadata,
            "spec": {"matchConstraints": {"resourceRules": [rule]}, "evaluation": {"background": {"enabled": background}}},
        });
        Arc::new(Policy::compile(Document::encode(&object).unwrap().root(), &Options::default()).unwrap())
    }

    fn plan(policies: &[&Arc<Policy>], previous: Option<&Plan>) -> Plan {
        let served = [
            ("", "v1", "pods"),
            ("", "v1", "pods/status"),
            ("", "v1", "events"),
            ("a", "v2", "scalers"),
            ("a", "v1", "scalers"),
        ];
        let resources = served.map(|(group, version, plural)| Resource {
            group: group.into(),
            version: version.into(),
            kind: plural.into(),
            plural: plural.into(),
            namespaced: true,
            watchable: true,
        });
        Plan::new(Arc::new(PolicySet::new(policies.iter().copied().cloned(), [])), &resources, previous)
    }

    fn scanned(plan: &Plan) -> Vec<String> {
        let versions = plan.scanned_types().flat_map(|object_type| &object_type.scanned);
        let mut names: Vec<String> =
            versions.map(|resource| format!("{}.{}", resource.plural, resource.version)).collect();
        names.sort();
        names
    }

    #[test]
    fn each_type_is_scanned_in_the_versions_that_policies_name() {
        let (all, old) = (policy("all", "*", "*/*", true), policy("old", "v1", "scalers", true));
        assert_eq!(scanned(&plan(&[&all], None)), ["pods.v1", "scalers.v2"]);
        assert_eq!(scanned(&plan(&[&old], None)), ["scalers.v1"]);
        assert_eq!(scanned(&plan(&[&all, &old], None)), ["pods.v1", "scalers.v1", "scalers.v2"]);
        assert_eq!(scanned(&plan(&[&policy("off", "*", "*", false)], None)), [""; 0]);
    }

    #[test]
    fn a_change_touches_only_the_types_that_it_is_about() {
        let (pods, scalers) = (policy("pods", "*", "pods", true), policy("scalers", "*", "scalers", true));
        let before = plan(&[&pods], None);
        let after = plan(&[&pods, &scalers], Some(&before));
        assert_eq!(after.touched_namespaces(&before, &after.types["pods"][0]), [].into());
        assert_eq!(after.touched_namespaces(&before, &after.types["scalers"][0]), [""].into());
        let tenant = plan(&[&pods, &policy("shop/pods", "*", "pods", true)], Some(&before));
        assert_eq!(tenant.touched_namespaces(&before, &tenant.types["pods"][0]), ["shop"].into());
        assert_eq!(after.epoch, before.epoch);
        assert_ne!(plan(&[&pods], Some(&after)).epoch, after.epoch);
    }

    #[test]
    fn only_results_of_standing_admission_rules_are_kept() {
        let plan = plan(&[&policy("scanned", "*", "pods", true), &policy("admitted", "*", "pods", false)], None);
        let kept = ["scanned", "admitted", "deleted"].map(|name| {
            let result = PolicyResult {
                policy: name.into(),
                source: "KyvernoValidatingPolicy".into(),
                ..PolicyResult::default()
            };
            plan.keeps(&result, &plan.types["pods"][0])
        });
        assert_eq!(kept, [false, true, false]);
    }
}
