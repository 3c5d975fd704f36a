//! Writes a webhook configuration when it differs from what is wanted.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::ByteString;
use kube::api::{DynamicObject, PostParams};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{Configuration, EndpointFlags, MANAGED_BY, Published, Webhook, source};
use crate::Process;
use crate::settings::Settings;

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
