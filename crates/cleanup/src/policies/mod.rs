//! Runs the four kinds of policy that delete, each on its schedule.
//!
//! A policy's status is the only memory: a run is due until the status says that it is done. The watches only start
//! and stop tasks, and every run begins with a live read of its policy, so a stale cache neither deletes nor repeats.

mod journal;
mod judge;
mod listings;
mod run;
mod stored;
mod sweep;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_policy::PolicyKind;
use ephor_runtime::policies::source;
use ephor_runtime::watch::Source;
use ephor_runtime::{Causes, Mirror};
use futures::FutureExt;
use futures::future::select_all;
use jiff::Timestamp;
use kube::api::PostParams;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use self::journal::Journal;
use self::run::Outcome;
use self::stored::Stored;
use crate::{Shared, clock};

const RUNS_AT_ONCE: usize = 4;
const MOST_RETRIES: u32 = 10;
const API_PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Scheduler {
    shared: Arc<Shared>,
    /// For each policy, a digest of its instructions.
    kinds: Vec<(PolicyKind, Mirror<u64>)>,
}

/// The life of one policy, for as long as its instructions stay the same.
struct Task {
    shared: Arc<Shared>,
    turns: Arc<Semaphore>,
    kind: PolicyKind,
    key: String,
}

impl Scheduler {
    pub(crate) fn start(shared: &Arc<Shared>) -> Self {
        let mirror = |kind| Mirror::start(&shared.process, &source(kind), |object, _| stored::instructions(object));
        let kinds = PolicyKind::ALL.into_iter().filter(|kind| kind.deletes());
        Scheduler { shared: Arc::clone(shared), kinds: kinds.map(|kind| (kind, mirror(kind))).collect() }
    }

    /// A run ends at once when its policy is changed or deleted, and when this is dropped with the Lease.
    pub(crate) async fn run(mut self) -> Infallible {
        self.shared.settings.clone().listed().await;
        let (turns, mut tasks) = (Arc::new(Semaphore::new(RUNS_AT_ONCE)), HashMap::new());
        loop {
            let mut previous = std::mem::take(&mut tasks);
            for (kind, mirror) in &self.kinds {
                for (key, instructions) in mirror.read(Clone::clone) {
                    let identity = (*kind, key.clone(), instructions);
                    let task = previous.remove(&identity).unwrap_or_else(|| {
                        let task =
                            Task { shared: Arc::clone(&self.shared), turns: Arc::clone(&turns), kind: *kind, key };
                        AbortOnDropHandle::new(tokio::spawn(task.run()))
                    });
                    tasks.insert(identity, task);
                }
            }
            drop(previous);
            select_all(self.kinds.iter_mut().map(|(_, mirror)| mirror.changed().boxed())).await;
        }
    }
}

impl Task {
    async fn run(self) -> Infallible {
        let (mut wake, mut failures) = (Some(Timestamp::now()), 0);
        // It lives from run to run, since it keeps the metric of a hold up.
        let mut journal = None;
        loop {
            clock::sleep_until(wake).await;
            let turn = self.turns.acquire().await;
            let policy = match self.read().await {
                Ok(Some(policy)) => policy,
                unread => {
                    self.complain(unread.err(), "read");
                    wake = Timestamp::now().checked_add(API_PAUSE).ok();
                    continue;
                }
            };
            let started = Timestamp::now();
            wake = policy.due();
            if wake.is_none_or(|due| due > started) {
                continue;
            }
            let journal = journal.get_or_insert_with(|| Journal::new(&self.shared, &policy));
            let outcome = run::run(&self.shared, &policy, journal).await;
            drop(turn);
            journal.ended(&outcome);
            while let Err(error) = self.record(&policy, started, &outcome).await {
                self.complain(Some(error), "write the status of");
                tokio::time::sleep(API_PAUSE).await;
            }
            failures = if matches!(outcome, Outcome::Failed(_)) { failures + 1 } else { 0 };
            let retry = (1..=MOST_RETRIES).contains(&failures).then(|| clock::retry_time(Timestamp::now(), failures));
            wake = policy.scheduled_after(started).into_iter().chain(retry).min();
        }
    }

    /// Writes what came of a run to the policy as it is now, unless another has taken its name.
    async fn record(&self, ran: &Stored, started: Timestamp, outcome: &Outcome) -> kube::Result<()> {
        let Some(policy) = self.read().await?.filter(|policy| policy.metadata("uid") == ran.metadata("uid")) else {
            return Ok(());
        };
        let Some(status) = policy.status_after(ran, started, outcome) else { return Ok(()) };
        let (source, name) = self.place();
        let mut object = source.new_object(name).data(json!({"status": status}));
        object.metadata.resource_version = Some(policy.metadata("resourceVersion").into());
        source.api(self.shared.process.client()).replace_status(name, &PostParams::default(), &object).await.map(drop)
    }

    async fn read(&self) -> kube::Result<Option<Stored>> {
        let (source, name) = self.place();
        Ok(sweep::read(self.shared.process.client(), source, name).await?.map(|it| Stored::new(self.kind, it)))
    }

    fn place(&self) -> (Source, &str) {
        let (namespace, name) = self.key.split_once('/').unwrap_or(("", &self.key));
        (source(self.kind).within(namespace), name)
    }

    fn complain(&self, error: Option<kube::Error>, step: &str) {
        if let Some(error) = error {
            tracing::warn!(kind = self.kind.name(), policy = self.key, error = %Causes(&error), "failed to {step} a policy");
        }
    }
}
