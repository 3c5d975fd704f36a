//! Keeps the webhook configurations in step with the policies, the served kinds, the ConfigMap and the CA.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_policy::{Phase, Policy, PolicySet};
use ephor_runtime::Causes;
use ephor_runtime::settings::Settings;
use ephor_runtime::webhooks::{Configuration, Upkeep};
use tokio::sync::watch;
use tokio::time::sleep;

use super::Leader;
use super::catalog::Catalog;
use super::native::Standings;
use crate::webhooks::{
    Concession, Context, Group, RESOURCE_CONFIGURATIONS, Served, catch_all_webhooks, fixed_configurations, groups_of,
    resource_webhooks,
};

/// API servers learn of a configuration through a watch. This also spaces writes while policies pour in.
const PROPAGATION: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Compiled policies, known by their address, so that each version of a policy is another one.
#[derive(Clone, Default)]
pub(super) struct Versions<T>(HashMap<usize, (Arc<Policy>, T)>);

impl<T> Versions<T> {
    pub(super) fn get(&self, policy: &Arc<Policy>) -> Option<&T> {
        self.0.get(&Arc::as_ptr(policy).addr()).map(|(_, value)| value)
    }

    pub(super) fn insert(&mut self, policy: &Arc<Policy>, value: T) {
        self.0.insert(Arc::as_ptr(policy).addr(), (Arc::clone(policy), value));
    }

    pub(super) fn remove(&mut self, policy: &Arc<Policy>) -> Option<T> {
        self.0.remove(&Arc::as_ptr(policy).addr()).map(|(_, value)| value)
    }
}

/// For each policy, whether the API server sends all that it needs.
pub(super) type Registered = Versions<bool>;

/// `followed` tells which of the `standings` the configurations are known to follow.
pub(super) async fn run(
    mut leader: Leader,
    announcer: watch::Sender<Arc<Registered>>,
    mut standings: watch::Receiver<Arc<Standings>>,
    followed: watch::Sender<Arc<Standings>>,
) -> Infallible {
    let mut upkeep = Upkeep::new(&leader.process, &leader.flags.endpoint, &leader.published);
    leader.settings.listed().await;
    let mut policies = leader.policies.changed().await;
    let (mut concessions, mut last_settings, mut pause) =
        (Versions::default(), leader.settings.current(), Duration::ZERO);
    let mut catalog = Catalog::new(&leader);
    loop {
        catalog.update(&leader, &policies).await;
        let (settings, standing) = (leader.settings.current(), Arc::clone(&standings.borrow_and_update()));
        if std::mem::replace(&mut last_settings, Arc::clone(&settings)) != settings {
            concessions = Versions::default();
        }
        if let Some(bundle) = leader.certificates.bundle() {
            let mut pass = Pass {
                upkeep: &mut upkeep,
                bundle,
                settings: &settings,
                served: &catalog.served,
                standings: &standing,
                written: false,
                failed: false,
            };
            let before = Arc::clone(&announcer.borrow());
            let registered = pass.run(&leader, &policies, &before, &mut concessions).await;
            if pass.written {
                sleep(PROPAGATION).await;
            }
            announcer.send_replace(Arc::new(registered));
            if !pass.failed {
                followed.send_replace(Arc::clone(&standing));
            }
            pause = if pass.failed { (pause * 2).clamp(PROPAGATION, LONGEST_PAUSE) } else { Duration::ZERO };
        }
        tokio::select! {
            changed = leader.policies.changed() => policies = changed,
            () = leader.settings.changed() => {}
            Ok(()) = standings.changed() => {}
            () = catalog.outdated() => {}
            () = leader.published.changed() => {}
            () = leader.certificates.bundle_changed() => {}
            () = sleep(pause), if !pause.is_zero() => {}
        }
    }
}

struct Pass<'a> {
    upkeep: &'a mut Upkeep,
    bundle: String,
    settings: &'a Settings,
    served: &'a Served,
    standings: &'a Standings,
    written: bool,
    failed: bool,
}

impl Pass<'_> {
    async fn run(
        &mut self,
        leader: &Leader,
        policies: &PolicySet,
        before: &Registered,
        concessions: &mut Versions<Concession>,
    ) -> Registered {
        let (identity, flags) = (leader.process.identity(), &leader.flags);
        for configuration in fixed_configurations(identity, self.settings, flags.webhook_timeout) {
            if let Err(error) = self.ensure(&configuration).await {
                self.fail(configuration.name, &error);
            }
        }
        let mut previous = std::mem::take(concessions);
        let mut registered = Registered::default();
        for policy in policies.policies().iter().map(|active| active.policy()) {
            registered.insert(policy, !self.served.unknown_kinds(policy).any(|kind| self.served.may_hide(kind)));
            previous.remove(policy).into_iter().for_each(|concession| concessions.insert(policy, concession));
        }
        let groups = groups_of(policies, |policy| !self.standings.is_handed_over(policy));
        let context =
            Context { own_namespace: &identity.namespace, settings: self.settings, served: self.served, flags };
        for (name, phase) in RESOURCE_CONFIGURATIONS {
            let groups: Vec<&Group<'_>> = groups.iter().filter(|group| group.family.phase == phase).collect();
            let outcome = if flags.auto_update_webhooks {
                self.ensure_resources((name, phase), &groups, context, concessions).await
            } else {
                let wanted = Configuration { name, phase, webhooks: catch_all_webhooks(phase, context) };
                let written = self.upkeep.ensure_once(&wanted, &self.bundle, self.settings).await;
                written.map(|written| self.written |= written)
            };
            let in_place = outcome.map_err(|error| self.fail(name, &error)).is_ok();
            for group in groups {
                let omitted = concession(group, concessions) == Concession::Omitted
                    || !(flags.auto_update_webhooks || group.family.kind.is_classic());
                for (policy, _) in &group.members {
                    if omitted || !(in_place || before.get(policy) == Some(&true)) {
                        registered.insert(policy, false);
                    }
                }
            }
        }
        for policy in policies.policies().iter().map(|active| active.policy()) {
            if self.standings.lags_behind(policy) {
                registered.remove(policy);
            }
        }
        registered
    }

    /// Each refusal costs some webhook a step of [`Concession`], so this ends.
    async fn ensure_resources(
        &mut self,
        (name, phase): (&'static str, Phase),
        groups: &[&Group<'_>],
        context: Context<'_>,
        concessions: &mut Versions<Concession>,
    ) -> kube::Result<()> {
        loop {
            let wanted = groups.iter().map(|group| (*group, concession(group, concessions)));
            let (owners, webhooks): (Vec<_>, Vec<_>) = resource_webhooks(wanted, context).into_iter().unzip();
            let Err(error) = self.ensure(&Configuration { name, phase, webhooks }).await else { return Ok(()) };
            let refused: Vec<_> =
                refused_positions(&error).into_iter().filter_map(|position| owners.get(position)).collect();
            // If a webhook is refused without anything of its policies' in it, the fault is the ConfigMap's, and what the
            // API server has is better than no webhooks.
            let is_broadened = |group: &Group<'_>| concession(group, concessions) == Concession::Broadened;
            if refused.is_empty() || (refused.iter().any(|group| is_broadened(group)) && !blames_only_rules(&error)) {
                return Err(error);
            }
            tracing::warn!(name, error = %Causes(&error), "the API server refused some webhooks; asking for less");
            for group in refused {
                let next = if concession(group, concessions) == Concession::None {
                    Concession::Broadened
                } else {
                    Concession::Omitted
                };
                group.members.iter().for_each(|(policy, _)| concessions.insert(policy, next));
            }
        }
    }

    async fn ensure(&mut self, configuration: &Configuration) -> kube::Result<()> {
        self.written |= self.upkeep.ensure(configuration, &self.bundle, self.settings).await?;
        Ok(())
    }

    fn fail(&mut self, name: &str, error: &kube::Error) {
        tracing::warn!(name, error = %Causes(error), "failed to write a webhook configuration; trying again");
        self.failed = true;
    }
}

/// A group that has a new member is tried afresh.
fn concession(group: &Group<'_>, concessions: &Versions<Concession>) -> Concession {
    let all: Option<Vec<_>> = group.members.iter().map(|(policy, _)| concessions.get(policy).copied()).collect();
    all.and_then(|all| all.first().copied()).unwrap_or_default()
}

/// The fields that the API server found invalid, such as `webhooks[2].matchConditions[0].expression`.
fn refused_fields(error: &kube::Error) -> impl Iterator<Item = &str> {
    let status = if let kube::Error::Api(status) = error { status.is_invalid().then_some(status) } else { None };
    status
        .into_iter()
        .flat_map(|status| &status.details)
        .flat_map(|details| &details.causes)
        .map(|cause| cause.field.as_str())
}

fn refused_positions(error: &kube::Error) -> HashSet<usize> {
    refused_fields(error).filter_map(|field| field.strip_prefix("webhooks[")?.split_once(']')?.0.parse().ok()).collect()
}

fn blames_only_rules(error: &kube::Error) -> bool {
    refused_fields(error).all(|field| field.contains("].rules"))
}
