//! What the chart renders for an operator's values.

use anyhow::{Context, Result};
use ephor_e2e::{CONTROLLERS, Sandbox, helm_template};
use serde_json::{Value, json};

pub(crate) fn render_chart(chart: &str, namespace: &str, values: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&helm_template(&Sandbox::new()?, chart, namespace, values)?)?)
}

/// The engine, without its CRDs, which take most of the time.
fn render(namespace: &str, values: &str) -> Result<Vec<Value>> {
    let mut values: Value = serde_saphyr::from_str(values)?;
    values["crds"]["install"] = false.into();
    render_chart("ephor", namespace, &values.to_string())
}

/// The part at `pointer` of the object called `Kind/name`, in a release in the namespace `policy`.
fn rendered(values: &str, object: &str, pointer: &str) -> Result<Value> {
    let objects = render("policy", values)?;
    let is_it =
        |found: &&Value| object.split_once('/') == found["kind"].as_str().zip(found["metadata"]["name"].as_str());
    let found = objects.iter().find(is_it).with_context(|| format!("there is no {object}"))?;
    Ok(found.pointer(pointer).cloned().unwrap_or_default())
}

const ADMISSION: &str = "Deployment/kyverno-admission-controller";
const REPORTS: &str = "Deployment/kyverno-reports-controller";
const POD: &str = "/spec/template/spec";
const ARGS: &str = "/spec/template/spec/containers/0/args";

#[test]
fn values_reach_the_objects() -> Result<()> {
    let budget = "PodDisruptionBudget/kyverno-admission-controller";
    let cert_manager = "admissionController: {certManager: {enabled: true}}";
    let own_namespace = r#"{\"key\":\"kubernetes.io/metadata.name\",\"operator\":\"NotIn\",\"values\":[\"policy\"]}"#;
    let copied_filters = r#"config: {resourceFilters: [
        '[Lease,{{ include "kyverno.namespace" . }},*]',
        '[Role,*,{{ template "kyverno.admission-controller.roleName" . }}]']}"#;
    for (values, object, pointer, holds) in [
        ("{}", "ConfigMap/kyverno", "/data/webhooks", own_namespace),
        ("config: {webhooks: null}", "ConfigMap/kyverno", "/data/webhooks", own_namespace),
        ("config: {resourceFilters: []}", "ConfigMap/kyverno", "/data/resourceFilters", "[*/*,policy,*]"),
        (copied_filters, "ConfigMap/kyverno", "/data/resourceFilters", "[Lease,policy,*]"),
        (
            "config: {excludeKyvernoNamespace: false}",
            "ConfigMap/kyverno",
            "/data/resourceFilters",
            "[Pod,policy,kyverno-admission-controller-*]",
        ),
        (
            "config: {resourceFiltersExcludeNamespaces: [kube-system]}",
            "ConfigMap/kyverno",
            "/data/resourceFilters",
            "[Event,*,*] [*/*,kube-public,*]",
        ),
        ("{}", ADMISSION, ARGS, "--maxAPICallResponseLength=2000000"),
        ("admissionController: {container: {extraArgs: {v: 4}}}", ADMISSION, ARGS, r#""--v=4"]"#),
        (
            "features: {reporting: {allowedResults: {fail: true, pass: false}}}",
            REPORTS,
            ARGS,
            "--allowedResults=fail\"",
        ),
        ("reportsController: {featuresOverride: {backgroundScan: {enabled: false}}}", REPORTS, ARGS, "Scan=false"),
        ("openreports: {enabled: true}", REPORTS, ARGS, "--openreportsEnabled=true"),
        ("admissionController: {replicas: 3}", budget, "/spec", r#""minAvailable":1"#),
        (
            "admissionController: {podDisruptionBudget: {enabled: true, minAvailable: null, maxUnavailable: 0}}",
            budget,
            "/spec",
            r#""maxUnavailable":0"#,
        ),
        ("cleanupController: {replicas: 2}", "Job/kyverno-hook-pre-delete", ARGS, "--uninstall"),
        ("reportsController: {extraArgs: {policyReports: false}}", REPORTS, ARGS, r#""--policyReports=false"]"#),
        ("reportsController: {image: {repository: kyverno/reports-controller}}", REPORTS, POD, "ephor/ephor-reports:"),
        (cert_manager, ADMISSION, ARGS, "--disableCertManagerController=true"),
        (
            cert_manager,
            "Certificate/kyverno-admission-controller-tls",
            "/spec",
            "kyverno-svc.policy.svc.kyverno-tls-pair",
        ),
        (
            "admissionController: {createSelfSignedCert: true}",
            "Secret/kyverno-svc.policy.svc.kyverno-tls-ca",
            "/data",
            "tls.crt",
        ),
        ("admissionController: {autoscaling: {enabled: true, minReplicas: 2}}", budget, "/spec", r#""minAvailable":1"#),
        (
            "reportsController: {serviceMonitor: {enabled: true, namespace: watch, additionalLabels: {by: us}}}",
            "ServiceMonitor/kyverno-reports-controller",
            "/metadata",
            r#""namespace":"watch""#,
        ),
        ("global: {caCertificates: {volume: {hostPath: {path: /roots}}}}", REPORTS, POD, r#"{"path":"/roots"}"#),
        (
            "reportsController: {rbac: {serviceAccount: {automountServiceAccountToken: false}}}",
            REPORTS,
            POD,
            r#""serviceAccountToken":{"expirationSeconds":3600"#,
        ),
        ("reportsController: {metering: {config: grpc, collector: otel}}", REPORTS, ARGS, "--otelCollector=otel"),
        ("reportsController: {tracing: {enabled: true, port: 4000}}", REPORTS, ARGS, "--tracingPort=4000"),
        (
            "reportsController: {tracing: {enabled: true, creds: ca}}",
            "Role/kyverno:reports-controller",
            "/rules",
            r#"["ca"]"#,
        ),
        ("reportsController: {metering: {secure: true}}", REPORTS, POD, r#""port":"metrics-port","scheme":"HTTPS""#),
        ("grafana: {enabled: true}", "ConfigMap/kyverno-grafana-grafana", "/data", r#"namespace=\\\"policy"#),
        ("prometheusRule: {enabled: true, spec: [{alert: Mine}]}", "PrometheusRule/kyverno", "/spec/groups/1", "Mine"),
    ] {
        let found = rendered(values, object, pointer)?.to_string();
        assert!(found.contains(holds), "with {values}, {object} has {found}");
    }
    Ok(())
}

#[test]
fn readiness_is_asked_on_the_metrics_port_only_if_that_is_sure_to_answer() -> Result<()> {
    for (values, port, scheme) in [
        ("{}", json!("metrics-port"), "HTTP"),
        ("{metering: {secure: true}}", json!("https"), "HTTPS"),
        ("{container: {extraArgs: {metricsHost: 127.0.0.1}}}", json!("https"), "HTTPS"),
        ("{readinessProbe: {httpGet: {port: 9443}}}", json!(9443), "HTTPS"),
        ("{readinessProbe: {httpGet: {scheme: HTTPS}}}", json!("https"), "HTTPS"),
        ("{metering: {secure: true}, readinessProbe: {httpGet: {port: metrics-port}}}", json!("metrics-port"), "HTTPS"),
    ] {
        let pod = rendered(&format!("admissionController: {values}"), ADMISSION, POD)?;
        let expected = json!({"path": "/health/readiness", "port": port, "scheme": scheme});
        assert_eq!(pod["containers"][0]["readinessProbe"]["httpGet"], expected, "with {values}");
    }
    Ok(())
}

#[test]
fn values_that_cannot_work_are_refused_with_the_reason() {
    for (namespace, values, reason) in [
        ("kube-system", "{}", "a namespace of its own"),
        ("policy", "admissionController: {replicas: 0}", "at least 1 replica"),
        ("policy", "reportsController: {replicas: 2, podDisruptionBudget: {maxUnavailable: 1}}", "set one to null"),
        ("policy", "admissionController: {certManager: {enabled: true}, createSelfSignedCert: true}", "turn one off"),
        ("policy", "reportsServer: {enabled: true}", "reportsServer.enabled: Ephor keeps reports"),
        ("policy", "reportsController: {profiling: {port: 1}}", "reportsController.profiling.port: it profiles"),
        ("policy", "reportsController: {tufRootMountPath: /tuf}", "tufRootMountPath: trusted roots are kept in memory"),
        ("policy", "crds: {groups: {kyverno: {polices: false}}}", "crds.groups.kyverno.polices: there is no such"),
        ("policy", "admissionController: {replica: 3}", "'replica' not allowed"),
        ("policy", "reportsController: {featuresOverride: {backgroundScan: {enable: true}}}", "'enable' not allowed"),
        ("policy", "config: {create: false}", "config.name must name"),
        ("policy", "config: {webhooks: [{}]}", "one object, not a list"),
    ] {
        let error = render(namespace, values).unwrap_err().to_string();
        assert!(error.contains(reason), "{values}: {error}");
    }
}

#[test]
fn every_container_is_non_root_with_a_read_only_root_and_each_controller_has_its_own_account() -> Result<()> {
    let objects = render("policy", "{}")?;
    let pods: Vec<_> = objects.iter().filter_map(|object| object.pointer("/spec/template/spec")).collect();
    assert_eq!(pods.len(), CONTROLLERS.len() + 1);
    let controllers = objects.iter().filter(|object| object["kind"] == "Deployment");
    let accounts = controllers.filter_map(|it| it.pointer(POD)?["serviceAccountName"].as_str());
    assert_eq!(accounts.collect::<std::collections::HashSet<_>>().len(), CONTROLLERS.len());
    for container in pods.iter().flat_map(|pod| pod["containers"].as_array().unwrap()) {
        let context = &container["securityContext"];
        assert_eq!([&context["runAsNonRoot"], &context["readOnlyRootFilesystem"]], [&json!(true); 2], "{container}");
    }
    Ok(())
}
