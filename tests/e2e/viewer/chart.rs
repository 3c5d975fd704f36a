//! What the viewer's chart renders for Policy Reporter's values.

use anyhow::Result;
use ephor_e2e::text;
use serde_json::Value;

use crate::chart::render_chart;

const USUAL: &str = "{ui: {enabled: true}, plugin: {kyverno: {enabled: true}}, monitoring: {enabled: true}}";

fn render(values: &str) -> Result<Vec<Value>> {
    render_chart("ephor-ui", "reports", values)
}

fn name(object: &Value) -> String {
    format!("{}/{}", text(object, "/kind"), text(object, "/metadata/name").replace("policy-reporter", "~"))
}

#[test]
fn the_usual_values_give_one_deployment_that_only_reads() -> Result<()> {
    let objects = render(USUAL)?;
    let mut names: Vec<_> = objects.iter().map(name).collect();
    names.sort();
    let expected = "ClusterRole/~ ClusterRoleBinding/~ ConfigMap/~-monitoring-overview-dashboard Deployment/~ Role/~ \
                    RoleBinding/~ Secret/~-config Service/~ Service/~-ui ServiceAccount/~ ServiceMonitor/~-monitoring";
    assert_eq!(names.join(" "), expected);
    for rule in objects.iter().filter_map(|object| object["rules"].as_array()).flatten() {
        assert!(
            rule["verbs"].as_array().unwrap().iter().all(|verb| ["get", "list", "watch"].contains(&text(verb, "")))
        );
        assert!(rule["resourceNames"].is_array() || !rule["resources"].to_string().contains("secrets"), "{rule}");
    }
    let monitor = objects.iter().find(|object| object["kind"] == "ServiceMonitor").unwrap();
    let labels = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let is_scraped = |it: &&Value| {
        it["kind"] == "Service" && labels.iter().all(|(key, value)| it["metadata"]["labels"][key] == *value)
    };
    assert_eq!(objects.iter().filter(is_scraped).map(name).collect::<Vec<_>>(), ["Service/~"]);
    Ok(())
}

#[test]
fn the_viewers_values_reach_the_objects() -> Result<()> {
    let objects = render(
        "{replicaCount: 2, podDisruptionBudget: {maxUnavailable: 0}, basicAuth: {secretRef: login}, worker: 5,
          target: {s3: {bucket: '', skipExistingOnStartup: true}, teams: {channels: [{secretRef: team-a}]}},
          ingress: {enabled: true, hosts: [{host: api.example}]},
          extraManifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Namespace }}'}}],
          monitoring: {enabled: true, serviceMonitor: {honorLabels: true}, grafana: {dashboards: {multicluster: {enabled: true}}}},
          ui: {enabled: true, replicaCount: 1, proxy: {enabled: true}, sidecarContainers: {proxy: {image: p}},
               service: {additionalPorts: [{name: proxy, port: 8081}]}, httproute: {enabled: true}, networkPolicy: {enabled: true},
               ingress: {enabled: true, port: 8081, hosts: [{host: a.example, paths: [{path: /reports}]}]}}}",
    )?;
    for (object, holds) in [
        ("Deployment/~", r#""readOnlyRootFilesystem":true,"runAsNonRoot":true"#),
        ("Deployment/~", "--host=127.0.0.1"),
        ("Deployment/~", r#"{"path":"/ready","port":"metrics"}"#),
        ("Deployment/~", r#"{"image":"p","name":"proxy"}"#),
        ("PodDisruptionBudget/~", r#"{"maxUnavailable":0,"selector""#),
        ("Role/~", r#"["policy-reporter-config","login","team-a"]"#),
        ("ClusterRole/~", "subjectaccessreviews"),
        ("Service/~-ui", r#""name":"http","port":8080"#),
        ("Service/~-metrics", r#""port":8000"#),
        ("Ingress/~", r#"{"name":"policy-reporter","port":{"number":8080}}"#),
        ("Ingress/~-ui", r#"{"name":"policy-reporter-ui","port":{"number":8081}}},"path":"/reports""#),
        ("HTTPRoute/~-ui", r#""backendRefs":[{"name":"policy-reporter-ui","port":8080}]"#),
        ("NetworkPolicy/~-ui", "6443"),
        ("ServiceMonitor/~-monitoring", r#""password":{"key":"password","name":"login"}"#),
        ("ConfigMap/~-monitoring-overview-dashboard", r#"{cluster=~\\\"$cluster"#),
        ("ConfigMap/~-monitoring-overview-dashboard", "sum by (namespace)"),
        ("ConfigMap/reports", "v1"),
    ] {
        let found = objects.iter().find(|found| name(found) == object).map(Value::to_string).unwrap_or_default();
        assert!(found.contains(holds), "{object} lacks {holds}: {found}");
    }
    Ok(())
}

#[test]
fn the_viewers_values_that_cannot_work_are_refused_with_the_reason() {
    let values = "{target: {s3: {bucket: b}, loki: {host: h, channels: [{skipTLS: true}]}}, database: {type: postgres},
        emailReports: {summary: {enabled: true}}, ui: {oauth: {enabled: true}, resources: {limits: {cpu: 1}}},
        image: {repository: kyverno/policy-reporter}, basicAuth: {username: me}, metrics: {mode: all}}";
    let error = render(values).unwrap_err().to_string();
    for reason in [
        "target.s3.bucket: there is no target of this type",
        "target.loki.channels[0].skipTLS: certificates are always checked",
        "database.type: results are kept in memory",
        "emailReports.summary.enabled: no mail is sent",
        "ui.oauth.enabled: there is no login of its own",
        "ui.resources.limits.cpu: one Pod serves everything",
        "image.repository: this is Policy Reporter's image",
        "basicAuth: it needs both",
        "metrics.mode: it must be",
    ] {
        assert!(error.contains(reason), "{reason}: {error}");
    }
    let unguarded = render("ui: {enabled: true, proxy: {enabled: true}}").unwrap_err().to_string();
    assert!(unguarded.contains("ui.proxy.enabled: any Pod could claim"), "{unguarded}");
    let misspelt = render("target: {slack: {webook: x}}").unwrap_err().to_string();
    assert!(misspelt.contains("'webook' not allowed"), "{misspelt}");
}
