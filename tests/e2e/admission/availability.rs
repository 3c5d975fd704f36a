//! Readiness, restarts and leadership.

use anyhow::{Result, ensure};
use ephor_e2e::{Story, eventually, text};
use serde_json::json;

use super::*;

#[test]
fn a_replica_is_ready_only_with_every_exception_and_outlasts_the_api_server() -> Result<()> {
    let cluster = Story::begin()?;
    let _leader = cluster.admission(&[])?;
    enforce_team(&cluster)?;
    let (role, set_rules) = ("kyverno:admission-controller:core", |rules: &str| format!("{{rules: {rules}}}"));
    let rules = cluster.get("ClusterRole", role)?["rules"].to_string();
    cluster.patch("ClusterRole", role, &set_rules(&rules.replace("policyexceptions", "nothing")))?.assert_accepted()?;
    cluster.delete("ClusterRoleBinding", "kyverno:admission-controller:view")?.assert_accepted()?;
    let question = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
        "user": "system:serviceaccount:kyverno:kyverno-admission-controller",
        "resourceAttributes": {"verb": "list", "group": "policies.kyverno.io", "resource": "policyexceptions"},
    }});
    eventually("the loss of the right", || {
        ensure!(cluster.dry_run(&question.to_string())?.assert_accepted()?["status"]["allowed"] == false);
        Ok(())
    })?;

    let mut replica = cluster.launch("admission", &[])?;
    let reply = eventually("all but the policies", || {
        let reply = replica.post("/vpol/require-team?timeout=3s", review(json!({})))?;
        ensure!(format!("{reply:?}").contains("the policies of this webhook"), "{reply:?}");
        Ok(reply)
    })?;
    assert_eq!((reply.status, replica.is_ready()), (503, false), "{reply:?}");
    cluster.patch("ClusterRole", role, &set_rules(&rules))?.assert_accepted()?;
    replica.wait_until_ready()?;

    cluster.stop_api_server();
    eventually("the replica to notice", || {
        ensure!(replica.log()?.contains("failed to campaign"));
        Ok(())
    })?;
    assert!(replica.is_ready());
    assert!(text(&response(&replica, "/vpol/require-team")?, "/status/message").contains("Policy require-team failed"));
    cluster.start_api_server()?;
    eventually("a new policy", || cluster.apply(&policy("after", "false", json!({}))))?;
    eventually("its denial", || cluster.dry_run(LABELLED)?.assert_denied_by("after")).map(drop)
}

#[test]
fn the_engine_restarts_under_a_policy_that_denies_everything() -> Result<()> {
    let cluster = Story::begin()?;
    let own = cluster.in_namespace("kyverno");
    let mut admission = cluster.admission(&[])?;
    let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"], "operations": ["*"]});
    let extra =
        json!({"matchConstraints": {"resourceRules": [everything]}, "evaluation": {"background": {"enabled": false}}});
    cluster.install(&policy("nothing", "false", extra))?;

    for with_config_map in [true, false] {
        if !with_config_map {
            own.delete("ConfigMap", "kyverno")?.assert_accepted()?;
            eventually("the fallback", || {
                ensure!(cluster.get(WEBHOOKS, RESOURCE_WEBHOOKS)?["metadata"]["annotations"].is_null());
                Ok(())
            })?;
        }
        admission.kill();
        cluster.dry_run(LABELLED)?.assert_refused("failed calling webhook")?;
        for (namespace, object) in [
            ("kyverno", POD),
            ("default", "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a}}"),
            ("kube-system", LABELLED),
            ("kube-public", LABELLED),
            ("", "{apiVersion: v1, kind: Node, metadata: {name: a}}"),
        ] {
            cluster.in_namespace(namespace).dry_run(object)?.assert_accepted()?;
        }
        own.delete("Secret", PAIR)?.assert_accepted()?;
        admission.restart()?;
        admission.wait_until_ready()?;
        cluster.dry_run(LABELLED)?.assert_denied_by("nothing")?;
    }
    Ok(())
}

#[test]
fn another_replica_leads_when_the_leader_dies_or_leaves() -> Result<()> {
    let cluster = Story::begin()?;
    let flags = ["--leaderElectionRetryPeriod=1s"];
    let (mut first, mut second) = (cluster.admission(&flags)?, cluster.admission(&flags)?);
    let own = cluster.in_namespace("kyverno");
    let holder = || Ok::<_, anyhow::Error>(text(&own.get("Lease", "kyverno")?, "/spec/holderIdentity").to_owned());
    assert_eq!(holder()?, first.name);

    first.kill();
    eventually("the second replica's work", || enforce_team(&cluster))?;
    assert_eq!(holder()?, second.name);

    own.patch("Lease", "kyverno", "{spec: {holderIdentity: usurper, leaseDurationSeconds: 1}}")?.assert_accepted()?;
    eventually("a second term", || {
        ensure!(second.log()?.contains("lost the Lease") && holder()? == second.name);
        Ok(())
    })?;
    own.delete("Lease", "kyverno")?.assert_accepted()?;
    assert_eq!(eventually("a new Lease", holder)?, second.name);
    cluster.install(&policy("later", "true", json!({})))?;
    second.stop()?;
    assert_eq!(holder()?, "");
    Ok(())
}
