//! The ways to install. Each test has a control plane of its own, which starts empty.
//!
//! There is no kubelet, so a test starts each controller from the Deployment that it finds in the cluster.

mod doctor;
mod gitops;
mod kustomize;
mod takeover;

use anyhow::{Result, ensure};
use ephor_e2e::{Cluster, Controller, eventually, text};
use serde_json::Value;

/// Such as `admission`.
fn controllers(cluster: &Cluster) -> Result<Vec<String>> {
    let name = |deployment: &Value| text(deployment, "/metadata/name").split('-').nth(1).map(String::from);
    Ok(cluster.in_namespace("kyverno").list("Deployment")?.iter().filter_map(name).collect())
}

fn launch_installed<'a>(cluster: &'a Cluster, controller: &str, flags: &[&str]) -> Result<Controller<'a>> {
    let deployment = cluster.in_namespace("kyverno").get("Deployment", &format!("kyverno-{controller}-controller"))?;
    cluster.launch_from(&deployment, controller, flags)
}

/// One ready replica of each controller.
fn start_installed(cluster: &Cluster) -> Result<Vec<Controller<'_>>> {
    let mut replicas =
        controllers(cluster)?.iter().map(|name| launch_installed(cluster, name, &[])).collect::<Result<Vec<_>>>()?;
    replicas.iter_mut().try_for_each(Controller::wait_until_ready)?;
    Ok(replicas)
}

/// All of them, as JSON.
fn webhook_configurations(cluster: &Cluster) -> Result<String> {
    let all = [cluster.list("ValidatingWebhookConfiguration")?, cluster.list("MutatingWebhookConfiguration")?];
    Ok(Value::from(all.concat()).to_string())
}

fn wait_for_webhook(cluster: &Cluster, with: &str) -> Result<()> {
    eventually(&format!("a webhook with {with}"), || {
        ensure!(webhook_configurations(cluster)?.contains(with));
        Ok(())
    })
}
