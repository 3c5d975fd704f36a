//! Results that only admission can know.

use super::*;

/// Writes what admission would for a result of the policy `admitted` on a ConfigMap.
pub(super) fn ephemeral(namespace: &Objects, name: &str, uid: &str, result: &str) -> Result<Value> {
    ephemeral_on("ConfigMap", namespace, name, uid, result)
}

fn ephemeral_on(kind: &str, namespace: &Objects, name: &str, uid: &str, result: &str) -> Result<Value> {
    let report = json!({
        "apiVersion": "reports.kyverno.io/v1", "kind": "EphemeralReport", "metadata": {"generateName": "request-"},
        "spec": {
            "owner": {"apiVersion": "v1", "kind": kind, "name": name, "uid": uid},
            "results": [{"policy": "admitted", "result": result, "source": "KyvernoValidatingPolicy"}],
        },
    });
    namespace.create(&report.to_string())?.assert_accepted()
}

#[test]
fn what_only_admission_knows_is_merged_and_survives_scans() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let (_admission, _reports) = (cluster.admission(&[])?, cluster.reports(&[])?);
    cluster.install(&policy("requester", "configmaps", "request.userInfo.username == 'nobody'", ""))?;
    let mut attempts = 0..;
    // The API server takes a moment to start calling a new webhook.
    let object = eventually("a report from admission", || {
        audited(&namespace, &format!("a{}", attempts.next().unwrap()), "small")?;
        let report = namespace.list("PolicyReport")?.pop().unwrap_or_default();
        namespace.get("ConfigMap", report["scope"]["name"].as_str().unwrap_or("none"))
    })?;
    reported(&cluster, &object, "requester=fail")?;
    eventually("ephemeral reports to go", || {
        ensure!(namespace.list("EphemeralReport")?.is_empty());
        Ok(())
    })?;

    cluster.install(&policy("small", "configmaps", SMALL, ""))?;
    reported(&cluster, &object, "requester=fail small=pass")?;
    cluster.delete("ValidatingPolicy", "requester")?.assert_accepted()?;
    reported(&cluster, &object, "small=pass").map(drop)
}

#[test]
fn a_result_on_an_object_that_may_not_be_read_is_not_dropped_in_silence() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    cluster.apply(&policy("admitted", "secrets", "true", NO_SCANS))?;
    let _reports = cluster.reports(&[])?;
    ephemeral_on("Secret", &namespace, "a", "1", "fail")?;
    eventually("the event", || {
        let events = cluster.list("Event.events.k8s.io")?;
        let mut on_policy = events.iter().filter(|event| text(event, "/regarding/name") == "admitted");
        ensure!(on_policy.any(|event| text(event, "/note").contains("secrets get no reports")));
        Ok(())
    })
}

#[test]
fn many_results_on_one_object_end_in_the_last() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    cluster.apply(&policy("admitted", "configmaps", "true", NO_SCANS))?;
    let object = audited(&namespace, "a", "small")?;
    for result in ["fail"; 30].into_iter().chain(["pass"]) {
        ephemeral(&namespace, "a", text(&object, "/metadata/uid"), result)?;
    }
    let reports = cluster.reports(&[])?;
    eventually("ephemeral reports to go", || {
        ensure!(namespace.list("EphemeralReport")?.is_empty());
        Ok(())
    })?;
    reported(&cluster, &object, "admitted=pass")?;
    assert_eq!(report_requests(&reports, &["create", "replace", "delete"])?, 1.0);
    Ok(())
}

#[test]
fn a_denied_update_leaves_no_result_and_a_mended_object_loses_its_failure() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let only_failures = ["--allowedResults=fail"];
    let (_admission, _reports) = (cluster.admission(&only_failures)?, cluster.reports(&only_failures)?);
    // The two have different webhooks.
    let limit =
        policy("limit", "configmaps", "object.data.size != 'huge'", "failurePolicy: Ignore").replace("Audit", "Deny");
    cluster.install(&[policy("admitted", "configmaps", SMALL, NO_SCANS), limit].join("---"))?;
    let (untouched, mended) = (audited(&namespace, "untouched", "small")?, audited(&namespace, "mended", "large")?);
    namespace.patch("ConfigMap", "untouched", "data: {size: huge}")?.assert_denied_by("limit")?;
    eventually("the denied update's result", || {
        ensure!(namespace.list("EphemeralReport")?.iter().any(|it| it["spec"]["owner"]["name"] == "untouched"));
        Ok(())
    })?;
    reported(&cluster, &mended, "admitted=fail")?;
    audited(&namespace, "mended", "small")?;
    reported(&cluster, &mended, "")?;
    // The later update has been merged, so the denied one has had its chance.
    reported(&cluster, &untouched, "").map(drop)
}

#[test]
fn a_flood_is_dropped_while_too_many_wait() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let admission = cluster.admission(&["--maxAdmissionReports=3"])?;
    cluster.install(&policy("admitted", "configmaps", "true", NO_SCANS))?;
    let mut attempts = 0..;
    let mut request = || audited(&namespace, &format!("a{}", attempts.next().unwrap()), "small");
    let dropped = || -> Result<f64> {
        let metrics = admission.metrics()?;
        let line = metrics.lines().find(|line| line.starts_with("kyverno_breaker_drops_total"));
        Ok(line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).unwrap_or(0.0))
    };
    eventually("a report to be dropped", || {
        request()?;
        ensure!(dropped()? > 0.0);
        Ok(())
    })?;
    let (waiting, before) = (namespace.list("EphemeralReport")?.len(), dropped()?);
    (0..20).try_for_each(|_| request().map(drop))?;
    eventually("the flood to be dropped", || {
        ensure!(dropped()? >= before + 20.0);
        Ok(())
    })?;
    assert!(waiting >= 3 && namespace.list("EphemeralReport")?.len() == waiting, "{waiting}");
    Ok(())
}
