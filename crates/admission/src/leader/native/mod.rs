//! Hands policies over to the API server, as ValidatingAdmissionPolicies and MutatingAdmissionPolicies, and takes them
//! back.
//!
//! One of the two always enforces a policy. Its webhook goes only once the API server has had time to load the native
//! policy, and the native policy goes only once the webhook is back.

mod objects;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_json::{Document, Json};
use ephor_policy::{ActivePolicy, Mode, Policy, PolicyKind, PolicySet, Translation};
use ephor_runtime::Causes;
use ephor_runtime::events::{Event, Reason, Reference};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

pub(crate) use self::objects::NativeApis;
use self::objects::{Failure, Written};
use super::Leader;
use super::catalog::Catalog;
use super::registration::Registered;

/// An API server compiles its admission policies once a second.
const LOADING: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Who enforces a policy that asks to be handed over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Both do, until the API server has surely loaded it.
    Loading,
    ApiServer,
    /// The reason is for the policy's status.
    Webhook(String),
}

/// By UID, with the version of the policy for which it was found.
#[derive(Default)]
pub(super) struct Standings(HashMap<String, (Arc<Policy>, Standing)>);

impl Standings {
    /// What the last leader left in the policies' status.
    pub(super) fn inherited(leader: &Leader) -> Self {
        let handed_over = leader.policies.stored().into_iter().filter(|stored| {
            let status = Document::parse(&stored.status).unwrap_or_default();
            let status = status.root().get("validatingadmissionpolicy").unwrap_or(status.root());
            status.get("generated") == Some(Json::Bool(true))
        });
        Standings(handed_over.map(|it| (it.policy.identity().uid.clone(), (it.policy, Standing::ApiServer))).collect())
    }

    pub(super) fn of(&self, policy: &Policy) -> Option<&Standing> {
        self.0.get(&policy.identity().uid).map(|(_, standing)| standing)
    }

    pub(super) fn is_handed_over(&self, policy: &Policy) -> bool {
        self.of(policy) == Some(&Standing::ApiServer)
    }

    /// Whether the API server still enforces an earlier version of this policy.
    pub(super) fn lags_behind(&self, policy: &Arc<Policy>) -> bool {
        let entry = self.0.get(&policy.identity().uid);
        entry.is_some_and(|(version, standing)| *standing == Standing::ApiServer && !Arc::ptr_eq(version, policy))
    }

    fn equals(&self, other: &Self) -> bool {
        let is_in_other = |(uid, (version, standing)): (&String, &(Arc<Policy>, Standing))| {
            other.0.get(uid).is_some_and(|its| Arc::ptr_eq(&its.0, version) && its.1 == *standing)
        };
        self.0.len() == other.0.len() && self.0.iter().all(is_in_other)
    }
}

/// What the other tasks of the leader have made of the standings.
pub(super) struct Webhooks {
    /// The standings that the webhook configurations follow.
    pub(super) follow: watch::Receiver<Arc<Standings>>,
    pub(super) registered: watch::Receiver<Arc<Registered>>,
}

/// What one term remembers.
struct Handover {
    leader: Leader,
    catalog: Catalog,
    /// By UID: when the API server will have loaded the latest write.
    loaded_at: HashMap<String, Instant>,
    /// By UID: what the API server has refused, which is not offered again.
    refused: HashMap<String, (Translation, String)>,
    /// A call of this pass failed, perhaps only for now.
    failed: bool,
}

pub(super) async fn run(
    mut leader: Leader,
    publisher: watch::Sender<Arc<Standings>>,
    mut webhooks: Webhooks,
) -> Infallible {
    let mut policies = leader.policies.changed().await;
    let (catalog, loaded_at, refused) = (Catalog::new(&leader), HashMap::new(), HashMap::new());
    let mut handover = Handover { leader: leader.clone(), catalog, loaded_at, refused, failed: false };
    let (mut pause, mut changes, mut has_looked) = (Duration::ZERO, leader.native.changes(), false);
    loop {
        handover.failed = false;
        // What an earlier term left may have to go, even if no policy asks for anything.
        has_looked = has_looked || handover.look_for_leftovers().await;
        let before = Arc::clone(&publisher.borrow());
        let standings = handover.offer_all(&policies, &before).await;
        if !standings.equals(&before) {
            publisher.send_replace(Arc::new(standings));
        }
        let standings = Arc::clone(&publisher.borrow());
        let registered = Arc::clone(&webhooks.registered.borrow());
        if Arc::ptr_eq(&standings, &webhooks.follow.borrow_and_update()) {
            handover.take_back(&policies, &standings, &registered).await;
        }

        let now = Instant::now();
        pause = if handover.failed { (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE) } else { Duration::ZERO };
        let retry = now + if pause.is_zero() { leader.flags.process.resync_period } else { pause };
        let next = handover.loaded_at.values().copied().fold(retry, Instant::min);
        let has_classic = standings.0.values().any(|(policy, _)| policy.kind().is_classic());
        tokio::select! {
            changed = leader.policies.changed() => policies = changed,
            Ok(()) = webhooks.follow.changed() => {}
            Ok(()) = changes.changed() => {}
            () = handover.catalog.outdated(), if has_classic => {}
            () = sleep_until(next) => {}
        }
    }
}

impl Handover {
    /// Whether that could be found out.
    async fn look_for_leftovers(&mut self) -> bool {
        for kind in PolicyKind::NATIVE {
            match self.leader.native.connect(&self.leader, kind).await {
                Err(Failure::NotServed)
                    if kind == PolicyKind::MutatingAdmissionPolicy
                        && self.leader.flags.generate_mutating_admission_policy =>
                {
                    tracing::warn!(
                        "--generateMutatingAdmissionPolicy is set, but the cluster does not serve that kind"
                    );
                }
                Err(Failure::Call(error)) if !matches!(&error, kube::Error::Api(status) if status.code == 403) => {
                    self.fail(kind.plural(), &error);
                }
                _ => {}
            }
        }
        !self.failed
    }

    async fn offer_all(&mut self, policies: &PolicySet, before: &Standings) -> Standings {
        let asking: Vec<_> = policies.policies().iter().filter(|it| it.policy().native_target().is_some()).collect();
        if asking.iter().any(|active| active.policy().kind().is_classic()) {
            self.catalog.update(&self.leader, policies).await;
        }
        let mut standings = Standings::default();
        for active in asking {
            let (policy, uid) = (active.policy(), &active.policy().identity().uid);
            let Some((kind, name)) = policy.native_target() else { continue };
            let offered = self.offer(active, kind, &name).await;
            let earlier = before.0.get(uid).filter(|(_, standing)| *standing == Standing::ApiServer);
            let is_new = earlier.is_none() && before.of(policy) != Some(&Standing::Loading);
            if offered.as_ref().is_ok_and(|written| is_new || *written != Written::Nothing) {
                self.loaded_at.insert(uid.clone(), Instant::now() + LOADING);
            }
            if offered.is_err() || self.loaded_at.get(uid).is_some_and(|time| *time <= Instant::now()) {
                self.loaded_at.remove(uid);
            }
            let entry = match (offered, earlier) {
                (Err(reason), _) => {
                    (Arc::clone(policy), Standing::Webhook(format!("skip generating {}: {reason}.", kind.name())))
                }
                (Ok(_), _) if !self.loaded_at.contains_key(uid) => (Arc::clone(policy), Standing::ApiServer),
                (Ok(Written::Nothing | Written::Update), Some(earlier)) => earlier.clone(),
                (Ok(_), _) => (Arc::clone(policy), Standing::Loading),
            };
            if entry.1 == Standing::ApiServer && earlier.is_none() {
                self.tell(policy, kind, &name);
            }
            standings.0.insert(uid.clone(), entry);
        }
        self.loaded_at.retain(|uid, _| standings.0.contains_key(uid));
        self.refused.retain(|uid, _| standings.0.contains_key(uid));
        standings
    }

    /// The error is the reason why the webhook stays.
    async fn offer(&mut self, active: &ActivePolicy, kind: PolicyKind, name: &str) -> Result<Written, String> {
        let (policy, uid) = (active.policy(), &active.policy().identity().uid);
        if kind == PolicyKind::ValidatingAdmissionPolicy && !self.leader.flags.generate_validating_admission_policy {
            return Err("--generateValidatingAdmissionPolicy is off".into());
        }
        let translation = active.translate(&|kind| self.catalog.served.plurals(kind))?;
        if let Some((_, reason)) = self.refused.get(uid).filter(|(refused, _)| *refused == translation) {
            return Err(reason.clone());
        }
        let written = match self.leader.native.connect(&self.leader, kind).await {
            Ok(api) => api.ensure(policy, name, &translation).await,
            Err(failure) => Err(failure),
        };
        written.map_err(|failure| {
            let reason = failure.to_string();
            match failure {
                Failure::Refused(_) => drop(self.refused.insert(uid.clone(), (translation, reason.clone()))),
                Failure::Call(error) => self.fail(name, &error),
                Failure::NotServed | Failure::Taken(_) => {}
            }
            reason
        })
    }

    /// Deletes what no policy wants, unless its policy has yet to get a webhook.
    async fn take_back(&mut self, policies: &PolicySet, standings: &Standings, registered: &Registered) {
        let is_needed = |policy: &&Arc<Policy>| match standings.of(policy) {
            Some(Standing::Loading | Standing::ApiServer) => true,
            // The write that failed may go through the next time.
            Some(Standing::Webhook(_)) if self.failed && policy.mode() == Mode::Active => true,
            _ => registered.get(policy).is_none_or(|ready| !ready && self.leader.flags.auto_update_webhooks),
        };
        let all = policies.policies().iter().map(|active| active.policy());
        let needed: HashSet<&str> = all.filter(is_needed).map(|policy| policy.identity().uid.as_str()).collect();
        if let Err(error) = self.leader.native.remove_all_but(&needed).await {
            self.fail("an outdated one", &error);
        }
    }

    fn tell(&self, policy: &Policy, kind: PolicyKind, name: &str) {
        let what = if kind == PolicyKind::MutatingAdmissionPolicy { "mutating" } else { "validating" };
        for object in [name.to_owned(), format!("binding {name}-binding")] {
            let note = format!(
                "successfully generated {what} admission policy {object} from policy {}",
                policy.identity().name
            );
            let (regarding, reason) = (Reference::to_policy(policy), Reason::Applied);
            self.leader.events.emit(Event { regarding, related: None, reason, action: "Resource Generated", note });
        }
    }

    fn fail(&mut self, name: &str, error: &kube::Error) {
        tracing::warn!(name, error = %Causes(error), "failed to keep a native admission policy; trying again");
        self.failed = true;
    }
}
