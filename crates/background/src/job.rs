//! One rule on one trigger. No two runs of the same job overlap.

use std::num::NonZeroU8;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ephor_policy::Stage;
use ephor_runtime::metrics::Metric;
use futures::{StreamExt, stream};
use tokio::sync::{Mutex, Semaphore};

use crate::address::Address;
use crate::controller::Term;
use crate::fault::{Fault, Outlook};
use crate::ledger::Entry;
use crate::occasion::Occasion;
use crate::{generate, mutate};

const LOCKS: usize = 1024;

static JOBS: LazyLock<Metric> = LazyLock::new(|| {
    Metric::counter("ephor_background_jobs_total", "Runs of one rule on one trigger.", &["cause", "result"])
});

/// Digests of the rule's key and of the trigger's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct JobId {
    pub(crate) rule: u64,
    pub(crate) trigger: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Cause<'a> {
    /// An admission request has matched the rule.
    Request(&'a Occasion),
    /// `kyverno.io/reconcile` has a new value.
    Asked,
    /// A pass over the existing triggers.
    Pass,
    /// Something that a synchronized object depends on may have changed.
    Recheck,
    /// Objects have the rule's labels, and the ledger does not know them.
    Found(&'a Entry),
}

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) term: &'a Term,
    pub(crate) id: JobId,
    pub(crate) trigger: &'a Address,
    pub(crate) cause: Cause<'a>,
}

pub(crate) struct Turns {
    locks: Vec<Mutex<()>>,
    workers: Semaphore,
}

impl Turns {
    pub(crate) fn new(workers: NonZeroU8) -> Self {
        Turns { locks: (0..LOCKS).map(|_| Mutex::new(())).collect(), workers: Semaphore::new(workers.get().into()) }
    }
}

pub(crate) async fn run(term: &Term, rule: u64, trigger: &Address, cause: Cause<'_>) -> Result<(), Fault> {
    let id = JobId { rule, trigger: trigger.id() };
    let _alone = match term.turns.locks.get((id.rule ^ id.trigger) as usize % LOCKS) {
        Some(lock) => Some(lock.lock().await),
        None => None,
    };
    let _worker = term.turns.workers.acquire().await;
    let (job, used) = (Job { term, id, trigger, cause }, term.rule(rule));
    let outcome = match used.as_deref() {
        Some(rule) if rule.upkeep.stage == Stage::MutateExisting && !cause.is_upkeep() => {
            Box::pin(mutate::run(job, rule)).await
        }
        rule => Box::pin(generate::run(job, rule)).await,
    };
    // What is in the ledger is never given up.
    if term.ledger.entry(id).is_some() {
        if term.rule(rule).map(|now| now.upkeep.clone()) != used.map(|used| used.upkeep.clone()) {
            term.agenda.schedule([id], Duration::ZERO);
        } else if let Some(fault) = outcome.as_ref().err().filter(|fault| fault.outlook != Outlook::Hopeless) {
            term.agenda.retry(id, fault.outlook);
        }
    }
    if let Err(fault) = &outcome {
        tracing::debug!(trigger = %trigger, cause = cause.name(), error = fault.message, "a job has not finished");
    }
    JOBS.add(&[cause.name(), if outcome.is_ok() { "done" } else { "failed" }], 1.0);
    outcome
}

pub(crate) async fn follow_agenda(term: Arc<Term>) {
    let term = &*term;
    let recheck = |id: JobId| async move {
        match term.ledger.entry(id) {
            Some(entry) => drop(run(term, id.rule, &entry.trigger, Cause::Recheck).await),
            None => term.agenda.forget(id),
        }
    };
    stream::repeat(()).then(|()| term.agenda.next()).for_each_concurrent(term.workers(), recheck).await;
}

impl Cause<'_> {
    /// It only looks after what a rule has made before, and serves no new trigger.
    pub(crate) fn is_upkeep(self) -> bool {
        matches!(self, Cause::Recheck | Cause::Found(_))
    }

    /// Someone wants the rule to run now, whatever it did before.
    pub(crate) fn is_deliberate(self) -> bool {
        matches!(self, Cause::Request(_) | Cause::Asked)
    }

    fn name(self) -> &'static str {
        match self {
            Cause::Request(_) => "request",
            Cause::Asked => "annotation",
            Cause::Pass => "pass",
            Cause::Recheck | Cause::Found(_) => "synchronization",
        }
    }
}
