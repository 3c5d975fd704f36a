//! The lookups that leave this machine. The controllers' own code makes them; a run asks each question once.

use std::collections::HashMap;
use std::env;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use ephor_lookup::{Answer, Failure, Lookup};
use ephor_runtime::lookups::{ClusterSource, NetworkSource, RegistrySource, Writes};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::cluster::{self, Connection};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Live {
    pub(crate) cluster: Option<ClusterSource>,
    network: OnceLock<Result<NetworkSource, String>>,
    registries: OnceLock<Result<RegistrySource, String>>,
    answers: Mutex<HashMap<Lookup, Answer>>,
    threads: OnceLock<Result<Runtime, String>>,
}

impl Live {
    pub(crate) fn connect(&mut self, connection: &Connection) -> Result<()> {
        self.cluster = Some(ClusterSource::connect(self.wait(connection.open())??));
        Ok(())
    }

    pub(crate) fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let threads = self.threads.get_or_init(|| cluster::threads().map_err(|error| format!("{error:#}")));
        Ok(threads.as_ref().map_err(|cause| Failure::Other(cause.clone()))?.block_on(work))
    }

    pub(crate) fn answer(&self, lookup: &Lookup) -> Answer {
        if let Some(answer) = self.answers.lock().get(lookup) {
            return answer.clone();
        }
        let late = |_| Err(Failure::Other("no answer came in time".into()));
        let answer = self.wait(async { tokio::time::timeout(TIMEOUT, self.ask(lookup)).await })?.unwrap_or_else(late);
        self.answers.lock().entry(lookup.clone()).or_insert(answer).clone()
    }

    async fn ask(&self, lookup: &Lookup) -> Answer {
        match (lookup, &self.cluster) {
            (Lookup::Http(_) | Lookup::Addresses { .. }, _) => {
                let list = |name| env::var(name).ok();
                let network = self.network.get_or_init(|| {
                    NetworkSource::with_lists(
                        list("FLAG_HTTP_BLOCKLIST").as_deref(),
                        list("FLAG_HTTP_ALLOWLIST").as_deref(),
                    )
                });
                network.as_ref().map_err(|cause| Failure::Other(cause.clone()))?.ask(lookup).await
            }
            (_, cluster) if lookup.is_for_registries() => {
                let open = || RegistrySource::for_user(env::var("FLAG_HTTP_BLOCKLIST").ok().as_deref());
                let registries = self.registries.get_or_init(open).as_ref();
                registries.map_err(|cause| Failure::Other(cause.clone()))?.ask(lookup, cluster.as_ref()).await
            }
            (_, Some(cluster)) => cluster.ask(lookup, Writes::DryRun).await,
            (_, None) => Err(Failure::NoSource),
        }
    }
}
