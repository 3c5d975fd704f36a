//! Events, reports and metrics.

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Story, eventually, text};
use serde_json::json;

use super::*;

#[test]
fn repeated_denials_make_one_event_and_are_all_counted() -> Result<()> {
    let cluster = Story::begin()?;
    let admission = cluster.admission(&[])?;
    let namespace = cluster.scratch_namespace()?;
    enforce_team(&cluster)?;
    namespace.dry_run(UNLABELLED)?.assert_denied_by("require-team")?;
    for _ in 0..5 {
        namespace.create(UNLABELLED)?.assert_denied_by("require-team")?;
    }
    let event = eventually("a series", || {
        let mut events = cluster.list(EVENT)?;
        events.retain(|event| event["related"]["namespace"] == *namespace.namespace);
        ensure!(events.len() == 1 && events[0]["series"]["count"] == 5, "{events:?}");
        Ok(events.remove(0))
    })?;
    let note = format!(
        "ConfigMap {}/unlabelled: fail (blocked); CEL expression validation failed at index 0",
        namespace.namespace
    );
    let fields =
        ["/regarding/name", "/reason", "/action", "/reportingController", "/note"].map(|field| text(&event, field));
    assert_eq!(fields, ["require-team", "PolicyViolation", "Resource Blocked", "kyverno-admission", &note]);

    let metrics = admission.metrics()?;
    for (name, label) in [
        ("kyverno_admission_requests_total", r#"request_allowed="false""#),
        ("kyverno_validating_policy_results_total", r#"result="fail""#),
    ] {
        let mut lines = metrics.lines().filter(|line| line.starts_with(name) && line.contains(&namespace.namespace));
        let line = lines.find(|line| line.contains(label)).context(name)?;
        assert!(line.ends_with("} 6"), "{line}");
    }
    // The chart's ConfigMap drops this label from the histograms.
    let histogram = metrics.lines().find(|line| line.starts_with("kyverno_admission_review_duration_seconds_bucket"));
    assert!(!histogram.unwrap().contains("resource_namespace"));
    Ok(())
}

#[test]
fn only_results_that_no_scan_repeats_are_reported_and_a_dry_run_changes_nothing() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let namespace = cluster.scratch_namespace()?;
    grant(&cluster, "create", "serviceaccounts")?;
    let account = "{'metadata': dyn({'name': object.metadata.name})}";
    let create = format!("has(resource.Post('v1', 'serviceaccounts', object.metadata.namespace, {account}).metadata)");
    cluster.install(&policy("scanned", &create, json!({})))?;
    cluster.install(&require_team(
        json!({"validationActions": ["Audit"], "evaluation": {"background": {"enabled": false}}}),
    ))?;

    eventually("the right to create", || {
        namespace.dry_run(&UNLABELLED.replace("unlabelled", "dry"))?.assert_accepted()
    })?;
    let stored = namespace.create(UNLABELLED)?.assert_accepted()?;
    // Both are written in order, so whatever the dry run made would be here by now.
    let (reports, events) = eventually("a report and an event", || {
        let (reports, events) = (namespace.list("EphemeralReport")?, namespace.list(EVENT)?);
        ensure!(!reports.is_empty() && !events.is_empty());
        Ok((reports, events))
    })?;
    assert_eq!((reports.len(), events.len()), (1, 1));
    assert_eq!(
        (text(&events[0], "/regarding/name"), &reports[0]["spec"]["owner"]["uid"]),
        ("unlabelled", &stored["metadata"]["uid"])
    );
    let results = &reports[0]["spec"]["results"];
    assert_eq!(
        (text(results, "/0/policy"), text(results, "/0/result"), results[1].is_null()),
        ("require-team", "fail", true)
    );
    assert!(namespace.get("ServiceAccount", "unlabelled").is_ok() && namespace.get("ServiceAccount", "dry").is_err());
    Ok(())
}
