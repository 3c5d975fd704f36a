//! A result as it appears in a report.

use std::collections::BTreeMap;

use ephor_api::report::{self as api, PolicyResult, Timestamp};
use ephor_json::Json;

use crate::{Outcome, Policy, RuleResult, SkipReason};

pub(crate) const SCAN_PROCESS: &str = "background scan";

/// What a policy's labels and annotations say about its results.
#[derive(Debug)]
pub(crate) struct Reporting {
    enabled: bool,
    scored: bool,
    created: Option<jiff::Timestamp>,
    category: Box<str>,
    severity: Option<api::Severity>,
}

impl Reporting {
    pub(crate) fn of(policy: Json<'_>) -> Self {
        let annotation = |key| policy.text_at(&["metadata", "annotations", key]);
        Reporting {
            enabled: policy.at(&["metadata", "labels", "reports.kyverno.io/disabled"]).is_none(),
            scored: annotation("policies.kyverno.io/scored") != "false",
            created: policy.text_at(&["metadata", "creationTimestamp"]).parse().ok(),
            category: annotation("policies.kyverno.io/category").into(),
            severity: Json::Str(annotation("policies.kyverno.io/severity")).to_typed().ok(),
        }
    }
}

impl Policy {
    /// False if a label keeps this policy's results out of reports.
    pub fn is_reported(&self) -> bool {
        self.reporting.enabled
    }

    /// When the API server stored it first.
    pub fn created(&self) -> Option<jiff::Timestamp> {
        self.reporting.created
    }

    /// The outcome that a report shows: a violation of an unscored policy is a warning, and so is a withheld change.
    pub fn reported_outcome(&self, result: &RuleResult<'_>) -> api::Outcome {
        match result.outcome {
            Outcome::Pass => api::Outcome::Pass,
            Outcome::Fail if self.reporting.scored => api::Outcome::Fail,
            Outcome::Fail | Outcome::Skip(SkipReason::DryRun) => api::Outcome::Warn,
            Outcome::Error => api::Outcome::Error,
            Outcome::Skip(_) => api::Outcome::Skip,
        }
    }

    /// One of this policy's results as a report entry.
    pub fn report_entry(&self, result: &RuleResult<'_>, now: jiff::Timestamp) -> PolicyResult {
        let outcome = self.reported_outcome(result);
        let mut properties: BTreeMap<String, String> =
            result.properties.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
        let process = if self.background { SCAN_PROCESS } else { "admission review" };
        properties.insert("process".into(), process.into());
        if !result.exceptions.is_empty() {
            let names: Vec<&str> =
                result.exceptions.iter().map(|exception| exception.identity().name.as_str()).collect();
            properties.insert("exceptions".into(), names.join(","));
        }
        let own_message = properties.get("message").or_else(|| properties.get(message_property(outcome)));
        PolicyResult {
            policy: self.identity().key.clone(),
            rule: result.rule.into(),
            result: Some(outcome),
            message: own_message.map_or(&*result.message, String::as_str).into(),
            source: self.kind().report_source().into(),
            category: (*self.reporting.category).into(),
            severity: self.reporting.severity,
            scored: self.reporting.scored,
            properties,
            timestamp: Some(Timestamp { seconds: now.as_second(), nanos: 0 }),
            ..PolicyResult::default()
        }
    }
}

fn message_property(outcome: api::Outcome) -> &'static str {
    match outcome {
        api::Outcome::Pass => "passMessage",
        api::Outcome::Fail => "failMessage",
        api::Outcome::Warn => "warnMessage",
        api::Outcome::Error => "errorMessage",
        api::Outcome::Skip => "skipMessage",
    }
}
