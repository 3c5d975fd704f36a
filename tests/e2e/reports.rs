//! Reports stay true as objects, policies and what they look up change.

use anyhow::{Result, ensure};
use ephor_e2e::{Controller, Objects, Story, eventually, text};
use serde_json::{Value, json};

/// An Audit policy on the objects labelled `audited`.
fn policy(name: &str, resource: &str, expression: &str, more: &str) -> String {
    format!(
        r#"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {{name: {name}}}
spec:
  validationActions: [Audit]
  matchConstraints:
    objectSelector: {{matchLabels: {{audited: "yes"}}}}
    resourceRules: [{{apiGroups: [""], apiVersions: [v1], resources: [{resource}], operations: [CREATE, UPDATE]}}]
  validations: [{{expression: "{expression}", message: broken}}]
  {more}
"#
    )
}

fn audited(objects: &Objects, name: &str, size: &str) -> Result<Value> {
    let labels = r#"{audited: "yes"}"#;
    let yaml = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {labels}}}, data: {{size: {size}}}}}"
    );
    Ok(objects.apply(&yaml)?.remove(0))
}

/// Waits until the report reads `<policy>=<result> …`; an empty text means no report.
fn reported(objects: &Objects, object: &Value, expected: &str) -> Result<Value> {
    eventually(&format!("the report to say {expected:?}"), || {
        let report = objects.report_on(object).unwrap_or_default();
        let results = report["results"].as_array().into_iter().flatten();
        let found: Vec<_> =
            results.map(|result| format!("{}={}", text(result, "/policy"), text(result, "/result"))).collect();
        ensure!(found.join(" ") == expected && report.is_null() == expected.is_empty(), "it is {report}");
        Ok(report)
    })
}

fn report_writes(controller: &Controller<'_>) -> Result<f64> {
    let metrics = controller.metrics()?;
    let is_write = |line: &&str| {
        line.starts_with("kyverno_client_queries_total")
            && line.contains("policyreports")
            && ["create", "replace", "delete"].iter().any(|operation| line.contains(&format!("\"{operation}\"")))
    };
    Ok(metrics.lines().filter(is_write).filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
}

const SMALL: &str = "object.data.size == 'small'";

#[test]
fn a_report_follows_its_object_and_its_policies() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let old = audited(&namespace, "old", "large")?;
    let _reports = cluster.reports(&["--enablePolicyException"])?;
    cluster.apply(&policy("small", "configmaps", SMALL, ""))?;

    let report = reported(&cluster, &old, "small=fail")?;
    let (uid, home) = (&old["metadata"]["uid"], &old["metadata"]["namespace"]);
    assert_eq!(
        report["scope"],
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "old", "namespace": home, "uid": uid})
    );
    assert_eq!(report["metadata"]["ownerReferences"][0]["uid"], *uid);
    assert_eq!(report["summary"], json!({"pass": 0, "fail": 1, "warn": 0, "error": 0, "skip": 0}));
    assert_eq!(report["results"][0]["message"], "broken");

    let new = audited(&namespace, "new", "small")?;
    reported(&cluster, &new, "small=pass")?;
    audited(&namespace, "new", "huge")?;
    reported(&cluster, &new, "small=fail")?;
    namespace.patch("ConfigMap", "new", "metadata: {labels: null}")?.assert_accepted()?;
    reported(&cluster, &new, "")?;

    let expiry = jiff::Timestamp::now() + std::time::Duration::from_secs(3600);
    let exception = |expiry| {
        format!(
            "{{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {{name: e}}, \
             spec: {{expiresAt: '{expiry:.0}', policyRefs: [{{kind: ValidatingPolicy, name: small}}]}}}}"
        )
    };
    namespace.apply(&exception(expiry))?;
    reported(&cluster, &old, "small=skip")?;
    namespace.apply(&exception(jiff::Timestamp::now() + std::time::Duration::from_secs(3)))?;
    reported(&cluster, &old, "small=fail")?;

    cluster.apply(&policy("any", "configmaps", "true", ""))?;
    reported(&cluster, &old, "any=pass small=fail")?;
    cluster.delete("ValidatingPolicy", "small")?.assert_accepted()?;
    reported(&cluster, &old, "any=pass")?;
    cluster.delete("ValidatingPolicy", "any")?.assert_accepted()?;
    reported(&cluster, &old, "").map(drop)
}

#[test]
fn a_report_follows_what_its_policy_looks_up() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let _reports = cluster.reports(&[])?;
    let limit = "object.data.size == resource.Get('v1', 'configmaps', object.metadata.namespace, 'limit').data.size";
    cluster.apply(&policy("limit", "configmaps", limit, ""))?;
    cluster.apply(&policy("tier", "configmaps", "has(namespaceObject.metadata.labels.tier)", ""))?;
    let object = audited(&namespace, "a", "large")?;
    reported(&cluster, &object, "limit=error tier=fail")?;

    namespace.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: limit}, data: {size: large}}")?;
    reported(&cluster, &object, "limit=pass tier=fail")?;
    cluster
        .patch("Namespace", text(&object, "/metadata/namespace"), "metadata: {labels: {tier: a}}")?
        .assert_accepted()?;
    reported(&cluster, &object, "limit=pass tier=pass")?;
    namespace.patch("ConfigMap", "limit", "data: {size: small}")?.assert_accepted()?;
    reported(&cluster, &object, "limit=fail tier=pass").map(drop)
}

#[test]
fn a_restart_rewrites_only_what_changed_meanwhile() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let mut reports = cluster.reports(&[])?;
    cluster.apply(&policy("small", "configmaps", SMALL, ""))?;
    let objects: Vec<Value> =
        (0..20).map(|n| audited(&namespace, &format!("a{n:02}"), "large")).collect::<Result<_>>()?;
    for object in &objects {
        reported(&cluster, object, "small=fail")?;
    }

    reports.stop()?;
    // It is the last of the list, so the others have been looked at once its report is right.
    audited(&namespace, "a19", "small")?;
    reports.restart()?;
    reported(&cluster, &objects[19], "small=pass")?;
    assert_eq!(report_writes(&reports)?, 1.0);
    Ok(())
}

#[test]
fn an_edited_or_deleted_report_is_mended() -> Result<()> {
    let cluster = Story::begin()?;
    let _reports = cluster.reports(&[])?;
    cluster.apply(&policy("never", "namespaces", "false", ""))?;
    let name = text(&audited(&cluster.scratch_namespace()?, "a", "small")?, "/metadata/namespace").to_owned();
    let object = cluster.patch("Namespace", &name, "metadata: {labels: {audited: 'yes'}}")?.assert_accepted()?;
    let uid = text(&object, "/metadata/uid");
    reported(&cluster, &object, "never=fail")?;

    cluster.patch("ClusterPolicyReport", uid, "results: [{policy: never, result: pass}]")?.assert_accepted()?;
    reported(&cluster, &object, "never=fail")?;
    cluster.delete("ClusterPolicyReport", uid)?.assert_accepted()?;
    reported(&cluster, &object, "never=fail")?;
    cluster.patch("Namespace", &name, "metadata: {labels: {audited: null}}")?.assert_accepted()?;
    reported(&cluster, &object, "").map(drop)
}

#[test]
fn what_only_admission_knows_is_merged_and_survives_scans() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let (_admission, _reports) = (cluster.admission(&[])?, cluster.reports(&[])?);
    let admission_only = "evaluation: {background: {enabled: false}}";
    cluster.install(&policy("requester", "configmaps", "request.userInfo.username == 'nobody'", admission_only))?;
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
fn a_kind_that_may_not_be_listed_is_named_and_holds_nothing_up() -> Result<()> {
    let cluster = Story::begin()?;
    let reports = cluster.reports(&[])?;
    cluster.apply(&policy("both", "secrets, configmaps", "true", ""))?;
    reported(&cluster, &audited(&cluster.scratch_namespace()?, "a", "small")?, "both=pass")?;
    eventually("the metric and the event", || {
        ensure!(reports.metrics()?.contains(r#"ephor_reports_forbidden_resources{resource="secrets"} 1"#));
        ensure!(
            cluster
                .list("Event.events.k8s.io")?
                .iter()
                .any(|event| event.to_string().contains("secrets get no reports"))
        );
        Ok(())
    })
}
