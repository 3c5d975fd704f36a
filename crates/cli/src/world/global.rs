//! GlobalContextEntries for `apply`: those among the resources, or those of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use ephor_formats::api::api_version;
use ephor_json::Json;
use ephor_lookup::{Answer, Collection, Failure, Lookup, Method};

use super::shared;
use crate::jp::search;

/// An entry's value, with `ask` answering for the cluster. Null if there is no such entry.
pub(super) fn read(name: &str, projection: &str, ask: impl Fn(&Lookup) -> Answer) -> Answer {
    let entries = Collection {
        api_version: "kyverno.io/v2".into(),
        resource: "globalcontextentries".into(),
        namespace: String::new(),
    };
    let entry = ask(&Lookup::Get { collection: entries, name: name.into() })?;
    let Some(spec) = entry.root().get("spec") else { return Ok(Arc::default()) };
    let path = spec.text_at(&["apiCall", "urlPath"]);
    let value = if let Some(source) = spec.get("kubernetesResource") {
        let [group, version, resource, namespace] =
            ["group", "version", "resource", "namespace"].map(|key| source.text_at(&[key]));
        let api_version = api_version(group, version);
        let collection = Collection { api_version, resource: resource.into(), namespace: namespace.into() };
        shared(ask(&Lookup::List { collection, labels: BTreeMap::new() })?.root().get("items").unwrap_or_default())
    } else if path.starts_with('/') && spec.text_at(&["apiCall", "method"]) != "POST" {
        ask(&Lookup::Api { method: Method::Get, path: path.into(), body: None })?
    } else {
        return Err(Failure::Other("the command line loads only entries that list resources or GET a urlPath".into()));
    };
    if projection.is_empty() {
        return Ok(value);
    }
    let projections = spec.get("projections").and_then(Json::as_array).unwrap_or_default();
    let wanted = projections
        .iter()
        .find(|one| one.text_at(&["name"]) == projection)
        .ok_or_else(|| no_projection(name, projection))?;
    search(wanted.text_at(&["jmesPath"]), value.root()).map(Arc::new).map_err(|error| Failure::Other(error.to_string()))
}

pub(super) fn no_projection(name: &str, projection: &str) -> Failure {
    Failure::Other(format!("projection {projection:?} not found in global context entry {name:?}"))
}
