//! The two webhook configurations: one checks cleanup policies, and one warns of a TTL label that cannot be read.

use std::convert::Infallible;
use std::time::Duration;

use ephor_policy::{Phase, PolicyKind};
use ephor_runtime::certificates::Certificates;
use ephor_runtime::settings::Settings;
use ephor_runtime::webhooks::{Configuration, Published, Upkeep, Webhook, rule};
use ephor_runtime::{Causes, Identity};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;

use crate::{Shared, ttl};

pub(crate) const NAMES: [&str; 2] = ["kyverno-cleanup-validating-webhook-cfg", "kyverno-ttl-validating-webhook-cfg"];
pub(crate) const POLICY_PATH: &str = "/validate";
pub(crate) const TTL_PATH: &str = "/verifyttl";
const RETRY: Duration = Duration::from_secs(2);

pub(crate) async fn keep(shared: &Shared, mut published: Published, mut certificates: Certificates) -> Infallible {
    let mut upkeep = Upkeep::new(&shared.process, &shared.flags.endpoint, &published);
    let mut settings = shared.settings.clone();
    settings.listed().await;
    loop {
        let (current, mut failed) = (settings.current(), false);
        if let Some(bundle) = certificates.bundle() {
            for wanted in configurations(shared.process.identity(), &current) {
                if let Err(error) = upkeep.ensure(&wanted, &bundle, &current).await {
                    tracing::warn!(name = wanted.name, error = %Causes(&error), "failed to write a webhook configuration");
                    failed = true;
                }
            }
        }
        tokio::select! {
            () = settings.changed() => {}
            () = published.changed() => {}
            () = certificates.bundle_changed() => {}
            () = tokio::time::sleep(RETRY), if failed => {}
        }
    }
}

fn configurations(identity: &Identity, settings: &Settings) -> [Configuration; 2] {
    let webhook = |path, group, resources: &[&str]| Webhook {
        rules: vec![rule(group, resources, &["CREATE", "UPDATE"])],
        side_effects: "None",
        match_conditions: settings.match_conditions.clone(),
        ..Webhook::new(format!("{}.{}.svc", identity.service, identity.namespace), path, Phase::Validating)
    };
    // Without `/status`, so that recording a run never depends on a webhook.
    let kinds = [PolicyKind::CleanupPolicy, PolicyKind::ClusterCleanupPolicy];
    let policies = webhook(POLICY_PATH, "kyverno.io", &kinds.map(PolicyKind::plural));
    let mut labelled = Webhook { failure_policy: "Ignore", ..webhook(TTL_PATH, "*", &["*"]) };
    let has_label = LabelSelectorRequirement { key: ttl::LABEL.into(), operator: "Exists".into(), values: None };
    labelled.object_selector.match_expressions = Some(vec![has_label]);
    let [for_policies, for_labels] = NAMES;
    [(for_policies, policies), (for_labels, labelled)].map(|(name, webhook)| Configuration {
        name,
        phase: Phase::Validating,
        webhooks: vec![webhook],
    })
}
