//! Sends new results to the configured targets.
//!
//! Each destination has a queue of its own and gets each result at least once. The index says what is new.

mod bodies;
mod courier;
mod notice;
mod queue;
mod settings;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ephor_runtime::Election;
use ephor_runtime::outbound::{Blocked, Outbound};
use futures::future::{join, join_all};
use kube::{Api, Client};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use self::courier::Courier;
use self::notice::Notice;
use self::queue::{Failure, Queue};
pub(crate) use self::settings::{Destination, Kind, destinations};
use crate::index::{Fresh, Scope};
use crate::{App, Config, Error};

const LARGEST_REPLY: usize = 1 << 20;
/// A Pod is given 30 seconds to stop.
const LONGEST_DRAIN: Duration = Duration::from_secs(10);

/// For several replicas, of which one notifies.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Lease {
    name: String,
    /// In seconds.
    retry_period: f64,
}

pub(crate) struct Notifier {
    routes: Vec<(Courier, Queue)>,
    client: Client,
    /// The Lease's name and period.
    lease: Option<(String, Duration)>,
    is_sending: AtomicBool,
}

/// It is dropped with the work when the Lease is lost.
struct Term<'a>(&'a Notifier);

impl Notifier {
    pub(crate) fn new(config: &Config, client: &Client) -> Result<Self, Error> {
        let mistake = |place: &'static str| move |problem: String| Error::Config { place: place.into(), problem };
        let blocked = config.http_blocklist.as_ref().map_or(Blocked::DEFAULT.into(), |entries| entries.join(","));
        let outbound = Arc::new(Outbound::new(
            blocked.parse().map_err(mistake("httpBlocklist"))?,
            config.http_allowlist.join(",").parse().map_err(mistake("httpAllowlist"))?,
            LARGEST_REPLY,
        ));
        let route = |destination: &Destination| {
            (Courier::new(destination.clone(), Arc::clone(&outbound), client.clone()), Queue::new(&destination.path))
        };
        let lease = config.lease.as_ref().map(|Lease { name, retry_period }| {
            let period = (0.1..=3600.0).contains(retry_period).then(|| Duration::from_secs_f64(*retry_period));
            let period = period.ok_or_else(|| mistake("lease.retryPeriod")("it must be from 0.1 to 3600".into()));
            period.map(|period| (name.clone(), period))
        });
        let (routes, lease) = (config.destinations.iter().map(route).collect(), lease.transpose()?);
        Ok(Notifier { routes, client: client.clone(), is_sending: lease.is_none().into(), lease })
    }

    /// Returns once `stopping` has ended and what was waiting has had its chance.
    pub(crate) async fn run(self, app: &App, mut new_results: mpsc::Receiver<Fresh>, stopping: impl Future) {
        let stopped = async {
            let taking = async {
                while let Some(fresh) = new_results.recv().await {
                    self.take(app, &fresh);
                }
                pending::<()>().await
            };
            tokio::select! { _ = stopping => {}, () = taking => {} }
            while let Ok(fresh) = new_results.try_recv() {
                self.take(app, &fresh);
            }
            if timeout(LONGEST_DRAIN, self.drained()).await.is_err() {
                tracing::error!("stopping with notifications that were never sent");
            }
        };
        let Some((name, period)) = &self.lease else {
            return tokio::select! { () = stopped => {}, never = self.send_all() => match never {} };
        };
        // Every container has its Pod's name there.
        let holder = std::env::var("HOSTNAME").unwrap_or_else(|_| format!("ephor-ui-{}", std::process::id()));
        let election =
            Election { leases: Api::default_namespaced(self.client.clone()), name, holder: &holder, period: *period };
        election.lead(stopped, || self.send_all()).await;
    }

    fn take(&self, app: &App, Fresh { report, hits, existing }: &Fresh) {
        self.forget_what_the_leader_has_sent();
        let mut notices = None;
        for (Courier { destination: Destination { kind, settings, .. }, .. }, queue) in &self.routes {
            if *existing && settings.skips_existing() {
                continue;
            }
            let namespace_labels = settings.selects_namespaces().then(|| {
                let index = app.index.read();
                let mut all = index.view(&Scope::Everything).namespace_labels();
                all.find(|(name, _)| **name == report.namespace).map(|(_, labels)| labels.to_vec())
            });
            if settings.wants_report(report, namespace_labels.flatten().as_deref()) {
                let notices: &mut Vec<_> =
                    notices.get_or_insert_with(|| hits.iter().map(Notice::of).map(Arc::new).collect());
                let wanted: Vec<_> = notices.iter().filter(|notice| settings.wants(&notice.facet)).cloned().collect();
                wanted.chunks(bodies::capacity(*kind, report.scoped)).for_each(|parcel| queue.push(parcel.into()));
            }
        }
    }

    /// A follower keeps the results of as long as a dead leader's Lease can last, so a handover may repeat some.
    fn forget_what_the_leader_has_sent(&self) {
        if let Some((_, period)) = self.lease.as_ref().filter(|_| !self.is_sending.load(Ordering::Relaxed)) {
            self.routes.iter().for_each(|(_, queue)| queue.forget_older_than(*period * 8));
        }
    }

    async fn send_all(&self) -> Infallible {
        self.forget_what_the_leader_has_sent();
        self.is_sending.store(true, Ordering::Relaxed);
        let _term = Term(self);
        let serve = self.routes.iter().map(|(courier, queue)| {
            join(queue.deliver(move |parcel| async move { courier.send(&parcel).await }), beat(courier))
        });
        join_all(serve).await;
        pending().await
    }

    async fn drained(&self) {
        while self.is_sending.load(Ordering::Relaxed) && self.routes.iter().any(|(_, queue)| !queue.is_empty()) {
            sleep(Duration::from_millis(20)).await;
        }
    }
}

/// A late heartbeat says nothing, so none is sent again.
async fn beat(courier: &Courier) {
    while let Some(interval) = courier.destination.heartbeat {
        if let Err(Failure::Refused(problem) | Failure::Choked(problem) | Failure::Unavailable(problem)) =
            courier.send(&[]).await
        {
            tracing::warn!(destination = courier.destination.path, problem, "failed to send a heartbeat");
        }
        sleep(interval).await;
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.routes.iter().for_each(|(_, queue)| queue.hold());
        self.0.is_sending.store(false, Ordering::Relaxed);
    }
}
