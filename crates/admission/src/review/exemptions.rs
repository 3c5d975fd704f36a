//! What is decided before any policy runs: excluded requesters and resources, and protected objects.

use ephor_formats::account;
use ephor_json::Json;
use ephor_policy::{Operation, Request};
use ephor_runtime::lookups::{HeldRoles, Lookups};
use ephor_runtime::settings::Settings;
use tokio::time::{Instant, timeout_at};

use super::Undecided;

const NAMESPACE_CONTROLLER: &str = "system:serviceaccount:kube-system:namespace-controller";

#[derive(Clone, Copy)]
pub(super) struct Requester<'a> {
    pub(super) username: &'a str,
    groups: &'a [Json<'a>],
}

impl<'a> Requester<'a> {
    fn of(request: &Request<'a>) -> Self {
        let user = request.review.get("userInfo").unwrap_or_default();
        Requester {
            username: user.text_at(&["username"]),
            groups: user.get("groups").and_then(Json::as_array).unwrap_or_default(),
        }
    }

    fn is_account_in(self, namespace: &str) -> bool {
        account::parse(self.username).is_some_and(|(home, _)| home == namespace)
    }

    pub(super) fn groups(self) -> impl Iterator<Item = &'a str> + Clone {
        self.groups.iter().filter_map(|group| group.as_str())
    }
}

pub(super) async fn is_exempt(
    request: &Request<'_>,
    settings: &Settings,
    lookups: &Lookups,
    deadline: Instant,
) -> Result<bool, Undecided> {
    if settings.filters_out(request) {
        return Ok(true);
    }
    let requester = Requester::of(request);
    let needs_roles = !settings.excluded_roles.is_empty() || !settings.excluded_cluster_roles.is_empty();
    let held = if needs_roles {
        let groups: Vec<_> = requester.groups().collect();
        let finding = Box::pin(timeout_at(deadline, lookups.roles(requester.username, &groups)));
        finding.await.map_err(|_| Undecided::NotLoaded("the role bindings"))?
    } else {
        HeldRoles::default()
    };
    Ok(settings.excludes(requester.username, requester.groups(), &held))
}

/// A policy on `*` must not stop the engine from keeping its queue, its status and its reports.
pub(super) fn is_bookkeeping(request: &Request<'_>, own_namespace: &str) -> bool {
    let by_engine = || Requester::of(request).is_account_in(own_namespace);
    match request.resource.group {
        "kyverno.io" if request.resource.plural == "updaterequests" => true,
        "kyverno.io" | "policies.kyverno.io" => request.subresource == "status" && by_engine(),
        "reports.kyverno.io" | "wgpolicyk8s.io" | "openreports.io" => by_engine(),
        _ => false,
    }
}

/// For `--protectManagedResources`: the object is the engine's, and the requester may not touch it.
pub(super) fn is_protected(request: &Request<'_>, own_namespace: &str) -> bool {
    let is_managed =
        |object: Json<'_>| object.text_at(&["metadata", "labels", "app.kubernetes.io/managed-by"]) == "kyverno";
    let requester = Requester::of(request);
    let is_trusted = requester.is_account_in(own_namespace)
        || (request.operation == Operation::Delete && requester.username == NAMESPACE_CONTROLLER);
    !is_trusted && (is_managed(request.object) || is_managed(request.old_object))
}

#[cfg(test)]
mod tests {
    use ephor_json::{Arena, Document};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_engine_touches_what_it_manages() {
        for (username, operation, manager, protected) in [
            ("ada", "UPDATE", "kyverno", true),
            ("ada", "UPDATE", "helm", false),
            ("system:serviceaccount:engine:any", "UPDATE", "kyverno", false),
            ("system:serviceaccount:engine-2:any", "UPDATE", "kyverno", true),
            (NAMESPACE_CONTROLLER, "DELETE", "kyverno", false),
            (NAMESPACE_CONTROLLER, "UPDATE", "kyverno", true),
        ] {
            let review = json!({
                "operation": operation, "resource": {"resource": "pods"}, "userInfo": {"username": username},
                "oldObject": {"metadata": {"labels": {"app.kubernetes.io/managed-by": manager}}},
            });
            let (arena, review) = (Arena::new(), Document::encode(&review).unwrap());
            let request = Request::from_review(&arena, review.root()).unwrap();
            assert_eq!(is_protected(&request, "engine"), protected, "{username} {operation} {manager}");
        }
    }
}
