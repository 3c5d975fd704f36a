//! The metrics that say which classic policies there are, and how often they change.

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
        for stored in policies.stored().into_iter().filter(|stored| stored.policy.kind().is_classic()) {
            let uid = stored.policy.identity().uid.clone();
            match previous.remove(&uid) {
                None => count(&stored, "created"),
                Some(before) if before.generation != stored.generation => count(&stored, "updated"),
                Some(_) => {}
            }
            list_rules(&stored);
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

fn list_rules(stored: &Stored) {
    let status = Document::parse(&stored.status).unwrap_or_default();
    let mut conditions = status.root().get("conditions").and_then(Json::as_array).unwrap_or_default().iter();
    let ready = conditions.any(|it| it.text_at(&["type"]) == "Ready" && it.text_at(&["status"]) == "True").to_string();
    for (rule, stage) in stored.policy.named_rules() {
        RULES.set(&[&classic_labels(&stored.policy)[..], &[rule, rule_type_label(stage), &ready]].concat(), 1.0);
    }
}
