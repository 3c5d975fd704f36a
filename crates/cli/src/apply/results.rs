//! The results of `ephor apply` as text, as a table, or as reports.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use ephor_api::report::{Outcome, PolicyResult, Summary};
use ephor_policy::Stage;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use serde::Serialize;
use serde_json::{Value, json};

use super::flags::{Format, ResultFlags};
use super::{Judged, every_result};
use crate::input::policies::{Family, Invalid};
use crate::pipeline::Verdict;
use crate::table::{Layout, Row};
use crate::{terminal, yaml};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    kind: &'a str,
    api_version: &'a str,
    metadata: Value,
    source: &'a str,
    summary: Summary,
    results: Vec<PolicyResult>,
}

pub(super) fn invalid_policies(invalid: &[Invalid], is_document: bool, out: &mut impl Write) -> Result<()> {
    if invalid.is_empty() {
        return Ok(());
    }
    let rule = "-".repeat(70);
    let lines: String =
        invalid.iter().zip(1..).map(|(one, number)| format!("{number}. {}: {}\n", one.name, one.error)).collect();
    let text = format!("{rule}\nPolicies Skipped:\n{lines}{rule}");
    if is_document {
        terminal::complain(text);
        return Ok(());
    }
    Ok(writeln!(out, "{text}")?)
}

pub(super) fn text(judged: &[Judged<'_>], flags: &ResultFlags, summary: Summary, out: &mut impl Write) -> Result<()> {
    for one in judged {
        one.verdicts.iter().try_for_each(|verdict| explain(one, verdict, flags, out))?;
    }
    let Summary { pass, fail, warn, error, skip } = summary;
    Ok(writeln!(out, "\npass: {pass}, fail: {fail}, warn: {warn}, error: {error}, skip: {skip} ")?)
}

fn explain(one: &Judged<'_>, verdict: &Verdict<'_>, flags: &ResultFlags, out: &mut impl Write) -> Result<()> {
    let subject = || format!("policy {} -> resource {}", verdict.loaded.policy().identity().name, one.label());
    // A message may quote a resource, which must not steer the terminal.
    let shown = |message: &str| message.replace(|c: char| c.is_control() && c != '\n', " ");
    let mut failed = Vec::new();
    for result in &verdict.results {
        match (result.outcome, verdict.stage) {
            (ephor_policy::Outcome::Fail, _) => failed.push(result),
            (ephor_policy::Outcome::Skip(_), Stage::Mutate) => writeln!(out, "\nskipped mutate {}", subject())?,
            _ if verdict.is_shortfall(result) => {
                terminal::complain(format_args!("Warning: generate {}: {}", subject(), shown(&result.message)));
            }
            (ephor_policy::Outcome::Error, stage) => {
                let action = match stage {
                    Stage::Mutate | Stage::MutateExisting => "mutate",
                    Stage::VerifyImages | Stage::Validate => "validate",
                    Stage::Generate => "generate",
                    Stage::Delete => "delete",
                };
                writeln!(out, "\nerror while applying {action} {}\nerror: {}", subject(), shown(&result.message))?;
            }
            _ => {}
        }
    }
    if !failed.is_empty() {
        let audited = failed.iter().all(|result| flags.is_audit_warning(verdict, result));
        writeln!(out, "{} failed{}:", subject(), if audited { " as audit warning" } else { "" })?;
        for (result, number) in failed.into_iter().zip(1..) {
            let message = if result.message.is_empty() { "validation failed" } else { &result.message };
            writeln!(out, "{number} - {} {}", result.rule, shown(message))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

pub(super) fn table(judged: &[Judged<'_>], flags: &ResultFlags, out: &mut impl Write) -> Result<()> {
    let rows = every_result(judged).zip(1..).map(|((one, verdict, result), id)| Row {
        id,
        policy: verdict.loaded.policy().identity().key.clone(),
        rule: if verdict.loaded.family == Family::Classic { result.rule.into() } else { String::new() },
        resource: one.label(),
        result: match flags.outcome(verdict, result) {
            Outcome::Pass => "Pass",
            Outcome::Fail => "Fail",
            Outcome::Warn => "Warn",
            Outcome::Error => "Error",
            Outcome::Skip => "Skip",
        },
        reason: String::new(),
        message: result.message.to_string(),
    });
    let layout = Layout { messages: flags.detailed_results, colour: !flags.remove_color && terminal::has_colour() };
    Ok(layout.table(out, &rows.collect::<Vec<_>>())?)
}

/// One report for all policies without a namespace, then one for each policy that has one.
pub(super) fn reports(judged: &[Judged<'_>], flags: &ResultFlags, now: Timestamp, out: &mut impl Write) -> Result<()> {
    let mut reports = BTreeMap::<Option<(&str, &str)>, Vec<PolicyResult>>::new();
    for (one, verdict, result) in every_result(judged) {
        let (policy, key) = (verdict.loaded.policy(), one.key());
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let reference = ObjectReference {
            api_version: given(key.api_version),
            kind: given(key.kind),
            namespace: given(key.namespace),
            name: given(key.name),
            uid: given(one.resource.root().text_at(&["metadata", "uid"])),
            ..ObjectReference::default()
        };
        let (outcome, resources) = (Some(flags.outcome(verdict, result)), vec![reference]);
        let entry = PolicyResult { result: outcome, resources, ..policy.report_entry(result, now) };
        reports.entry(policy.identity().key.split_once('/')).or_default().push(entry);
    }
    for (number, (owner, results)) in reports.into_iter().enumerate() {
        let (kind, metadata) = match owner {
            None => ("ClusterReport", json!({"name": "merged"})),
            Some((namespace, name)) => ("PolicyReport", json!({"name": name, "namespace": namespace})),
        };
        let summary = Summary::of(&results);
        let report = Report { kind, api_version: "openreports.io/v1alpha1", metadata, source: "", summary, results };
        let text =
            if flags.output_format == Format::Json { serde_json::to_string(&report)? } else { yaml::text(&report)? };
        writeln!(out, "{}{text}", if number > 0 || owner.is_some() { "---\n" } else { "" })?;
    }
    Ok(())
}
