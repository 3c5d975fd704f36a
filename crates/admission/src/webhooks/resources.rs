//! The webhooks that policies need, with Kyverno's names.

use std::collections::{BTreeMap, HashMap, HashSet};

use ephor_policy::{FailurePolicy, Phase, PolicyKind};
use ephor_runtime::settings::Settings;
use ephor_runtime::webhooks::Webhook;
use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::Serialize;

use super::groups::{hex_digest, segment};
use super::{FAMILIES, Group, Served, exclusions, rule};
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

/// For `--autoUpdateWebhooks=false`: the shared webhooks of classic policies, on everything that is not excluded.
pub(crate) fn catch_all_webhooks(phase: Phase, context: Context<'_>) -> Vec<Webhook> {
    let operations: &[&str] = match phase {
        Phase::Mutating => &["CREATE", "UPDATE"],
        Phase::Validating => &["CONNECT", "CREATE", "DELETE", "UPDATE"],
    };
    let mut webhooks = Vec::new();
    for family in FAMILIES.iter().filter(|family| family.kind == PolicyKind::ClusterPolicy && family.phase == phase) {
        for failure_policy in [FailurePolicy::Fail, FailurePolicy::Ignore] {
            let segment = segment(failure_policy);
            let name = format!("{}{}", family.base_name, segment.replace('/', "-"));
            let mut webhook = Webhook::new(name, format!("{}{segment}", family.prefix), phase);
            webhook.rules = vec![rule("*", &["*/*"], operations)];
            webhook.match_conditions.clone_from(&context.settings.match_conditions);
            add_classic_settings(&mut webhook, phase, None, context.flags);
            webhooks.push(limited(webhook, failure_policy, context));
        }
    }
    webhooks
}

fn webhook(group: &Group<'_>, concession: Concession, context: Context<'_>) -> Webhook {
    let (own, phase) = (group.settings, group.family.phase);
    let mut webhook = Webhook::new("", group.path(), phase);
    webhook.rules = rules(group, context.served);
    if concession == Concession::None {
        let of_all = &context.settings.match_conditions;
        webhook.match_conditions.clone_from(if group.is_shared_classic() { of_all } else { &own.match_conditions });
        webhook.namespace_selector = own.namespace_selector.clone().unwrap_or_default();
        webhook.object_selector = own.object_selector.clone().unwrap_or_default();
    }
    if !group.namespace.is_empty() {
        let terms = vec![by_name("In", group.namespace)];
        webhook.namespace_selector = LabelSelector { match_expressions: Some(terms), match_labels: None };
    }
    if own.exact && phase == Phase::Validating {
        webhook.match_policy = "Exact";
    }
    if own.reinvoked {
        webhook.reinvocation_policy = Some("IfNeeded");
    }
    let longest = group.members.iter().filter_map(|(_, webhook)| webhook.timeout_seconds).max();
    match group.family.kind.is_classic() {
        true => add_classic_settings(&mut webhook, phase, longest, context.flags),
        false => webhook.timeout_seconds = longest.unwrap_or(webhook.timeout_seconds),
    }
    limited(webhook, group.first.failure_policy(), context)
}

fn add_classic_settings(webhook: &mut Webhook, phase: Phase, timeout_seconds: Option<i32>, flags: &Flags) {
    webhook.timeout_seconds = timeout_seconds.unwrap_or_default().max(flags.webhook_timeout);
    match phase {
        Phase::Mutating => webhook.reinvocation_policy = Some("IfNeeded"),
        Phase::Validating if !flags.admission_reports => webhook.side_effects = "None",
        Phase::Validating => {}
    }
}

/// Adds what keeps every resource webhook away from what the operator has excluded, and from the engine itself.
fn limited(mut webhook: Webhook, failure_policy: FailurePolicy, context: Context<'_>) -> Webhook {
    let shared = &context.settings.selectors;
    let namespaces = both(webhook.namespace_selector, &shared.namespace_selector);
    webhook.namespace_selector = without_namespace(namespaces, context.own_namespace);
    webhook.object_selector = both(webhook.object_selector, &shared.object_selector);
    webhook.match_conditions.extend(exclusions::condition(&webhook.rules, context));
    match failure_policy {
        FailurePolicy::Ignore => webhook.failure_policy = "Ignore",
        FailurePolicy::Fail => {
            webhook.match_conditions.extend(context.flags.exclude_bootstrap_resources.then(exclusions::bootstrap))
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
fn both(own: LabelSelector, shared: &Option<LabelSelector>) -> LabelSelector {
    let (mut expressions, mut labels) = (Vec::new(), BTreeMap::new());
    for selector in [own].into_iter().chain(shared.clone()) {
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
