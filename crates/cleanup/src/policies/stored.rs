//! A policy as the API server holds it: what it asks for, when it is due, and its status after a run.

use ephor_api::cel::DeletionPropagation;
use ephor_formats::text::cut;
use ephor_json::{Document, Json};
use ephor_policy::annotations::RECONCILE;
use ephor_policy::annotations::{DRY_RUN, PAUSED};
use ephor_policy::rerun_token;
use ephor_policy::{Mode, PolicyKind, Schedule};
use ephor_runtime::deletion::{APPROVAL, WITHIN_LIMIT};
use ephor_runtime::policies::digest;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::run::Outcome;

/// Its message is the value of [`RECONCILE`] that has been acted on.
const RECONCILED: &str = "Reconciled";
const SUCCEEDED: &str = "LastRunSucceeded";
const LONGEST_MESSAGE: usize = 4096;

pub(super) struct Stored {
    pub(super) kind: PolicyKind,
    object: Document,
}

/// A digest of all that decides what a policy deletes, and when.
pub(super) fn instructions(object: Json<'_>) -> u64 {
    let annotation = |key| object.at(&["metadata", "annotations", key]);
    let parts = [DRY_RUN, PAUSED, RECONCILE, APPROVAL].map(annotation).into_iter();
    let parts = parts.chain([object.at(&["metadata", "uid"]), object.get("spec")]);
    digest(Json::Array(&parts.map(Option::unwrap_or_default).collect::<Vec<_>>()))
}

impl Stored {
    pub(super) fn new(kind: PolicyKind, object: Document) -> Self {
        Stored { kind, object }
    }

    pub(super) fn object(&self) -> Json<'_> {
        self.object.root()
    }

    pub(super) fn metadata(&self, field: &str) -> &str {
        self.object().text_at(&["metadata", field])
    }

    pub(super) fn is_classic(&self) -> bool {
        self.kind.is_cleanup_policy()
    }

    /// Only `false` turns it off, so that a typing error deletes nothing.
    pub(super) fn is_dry_run(&self) -> bool {
        Mode::of(self.object()) == Mode::DryRun
    }

    pub(super) fn approval(&self) -> &str {
        self.object().text_at(&["metadata", "annotations", APPROVAL])
    }

    pub(super) fn propagation(&self) -> Option<DeletionPropagation> {
        self.object().at(&["spec", "deletionPropagationPolicy"])?.to_typed().ok()
    }

    /// When the next run is due, which may be long ago. Runs that were missed make one.
    pub(super) fn due(&self) -> Option<Timestamp> {
        // A policy that is waiting for its finalizers has been told to stop.
        if !self.metadata("deletionTimestamp").is_empty() || Mode::of(self.object()) == Mode::Paused {
            return None;
        }
        let handled = self.condition(RECONCILED).map_or("", |condition| condition.text_at(&["message"]));
        match self.schedule() {
            Some(schedule) if self.reconcile_value().is_empty() || self.reconcile_value() == handled => {
                let last = self.object().text_at(&["status", "lastExecutionTime"]).parse().ok();
                schedule.after(last.into_iter().chain(self.metadata("creationTimestamp").parse().ok()).max()?)
            }
            // Without a schedule the run does nothing but say so.
            _ => Some(Timestamp::UNIX_EPOCH),
        }
    }

    pub(super) fn scheduled_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.schedule()?.after(time)
    }

    /// The status once `ran`, this policy or an earlier version of it, has run. `None` if that is what it has.
    pub(super) fn status_after(&self, ran: &Stored, started: Timestamp, outcome: &Outcome) -> Option<Value> {
        let condition = |kind: &str, holds: bool, message: &str| {
            let (status, reason) = if holds { ("True", "Succeeded") } else { ("False", "Failed") };
            let since = self.condition(kind).and_then(|known| known.get("lastTransitionTime"));
            let since = since.map_or_else(|| json!(Time(started)), |time| json!(time));
            json!({"type": kind, "status": status, "reason": reason, "message": cut(message, LONGEST_MESSAGE), "lastTransitionTime": since})
        };
        let kept = || self.condition(RECONCILED).map(|known| json!(known));
        let last = self.object().at(&["status", "lastExecutionTime"]).map(|time| json!(time));
        let (last, reconciled, trouble) = match outcome {
            Outcome::Done => {
                let value = Some(ran.reconcile_value()).filter(|value| !value.is_empty());
                (Some(json!(Time(started))), value.map(|value| condition(RECONCILED, true, value)), None)
            }
            Outcome::Held(hold) => (last, kept(), Some(condition(WITHIN_LIMIT, false, &hold.to_string()))),
            Outcome::Failed(cause) => (last, kept(), Some(condition(SUCCEEDED, false, cause))),
        };
        let ready = trouble.is_none();
        let conditions: Vec<Value> = reconciled.into_iter().chain(trouble).collect();
        let conditions = (!conditions.is_empty()).then(|| match self.is_classic() {
            true => ("conditions", json!(conditions)),
            false => ("conditionStatus", json!({"ready": ready, "message": "", "conditions": conditions})),
        });
        let status: Value = conditions.into_iter().chain(last.map(|time| ("lastExecutionTime", time))).collect();
        (status != json!(self.object().get("status"))).then_some(status)
    }

    fn schedule(&self) -> Option<Schedule> {
        Schedule::parse(self.object().text_at(&["spec", "schedule"])).ok()
    }

    fn reconcile_value(&self) -> &str {
        cut(rerun_token(self.object()), LONGEST_MESSAGE)
    }

    fn condition(&self, kind: &str) -> Option<Json<'_>> {
        let status = self.object().get("status")?;
        let conditions = status.get("conditionStatus").unwrap_or(status).get("conditions")?.as_array()?;
        conditions.iter().copied().find(|condition| condition.text_at(&["type"]) == kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KINDS: [PolicyKind; 2] = [PolicyKind::ClusterCleanupPolicy, PolicyKind::DeletingPolicy];

    fn at(time: &str) -> Timestamp {
        format!("2026-01-01T{time}Z").parse().unwrap()
    }

    /// An hourly policy that was created at 08:30.
    fn policy(kind: PolicyKind, annotations: Value, status: Value) -> Stored {
        let metadata = json!({"creationTimestamp": at("08:30:00"), "annotations": annotations});
        let object = json!({"metadata": metadata, "spec": {"schedule": "0 * * * *"}, "status": status});
        Stored::new(kind, Document::encode(&object).unwrap())
    }

    /// The policy as a new process would read it after this run.
    fn after(before: &Stored, started: &str, outcome: &Outcome) -> Stored {
        let annotations = json!(before.object().at(&["metadata", "annotations"]));
        policy(before.kind, annotations, before.status_after(before, at(started), outcome).unwrap())
    }

    #[test]
    fn a_run_is_due_until_it_is_recorded_and_never_again() {
        for kind in KINDS {
            let new = policy(kind, json!({}), Value::Null);
            assert_eq!(new.due(), Some(at("09:00:00")));
            let failure = Outcome::Failed("no".into());
            let failed = after(&new, "09:00:00", &failure);
            assert_eq!(failed.due(), Some(at("09:00:00")));
            assert_eq!(failed.status_after(&failed, at("09:00:02"), &failure), None);
            let done = after(&failed, "09:00:00.9", &Outcome::Done);
            assert_eq!(done.due(), Some(at("10:00:00")));
            assert_eq!(json!(done.object().get("status")), json!({"lastExecutionTime": "2026-01-01T09:00:00Z"}));
            assert_eq!(after(&done, "14:10:00", &Outcome::Done).due(), Some(at("15:00:00")));
        }
    }

    #[test]
    fn a_policy_restored_with_an_old_status_waits_for_its_schedule() {
        let restored = policy(KINDS[0], json!({}), json!({"lastExecutionTime": "2020-01-01T00:00:00Z"}));
        assert_eq!(restored.due(), Some(at("09:00:00")));
    }

    #[test]
    fn each_reconcile_value_makes_one_run() {
        for kind in KINDS {
            let asked = policy(kind, json!({RECONCILE: "a"}), Value::Null);
            let failed = after(&asked, "08:40:00", &Outcome::Failed("no".into()));
            assert_eq!([asked.due(), failed.due()], [Some(Timestamp::UNIX_EPOCH); 2]);
            assert_eq!(after(&failed, "08:41:00", &Outcome::Done).due(), Some(at("09:00:00")));
            // A value that came during the run still has its own.
            let meanwhile = policy(kind, json!({RECONCILE: "b"}), Value::Null);
            let status = meanwhile.status_after(&asked, at("08:40:00"), &Outcome::Done).unwrap();
            assert_eq!(policy(kind, json!({RECONCILE: "b"}), status).due(), Some(Timestamp::UNIX_EPOCH));
        }
    }

    #[test]
    fn a_paused_policy_is_never_due() {
        for kind in KINDS {
            assert_eq!(policy(kind, json!({PAUSED: "true", RECONCILE: "a"}), Value::Null).due(), None);
            assert_eq!(policy(kind, json!({PAUSED: "false"}), Value::Null).due(), Some(at("09:00:00")));
        }
    }

    #[test]
    fn only_false_turns_a_dry_run_off() {
        let is_dry = |annotations| policy(KINDS[0], annotations, Value::Null).is_dry_run();
        assert!(["true", "", "ture"].into_iter().all(|value| is_dry(json!({DRY_RUN: value}))));
        assert!(!is_dry(json!({DRY_RUN: "false"})) && !is_dry(json!({})));
    }
}
