//! Finds the objects that a rule names: the targets of a mutation, and the sources of a copy.
//!
//! A namespaced policy is confined here, after its variables are substituted.

use std::collections::{BTreeMap, HashSet};

use ephor_formats::api::api_version;
use ephor_formats::glob;
use ephor_json::Json;
use ephor_lookup::{Collection, Lookup};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::scope::Run;
use crate::Origin;
use crate::evaluate::Halt;
use crate::matcher::{KindPattern, Selector, labels};
use crate::stored::{ask, objects_in};

/// A resource type that the policy may read.
pub(super) struct Shelf<'r, 'a> {
    run: &'r Run<'a>,
    api_version: String,
    plural: &'a str,
    pub(super) subresource: &'a str,
    pub(super) namespaced: bool,
}

#[derive(Default)]
pub(super) struct Labels {
    selector: Selector,
    /// The part that the API server is asked to apply.
    exact: BTreeMap<String, String>,
}

impl<'r, 'a> Shelf<'r, 'a> {
    pub(super) fn of_kind(run: &'r Run<'a>, api_version: &str, kind: &str) -> Result<Self, Halt> {
        let found = ask(run.scene.answers, Lookup::Resource { api_version: api_version.into(), kind: kind.into() })?;
        Self::new(run, api_version.into(), found)
    }

    /// Those that a text such as `v1/Secret`, `Deployment`, `apps/*/Deployment` or `v1/Node/status` names.
    pub(super) fn named(run: &'r Run<'a>, text: &str) -> Result<Vec<Self>, Halt> {
        let pattern = KindPattern::parse(text);
        let [mut group, version, kind, subresource] =
            [&pattern.group, &pattern.version, &pattern.kind, &pattern.subresource].map(|part| part.as_str());
        // A version alone means the core group, so that `v1/Service` never names a custom kind too.
        if group == "*" && pattern.version.is_literal() && !text.starts_with('*') {
            group = "";
        }
        if ![group, version, kind, subresource].into_iter().any(glob::has_wildcards) {
            let shelf = Self::of_kind(run, &api_version(group, version), kind)?;
            return Ok(vec![Shelf { subresource: run.scene.arena.alloc_str(subresource), ..shelf }]);
        }
        let [group, version, kind, subresource] = [group, version, kind, subresource].map(String::from);
        let found = ask(run.scene.answers, Lookup::ResourceTypes { group, version, kind, subresource })?;
        // Every version of a resource holds the same objects.
        let (mut seen, mut shelves) = (HashSet::new(), Vec::new());
        for &found in found.as_array().unwrap_or_default() {
            let group = found.text_at(&["group"]);
            if seen.insert((group, found.text_at(&["resource"]))) {
                shelves.push(Self::new(run, api_version(group, found.text_at(&["version"])), found)?);
            }
        }
        // The command line knows only the types that it has objects of.
        if shelves.is_empty() && run.scene.request.origin != Origin::CommandLine {
            return Err(Halt::Failed(format!("no resource type matches {text}")));
        }
        Ok(shelves)
    }

    fn new(run: &'r Run<'a>, api_version: String, found: Json<'a>) -> Result<Self, Halt> {
        let (resource, namespaced) = (found.text_at(&["resource"]), found.get("namespaced") == Some(Json::Bool(true)));
        if run.confinement().is_some() && !namespaced {
            return Err(Halt::Failed(format!("a namespaced policy cannot reach {resource}, which are cluster-scoped")));
        }
        let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        Ok(Shelf { run, api_version, plural, subresource, namespaced })
    }

    pub(super) fn collection(&self, namespace: &str) -> Result<Collection, Halt> {
        if let Some(own) = self.run.confinement().filter(|own| *own != namespace) {
            return Err(Halt::Failed(format!("a policy in namespace {own:?} cannot read objects in {namespace:?}")));
        }
        let namespace = if self.namespaced { namespace } else { "" }.into();
        Ok(Collection { api_version: self.api_version.clone(), resource: self.plural.into(), namespace })
    }

    /// Null if there is none.
    pub(super) fn get(&self, namespace: &str, name: &str) -> Result<Json<'a>, Halt> {
        if self.namespaced && namespace.is_empty() {
            return Err(Halt::Failed(format!("{} needs a namespace", self.describe(name))));
        }
        ask(self.run.scene.answers, Lookup::Get { collection: self.collection(namespace)?, name: name.into() })
    }

    /// An empty namespace means all of them.
    pub(super) fn list(&self, namespace: &str, wanted: &Labels) -> Result<Vec<Json<'a>>, Halt> {
        let scene = self.run.scene;
        let list =
            ask(scene.answers, Lookup::List { collection: self.collection(namespace)?, labels: wanted.exact.clone() })?;
        let mut objects = objects_in(scene.arena, list);
        self.run.budget.spend(objects.len());
        objects.retain(|&object| wanted.select(object));
        Ok(objects)
    }

    /// What is read and written through the subresource of this object.
    pub(super) fn through_subresource(&self, parent: Json<'a>) -> Result<Json<'a>, Halt> {
        if ["", "status", "resize", "ephemeralcontainers"].contains(&self.subresource) {
            return Ok(parent);
        }
        let (namespace, name) = (parent.text_at(&["metadata", "namespace"]), parent.text_at(&["metadata", "name"]));
        let resource = format!("{}/{}", self.plural, self.subresource);
        let collection = Collection { resource, ..self.collection(namespace)? };
        match ask(self.run.scene.answers, Lookup::Get { collection, name: name.into() })? {
            Json::Null => Err(Halt::Failed(format!("{} has no {}", self.describe(name), self.subresource))),
            object => Ok(object),
        }
    }

    /// As the API server names an object in an error.
    pub(super) fn describe(&self, name: &str) -> String {
        match self.api_version.split_once('/') {
            Some((group, _)) => format!("{}.{group} {name:?}", self.plural),
            None => format!("{} {name:?}", self.plural),
        }
    }
}

impl Labels {
    /// Reads a selector whose variables are substituted. Null selects everything.
    pub(super) fn read(selector: Option<Json<'_>>) -> Result<Self, Halt> {
        let invalid = |cause: String| Halt::Failed(format!("invalid selector: {cause}"));
        let source = selector.unwrap_or_default().to_typed::<Option<LabelSelector>>();
        let source = source.map_err(|cause| invalid(cause.to_string()))?.unwrap_or_default();
        let selector = Selector::compile(&source).map_err(invalid)?;
        Ok(Labels { selector, exact: source.match_labels.unwrap_or_default() })
    }

    pub(super) fn select(&self, object: Json<'_>) -> bool {
        self.selector.matches(labels(object))
    }
}

/// A text field of a rule whose variables are substituted. It is empty only if it was written or resolved so: an
/// empty name or namespace may stand for all, which a variable without a value must not.
pub(super) fn text<'a>(rendered: Json<'a>, path: &[&str]) -> Result<&'a str, Halt> {
    match rendered.at(path) {
        None => Ok(""),
        Some(Json::Str(text)) => Ok(text),
        Some(_) => Err(Halt::Failed(format!("{} must resolve to a string", path.join(".")))),
    }
}
