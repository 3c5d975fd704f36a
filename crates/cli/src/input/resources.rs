//! The objects that policies are applied to.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use ephor_formats::api::group_and_version;
use ephor_json::{Arena, Document, Json, Object};

use super::walk::manifest_files;
use super::{Manifest, Source, Syntax};
use crate::kinds::Kinds;

/// The API server puts it on every Namespace.
pub(crate) const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// Maps that templates often leave without entries, which makes them null.
const MAPS: [&str; 6] = ["annotations", "data", "labels", "matchLabels", "nodeSelector", "stringData"];

/// What tells one object from another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key<'a> {
    pub(crate) api_version: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
}

impl<'a> Key<'a> {
    pub(crate) fn of(object: Json<'a>) -> Self {
        Key {
            api_version: object.text_at(&["apiVersion"]),
            kind: object.text_at(&["kind"]),
            namespace: object.text_at(&["metadata", "namespace"]),
            name: object.text_at(&["metadata", "name"]),
        }
    }

    /// `Pod shop/web`.
    pub(crate) fn title(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{slash}{}", self.kind, self.namespace, self.name)
    }

    pub(crate) fn group_and_version(&self) -> (&'a str, &'a str) {
        group_and_version(self.api_version)
    }
}

/// Every object in these files and folders, as it was written.
pub(crate) fn manifests(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        for file in manifest_files(path)? {
            for manifest in Source::read(&file)?.objects(Syntax::Resource) {
                manifests.push(checked(manifest?)?);
            }
        }
    }
    Ok(manifests)
}

pub(crate) fn load(paths: &[PathBuf], kinds: &Kinds) -> Result<Vec<Arc<Document>>> {
    Ok(manifests(paths)?.into_iter().map(|manifest| admitted(manifest.json(), kinds)).collect())
}

/// The object as kubectl would send it: in `default` unless it names a namespace or its kind has none.
pub(crate) fn admitted(object: Json<'_>, kinds: &Kinds) -> Arc<Document> {
    admitted_to("default", object, kinds)
}

/// The same with `kubectl --namespace`.
pub(crate) fn admitted_to(namespace: &str, object: Json<'_>, kinds: &Kinds) -> Arc<Document> {
    Arc::new(Document::build(|arena| {
        let (key, object) = (Key::of(object), tidied(arena, object));
        if !key.namespace.is_empty() || !kinds.is_namespaced(key.api_version, key.kind) {
            return object;
        }
        let metadata = object.get("metadata").and_then(Json::as_object).unwrap_or_default();
        let metadata = Json::Object(metadata.with(arena, "namespace", Json::Str(arena.alloc_str(namespace))));
        Json::Object(object.as_object().unwrap_or_default().with(arena, "metadata", metadata))
    }))
}

/// A Namespace with its [`NAME_LABEL`]. `None` for any other object.
pub(crate) fn labelled_namespace(object: Json<'_>) -> Option<Arc<Document>> {
    let (key, arena) = (Key::of(object), Arena::new());
    if (key.api_version, key.kind) != ("v1", "Namespace") {
        return None;
    }
    let metadata = object.get("metadata")?.as_object()?;
    let labels = metadata.get("labels").and_then(Json::as_object).unwrap_or_default();
    let metadata = metadata.with(&arena, "labels", Json::Object(labels.with(&arena, NAME_LABEL, Json::Str(key.name))));
    Some(Arc::new(Json::Object(object.as_object()?.with(&arena, "metadata", Json::Object(metadata))).into()))
}

fn checked(manifest: Manifest) -> Result<Manifest> {
    let object = manifest.json();
    if object.as_object().is_none() {
        return Err(manifest.error("", "this document is no Kubernetes object"));
    }
    if let Some(field) = ["apiVersion", "kind"].into_iter().find(|field| object.text_at(&[field]).is_empty()) {
        return Err(manifest.error(field, "every resource must have this field"));
    }
    // No policy would match it, which looks like a pass.
    let kind = object.text_at(&["kind"]);
    if kind.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-') {
        return Err(manifest.error("kind", format!("{kind:?} cannot be the name of a kind")));
    }
    if !matches!(object.get("metadata"), None | Some(Json::Null | Json::Object(_))) {
        return Err(manifest.error("metadata", "must be an object"));
    }
    for field in ["name", "namespace"] {
        if let Some(value) = object.at(&["metadata", field]).filter(|value| !matches!(value, Json::Null | Json::Str(_)))
        {
            let cause = format!("must be a string, but YAML reads it as {value}; quote it");
            return Err(manifest.error(&format!("metadata.{field}"), cause));
        }
    }
    Ok(manifest)
}

/// A copy.
fn tidied<'a>(arena: &'a Arena, value: Json<'_>) -> Json<'a> {
    match value {
        // Kubernetes' YAML reader makes `1.0` an integer.
        Json::Float(number) if number == (number as i64) as f64 => Json::Int(number as i64),
        Json::Array(items) => Json::Array(arena.alloc_slice_fill_iter(items.iter().map(|item| tidied(arena, *item)))),
        Json::Object(object) => {
            let member = |(key, value): (&str, Json<'_>)| match value {
                Json::Null if MAPS.contains(&key) => (&*arena.alloc_str(key), Json::Object(Object::EMPTY)),
                _ => (&*arena.alloc_str(key), tidied(arena, value)),
            };
            Json::object(arena, object.iter().map(member))
        }
        _ => value.copy_into(arena),
    }
}
