//! From a webhook's path to the policies that it stands for.
//!
//! A replica's snapshot may be a moment ahead of the configuration that the API server calls by, or behind it. Ahead,
//! the replica still knows the paths that it has just left. For any other path it asks the API server which policies
//! exist, and waits until it holds them. So a policy is passed over only if it has been deleted.
//! The paths that classic policies share name none, so there a replica that is behind runs the ones that it knows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ephor_policy::{FailurePolicy, Phase, Policy, PolicyKind, PolicySet, Webhook};
use ephor_runtime::policies::{Policies, source};
use ephor_runtime::{Causes, Process};
use foldhash::{HashMap, HashSet};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::Undecided;
use crate::flags::Flags;
use crate::webhooks::{Family, Selection, groups};

/// How long a path that the snapshot does not have is answered from memory.
const GRACE: Duration = Duration::from_secs(2);
const MOST_STALE: usize = 256;
/// If a listed policy takes longer than this to come, it may have been deleted since, and the list is made again.
const CATCHING_UP: Duration = Duration::from_millis(500);

type Names = Arc<HashSet<Box<str>>>;

/// The policies that a call is for.
pub(super) enum Members {
    Named(PolicyKind, Names),
    /// Classic policies, which no path names.
    Shared {
        phase: Phase,
        failure_policy: Option<FailurePolicy>,
        /// Those with conditions have webhooks of their own.
        only_plain: bool,
        /// The UIDs of those that have just left this webhook for another.
        leavers: Vec<String>,
    },
}

impl Members {
    pub(super) fn include(&self, policy: &Policy) -> bool {
        match self {
            Members::Named(kind, names) => policy.kind() == *kind && names.contains(policy.identity().name.as_str()),
            Members::Shared { phase, failure_policy, only_plain, leavers } => {
                let shares = |webhook: &Webhook| webhook.phase == *phase && !(*only_plain && webhook.fine_grained);
                policy.kind().is_classic()
                    && failure_policy.is_none_or(|wanted| wanted == policy.failure_policy())
                    && policy.webhooks().iter().any(shares)
                    || leavers.contains(&policy.identity().uid)
            }
        }
    }
}

pub(super) struct Routes {
    process: Process,
    follows_policies: bool,
    table: watch::Sender<Table>,
    /// One list at a time, which then serves all who waited for it.
    listing: Mutex<()>,
}

#[derive(Default)]
struct Table {
    policies: Option<Arc<PolicySet>>,
    /// By path and then by namespace, since namespaced policies of one name share a path.
    current: HashMap<String, BTreeMap<String, Names>>,
    /// By path and namespace, with the time at which each is forgotten.
    stale: HashMap<(String, String), (Names, Instant)>,
    /// The policies of the shared validating webhooks, by UID.
    sharers: HashMap<String, FailurePolicy>,
    /// Those that were there a moment ago. A validation that runs twice gives the same verdict; a mutation may not.
    leavers: Vec<(String, FailurePolicy, Instant)>,
}

impl Routes {
    pub(super) fn start(process: &Process, flags: &Flags, mut policies: Policies) -> Arc<Self> {
        let routes = Arc::new(Routes {
            process: process.clone(),
            follows_policies: flags.auto_update_webhooks,
            table: watch::Sender::default(),
            listing: Mutex::default(),
        });
        let (table, mut gate) = (routes.table.clone(), Some(process.gate("routes")));
        tokio::spawn(async move {
            loop {
                let next = Table::of(policies.changed().await);
                table.send_modify(|table| table.advance(next, Instant::now()));
                drop(gate.take());
            }
        });
        routes
    }

    pub(super) async fn find(
        &self,
        family: &Family,
        selection: Selection<'_>,
        path: &str,
        namespace: &str,
        deadline: Instant,
    ) -> Result<(Arc<PolicySet>, Members), Undecided> {
        if let Selection::Shared(wanted) = selection {
            let table = self.table.borrow();
            let policies = table.policies.clone().ok_or(Undecided::NotLoaded("the policies"))?;
            return Ok((policies, table.shared(family.phase, wanted, self.follows_policies)));
        }
        let named = |(policies, names)| (policies, Members::Named(family.kind, names));
        let namespace = if family.kind.is_namespaced() { namespace } else { "" };
        if let Some(found) = self.table.borrow().find(path, namespace) {
            return Ok(named(found));
        }
        let resolving = Box::pin(timeout_at(deadline, self.resolve(family.kind, selection, path, namespace)));
        resolving.await.unwrap_or(Err(Undecided::NotLoaded("the policies of this webhook"))).map(named)
    }

    async fn resolve(
        &self,
        kind: PolicyKind,
        selection: Selection<'_>,
        path: &str,
        namespace: &str,
    ) -> Result<(Arc<PolicySet>, Names), Undecided> {
        let (_turn, mut tables) = (self.listing.lock().await, self.table.subscribe());
        loop {
            if let Some(found) = self.table.borrow().find(path, namespace) {
                return Ok(found);
            }
            let names = source(kind).within(namespace).names(self.process.client()).await;
            let names = names.map_err(|error| Undecided::Listing(Causes(&error).to_string()))?;
            // For a digest that means all of the kind. One that runs twice still gives the right verdict.
            let members: Names =
                Arc::new(names.into_iter().filter(|name| selection.may_include(name)).map(Into::into).collect());
            let holding = tables.wait_for(|table| table.holds(kind, namespace, &members));
            let held =
                timeout(CATCHING_UP, holding).await.ok().and_then(Result::ok).and_then(|table| table.policies.clone());
            if let Some(policies) = held {
                self.table.send_modify(|table| {
                    table.remember((path.into(), namespace.into()), Arc::clone(&members), Instant::now())
                });
                return Ok((policies, members));
            }
        }
    }
}

impl Table {
    fn of(policies: Arc<PolicySet>) -> Self {
        let mut table = Table::default();
        for group in groups(&policies) {
            if group.is_shared_classic() {
                let members = group.members.iter().filter(|_| group.family.phase == Phase::Validating);
                table
                    .sharers
                    .extend(members.map(|(policy, _)| (policy.identity().uid.clone(), policy.failure_policy())));
                continue;
            }
            let members = Arc::new(group.names().map(Into::into).collect());
            table.current.entry(group.path()).or_default().insert(group.namespace.into(), members);
        }
        Table { policies: Some(policies), ..table }
    }

    fn advance(&mut self, next: Table, now: Instant) {
        self.policies = next.policies;
        let before = std::mem::replace(&mut self.sharers, next.sharers);
        let left = before.into_iter().filter(|(uid, was)| self.sharers.get(uid) != Some(was));
        self.leavers.retain(|(_, _, until)| *until > now);
        self.leavers.extend(left.map(|(uid, was)| (uid, was, now + GRACE)));
        self.leavers.truncate(MOST_STALE);
        for (path, namespaces) in std::mem::replace(&mut self.current, next.current) {
            for (namespace, members) in namespaces {
                if !self.current.get(&path).is_some_and(|current| current.contains_key(&namespace)) {
                    self.remember((path.clone(), namespace), members, now);
                }
            }
        }
    }

    fn remember(&mut self, key: (String, String), members: Names, now: Instant) {
        self.stale.retain(|_, (_, until)| *until > now);
        if self.stale.len() < MOST_STALE {
            self.stale.insert(key, (members, now + GRACE));
        }
    }

    fn find(&self, path: &str, namespace: &str) -> Option<(Arc<PolicySet>, Names)> {
        let stale = || self.stale.get(&(path.into(), namespace.into())).filter(|(_, until)| *until > Instant::now());
        let members =
            self.current.get(path).and_then(|namespaces| namespaces.get(namespace)).or_else(|| Some(&stale()?.0))?;
        Some((self.policies.clone()?, Arc::clone(members)))
    }

    fn shared(&self, phase: Phase, failure_policy: Option<FailurePolicy>, follows_policies: bool) -> Members {
        let left_here = |(_, was, until): &&(String, FailurePolicy, Instant)| {
            phase == Phase::Validating && Some(*was) == failure_policy && *until > Instant::now()
        };
        let leavers = self.leavers.iter().filter(left_here).map(|(uid, ..)| uid.clone()).collect();
        Members::Shared { phase, failure_policy, only_plain: follows_policies && failure_policy.is_some(), leavers }
    }

    fn holds(&self, kind: PolicyKind, namespace: &str, members: &Names) -> bool {
        self.policies.as_ref().is_some_and(|policies| {
            let all = policies.policies().iter().map(|active| active.policy());
            let here = all.filter(|policy| policy.kind() == kind && policy.identity().namespace == namespace);
            here.filter(|policy| members.contains(policy.identity().name.as_str())).count() == members.len()
        })
    }
}

#[cfg(test)]
mod tests {
    use ephor_policy::Options;

    use super::*;

    #[test]
    fn a_classic_policy_that_changes_its_webhook_still_runs_in_the_old_one_for_a_moment() {
        let compile = |failure_policy: &str| {
            let text = format!(
                "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: a, uid: a}}, spec: {{\
                 failurePolicy: {failure_policy}, rules: [{{name: r, match: {{resources: {{kinds: [Secret]}}}}, validate: {{deny: {{}}}}}}]}}}}"
            );
            let object = ephor_formats::yaml::first_document(&text).unwrap();
            Arc::new(Policy::compile(object.root(), &Options::default()).unwrap())
        };
        let table = |policy: &Arc<Policy>| Table::of(Arc::new(PolicySet::new([Arc::clone(policy)], [])));
        let (before, after) = (compile("Fail"), compile("Ignore"));
        for (ago, in_old) in [(Duration::ZERO, true), (GRACE, false)] {
            let mut routes = table(&before);
            routes.advance(table(&after), Instant::now() - ago);
            let runs = |failure_policy| routes.shared(Phase::Validating, Some(failure_policy), true).include(&after);
            assert_eq!([FailurePolicy::Fail, FailurePolicy::Ignore].map(runs), [in_old, true]);
        }
    }
}
