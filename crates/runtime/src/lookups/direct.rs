//! The lookups that one call answers, without any watch. The command line makes them too.

use std::sync::Arc;
use std::time::Duration;

use ephor_json::Document;
use ephor_lookup::{Answer, Collection, Failure, Lookup};
use kube::Client;
use serde_json::json;

use super::api_server::ApiServer;
use super::schemas::SchemaCache;
use super::{Writes, failure, paths};
use crate::discovery::{Discovery, Resource};
use crate::namespaces;
use crate::outbound::{Blocked, Outbound};

/// The limit on a reply where no flag sets one.
const LARGEST_REPLY: usize = 64 << 20;

/// What the API server answers.
pub struct ClusterSource {
    api_server: ApiServer,
    discovery: Discovery,
    schemas: SchemaCache,
}

/// What HTTP and DNS answer.
pub struct NetworkSource(Outbound);

impl ClusterSource {
    /// For a short run: discovery is read once.
    pub fn connect(client: Client) -> Self {
        let discovery = Discovery::new(client.clone(), Duration::MAX);
        Self::new(ApiServer { client, largest_reply: LARGEST_REPLY }, discovery)
    }

    pub(super) fn new(api_server: ApiServer, discovery: Discovery) -> Self {
        ClusterSource { schemas: SchemaCache::new(api_server.client.clone()), api_server, discovery }
    }

    pub fn client(&self) -> &Client {
        &self.api_server.client
    }

    pub fn discovery(&self) -> &Discovery {
        &self.discovery
    }

    /// The caller bounds the time.
    pub async fn ask(&self, lookup: &Lookup, writes: Writes) -> Answer {
        let api_server = &self.api_server;
        let core = |resource: &str, namespace: &str| Collection {
            api_version: "v1".into(),
            resource: resource.into(),
            namespace: namespace.into(),
        };
        let document = match lookup {
            Lookup::Namespace { name } => {
                namespaces::trimmed(api_server.object(&paths::object(&core("namespaces", ""), name)?).await?.root())
            }
            Lookup::ConfigMap { namespace, name } => {
                api_server.object(&paths::object(&core("configmaps", namespace), name)?).await?
            }
            Lookup::Api { method, path, body } => {
                api_server.call(*method, path, body.as_deref().unwrap_or_default(), writes).await?
            }
            Lookup::Get { collection, name } => api_server.object(&paths::object(collection, name)?).await?,
            Lookup::List { collection, labels } => {
                api_server.get(&paths::list(collection, labels)?, None).await?.accepted()?
            }
            Lookup::Create { collection, body } => {
                api_server.post(&paths::create(collection, body, writes)?, body).await?.accepted()?
            }
            Lookup::Resource { api_version, kind } => {
                let found = self.discovery.by_kind(api_version, kind).await.map_err(|error| failure(&error))?;
                let missing = || Failure::Other(format!("no matches for kind {kind:?} in version {api_version:?}"));
                let resource = found.ok_or_else(missing)?;
                encode(&json!({"resource": resource.plural, "namespaced": resource.namespaced}))?
            }
            Lookup::ResourceTypes { group, version, kind, subresource } => {
                let found = self.discovery.matching([group, version, kind, subresource].map(String::as_str)).await;
                let describe = |it: &Resource| json!({"group": it.group, "version": it.version, "resource": it.plural, "namespaced": it.namespaced});
                encode(&found.map_err(|error| failure(&error))?.iter().map(describe).collect::<Vec<_>>())?
            }
            Lookup::Schema { api_version, kind } => return self.schemas.answer(api_version, kind).await,
            _ => return Err(Failure::NoSource),
        };
        Ok(Arc::new(document))
    }
}

impl NetworkSource {
    /// The lists are those of `--httpBlocklist` and `--httpAllowlist`, with the same defaults.
    pub fn with_lists(blocked: Option<&str>, allowed: Option<&str>) -> Result<Self, String> {
        let (blocked, allowed) = (blocked.unwrap_or(Blocked::DEFAULT).parse()?, allowed.unwrap_or_default().parse()?);
        Ok(NetworkSource(Outbound::new(blocked, allowed, LARGEST_REPLY)))
    }

    /// The caller bounds the time.
    pub async fn ask(&self, lookup: &Lookup) -> Answer {
        ask_network(&self.0, lookup).await
    }
}

pub(super) async fn ask_network(outbound: &Outbound, lookup: &Lookup) -> Answer {
    Ok(Arc::new(match lookup {
        Lookup::Http(call) => {
            let (status, body) = outbound.send(call).await.map_err(|error| failure(&error))?;
            encode(&json!({"status": status.as_u16(), "body": body}))?
        }
        Lookup::Addresses { host } => {
            let found = tokio::net::lookup_host((host.as_str(), 0)).await.map_err(|error| failure(&error))?;
            encode(&found.map(|address| address.ip().to_string()).collect::<Vec<_>>())?
        }
        _ => return Err(Failure::NoSource),
    }))
}

pub(super) fn encode(value: &impl serde::Serialize) -> Result<Document, Failure> {
    Document::encode(value).map_err(|error| failure(&error))
}
