//! Starts the parts: those that every replica keeps warm, and those of one term as leader.

use std::convert::Infallible;
use std::sync::Arc;

use ephor_runtime::discovery::Discovery;
use ephor_runtime::events::Events;
use ephor_runtime::lookups::Lookups;
use ephor_runtime::policies::Policies;
use ephor_runtime::settings::LiveSettings;
use ephor_runtime::{Namespaces, Process, StartError};
use futures::FutureExt;
use tokio::sync::{Notify, Semaphore, oneshot, watch};
use tokio::task::JoinSet;

use crate::backlog::{self, Queue};
use crate::dependencies::Dependencies;
use crate::ephemeral::Merger;
use crate::events::ScanEvents;
use crate::flags::Flags;
use crate::planner::Planner;
use crate::store::ReportApi;
use crate::work::Inboxes;
use crate::worker::Worker;
use crate::{feeds, served};

const LEASE: &str = "kyverno-reports-controller";

/// What lasts as long as the process.
pub(crate) struct Controller {
    pub(crate) process: Process,
    pub(crate) flags: Flags,
    pub(crate) settings: LiveSettings,
    pub(crate) policies: Policies,
    pub(crate) discovery: Discovery,
    /// Tells that the served types may have changed.
    pub(crate) rediscover: Notify,
    pub(crate) lookups: Lookups,
    pub(crate) events: ScanEvents,
    pub(crate) dependencies: Dependencies,
    pub(crate) evaluations: Semaphore,
}

pub(crate) async fn run(process: Process, flags: Flags) -> Result<(), StartError> {
    let (settings, namespaces) = (LiveSettings::start(&process), Namespaces::start(&process));
    let discovery = Discovery::start(&process);
    let controller = Arc::new(Controller {
        policies: Policies::start_with_native(&process, &discovery, &flags.native_kinds()),
        lookups: Lookups::new(&process, namespaces.clone(), discovery.clone()),
        events: ScanEvents::new(Events::start(&process, settings.clone(), "kyverno-scan")),
        rediscover: Notify::new(),
        dependencies: Dependencies::new(&process, namespaces),
        evaluations: Semaphore::new(flags.background_scan_workers.get().into()),
        process: process.clone(),
        flags,
        settings,
        discovery,
    });
    tokio::spawn(backlog::publish());
    process.serve_probes().await?;
    process.lead(LEASE, || term(Arc::clone(&controller))).await;
    Ok(())
}

/// Dropping this stops every task of the term. The next one starts from what the API server holds.
async fn term(controller: Arc<Controller>) -> Infallible {
    let (mut tasks, starting) = (JoinSet::new(), Queue::Lists.join());
    let (inboxes, receivers) = Inboxes::new(controller.flags.aggregation_workers);
    let (publisher, types) = watch::channel(Vec::new());
    tasks.spawn(served::follow(Arc::clone(&controller), publisher).map(drop));
    let planner = Planner::start(Arc::clone(&controller), inboxes.clone(), types).await;
    for inbox in receivers {
        tasks.spawn(Worker::new(Arc::clone(&controller), planner.plans()).run(inbox));
    }
    // Scans wait for the existing reports, or a restart would try to create each of them again.
    for namespaced in [true, false] {
        let (listed, is_listed) = oneshot::channel();
        tasks.spawn(feeds::reports(Arc::clone(&controller), namespaced, inboxes.clone(), listed));
        is_listed.await.ok();
    }
    let merger = Merger::new(Arc::clone(&controller), planner.plans(), inboxes.clone());
    for namespaced in [true, false] {
        tasks.spawn(Arc::clone(&merger).follow(namespaced));
        if controller.flags.report_api() == ReportApi::OpenReports {
            tasks.spawn(Arc::clone(&merger).migrate(namespaced));
        }
    }
    drop(starting);
    tokio::select! {
        never = planner.run() => never,
        never = controller.dependencies.follow(&inboxes) => never,
        never = controller.events.summarize() => never,
    }
}
