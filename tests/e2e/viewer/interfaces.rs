//! Policy Reporter's REST API and metrics, on reports of other producers.

use anyhow::{Result, ensure};
use ephor_e2e::{Cluster, Story, Viewer, eventually, text};
use serde_json::{Map, Value, json};

const USUAL: &str = "plugin: {kyverno: {enabled: true}}, monitoring: {enabled: true},
    target: {loki: {name: logs, secretRef: logs, minimumSeverity: high, filter: {status: {include: [fail]}}}}";
const SELECTOR: &str = "/v2/namespaces/resolve-selector";
const VIOLATIONS: &str = "/v1/html-report/violations";

fn write_reports(cluster: &Cluster) -> Result<()> {
    cluster.lasting_namespace("viewed")?;
    cluster.apply(include_str!("reports.yaml")).map(drop)
}

/// Each route with the answer that is expected.
fn routes(viewer: &Viewer<'_>, headers: &[(&str, &str)]) -> Result<Vec<(String, Value)>> {
    let resources = viewer.ask(headers, "/v1/namespaced-resources/resources?resources=web", "")?.assert_accepted()?;
    let routes: Map<_, _> = serde_saphyr::from_str(include_str!("routes.yaml"))?;
    Ok(routes.into_iter().map(|(route, answer)| (route.replace("{id}", text(&resources, "/0/id")), answer)).collect())
}

fn without_ids(value: Value) -> Value {
    match value {
        Value::String(text) if text.parse::<u64>().is_ok() => "ID".into(),
        Value::Array(items) => items.into_iter().map(without_ids).collect(),
        Value::Object(members) => members.into_iter().map(|(key, value)| (key, without_ids(value))).collect(),
        other => other,
    }
}

fn series(viewer: &Viewer<'_>) -> Result<Vec<String>> {
    Ok(viewer.metrics()?.lines().filter(|line| line.contains("policy_report_result{")).map(String::from).collect())
}

#[test]
fn another_producers_report_is_on_every_route_and_in_each_metrics_mode() -> Result<()> {
    let cluster = Story::begin()?;
    write_reports(&cluster)?;
    let start = |metrics: &str| cluster.viewer(&format!("{{ui: {{enabled: true}}, {USUAL}, metrics: {metrics}}}"));
    let viewer = start("{}")?;
    for (route, expected) in routes(&viewer, &[])? {
        assert_eq!(without_ids(viewer.get(&route)?.assert_accepted()?), expected, "{route}");
    }
    let selected = viewer.ask(&[], SELECTOR, r#"{"kubernetes.io/metadata.name": "viewed"}"#)?;
    assert_eq!(selected.assert_accepted()?, json!(["viewed"]));
    let page = viewer.get(VIOLATIONS)?.body;
    assert!(page.contains("update libssl") && page.contains("no access") && !page.contains("CVE-2024-2"), "{page}");

    let detailed = [
        r#"policy_report_result{category="Images",kind="Deployment",name="web",namespace="viewed",policy="CVE-2024-1",report="trivy-web",rule="libssl",severity="high",source="Trivy Vulnerability",status="fail"} 1"#,
        r#"cluster_policy_report_result{category="Nodes",kind="Node",name="node-1",policy="cis",report="bench",rule="4.1",severity="low",source="kube-bench",status="warn"} 1"#,
    ];
    let simple = [
        r#"policy_report_result{category="Images",namespace="viewed",policy="CVE-2024-1",severity="high",source="Trivy Vulnerability",status="fail"} 1"#,
        r#"cluster_policy_report_result{category="Nodes",policy="cis",severity="low",source="kube-bench",status="warn"} 1"#,
    ];
    for (found, expected) in [(series(&viewer)?, detailed), (series(&start("{mode: simple}")?)?, simple)] {
        assert_eq!((found.len(), [found[0].as_str(), &found[3]]), (4, expected));
    }
    let custom = start("{mode: custom, customLabels: [namespace, 'label:team']}")?;
    let cluster_series = r#"cluster_policy_report_result{team=""} 2"#;
    assert_eq!(series(&custom)?, [r#"policy_report_result{namespace="viewed",team="a"} 2"#, cluster_series]);

    cluster.in_namespace("viewed").delete("PolicyReport", "trivy-web")?.assert_accepted()?;
    eventually("its series to go", || {
        ensure!(series(&custom)? == [cluster_series]);
        Ok(())
    })
}

#[test]
fn no_route_tells_a_restricted_person_of_another_namespace() -> Result<()> {
    let cluster = Story::begin()?;
    write_reports(&cluster)?;
    cluster.in_namespace("viewed").apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ann},
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin},
          subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: ann}]}",
    )?;
    let viewer = cluster.viewer(&format!(
        "{{ui: {{enabled: true, proxy: {{enabled: true}}}}, networkPolicy: {{enabled: true}}, {USUAL}}}"
    ))?;
    let ann = [("X-Forwarded-User", "ann")];
    let root = [("X-Forwarded-User", "root"), ("X-Forwarded-Groups", "system:masters")];
    let mut paths: Vec<_> = routes(&viewer, &root)?.into_iter().map(|(route, _)| route).collect();
    paths.extend(["/metrics", SELECTOR].map(String::from));
    let answers = |person: &[(&str, &str)]| -> Result<Vec<String>> {
        let answer = |path: &String| {
            let reply = viewer.ask(person, path, if path == SELECTOR { "{}" } else { "" })?;
            ensure!(reply.status == 200, "{path}: {reply:?}");
            Ok(reply.body)
        };
        paths.iter().map(answer).collect()
    };
    let before = answers(&ann)?;
    assert!(before.concat().contains("update libssl") && !before.concat().contains("node-1"));

    // The same policies and sources, so that any count which included them would change.
    let other = cluster.scratch_namespace()?;
    let copy =
        include_str!("reports.yaml").replace("viewed", &other.namespace).replace("{name: bench}", "{name: more}");
    cluster.apply(&copy.replace("update libssl", "a secret"))?;
    eventually("the other reports", || {
        ensure!(viewer.ask(&root, "/v2/findings", "")?.assert_accepted()?["total"] == 8);
        Ok(())
    })?;
    assert_eq!(answers(&ann)?, before);
    let (hers, roots) = (viewer.ask(&ann, VIOLATIONS, "")?.body, viewer.ask(&root, VIOLATIONS, "")?.body);
    assert!(hers.contains("update libssl") && !hers.contains("a secret") && roots.contains("a secret"));
    Ok(())
}
