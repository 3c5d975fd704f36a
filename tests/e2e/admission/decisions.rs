//! What is allowed and what is denied.

use std::net::TcpListener;
use std::thread;

use anyhow::{Result, ensure};
use ephor_e2e::{Story, eventually, text};
use serde_json::json;

use super::*;

const ENDLESS: &str = "lists.range(100000).all(a, lists.range(100000).all(b, a + b >= 0))";

#[test]
fn a_policy_can_read_which_fields_a_manager_owns() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let owns_team =
        "object.metadata.?managedFields.orValue([]).exists(it, 'f:team' in it.fieldsV1['f:metadata']['f:labels'])";
    cluster.install(&policy("owned", owns_team, json!({})))?;
    eventually("the policy", || cluster.dry_run(&LABELLED.replace("team", "other"))?.assert_denied_by("owned"))?;
    cluster.dry_run(LABELLED)?.assert_accepted().map(drop)
}

#[test]
fn a_rule_that_cannot_be_evaluated_follows_its_failure_policy_and_hides_no_other() -> Result<()> {
    let cluster = Story::begin()?;
    let cases = [
        ("absent-field", "object.spec.replicas > 1", "no such key"),
        ("forbidden-lookup", "dyn(resource.Get('v1', 'secrets', 'default', 'a')) == null", "permission denied"),
        (
            "many-lookups",
            "lists.range(9000).all(n, dyn(resource.Get('v1', 'configmaps', 'default', 'absent-' + string(n))) == null)",
            "limit of 256 lookups",
        ),
        ("spent-budget", ENDLESS, "cost limit exceeded"),
        ("uncompiled", "nothing(", "failed to compile"),
    ];
    // They are stored first, since a running controller would refuse the last.
    for (name, expression, _) in cases {
        for (failure_policy, suffix) in [("Fail", "closed"), ("Ignore", "open")] {
            let only_its_own =
                [json!({"name": "own", "expression": format!("object.metadata.name == '{name}-{suffix}'")})];
            let extra = json!({"failurePolicy": failure_policy, "matchConditions": only_its_own, "webhookConfiguration": {"timeoutSeconds": 30}});
            cluster.apply(&policy(&format!("{name}-{suffix}"), expression, extra.clone()))?;
            cluster.apply(&policy(&format!("with-{name}-{suffix}"), HAS_TEAM, extra))?;
        }
    }
    let _admission = cluster.admission(&[])?;
    enforce_team(&cluster)?;
    cluster.delete("ValidatingPolicy", "require-team")?.assert_accepted()?;
    eventually("the deletion", || cluster.dry_run(UNLABELLED)?.assert_accepted())?;

    for (name, _, cause) in cases {
        let named = |object: &str, suffix| {
            object.replace("unlabelled", "labelled").replace("labelled", &format!("{name}-{suffix}"))
        };
        let message =
            cluster.dry_run(&named(UNLABELLED, "closed"))?.assert_denied_by(&format!("with-{name}-closed"))?;
        assert!(message.contains(&format!("Policy {name}-closed error: ")) && message.contains(cause), "{message}");

        let reply = cluster.dry_run(&named(LABELLED, "open"))?;
        assert!(reply.warnings.iter().any(|warning| warning.contains(cause)), "{name}: {reply:?}");
        reply.assert_accepted()?;
        cluster.dry_run(&named(UNLABELLED, "open"))?.assert_denied_by(&format!("with-{name}-open"))?;
    }
    let broken = eventually("the status", || {
        let status = cluster.get("ValidatingPolicy", "uncompiled-closed")?["status"]["conditionStatus"].take();
        ensure!(status["ready"] == false, "{status}");
        Ok(status)
    })?;
    assert!(text(&broken, "/conditions/2/message").contains("spec.validations[0].expression"), "{broken}");
    Ok(())
}

#[test]
fn a_hanging_lookup_is_answered_in_time_and_holds_up_nobody() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&["--httpBlocklist="])?;
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let call =
        format!("object.metadata.name == 'labelled' || http.Get('http://{}/').statusCode == 200", silent.local_addr()?);
    let extra = json!({"failurePolicy": "Ignore", "webhookConfiguration": {"timeoutSeconds": 8}});
    cluster.install(&policy("hangs", &call, extra.clone()))?;
    let looks_up = format!("size(resource.List('v1', 'configmaps', 'default').items) >= 0 ? {HAS_TEAM} : false");
    cluster.install(&policy("require-team", &looks_up, extra))?;

    let objects = cluster.in_namespace("default");
    let slow = thread::spawn(move || objects.dry_run(UNLABELLED));
    let _held_open = silent.accept()?;
    cluster.dry_run(LABELLED)?.assert_accepted()?;
    assert!(!slow.is_finished());
    // Had the API server given up, `Ignore` would have let it in.
    let reply = slow.join().unwrap()?;
    assert!(reply.warnings.concat().contains("no answer came in time"), "{reply:?}");
    reply.assert_denied_by("require-team").map(drop)
}

#[test]
fn no_review_brings_a_replica_down_and_a_refusal_names_the_limit() -> Result<()> {
    let cluster = Story::begin()?;
    let admission = cluster.admission(&[])?;
    enforce_team(&cluster)?;
    let padded = |bytes| review(json!({"data": {"padding": "x".repeat(bytes)}}));
    for (body, status, answer) in [
        (String::new(), 400, "malformed AdmissionReview"),
        ("{}".into(), 400, "request must be an object"),
        (review(json!(7)), 400, "request.object"),
        (review(json!("deep")).replace("\"deep\"", &"{\"a\":".repeat(1_000_000)), 400, "limit of 256 levels"),
        (padded(9 << 20), 413, "limit of 8 MiB"),
        (padded(7 << 20), 200, "Policy require-team failed"),
    ] {
        let reply = admission.post("/vpol/require-team?timeout=30s", body)?;
        assert!(reply.status == status && reply.body.contains(answer), "{answer}: {reply:?}");
    }
    assert_eq!(admission.post("/elsewhere", "{}")?.status, 404);
    cluster
        .dry_run(&policy("nested", &"(".repeat(50_000), json!({})))?
        .assert_refused("spec.validations[0].expression")?;
    cluster.dry_run(UNLABELLED)?.assert_denied_by("require-team").map(drop)
}

#[test]
fn a_path_that_a_replica_does_not_know_still_gets_its_policies() -> Result<()> {
    let cluster = Story::begin()?;
    let admission = cluster.admission(&[])?;
    enforce_team(&cluster)?;
    for (path, allowed) in [("/vpol/deleted/require-team", false), ("/vpol-group/0123", false), ("/vpol/deleted", true)]
    {
        assert_eq!(response(&admission, path)?["allowed"], allowed, "{path}");
    }
    // Straight after the write, the replica is usually behind.
    for number in 0..12 {
        cluster.apply(&policy(&format!("new-{number}"), "false", json!({})))?;
        assert_eq!(response(&admission, &format!("/vpol/new-{number}"))?["allowed"], false);
    }
    eventually("one short path", || {
        let webhooks = cluster.get(WEBHOOKS, RESOURCE_WEBHOOKS)?["webhooks"].take();
        ensure!(webhooks[1].is_null() && text(&webhooks, "/0/clientConfig/url").contains("/vpol-group/"), "{webhooks}");
        let message = cluster.dry_run(UNLABELLED)?.assert_denied_by("new-11")?;
        ensure!(message.matches("Policy ").count() == 13, "{message}");
        Ok(())
    })
}

#[test]
fn the_config_map_is_followed_without_a_restart() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    enforce_team(&cluster)?;
    let exempt = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["default"]}]});
    for (key, value) in [
        ("resourceFilters", "[ConfigMap,def*,unlabelled]".to_owned()),
        ("excludeUsernames", "adm?n".into()),
        ("excludeClusterRoles", "cluster-admin".into()),
        ("webhooks", json!({"namespaceSelector": exempt}).to_string()),
    ] {
        let set = |value: &str| {
            cluster.in_namespace("kyverno").patch("ConfigMap", "kyverno", &json!({"data": {key: value}}).to_string())
        };
        set(&value)?.assert_accepted()?;
        eventually(key, || cluster.dry_run(UNLABELLED)?.assert_accepted())?;
        set("")?.assert_accepted()?;
        eventually(key, || cluster.dry_run(UNLABELLED)?.assert_denied_by("require-team"))?;
    }
    Ok(())
}

#[test]
fn a_namespaced_policy_keeps_to_its_namespace() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let (strict, lax) = (cluster.scratch_namespace()?, cluster.scratch_namespace()?);
    for (namespace, expression) in [(&strict, HAS_TEAM), (&lax, "true")] {
        namespace
            .install(&policy("own", expression, json!({})).replace("ValidatingPolicy", "NamespacedValidatingPolicy"))?;
    }
    strict.dry_run(UNLABELLED)?.assert_denied_by("own")?;
    lax.dry_run(UNLABELLED)?.assert_accepted()?;
    cluster.dry_run(UNLABELLED)?.assert_accepted().map(drop)
}

#[test]
fn what_cannot_work_is_refused_with_the_reason_and_what_is_stored_can_still_be_removed() -> Result<()> {
    let cluster = Story::begin()?;
    cluster.apply(&policy("stored", "1 +", json!({})))?;
    let _admission = cluster.admission(&[])?;
    let object =
        |group, kind, spec| format!("{{apiVersion: {group}, kind: {kind}, metadata: {{name: a}}, spec: {spec}}}");
    for (object, reason) in [
        (policy("a", "object.metadata.name == nme", json!({})), "<input>:1:25: undeclared reference to 'nme'"),
        (policy("a", "true", json!({"matchConstraints": {}})), "spec.matchConstraints: Required value"),
        (
            object("policies.kyverno.io/v1", "PolicyException", "{policyRefs: []}"),
            "must specify at least one policy ref",
        ),
        (object("policies.kyverno.io/v1", "NamespacedDeletingPolicy", "{schedule: often}"), "proper cron format"),
        (
            object("policies.kyverno.io/v1", "NamespacedImageValidatingPolicy", "{attestors: [], validations: []}"),
            "spec.matchConstraints: Required value",
        ),
    ] {
        eventually(reason, || cluster.dry_run(&object)?.assert_refused(reason))?;
    }
    cluster
        .patch("ValidatingPolicy", "stored", "{spec: {failurePolicy: Ignore}}")?
        .assert_refused("spec.validations[0]")?;
    cluster.patch("ValidatingPolicy", "stored", "{metadata: {labels: {a: b}}}")?.assert_accepted()?;
    cluster.delete("ValidatingPolicy", "stored")?.assert_accepted().map(drop)
}
