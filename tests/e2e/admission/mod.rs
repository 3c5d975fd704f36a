//! The admission controller. Most stories police ConfigMaps, which are the simplest objects to write.

mod availability;
mod classic;
mod decisions;
mod exceptions;
mod faults;
mod load;
mod native;
mod records;
mod secrecy;
mod upkeep;

use anyhow::Result;
use ephor_e2e::{Controller, Objects, eventually};
use serde_json::{Value, json};

const WEBHOOKS: &str = "ValidatingWebhookConfiguration";
const RESOURCE_WEBHOOKS: &str = "kyverno-resource-validating-webhook-cfg";
const PAIR: &str = "kyverno-svc.kyverno.svc.kyverno-tls-pair";
const EVENT: &str = "Event.events.k8s.io";
const HAS_TEAM: &str = "object.metadata.?labels.team.hasValue()";
const NEEDS_TEAM: &str = "name: team, validate: {failureAction: Enforce, allowExistingViolations: false, \
                          message: Name a team., pattern: {metadata: {labels: {team: '?*'}}}}";
const UNLABELLED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: unlabelled}}";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}";
const LABELLED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: labelled, labels: {team: a}}}";

/// A policy on new ConfigMaps. `extra` adds to its spec, or replaces a part of it.
fn policy(name: &str, expression: &str, extra: Value) -> String {
    let mut spec = json!({"matchConstraints": on("configmaps", "CREATE"), "validations": [{"expression": expression}]});
    spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// A spec's `matchConstraints` on one core resource.
fn on(resource: &str, operation: &str) -> Value {
    json!({"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]}]})
}

/// Gives the admission controller one more right.
fn grant(cluster: &Objects, verb: &str, resource: &str) -> Result<()> {
    let role = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, \
         metadata: {{name: {verb}-{resource}, labels: {{rbac.kyverno.io/aggregate-to-admission-controller: 'true'}}}}, \
         rules: [{{apiGroups: [''], resources: [{resource}], verbs: [{verb}]}}]}}"
    );
    cluster.apply(&role).map(drop)
}

fn require_team(extra: Value) -> String {
    policy("require-team", HAS_TEAM, extra)
}

/// Each rule is YAML without its braces and its `match`.
fn cluster_policy(name: &str, resources: &str, rules: &[&str]) -> String {
    let rules: Vec<_> =
        rules.iter().map(|rule| format!("{{{rule}, match: {{any: [{{resources: {resources}}}]}}}}")).collect();
    let spec = format!("{{background: false, rules: [{}]}}", rules.join(", "));
    format!("{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: {name}}}, spec: {spec}}}")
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
