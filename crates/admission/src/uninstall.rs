//! Taking the webhooks away with the engine. One that outlived it would deny every request that it matches.

use std::time::Duration;

use anyhow::Context;
use ephor_runtime::watch::Source;
use ephor_runtime::{Causes, Process, webhooks};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

const POLL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(60);

/// `--uninstall`: stops every replica, so that none writes the configurations again, and deletes them.
pub(crate) async fn run(process: &Process) -> anyhow::Result<()> {
    let name =
        process.identity().deployment.as_deref().context("KYVERNO_DEPLOYMENT must name the Deployment to stop")?;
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
        if deployment.is_none_or(|deployment| replicas(&deployment, "status") == 0) {
            break;
        }
        sleep(POLL).await;
    }
    // A Pod stops counting when it is told to end, a moment before it gives up the Lease.
    sleep(POLL * 2).await;
    webhooks::remove_all(process.client()).await.context("failed to delete the webhook configurations")
}

/// At shutdown: deletes the configurations if no replica is to follow.
pub(crate) async fn leave(process: &Process) {
    let Some(name) = &process.identity().deployment else { return };
    let leaving = async {
        let deployment = deployments(process).get_opt(name).await?;
        if deployment.is_none_or(|it| it.metadata.deletion_timestamp.is_some() || replicas(&it, "spec") == 0) {
            webhooks::remove_all(process.client()).await?;
        }
        Ok::<_, kube::Error>(())
    };
    match timeout(Duration::from_secs(10), leaving).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(error = %Causes(&error), "left the webhook configurations in place"),
        Err(_) => tracing::warn!("left the webhook configurations in place, as the API server did not answer"),
    }
}

fn deployments(process: &Process) -> kube::Api<DynamicObject> {
    Source::of::<Deployment>().within(&process.identity().namespace).api(process.client())
}

fn replicas(deployment: &DynamicObject, part: &str) -> u64 {
    deployment.data.get(part).and_then(|part| part.get("replicas")).and_then(Value::as_u64).unwrap_or(0)
}
