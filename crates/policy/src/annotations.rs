//! The annotations that steer policies and exceptions.

use ephor_json::Json;
use jiff::Timestamp;

use crate::{Problem, Severity};

pub const PAUSED: &str = "ephor.dev/paused";
pub const DRY_RUN: &str = "ephor.dev/dry-run";
pub const EXPIRES: &str = "ephor.dev/expires";
/// A new value runs rules again.
pub const RECONCILE: &str = "kyverno.io/reconcile";
/// Releases deletions that are held.
pub const APPROVAL: &str = "ephor.dev/approve-deletions";

/// How far a policy acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Active,
    /// Its rules only say what they would change, generate or delete. It validates as usual.
    DryRun,
    /// It matches nothing.
    Paused,
}

impl Mode {
    /// A stored value that cannot be read errs towards safety: the policy validates, and writes nothing.
    pub fn of(policy: Json<'_>) -> Self {
        match (value(policy, PAUSED), value(policy, DRY_RUN)) {
            (Some(Json::Str("true")), _) => Mode::Paused,
            (_, None | Some(Json::Str("false"))) => Mode::Active,
            _ => Mode::DryRun,
        }
    }
}

pub(crate) fn check_policy(policy: Json<'_>) -> Vec<Problem> {
    let is_switch = |text: &str| ["true", "false"].contains(&text);
    let is_approval = |text: &str| {
        text.is_empty() || text.trim().split_once('/').is_some_and(|(count, _)| count.parse::<usize>().is_ok())
    };
    let refusal = |key, is_valid: fn(&str) -> bool, detail| {
        let wrong = value(policy, key).filter(|value| !value.as_str().is_some_and(is_valid))?;
        Some(invalid(Severity::Refusal, key, wrong, detail))
    };
    let refusals = [
        refusal(PAUSED, is_switch, r#"must be "true" or "false""#),
        refusal(DRY_RUN, is_switch, r#"must be "true" or "false""#),
        refusal(APPROVAL, is_approval, "must be <count>/<uid>, as the policy's status gives it"),
        refusal(EXPIRES, |_| false, "only a PolicyException can expire"),
    ];
    refusals.into_iter().flatten().collect()
}

pub(crate) fn check_exception(exception: Json<'_>) -> Vec<Problem> {
    let refusal = |key| {
        let detail = format!("it is for policies; an exception ends by {EXPIRES}");
        Some(invalid(Severity::Refusal, key, value(exception, key)?, &detail))
    };
    [PAUSED, DRY_RUN].into_iter().filter_map(refusal).collect()
}

pub(crate) fn expiry(exception: Json<'_>) -> Result<Option<Timestamp>, Problem> {
    let detail = r#"must be an RFC 3339 time, such as "2030-01-31T18:00:00Z""#;
    let read = |value: Json<'_>| {
        value
            .as_str()
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| invalid(Severity::Fault, EXPIRES, value, detail))
    };
    value(exception, EXPIRES).map(read).transpose()
}

/// Whether this write has set or changed the annotation that a problem is about.
pub(crate) fn has_caused(problem: &Problem, object: Json<'_>, stored: Json<'_>) -> bool {
    let is_cause = |key| problem.field == field(key) && value(object, key) != value(stored, key);
    [PAUSED, DRY_RUN, EXPIRES, APPROVAL].into_iter().any(is_cause)
}

pub(crate) fn field(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

fn value<'a>(object: Json<'a>, key: &str) -> Option<Json<'a>> {
    object.at(&["metadata", "annotations", key])
}

fn invalid(severity: Severity, key: &str, value: Json<'_>, detail: &str) -> Problem {
    Problem::new(severity, field(key), format!("Invalid value: {value}: {detail}"))
}
