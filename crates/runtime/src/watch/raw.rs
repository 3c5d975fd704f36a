//! An object as `kube` carries it for us: text that is parsed when it is needed, so that a page of a list stays small.

use std::borrow::Cow;
use std::sync::OnceLock;

use ephor_json::{Arena, Document, Json};
use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub(super) struct Raw<const METADATA_ONLY: bool> {
    text: Box<RawValue>,
    /// The watcher asks an event for its version, and nothing else of any object.
    parsed: OnceLock<Box<(Document, ObjectMeta)>>,
    /// What `meta_mut` gives out, which nothing that reads objects calls.
    unused: Option<Box<ObjectMeta>>,
}

#[derive(Default, Deserialize, Serialize)]
struct Envelope {
    metadata: Names,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
}

impl<const METADATA_ONLY: bool> From<Box<RawValue>> for Raw<METADATA_ONLY> {
    fn from(text: Box<RawValue>) -> Self {
        Raw { text, parsed: OnceLock::new(), unused: None }
    }
}

impl<const METADATA_ONLY: bool> Raw<METADATA_ONLY> {
    /// The items of a list and bare metadata do not say what they are.
    pub(super) fn document(mut self, resource: &ApiResource) -> Document {
        let is_typed = |object: Json<'_>| {
            object.text_at(&["apiVersion"]) == resource.api_version && object.text_at(&["kind"]) == resource.kind
        };
        if let Some(parsed) = self.parsed.take().filter(|parsed| is_typed(parsed.0.root())) {
            return parsed.0;
        }
        self.parse(|arena, object| {
            let word = |text| Json::Str(arena.alloc_str(text));
            let object = object.as_object().unwrap_or_default().with(arena, "apiVersion", word(&resource.api_version));
            Json::Object(object.with(arena, "kind", word(&resource.kind)))
        })
    }

    fn parse(&self, change: impl Copy + for<'a> FnOnce(&'a Arena, Json<'a>) -> Json<'a>) -> Document {
        Document::parse_and(self.text.get(), change).unwrap_or_else(|error| {
            let envelope: Envelope = serde_json::from_str(self.text.get()).unwrap_or_default();
            let Names { name, namespace, .. } = &envelope.metadata;
            tracing::warn!(namespace, name, %error, "only the name of an object can be read");
            serde_json::to_string(&envelope).and_then(|text| Document::parse_and(&text, change)).unwrap_or_default()
        })
    }

    fn with_version(&self) -> Box<(Document, ObjectMeta)> {
        let document = self.parse(|_, object| object);
        let resource_version =
            document.root().at(&["metadata", "resourceVersion"]).and_then(Json::as_str).map(Into::into);
        Box::new((document, ObjectMeta { resource_version, ..ObjectMeta::default() }))
    }
}

impl<const METADATA_ONLY: bool> Resource for Raw<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.parsed.get_or_init(|| self.with_version()).1
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.unused.get_or_insert_default()
    }
}

#[cfg(test)]
mod tests {
    use kube::api::{ObjectList, WatchEvent};

    use super::*;
    use crate::watch::Source;

    #[test]
    fn no_object_breaks_a_list_or_a_watch() {
        let resource = Source::new("", "v1", "Pod", "pods").resource;
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        for (spec, kept) in [(r#"{"replicas":"many"}"#, true), (&deep, false), ("1e999", false)] {
            let object = format!(r#"{{"metadata":{{"name":"a","labels":7}},"spec":{spec}}}"#);
            let list = format!(r#"{{"apiVersion":"v1","kind":"PodList","items":[{object}],"metadata":{{}}}}"#);
            let list: ObjectList<Raw<false>> = serde_json::from_str(&list).unwrap();
            let event = serde_json::from_str(&format!(r#"{{"type":"ADDED","object":{object}}}"#)).unwrap();
            let WatchEvent::<Raw<false>>::Added(watched) = event else { panic!("another event") };
            for document in [list.items[0].clone().document(&resource), watched.document(&resource)] {
                let root = document.root();
                assert_eq!((root.text_at(&["kind"]), root.text_at(&["metadata", "name"])), ("Pod", "a"));
                assert_eq!(root.get("spec").is_some(), kept);
            }
        }
    }
}
