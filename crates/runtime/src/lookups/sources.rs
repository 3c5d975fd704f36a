//! Where each kind of lookup is answered from.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ephor_json::Document;
use ephor_lookup::{Answer, Collection, Failure, Lookup};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::sync::Semaphore;

use super::api_server::ApiServer;
use super::global::GlobalContext;
use super::roles::Roles;
use super::schemas::SchemaCache;
use super::{Writes, failure, late, paths};
use crate::discovery::{Discovery, Resource};
use crate::outbound::Outbound;
use crate::watch::Source;
use crate::{Mirror, Namespaces, Process, namespaces};

/// Heavy evaluations that run at once. Each may take tens of MiB.
const MOST_HEAVY: usize = 2;
const CACHE_LABEL: &str = "cache.kyverno.io/enabled";

pub(super) struct Sources {
    process: Process,
    namespaces: Namespaces,
    discovery: Discovery,
    remote: Arc<Remote>,
    /// Those with [`CACHE_LABEL`], watched from the first time that a context entry reads a ConfigMap.
    config_maps: OnceLock<Mirror<Arc<Document>>>,
    schemas: SchemaCache,
    pub(super) roles: Roles,
    pub(super) global: GlobalContext,
    pub(super) heavy_turns: Arc<Semaphore>,
}

/// The two ways out of the process, with the limits of the flags.
pub(super) struct Remote {
    pub(super) api_server: ApiServer,
    pub(super) outbound: Outbound,
    timeout: Duration,
}

impl Remote {
    pub(super) async fn in_time<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::time::timeout(self.timeout, call).await.unwrap_or_else(|_| Err(late()))
    }
}

impl Sources {
    pub(super) fn start(process: &Process, namespaces: Namespaces, discovery: Discovery) -> Self {
        let (flags, client) = (process.flags(), process.client());
        let largest_reply = Some(flags.max_api_call_response_length).filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let remote = Arc::new(Remote {
            api_server: ApiServer { client: client.clone(), largest_reply },
            outbound: Outbound::new(flags.http_blocklist.clone(), flags.http_allowlist.clone(), largest_reply),
            timeout: Some(flags.api_call_timeout).filter(|timeout| !timeout.is_zero()).unwrap_or(Duration::MAX),
        });
        Sources {
            process: process.clone(),
            config_maps: OnceLock::new(),
            schemas: SchemaCache::new(client.clone()),
            roles: Roles::new(process),
            global: GlobalContext::start(process, Arc::clone(&remote), discovery.clone()),
            heavy_turns: Arc::new(Semaphore::new(MOST_HEAVY)),
            namespaces,
            discovery,
            remote,
        }
    }

    /// The answer, if a watch holds it.
    pub(super) fn at_hand(&self, lookup: &Lookup) -> Option<Arc<Document>> {
        match lookup {
            Lookup::Namespace { name } => self.namespaces.0.get(name),
            Lookup::ConfigMap { namespace, name } if self.process.flags().enable_config_map_caching => {
                let watch = || {
                    let source = Source::of::<ConfigMap>().labelled(CACHE_LABEL);
                    Mirror::start_late(&self.process, &source, |map, _| Arc::new(map.into()))
                };
                self.config_maps.get_or_init(watch).get(&format!("{namespace}/{name}"))
            }
            Lookup::GlobalContext { name, projection } => self.global.at_hand(name, projection),
            _ => None,
        }
    }

    pub(super) async fn fetch(&self, lookup: &Lookup, writes: Writes) -> Answer {
        self.remote.in_time(self.ask(lookup, writes)).await
    }

    async fn ask(&self, lookup: &Lookup, writes: Writes) -> Answer {
        let Remote { api_server, outbound, .. } = &*self.remote;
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
            Lookup::Roles { username, groups } => {
                encode(&self.roles.held_by(username, &groups.iter().map(String::as_str).collect::<Vec<_>>()).await)?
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
            Lookup::Http(call) => {
                let (status, body) = outbound.send(call).await.map_err(|error| failure(&error))?;
                encode(&json!({"status": status.as_u16(), "body": body}))?
            }
            Lookup::Addresses { host } => {
                let found = tokio::net::lookup_host((host.as_str(), 0)).await.map_err(|error| failure(&error))?;
                encode(&found.map(|address| address.ip().to_string()).collect::<Vec<_>>())?
            }
            Lookup::GlobalContext { name, projection } => return self.global.answer(name, projection).await,
            Lookup::Schema { api_version, kind } => return self.schemas.answer(api_version, kind).await,
            Lookup::Image { .. } => return Err(Failure::Other("reading image registries is not built yet".into())),
        };
        Ok(Arc::new(document))
    }
}

fn encode(value: &impl serde::Serialize) -> Result<Document, Failure> {
    Document::encode(value).map_err(|error| failure(&error))
}
