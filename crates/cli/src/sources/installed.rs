//! What a cluster has that bears on a verdict: its kinds, policies and exceptions, and the engine's settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use ephor_json::{Document, Json};
use ephor_lookup::{Collection, Lookup};
use ephor_policy::PolicyKind;
use ephor_runtime::discovery::Resource;
use ephor_runtime::policies::EXCEPTION_VERSIONS;
use ephor_runtime::policies::exception_ignored;
use ephor_runtime::settings::Settings;
use futures::future::join_all;
use serde_json::json;

use crate::doctor::Controller;
use crate::input::resources::Key;
use crate::input::{IN_CLUSTER, Manifest, Source, Syntax};
use crate::world::World;
use crate::yaml;

/// The types that the cluster serves, each group's preferred version first. `world` learns their names.
pub(crate) fn kinds(world: &mut World) -> Result<Vec<Resource>> {
    let discovery = world.live.cluster.as_ref().context("there is no cluster")?.discovery();
    let versions = world.live.wait(discovery.api_versions())?.context("failed to read the cluster's API groups")?;
    let served = world.live.wait(join_all(versions.iter().map(|version| discovery.resources(version))))?;
    let served = served.iter().flatten().flat_map(|resources| resources.iter());
    let served: Vec<_> = served.filter(|resource| !resource.plural.contains('/')).cloned().collect();
    served.iter().for_each(|it| world.kinds.add(&it.group, &it.kind, &it.plural, it.namespaced));
    Ok(served)
}

/// The policies, and the exceptions that the engine heeds.
pub(crate) fn policies(world: &World, served: &[Resource], warnings: &mut Vec<String>) -> Result<Vec<Manifest>> {
    let policies = PolicyKind::ALL.map(|kind| (kind.group(), kind.stored_version(), kind.plural()));
    let exceptions = EXCEPTION_VERSIONS.map(|(group, version)| (group, version, "policyexceptions"));
    let mut manifests = Vec::new();
    for (group, version, plural) in policies.into_iter().chain(exceptions) {
        if !served.iter().any(|it| it.group == group && it.version == version && it.plural == plural) {
            continue;
        }
        let Some(list) = list(world, &format!("{group}/{version}"), plural, &[], warnings) else { continue };
        let allowed = world.engine.exception_namespace.as_deref();
        for &object in items(&list) {
            let key = Key::of(object);
            match exception_ignored(allowed, group, key.namespace).filter(|_| plural == "policyexceptions") {
                Some(reason) => warnings.push(format!("the engine ignores {}: {reason}", key.title())),
                None => manifests.push(written_out(object)?),
            }
        }
    }
    Ok(manifests)
}

/// As its author would have written it, so that a clause can be quoted.
fn written_out(object: Json<'_>) -> Result<Manifest> {
    let key = Key::of(object);
    let metadata = ["name", "namespace", "labels", "annotations"].into_iter();
    let metadata: BTreeMap<_, _> =
        metadata.filter_map(|field| Some((field, object.at(&["metadata", field])?))).collect();
    let policy =
        json!({"apiVersion": key.api_version, "kind": key.kind, "metadata": metadata, "spec": object.get("spec")});
    let source = Source { name: format!("{IN_CLUSTER}{}", key.title()), text: yaml::manifest(&policy)? };
    Arc::new(source).only_document(Syntax::Strict)
}

/// Finds the admission controller, and reads its flags and its ConfigMap.
pub(crate) fn engine(world: &mut World, warnings: &mut Vec<String>) {
    let component = [("app.kubernetes.io/component", "admission-controller")];
    // Whoever may not list Deployments is served by the usual names.
    let deployments = list(world, "apps/v1", "deployments", &component, &mut Vec::new()).unwrap_or_default();
    let mut controllers = items(&deployments).iter().copied().map(Controller);
    let mut name = "kyverno";
    if let Some((controller, config_map)) = controllers.find_map(|it| Some((it, it.variable("INIT_CONFIG")?))) {
        let is_enabled = controller.flag("enablePolicyException") == Some("true");
        world.engine.exception_namespace =
            is_enabled.then(|| controller.flag("exceptionNamespace").unwrap_or_default().into());
        (world.engine.namespace, name) = (controller.namespace().into(), config_map);
    }
    let key = Key { api_version: "v1", kind: "ConfigMap", namespace: &world.engine.namespace, name };
    let title = key.title();
    match world.find(key) {
        Ok(map) if map.root().is_null() => {}
        Ok(map) => (world.engine.settings, world.engine.origin) = (Settings::read(map.root()), title),
        Err(failure) => {
            warnings.push(format!("failed to read {title}, so the default settings are assumed: {failure}"))
        }
    }
}

/// All objects of a type that have these labels.
pub(super) fn list(
    world: &World,
    api_version: &str,
    plural: &str,
    labels: &[(&str, &str)],
    warnings: &mut Vec<String>,
) -> Option<Arc<Document>> {
    let collection = Collection { api_version: api_version.into(), resource: plural.into(), namespace: String::new() };
    let labels = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let listed = world.live.answer(&Lookup::List { collection, labels });
    listed.map_err(|failure| warnings.push(format!("failed to list {plural}, so they are left out: {failure}"))).ok()
}

pub(super) fn items(list: &Document) -> &[Json<'_>] {
    list.root().get("items").and_then(Json::as_array).unwrap_or_default()
}
