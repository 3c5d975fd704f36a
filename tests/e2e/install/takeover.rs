//! `helm upgrade` of a Kyverno release, and `helm rollback`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ephor_e2e::{Cluster, eventually, project_root, text};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_RSA_SHA256};
use serde_json::{Value, json};

use super::{start_installed, wait_for_webhook};

const SERVICE: &str = "kyverno-svc.kyverno.svc";
/// What a Secret holds.
const MOST_BYTES: usize = 1 << 20;

fn fixture(name: &str) -> PathBuf {
    project_root().join("tests/e2e/install/takeover").join(name)
}

fn install_old_release(cluster: &Cluster) -> Result<()> {
    let chart = tempfile::tempdir()?;
    fs::copy(fixture("Chart.yaml"), chart.path().join("Chart.yaml"))?;
    std::os::unix::fs::symlink(fixture("templates"), chart.path().join("templates"))?;
    std::os::unix::fs::symlink(
        project_root().join("deploy/charts/ephor/files/crds"),
        chart.path().join("definitions"),
    )?;
    helm(cluster, &["install", "kyverno", &chart.path().to_string_lossy(), "--create-namespace"])
}

fn helm(cluster: &Cluster, arguments: &[&str]) -> Result<()> {
    cluster.run("helm", &[arguments, &["--namespace=kyverno"]].concat()).map(drop)
}

/// The two Secrets as Kyverno writes them. The address stands for the Service, which this cluster cannot route.
fn certificates() -> Result<String> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "*.kyverno.svc");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate_for(&PKCS_RSA_SHA256)?)?;
    let key = KeyPair::generate_for(&PKCS_RSA_SHA256)?;
    let serving = CertificateParams::new([SERVICE.into(), "127.0.0.1".into()])?.signed_by(&key, &ca)?;
    let secrets = [("ca", ca.pem(), ca.key()), ("pair", serving.pem(), &key)].map(|(part, certificate, key)| {
        let (name, labels) =
            (format!("{SERVICE}.kyverno-tls-{part}"), json!({"cert.kyverno.io/managed-by": "kyverno"}));
        json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
            "metadata": {"name": name, "namespace": "kyverno", "labels": labels},
            "stringData": {"tls.crt": certificate, "tls.key": key.serialize_pem()},
        })
        .to_string()
    });
    Ok(secrets.join("\n---\n"))
}

fn again(cluster: &Cluster, object: &Value) -> Result<Value> {
    let group = text(object, "/apiVersion").split_once('/').map_or("", |(group, _)| group);
    let kind = format!("{}.{group}", text(object, "/kind"));
    cluster.in_namespace(text(object, "/metadata/namespace")).get(&kind, text(object, "/metadata/name"))
}

#[test]
fn an_upgrade_keeps_what_kyverno_left_and_finishes_its_work_and_a_rollback_goes_back() -> Result<()> {
    let cluster = Cluster::start_empty()?;
    upgrade_and_roll_back(&cluster).inspect_err(|_| eprint!("{}", cluster.logs()))
}

fn upgrade_and_roll_back(cluster: &Cluster) -> Result<()> {
    install_old_release(cluster)?;
    let users = eventually("the CRDs", || cluster.apply(&fs::read_to_string(fixture("users.yaml"))?))?;
    let left = users.iter().fold(fs::read_to_string(fixture("left.yaml"))?, |left, object| {
        left.replace(&format!("${}", text(object, "/metadata/name")), text(object, "/metadata/uid"))
    });
    let [generated, report, request] = <[_; 3]>::try_from(cluster.apply(&left)?).unwrap();
    let (own, shop) = (cluster.in_namespace("kyverno"), cluster.in_namespace("shop"));
    own.patch("UpdateRequest", "ur-x7k2p/status", "status: {state: Pending}")?.assert_accepted()?;
    let secrets = cluster.apply(&certificates()?)?;
    let check_kept = || -> Result<()> {
        for object in users.iter().chain([&generated, &report]) {
            assert_eq!(again(cluster, object)?["metadata"]["uid"], object["metadata"]["uid"], "{object}");
        }
        for secret in &secrets {
            assert_eq!(again(cluster, secret)?["data"], secret["data"], "a certificate was replaced");
        }
        Ok(())
    };

    let chart = project_root().join("deploy/charts/ephor");
    let values = "--set=features.policyExceptions.enabled=true,features.policyExceptions.namespace=shop,openreports.installCrds=true";
    helm(cluster, &["upgrade", "kyverno", &chart.to_string_lossy(), values])?;
    let release = text(&own.get("Secret", "sh.helm.release.v1.kyverno.v2")?, "/data/release").len() / 4 * 3;
    println!("the release takes {release} bytes");
    assert!((1..MOST_BYTES).contains(&release));
    let replicas = start_installed(cluster)?;
    wait_for_webhook(cluster, text(&secrets[0], "/data/tls.crt"))?;

    let service =
        |name| format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{clusterIP: None}}}}");
    eventually("a denial", || shop.dry_run(&service("new"))?.assert_refused("A Service needs an owner."))?;
    shop.dry_run(&service("old-till"))?.assert_accepted()?;
    eventually("the pending request to be done, and the report to be current", || {
        ensure!(cluster.in_namespace("depot").get("ConfigMap", "settings")?["data"] == generated["data"]);
        ensure!(again(cluster, &request).is_err() && again(cluster, &report)?["summary"]["pass"] == 1);
        Ok(())
    })?;
    shop.patch("ConfigMap", "settings", "data: {tier: tin}")?.assert_accepted()?;
    eventually("the generated object to be mended", || {
        ensure!(again(cluster, &generated)?["data"] == generated["data"]);
        Ok(())
    })?;
    check_kept()?;

    helm(cluster, &["rollback", "kyverno", "1"])?;
    drop(replicas);
    let images =
        own.list("Deployment")?.into_iter().map(|it| it["spec"]["template"]["spec"]["containers"][0]["image"].clone());
    assert_eq!(images.collect::<Vec<_>>(), ["kyverno"; 4]);
    check_kept()
}
