//! Webhook configurations: kept as they are wanted, and written only when they differ.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use ephor_json::Json;
use ephor_policy::Phase;
use futures::FutureExt;
use futures::future::select_all;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Client;
use kube::api::{DeleteParams, DynamicObject, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::settings::Settings;
use crate::watch::Source;
use crate::{Causes, Mirror, Process};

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

/// What the API server has been told, as every replica sees it.
#[derive(Clone)]
pub struct Published {
    names: Arc<[&'static str]>,
    phases: Vec<(Phase, Mirror<Seen>)>,
}

#[derive(Clone, PartialEq)]
struct Seen {
    resource_version: String,
    /// The distinct CA bundles of its webhooks, in base64.
    bundles: Vec<String>,
}

impl Published {
    /// `names` are this controller's configurations.
    pub fn start(process: &Process, names: impl IntoIterator<Item = &'static str>) -> Self {
        Self::of(process, &[Phase::Mutating, Phase::Validating], names)
    }

    /// For a controller that has no mutating webhook, and no right to see any.
    pub fn start_validating(process: &Process, names: impl IntoIterator<Item = &'static str>) -> Self {
        Self::of(process, &[Phase::Validating], names)
    }

    fn of(process: &Process, phases: &[Phase], names: impl IntoIterator<Item = &'static str>) -> Self {
        let mirror = |phase: &Phase| (*phase, Mirror::start(process, &managed(*phase), |object, _| Seen::of(object)));
        Published { names: names.into_iter().collect(), phases: phases.iter().map(mirror).collect() }
    }

    pub async fn changed(&mut self) {
        select_all(self.phases.iter_mut().map(|(_, mirror)| mirror.changed().boxed())).await;
    }

    /// Deletes this controller's configurations.
    pub async fn remove(&self, client: &Client) -> kube::Result<()> {
        for (phase, mirror) in &self.phases {
            for name in self.names.iter().filter(|name| mirror.get(name).is_some()) {
                remove(client, *phase, name).await?;
            }
        }
        Ok(())
    }

    /// The distinct CA bundles in this controller's configurations, and whether all of those exist.
    pub(crate) fn bundles(&self) -> (Vec<Vec<u8>>, bool) {
        let seen: Vec<Seen> = self.names.iter().filter_map(|name| self.seen(name)).collect();
        let mut bundles: Vec<&String> = seen.iter().flat_map(|seen| &seen.bundles).collect();
        bundles.sort_unstable();
        bundles.dedup();
        (
            bundles.into_iter().map(|bundle| crate::certificates::decode(bundle)).collect(),
            seen.len() == self.names.len(),
        )
    }

    fn seen(&self, name: &str) -> Option<Seen> {
        self.phases.iter().find_map(|(_, mirror)| mirror.get(name))
    }
}

impl Seen {
    fn of(object: Json<'_>) -> Self {
        let webhooks = object.get("webhooks").and_then(Json::as_array).unwrap_or_default();
        let mut bundles: Vec<&str> =
            webhooks.iter().map(|webhook| webhook.text_at(&["clientConfig", "caBundle"])).collect();
        bundles.dedup();
        let resource_version = object.text_at(&["metadata", "resourceVersion"]).into();
        Seen { resource_version, bundles: bundles.into_iter().map(String::from).collect() }
    }
}

/// The leader's means of writing configurations.
pub struct Upkeep {
    process: Process,
    endpoint: EndpointFlags,
    published: Published,
    /// For each configuration, a digest of what was wanted and the version that the API server made of it. This also
    /// covers defaults that a later Kubernetes may add.
    settled: HashMap<&'static str, (u64, String)>,
}

impl Upkeep {
    pub fn new(process: &Process, endpoint: &EndpointFlags, published: &Published) -> Self {
        Upkeep {
            process: process.clone(),
            endpoint: endpoint.clone(),
            published: published.clone(),
            settled: HashMap::new(),
        }
    }

    /// Makes the API server hold this configuration. True if that took a write.
    pub async fn ensure(&mut self, wanted: &Configuration, ca_bundle: &str, settings: &Settings) -> kube::Result<bool> {
        let mut labels = settings.webhook_labels.clone();
        labels.insert(MANAGED_BY.0.into(), MANAGED_BY.1.into());
        let annotations = &settings.webhook_annotations;
        let webhooks = wanted.webhooks.iter().map(|webhook| self.spell(webhook, ca_bundle)).collect();
        let content = content(&labels, annotations, webhooks);
        let digest = xxh3_64(content.to_string().as_bytes());
        let seen = self.published.seen(wanted.name).map(|seen| (digest, seen.resource_version));
        if seen.is_some() && self.settled.get(wanted.name) == seen.as_ref() {
            return Ok(false);
        }
        let source = source(wanted.phase);
        let api = source.api(self.process.client());
        let (object, written) = match api.get_opt(wanted.name).await? {
            Some(live) if content_of(&live) == content => (live, false),
            live => {
                let exists = live.is_some();
                let mut object = live.unwrap_or_else(|| source.new_object(wanted.name));
                (object.metadata.labels, object.metadata.annotations) = (Some(labels), Some(annotations.clone()));
                object.metadata.managed_fields = None;
                object.data = json!({"webhooks": content.get("webhooks")});
                let written = match exists {
                    true => api.replace(wanted.name, &PostParams::default(), &object).await?,
                    false => api.create(&PostParams::default(), &object).await?,
                };
                tracing::info!(name = wanted.name, webhooks = wanted.webhooks.len(), "wrote a webhook configuration");
                (written, true)
            }
        };
        self.settled.insert(wanted.name, (digest, object.metadata.resource_version.unwrap_or_default()));
        Ok(written)
    }

    /// For a configuration that is the operator's to edit: creates it, and from then on keeps only its CA bundles.
    pub async fn ensure_once(
        &mut self,
        wanted: &Configuration,
        ca_bundle: &str,
        settings: &Settings,
    ) -> kube::Result<bool> {
        let api = source(wanted.phase).api(self.process.client());
        let Some(mut live) = api.get_opt(wanted.name).await? else {
            return self.ensure(wanted, ca_bundle, settings).await;
        };
        let (before, bundle) = (live.data.clone(), json!(ByteString(ca_bundle.into())));
        for webhook in live.data.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(client) = webhook.get_mut("clientConfig").and_then(Value::as_object_mut) {
                client.insert("caBundle".into(), bundle.clone());
            }
        }
        if live.data != before {
            api.replace(wanted.name, &PostParams::default(), &live).await?;
        }
        Ok(live.data != before)
    }

    fn spell(&self, webhook: &Webhook, ca_bundle: &str) -> Value {
        let (identity, path, ca_bundle) = (self.process.identity(), &webhook.path, ByteString(ca_bundle.into()));
        let client = if self.endpoint.is_behind_service() {
            let port = self.endpoint.service_port;
            let service =
                json!({"namespace": identity.namespace, "name": identity.service, "path": path, "port": port});
            json!({"caBundle": ca_bundle, "service": service})
        } else {
            json!({"caBundle": ca_bundle, "url": format!("https://{}{path}", self.endpoint.server_ip)})
        };
        let mut spelt = json!(webhook);
        if let Some(fields) = spelt.as_object_mut() {
            fields.extend([("clientConfig".into(), client), ("admissionReviewVersions".into(), json!(["v1"]))]);
        }
        spelt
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

/// The part of a configuration that is kept, in a form in which equal meanings are equal values.
fn content(labels: &BTreeMap<String, String>, annotations: &BTreeMap<String, String>, webhooks: Value) -> Value {
    let mut content = json!({"labels": labels, "annotations": annotations, "webhooks": webhooks});
    drop_empty(&mut content);
    content
}

fn content_of(live: &DynamicObject) -> Value {
    use kube::ResourceExt;
    content(live.labels(), live.annotations(), live.data.get("webhooks").cloned().unwrap_or_default())
}

fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_empty(field);
            !(field.is_null() || *field == json!([]) || *field == json!({}))
        }),
        _ => {}
    }
}
