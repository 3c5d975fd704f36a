//! Deletes objects whose `cleanup.kyverno.io/ttl` label has run out, of every type on which the operator allows it.

mod expiry;
mod timers;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use ephor_runtime::Causes;
use ephor_runtime::discovery::Resource;
use ephor_runtime::metrics::Metric;
use futures::StreamExt;
use jiff::Timestamp;
use kube::Client;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::expiry::complaint;
use self::timers::Timers;
use crate::{Shared, clock, rights};

pub(crate) const LABEL: &str = "cleanup.kyverno.io/ttl";

static WATCHED: LazyLock<Metric> = LazyLock::new(|| {
    let labels = &["resource_group", "resource_version", "resource_resource"];
    Metric::gauge("kyverno_ttl_controller_info", "1 for each type whose TTL labels are honoured.", labels)
});

/// The watch of one type, which ends when this is dropped.
struct Watch {
    resource: Arc<Resource>,
    _task: AbortOnDropHandle<Infallible>,
}

pub(crate) async fn run(shared: &Shared) -> Infallible {
    let mut watches = HashMap::new();
    loop {
        // If it fails, the watches stay as they are.
        match covered_types(shared).await {
            Ok(types) => {
                watches.retain(|resource, _| types.contains(resource));
                for resource in types {
                    watches.entry(resource).or_insert_with_key(|it| Watch::start(shared.process.client(), it));
                }
            }
            Err(error) => tracing::warn!(error = %Causes(&error), "failed to find the types that may have a TTL"),
        }
        tokio::time::sleep(shared.flags.ttl_reconciliation_interval).await;
    }
}

/// Those that this controller may list, watch and delete in the whole cluster.
async fn covered_types(shared: &Shared) -> kube::Result<Vec<Resource>> {
    let (mut served, mut covered) = (Vec::<Resource>::new(), Vec::new());
    for api_version in shared.discovery.api_versions().await? {
        // A broken API service has none, unless its types are remembered.
        let resources = shared.discovery.no_older_than(shared.flags.ttl_reconciliation_interval, &api_version).await;
        for resource in resources.unwrap_or_default().iter().filter(|resource| resource.watchable) {
            if !served.iter().any(|known| known.is_same_type(resource)) {
                served.push(resource.clone());
            }
        }
    }
    for resource in served {
        if rights::may(shared.process.client(), &["delete", "list", "watch"], &resource, ["", ""]).await? {
            covered.push(resource);
        }
    }
    Ok(covered)
}

impl Watch {
    fn start(client: &Client, resource: &Resource) -> Self {
        tracing::info!(group = resource.group, resource = resource.plural, "honouring TTL labels");
        let resource = Arc::new(resource.clone());
        let task = tokio::spawn(follow(client.clone(), Arc::clone(&resource)));
        let watch = Watch { resource, _task: AbortOnDropHandle::new(task) };
        watch.set_metric(1.0);
        watch
    }

    fn set_metric(&self, value: f64) {
        WATCHED.set(&[&self.resource.group, &self.resource.version, &self.resource.plural], value);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.set_metric(0.0);
    }
}

async fn follow(client: Client, resource: Arc<Resource>) -> Infallible {
    let mut changes = resource.source().labelled(LABEL).metadata_only().watch(&client);
    let mut timers = Timers::new(resource);
    loop {
        tokio::select! {
            Some(change) = changes.next() => timers.observe(change),
            () = clock::sleep_until(timers.earliest()) => timers.fire(&client, Timestamp::now()).await,
        }
    }
}
