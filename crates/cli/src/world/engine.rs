//! The engine's own settings, which keep some requests and objects from every policy.

use std::collections::BTreeMap;

use ephor_json::{Arena, Json};
use ephor_lookup::Lookup;
use ephor_policy::{Operation, Origin, Request, Stage};
use ephor_runtime::lookups::HeldRoles;
use ephor_runtime::settings::{ResourceFilter, Settings};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::World;
use crate::input::policies::Family;
use crate::input::resources::NAME_LABEL;

pub(crate) struct Engine {
    pub(crate) settings: Settings,
    /// Where the settings are from, for a message.
    pub(crate) origin: String,
    pub(crate) namespace: String,
    /// `--exceptionNamespace`, unless exceptions are off.
    pub(crate) exception_namespace: Option<String>,
}

impl Default for Engine {
    fn default() -> Self {
        let (origin, namespace) = ("the default settings".into(), "kyverno".into());
        Engine { settings: Settings::fallback(), origin, namespace, exception_namespace: Some("*".into()) }
    }
}

impl World {
    /// Why no request for this object reaches the engine's policies, if none does.
    pub(crate) fn barrier(&self, object: Json<'_>) -> Option<String> {
        let Engine { settings, origin, namespace: own, .. } = &self.engine;
        let arena = Arena::new();
        let request = self.plain_request(&arena, object);
        let home = if request.resource.is_namespace() { request.name } else { request.namespace };
        if home == own {
            return Some(format!("The webhooks leave out the engine's own namespace, {own}"));
        }
        if request.resource.group == "coordination.k8s.io" && request.resource.plural == "leases" {
            return Some("The webhooks leave out Leases".into());
        }
        if let Some(selector) = settings.selectors.namespace_selector.as_ref().filter(|_| !home.is_empty()) {
            let stored = self.answer(&Lookup::Namespace { name: home.into() }, Family::Classic, Stage::Validate);
            let stored = stored.unwrap_or_default();
            let mut labels = labels(if request.resource.is_namespace() { object } else { stored.root() });
            labels.insert(NAME_LABEL.into(), home.into());
            if let Some(unmet) = unmet(selector, &labels) {
                return Some(format!("The webhooks ask only for namespaces with `{unmet}`, by {origin}"));
            }
        }
        if let Some(unmet) = settings.selectors.object_selector.as_ref().and_then(|it| unmet(it, &labels(object))) {
            return Some(format!("The webhooks ask only for objects with `{unmet}`, by {origin}"));
        }
        if let Some(filter) = settings.resource_filters.iter().find(|filter| filter.matches(&request)) {
            return Some(format!("The filter {} is among the resourceFilters of {origin}", written(filter)));
        }
        let requester = self.requester.as_ref()?;
        let held = HeldRoles { roles: requester.roles.clone(), cluster_roles: requester.cluster_roles.clone() };
        let (name, groups) = (&requester.user_info.username, requester.user_info.groups.iter().map(String::as_str));
        settings.excludes(name, groups, &held).then(|| format!("The requester {name} is excluded by {origin}"))
    }

    /// The request that filters are tried on.
    pub(crate) fn plain_request<'a>(&self, arena: &'a Arena, object: Json<'a>) -> Request<'a> {
        let plural = arena.alloc_str(&self.kinds.plural(object.text_at(&["apiVersion"]), object.text_at(&["kind"])));
        Request::simulate(arena, object, plural, Operation::Create, Origin::Admission)
    }
}

fn labels(object: Json<'_>) -> BTreeMap<String, String> {
    object.at(&["metadata", "labels"]).and_then(|labels| labels.to_typed().ok()).unwrap_or_default()
}

/// The selector as kubectl writes one, unless it holds.
fn unmet(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> Option<String> {
    Selector::try_from(selector.clone()).ok().filter(|it| !it.matches(labels)).map(|it| it.to_string())
}

fn written(filter: &ResourceFilter) -> String {
    let slash = if filter.subresource.as_str().is_empty() { "" } else { "/" };
    let [kind, subresource, namespace, name] =
        [&filter.kind, &filter.subresource, &filter.namespace, &filter.name].map(|glob| glob.as_str());
    format!("[{kind}{slash}{subresource},{namespace},{name}]")
}
