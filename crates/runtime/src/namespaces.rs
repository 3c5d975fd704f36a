//! Every Namespace, for selectors and `namespaceObject`.

use std::sync::Arc;

use ephor_json::{Arena, Document, Json};
use k8s_openapi::api::core::v1::Namespace;

use crate::watch::Source;
use crate::{Mirror, Process};

/// Namespaces by name, without `managedFields`, which are most of their size.
#[derive(Clone, Debug)]
pub struct Namespaces(pub Mirror<Arc<Document>>);

impl Namespaces {
    pub fn start(process: &Process) -> Self {
        Namespaces(Mirror::start(process, &Source::of::<Namespace>(), |namespace, _| Arc::new(trimmed(namespace))))
    }
}

pub(crate) fn trimmed(namespace: Json<'_>) -> Document {
    let arena = Arena::new();
    let Some((object, metadata)) = namespace.as_object().zip(namespace.get("metadata").and_then(Json::as_object))
    else {
        return namespace.into();
    };
    Json::Object(object.with(&arena, "metadata", Json::Object(metadata.without(&arena, "managedFields")))).into()
}
