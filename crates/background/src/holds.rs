//! The bound on what one change deletes, and the bulletin that tells admission of holds and watches.
//!
//! A policy with more objects than the limit deletes in two steps. Its jobs first only say what they would delete. When
//! they have come to rest the total is checked, and if it passes they run again, judge again, and delete.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_runtime::Causes;
use ephor_runtime::background::{BULLETIN, Bulletin};
use ephor_runtime::deletion::{APPROVAL, Hold, Judged};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::address::{Address, uid};
use crate::controller::Term;
use crate::job::JobId;
use crate::pages;
use crate::rules::RuleKey;

const TICK: Duration = Duration::from_secs(1);
const QUIET: Duration = Duration::from_secs(2);
/// Jobs that keep failing hold a run back for no longer than this.
const LONGEST_QUIET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Holds(Mutex<State>);

#[derive(Default)]
struct State {
    /// By policy.
    runs: BTreeMap<Address, Run>,
    released: HashSet<JobId>,
}

struct Run {
    doomed: HashMap<JobId, Vec<Judged>>,
    grown: Instant,
    hold: Option<Hold>,
}

/// Whether a job may delete these now. If not, it is scheduled once it may.
pub(crate) fn permits(term: &Term, key: &RuleKey, job: JobId, doomed: &[Judged]) -> bool {
    let limit = term.flags.deletions.max_deletions_per_run;
    let is_small = limit == 0 || term.ledger.targets_of_policy(key).max(doomed.len()) <= limit;
    let mut state = term.holds.0.lock();
    if state.released.contains(&job) || is_small && !state.runs.contains_key(&key.policy) {
        return true;
    }
    let fresh = || Run { doomed: HashMap::new(), grown: Instant::now(), hold: None };
    let run = state.runs.entry(key.policy.clone()).or_insert_with(fresh);
    if run.doomed.insert(job, doomed.to_vec()).is_none() {
        run.grown = Instant::now();
    }
    false
}

/// The job has nothing left to delete.
pub(crate) fn withdraw(term: &Term, job: JobId) {
    let mut state = term.holds.0.lock();
    state.released.remove(&job);
    state.runs.values_mut().for_each(|run| drop(run.doomed.remove(&job)));
}

pub(crate) async fn run(term: Arc<Term>) -> Infallible {
    loop {
        sleep(TICK).await;
        let policies: Vec<Address> = term.holds.0.lock().runs.keys().cloned().collect();
        for policy in &policies {
            review(&term, policy).await;
        }
        publish(&term).await;
    }
}

async fn review(term: &Term, policy: &Address) {
    let is_settled = term.holds.0.lock().runs.get(policy).is_some_and(|run| {
        let rules: HashSet<u64> = run.doomed.keys().map(|job| job.rule).collect();
        let quiet = run.grown.elapsed();
        quiet > LONGEST_QUIET || quiet > QUIET && !term.agenda.has_work(|job| rules.contains(&job.rule))
    });
    if !is_settled {
        return;
    }
    // A policy that is gone cannot be annotated, so the bulletin can be in its place.
    let bulletin = Address::new(["v1", "ConfigMap", &term.process.identity().namespace, BULLETIN]);
    let Ok(stored) = term.cluster.get(policy).await else { return };
    let reference = policy.reference(stored.as_ref().map_or("", |stored| uid(stored.root())));
    let is_gone = stored.is_none();
    let approver = if is_gone { term.cluster.get(&bulletin).await.unwrap_or_default() } else { stored };
    let approval = approver.as_ref().map_or("", |it| it.root().text_at(&["metadata", "annotations", APPROVAL]));

    let mut state = term.holds.0.lock();
    let Some(mut run) = state.runs.remove(policy) else { return };
    match term.flags.deletions.check(&mut run.doomed.values().flatten().cloned().collect::<Vec<_>>(), approval) {
        Ok(()) => {
            run.hold.iter().for_each(|_| Hold::lift(&reference));
            state.released.extend(run.doomed.keys());
            term.agenda.schedule(run.doomed.into_keys(), Duration::ZERO);
        }
        Err(hold) => {
            if run.hold.as_ref() != Some(&hold) {
                let mut event = hold.announce(&reference);
                if is_gone {
                    event.note += &format!("; as the policy is gone, annotate the {bulletin} instead");
                }
                term.generate_events.emit(event);
            }
            run.hold = Some(hold);
            state.runs.insert(policy.clone(), run);
        }
    }
}

async fn publish(term: &Term) {
    let held = |(policy, run): (&Address, &Run)| {
        Some((Bulletin::key(&policy.kind, &policy.namespace, &policy.name), run.hold.as_ref()?.to_string()))
    };
    let held = term.holds.0.lock().runs.iter().filter_map(held).collect();
    let bulletin = Bulletin { watched: term.feeds.watched(), held };
    if term.bulletin.only().unwrap_or_default() != bulletin
        && let Err(error) =
            pages::store(term.process.client(), &term.process.identity().namespace, &bulletin.config_map()).await
    {
        tracing::warn!(error = %Causes(&error), "failed to write the bulletin");
    }
}
