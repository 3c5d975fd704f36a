//! The two questions that the checks put to the cluster: which types a kind names, and who may do what.

use ephor_formats::account;
use ephor_json::Json;
use ephor_lookup::{Answers, Collection, Lookup};
use serde_json::json;

use crate::Needed;
use crate::evaluate::Halt;
use crate::matcher::KindPattern;
use crate::stored::ask;

#[derive(Clone, Copy)]
pub(super) struct Cluster<'a>(pub(super) &'a Answers);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ServedType<'a> {
    group: &'a str,
    resource: &'a str,
    pub(super) subresource: &'a str,
    pub(super) namespaced: bool,
}

/// A user, and the objects that it must reach. An empty namespace or name means all.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub(super) user: &'a str,
    pub(super) kind: &'a str,
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
}

impl<'a> Cluster<'a> {
    /// The types that a kind names, as it is written in a `match`. Versions of one type count once.
    pub(super) fn types(self, kind: &str) -> Result<Vec<ServedType<'a>>, Halt> {
        let KindPattern { group, version, kind, subresource } = KindPattern::parse(kind);
        let [group, version, kind, subresource] = [group, version, kind, subresource].map(|it| it.as_str().into());
        let answer = ask(self.0, Lookup::ResourceTypes { group, version, kind, subresource })?;
        let read = |item: &Json<'a>| {
            let resource = item.text_at(&["resource"]);
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let namespaced = item.get("namespaced") == Some(Json::Bool(true));
            ServedType { group: item.text_at(&["group"]), resource, subresource, namespaced }
        };
        let mut types: Vec<_> = answer.as_array().unwrap_or_default().iter().map(read).collect();
        types.sort_unstable();
        types.dedup();
        Ok(types)
    }

    /// Whether every type of a kind is cluster-wide; `None` if it has none, or if that cannot be learned.
    pub(super) fn is_cluster_wide(self, kind: &str) -> Result<Option<bool>, Needed> {
        let types = Halt::split(self.types(kind))?.ok().filter(|types| !types.is_empty());
        Ok(types.map(|types| types.iter().all(|served| !served.namespaced)))
    }

    /// The verbs that the user lacks. Where groups share a kind's name, the type on which it lacks the fewest counts.
    pub(super) fn lacking<'v>(self, access: Access<'_>, verbs: &[&'v str]) -> Result<Vec<&'v str>, Halt> {
        let mut fewest: Option<Vec<&str>> = None;
        for served in self.types(access.kind)? {
            let mut lacking = Vec::new();
            for verb in verbs {
                if !self.allows(access, served, verb)? {
                    lacking.push(*verb);
                }
            }
            fewest = fewest.into_iter().chain([lacking]).min_by_key(Vec::len);
        }
        fewest.ok_or_else(|| Halt::Failed(format!("failed to get GVR for kind {}", access.kind)))
    }

    /// The end of a refusal: a ClusterRole, on one line, that would give these verbs to a controller.
    pub(super) fn remedy(self, controller: &str, access: Access<'_>, verbs: &[&str]) -> Result<String, Halt> {
        let Some(ServedType { group, resource, subresource, .. }) = self.types(access.kind)?.first().copied() else {
            return Ok(String::new());
        };
        let qualified = format!("{resource}.{group}");
        let name = format!("kyverno:{controller}:{}:{}", qualified.trim_end_matches('.'), verbs.join("-"));
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": name, "labels": {format!("rbac.kyverno.io/aggregate-to-{controller}"): "true"}},
            "rules": [{"apiGroups": [group], "resources": [format!("{resource}/{subresource}").trim_end_matches('/')], "verbs": verbs}],
        });
        Ok(format!("; this ClusterRole grants it: {role}"))
    }

    fn allows(self, access: Access<'_>, served: ServedType<'_>, verb: &str) -> Result<bool, Halt> {
        const API_VERSION: &str = "authorization.k8s.io/v1";
        let ServedType { group, resource, subresource, .. } = served;
        let Access { user, namespace, name, .. } = access;
        let attributes = json!({
            "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name, "verb": verb,
        });
        let spec = json!({"user": user, "groups": account::implied_groups(user), "resourceAttributes": attributes});
        let body = json!({"apiVersion": API_VERSION, "kind": "SubjectAccessReview", "spec": spec}).to_string();
        let collection = Collection {
            api_version: API_VERSION.into(),
            resource: "subjectaccessreviews".into(),
            namespace: String::new(),
        };
        Ok(ask(self.0, Lookup::Create { collection, body })?.at(&["status", "allowed"]) == Some(Json::Bool(true)))
    }
}
