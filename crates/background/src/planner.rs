//! Follows the policies, and starts a pass for each rule that is new, changed, gone or due.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_policy::Mode;
use ephor_runtime::policies::Policies;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, interval_at, sleep};

use crate::cluster::type_address;
use crate::controller::Term;
use crate::job::Cause;
use crate::ledger::Record;
use crate::results::Teller;
use crate::rules::{self, Rule, Rules};
use crate::{adoption, pass};

struct Planner {
    term: Arc<Term>,
    tasks: JoinSet<()>,
    passes: HashMap<u64, AbortHandle>,
}

pub(crate) async fn run(term: Arc<Term>, mut policies: Policies) -> Infallible {
    let period = term.flags.background_scan_interval;
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let current = term.rules.borrow().clone();
    let mut planner = Planner { term, tasks: JoinSet::new(), passes: HashMap::new() };
    planner.follow(&Rules::new(), current);
    loop {
        tokio::select! {
            snapshot = policies.changed() => {
                let before = planner.term.rules.borrow().clone();
                planner.follow(&before, rules::of(&snapshot));
            }
            _ = ticks.tick() => planner.repeat(),
            Some(_) = planner.tasks.join_next() => planner.passes.retain(|_, pass| !pass.is_finished()),
        }
    }
}

impl Planner {
    fn follow(&mut self, before: &Rules, now: Rules) {
        let is_same = |old: &Rule, new: &Rule| {
            let (was, is) = (old.policy(), new.policy());
            let has_left = |uid: &str| new.active.exceptions().all(|kept| kept.identity().uid != uid);
            let mut ended = old.active.exceptions().filter(|exception| exception.has_ended(jiff::Timestamp::now()));
            (&old.upkeep, was.identity(), was.rerun_token(), was.mode())
                == (&new.upkeep, is.identity(), is.rerun_token(), is.mode())
                && !ended.any(|exception| has_left(&exception.identity().uid))
        };
        let changed = now.values().filter(|rule| !before.get(&rule.id).is_some_and(|old| is_same(old, rule)));
        let changed: Vec<Arc<Rule>> = changed.cloned().collect();
        for rule in &changed {
            self.term.ledger.amend(rule, |record| {
                let (token, types) = (std::mem::take(&mut record.token), std::mem::take(&mut record.types));
                *record = Record { token, types, ..Record::of(rule) };
            });
        }
        self.term.rules.send_replace(now);
        for rule in changed {
            self.start(rule.id, serve(Arc::clone(&self.term), rule, false));
        }
        self.retire_gone(|id| before.contains_key(&id));
    }

    fn repeat(&mut self) {
        self.term.labelled_sources.lock().clear();
        let rules = self.term.rules.borrow().clone();
        for (id, rule) in rules {
            if !self.passes.contains_key(&id) {
                self.start(id, serve(Arc::clone(&self.term), rule, true));
            }
        }
        self.retire_gone(|_| false);
    }

    fn retire_gone(&mut self, has_just_gone: impl Fn(u64) -> bool) {
        for record in self.term.ledger.records() {
            let id = record.key.id();
            if self.term.rule(id).is_none() && (has_just_gone(id) || !self.passes.contains_key(&id)) {
                self.start(id, retire(Arc::clone(&self.term), record));
            }
        }
    }

    /// Cutting a pass short is no worse than a crash, and the new one does all that the old one would have.
    fn start(&mut self, rule: u64, pass: impl Future<Output = ()> + Send + 'static) {
        if let Some(outdated) = self.passes.insert(rule, self.tasks.spawn(pass)) {
            outdated.abort();
        }
    }
}

async fn serve(term: Arc<Term>, rule: Arc<Rule>, is_periodic: bool) {
    let (term, rule, upkeep) = (&*term, &*rule, &rule.upkeep);
    let mode = rule.policy().mode();
    // A dry run that time alone repeated would only write its reports again.
    if mode == Mode::Paused || mode == Mode::DryRun && is_periodic {
        return;
    }
    term.agenda.schedule(term.ledger.jobs(rule.id), Duration::ZERO);
    let served = match pass::persist(|| term.cluster.served()).await {
        Ok(served) => served,
        Err(fault) => return Teller { term, rule }.failed(None, &fault),
    };
    let types = rule.trigger_types(&served);
    term.feeds.watch_triggers(rule.id, types.iter().map(type_address).collect());
    let Some(mut record) = term.ledger.record(rule.id) else { return };
    if upkeep.synchronize && mode == Mode::Active {
        record.types.extend(adoption::expected_types(rule, &served));
        adoption::sweep(term, &record).await;
    }
    let token = rule.policy().rerun_token();
    let is_asked = !token.is_empty() && token != record.token;
    let is_due = upkeep.existing_triggers && !(is_periodic && upkeep.nature.computes_targets);
    if rule.runs_unasked() && (is_asked || is_due) {
        pass::over(term, rule, &types, if is_asked { Cause::Asked } else { Cause::Pass }).await;
    }
    term.ledger.amend(rule, |record| record.token = token.into());
}

async fn retire(term: Arc<Term>, record: Record) {
    let id = record.key.id();
    term.feeds.watch_triggers(id, BTreeSet::new());
    term.agenda.schedule(term.ledger.jobs(id), Duration::ZERO);
    if record.synchronize && !record.orphan {
        adoption::sweep(&term, &record).await;
    }
    while !term.ledger.close(id) {
        sleep(Duration::from_millis(500)).await;
    }
    term.agenda.forget_rule(id);
}
