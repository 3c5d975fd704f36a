//! Follows policies and the served types, and keeps one feed running for each scanned type.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_policy::PolicySet;
use ephor_runtime::discovery::Resource;
use ephor_runtime::policies::Policies;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::backlog::Queue;
use crate::controller::Controller;
use crate::feeds::{EVERYWHERE, Feed};
use crate::plan::Plan;
use crate::work::{Inboxes, Notice};

/// Policies that are applied together are scanned together, so that each report is written once.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_BURST: Duration = Duration::from_secs(10);
/// While a policy could match a kind that is not there, discovery is asked at pauses that grow to this.
const LONGEST_SEARCH_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Planner {
    controller: Arc<Controller>,
    inboxes: Inboxes,
    policies: Policies,
    served: watch::Receiver<Vec<Resource>>,
    plan: watch::Sender<Arc<Plan>>,
    feeds: Vec<Feed>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rescan {
    WhatChanged,
    Everything,
}

impl Planner {
    /// Waits until policies, settings and types are known: a plan without them would empty every report.
    pub(crate) async fn start(
        controller: Arc<Controller>,
        inboxes: Inboxes,
        mut served: watch::Receiver<Vec<Resource>>,
    ) -> Self {
        let mut policies = controller.policies.clone();
        controller.settings.clone().listed().await;
        served.wait_for(|resources| !resources.is_empty()).await.ok();
        let snapshot = policies.changed().await;
        let plan = watch::Sender::new(Arc::new(Plan::new(snapshot, &served.borrow(), None)));
        Planner { controller, inboxes, policies, served, plan, feeds: Vec::new() }
    }

    pub(crate) fn plans(&self) -> watch::Receiver<Arc<Plan>> {
        self.plan.subscribe()
    }

    pub(crate) async fn run(mut self) -> Infallible {
        let controller = Arc::clone(&self.controller);
        let (mut live_settings, interval) = (controller.settings.clone(), controller.flags.background_scan_interval);
        let (mut snapshot, mut periodic) = (Arc::clone(&self.plan.borrow().policies), Instant::now() + interval);
        let (mut rescan, mut settings) = (Rescan::WhatChanged, live_settings.current());
        loop {
            let plan = self.replan(&snapshot, rescan).await;
            rescan = tokio::select! {
                changed = self.policies.changed() => {
                    snapshot = settled(&mut self.policies, changed).await;
                    Rescan::WhatChanged
                }
                Ok(()) = self.served.changed() => Rescan::WhatChanged,
                () = live_settings.changed() => Rescan::WhatChanged,
                () = sleep_until(periodic) => {
                    periodic = Instant::now() + interval;
                    Rescan::Everything
                }
                never = search_for_types(&controller), if plan.awaits_other_types => match never {},
            };
            let before = std::mem::replace(&mut settings, live_settings.current());
            if before != settings {
                rescan = Rescan::Everything;
            }
        }
    }

    async fn replan(&mut self, snapshot: &Arc<PolicySet>, rescan: Rescan) -> Arc<Plan> {
        let previous = Arc::clone(&self.plan.borrow());
        let plan = Arc::new(Plan::new(Arc::clone(snapshot), &self.served.borrow_and_update(), Some(&previous)));
        self.plan.send_replace(Arc::clone(&plan));
        self.feeds.retain(|feed| plan.scanned_types().any(|wanted| *wanted == feed.object_type));
        for object_type in plan.scanned_types() {
            match self.feeds.iter().find(|feed| feed.object_type == *object_type) {
                Some(feed) if rescan == Rescan::Everything => feed.rescan(EVERYWHERE),
                Some(feed) => {
                    plan.touched_namespaces(&previous, object_type).into_iter().for_each(|name| feed.rescan(name))
                }
                None => self.feeds.push(Feed::start(&self.controller, object_type, &self.inboxes)),
            }
        }
        self.inboxes.announce(Notice::PlanChanged).await;
        plan
    }
}

async fn search_for_types(controller: &Controller) -> Infallible {
    let mut pause = QUIET;
    loop {
        controller.rediscover.notify_one();
        pause = (pause * 2).min(LONGEST_SEARCH_PAUSE);
        sleep(pause).await;
    }
}

/// The last snapshot of a burst.
async fn settled(policies: &mut Policies, mut snapshot: Arc<PolicySet>) -> Arc<PolicySet> {
    let (started, _waiting) = (Instant::now(), Queue::Lists.join());
    while started.elapsed() < LONGEST_BURST
        && let Ok(next) = timeout(QUIET, policies.changed()).await
    {
        snapshot = next;
    }
    snapshot
}
