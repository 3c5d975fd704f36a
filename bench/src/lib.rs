//! What the benchmarks send, and how they count the answers.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// In a body, the load generator replaces this with a number that no other request has.
pub const SERIAL: &str = "@N@";

/// What one load met.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Tally {
    pub allowed: usize,
    pub denied: usize,
    /// Answered, but not with a verdict.
    pub undecided: usize,
    pub seconds: f64,
    pub median_ms: f64,
    pub slowest_ms: f64,
}

impl Tally {
    pub fn answers(&self) -> usize {
        self.allowed + self.denied + self.undecided
    }
}

/// A typical service with three containers. One in ten breaks the Pod Security Standards.
pub fn pod(number: usize) -> Value {
    let container = |name: &str, added: &[&str]| {
        let variable = |index| json!({"name": format!("OPTION_{index}"), "value": format!("{name}-{SERIAL}-{index}")});
        json!({
            "name": name,
            "image": format!("registry.example.com/store/{name}:2.{number}"),
            "imagePullPolicy": "IfNotPresent",
            "args": ["serve", format!("--partition={number}")],
            "env": (0..6).map(variable).collect::<Vec<_>>(),
            "ports": [{"containerPort": 8000 + name.len(), "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "250m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "volumeMounts": [{"name": "settings", "mountPath": "/settings"}, {"name": "cache", "mountPath": "/cache"}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"], "add": added}},
        })
    };
    let added: &[&str] = if number % 10 == 9 { &["NET_ADMIN"] } else { &[] };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("store-{SERIAL}"), "labels": {"app": format!("store-{number}"), "team": "retail"}},
        "spec": {
            "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
            "initContainers": [container("prepare", &[])],
            "containers": [container("web", &[]), container("relay", added)],
            "volumes": [{"name": "settings", "configMap": {"name": "settings"}}, {"name": "cache", "emptyDir": {}}],
        },
    })
}

/// What the API server sends for a dry-run create of this Pod in the namespace `default`.
pub fn review(pod: &Value) -> Value {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    let request = json!({
        "uid": SERIAL, "operation": "CREATE", "namespace": "default", "name": pod.pointer("/metadata/name"),
        "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource, "dryRun": true,
        "userInfo": {"username": "ada", "groups": ["system:authenticated"]}, "object": pod, "oldObject": null,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
