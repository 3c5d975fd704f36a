//! One rule on one trigger. No two runs of the same job overlap.

use std::num::NonZeroU8;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ephor_policy::{Mode, Stage};
use ephor_runtime::metrics::Metric;
use futures::{StreamExt, stream};
use tokio::sync::{Mutex, Semaphore};

use crate::address::Address;
use crate::controller::Term;
use crate::fault::{Fault, Outlook};
use crate::ledger::Entry;
use crate::occasion::Occasion;
use crate::rules::Rule;
use crate::{dry_run, generate, mutate, pass};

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
    /// A requester whom the rule matches has deleted the trigger of this UID.
    Dismissal(&'a str),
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
    // The ledger of a policy that does not act stays as it is, and the planner schedules all of it when the policy does.
    let mode = used.as_ref().map_or(Mode::Active, |rule| rule.policy().mode());
    let outcome = match used.as_deref() {
        Some(rule) if mode == Mode::DryRun && !cause.is_upkeep() => Box::pin(dry_run::run(job, rule)).await,
        _ if mode != Mode::Active => return Ok(()),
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

impl Job<'_> {
    /// The request that the rule is to see. `None` if the trigger has gone, and with it the reason to run.
    pub(crate) async fn occasion(self, rule: &Rule) -> Result<Option<Occasion>, Fault> {
        let asked = if let Cause::Request(asked) = self.cause { Some(asked) } else { None };
        if asked.is_some_and(|asked| !asked.is_stored()) {
            return Ok(asked.cloned());
        }
        let Some(trigger) = self.term.cluster.get(self.trigger).await? else { return Ok(None) };
        if let Some(asked) = asked {
            return Ok(Some(asked.with_object(rule, trigger.root())));
        }
        let resource = self.term.cluster.resource(self.trigger).await?;
        Ok(pass::occasion(self.term, rule, &resource, trigger.root()).await)
    }

    pub(crate) fn is_its_own_target(self, rule: &Rule) -> bool {
        rule.upkeep.nature.targets_its_triggers && !matches!(self.cause, Cause::Request(_))
    }
}

impl Cause<'_> {
    /// It only looks after what a rule has made before, and serves no new trigger.
    pub(crate) fn is_upkeep(self) -> bool {
        matches!(self, Cause::Recheck | Cause::Dismissal(_) | Cause::Found(_))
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
            Cause::Recheck | Cause::Dismissal(_) | Cause::Found(_) => "synchronization",
        }
    }
}
