//! Objects in memory, which answer as an API server would.

use std::collections::{BTreeMap, HashMap};
use std::iter;
use std::sync::Arc;

use ephor_formats::api::ResourcePath;
use ephor_formats::glob;
use ephor_json::{Arena, Document, Json};
use ephor_lookup::{Answer, Collection, Failure, Lookup, Method};
use parking_lot::Mutex;
use serde_json::json;
use url::form_urlencoded;

use super::{encode, shared};
use crate::input::resources::Key;
use crate::kinds::Kinds;

/// By namespace and name.
type Objects = BTreeMap<(String, String), Arc<Document>>;

#[derive(Default)]
pub(crate) struct Store {
    /// By API version and plural.
    types: BTreeMap<(String, String), Objects>,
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

    /// An object of `v1`, or null.
    pub(super) fn core(&self, plural: &str, namespace: &str, name: &str) -> Arc<Document> {
        let all = Collection { api_version: "v1".into(), resource: plural.into(), namespace: namespace.into() };
        self.get(&all, name).cloned().unwrap_or_default()
    }

    /// For a kind without namespaces that was put in `default` because nothing said so. Null if there is none.
    pub(super) fn in_any_namespace(&self, collection: &Collection, name: &str) -> Arc<Document> {
        let mut all = self.of_type(collection).into_iter().flatten();
        all.find(|((_, own), _)| own == name).map(|(_, object)| Arc::clone(object)).unwrap_or_default()
    }

    /// A GET of one object or of a list, which equality selectors on labels may narrow.
    pub(super) fn api(&self, method: Method, address: &str) -> Answer {
        let unanswerable = |what: &str| Failure::Other(format!("only a cluster can answer {what}; use --cluster"));
        if method == Method::Post {
            return Err(unanswerable("a POST"));
        }
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let ResourcePath { api_version, namespace, plural, name } =
            ResourcePath::parse(path).ok_or_else(|| unanswerable("this path"))?;
        let collection = Collection { api_version, resource: plural.into(), namespace: namespace.into() };
        match name {
            Some(name) => self.get(&collection, name).cloned().ok_or_else(|| not_found(plural, name)),
            None => {
                let labels = wanted_labels(query).ok_or_else(|| unanswerable("this query"))?;
                self.answer(&Lookup::List { collection, labels })
            }
        }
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
            Lookup::ResourceTypes { group, version, kind, subresource } => {
                return self.types_matching([group, version, kind], subresource);
            }
            _ => Arc::default(),
        })
    }

    /// The types that it has objects of. Any of them has whatever subresource is named.
    fn types_matching(&self, globs: [&str; 3], subresource: &str) -> Answer {
        let describe = |((_, plural), objects): (&(String, String), &Objects)| {
            let key = Key::of(objects.values().next()?.root());
            let (group, version) = key.group_and_version();
            let matches = iter::zip(globs, [group, version, key.kind]).all(|(glob, text)| glob::matches(glob, text));
            let resource =
                if glob::matches(subresource, "") { plural.clone() } else { format!("{plural}/{subresource}") };
            let namespaced = !key.namespace.is_empty();
            matches.then(|| json!({"group": group, "version": version, "resource": resource, "namespaced": namespaced}))
        };
        encode(&self.types.iter().filter_map(describe).collect::<Vec<_>>())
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
            Lookup::Get { collection, name } if !self.can_answer(lookup) => Err(not_found(&collection.resource, name)),
            _ => self.answer(lookup),
        }
    }

    fn of_type(&self, collection: &Collection) -> Option<&Objects> {
        let plural = collection.resource.split('/').next().unwrap_or_default();
        self.types.get(&(collection.api_version.clone(), plural.into()))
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

fn not_found(plural: &str, name: &str) -> Failure {
    Failure::Other(format!("{plural} {name:?} not found"))
}

/// The labels that a query selects; `None` if it asks for anything else.
fn wanted_labels(query: &str) -> Option<BTreeMap<String, String>> {
    let mut labels = BTreeMap::new();
    for (parameter, selector) in form_urlencoded::parse(query.as_bytes()) {
        for term in selector.split(',').filter(|term| !term.is_empty()) {
            let (key, value) =
                term.split_once('=').filter(|(key, _)| parameter == "labelSelector" && !key.ends_with('!'))?;
            labels.insert(key.trim().into(), value.trim_start_matches('=').trim().into());
        }
    }
    Some(labels)
}
