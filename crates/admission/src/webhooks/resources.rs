//! The webhooks that policies need, with Kyverno's names.

use std::collections::{BTreeMap, HashMap, HashSet};

use ephor_policy::{FailurePolicy, Phase};
use ephor_runtime::settings::Settings;
use ephor_runtime::webhooks::Webhook;
use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::Serialize;

use super::groups::hex_digest;
use super::{Group, Served, exclusions};
use crate::flags::Flags;

pub(crate) const RESOURCE_CONFIGURATIONS: [(&str, Phase); 2] = [
    ("kyverno-resource-mutating-webhook-cfg", Phase::Mutating),
    ("kyverno-resource-validating-webhook-cfg", Phase::Validating),
];
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const LONGEST_NAME: usize = 253;

/// What, besides the policies, shapes their webhooks.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) own_namespace: &'a str,
    pub(crate) settings: &'a Settings,
    pub(crate) served: &'a Served,
    pub(crate) flags: &'a Flags,
}

/// How far a webhook gives way when the API server refuses it, so that it does not hold up the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Concession {
    #[default]
    None,
    /// The policies' conditions and selectors are left to the engine, which tests them anyway.
    Broadened,
    Omitted,
}

/// Each group's webhook, in the order of their names.
pub(crate) fn resource_webhooks<'g, 'p>(
    groups: impl IntoIterator<Item = (&'g Group<'p>, Concession)>,
    context: Context<'_>,
) -> Vec<(&'g Group<'p>, Webhook)> {
    let kept = groups.into_iter().filter(|(_, concession)| *concession != Concession::Omitted);
    let mut webhooks: Vec<_> = kept.map(|(group, concession)| (group, webhook(group, concession, context))).collect();
    webhooks.retain(|(_, webhook)| !webhook.rules.is_empty());
    let mut selector_pairs: HashMap<&str, HashSet<String>> = HashMap::new();
    for (group, webhook) in webhooks.iter().filter(|(group, _)| !group.settings.fine_grained) {
        selector_pairs.entry(group.family.prefix).or_default().insert(selector_digest(webhook));
    }
    let mut taken = HashSet::new();
    for (group, webhook) in &mut webhooks {
        let stem = format!("{}-{}", group.family.base_name, webhook.failure_policy.to_ascii_lowercase());
        // Stays the same while policies join and leave, since metrics and messages show the name.
        let by_settings =
            || hex_digest(&format!("{:?}", Webhook { path: String::new(), rules: Vec::new(), ..webhook.clone() }), 4);
        let name = match (group.settings.fine_grained, group.members.len()) {
            (true, 1) => format!("{stem}-finegrained-{}", group.first.identity().key.replace('/', "-")),
            (true, _) => format!("{stem}-finegrained-{}", by_settings()),
            _ if selector_pairs.get(group.family.prefix).is_some_and(|pairs| pairs.len() > 1) => {
                format!("{stem}-{}", selector_digest(webhook))
            }
            _ => stem.clone(),
        };
        let fits = name.len() <= LONGEST_NAME && taken.insert(name.clone());
        webhook.name = if fits {
            name
        } else {
            format!("{stem}-{}", hex_digest(&format!("{}{}", group.namespace, webhook.path), 8))
        };
    }
    webhooks.sort_by(|a, b| a.1.name.cmp(&b.1.name));
    webhooks
}

fn webhook(group: &Group<'_>, concession: Concession, context: Context<'_>) -> Webhook {
    let (own, shared) = (group.settings, &context.settings.selectors);
    let delegated = |selector: &Option<LabelSelector>| selector.clone().filter(|_| concession == Concession::None);
    let mut webhook = Webhook::new("", group.path(), group.family.phase);
    webhook.rules = rules(group, context.served);
    let namespaces = match group.namespace {
        "" => delegated(&own.namespace_selector),
        namespace => {
            Some(LabelSelector { match_expressions: Some(vec![by_name("In", namespace)]), match_labels: None })
        }
    };
    webhook.namespace_selector = without_namespace(both(namespaces, &shared.namespace_selector), context.own_namespace);
    webhook.object_selector = both(delegated(&own.object_selector), &shared.object_selector);
    if concession == Concession::None {
        let of_all = &context.settings.match_conditions;
        webhook.match_conditions.clone_from(if group.is_shared_classic() { of_all } else { &own.match_conditions });
    }
    webhook.match_conditions.extend(exclusions::condition(&webhook.rules, context));
    match group.first.failure_policy() {
        FailurePolicy::Ignore => webhook.failure_policy = "Ignore",
        FailurePolicy::Fail => {
            webhook.match_conditions.extend(context.flags.exclude_bootstrap_resources.then(exclusions::bootstrap))
        }
    }
    if own.exact && group.family.phase == Phase::Validating {
        webhook.match_policy = "Exact";
    }
    if own.reinvoked {
        webhook.reinvocation_policy = Some("IfNeeded");
    }
    webhook.timeout_seconds = own.timeout_seconds.unwrap_or(webhook.timeout_seconds);
    if group.family.kind.is_classic() {
        let timeouts = group.members.iter().filter_map(|(_, webhook)| webhook.timeout_seconds);
        webhook.timeout_seconds = timeouts.fold(context.flags.webhook_timeout, i32::max);
        if group.family.phase == Phase::Validating && !context.flags.admission_reports {
            webhook.side_effects = "None";
        }
    }
    webhook
}

/// Sorted, and each once.
fn rules(group: &Group<'_>, served: &Served) -> Vec<RuleWithOperations> {
    let (mut rules, of_kinds) = (BTreeMap::new(), served.rules(group));
    for rule in group.members.iter().flat_map(|(_, webhook)| &webhook.rules).chain(&of_kinds) {
        // A namespace selector lets cluster-scoped objects pass, so a tenant's webhook would stand in everybody's way.
        let scope = match (rule.scope.as_deref(), group.namespace) {
            (scope, "") => scope.unwrap_or("*"),
            (Some("Cluster"), _) => continue,
            _ => "Namespaced",
        };
        let lists = [&rule.api_groups, &rule.api_versions, &rule.resources, &rule.operations].map(|list| {
            let mut list = list.clone().unwrap_or_default();
            list.sort_unstable();
            list.dedup();
            list
        });
        let [api_groups, api_versions, resources, operations] = lists.clone().map(Some);
        let rule = RuleWithOperations { api_groups, api_versions, resources, operations, scope: Some(scope.into()) };
        rules.insert((lists.map(|list| (list.len(), list)), scope), rule);
    }
    let mut rules: Vec<_> = rules.into_values().collect();
    rules.sort_by(|a, b| (&a.api_groups, &a.api_versions).cmp(&(&b.api_groups, &b.api_versions)));
    rules
}

/// The policy's terms and then the ConfigMap's, which wins where both name a label.
fn both(own: Option<LabelSelector>, shared: &Option<LabelSelector>) -> LabelSelector {
    let (mut expressions, mut labels) = (Vec::new(), BTreeMap::new());
    for selector in own.into_iter().chain(shared.clone()) {
        expressions.extend(selector.match_expressions.unwrap_or_default());
        labels.extend(selector.match_labels.unwrap_or_default());
    }
    LabelSelector {
        match_expressions: Some(expressions).filter(|expressions| !expressions.is_empty()),
        match_labels: Some(labels).filter(|labels| !labels.is_empty()),
    }
}

/// The engine must be able to start without itself, whatever the ConfigMap says.
fn without_namespace(mut selector: LabelSelector, namespace: &str) -> LabelSelector {
    let terms = selector.match_expressions.get_or_insert_default();
    let excludes = |term: &LabelSelectorRequirement| {
        term.key == NAME_LABEL
            && term.operator == "NotIn"
            && term.values.iter().flatten().any(|value| value == namespace)
    };
    if !terms.iter().any(excludes) {
        terms.push(by_name("NotIn", namespace));
    }
    selector
}

fn by_name(operator: &str, namespace: &str) -> LabelSelectorRequirement {
    LabelSelectorRequirement { key: NAME_LABEL.into(), operator: operator.into(), values: Some(vec![namespace.into()]) }
}

/// Over the JSON that Go writes, in which `matchLabels` comes first.
fn selector_digest(webhook: &Webhook) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct InGoOrder<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        match_labels: Option<&'a BTreeMap<String, String>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        match_expressions: Option<&'a [LabelSelectorRequirement]>,
    }
    let pair = [&webhook.namespace_selector, &webhook.object_selector].map(|selector| InGoOrder {
        match_labels: selector.match_labels.as_ref(),
        match_expressions: selector.match_expressions.as_deref(),
    });
    hex_digest(&serde_json::to_string(&pair).unwrap_or_default(), 4)
}
