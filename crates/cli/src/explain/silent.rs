//! The rules that give no result: which of them are worth telling of, and those that were never tried.

use ephor_formats::workload::written_rule;
use ephor_json::Json;
use ephor_lookup::trace::{self, Finding, Reading};
use ephor_policy::Mode;
use ephor_policy::annotations::PAUSED;

use crate::pipeline::Run;

const HOME: &str = "metadata.namespace";

/// Of a rule and its copies for Pod controllers, the first of those that came closest speaks for all.
pub(super) fn speaks_for_its_rule(finding: &Finding, all: &[Finding], untried: &[Finding]) -> bool {
    let closeness = |finding: &&Finding| (finding.matched || finding.result.is_some(), !is_for_others(finding));
    let closest = all.iter().rev().filter(|other| other.field == finding.field).max_by_key(closeness);
    closest.is_some_and(|closest| std::ptr::eq(closest, finding))
        && untried.iter().all(|other| other.rule != written_rule(&finding.rule))
}

pub(super) fn is_for_others(finding: &Finding) -> bool {
    let is_about_kind = |clause: &trace::Clause| {
        clause.field == HOME || clause.readings.iter().any(|reading| reading.expression == "kind")
    };
    !finding.matched && finding.clauses.iter().all(is_about_kind)
}

/// The rules that were not tried, each with the field that says so.
pub(super) fn untried(run: &Run<'_, '_>) -> Vec<Finding> {
    let policy = run.loaded.policy();
    let because = |rule: &str, field: String, readings| {
        let clauses = vec![trace::Clause { field, holds: None, readings }];
        Finding { rule: rule.into(), clauses, ..Finding::default() }
    };
    let (own, home) = (&policy.identity().namespace, run.request.namespace);
    if policy.mode() == Mode::Paused {
        vec![because("", format!("metadata.annotations.{PAUSED}"), Vec::new())]
    } else if !own.is_empty() && (home != own || run.request.resource.is_namespace()) {
        let reading = Reading { expression: HOME.into(), value: Json::Str(home).into(), field: Some(HOME.into()) };
        vec![because("", HOME.into(), vec![reading])]
    } else if run.findings.is_empty() {
        // It is off at admission, and no scan can run it.
        let switch = if policy.kind().is_classic() { "spec.admission" } else { "spec.evaluation" };
        vec![because("", switch.into(), Vec::new())]
    } else if run.loaded.manifest.json().text_at(&["spec", "applyRules"]) == "One" {
        let rules = || policy.named_rules().filter(|(_, stage)| *stage == run.stage).map(|(rule, _)| rule);
        let is_tried = |rule: &str| run.findings.iter().any(|finding| finding.rule == rule);
        let is_settled =
            |rule: &str| run.findings.iter().any(|it| written_rule(&it.rule) == rule && !is_for_others(it));
        let is_cut_off = |written: &&str| rules().any(|rule| written_rule(rule) == *written && !is_tried(rule));
        let cut_off = rules().filter(is_cut_off).filter(|rule| !is_settled(rule));
        cut_off.map(|rule| because(rule, "spec.applyRules".into(), Vec::new())).collect()
    } else {
        Vec::new()
    }
}
