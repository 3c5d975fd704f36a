//! `ephor migrate`: has the API server store a CRD's objects in its storage version, so that older ones can go.

use std::io::Write;

use anyhow::{Context, Result};
use clap::Args;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::cluster::{self, Connection};

const PAGE: u32 = 500;

#[derive(Args)]
pub(crate) struct Flags {
    /// CustomResourceDefinitions, such as policyexceptions.kyverno.io
    #[arg(long = "resource", required = true, value_name = "NAME", value_delimiter = ',')]
    definitions: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(flags: &Flags, out: &mut impl Write) -> Result<()> {
    cluster::threads()?.block_on(async {
        let client = flags.connection.open().await?;
        for name in &flags.definitions {
            writeln!(out, "migrating resource: {name} ...")?;
            out.flush()?;
            migrate(&client, name, out).await.with_context(|| format!("failed to migrate {name}"))?;
        }
        Ok(())
    })
}

async fn migrate(client: &Client, name: &str, out: &mut impl Write) -> Result<()> {
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let definition = definitions.get(name).await?;
    let spec = &definition.spec;
    let version = &spec.versions.iter().find(|version| version.storage).context("it has no storage version")?.name;
    let stored = definition.status.as_ref().and_then(|status| status.stored_versions.as_deref());
    if stored == Some(std::slice::from_ref(version)) {
        return Ok(writeln!(out, "stored version is already up to date, nothing to do")?);
    }
    let kind = GroupVersionKind::gvk(&spec.group, version, &spec.names.kind);
    let count = rewrite(client, &ApiResource::from_gvk_with_plural(&kind, &spec.names.plural)).await?;
    // If the definition has changed since, the objects may be in yet another version.
    let status = json!({
        "metadata": {"resourceVersion": definition.resource_version()},
        "status": {"storedVersions": [version]},
    });
    definitions.patch_status(name, &PatchParams::default(), &Patch::Merge(status)).await?;
    Ok(writeln!(out, "{count} object(s) are now stored as {version}")?)
}

/// An empty patch stores an object anew, and cannot undo another writer's change.
async fn rewrite(client: &Client, resource: &ApiResource) -> Result<usize> {
    let all = Api::<DynamicObject>::all_with(client.clone(), resource);
    let (mut page, mut count) = (ListParams::default().limit(PAGE), 0);
    loop {
        let list = all.list_metadata(&page).await?;
        for object in &list.items {
            let api = match object.namespace() {
                Some(namespace) => Api::namespaced_with(client.clone(), &namespace, resource),
                None => all.clone(),
            };
            match api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(json!({}))).await {
                Err(kube::Error::Api(status)) if status.code == 404 => continue,
                patched => patched.with_context(|| format!("failed to update {}", object.name_any()))?,
            };
            count += 1;
        }
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(count);
        }
    }
}
