//! The only place that deletes a generated object. Every fact that a deletion rests on is read live first.

use std::time::Duration;

use ephor_json::Document;
use ephor_policy::{Mode, Upkeep};

use super::marks;
use super::plan::{Fate, Reason, fate};
use crate::address::{Address, is_terminating, version};
use crate::fault::{Fault, Outlook};
use crate::holds;
use crate::job::Job;
use crate::ledger::{Entry, Target};
use crate::rules::RuleKey;

/// What a verdict on unwanted objects rests on.
pub(super) struct Grounds<'a> {
    pub(super) key: &'a RuleKey,
    /// `None` if the rule is gone.
    pub(super) upkeep: Option<&'a Upkeep>,
    /// The trigger's Namespace as the rule saw it, which a cache may have given.
    pub(super) namespace: Option<&'a Document>,
    /// The objects must be labelled for one of these, or for a trigger of the same name.
    pub(super) trigger_uids: [&'a str; 2],
}

/// Takes from `entry` the targets that `reason` gives a reason for, as far as they are dealt with.
pub(super) async fn prune(
    job: Job<'_>,
    grounds: &Grounds<'_>,
    entry: &mut Entry,
    reason: impl Fn(&Target) -> Option<Reason>,
) -> Result<(), Fault> {
    let (cluster, mut doomed, mut done) = (&job.term.cluster, Vec::new(), std::collections::HashSet::new());
    let fates: Vec<_> = entry.targets.iter().filter_map(|it| Some((it.clone(), fate(it, reason(it)?)))).collect();
    let outcome = async {
        for (Target { address, source, .. }, fate) in fates {
            let stays = match (fate, &source) {
                (Fate::DeleteIfSourceIsGone, Some(source)) => cluster.get(source).await?.is_some(),
                _ => fate == Fate::Keep,
            };
            if stays {
                continue;
            }
            let live = if fate == Fate::Forget { None } else { find(job, &address).await? };
            let is_spared = |live| is_terminating(live) || fate == Fate::DeleteUnlessCopy && marks::is_copy(live);
            let is_ours = |live| marks::belongs_to(live, grounds.key, job.trigger, &grounds.trigger_uids);
            match live.as_ref().map(Document::root).filter(|live| is_ours(*live) && !is_spared(*live)) {
                Some(_) if fate == Fate::KeepWhileItExists => continue,
                Some(live) if fate == Fate::Release => {
                    drop(cluster.update(&address, "", marks::released(live).root()).await?)
                }
                Some(live) => {
                    doomed.push((address, cluster.judged(live).await?));
                    continue;
                }
                None => {}
            }
            done.insert(address.id());
        }
        if !doomed.is_empty() {
            let judged: Vec<_> = doomed.iter().map(|(_, judged)| judged.clone()).collect();
            if !holds::permits(job.term, grounds.key, job.id, &judged) {
                return Ok(());
            }
            confirm(job, grounds).await?;
        }
        for (address, judged) in &doomed {
            cluster.delete(address, judged).await?;
            tracing::info!(rule = %grounds.key, object = %address, trigger = %job.trigger, "deleted");
            done.insert(address.id());
            // It may be the source of another copy, or wanted by another trigger.
            let others = job.term.agenda.interested(address).into_iter().filter(|other| *other != job.id);
            job.term.agenda.schedule(others, Duration::ZERO);
        }
        holds::withdraw(job.term, job.id);
        Ok(())
    }
    .await;
    entry.targets.retain(|target| !done.contains(&target.address.id()));
    outcome
}

/// An object whose type is no longer served is out of reach.
async fn find(job: Job<'_>, address: &Address) -> Result<Option<Document>, Fault> {
    match job.term.cluster.get(address).await {
        Err(fault) if fault.code == 404 || fault.outlook == Outlook::Hopeless => Ok(None),
        found => found,
    }
}

async fn confirm(job: Job<'_>, grounds: &Grounds<'_>) -> Result<(), Fault> {
    if grounds.key.confirm(job.term, grounds.upkeep).await? != Mode::Active {
        return Err(Fault::new(Outlook::Passing, "the policy is paused or a dry run"));
    }
    let Some(cached) = grounds.namespace else { return Ok(()) };
    let address = Address::new(["v1", "Namespace", "", cached.root().text_at(&["metadata", "name"])]);
    match job.term.cluster.get(&address).await?.and_then(|live| version(live.root())) == version(cached.root()) {
        true => Ok(()),
        false => Err(Fault::new(Outlook::Passing, format!("{address} has just changed"))),
    }
}
