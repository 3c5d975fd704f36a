//! The `kyverno` ConfigMap, reloaded live. A value that does not parse is logged, and its default applies.

mod filters;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use ephor_formats::{Glob, Quantity};
use ephor_jmespath::image::Image;
use ephor_json::Json;
use ephor_policy::{ContextSettings, DefaultRegistry};
use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::filters::{NameList, ResourceFilter};
use crate::lookups::HeldRoles;
use crate::watch::Source;
use crate::{Mirror, Process};

/// What applies while there is no ConfigMap: the chart's exclusions, without which one policy could lock the cluster.
const FALLBACK: [(&str, &str); 3] = [
    ("excludeGroups", "system:nodes"),
    (
        "resourceFilters",
        "[*/*,kube-system,*][*/*,kube-public,*][*/*,kube-node-lease,*][Event,*,*][Node/*,*,*][APIService/*,*,*]\
         [ReplicaSet/*,*,*][TokenReview,*,*][SubjectAccessReview,*,*][SelfSubjectAccessReview,*,*][Binding,*,*]\
         [Pod/binding,*,*][EphemeralReport,*,*][ClusterEphemeralReport,*,*]",
    ),
    (
        "webhooks",
        r#"{"namespaceSelector": {"matchExpressions":
            [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}]}}"#,
    ),
];

#[derive(Clone)]
pub struct LiveSettings {
    stored: Mirror<Arc<Settings>>,
    fallback: Arc<Settings>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    pub resource_filters: Vec<ResourceFilter>,
    /// Their positions by kind, with those that have a wildcard under `*`.
    filters_by_kind: BTreeMap<String, Vec<usize>>,
    pub excluded_usernames: NameList,
    pub excluded_groups: NameList,
    pub excluded_roles: NameList,
    pub excluded_cluster_roles: NameList,
    pub selectors: Selectors,
    pub webhook_annotations: BTreeMap<String, String>,
    pub webhook_labels: BTreeMap<String, String>,
    pub match_conditions: Vec<MatchCondition>,
    update_request_threshold: Option<usize>,
    pub(crate) success_events: bool,
    pub(crate) success_event_actions: Vec<String>,
    default_registry: Option<String>,
    registry_mutation: Option<bool>,
    max_context_size: Option<usize>,
}

/// What every resource webhook is limited to.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Selectors {
    pub namespace_selector: Option<LabelSelector>,
    pub object_selector: Option<LabelSelector>,
}

impl LiveSettings {
    /// All callers share one watch.
    pub fn start(process: &Process) -> Self {
        process.settings().get_or_init(|| Self::watch(process)).clone()
    }

    fn watch(process: &Process) -> Self {
        let identity = process.identity();
        let source = Source::of::<ConfigMap>().within(&identity.namespace).named(&identity.settings);
        let stored = Mirror::start(process, &source, |object, _| Arc::new(Settings::read(object)));
        LiveSettings { stored, fallback: Arc::new(Settings::fallback()) }
    }

    pub fn current(&self) -> Arc<Settings> {
        self.stored.only().unwrap_or_else(|| Arc::clone(&self.fallback))
    }

    pub fn is_listed(&self) -> bool {
        self.stored.is_listed()
    }

    pub async fn listed(&mut self) {
        self.stored.listed().await;
    }

    pub async fn changed(&mut self) {
        self.stored.changed().await;
    }
}

impl Settings {
    /// Reads a ConfigMap.
    pub fn read(object: Json<'_>) -> Self {
        let text = |key| object.text_at(&["data", key]);
        let resource_filters = ResourceFilter::parse_all(text("resourceFilters"));
        let mut filters_by_kind = BTreeMap::<_, Vec<_>>::new();
        for (position, ResourceFilter { kind, .. }) in resource_filters.iter().enumerate() {
            filters_by_kind
                .entry(if kind.is_literal() { kind.as_str() } else { "*" }.into())
                .or_default()
                .push(position);
        }
        Settings {
            resource_filters,
            filters_by_kind,
            excluded_usernames: NameList::parse(text("excludeUsernames")),
            excluded_groups: NameList::parse(text("excludeGroups")),
            excluded_roles: NameList::parse(text("excludeRoles")),
            excluded_cluster_roles: NameList::parse(text("excludeClusterRoles")),
            // The default of this one is the chart's, so that a typing error does not put `kube-system` under policy.
            selectors: match text("webhooks").trim() {
                "" => Selectors::default(),
                _ => setting(object, "webhooks", from_json).unwrap_or_else(|| Self::fallback().selectors),
            },
            webhook_annotations: setting(object, "webhookAnnotations", from_json).unwrap_or_default(),
            webhook_labels: setting(object, "webhookLabels", from_json).unwrap_or_default(),
            match_conditions: setting(object, "matchConditions", from_json).unwrap_or_default(),
            update_request_threshold: setting(object, "updateRequestThreshold", str::parse),
            success_events: setting(object, "generateSuccessEvents", crate::flags::boolean).unwrap_or_default(),
            success_event_actions: words(text("successEventActions")).map(String::from).collect(),
            default_registry: setting(object, "defaultRegistry", registry),
            registry_mutation: setting(object, "enableDefaultRegistryMutation", crate::flags::boolean),
            max_context_size: setting(object, "maxContextSize", bytes),
        }
    }

    /// What shapes the variables of classic rules.
    pub fn context(&self) -> ContextSettings<'_> {
        let usual = ContextSettings::default();
        let name = self.default_registry.as_deref().unwrap_or(usual.default_registry.name);
        let mutation = self.registry_mutation.unwrap_or(usual.default_registry.mutation);
        ContextSettings {
            default_registry: DefaultRegistry { name, mutation },
            max_context_size: self.max_context_size.unwrap_or(usual.max_context_size),
        }
    }

    /// What applies while there is no ConfigMap.
    pub fn fallback() -> Self {
        let arena = ephor_json::Arena::new();
        let data = Json::object(&arena, FALLBACK.map(|(key, value)| (key, Json::Str(value))));
        Self::read(Json::object(&arena, [("data", data)]))
    }

    pub fn update_request_threshold(&self) -> usize {
        self.update_request_threshold.unwrap_or(1000)
    }

    /// Whether `resourceFilters` covers a request. For a subresource, its kind must be the parent's.
    pub fn filters_out(&self, request: &ephor_policy::Request<'_>) -> bool {
        let positions = [request.resource.kind, "*"].into_iter().filter_map(|kind| self.filters_by_kind.get(kind));
        positions.flatten().filter_map(|position| self.resource_filters.get(*position)).any(|it| it.matches(request))
    }

    /// Whether `resourceFilters` keeps an object from being cleaned up.
    pub fn spares(&self, request: &ephor_policy::Request<'_>) -> bool {
        // Kyverno puts the kind where the subresource belongs, so that `[*/*,kube-system,*]` protects and `[Event,*,*]`
        // does not. Policies that clean up Events depend on it.
        self.filters_out(&ephor_policy::Request { subresource: request.resource.kind, ..*request })
    }

    /// Whether no policy sees what this requester does.
    pub fn excludes<'a>(
        &self,
        username: &str,
        groups: impl Iterator<Item = &'a str> + Clone,
        held: &HeldRoles,
    ) -> bool {
        let lists =
            [&self.excluded_usernames, &self.excluded_groups, &self.excluded_roles, &self.excluded_cluster_roles];
        let any = |[usernames, of_groups, roles, cluster_roles]: [&Vec<Glob>; 4]| {
            let covers = |globs: &[Glob], name: &str| globs.iter().any(|glob| glob.matches(name));
            covers(usernames, username)
                || groups.clone().any(|group| covers(of_groups, group))
                || held.roles.iter().any(|role| covers(roles, role))
                || held.cluster_roles.iter().any(|role| covers(cluster_roles, role))
        };
        any(lists.map(|list| &list.excluded)) && !any(lists.map(|list| &list.included))
    }
}

/// One key of a ConfigMap; `None` if it is absent, empty or, with a warning, wrong.
pub(crate) fn setting<T, E: Display>(
    object: Json<'_>,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Option<T> {
    let text = Some(object.text_at(&["data", key]).trim()).filter(|text| !text.is_empty())?;
    let config_map = object.text_at(&["metadata", "name"]);
    parse(text).map_err(|error| tracing::warn!(config_map, key, error = error.to_string(), "using the default")).ok()
}

fn registry(name: &str) -> Result<String, &'static str> {
    let completed = Image::parse("image", DefaultRegistry { name, mutation: true });
    completed.map(|_| name.into()).map_err(|_| "it must be a host name, which a path may follow")
}

fn bytes(text: &str) -> Result<usize, &'static str> {
    let quantity = Quantity::parse(text).ok().filter(|quantity| quantity.sign() >= 0);
    quantity
        .map(|quantity| quantity.as_approximate_float().ceil() as usize)
        .ok_or("it must be a number of bytes, such as 4Mi")
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}

/// The entries of a comma-separated list.
pub(crate) fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use ephor_json::Document;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_forced_inclusion_beats_every_exclusion() {
        let held = HeldRoles { roles: vec!["shop:editor".into()], cluster_roles: vec!["view".into()] };
        for (data, excluded) in [
            (json!({}), false),
            (json!({"excludeUsernames": "bob, a?a"}), true),
            (json!({"excludeGroups": "system:*"}), true),
            (json!({"excludeRoles": "editor"}), false),
            (json!({"excludeRoles": "*:editor"}), true),
            (json!({"excludeUsernames": "*", "excludeClusterRoles": "!view"}), false),
            (json!({"excludeClusterRoles": "view,!edit"}), true),
        ] {
            let settings = Settings::read(Document::encode(&json!({"data": data})).unwrap().root());
            assert_eq!(
                settings.excludes("ada", ["ops", "system:authenticated"].into_iter(), &held),
                excluded,
                "{data}"
            );
        }
    }

    #[test]
    fn a_wrong_value_costs_only_its_own_key() {
        let data = json!({"data": {
            "webhooks": "{oops", "webhookLabels": "7", "webhookAnnotations": r#"{"a": "b"}"#, "generateSuccessEvents": "True\n",
        }});
        let settings = Settings::read(Document::encode(&data).unwrap().root());
        assert!(settings.success_events && settings.webhook_labels.is_empty());
        assert_eq!(settings.webhook_annotations["a"], "b");
        let excluded = settings.selectors.namespace_selector.unwrap().match_expressions.unwrap();
        assert_eq!(excluded[0].values.as_deref().unwrap(), ["kube-system"]);
    }

    #[test]
    fn the_settings_of_classic_variables_are_read_or_keep_their_defaults() {
        for (values, expected) in [
            (["", "", ""], ("docker.io", true, 2 << 20)),
            (["mirror.example/hub", "false", "1.5Gi"], ("mirror.example/hub", false, 3 << 29)),
            (["https://mirror.example", "maybe", "-1"], ("docker.io", true, 2 << 20)),
            (["mirror.example:5000", "true", "0"], ("mirror.example:5000", true, 0)),
        ] {
            let keys = ["defaultRegistry", "enableDefaultRegistryMutation", "maxContextSize"];
            let data: BTreeMap<_, _> = keys.into_iter().zip(values).collect();
            let settings = Settings::read(Document::encode(&json!({"data": data})).unwrap().root());
            let ContextSettings { default_registry, max_context_size } = settings.context();
            assert_eq!((default_registry.name, default_registry.mutation, max_context_size), expected);
        }
    }
}
