//! The admission controller. Most stories police ConfigMaps, which are the simplest objects to write.

mod availability;
mod classic;
mod decisions;
mod records;
mod upkeep;

use anyhow::Result;
use ephor_e2e::{Controller, Objects, eventually};
use serde_json::{Value, json};

const WEBHOOKS: &str = "ValidatingWebhookConfiguration";
const RESOURCE_WEBHOOKS: &str = "kyverno-resource-validating-webhook-cfg";
const HAS_TEAM: &str = "object.metadata.?labels.team.hasValue()";
const UNLABELLED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: unlabelled}}";
const LABELLED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: labelled, labels: {team: a}}}";

/// A policy on new ConfigMaps. `extra` adds to its spec, or replaces a part of it.
fn policy(name: &str, expression: &str, extra: Value) -> String {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
    let mut spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": name}, "spec": spec}).to_string()
}

fn require_team(extra: Value) -> String {
    policy("require-team", HAS_TEAM, extra)
}

/// Installs [`require_team`], and waits until the API server acts on it.
fn enforce_team(cluster: &Objects) -> Result<()> {
    cluster.install(&require_team(json!({})))?;
    eventually("a denial", || cluster.dry_run(UNLABELLED)?.assert_denied_by("require-team")).map(drop)
}

/// The review of a new ConfigMap in `default`.
fn review(object: Value) -> String {
    let request = json!({
        "uid": "1", "operation": "CREATE", "namespace": "default", "name": "direct", "object": object,
        "kind": {"version": "v1", "kind": "ConfigMap"}, "resource": {"version": "v1", "resource": "configmaps"},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

/// What one replica answers to an unlabelled ConfigMap.
fn response(replica: &Controller<'_>, path: &str) -> Result<Value> {
    Ok(replica.post(path, review(json!({"metadata": {}})))?.assert_accepted()?["response"].take())
}
