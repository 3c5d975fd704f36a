//! Policies that the API server enforces in the webhooks' place, and reports on its own policies.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use ephor_e2e::{Objects, Story, eventually, text};
use serde_json::json;

use super::*;

const NATIVE: &str = "ValidatingAdmissionPolicy";

fn wait_for_generated(cluster: &Objects, kind: &str, name: &str, expected: bool) -> Result<Value> {
    eventually(&format!("generated to be {expected}"), || {
        let status = cluster.get(kind, name)?["status"].take();
        ensure!(status["generated"] == expected, "the status is {status}");
        Ok(status)
    })
}

#[test]
fn a_policy_is_enforced_all_the_way_to_the_api_server_and_back() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let objects = cluster.in_namespace("default");
    enforce_team(&objects)?;
    let asking = json!({"autogen": {"validatingAdmissionPolicy": {"enabled": true}}});
    let there_and_back = || {
        objects.apply(&require_team(asking.clone()))?;
        wait_for_generated(&objects, "ValidatingPolicy", "require-team", true)?;
        objects.dry_run(UNLABELLED)?.assert_refused("ValidatingAdmissionPolicy 'vpol-require-team'")?;
        objects.dry_run(LABELLED)?.assert_accepted()?;
        ensure!(objects.get(WEBHOOKS, RESOURCE_WEBHOOKS)?["webhooks"].is_null(), "a webhook is left");

        // Only the engine has this function.
        let foreign = format!("{HAS_TEAM} && parseServiceAccount('a').Name == ''");
        objects.apply(&policy("require-team", &foreign, asking.clone()))?;
        let status = wait_for_generated(&objects, "ValidatingPolicy", "require-team", false)?;
        ensure!(text(&status, "/conditionStatus/message").contains("the API server refused it"), "{status}");
        eventually("the webhook alone", || objects.dry_run(UNLABELLED)?.assert_denied_by("require-team"))?;
        eventually("the removal", || {
            ensure!(objects.list(NATIVE)?.is_empty(), "it is still there");
            Ok(())
        })
    };
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let prober = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                ensure!(objects.dry_run(UNLABELLED)?.assert_accepted().is_err(), "nothing enforced the policy");
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            Ok(())
        });
        let outcome = there_and_back();
        is_done.store(true, Ordering::Relaxed);
        outcome.and(prober.join().unwrap())
    })
}

#[test]
fn a_generated_mutation_is_mended_and_outlasts_the_engine() -> Result<()> {
    let cluster = Story::begin()?;
    let mut admission = cluster.admission(&[])?;
    let patch = "Object{metadata: Object.metadata{labels: {'team': 'none'}}}";
    let spec = json!({
        "autogen": {"mutatingAdmissionPolicy": {"enabled": true}}, "matchConstraints": on("configmaps", "CREATE"),
        "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": patch}}],
    });
    let metadata = json!({"name": "team"});
    let policy =
        json!({"apiVersion": "policies.kyverno.io/v1", "kind": "MutatingPolicy", "metadata": metadata, "spec": spec});
    cluster.apply(&policy.to_string())?;
    wait_for_generated(&cluster, "MutatingPolicy", "team", true)?;
    cluster
        .patch("MutatingAdmissionPolicyBinding", "mpol-team-binding", "spec: {policyName: other}")?
        .assert_accepted()?;
    eventually("the mending", || {
        let binding = cluster.get("MutatingAdmissionPolicyBinding", "mpol-team-binding")?;
        ensure!(text(&binding, "/spec/policyName") == "mpol-team", "it is {binding}");
        Ok(())
    })?;
    admission.kill();
    eventually("the label", || {
        let stored = cluster.dry_run(UNLABELLED)?.assert_accepted()?;
        ensure!(text(&stored, "/metadata/labels/team") == "none", "it is {stored}");
        Ok(())
    })?;
    // Stories share the cluster, and the next must not meet the mutation.
    cluster.delete("MutatingPolicy", "team")?.assert_accepted()?;
    let _perhaps_collected = cluster.delete("MutatingAdmissionPolicyBinding", "mpol-team-binding")?;
    let _perhaps_collected = cluster.delete("MutatingAdmissionPolicy", "mpol-team")?;
    eventually("no label", || {
        ensure!(cluster.dry_run(UNLABELLED)?.assert_accepted()?["metadata"]["labels"].is_null(), "it has one");
        Ok(())
    })
}

#[test]
fn scans_follow_a_native_policy_with_its_binding_and_parameter() -> Result<()> {
    let cluster = Story::begin()?;
    let _reports = cluster.reports(&[])?;
    let tenant = cluster.scratch_namespace()?;
    let sized = |name: &str, size: u8| {
        let yaml = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{size: '{size}'}}}}");
        tenant.apply(&yaml).map(|mut stored| stored.remove(0))
    };
    let (_, subject) = (sized("limit", 1)?, sized("subject", 2)?);
    cluster.apply(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: size, labels: {reports.kyverno.io/enabled: 'true'}}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], resourceNames: [subject], operations: [CREATE]}]
  validations: [{expression: int(object.data.size) <= int(params.data.size)}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bound}
spec: {policyName: size, validationActions: [Audit], paramRef: {name: limit, parameterNotFoundAction: Allow}}
",
    )?;
    let reported = |expected: [&str; 3]| {
        eventually(&format!("the report to say {expected:?}"), || {
            let report = tenant.report_on(&subject).unwrap_or_default();
            let found = ["source", "properties/binding", "result"].map(|it| text(&report, &format!("/results/0/{it}")));
            ensure!(found == expected, "it is {report}");
            Ok(())
        })
    };
    reported([NATIVE, "bound", "fail"])?;
    sized("limit", 2)?;
    reported([NATIVE, "bound", "pass"])?;
    cluster.patch(NATIVE, "size", "metadata: {labels: null}")?.assert_accepted()?;
    reported([""; 3])
}
