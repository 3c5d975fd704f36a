//! Follows policies and discovery, and keeps one feed running for each scanned type.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_policy::PolicySet;
use ephor_runtime::Causes;
use ephor_runtime::discovery::Resource;
use ephor_runtime::policies::Policies;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::controller::Controller;
use crate::feeds;
use crate::plan::{ObjectType, Plan};
use crate::work::{Inboxes, Notice};

/// Policies that are applied together are scanned together, so that each report is written once.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_BURST: Duration = Duration::from_secs(10);
/// How soon a new CRD is noticed when no policy changes.
const REDISCOVERY: Duration = Duration::from_secs(60);
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Planner {
    controller: Arc<Controller>,
    inboxes: Inboxes,
    policies: Policies,
    plan: watch::Sender<Arc<Plan>>,
    served: Served,
    feeds: Vec<Feed>,
}

struct Feed {
    object_type: Arc<ObjectType>,
    relist: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

/// The resources of each API version, in order of preference.
#[derive(Default)]
struct Served(Vec<(String, Arc<[Resource]>)>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rescan {
    WhatChanged,
    Everything,
}

impl Planner {
    /// Waits until policies, settings and discovery are known: a plan without them would empty every report.
    pub(crate) async fn start(controller: Arc<Controller>, inboxes: Inboxes) -> Self {
        let (mut policies, mut served) = (controller.policies.clone(), Served::default());
        controller.settings.clone().listed().await;
        let snapshot = policies.changed().await;
        while !served.refresh(&controller).await {
            sleep(QUIET).await;
        }
        let plan = watch::Sender::new(Arc::new(Plan::new(snapshot, &served.resources(), None)));
        Planner { controller, inboxes, policies, plan, served, feeds: Vec::new() }
    }

    pub(crate) fn plans(&self) -> watch::Receiver<Arc<Plan>> {
        self.plan.subscribe()
    }

    pub(crate) async fn run(mut self) -> Infallible {
        let controller = Arc::clone(&self.controller);
        let (mut settings, mut definitions) = (controller.settings.clone(), controller.discovery.changes());
        let interval = controller.flags.background_scan_interval;
        let (mut snapshot, mut periodic) = (Arc::clone(&self.plan.borrow().policies), Instant::now() + interval);
        let mut rescan = Rescan::WhatChanged;
        loop {
            let planned_at = Timestamp::now();
            self.replan(&snapshot, rescan).await;
            rescan = tokio::select! {
                changed = self.policies.changed() => {
                    snapshot = settled(&mut self.policies, changed).await;
                    Rescan::WhatChanged
                }
                () = sleep_until(periodic) => {
                    periodic = Instant::now() + interval;
                    Rescan::Everything
                }
                () = settings.changed(), if !controller.flags.skip_resource_filters => Rescan::Everything,
                () = next_expiry(Arc::clone(&snapshot), planned_at) => Rescan::Everything,
                Ok(()) = definitions.changed() => Rescan::WhatChanged,
                () = sleep(REDISCOVERY) => Rescan::WhatChanged,
            };
            self.served.refresh(&controller).await;
            if first_expiry(&snapshot, planned_at).is_some_and(|expiry| expiry <= Timestamp::now()) {
                rescan = Rescan::Everything;
            }
        }
    }

    async fn replan(&mut self, snapshot: &Arc<PolicySet>, rescan: Rescan) {
        let previous = Arc::clone(&self.plan.borrow());
        let plan = Arc::new(Plan::new(Arc::clone(snapshot), &self.served.resources(), Some(&previous)));
        self.plan.send_replace(Arc::clone(&plan));
        self.feeds.retain(|feed| plan.scanned_types().any(|wanted| *wanted == feed.object_type));
        for object_type in plan.scanned_types() {
            match self.feeds.iter().find(|feed| feed.object_type == *object_type) {
                Some(_) if rescan == Rescan::WhatChanged && plan.scans_alike(&previous, object_type) => {}
                Some(feed) => feed.relist.notify_one(),
                None => self.feeds.push(self.feed(object_type)),
            }
        }
        self.inboxes.announce(Notice::PlanChanged).await;
    }

    fn feed(&self, object_type: &Arc<ObjectType>) -> Feed {
        let (object_type, relist) = (Arc::clone(object_type), Arc::new(Notify::new()));
        let feed = feeds::objects(
            Arc::clone(&self.controller),
            Arc::clone(&object_type),
            Arc::clone(&relist),
            self.inboxes.clone(),
        );
        Feed { object_type, relist, _task: AbortOnDropHandle::new(tokio::spawn(feed)) }
    }
}

/// The last snapshot of a burst.
async fn settled(policies: &mut Policies, mut snapshot: Arc<PolicySet>) -> Arc<PolicySet> {
    let started = Instant::now();
    while started.elapsed() < LONGEST_BURST
        && let Ok(next) = timeout(QUIET, policies.changed()).await
    {
        snapshot = next;
    }
    snapshot
}

fn first_expiry(snapshot: &PolicySet, after: Timestamp) -> Option<Timestamp> {
    let exceptions = snapshot.policies().iter().flat_map(|active| active.exceptions());
    exceptions.filter_map(|exception| exception.expires_at()).filter(|expiry| *expiry > after).min()
}

async fn next_expiry(snapshot: Arc<PolicySet>, after: Timestamp) {
    match first_expiry(&snapshot, after) {
        Some(expiry) => sleep(Timestamp::now().duration_until(expiry).try_into().unwrap_or_default()).await,
        None => std::future::pending().await,
    }
}

impl Served {
    /// Whether the list of versions could be read. A version that does not answer keeps the resources that it had.
    async fn refresh(&mut self, controller: &Controller) -> bool {
        let versions = match timeout(DISCOVERY_TIMEOUT, controller.discovery.api_versions()).await {
            Ok(Ok(versions)) => versions,
            Ok(Err(error)) => {
                tracing::warn!(error = %Causes(&error), "failed to discover the API groups");
                return false;
            }
            Err(_) => return false,
        };
        let known: HashMap<_, _> = self.0.drain(..).collect();
        let read = async |version: String| {
            let fresh = timeout(DISCOVERY_TIMEOUT, controller.discovery.no_older_than(QUIET, &version)).await;
            let resources = fresh.ok().and_then(Result::ok).or_else(|| known.get(&version).cloned());
            (version, resources.unwrap_or_default())
        };
        for version in versions {
            self.0.push(read(version).await);
        }
        true
    }

    fn resources(&self) -> Vec<Resource> {
        self.0.iter().flat_map(|(_, resources)| resources.iter().cloned()).collect()
    }
}
