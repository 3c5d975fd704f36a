//! Webhook configurations and policy status.

use anyhow::{Result, ensure};
use ephor_e2e::{Story, eventually, text};
use serde_json::json;

use super::*;

#[test]
fn an_edited_or_deleted_webhook_configuration_comes_back() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    enforce_team(&cluster)?;
    let content = || {
        let found = cluster.get(WEBHOOKS, RESOURCE_WEBHOOKS)?;
        Ok::<_, anyhow::Error>(json!([found["webhooks"], found["metadata"]["labels"]]))
    };
    let original = content()?;
    for edit in [Some("{webhooks: []}"), Some("{metadata: {labels: null}}"), None] {
        match edit {
            Some(edit) => cluster.patch(WEBHOOKS, RESOURCE_WEBHOOKS, edit)?.assert_accepted()?,
            None => cluster.delete(WEBHOOKS, RESOURCE_WEBHOOKS)?.assert_accepted()?,
        };
        eventually("the original", || {
            ensure!(content()? == original);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_restart_rewrites_nothing() -> Result<()> {
    let cluster = Story::begin()?;
    let mut admission = cluster.admission(&[])?;
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let constraints = json!({"resourceRules": [pods], "namespaceSelector": {"matchLabels": {}}});
    cluster.install(&require_team(json!({"matchConstraints": constraints, "evaluation": {}})))?;
    admission.stop()?;
    // Without a webhook of its own, this one shows when the new leader has been through everything else.
    cluster.delete(WEBHOOKS, "kyverno-policy-validating-webhook-cfg")?.assert_accepted()?;
    let marker = policy("z-marker", "true", json!({"evaluation": {"admission": {"enabled": false}}}));
    eventually("the marker", || cluster.apply(&marker))?;

    let admission = cluster.admission(&[])?;
    cluster.install(&marker)?;
    let writes = eventually("the count of writes", || {
        let metrics = admission.metrics()?;
        let lines = metrics.lines().filter(|line| line.starts_with("kyverno_client_queries_total"));
        let writes = lines.filter(|line| {
            !["\"get", "\"list", "\"watch", "subjectaccessreviews"].iter().any(|word| line.contains(word))
        });
        Ok(writes.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum::<u32>())
    })?;
    assert_eq!(writes, 2, "only the deleted configuration and the marker's status");
    Ok(())
}

#[test]
fn status_says_what_a_policy_lacks_and_follows_a_grant() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let unscanned =
        json!({"matchConstraints": on("secrets", "CREATE"), "evaluation": {"background": {"enabled": false}}});
    cluster.install(&policy("unscanned", "true", unscanned))?;
    let ready = cluster.get("ValidatingPolicy", "unscanned")?;
    assert_eq!(text(&ready, "/status/conditionStatus/conditions/1/status"), "False");

    let on_secrets = require_team(json!({"matchConstraints": on("secrets", "CREATE")}));
    cluster.apply(&on_secrets)?;
    let status = eventually("a status", || {
        let status = cluster.get("ValidatingPolicy", "require-team")?["status"]["conditionStatus"].take();
        ensure!(status["ready"] == false);
        Ok(status)
    })?;
    assert_eq!(text(&status, "/conditions/0/message"), "Webhook configured.");
    assert!(
        text(&status, "/conditions/1/message").contains("missing permissions: get /v1, Resource=secrets"),
        "{status}"
    );
    cluster.dry_run(&UNLABELLED.replace("ConfigMap", "Secret"))?.assert_denied_by("require-team")?;

    cluster.apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, \
          metadata: {name: read-secrets, labels: {rbac.kyverno.io/aggregate-to-reports-controller: 'true'}}, \
          rules: [{apiGroups: [''], resources: [secrets], verbs: [get, list, watch]}]}",
    )?;
    cluster.install(&on_secrets)
}

#[test]
fn a_policy_is_not_ready_while_its_webhook_is_refused() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    enforce_team(&cluster)?;
    let set_selector = |operator| {
        let webhooks =
            json!({"objectSelector": {"matchExpressions": [{"key": "a", "operator": operator}]}}).to_string();
        cluster.in_namespace("kyverno").patch(
            "ConfigMap",
            "kyverno",
            &json!({"data": {"webhooks": webhooks}}).to_string(),
        )
    };
    set_selector("Misspelt")?.assert_accepted()?;
    let later = policy("later", "false", json!({}));
    cluster.apply(&later)?;
    eventually("the status", || {
        let policy = cluster.get("ValidatingPolicy", "later")?;
        ensure!(
            text(&policy, "/status/conditionStatus/conditions/0/message") == "Policy is not configured in the webhook."
        );
        Ok(())
    })?;
    cluster.dry_run(UNLABELLED)?.assert_denied_by("require-team")?;
    set_selector("DoesNotExist")?.assert_accepted()?;
    cluster.install(&later)?;
    cluster.dry_run(LABELLED)?.assert_denied_by("later").map(drop)
}

#[test]
fn uninstalling_removes_the_webhooks_and_leaves_the_policies() -> Result<()> {
    let cluster = Story::begin()?;
    let mut admission = cluster.admission(&[])?;
    enforce_team(&cluster)?;
    admission.stop()?;
    cluster.dry_run(LABELLED)?.assert_refused("failed calling webhook")?;
    let _job = cluster.launch("admission", &["--uninstall"])?;
    eventually("no webhooks", || {
        ensure!(cluster.list(WEBHOOKS)?.is_empty() && cluster.list("MutatingWebhookConfiguration")?.is_empty());
        cluster.dry_run(UNLABELLED)?.assert_accepted()
    })?;
    cluster.get("ValidatingPolicy", "require-team").map(drop)
}
