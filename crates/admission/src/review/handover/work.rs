//! One piece of work as an UpdateRequest.
//!
//! It is named after its rule and its trigger, so a later request takes the place of one that still waits.

use std::collections::BTreeMap;

use ephor_formats::names::is_label_value;
use ephor_json::{Arena, Json};
use ephor_policy::annotations::RECONCILE;
use ephor_policy::{ActivePolicy, Operation, Policy, Request, Stage, Upkeep, rerun_token};
use ephor_runtime::background::{NOTICE, POLICY_NAME, without_secret_values};
use ephor_runtime::events::Reference;
use ephor_runtime::lookups::HeldRoles;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A rule that the request concerns.
pub(super) struct Work<'p> {
    pub(super) active: &'p ActivePolicy,
    pub(super) upkeep: &'p Upkeep,
    pub(super) errand: Errand,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Errand {
    Run,
    /// A requester whom the rule matches is deleting a trigger. No watch tells who did that.
    Dismiss,
    /// The rule is not triggered, but something that it keeps synchronized depends on the object.
    Notice,
}

impl Work<'_> {
    fn policy(&self) -> &Policy {
        self.active.policy()
    }

    fn is_notice(&self) -> bool {
        self.errand == Errand::Notice
    }

    /// The background controller may not read role bindings.
    pub(super) fn needs_roles(&self) -> bool {
        let nature = &self.upkeep.nature;
        let depends = nature.filters_requesters || nature.reads_requester || self.active.exceptions().next().is_some();
        depends && self.errand == Errand::Run && self.policy().kind().is_classic()
    }

    /// No later request can stand in for this one.
    pub(super) fn is_unique(&self, request: &Request<'_>) -> bool {
        let makes_another =
            self.upkeep.nature.volatile && self.upkeep.stage == Stage::Generate && !self.upkeep.synchronize;
        !self.is_notice() && (makes_another || Reference::to_subject(request).name.is_empty())
    }

    pub(super) fn name(&self, request: &Request<'_>) -> String {
        let (subject, review) = (Reference::to_subject(request), request.review);
        let rule = (!self.is_notice())
            .then(|| (self.policy().kind().name(), &self.policy().identity().key, &self.upkeep.rule));
        let user = self.upkeep.nature.reads_requester.then(|| review.text_at(&["userInfo", "username"]));
        let unique = self.is_unique(request).then(|| review.text_at(&["uid"]));
        let key = json!([rule, subject, request.subresource, request.operation == Operation::Delete, user, unique]);
        format!("ur-{}", hex::encode(Sha256::digest(key.to_string()).split_at(10).0))
    }

    pub(super) fn update_request(&self, request: &Request<'_>, held: &HeldRoles) -> Value {
        let (policy, upkeep, trigger) = (self.policy(), self.upkeep, Reference::to_subject(request));
        let trigger = Reference { namespace: trigger_namespace(request).into(), ..trigger };
        let (name, is_generate) = (policy.identity().name.as_str(), upkeep.stage == Stage::Generate);
        let api_version = trigger.api_version.replace('/', "-");
        let labels = match (self.is_notice(), is_generate) {
            (true, _) => vec![(NOTICE.to_owned(), "")],
            (_, true) => vec![(POLICY_NAME.to_owned(), name)],
            _ => [
                ("policy-name", name),
                ("trigger-name", &trigger.name),
                ("trigger-namespace", &trigger.namespace),
                ("trigger-kind", &trigger.kind),
                ("trigger-apiversion", &api_version),
            ]
            .map(|(key, value)| (format!("mutate.updaterequest.kyverno.io/{key}"), value))
            .into(),
        };
        let labels: BTreeMap<_, _> = labels.into_iter().filter(|(_, value)| is_label_value(value)).collect();
        let rule = if policy.kind().is_classic() { &upkeep.rule } else { name };
        let is_dismissal = self.errand == Errand::Dismiss;
        let context = json!({"rule": rule, "trigger": trigger, "deleteDownstream": is_dismissal, "synchronize": upkeep.synchronize});
        let family = if policy.kind().is_classic() { "" } else { "cel-" };
        let user = request.review.get("userInfo").unwrap_or(Json::Object(Default::default()));
        json!({
            "apiVersion": "kyverno.io/v2",
            "kind": "UpdateRequest",
            "metadata": {"name": self.name(request), "labels": labels},
            "spec": {
                "requestType": format!("{family}{}", if is_generate { "generate" } else { "mutate" }),
                "policy": policy.identity().key,
                "rule": rule,
                "resource": trigger,
                "ruleContext": Vec::from_iter((is_generate && !self.is_notice()).then_some(context)),
                "deleteDownstream": false,
                "context": {
                    "userInfo": {"userInfo": user, "roles": held.roles, "clusterRoles": held.cluster_roles},
                    "admissionRequestInfo": {"operation": request.operation.as_str(), "admissionRequest": self.review(request)},
                },
            },
        })
    }

    /// The request, without the objects that can be read again or are not needed.
    fn review(&self, request: &Request<'_>) -> Value {
        const KEPT: [&str; 13] = [
            "uid",
            "kind",
            "resource",
            "subResource",
            "requestKind",
            "requestResource",
            "requestSubResource",
            "name",
            "namespace",
            "operation",
            "userInfo",
            "options",
            "dryRun",
        ];
        let (arena, Request { object, old_object, .. }) = (Arena::new(), *request);
        let is_stored = request.subresource.is_empty() && !object.text_at(&["metadata", "name"]).is_empty();
        let whole = |object| without_secret_values(&arena, object, Json::Null);
        let is_idle = whole(object) == whole(old_object) && object.get("data") == old_object.get("data");
        let identity = |object: Json<'_>| {
            let text = |field| object.text_at(&["metadata", field]);
            // The background controller waits for another version, which an update that changes nothing never gives.
            let version = if is_idle { "" } else { text("resourceVersion") };
            let annotations = json!({RECONCILE: rerun_token(object)});
            json!({"metadata": {"name": text("name"), "uid": text("uid"), "resourceVersion": version, "annotations": annotations}})
        };
        let new = if is_stored || self.is_notice() { identity(object) } else { json!(whole(object)) };
        let old = match self.upkeep.nature.reads_old_object {
            _ if self.is_notice() => identity(old_object),
            true if is_stored => json!(without_secret_values(&arena, old_object, object)),
            false if is_stored => identity(old_object),
            _ => json!(whole(old_object)),
        };
        let members =
            KEPT.into_iter().filter_map(|key| Some((key, request.review.get(key).filter(|it| !it.is_null())?)));
        let objects = [("object", object, new), ("oldObject", old_object, old)];
        let objects = objects.into_iter().filter(|(_, given, _)| !given.is_null()).map(|(key, _, kept)| (key, kept));
        members.map(|(key, value)| (key, json!(value))).chain(objects).collect()
    }
}

fn trigger_namespace<'a>(request: &Request<'a>) -> &'a str {
    if request.resource.is_namespace() { "" } else { request.namespace }
}
