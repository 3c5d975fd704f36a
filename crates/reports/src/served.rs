//! The types that the cluster serves. They are read apart from planning, so that a slow API service delays no scan.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_runtime::Causes;
use ephor_runtime::discovery::{Discovery, Resource};
use futures::future::join_all;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::controller::Controller;

/// The least time between two readings.
const PAUSE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
const VERSIONS_AT_ONCE: usize = 8;

/// The resources of each API version, in order of preference.
type Versions = Vec<(String, Arc<[Resource]>)>;

/// Reads them again on [`Controller::rediscover`], on news of a CRD, and after `--resyncPeriod`.
pub(crate) async fn follow(controller: Arc<Controller>, served: watch::Sender<Vec<Resource>>) -> Infallible {
    let (mut known, mut definitions) = (Versions::new(), controller.discovery.changes());
    loop {
        match read(&controller.discovery, &known).await {
            Ok(versions) => known = versions,
            Err(error) => {
                tracing::warn!(error = %Causes(&*error), "failed to discover the API groups; trying again");
                controller.rediscover.notify_one();
            }
        }
        let resources: Vec<Resource> = known.iter().flat_map(|(_, resources)| resources.iter().cloned()).collect();
        if *served.borrow() != resources {
            served.send_replace(resources);
        }
        sleep(PAUSE).await;
        tokio::select! {
            () = controller.rediscover.notified() => {}
            Ok(()) = definitions.changed() => {}
            () = sleep(controller.process.flags().resync_period) => {}
        }
    }
}

async fn read(discovery: &Discovery, known: &Versions) -> Result<Versions, Box<dyn std::error::Error + Send + Sync>> {
    let mut versions = Versions::new();
    for names in timeout(TIMEOUT, discovery.api_versions()).await??.chunks(VERSIONS_AT_ONCE) {
        versions.extend(join_all(names.iter().map(|name| read_version(discovery, name, known))).await);
    }
    Ok(versions)
}

/// A version that does not answer keeps the resources that it had.
async fn read_version(discovery: &Discovery, name: &str, known: &Versions) -> (String, Arc<[Resource]>) {
    let fresh = timeout(TIMEOUT, discovery.no_older_than(PAUSE, name)).await.ok().and_then(Result::ok);
    let last = || known.iter().find(|(known, _)| known == name).map(|(_, resources)| Arc::clone(resources));
    (name.to_owned(), fresh.or_else(last).unwrap_or_default())
}
