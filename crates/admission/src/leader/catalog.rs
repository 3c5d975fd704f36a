//! Decides when discovery is read again for the kinds that classic policies name.

use std::time::Duration;

use ephor_policy::{Policy, PolicySet};
use ephor_runtime::Causes;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Leader;
use super::registration::Versions;
use crate::webhooks::Served;

/// A CRD often comes a moment after its policy, and without `--crdWatcher` nothing else tells of it.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Policies that come together share one reading, unless one names an unknown kind.
const SHARED_FOR: Duration = Duration::from_secs(5);

pub(super) struct Catalog {
    pub(super) served: Served,
    definitions: watch::Receiver<()>,
    /// `None` while there is no classic policy.
    due: Option<Instant>,
    pause: Duration,
    seen: Versions<()>,
}

impl Catalog {
    pub(super) fn new(leader: &Leader) -> Self {
        let (definitions, seen) = (leader.discovery.changes(), Versions::default());
        Catalog { served: Served::default(), definitions, due: None, pause: Duration::ZERO, seen }
    }

    pub(super) async fn update(&mut self, leader: &Leader, policies: &PolicySet) {
        let all = policies.policies().iter().map(|active| active.policy());
        let classic: Vec<_> = all.filter(|policy| policy.kind().is_classic()).collect();
        let seen = std::mem::take(&mut self.seen);
        classic.iter().for_each(|policy| self.seen.insert(policy, ()));
        if classic.is_empty() {
            self.due = None;
            return;
        } else if classic.iter().any(|policy| seen.get(policy).is_none()) {
            self.pause = Duration::ZERO;
        } else if self.due.is_some_and(|due| Instant::now() < due) {
            return;
        }
        let is_complete = |served: &Served| {
            let is_known = |policy: &Policy| served.unknown_kinds(policy).next().is_none();
            classic.iter().all(|policy| is_known(policy))
        };
        let mut outcome = self.served.refresh(&leader.discovery, SHARED_FOR).await;
        if outcome.is_ok() && !is_complete(&self.served) {
            outcome = self.served.refresh(&leader.discovery, FIRST_PAUSE / 2).await;
        }
        self.pause = match outcome
            .inspect_err(|error| tracing::warn!(error = %Causes(error), "failed to list the API groups"))
        {
            Ok(()) if is_complete(&self.served) => leader.flags.process.resync_period,
            _ => (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE),
        };
        self.due = Some(Instant::now() + self.pause);
    }

    /// Ends when [`Catalog::update`] would read again.
    pub(super) async fn outdated(&mut self) {
        let Some(due) = self.due else { return std::future::pending().await };
        tokio::select! {
            Ok(()) = self.definitions.changed() => self.due = Some(Instant::now()),
            () = sleep_until(due) => {}
        }
    }
}
