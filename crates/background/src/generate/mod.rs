//! Runs a generate rule for one trigger: observes the trigger, plans each object, and applies the plan.

mod apply;
mod content;
pub(crate) mod marks;
mod plan;
mod prune;
mod write;

use std::collections::{HashMap, HashSet};

use ephor_json::Document;
use ephor_policy::{Focus, Operation};

use self::plan::Reason;
use self::prune::{Grounds, prune};
use crate::address::{Address, digest, is_terminating, uid, version};
use crate::agenda::Interest;
use crate::fault::{Fault, Outlook};
use crate::job::{Cause, Job};
use crate::ledger::Entry;
use crate::occasion::Occasion;
use crate::results::Teller;
use crate::rules::Rule;
use crate::{holds, pass};

/// One run of a job. What it leaves in `entry` and `interests` is kept, even if it fails.
struct Run<'a> {
    job: Job<'a>,
    rule: &'a Rule,
    /// `None` for a trigger that the rule does not look after.
    entry: Option<Entry>,
    interests: Vec<Interest>,
    /// The versions of the trigger and the targets that this run has taken into account, by [`Address::id`].
    seen: HashMap<u64, u64>,
}

/// `rule` is `None` if it is gone.
pub(crate) async fn run(job: Job<'_>, rule: Option<&Rule>) -> Result<(), Fault> {
    let term = job.term;
    // A deletion, or a request to a subresource, leaves nothing to follow.
    if let (Cause::Request(occasion), Some(rule)) = (job.cause, rule)
        && !occasion.is_stored()
    {
        let finding = occasion.evaluate(term, rule, Focus::default()).await?;
        return Run::new(job, rule, None).apply(occasion, finding).await;
    }
    let (attendance, mut entry) = (term.agenda.attend(job.id), known(job));
    let (mut interests, mut seen) = (Vec::new(), HashMap::new());
    let outcome = match rule {
        None => retire(job, &mut entry).await,
        Some(rule) => {
            let mut run = Run::new(job, rule, entry.filter(|_| rule.upkeep.synchronize));
            let outcome = run.follow_trigger().await;
            (entry, interests, seen) = (run.entry, run.interests, run.seen);
            entry.iter().for_each(|_| term.ledger.amend(rule, |_| ()));
            outcome
        }
    };
    term.ledger.set_entry(job.id, entry.as_ref());
    match &entry {
        None => {
            holds::withdraw(term, job.id);
            attendance.depend_on(Vec::new());
        }
        Some(entry) => {
            let objects = entry.targets.iter().flat_map(|target| target.source.iter().chain([&target.address]));
            interests.extend(objects.chain([&entry.trigger]).map(|address| Interest {
                seen: seen.get(&address.id()).copied().unwrap_or_default(),
                ..interest(address.clone())
            }));
            attendance.depend_on(interests);
        }
    }
    outcome.inspect(|()| attendance.succeeded())
}

/// The ledger's entry, with what the job's cause adds to it.
fn known(job: Job<'_>) -> Option<Entry> {
    let stored = job.term.ledger.entry(job.id);
    if let Cause::Dismissal(uid) = job.cause {
        return stored.map(|entry| Entry { dismissed: Some(uid.into()), ..entry });
    }
    let Cause::Found(found) = job.cause else { return stored };
    let Some(mut entry) = stored else { return Some(found.clone()) };
    let known: HashSet<u64> = entry.targets.iter().map(|target| target.address.id()).collect();
    entry.targets.extend(found.targets.iter().filter(|target| !known.contains(&target.address.id())).cloned());
    Some(entry)
}

async fn retire(job: Job<'_>, slot: &mut Option<Entry>) -> Result<(), Fault> {
    let record = job.term.ledger.record(job.id.rule).filter(|record| record.synchronize);
    let Some((record, mut entry)) = record.zip(slot.take()) else { return Ok(()) };
    let (trigger_uid, reason) =
        (entry.uid.clone(), Reason::RuleGone { orphan: record.orphan, keeps_copies: record.keeps_copies });
    let grounds = Grounds { key: &record.key, upkeep: None, namespace: None, trigger_uids: [&trigger_uid; 2] };
    let outcome = prune(job, &grounds, &mut entry, |_| Some(reason)).await;
    *slot = Some(entry).filter(|entry| !entry.targets.is_empty());
    outcome
        .inspect_err(|fault| tracing::warn!(rule = %record.key, error = fault.message, "failed to clean up after it"))
}

impl<'a> Run<'a> {
    fn new(job: Job<'a>, rule: &'a Rule, entry: Option<Entry>) -> Self {
        Run { job, rule, entry, interests: Vec::new(), seen: HashMap::new() }
    }

    async fn follow_trigger(&mut self) -> Result<(), Fault> {
        let (Job { term, cause, .. }, rule, nature) = (self.job, self.rule, &self.rule.upkeep.nature);
        if self.entry.is_none() && cause.is_upkeep() {
            return Ok(());
        }
        let address = self.entry.as_ref().filter(|_| !matches!(cause, Cause::Request(_))).map(|entry| &entry.trigger);
        let address = address.unwrap_or(self.job.trigger).clone();
        let Some(trigger) = term.cluster.get(&address).await? else {
            self.entry.take_if(|_| nature.on_delete);
            return self.discard(self.departure(), None).await;
        };
        let trigger = trigger.root();
        self.seen.insert(address.id(), version(trigger).unwrap_or_default());
        if is_terminating(trigger) {
            // Its objects stay until it is gone, since its finalizers may need them. No request tells when that is.
            let waiting = Fault::new(Outlook::Passing, format!("{address} is being deleted"));
            return if self.entry.is_some() && cause.is_upkeep() { Err(waiting) } else { Ok(()) };
        }
        let resource = term.cluster.resource(&address).await?;
        let is_successor = self.entry.as_ref().is_some_and(|entry| entry.uid != uid(trigger));

        let mut occasions = Vec::new();
        match cause {
            Cause::Request(occasion) => occasions.push(occasion.with_object(rule, trigger)),
            Cause::Pass | Cause::Asked if self.entry.is_none() => {
                occasions.extend(pass::occasion(term, rule, &resource, trigger).await);
            }
            _ => {}
        }
        // A new object of the same name takes over its forerunner's objects, but not its forerunner's requester.
        let requester = self.entry.as_ref().and_then(|entry| entry.requester.as_ref()).filter(|_| !is_successor);
        let is_known = requester.is_some() || rule.runs_unasked();
        if let Some(entry) = self.entry.as_ref().filter(|_| is_known || !nature.reads_requester && !is_successor) {
            let operations =
                [entry.updated, !entry.updated].map(|it| if it { Operation::Update } else { Operation::Create });
            occasions.extend(operations.map(|it| Occasion::made_up(&resource, trigger, it, requester.cloned())));
        }
        let mut namespace = None;
        for occasion in &occasions {
            let finding = occasion.evaluate(term, rule, Focus::default()).await?;
            if !finding.is_mismatch() {
                return self.apply(occasion, finding).await;
            }
            namespace = namespace.or(finding.namespace);
        }
        if is_successor && !nature.on_delete {
            self.discard(self.departure(), namespace.as_deref()).await
        } else if is_known && !nature.reads_old_object {
            self.discard(Reason::Mismatch, namespace.as_deref()).await
        } else {
            // The request that matched cannot be made again, so a mismatch proves nothing.
            Ok(())
        }
    }

    fn departure(&self) -> Reason {
        let is_dismissed = self.entry.as_ref().is_some_and(|entry| entry.dismissed.as_ref() == Some(&entry.uid));
        if self.rule.upkeep.minds_who_deletes() && !is_dismissed { Reason::Abandoned } else { Reason::TriggerGone }
    }

    async fn discard(&mut self, reason: Reason, namespace: Option<&Document>) -> Result<(), Fault> {
        let (job, rule) = (self.job, self.rule);
        let Some(entry) = &mut self.entry else { return Ok(()) };
        let trigger_uid = entry.uid.clone();
        let grounds =
            Grounds { key: &rule.key, upkeep: Some(&rule.upkeep), namespace, trigger_uids: [&trigger_uid; 2] };
        let outcome = prune(job, &grounds, entry, |_| Some(reason)).await;
        if let Some(fault) = outcome.as_ref().err().filter(|fault| fault.outlook != Outlook::Passing) {
            let told = digest(&[&fault.message]);
            if std::mem::replace(&mut entry.told, told) != told {
                Teller { term: job.term, rule }.failed(Some(job.trigger), fault);
            }
        }
        self.entry.take_if(|entry| entry.targets.is_empty());
        outcome
    }
}

fn interest(address: Address) -> Interest {
    Interest { address, ..Interest::default() }
}
