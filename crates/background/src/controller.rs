//! Starts the parts: those that every replica keeps warm, and those of one term as leader.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use ephor_runtime::background::Bulletin;
use ephor_runtime::discovery::Discovery;
use ephor_runtime::ephemeral::Ephemeral;
use ephor_runtime::events::Events;
use ephor_runtime::lookups::Lookups;
use ephor_runtime::policies::Policies;
use ephor_runtime::settings::LiveSettings;
use ephor_runtime::{Mirror, Namespaces, Process, StartError};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::agenda::Agenda;
use crate::cluster::Cluster;
use crate::feeds::{self, Feeds};
use crate::flags::Flags;
use crate::holds::{self, Holds};
use crate::job::{self, Turns};
use crate::ledger::Ledger;
use crate::pages::Pages;
use crate::rules::{self, Rule, Rules};
use crate::{planner, requests};

const LEASE: &str = "kyverno-background-controller";

/// What lasts as long as the process.
pub(crate) struct Controller {
    pub(crate) process: Process,
    pub(crate) flags: Flags,
    pub(crate) settings: LiveSettings,
    pub(crate) policies: Policies,
    pub(crate) cluster: Cluster,
    pub(crate) lookups: Lookups,
    pub(crate) generate_events: Events,
    pub(crate) mutate_events: Events,
    pub(crate) reports: Ephemeral,
    pub(crate) bulletin: Mirror<Bulletin>,
}

/// What lasts as long as the Lease is held.
pub(crate) struct Term {
    controller: Arc<Controller>,
    pub(crate) rules: watch::Sender<Rules>,
    pub(crate) ledger: Ledger,
    pub(crate) agenda: Agenda,
    pub(crate) feeds: Feeds,
    pub(crate) holds: Holds,
    pub(crate) turns: Turns,
    /// The sources that are being labelled, or could not be since the last pass.
    pub(crate) labelled_sources: Mutex<HashSet<u64>>,
}

pub(crate) async fn run(process: Process, flags: Flags) -> Result<(), StartError> {
    let (settings, namespaces) = (LiveSettings::start(&process), Namespaces::start(&process));
    let discovery = Discovery::start(&process);
    let controller = Arc::new(Controller {
        policies: Policies::start(&process),
        lookups: Lookups::new(&process, namespaces, discovery.clone()),
        generate_events: Events::start(&process, settings.clone(), "kyverno-generate"),
        mutate_events: Events::start(&process, settings.clone(), "kyverno-mutate"),
        reports: Ephemeral::of_background(&process, flags.max_background_reports),
        bulletin: Bulletin::follow(&process),
        cluster: Cluster { client: process.client().clone(), discovery },
        process: process.clone(),
        flags,
        settings,
    });
    process.serve_probes().await?;
    process.lead(LEASE, || lead(Arc::clone(&controller))).await;
    Ok(())
}

/// Dropping this stops every task of the term. The next one starts from what the API server holds.
async fn lead(controller: Arc<Controller>) -> Infallible {
    let mut policies = controller.policies.clone();
    controller.settings.clone().listed().await;
    controller.bulletin.clone().listed().await;
    let pages = loop {
        match Pages::load(&controller.process, &controller.cluster).await {
            Ok(pages) => break pages,
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    };
    let term = Arc::new(Term {
        rules: watch::Sender::new(rules::of(&*policies.changed().await)),
        ledger: Ledger::new(pages),
        agenda: Agenda::default(),
        feeds: Feeds::default(),
        holds: Holds::default(),
        turns: Turns::new(controller.flags.gen_workers),
        labelled_sources: Mutex::default(),
        controller,
    });
    let mut tasks = JoinSet::new();
    tasks.spawn(planner::run(Arc::clone(&term), policies).map(drop));
    tasks.spawn(requests::follow(Arc::clone(&term)));
    tasks.spawn(job::follow_agenda(Arc::clone(&term)));
    tasks.spawn(feeds::run(Arc::clone(&term)).map(drop));
    tasks.spawn(holds::run(Arc::clone(&term)).map(drop));
    term.ledger.pages.keep(&term.process).await
}

impl Term {
    pub(crate) fn rule(&self, id: u64) -> Option<Arc<Rule>> {
        self.rules.borrow().get(&id).cloned()
    }

    pub(crate) fn workers(&self) -> usize {
        self.flags.gen_workers.get().into()
    }
}

impl Deref for Term {
    type Target = Controller;

    fn deref(&self) -> &Controller {
        &self.controller
    }
}
