//! Where each kind of lookup is answered from.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ephor_json::Document;
use ephor_lookup::{Answer, Failure, HttpCall, Lookup};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::runtime::Handle;

use super::api_server::ApiServer;
use super::direct::{ClusterSource, ask_network, encode};
use super::global::GlobalContext;
use super::heavy::Heavy;
use super::roles::Roles;
use super::{RegistrySource, Writes, late};
use crate::discovery::Discovery;
use crate::outbound::Outbound;
use crate::settings::LiveSettings;
use crate::watch::Source;
use crate::{Mirror, Namespaces, Process};

const CACHE_LABEL: &str = "cache.kyverno.io/enabled";

pub(super) struct Sources {
    process: Process,
    namespaces: Namespaces,
    cluster: ClusterSource,
    pub(super) remote: Arc<Remote>,
    registries: RegistrySource,
    /// Those with [`CACHE_LABEL`], watched from the first time that a context entry reads a ConfigMap.
    config_maps: OnceLock<Mirror<Arc<Document>>>,
    pub(super) settings: LiveSettings,
    pub(super) roles: Roles,
    pub(super) global: GlobalContext,
    pub(super) heavy: Heavy,
    /// Where lookups are made.
    pub(super) worker: Handle,
}

/// The two ways out of the process, with the limits of the flags.
pub(super) struct Remote {
    pub(super) api_server: ApiServer,
    pub(super) outbound: Outbound,
    timeout: Duration,
    token_path: PathBuf,
}

impl Remote {
    /// Adds the token for services, which has an audience of its own, so the API server does not take it.
    ///
    /// The kubelet renews the file, so it is read for each call.
    pub(super) async fn identified(&self, mut call: HttpCall) -> HttpCall {
        if !call.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
            && let Ok(token) = tokio::fs::read_to_string(&self.token_path).await
        {
            call.headers.insert("Authorization".into(), format!("Bearer {}", token.trim()));
        }
        call
    }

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
            token_path: flags.api_call_token_path.clone(),
        });
        Sources {
            process: process.clone(),
            config_maps: OnceLock::new(),
            settings: LiveSettings::start(process),
            roles: Roles::new(process),
            global: GlobalContext::start(process, Arc::clone(&remote), discovery.clone()),
            heavy: Heavy::new(),
            worker: Handle::current(),
            namespaces,
            registries: RegistrySource::new(&flags.registries, &flags.http_blocklist, &process.identity().namespace),
            cluster: ClusterSource::new(remote.api_server.clone(), discovery),
            remote,
        }
    }

    /// The answer, if a watch holds it.
    pub(super) fn at_hand(&self, lookup: &Lookup) -> Option<Arc<Document>> {
        match lookup {
            Lookup::Namespace { name } => self.namespaces.0.get(name),
            Lookup::ConfigMap { namespace, name } if self.process.flags().enable_config_map_caching => {
                let watch = || {
                    let (source, _on_worker) = (Source::of::<ConfigMap>().labelled(CACHE_LABEL), self.worker.enter());
                    Mirror::start_late(&self.process, &source, |map, _| Arc::new(map.into()))
                };
                self.config_maps.get_or_init(watch).get(&format!("{namespace}/{name}"))
            }
            Lookup::GlobalContext { name, projection } => self.global.at_hand(name, projection),
            _ => None,
        }
    }

    pub(super) async fn fetch(&self, lookup: &Lookup, writes: Writes, with_token: bool) -> Answer {
        let identified = match lookup {
            Lookup::Http(call) if with_token => Some(Lookup::Http(self.remote.identified(call.clone()).await)),
            _ => None,
        };
        self.remote.in_time(self.ask(identified.as_ref().unwrap_or(lookup), writes)).await
    }

    async fn ask(&self, lookup: &Lookup, writes: Writes) -> Answer {
        match lookup {
            Lookup::Roles { username, groups } => {
                let groups: Vec<&str> = groups.iter().map(String::as_str).collect();
                encode(&self.roles.held_by(username, &groups).await).map(Arc::new)
            }
            Lookup::Http(_) | Lookup::Addresses { .. } => ask_network(&self.remote.outbound, lookup).await,
            Lookup::GlobalContext { name, projection } => self.global.answer(name, projection).await,
            _ if lookup.is_for_registries() => Box::pin(self.registries.ask(lookup, Some(&self.cluster))).await,
            _ => self.cluster.ask(lookup, writes).await,
        }
    }
}
