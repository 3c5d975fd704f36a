//! Finds all that a run would delete, and only then deletes it.
//!
//! An object is deleted only in the version that was judged, and only on a recent verdict. One that cannot be judged
//! stays, and does not keep the others from their turn.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ephor_api::cel::DeletionPropagation;
use ephor_json::{Document, Json};
use ephor_runtime::Causes;
use ephor_runtime::deletion::{Deletion, Hold, Judged, Limit};
use ephor_runtime::discovery::Resource;
use ephor_runtime::watch::Source;
use kube::Client;
use tokio::time::Instant;

use super::run::Outcome;

/// What a verdict rests on, such as a Pod that uses a claim, can change without the object changing.
const VERDICT_LIFE: Duration = Duration::from_secs(10);
const MOST_VERDICTS: usize = 3;

pub(super) trait Judge {
    /// Whether the object is to be deleted, or why that cannot be told.
    async fn dooms(&mut self, resource: &Resource, object: Json<'_>) -> Result<bool, String>;
}

/// Is told what became of each object.
pub(super) trait Witness {
    fn deleted(&self, object: &Judged);
    fn failed(&self, object: &Judged, cause: &str);
    fn rehearsed(&self, doomed: &[Judged], hold: Option<&Hold>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    DryRun,
    Delete(Option<DeletionPropagation>),
}

/// An empty namespace or name means all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Listing {
    pub(super) resource: Arc<Resource>,
    pub(super) namespace: String,
    pub(super) name: String,
}

pub(super) struct Sweep<'a, J, W> {
    client: &'a Client,
    judge: J,
    witness: &'a W,
    verdict_life: Duration,
    first_failure: Option<String>,
    failures: usize,
}

/// One object as it now is. This takes only the right to list, which is all that a cleanup policy is checked for.
pub(super) async fn read(client: &Client, source: Source, name: &str) -> kube::Result<Option<Document>> {
    Ok(source.named(name).pages(client).next().await?.and_then(|mut page| page.pop()))
}

impl<'a, J: Judge, W: Witness> Sweep<'a, J, W> {
    /// `failures` are those that the run has had already.
    pub(super) fn new(client: &'a Client, judge: J, witness: &'a W, failures: Vec<String>) -> Self {
        let (first_failure, failures) = (failures.first().cloned(), failures.len());
        Sweep { client, judge, witness, verdict_life: VERDICT_LIFE, first_failure, failures }
    }

    pub(super) async fn run(mut self, listings: Vec<Listing>, mode: Mode, limit: Limit, approval: &str) -> Outcome {
        let (started, mut listed, mut doomed) = (Instant::now(), HashSet::new(), Vec::new());
        for listing in listings {
            if listed.insert(listing.clone())
                && let Err(error) = self.find(&listing, &mut doomed).await
            {
                self.fail(format!("failed to list {}: {}", listing.resource.plural, Causes(&error)));
            }
        }
        let mut seen = HashSet::new();
        doomed.retain(|object: &Judged| seen.insert(object.uid.clone()));
        drop(seen);
        match (mode, limit.check(&mut doomed, approval)) {
            (Mode::DryRun, allowed) => self.witness.rehearsed(&doomed, allowed.err().as_ref()),
            (Mode::Delete(_), Err(hold)) => return Outcome::Held(hold),
            (Mode::Delete(propagation), Ok(())) => {
                for object in doomed {
                    let is_fresh = started.elapsed() < self.verdict_life;
                    if let Err(cause) = self.delete(object.clone(), is_fresh, propagation).await {
                        self.fail_on(&object, &cause);
                    }
                }
            }
        }
        match (self.first_failure, self.failures) {
            (None, _) => Outcome::Done,
            (Some(only), 1) => Outcome::Failed(only),
            (Some(first), count) => Outcome::Failed(format!("{count} errors, the first of which is: {first}")),
        }
    }

    async fn find(&mut self, listing: &Listing, doomed: &mut Vec<Judged>) -> kube::Result<()> {
        let Listing { resource, namespace, name } = listing;
        let source = resource.source().within(namespace);
        let mut pages = if name.is_empty() { source } else { source.named(name) }.pages(self.client);
        while let Some(page) = pages.next().await? {
            for object in page {
                match self.verdict(resource, object.root()).await {
                    Ok(verdict) => doomed.extend(verdict),
                    Err(cause) => self.fail_on(&Judged::of(resource, object.root()), &cause),
                }
            }
        }
        Ok(())
    }

    async fn delete(
        &mut self,
        mut object: Judged,
        mut is_fresh: bool,
        propagation: Option<DeletionPropagation>,
    ) -> Result<(), String> {
        let explain = |error: kube::Error| Causes(&error).to_string();
        for _ in 0..MOST_VERDICTS {
            if !is_fresh {
                let source = object.resource.source().within(&object.namespace);
                let live = read(self.client, source, &object.name).await.map_err(explain)?;
                // One that has only the name in common was not counted against the limit.
                let same = live.filter(|live| live.root().text_at(&["metadata", "uid"]) == &*object.uid);
                let Some(live) = same else { return Ok(()) };
                let Some(again) = self.verdict(&object.resource, live.root()).await? else { return Ok(()) };
                object = again;
            }
            match object.delete(self.client, propagation).await.map_err(explain)? {
                Deletion::Done => {
                    self.witness.deleted(&object);
                    return Ok(());
                }
                Deletion::AlreadyGone => return Ok(()),
                Deletion::Changed => is_fresh = false,
            }
        }
        Err("it changed each time between being judged and being deleted".into())
    }

    async fn verdict(&mut self, resource: &Arc<Resource>, object: Json<'_>) -> Result<Option<Judged>, String> {
        let is_going = !object.text_at(&["metadata", "deletionTimestamp"]).is_empty();
        Ok((!is_going && self.judge.dooms(resource, object).await?).then(|| Judged::of(resource, object)))
    }

    fn fail_on(&mut self, object: &Judged, cause: &str) {
        self.witness.failed(object, cause);
        self.fail(format!("{object}: {cause}"));
    }

    fn fail(&mut self, cause: String) {
        self.first_failure.get_or_insert(cause);
        self.failures += 1;
    }
}

#[cfg(test)]
mod tests;
