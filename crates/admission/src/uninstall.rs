//! Taking the webhooks away with the engine. One that outlived it would deny every request that it matches.

use std::time::Duration;

use anyhow::Context;
use ephor_runtime::watch::Source;
use ephor_runtime::{Process, webhooks};
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

const POLL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(60);

/// `--uninstall`: stops every replica, so that none writes the configurations again, and deletes them.
pub(crate) async fn run(process: &Process, others: &[String]) -> anyhow::Result<()> {
    let own = process.identity().deployment.as_ref().context("KYVERNO_DEPLOYMENT must name the Deployment to stop")?;
    try_join_all(others.iter().chain([own]).map(|name| stop(process, name))).await?;
    // A Pod stops counting when it is told to end, a moment before it gives up the Lease.
    sleep(POLL * 2).await;
    webhooks::remove_all(process.client()).await.context("failed to delete the webhook configurations")
}

async fn stop(process: &Process, name: &str) -> anyhow::Result<()> {
    let none = Patch::Merge(json!({"spec": {"replicas": 0}}));
    match deployments(process).patch_subresource("scale", name, &PatchParams::default(), &none).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => {}
        scaled => drop(scaled.with_context(|| format!("failed to scale the Deployment {name} to 0"))?),
    }
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline && !process.is_stopping() {
        let deployment = deployments(process)
            .get_opt(name)
            .await
            .with_context(|| format!("failed to read the Deployment {name}"))?;
        if deployment.is_none_or(|it| it.data.pointer("/status/replicas").and_then(Value::as_u64).unwrap_or(0) == 0) {
            break;
        }
        sleep(POLL).await;
    }
    Ok(())
}

fn deployments(process: &Process) -> kube::Api<DynamicObject> {
    Source::of::<Deployment>().within(&process.identity().namespace).api(process.client())
}
