//! `ephor doctor` finds nothing in a healthy install, and each fault that is then caused.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Cluster, eventually, project_root, text};
use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use serde_json::{Value, json};

use super::{controllers, start_installed, wait_for_webhook};

const ADMISSION: &str = "kyverno-admission-controller";
const PAIR: &str = "kyverno-svc.kyverno.svc.kyverno-tls-pair";

fn fixture(name: &str) -> Result<String> {
    Ok(std::fs::read_to_string(project_root().join("tests/e2e/install/doctor").join(name))?)
}

/// The exit status, and the report.
fn doctor(cluster: &Cluster, flags: &[&str]) -> Result<(i32, Value)> {
    let (status, printed) = cluster.cli(&[&["doctor", "-o", "json"], flags].concat(), "")?;
    Ok((status, serde_json::from_str(&printed).context(printed)?))
}

/// Waits until one check finds just these, each as `<id> <object's name>: <words of the problem>`.
fn expect(cluster: &Cluster, check: &str, expected: &[&str]) -> Result<Value> {
    let all = "controllers,webhooks,probe,certificates,availability,rights,config-maps,policies,update-requests,exceptions,switching";
    let others = all.split(',').filter(|other| *other != check).collect::<Vec<_>>().join(",");
    eventually(&format!("the findings of {check}"), || {
        let (_, mut report) = doctor(cluster, &["--skip", &others, "--stuck-after=0s"])?;
        let findings = report["findings"].as_array().context("no findings")?;
        let is = |finding: &Value, wanted: &str| {
            let ((id, name), words) =
                wanted.split_once(": ").and_then(|(head, words)| Some((head.split_once(' ')?, words))).unwrap();
            finding["id"] == id && text(finding, "/object").ends_with(name) && text(finding, "/problem").contains(words)
        };
        let missed: Vec<_> = expected.iter().filter(|wanted| !findings.iter().any(|it| is(it, wanted))).collect();
        ensure!(missed.is_empty() && findings.len() == expected.len(), "missed {missed:#?} in {report:#}");
        ensure!(report["checked"] == json!([check]) && findings.iter().all(|it| it["mend"] != ""), "{report:#}");
        Ok(report["findings"].take())
    })
}

#[test]
fn doctor_finds_each_fault_and_none_in_a_healthy_install() -> Result<()> {
    let cluster = Cluster::start_empty()?;
    examine(&cluster).inspect_err(|_| eprint!("{}", cluster.logs()))
}

fn examine(cluster: &Cluster) -> Result<()> {
    expect(cluster, "controllers", &["no-install cluster: no controller"])?;
    let chart = project_root().join("deploy/charts/ephor");
    let values = "--set=features.policyExceptions.enabled=true,features.policyExceptions.namespace=default,admissionController.replicas=3";
    cluster
        .run("helm", &["install", "kyverno", &chart.to_string_lossy(), values, "-n=kyverno", "--create-namespace"])?;
    let own = cluster.in_namespace("kyverno");
    // There is no kubelet to do this.
    for controller in controllers(cluster)? {
        let status = "status: {replicas: 1, readyReplicas: 1, availableReplicas: 1}";
        own.patch("Deployment", &format!("kyverno-{controller}-controller/status"), status)?.assert_accepted()?;
    }
    let replicas = start_installed(cluster)?;
    wait_for_webhook(cluster, "/policyvalidate")?;
    eventually("the policies", || cluster.install(&fixture("healthy.yaml")?))?;
    eventually("a clean bill", || {
        let (status, printed) = cluster.cli(&["doctor", "--fail-on=note"], "")?;
        ensure!(
            status == 0 && printed.ends_with("\n\n0 errors, 0 warnings, 0 notes; 11 of 11 checks ran\n"),
            "{printed}"
        );
        ensure!(printed.starts_with("Ephor "), "{printed}");
        Ok(())
    })?;
    without_rights(cluster)?;

    drop(replicas);
    let down =
        ["admission", "cleanup"].map(|it| format!("webhook-unreachable {it}-controller: failed calling webhook"));
    expect(cluster, "probe", &[&down[0], &down[1]])?;
    certificates(cluster)?;
    webhooks(cluster)?;
    policies(cluster)?;
    switching(cluster)?;

    own.patch("Deployment", &format!("{ADMISSION}/status"), "status: {availableReplicas: 0}")?.assert_accepted()?;
    expect(cluster, "controllers", &["controller-down admission-controller: no replica"])?;
    let (status, printed) = cluster.cli(&["doctor"], "")?;
    assert!(
        status == 1 && printed.starts_with("Kyverno v1.18.2 in namespace kyverno\n\nerror[controller-down]: "),
        "{printed}"
    );
    Ok(())
}

fn without_rights(cluster: &Cluster) -> Result<()> {
    cluster.run("kubectl", &["create", "clusterrolebinding", "viewer", "--clusterrole=view", "--user=viewer"])?;
    let mut config: Value = serde_json::from_str(&cluster.run("kubectl", &["config", "view", "--raw", "-o=json"])?)?;
    config["users"][0]["user"]["as"] = "viewer".into();
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, config.to_string())?;
    eventually("the viewer's report", || {
        let (status, report) = doctor(cluster, &["--kubeconfig", &file.path().to_string_lossy()])?;
        let unchecked = report["unchecked"].as_array().context("no list")?;
        let names: BTreeSet<&str> = unchecked.iter().map(|it| text(it, "/check")).collect();
        ensure!(names.is_superset(&["certificates", "probe", "rights", "webhooks"].into()), "{report:#}");
        ensure!(!names.contains("controllers") && unchecked.iter().all(|it| text(it, "/cause").contains("forbidden")));
        ensure!(status == 2 && report["findings"] == json!([]), "{report:#}");
        Ok(())
    })
}

fn certificates(cluster: &Cluster) -> Result<()> {
    let own = cluster.in_namespace("kyverno");
    let serve = |days: i64| {
        let end = (Timestamp::now() + SignedDuration::from_hours(24 * days)).to_zoned(jiff::tz::TimeZone::UTC);
        let mut params = CertificateParams::new(["127.0.0.1".into()])?;
        params.not_after = date_time_ymd(end.year().into(), end.month().cast_unsigned(), end.day().cast_unsigned());
        let certificate = params.self_signed(&KeyPair::generate()?)?.pem();
        own.patch("Secret", PAIR, &json!({"stringData": {"tls.crt": certificate}}).to_string())?.assert_accepted()
    };
    serve(-1)?;
    expect(cluster, "certificates", &["certificate-untrusted tls-pair: expired at"])?;
    let bundle = serve(3)?["data"]["tls.crt"].take();
    expect(cluster, "certificates", &["certificate-untrusted tls-pair: does not fit the caBundle"])?;
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        for mut configuration in cluster.list(kind)? {
            let name = text(&configuration, "/metadata/name").to_owned();
            if !name.contains("-cleanup-") && !name.contains("-ttl-") {
                let mut webhooks = configuration["webhooks"].take();
                webhooks
                    .as_array_mut()
                    .into_iter()
                    .flatten()
                    .for_each(|it| it["clientConfig"]["caBundle"] = bundle.clone());
                cluster.patch(kind, &name, &json!({"webhooks": webhooks}).to_string())?.assert_accepted()?;
            }
        }
    }
    expect(cluster, "certificates", &["certificate-expiring tls-pair: within 7 days"])?;
    own.delete("Secret", PAIR)?.assert_accepted()?;
    expect(cluster, "certificates", &["certificate-untrusted tls-pair: does not exist"]).map(drop)
}

/// It ends with no webhook left, so that any object can be stored.
fn webhooks(cluster: &Cluster) -> Result<()> {
    let own = cluster.in_namespace("kyverno");
    let remove_all = || {
        cluster.run("kubectl", &["delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--all"])
    };
    let configure = |name: &str, namespace: &str| {
        let webhook = json!({
            "name": "validate.kyverno.svc-fail", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"namespace": namespace, "name": "kyverno-svc"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        });
        let metadata = json!({"name": name, "labels": {"webhook.kyverno.io/managed-by": "kyverno"}});
        let (api_version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
        cluster.apply(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "webhooks": [webhook]}).to_string(),
        )
    };
    remove_all()?;
    configure("kyverno-resource-validating-webhook-cfg", "kyverno")?;
    configure("left-behind", "former")?;
    let lasting = [
        "webhook-orphaned former/kyverno-svc: does not exist",
        "webhook-missing admission-controller: resource-mutating",
    ];
    expect(
        cluster,
        "webhooks",
        &[lasting[0], lasting[1], "webhook-unreachable kyverno/kyverno-svc: no ready endpoint"],
    )?;
    own.apply(
        "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], \
         metadata: {name: ready, labels: {kubernetes.io/service-name: kyverno-svc}}}",
    )?;
    expect(cluster, "webhooks", &lasting)?;
    own.delete("EndpointSlice", "ready")?.assert_accepted()?;

    own.patch("Deployment", ADMISSION, "spec: {replicas: 1}")?.assert_accepted()?;
    let fragile = [
        "single-replica admission-controller: labelled",
        "system-namespace kyverno: cannot start again",
        "system-namespace kube-system: cannot recover",
    ];
    expect(cluster, "availability", &fragile)?;
    remove_all().map(drop)
}

fn policies(cluster: &Cluster) -> Result<()> {
    let own = cluster.in_namespace("kyverno");
    eventually("the webhooks to go", || cluster.apply(&fixture("faulty.yaml")?))?;
    let unready = json!({"type": "Ready", "status": "False", "reason": "Failed", "message": "Not Ready", "lastTransitionTime": Timestamp::UNIX_EPOCH.to_string()});
    cluster
        .patch("ClusterPolicy", "needy/status", &json!({"status": {"conditions": [unready]}}).to_string())?
        .assert_accepted()?;
    let stored = [
        "policy-invalid broken: spec.validations[0]",
        "policy-paused resting: paused",
        "policy-not-ready needy: Not Ready",
    ];
    expect(cluster, "policies", &stored)?;

    own.delete("ConfigMap", "kyverno-metrics")?.assert_accepted()?;
    let maps = [
        "missing-configmap kyverno/kyverno-metrics: does not exist",
        "missing-configmap needy: default/absent",
        "missing-configmap needy-cel: ops/absent",
    ];
    expect(cluster, "config-maps", &maps)?;

    own.patch("UpdateRequest", "ur-old/status", "status: {state: Failed, message: quota exceeded}")?
        .assert_accepted()?;
    expect(cluster, "update-requests", &["stuck-update-requests ur-old: for the policy needy: quota exceeded"])?;

    let exceptions = [
        "exception-ignored kyverno/elsewhere: must match the defined namespace",
        "exception-invalid kyverno/elsewhere: RFC 3339",
        "exception-unmatched default/typos: \"teem\" names no rule",
        "exception-unmatched default/typos: the policy gone",
        "exception-unmatched default/ended: DeletingPolicy gone",
        "exception-expiry default/ended: expired at 2020",
        "exception-misses-autogen default/half: judges by autogen-team,",
        "exception-misses-autogen default/bare: not the controllers",
    ];
    expect(cluster, "exceptions", &exceptions)?;

    let needs = [
        "missing-rights needy: the background-controller may not update pods, create/get secrets",
        "missing-rights needy: the reports-controller may not get/list/watch secrets",
        "missing-rights needy-cel: may not create serviceaccounts",
        "missing-rights restamp: may not update services",
        "missing-rights sweep: the cleanup-controller may not delete namespaces",
    ];
    for finding in expect(cluster, "rights", &needs)?.as_array().into_iter().flatten() {
        cluster.apply(text(finding, "/mend").trim_start_matches("apply "))?;
    }
    expect(cluster, "rights", &[])?;
    own.delete("Deployment", "kyverno-cleanup-controller")?.assert_accepted()?;
    own.delete("RoleBinding", "kyverno:background-controller")?.assert_accepted()?;
    let lacks =
        ["controller-missing sweep: cleanup-controller", "missing-rights background-controller: updaterequests"];
    expect(cluster, "rights", &lacks).map(drop)
}

fn switching(cluster: &Cluster) -> Result<()> {
    expect(cluster, "switching", &[])?;
    let own = cluster.in_namespace("kyverno");
    let mut template = own.get("Deployment", ADMISSION)?["spec"]["template"].take();
    let container = &mut template["spec"]["containers"][0];
    container["image"] = "kyverno/kyverno:v1.18.2".into();
    container["args"].as_array_mut().context("no arguments")?.push("--profile=true".into());
    let patch = json!({"metadata": {"labels": {"helm.sh/chart": "kyverno-3.8.2"}}, "spec": {"template": template}});
    own.patch("Deployment", ADMISSION, &patch.to_string())?.assert_accepted()?;
    let server = "{metadata: {labels: {kube-aggregator.kubernetes.io/automanaged: null}}, spec: {service: {namespace: former, name: reports-server}}}";
    cluster.patch("APIService", "v1alpha2.wgpolicyk8s.io", server)?.assert_accepted()?;
    let changes = [
        "switch-blocked Kyverno: v1.18.2",
        "switch-blocked admission-controller: --profile",
        "switch-blocked wgpolicyk8s.io: reports-server",
        "switch-blocked broken: spec.validations[0]",
        "switch-blocked elsewhere: RFC 3339",
        "switch-differs elsewhere: Kyverno ignores ephor.dev/expires",
        "switch-differs resting: Kyverno ignores ephor.dev/paused",
        "switch-differs resting: kubectl debug",
        "switch-differs quirky: adds a token",
        "switch-differs quirky: no global context",
        "switch-differs quirky: a path with `..`",
        "switch-differs quirky: the whole patch",
        "switch-differs quirky: every key",
        "switch-differs sweep: namespaceSelector",
        "switch-differs restamp: pass matchConditions",
        "switch-differs half: `operations`",
        "switch-differs half: no longer exempts from the rule team",
        "switch-differs ended: DeletingPolicy",
        "switch-differs ended: expiresAt",
    ];
    expect(cluster, "switching", &changes).map(drop)
}
