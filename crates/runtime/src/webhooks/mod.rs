//! Webhook configurations: their parts, and their removal.

mod published;
mod upkeep;

use std::time::Duration;

use ephor_json::Json;
use ephor_policy::Phase;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Client;
use kube::api::DeleteParams;
use serde::Serialize;

pub use self::published::Published;
pub use self::upkeep::Upkeep;
use crate::watch::Source;
use crate::{Causes, Process};

const MANAGED_BY: (&str, &str) = ("webhook.kyverno.io/managed-by", "kyverno");

/// Where a controller's webhooks are served.
#[derive(clap::Args, Clone, Debug)]
#[command(rename_all = "camelCase", about = None, long_about = None)]
pub struct EndpointFlags {
    /// The port of the Service that webhook configurations name
    #[arg(long, default_value_t = 443)]
    service_port: u16,
    /// Outside a cluster: the host[:port] at which the API server reaches this process
    #[arg(long = "serverIP", default_value = "")]
    server_ip: String,
}

impl EndpointFlags {
    pub fn is_behind_service(&self) -> bool {
        self.server_ip.is_empty()
    }

    /// The name or address of `--serverIP`.
    pub(crate) fn outside_host(&self) -> Option<String> {
        let url = url::Url::parse(&format!("https://{}", self.server_ip)).ok()?;
        Some(url.host_str()?.trim_matches(['[', ']']).into())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Configuration {
    pub name: &'static str,
    pub phase: Phase,
    pub webhooks: Vec<Webhook>,
}

/// One webhook, with every field that the API server would otherwise fill in.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    #[serde(skip)]
    pub path: String,
    pub rules: Vec<RuleWithOperations>,
    pub failure_policy: &'static str,
    pub match_policy: &'static str,
    pub side_effects: &'static str,
    pub timeout_seconds: i32,
    pub namespace_selector: LabelSelector,
    pub object_selector: LabelSelector,
    pub match_conditions: Vec<MatchCondition>,
    /// For mutating webhooks only.
    pub reinvocation_policy: Option<&'static str>,
}

impl Webhook {
    pub fn new(name: impl Into<String>, path: impl Into<String>, phase: Phase) -> Self {
        Webhook {
            name: name.into(),
            path: path.into(),
            rules: Vec::new(),
            failure_policy: "Fail",
            match_policy: "Equivalent",
            side_effects: "NoneOnDryRun",
            timeout_seconds: 10,
            namespace_selector: LabelSelector::default(),
            object_selector: LabelSelector::default(),
            match_conditions: Vec::new(),
            reinvocation_policy: (phase == Phase::Mutating).then_some("Never"),
        }
    }
}

/// A rule on every version of some resources.
pub fn rule(group: &str, resources: &[&str], operations: &[&str]) -> RuleWithOperations {
    let list = |words: &[&str]| Some(words.iter().copied().map(String::from).collect());
    RuleWithOperations {
        api_groups: list(&[group]),
        api_versions: list(&["*"]),
        resources: list(resources),
        operations: list(operations),
        scope: Some("*".into()),
    }
}

/// Deletes every configuration that any of the controllers made.
pub async fn remove_all(client: &Client) -> kube::Result<()> {
    for phase in [Phase::Mutating, Phase::Validating] {
        for name in managed(phase).names(client).await? {
            remove(client, phase, &name).await?;
        }
    }
    Ok(())
}

/// At shutdown: runs `removal` if no replica is to follow, since a webhook that outlived them would deny what it matches.
pub async fn leave(process: &Process, removal: impl Future<Output = kube::Result<()>>) {
    let Some(name) = &process.identity().deployment else { return };
    let leaving = async {
        let deployments = Source::of::<Deployment>().within(&process.identity().namespace);
        let is_ending = |deployment: Json<'_>| {
            deployment.at(&["metadata", "deletionTimestamp"]).is_some()
                || deployment.at(&["spec", "replicas"]) == Some(Json::Int(0))
        };
        let deployment = deployments.get(process.client(), name).await?;
        if deployment.is_none_or(|it| is_ending(it.root())) { removal.await } else { Ok(()) }
    };
    match tokio::time::timeout(Duration::from_secs(10), leaving).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(error = %Causes(&error), "left the webhook configurations in place"),
        Err(_) => tracing::warn!("left the webhook configurations in place, as the API server did not answer"),
    }
}

async fn remove(client: &Client, phase: Phase, name: &str) -> kube::Result<()> {
    match source(phase).api(client).delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => {}
        deleted => drop(deleted?),
    }
    tracing::info!(name, "deleted a webhook configuration");
    Ok(())
}

fn source(phase: Phase) -> Source {
    match phase {
        Phase::Mutating => Source::of::<MutatingWebhookConfiguration>(),
        Phase::Validating => Source::of::<ValidatingWebhookConfiguration>(),
    }
}

fn managed(phase: Phase) -> Source {
    source(phase).labelled(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1))
}
