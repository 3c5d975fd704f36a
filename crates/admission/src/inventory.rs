//! The metrics that say which policies are ready, which classic ones there are, and how often those change.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use ephor_json::{Document, Json};
use ephor_runtime::metrics::{Metric, classic_labels, rule_type_label};
use ephor_runtime::policies::{Policies, Stored};
use tokio::time::{sleep, timeout};

const BURST: Duration = Duration::from_millis(200);
/// `metricsRefreshInterval` empties the gauge, which is filled again within this time.
const REFILL: Duration = Duration::from_secs(60);

static READY: LazyLock<Metric> = LazyLock::new(|| {
    let labels = &["policy_kind", "policy_namespace", "policy_name"];
    Metric::gauge("ephor_policy_ready", "1 if the policy's status says that it is ready, and else 0.", labels)
});
static RULES: LazyLock<Metric> = LazyLock::new(|| {
    let labels = &[
        "policy_name",
        "policy_namespace",
        "policy_validation_mode",
        "policy_background_mode",
        "policy_type",
        "rule_name",
        "rule_type",
        "status_ready",
    ];
    Metric::gauge("kyverno_policy_rule_info_total", "One for each rule of a classic policy.", labels)
});
static CHANGES: LazyLock<Metric> = LazyLock::new(|| {
    let labels = &[
        "policy_name",
        "policy_namespace",
        "policy_validation_mode",
        "policy_background_mode",
        "policy_type",
        "policy_change_type",
    ];
    Metric::counter("kyverno_policy_changes_total", "Changes to classic policies.", labels)
});

pub(crate) async fn run(mut policies: Policies) {
    let mut known = HashMap::<String, Stored>::new();
    loop {
        let mut previous = std::mem::take(&mut known);
        RULES.retain("policy_name", |_| false);
        READY.retain("policy_name", |_| false);
        for stored in policies.stored() {
            let (kind, identity, ready) = (stored.policy.kind(), stored.policy.identity(), is_ready(&stored));
            READY.set(&[kind.name(), &identity.namespace, &identity.name], f64::from(ready));
            if !kind.is_classic() {
                continue;
            }
            let uid = stored.policy.identity().uid.clone();
            match previous.remove(&uid) {
                None => count(&stored, "created"),
                Some(before) if before.generation != stored.generation => count(&stored, "updated"),
                Some(_) => {}
            }
            list_rules(&stored, ready);
            known.insert(uid, stored);
        }
        previous.into_values().for_each(|gone| count(&gone, "deleted"));
        if timeout(REFILL, policies.stored_changed()).await.is_ok() {
            sleep(BURST).await;
        }
    }
}

fn count(stored: &Stored, change: &str) {
    CHANGES.add(&[&classic_labels(&stored.policy)[..], &[change]].concat(), 1.0);
}

fn is_ready(stored: &Stored) -> bool {
    let status = Document::parse(&stored.status).unwrap_or_default();
    let mut conditions = status.root().get("conditions").and_then(Json::as_array).unwrap_or_default().iter();
    status.root().at(&["conditionStatus", "ready"]) == Some(Json::Bool(true))
        || conditions.any(|it| it.text_at(&["type"]) == "Ready" && it.text_at(&["status"]) == "True")
}

fn list_rules(stored: &Stored, ready: bool) {
    let ready = ready.to_string();
    for (rule, stage) in stored.policy.named_rules() {
        RULES.set(&[&classic_labels(&stored.policy)[..], &[rule, rule_type_label(stage), &ready]].concat(), 1.0);
    }
}
