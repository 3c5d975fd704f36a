//! The examples do what their README says.

use anyhow::{Result, ensure};
use ephor_e2e::{Objects, Story, eventually, example, text};
use serde_json::Value;

fn wait_for_result(cluster: &Objects, pod: &Value, policy: &str, result: &str) -> Result<()> {
    eventually(&format!("a report of {result}"), || {
        let report = cluster.report_on(pod)?;
        ensure!(
            [text(&report, "/results/0/policy"), text(&report, "/results/0/result")] == [policy, result],
            "{report}"
        );
        Ok(())
    })
}

#[test]
fn a_deny_policy_refuses_a_bad_pod_and_says_why() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    cluster.install(&example("pinned-images/policy.yaml")?)?;

    let namespace = cluster.scratch_namespace()?;
    let message = namespace.create(&example("pinned-images/bad.yaml")?)?.assert_denied_by("pinned-images")?;
    assert!(message.ends_with("pin nginx:latest to a version"), "{message}");
    namespace.create(&example("pinned-images/good.yaml")?)?.assert_accepted()?;
    Ok(())
}

#[test]
fn an_audit_policy_admits_a_bad_pod_and_reports_it_until_it_is_mended() -> Result<()> {
    let cluster = Story::begin()?;
    let _controllers = (cluster.admission(&[])?, cluster.reports(&[])?);
    let namespace = cluster.scratch_namespace()?;
    let older = namespace.create(&example("team-label/good.yaml")?)?.assert_accepted()?;
    cluster.install(&example("team-label/policy.yaml")?)?;

    let stray = namespace.create(&example("team-label/bad.yaml")?)?.assert_accepted()?;
    wait_for_result(&cluster, &older, "team-label", "pass")?;
    wait_for_result(&cluster, &stray, "team-label", "fail")?;

    namespace.patch("Pod", "stray", "metadata: {labels: {team: shop}}")?.assert_accepted()?;
    wait_for_result(&cluster, &stray, "team-label", "pass")
}

#[test]
fn an_exception_exempts_only_the_pod_that_it_names() -> Result<()> {
    let cluster = Story::begin()?;
    let _controllers = (cluster.admission(&[])?, cluster.reports(&[])?);
    let namespace = cluster.scratch_namespace()?;
    let (monitor, other) = (example("exception/good.yaml")?, example("exception/bad.yaml")?);
    cluster.install(&example("exception/policy.yaml")?)?;
    namespace.create(&monitor)?.assert_denied_by("no-host-network")?;

    namespace.apply(&example("exception/exception.yaml")?)?;
    let monitor = eventually("the exception to count", || namespace.create(&monitor)?.assert_accepted())?;
    namespace.create(&other)?.assert_denied_by("no-host-network")?;
    wait_for_result(&cluster, &monitor, "no-host-network", "skip")
}
