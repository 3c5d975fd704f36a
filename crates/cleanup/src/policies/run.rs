//! One run of one policy.

use std::sync::Arc;

use ephor_policy::{Candidates, Exception, Policy, PolicySet, Problem};
use ephor_runtime::Causes;
use ephor_runtime::deletion::Hold;
use ephor_runtime::watch::Source;

use super::journal::Journal;
use super::judge::PolicyJudge;
use super::listings::listings;
use super::stored::Stored;
use super::sweep::{Mode, Sweep};
use crate::Shared;

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Done,
    /// Nothing was deleted.
    Held(Hold),
    /// Something may be left that should have gone.
    Failed(String),
}

pub(super) async fn run(shared: &Shared, stored: &Stored, journal: &Journal) -> Outcome {
    attempt(shared, stored, journal).await.unwrap_or_else(Outcome::Failed)
}

async fn attempt(shared: &Shared, stored: &Stored, journal: &Journal) -> Result<Outcome, String> {
    let policy = Policy::compile_as(stored.kind, stored.object(), &shared.flags.process.policy_options());
    // Other kinds of policy run in spite of some problems. One that deletes gets no such benefit of the doubt.
    let problems: Vec<&Problem> = policy.problems().iter().filter(|problem| problem.is_refused()).collect();
    if !problems.is_empty() {
        return Err(format!("the policy is invalid, and deletes nothing: {}", Problem::join(problems)));
    }
    let exceptions = exceptions(shared, stored).await;
    let exceptions = exceptions.map_err(|error| format!("failed to list PolicyExceptions: {}", Causes(&error)))?;
    let candidates = Candidates::of(stored.kind, stored.object()).map_err(|problem| problem.to_string())?;
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for candidates in &candidates {
        match listings(shared, candidates, &policy.identity().namespace).await {
            Ok(listings) => found.extend(listings),
            Err(cause) => failures.push(format!("failed to find {}: {cause}", candidates.entry)),
        }
    }
    let mode = if stored.is_dry_run() { Mode::DryRun } else { Mode::Delete(stored.propagation()) };
    let policies = PolicySet::new([Arc::new(policy)], exceptions);
    let judge = PolicyJudge::new(shared, &policies, mode);
    let sweep = Sweep::new(shared.process.client(), judge, journal, failures);
    Ok(sweep.run(found, mode, shared.flags.limit, stored.approval()).await)
}

/// Read live, because one that is missed costs an object.
async fn exceptions(shared: &Shared, stored: &Stored) -> kube::Result<Vec<Arc<Exception>>> {
    let (flags, group, mut found) = (&shared.flags.process, stored.kind.group(), Vec::new());
    if stored.is_classic() || !flags.enable_policy_exception {
        return Ok(found);
    }
    let source = Source::new(group, stored.kind.stored_version(), "PolicyException", "policyexceptions");
    let mut pages = source.pages(shared.process.client());
    while let Some(page) = pages.next().await? {
        let counted = page.iter().map(|exception| exception.root()).filter(|exception| {
            flags.exception_ignored(group, exception.text_at(&["metadata", "namespace"])).is_none()
        });
        found.extend(counted.filter_map(Exception::compile).map(Arc::new));
    }
    Ok(found)
}
