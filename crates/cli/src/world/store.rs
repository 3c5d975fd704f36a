//! Objects in memory, which answer as an API server would.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ephor_json::{Arena, Document, Json};
use ephor_lookup::{Answer, Collection, Failure, Lookup};
use parking_lot::Mutex;

use super::shared;
use crate::input::resources::Key;
use crate::kinds::Kinds;

/// By namespace and name.
type Objects = BTreeMap<(String, String), Arc<Document>>;

#[derive(Default)]
pub(crate) struct Store {
    /// By API version and plural.
    types: HashMap<(String, String), Objects>,
    /// A policy asks for the same list once for each resource.
    lists: Mutex<HashMap<Lookup, Arc<Document>>>,
}

impl Store {
    /// Of two objects with the same name, the first stays.
    pub(crate) fn add(&mut self, object: &Arc<Document>, kinds: &Kinds) {
        let key = Key::of(object.root());
        let objects = self.types.entry((key.api_version.into(), kinds.plural(key.api_version, key.kind))).or_default();
        objects.entry((key.namespace.into(), key.name.into())).or_insert_with(|| Arc::clone(object));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.types.is_empty()
    }

    pub(super) fn namespace(&self, name: &str) -> Option<Arc<Document>> {
        let all = Collection { api_version: "v1".into(), resource: "namespaces".into(), namespace: String::new() };
        self.get(&all, name).cloned()
    }

    /// Whether it has the object, or for a list any object of the type.
    pub(super) fn can_answer(&self, lookup: &Lookup) -> bool {
        match lookup {
            Lookup::Get { collection, name } => self.get(collection, name).is_some(),
            Lookup::List { collection, .. } => self.of_type(collection).is_some(),
            _ => false,
        }
    }

    pub(super) fn answer(&self, lookup: &Lookup) -> Answer {
        Ok(match lookup {
            Lookup::Get { collection, name } => self.get(collection, name).cloned().unwrap_or_default(),
            Lookup::List { collection, labels } => self.list(lookup, collection, |namespace, object| {
                let has = |(key, value): (&String, &String)| {
                    object.at(&["metadata", "labels", key]) == Some(Json::Str(value))
                };
                (collection.namespace.is_empty() || collection.namespace == namespace) && labels.iter().all(has)
            }),
            _ => Arc::default(),
        })
    }

    /// As Kyverno reads a Context file, which tests rely on: what is missing is an error, labels select nothing, and
    /// no namespace does not mean all.
    pub(super) fn answer_as_context_file(&self, lookup: &Lookup) -> Answer {
        match lookup {
            Lookup::List { collection, .. } if self.can_answer(lookup) => {
                Ok(self.list(lookup, collection, |namespace, _| namespace == collection.namespace))
            }
            Lookup::List { collection, .. } => {
                Err(Failure::Other(format!("{} resource not found", collection.resource)))
            }
            Lookup::Get { collection, name } if !self.can_answer(lookup) => {
                Err(Failure::Other(format!("{} {name:?} not found", collection.resource)))
            }
            _ => self.answer(lookup),
        }
    }

    fn of_type(&self, collection: &Collection) -> Option<&Objects> {
        self.types.get(&(collection.api_version.clone(), collection.resource.clone()))
    }

    fn get(&self, collection: &Collection, name: &str) -> Option<&Arc<Document>> {
        self.of_type(collection)?.get(&(collection.namespace.clone(), name.into()))
    }

    fn list(&self, lookup: &Lookup, collection: &Collection, wanted: impl Fn(&str, Json<'_>) -> bool) -> Arc<Document> {
        let build = || {
            let (arena, all) = (Arena::new(), self.of_type(collection).into_iter().flatten());
            let items = all.filter(|((namespace, _), object)| wanted(namespace, object.root()));
            let items = Json::array(&arena, items.map(|(_, object)| object.root()));
            let version = Json::Str(&collection.api_version);
            shared(Json::object(&arena, [("apiVersion", version), ("items", items), ("kind", Json::Str("List"))]))
        };
        Arc::clone(self.lists.lock().entry(lookup.clone()).or_insert_with(build))
    }
}
