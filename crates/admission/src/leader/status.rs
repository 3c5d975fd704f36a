//! Policy status, written only when it changes. A policy is ready only once the API server sends what it matches.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_formats::text::cut;
use ephor_json::{Document, Json};
use ephor_policy::{Mode, Policy, Problem, Severity};
use ephor_runtime::Causes;
use ephor_runtime::background::Bulletin;
use ephor_runtime::deletion::WITHIN_LIMIT;
use ephor_runtime::policies::{Stored, digest, source};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::PostParams;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::Leader;
use super::native::{Standing, Standings};
use super::permissions::Permissions;
use super::registration::{Registered, Versions};

/// A missing permission is often granted a moment after the policy is applied, so it is asked for again soon.
const FIRST_RECHECK: Duration = Duration::from_secs(1);
const LATEST_RECHECK: Duration = Duration::from_secs(60);
const BURST: Duration = Duration::from_millis(20);
const LONGEST_MESSAGE: usize = 8192;
const REPORTING: &str = "RBACPermissionsGranted";

#[derive(Clone, Debug, PartialEq)]
struct Condition {
    kind: &'static str,
    holds: bool,
    message: String,
}

/// What is known of one version of a policy.
struct Tracked {
    missing: Vec<String>,
    standing: Option<Standing>,
    recheck_at: Instant,
    pause: Duration,
    /// The conditions that were last found or made true, and the resource versions before and after.
    settled: Option<(Vec<Condition>, [Arc<str>; 2])>,
}

impl Default for Tracked {
    fn default() -> Self {
        Tracked {
            missing: Vec::new(),
            standing: None,
            recheck_at: Instant::now(),
            pause: Duration::ZERO,
            settled: None,
        }
    }
}

pub(super) async fn run(
    mut leader: Leader,
    mut announcements: watch::Receiver<Arc<Registered>>,
    standings: watch::Receiver<Arc<Standings>>,
) -> Infallible {
    let mut permissions = Permissions::new(&leader);
    let mut tracked = Versions::<Tracked>::default();
    loop {
        let registered = Arc::clone(&announcements.borrow_and_update());
        let standings = Arc::clone(&standings.borrow());
        let (mut previous, mut next_pass) =
            (std::mem::take(&mut tracked), Instant::now() + leader.flags.process.resync_period);
        for stored in leader.policies.stored() {
            let Some(is_registered) = registered.get(&stored.policy) else { continue };
            let mut state = previous.remove(&stored.policy).unwrap_or_default();
            let standing = standings.of(&stored.policy).cloned();
            if state.standing != standing {
                (state.standing, state.settled, state.pause) = (standing, None, Duration::ZERO);
            }
            if let Err(error) = state.update(&leader, &mut permissions, &stored, *is_registered).await {
                // A policy that has changed or gone comes round again through the watch.
                if !matches!(&error, kube::Error::Api(status) if status.is_conflict() || status.is_not_found()) {
                    tracing::warn!(policy = stored.policy.identity().key, error = %Causes(&error), "failed to update a status");
                    state.back_off();
                }
            }
            next_pass = next_pass.min(state.recheck_at);
            tracked.insert(&stored.policy, state);
        }
        drop((previous, registered));
        tokio::select! {
            Ok(()) = announcements.changed() => {}
            () = leader.bulletin.changed() => {}
            () = leader.policies.stored_changed() => sleep(BURST).await,
            () = sleep_until(next_pass.max(Instant::now() + FIRST_RECHECK)) => {}
        }
    }
}

impl Tracked {
    async fn update(
        &mut self,
        leader: &Leader,
        permissions: &mut Permissions,
        stored: &Stored,
        registered: bool,
    ) -> kube::Result<()> {
        if self.recheck_at <= Instant::now() {
            self.missing = permissions.missing(&stored.policy).await?;
            match self.missing.is_empty() {
                true => self.recheck_at = Instant::now() + leader.flags.process.resync_period,
                false => self.back_off(),
            }
        } else if self.settled.is_none() && !self.pause.is_zero() {
            return Ok(());
        }
        let mut conditions = conditions(&stored.policy, registered, &self.missing);
        conditions.extend(mode_condition(&stored.policy));
        let identity = stored.policy.identity();
        let key = Bulletin::key(stored.policy.kind().name(), &identity.namespace, &identity.name);
        let hold = leader.bulletin.read(|all| all.values().find_map(|bulletin| bulletin.held.get(&key).cloned()));
        conditions.extend(hold.map(|message| Condition { kind: WITHIN_LIMIT, holds: false, message }));
        let version = &stored.resource_version;
        if self.settled.as_ref().is_some_and(|(settled, versions)| *settled == conditions && versions.contains(version))
        {
            return Ok(());
        }
        let written = match changed_status(stored, &conditions, self.standing.as_ref()) {
            Some(status) => write(leader, stored, status).await?,
            None => Arc::clone(version),
        };
        self.settled = Some((conditions, [Arc::clone(version), written]));
        Ok(())
    }

    fn back_off(&mut self) {
        self.pause = (self.pause * 2).clamp(FIRST_RECHECK, LATEST_RECHECK);
        self.recheck_at = Instant::now() + self.pause;
    }
}

fn conditions(policy: &Policy, registered: bool, missing: &[String]) -> Vec<Condition> {
    let condition = |kind, holds, message: &str| Condition { kind, holds, message: message.into() };
    let faults: Vec<&Problem> =
        policy.problems().iter().filter(|problem| problem.severity == Severity::Fault).collect();
    let faults = (!faults.is_empty()).then(|| Problem::join(faults));
    if policy.kind().is_classic() {
        return vec![match faults {
            Some(faults) => condition("Ready", false, &format!("Not Ready: {faults}")),
            None => condition("Ready", registered, if registered { "Ready" } else { "Not Ready" }),
        }];
    }
    let webhook = match registered {
        true => condition("WebhookConfigured", true, "Webhook configured."),
        false => condition("WebhookConfigured", false, "Policy is not configured in the webhook."),
    };
    let reporting = match missing {
        [] => "Policy is ready for reporting.".into(),
        missing => format!("Policy is not ready for reporting, missing permissions: {}.", missing.join("; ")),
    };
    let broken = faults.map(|faults| condition("Compiled", false, &faults));
    let reporting = condition(REPORTING, missing.is_empty(), &reporting);
    [policy.runs_at_admission().then_some(webhook), Some(reporting), broken].into_iter().flatten().collect()
}

fn mode_condition(policy: &Policy) -> Option<Condition> {
    let (kind, message) = match policy.mode() {
        Mode::Active => return None,
        Mode::DryRun => ("DryRun", "Policy reports what it would change or generate, and writes nothing."),
        Mode::Paused => ("Paused", "Policy matches nothing until it is resumed."),
    };
    Some(Condition { kind, holds: true, message: message.into() })
}

/// The status that these conditions make, unless the policy has it already.
fn changed_status(stored: &Stored, conditions: &[Condition], standing: Option<&Standing>) -> Option<Value> {
    let current = Document::parse(&stored.status).unwrap_or_default();
    let (policy, root) = (&stored.policy, current.root());
    let known =
        root.get("conditionStatus").unwrap_or(root).get("conditions").and_then(Json::as_array).unwrap_or_default();
    let spell = |Condition { kind, holds, message }: &Condition| {
        let (status, reason) = if *holds { ("True", "Succeeded") } else { ("False", "Failed") };
        let same = known.iter().find(|known| known.text_at(&["type"]) == *kind && known.text_at(&["status"]) == status);
        let since = same
            .and_then(|same| same.get("lastTransitionTime"))
            .map_or_else(|| json!(Time(jiff::Timestamp::now())), |time| json!(time));
        json!({
            "type": kind, "status": status, "reason": reason, "lastTransitionTime": since,
            "message": cut(message, LONGEST_MESSAGE), "observedGeneration": stored.generation,
        })
    };
    // A policy that asks for no scans does its job without the reports controller, and pipelines wait for `ready`.
    let ready = conditions
        .iter()
        .all(|it| it.holds || it.kind == WITHIN_LIMIT || it.kind == REPORTING && !policy.runs_in_background());
    let conditions: Vec<Value> = conditions.iter().map(spell).collect();
    let generated = standing == Some(&Standing::ApiServer);
    let message = if let Some(Standing::Webhook(reason)) = standing { reason.as_str() } else { "" };
    let mut status = if policy.kind().is_classic() {
        let native = json!({"generated": generated, "message": message});
        let count = policy.rule_count().cloned().unwrap_or_default();
        json!({"conditions": conditions, "rulecount": count, "validatingadmissionpolicy": native})
    } else {
        json!({"conditionStatus": {"ready": ready, "message": message, "conditions": conditions}, "generated": generated})
    };
    if policy.kind().verifies_images() {
        status.as_object_mut()?.remove("generated");
    }
    let autogen = policy.autogen_status();
    let same_autogen = Document::encode(&autogen).is_ok_and(|autogen| digest(autogen.root()) == stored.autogen_digest);
    if same_autogen && json!(current) == status {
        return None;
    }
    status.as_object_mut()?.insert("autogen".into(), autogen);
    Some(status)
}

/// Gives the new resource version.
async fn write(leader: &Leader, stored: &Stored, status: Value) -> kube::Result<Arc<str>> {
    let identity = stored.policy.identity();
    let source = source(stored.policy.kind()).within(&identity.namespace);
    let mut object = source.new_object(&identity.name).data(json!({"status": status}));
    object.metadata.resource_version = Some(stored.resource_version.to_string());
    let written =
        source.api(leader.process.client()).replace_status(&identity.name, &PostParams::default(), &object).await?;
    Ok(written.metadata.resource_version.unwrap_or_default().into())
}
