//! Exceptions that exempt less than their authors meant them to.

use anyhow::Result;
use ephor_formats::glob;
use ephor_formats::workload::{RULE_PREFIXES, WORKLOADS, rule_name, written_rule};
use ephor_json::Json;
use ephor_policy::annotations::EXPIRES;
use ephor_policy::{KindPattern, Policy};

use super::policies::refuse;
use super::report::{Findings, Severity, some_of};
use super::survey::Survey;
use super::tree::{items, texts, title};

const UNMATCHED: (Severity, &str) = (Severity::Warning, "exception-unmatched");
const AUTOGEN: &str = "exception-misses-autogen";
pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    let (install, policies) = (survey.install()?, survey.policies()?.map(|(_, it)| it).collect::<Vec<_>>());
    for (object, exception) in survey.exceptions()? {
        let (title, group) = (title(object), object.text_at(&["apiVersion"]).split('/').next().unwrap_or_default());
        let ignored = install.flags.exception_ignored(group, &exception.identity().namespace);
        if let Some(why) = ignored.filter(|_| install.engine.is_some()) {
            let mend =
                "set features.policyExceptions.enabled and .namespace in the chart, or move it to that namespace";
            found.add((Severity::Warning, "exception-ignored"), &title, format!("it exempts nothing: {why}"), mend);
        }
        if !install.is_kyverno() {
            refuse("exception-invalid", "admission would refuse it", &title, exception.problems(), found);
            if let Some(notice) = exception.notice(survey.now) {
                let mend = format!("mend what it exempts and delete it, or set a later {EXPIRES} or spec.expiresAt");
                found.add((Severity::Warning, "exception-expiry"), &title, notice, mend);
            }
        }
        for reference in items(object, &["spec", "policyRefs"]) {
            let (kind, name) = (reference.text_at(&["kind"]), reference.text_at(&["name"]));
            let is_it =
                |it: &&Policy| !it.kind().is_classic() && it.kind().name() == kind && it.identity().name == name;
            if !policies.iter().any(is_it) {
                let problem = format!("it names the {kind} {name}, which is no policy of policies.kyverno.io here");
                found.add(UNMATCHED, &title, problem, "correct spec.policyRefs, or delete the exception");
            }
        }
        for key in items(object, &["spec", "exceptions"]).map(|entry| entry.text_at(&["policyName"])) {
            match policies.iter().find(|it| it.kind().is_classic() && it.identity().key == key) {
                Some(policy) => check_rules(object, policy, found),
                None => {
                    let mend = "correct policyName, which for a Policy is <namespace>/<name>, or delete the exception";
                    found.add(UNMATCHED, &title, format!("it names the policy {key}, which does not exist"), mend);
                }
            }
        }
    }
    Ok(())
}

/// The `resources` of each filter in a classic exception's `match`.
pub(super) fn filters(exception: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let filters = items(exception, &["spec", "match", "any"]).chain(items(exception, &["spec", "match", "all"]));
    filters.filter_map(|filter| filter.get("resources"))
}

/// The globs with which a classic exception names this policy's rules.
pub(super) fn rule_names<'a>(exception: Json<'a>, policy: &Policy) -> Vec<&'a str> {
    let entries =
        items(exception, &["spec", "exceptions"]).filter(|it| it.text_at(&["policyName"]) == policy.identity().key);
    entries.flat_map(|entry| texts(entry, &["ruleNames"])).collect()
}

/// The kinds that the form of a rule with this prefix is for.
fn kinds_of(prefix: &str) -> Vec<&'static str> {
    let workloads = WORKLOADS.iter().filter(|it| it.layout.rule_prefix == prefix).map(|it| it.kind);
    workloads.chain(prefix.is_empty().then_some("Pod")).collect()
}

fn check_rules(exception: Json<'_>, policy: &Policy, found: &mut Findings) {
    let (title, key, globs) = (title(exception), &policy.identity().key, rule_names(exception, policy));
    let rules: Vec<&str> = policy.named_rules().map(|(name, _)| name).collect();
    for stray in globs.iter().filter(|pattern| !rules.iter().any(|rule| glob::matches(pattern, rule))) {
        let mend = format!("correct ruleNames; the rules are {}", some_of(&rules));
        found.add(UNMATCHED, &title, format!("{stray:?} names no rule of the policy {key}"), mend);
    }
    let kinds: Vec<KindPattern> =
        filters(exception).flat_map(|it| texts(it, &["kinds"])).map(KindPattern::parse).collect();
    let selects = |kind: &&str| kinds.is_empty() || kinds.iter().any(|pattern| pattern.kind.matches(kind));
    let is_named = |rule: &str| globs.iter().any(|pattern| glob::matches(pattern, rule));
    for rule in rules.iter().filter(|rule| written_rule(rule) == **rule) {
        let form = |prefix| Some((*rules.iter().find(|own| **own == rule_name(prefix, rule))?, kinds_of(prefix)));
        let (named, missed): (Vec<_>, Vec<_>) =
            RULE_PREFIXES.into_iter().filter_map(form).partition(|(name, _)| is_named(name));
        if named.is_empty() || missed.is_empty() {
            continue;
        }
        let meant: Vec<&str> =
            missed.iter().filter(|(_, kinds)| kinds.iter().any(selects)).map(|(name, _)| *name).collect();
        if !meant.is_empty() {
            let problem = format!("it selects kinds that {key} judges by {}, and does not name that", some_of(&meant));
            found.add((Severity::Warning, AUTOGEN), &title, problem, format!("add {} to ruleNames", some_of(&meant)));
        } else if named.iter().all(|(name, _)| name == rule) {
            let problem = format!("it exempts Pods from {key}/{rule}, but not the controllers that make them");
            let mend = format!(
                "unless it is for bare Pods, add {} to ruleNames and their kinds to match",
                some_of(missed.iter().map(|it| it.0))
            );
            found.add((Severity::Note, AUTOGEN), &title, problem, mend);
        }
    }
}
