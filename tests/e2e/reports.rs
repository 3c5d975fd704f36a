//! Reports stay true as objects, policies and what they look up change.

mod admitted;
mod random;
mod settings;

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

/// How many requests of these kinds the controller has made on reports.
fn report_requests(controller: &Controller<'_>, operations: &[&str]) -> Result<f64> {
    let metrics = controller.metrics()?;
    let counts = |line: &&str| {
        line.starts_with("kyverno_client_queries_total")
            && line.contains("policyreports")
            && operations.iter().any(|operation| line.contains(&format!("\"{operation}\"")))
    };
    Ok(metrics.lines().filter(counts).filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
}

fn backlog(controller: &Controller<'_>, queue: &str, size: usize) -> Result<()> {
    eventually(&format!("a backlog of {size} in {queue}"), || {
        ensure!(controller.metrics()?.contains(&format!("ephor_reports_backlog{{queue=\"{queue}\"}} {size}\n")));
        Ok(())
    })
}

const NO_SCANS: &str = "evaluation: {background: {enabled: false}}";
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
    cluster.apply(&policy("small", "configmaps", SMALL, ""))?;
    let objects: Vec<Value> =
        (0..50).map(|n| audited(&namespace, &format!("a{n:02}"), "large")).collect::<Result<_>>()?;
    let mut reports = cluster.reports(&[])?;
    for object in &objects {
        reported(&cluster, object, "small=fail")?;
    }
    let named = eventually("events on the first violators", || {
        let named = namespace.list("Event.events.k8s.io")?.len();
        ensure!(named >= 20);
        Ok(named)
    })?;
    assert!(named < 40, "{named} of 50 violations have an event of their own");

    reports.stop()?;
    audited(&namespace, "a49", "small")?;
    reports.restart()?;
    reported(&cluster, &objects[49], "small=pass")?;
    backlog(&reports, "lists", 0)?;
    backlog(&reports, "objects", 0)?;
    assert_eq!(report_requests(&reports, &["create", "replace", "delete"])?, 1.0);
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
fn an_edited_report_that_cannot_be_read_is_mended_once_it_can() -> Result<()> {
    let cluster = Story::begin()?;
    let reports = cluster.reports(&[])?;
    cluster.apply(&policy("small", "configmaps", SMALL, ""))?;
    let namespace = cluster.scratch_namespace()?;
    let object = audited(&namespace, "a", "large")?;
    reported(&namespace, &object, "small=fail")?;

    cluster.delete("ClusterRoleBinding", "kyverno:reports-controller:view")?.assert_accepted()?;
    let role = "kyverno:reports-controller:core";
    let rules = cluster.get("ClusterRole", role)?["rules"].take();
    let mut fewer = rules.clone();
    for rule in fewer.as_array_mut().into_iter().flatten().filter(|rule| rule["apiGroups"][0] == "wgpolicyk8s.io") {
        rule["verbs"] = json!(["list", "watch", "create", "update"]);
    }
    let grant =
        |rules: &Value| cluster.patch("ClusterRole", role, &json!({"rules": rules}).to_string())?.assert_accepted();
    grant(&fewer)?;
    let mut edits = 0;
    let edited = eventually("a read to be refused", || {
        edits += 1;
        let edit = format!("results: [{{policy: small, result: pass, message: n{edits}}}]");
        let edited = namespace.patch("PolicyReport", text(&object, "/metadata/uid"), &edit)?.assert_accepted()?;
        ensure!(reports.log()?.contains("cannot get resource"));
        Ok(edited)
    })?;
    assert_eq!(namespace.report_on(&object)?["results"], edited["results"]);
    grant(&rules)?;
    reported(&namespace, &object, "small=fail").map(drop)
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

#[test]
fn a_kind_is_followed_as_its_crd_comes_and_goes() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let _reports = cluster.reports(&[])?;
    cluster.apply(
        &policy("any", "configmaps, widgets", "true", "").replace(r#"apiGroups: [""]"#, r#"apiGroups: ["*"]"#),
    )?;
    reported(&cluster, &audited(&namespace, "a", "small")?, "any=pass")?;

    let definition = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widgets, labels: {rbac.kyverno.io/aggregate-to-reports-controller: "true"}}
rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"#;
    let widget = r#"{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, labels: {audited: "yes"}}}"#;
    for _ in 0..2 {
        cluster.apply(definition)?;
        let widget = eventually("the kind to be served", || namespace.apply(widget))?.remove(0);
        reported(&cluster, &widget, "any=pass")?;
        cluster.delete("CustomResourceDefinition", "widgets.example.com")?.assert_accepted()?;
        eventually("the CRD to go", || {
            ensure!(cluster.get("CustomResourceDefinition", "widgets.example.com").is_err());
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn an_annotation_on_the_policy_or_the_object_forces_a_scan() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    let _reports = cluster.reports(&[])?;
    let unwatched = "size(resource.List('v1', 'limitranges', object.metadata.namespace).items) > 0";
    cluster.apply(&policy("limited", "configmaps", unwatched, ""))?;
    let (object, reconcile) =
        (audited(&namespace, "a", "small")?, "metadata: {annotations: {kyverno.io/reconcile: now}}");
    reported(&cluster, &object, "limited=fail")?;

    namespace.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: []}}")?;
    cluster.patch("ValidatingPolicy", "limited", reconcile)?.assert_accepted()?;
    reported(&cluster, &object, "limited=pass")?;
    namespace.delete("LimitRange", "l")?.assert_accepted()?;
    namespace.patch("ConfigMap", "a", reconcile)?.assert_accepted()?;
    reported(&cluster, &object, "limited=fail").map(drop)
}

#[test]
fn kyvernos_reports_are_adopted_and_written_only_if_they_are_wrong() -> Result<()> {
    let cluster = Story::begin()?;
    let namespace = cluster.scratch_namespace()?;
    cluster.apply(&policy("small", "configmaps", SMALL, ""))?;
    let (right, wrong) = (audited(&namespace, "right", "small")?, audited(&namespace, "wrong", "large")?);
    let [right_before, wrong_before] = [&right, &wrong].map(|object| {
        let (name, uid) = (text(object, "/metadata/name"), text(object, "/metadata/uid"));
        let owner = format!("apiVersion: v1, kind: ConfigMap, name: {name}, uid: {uid}");
        namespace.apply(&format!(
            "{{apiVersion: wgpolicyk8s.io/v1alpha2, kind: PolicyReport, scope: {{{owner}, namespace: {}}}, \
              metadata: {{name: {uid}, labels: {{app.kubernetes.io/managed-by: kyverno}}, ownerReferences: [{{{owner}}}]}}, \
              summary: {{pass: 1, fail: 0, warn: 0, error: 0, skip: 0}}, \
              results: [{{policy: small, result: pass, message: success, scored: true, source: KyvernoValidatingPolicy, \
                properties: {{process: background scan}}, timestamp: {{seconds: 1, nanos: 0}}}}]}}",
            namespace.namespace
        ))
    });
    let reports = cluster.reports(&[])?;
    assert_eq!(reported(&cluster, &wrong, "small=fail")?["metadata"]["uid"], wrong_before?[0]["metadata"]["uid"]);
    backlog(&reports, "lists", 0)?;
    backlog(&reports, "objects", 0)?;
    assert_eq!(cluster.report_on(&right)?, right_before?[0]);
    Ok(())
}
