//! The flags that choose what is reported, and where.

use super::admitted::ephemeral;
use super::*;

#[test]
fn without_background_scans_only_what_was_written_under_the_policy_is_reported() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let old = audited(&namespace, "old", "large")?;
    // Kubernetes keeps whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    cluster.apply(&policy("small", "configmaps", SMALL, ""))?;
    let (passing, failing) = (audited(&namespace, "passing", "small")?, audited(&namespace, "failing", "large")?);

    for flag in ["--backgroundScan=false", "--policyReports=false"] {
        let mut reports = cluster.reports(&[flag, "--allowedResults=fail"])?;
        reported(&cluster, &failing, "small=fail")?;
        // A new report shows that this replica leads, and has been through the list.
        reported(&cluster, &audited(&namespace, &format!("a{}", flag.len()), "large")?, "small=fail")?;
        backlog(&reports, "lists", 0)?;
        backlog(&reports, "objects", 0)?;
        reported(&cluster, &passing, "")?;
        reported(&cluster, &old, "")?;
        reports.stop()?;
    }
    Ok(())
}

#[test]
fn a_switch_to_openreports_keeps_what_only_admission_knew() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    cluster.apply(&policy("small", "configmaps", SMALL, ""))?;
    cluster.apply(&policy("admitted", "configmaps", "true", NO_SCANS))?;
    let object = audited(&namespace, "a", "large")?;
    let uid = text(&object, "/metadata/uid");
    ephemeral(&namespace, "a", uid, "pass")?;
    let mut reports = cluster.reports(&[])?;
    reported(&cluster, &object, "admitted=pass small=fail")?;
    backlog(&reports, "ephemeral", 0)?;
    ephemeral(&namespace, "refused", uid, "pass")?;
    backlog(&reports, "ephemeral", 1)?;
    reports.stop()?;

    let _reports = cluster.reports(&["--openreportsEnabled"])?;
    reported(&cluster, &object, "")?;
    eventually("the report to move", || {
        let report = namespace.get("Report", uid)?;
        ensure!(report["summary"] == json!({"pass": 1, "fail": 1, "warn": 0, "error": 0, "skip": 0}), "{report}");
        Ok(())
    })
}

#[test]
fn filters_rule_types_and_the_interval_are_heeded() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let unwatched = "size(resource.List('v1', 'limitranges', object.metadata.namespace).items) > 0";
    cluster.apply(&policy("limited", "configmaps", unwatched, ""))?;
    let label = r#"mutations: [{patchType: JSONPatch, jsonPatch: {expression:
        "[JSONPatch{op: 'add', path: '/data/a', value: 'b'}]"}}]"#;
    let mutating = policy("mutating", "configmaps", "true", label).replace("ValidatingPolicy", "MutatingPolicy");
    cluster.apply(&Vec::from_iter(mutating.lines().filter(|line| !line.starts_with("  validation"))).join("\n"))?;
    let (object, filtered) =
        (audited(&namespace, "a", "small")?, audited(&cluster.in_namespace("kube-public"), "a", "small")?);
    let mut reports = cluster.reports(&[])?;
    reported(&cluster, &filtered, "limited=fail mutating=fail")?;
    reports.stop()?;

    let flags = ["--skipResourceFilters=false", "--enableReporting=validate", "--backgroundScanInterval=1s"];
    let _reports = cluster.reports(&[&flags[..], &["--backgroundScanWorkers=1", "--aggregationWorkers=1"]].concat())?;
    reported(&cluster, &filtered, "")?;
    reported(&cluster, &object, "limited=fail")?;
    namespace.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: []}}")?;
    reported(&cluster, &object, "limited=pass").map(drop)
}

#[test]
fn a_huge_message_is_cut_and_hides_no_other_result() -> Result<()> {
    let cluster = Story::begin()?;
    let quoting = |name| {
        policy(name, "configmaps", "false", "")
            .replace("message: broken", "messageExpression: string(object.data.size)")
    };
    cluster.apply(&["a", "b", "c"].map(quoting).join("---"))?;
    let object = audited(&cluster.scratch_namespace()?, "a", &"x".repeat(900_000))?;
    let _reports = cluster.reports(&[])?;
    let report = reported(&cluster, &object, "a=fail b=fail c=fail")?;
    assert_eq!(text(&report, "/results/0/message").len(), 32 << 10);
    Ok(())
}

#[test]
fn a_list_that_takes_too_long_postpones_its_objects_and_all_get_reports() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    cluster.apply(&policy("small", "configmaps", SMALL, ""))?;
    (0..80).try_for_each(|number| audited(&namespace, &format!("a{number}"), "large").map(drop))?;
    let slow = ["--clientRateLimitQPS=50", "--clientRateLimitBurst=1", "--backgroundScanWorkers=1"];
    let reports = cluster.reports(&[&slow[..], &["--backgroundScanInterval=200ms"]].concat())?;
    eventually("more waiting objects than an inbox holds", || {
        let (metrics, series) = (reports.metrics()?, "ephor_reports_backlog{queue=\"objects\"} ");
        ensure!(metrics.lines().find_map(|line| line.strip_prefix(series)?.parse::<u32>().ok()) > Some(20));
        Ok(())
    })?;
    eventually("every report", || {
        ensure!(namespace.list("PolicyReport")?.len() == 80);
        Ok(())
    })
}
