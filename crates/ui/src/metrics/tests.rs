use crate::Config;
use crate::index::Scope;
use crate::testing::{app, get, only};

const REPORTS: &str = r#"
kind: PolicyReport
metadata: {name: r, namespace: shop, labels: {app.io/team: a}}
source: s
results:
  - {policy: p, result: fail, message: "say \"\\\n", resources: [{kind: Pod, name: one}, {kind: Pod, name: two}]}
  - {policy: p, result: fail, message: again, resources: [{kind: Pod, name: one}], properties: {cve-id: '7'}}
  - {policy: q, result: pass, severity: low, resources: [{kind: Job, name: one}]}
---
{kind: PolicyReport, metadata: {name: r, namespace: bank}, source: s, results: [{policy: p, result: warn}]}
---
{kind: ClusterPolicyReport, metadata: {name: r}, source: t, results: [{policy: p, result: fail}]}
"#;

/// The series of results, without `policy_report_result`.
fn series(settings: &str, scope: &Scope) -> Vec<String> {
    let (_, text) = get(&app(&format!("metrics: {{enabled: true, {settings}}}"), REPORTS), scope, "/metrics");
    let lines = text.lines().filter(|line| line.contains("policy_report_result{"));
    let mut lines: Vec<_> = lines.map(|line| line.replace("policy_report_result", "")).collect();
    lines.sort();
    lines
}

#[test]
fn custom_labels_and_filters_shape_the_series() {
    for (labels, more, expected) in [
        ("", "", &["cluster_{} 1", "{} 5"][..]),
        ("namespace", "", &["cluster_{} 1", r#"{namespace="bank"} 1"#, r#"{namespace="shop"} 4"#]),
        (
            "'label:app.io/team', 'property:cve-id'",
            "filter: {namespaces: {exclude: ['b*']}, sources: {include: [s]}}",
            &[r#"{app_io_team="a",cve_id=""} 3"#, r#"{app_io_team="a",cve_id="7"} 1"#],
        ),
        (
            "message",
            "filter: {status: {include: [fail]}, sources: {exclude: [t]}}",
            &[r#"{message="again"} 1"#, r#"{message="say \"\\\n"} 2"#],
        ),
        (
            "kind",
            "filter: {kinds: {exclude: [Pod]}, severities: {exclude: [low]}}",
            &[r#"cluster_{kind=""} 1"#, r#"{kind=""} 1"#],
        ),
        ("policy", "filter: {policies: {include: ['q*']}}", &[r#"{policy="q"} 1"#]),
        (
            "name, status",
            "maxSeries: 1, filter: {sources: {include: [s]}, status: {exclude: [warn]}}",
            &[
                r#"{name="(other)",status="fail"} 1"#,
                r#"{name="(other)",status="pass"} 1"#,
                r#"{name="one",status="fail"} 2"#,
            ],
        ),
    ] {
        let settings = format!("mode: custom, customLabels: [{labels}], {more}");
        assert_eq!(series(&settings, &Scope::Everything), expected, "{settings}");
    }
}

#[test]
fn a_detailed_series_is_there_once_however_many_results_it_has() {
    let found = series("mode: detailed", &only(&["shop"]));
    assert!(found.len() == 3 && found.iter().all(|line| line.ends_with("} 1")), "{found:?}");
}

#[test]
fn a_restricted_person_gets_only_the_series_of_their_namespaces() {
    let app = app("metrics: {enabled: true, mode: custom, customLabels: [status]}", REPORTS);
    assert!(get(&app, &Scope::Everything, "/metrics").1.contains("\nephor_ui_results 6\n"));
    let (_, text) = get(&app, &only(&["bank"]), "/metrics");
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(lines, [r#"policy_report_result{status="warn"} 1"#]);
}

#[test]
fn a_label_that_cannot_work_is_refused() {
    for (labels, expected) in
        [("uid", "customLabels has \"uid\""), ("name, 'label:name'", "two of customLabels are named name")]
    {
        let problem = Config::parse(&format!("metrics: {{mode: custom, customLabels: [{labels}]}}")).err().unwrap();
        assert!(problem.starts_with("metrics: ") && problem.contains(expected), "{problem}");
    }
}
