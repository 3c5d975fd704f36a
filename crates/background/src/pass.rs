//! Runs a rule for the triggers that exist.

use ephor_json::{Arena, Json};
use ephor_policy::{Focus, Operation};
use ephor_runtime::discovery::Resource;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use crate::address::{Address, is_terminating};
use crate::controller::Term;
use crate::fault::{Fault, MOST_FAILURES, Outlook, pause};
use crate::job::{self, Cause, JobId};
use crate::occasion::Occasion;
use crate::pages;
use crate::results::Teller;
use crate::rules::Rule;

/// Ends when the rule has run for every object of these types that triggers it, or has failed too often for it.
pub(crate) async fn over(term: &Term, rule: &Rule, types: &[Resource], cause: Cause<'_>) {
    let mut all = Vec::new();
    for resource in types {
        match persist(|| triggers(term, rule, resource)).await {
            Ok(found) => all.extend(found),
            Err(fault) => Teller { term, rule }.failed(None, &fault),
        }
    }
    run_all(term, rule.id, all.iter().map(|trigger| (trigger, cause)).collect()).await;
}

/// Runs jobs that no UpdateRequest stands for, with as many tries as one would get.
pub(crate) async fn run_all(term: &Term, rule: u64, mut jobs: Vec<(&Address, Cause<'_>)>) {
    for round in 0.. {
        let failures = parking_lot::Mutex::new(Vec::new());
        let (all, failed) = (&jobs, &failures);
        let attempt = |position: usize| async move {
            let Some(&(trigger, cause)) = all.get(position) else { return };
            let Err(fault) = job::run(term, rule, trigger, cause).await else { return };
            let is_on_agenda = term.ledger.entry(JobId { rule, trigger: trigger.id() }).is_some();
            if !is_on_agenda && deserves_another(&fault, round + 1) {
                failed.lock().push((fault.outlook, (trigger, cause)));
            }
        };
        stream::iter(0..jobs.len()).for_each_concurrent(term.workers(), attempt).await;
        let (outlooks, failed): (Vec<Outlook>, Vec<_>) = failures.into_inner().into_iter().unzip();
        let Some(outlook) = outlooks.into_iter().min() else { return };
        jobs = failed;
        sleep(pause(outlook, round)).await;
    }
}

/// Tries until it succeeds, or until there is no point in trying.
pub(crate) async fn persist<T, F: Future<Output = Result<T, Fault>>>(attempt: impl Fn() -> F) -> Result<T, Fault> {
    let mut failures = 0;
    loop {
        match attempt().await {
            Err(fault) if deserves_another(&fault, failures + 1) => sleep(pause(fault.outlook, failures)).await,
            outcome => return outcome,
        }
        failures += 1;
    }
}

fn deserves_another(fault: &Fault, failures: u32) -> bool {
    match fault.outlook {
        Outlook::Hopeless => false,
        Outlook::Doubtful => failures < MOST_FAILURES,
        // Some minutes. A write that a broken webhook refuses must not keep the next pass from starting.
        Outlook::Passing => failures < 10 * MOST_FAILURES,
    }
}

async fn triggers(term: &Term, rule: &Rule, resource: &Resource) -> Result<Vec<Address>, Fault> {
    let mut objects = term.cluster.list(&resource.source().within(&rule.key.policy.namespace));
    let mut found = Vec::new();
    while let Some(object) = objects.try_next().await? {
        let Some(occasion) = occasion(term, rule, resource, object.root()).await else { continue };
        if !occasion.evaluate(term, rule, TRIGGERS_ONLY).await?.is_mismatch() {
            found.push(Address::of(object.root()));
        }
    }
    Ok(found)
}

const TRIGGERS_ONLY: Focus<'static> = Focus { rule: None, triggers_only: true, itself: false };

/// The request that stands for an existing object, unless passes leave the object alone.
///
/// It is a CREATE, so a rule that is written for changes does not fire because time has passed.
pub(crate) async fn occasion(term: &Term, rule: &Rule, resource: &Resource, object: Json<'_>) -> Option<Occasion> {
    let created = Occasion::made_up(resource, object, Operation::Create, None);
    let is_ledger = object.at(&["metadata", "labels", pages::LABEL]).is_some()
        && object.text_at(&["metadata", "namespace"]) == term.process.identity().namespace;
    // As in Kyverno, only classic policies heed the filters here.
    let is_filtered = rule.key.is_classic()
        && created.request(&Arena::new()).is_ok_and(|request| term.settings.current().filters_out(&request));
    if is_ledger || is_filtered || is_terminating(object) {
        return None;
    }
    if rule.upkeep.nature.targets_its_triggers && created.evaluate(term, rule, TRIGGERS_ONLY).await.ok()?.is_mismatch()
    {
        return Some(Occasion::made_up(resource, object, Operation::Update, None));
    }
    Some(created)
}
