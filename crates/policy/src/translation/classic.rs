//! A ClusterPolicy with one `validate.cel` rule: its filters and exceptions become resource rules and selectors.

use ephor_api::cel::{ResourceRule, ValidationAction};
use ephor_api::classic::{self as api, PolicySpec, ResourceDescription, ResourceFilter};
use ephor_formats::glob;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use serde_json::json;

use super::{Draft, EPHEMERAL, decline, list};
use crate::matcher::Filters;
use crate::{ActivePolicy, KindPattern};

/// The group, version and plural of each served resource that a kind names.
pub type Resolver<'a> = &'a dyn Fn(&KindPattern) -> Vec<[String; 3]>;

const NAMESPACE: &str = "request.?namespace.orValue('')";

pub(super) fn draft(spec: &PolicySpec, active: &ActivePolicy, resolve: Resolver<'_>) -> Result<Draft, String> {
    let [rule] = spec.rules.as_slice() else { return Err("multiple rules are not applicable".into()) };
    let validation = rule.validate.as_ref();
    let (validation, cel) = validation.and_then(|it| Some((it, it.cel.as_ref()?))).ok_or("it has no CEL rule")?;
    decline(!rule.preconditions.is_null(), "preconditions are not applicable")?;
    let overrides = spec.validation_failure_action_overrides.len() + validation.failure_action_overrides.len();
    decline(overrides > 0, "overrides of the failure action are not applicable")?;

    let mut validations = cel.expressions.clone();
    for check in validations.iter_mut().filter(|check| check.message.is_empty()) {
        check.message = validation.message.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    let actions: &[ValidationAction] = match active.policy().enforces() {
        true => &[ValidationAction::Deny],
        false => &[ValidationAction::Audit, ValidationAction::Warn],
    };
    let mut binding = json!({"validationActions": actions});
    if let Some(mut reference) = cel.param_ref.clone() {
        if reference.parameter_not_found_action.is_empty() {
            reference.parameter_not_found_action = if reference.name.is_empty() { "Allow" } else { "Deny" }.into();
        }
        binding = json!({"validationActions": actions, "paramRef": reference});
    }
    // An expression that breaks is a violation whatever the policy says, so `failurePolicy` stays Fail.
    let mut draft = Draft {
        variables: cel.variables.clone(),
        rest: json!({"validations": validations, "auditAnnotations": cel.audit_annotations, "paramKind": cel.param_kind}),
        binding,
        ..Draft::default()
    };
    let gates = spec.webhook_configuration.iter().flat_map(|webhook| &webhook.match_conditions);
    for condition in rule.cel_preconditions.iter().chain(gates) {
        draft.add_condition(&condition.name, condition.expression.clone());
    }

    include(&mut draft, &descriptions(Filters::written(&rule.r#match), "the match block")?, resolve)?;
    draft.constraints = super::constraints(Some(&draft.constraints), cel);
    let mut excluded = Vec::new();
    if let Some(block) = &rule.exclude {
        excluded = descriptions(Filters::written(block), "the exclude block")?;
        excluded.retain(|description| *description != ResourceDescription::default());
    }
    for exception in active.exceptions().filter_map(|exception| exception.classic.as_ref()) {
        excluded.extend(exempted(&exception.source, &active.policy().identity().key, &rule.name)?);
    }
    excluded.iter().try_for_each(|description| exclude(&mut draft, description, resolve))?;
    Ok(draft)
}

/// Nothing if the exception is not one from this rule.
fn exempted(spec: &api::PolicyExceptionSpec, policy: &str, rule: &str) -> Result<Vec<ResourceDescription>, String> {
    let entries = || spec.exceptions.iter().filter(|entry| entry.policy_name == policy);
    decline(entries().any(|it| it.rule_names.len() > 1), "multiple ruleNames in a PolicyException are not applicable")?;
    let names_rule = entries().flat_map(|entry| &entry.rule_names).any(|name| glob::matches(name, rule));
    if !names_rule || !spec.pod_security.is_empty() {
        return Ok(Vec::new());
    }
    decline(spec.conditions.is_some(), "conditions in a PolicyException are not applicable")?;
    let api::ResourceFilters { any, all } = spec.r#match.clone();
    descriptions(Filters::written(&api::MatchResources { any, all, ..Default::default() }), "a PolicyException")
}

/// Alternatives, each of which resource rules and selectors can say.
fn descriptions(
    (filters, needs_all): (Vec<ResourceFilter>, bool),
    place: &str,
) -> Result<Vec<ResourceDescription>, String> {
    let refuse = |holds, what: &str| decline(holds, &format!("{what} in {place} are not applicable"));
    refuse(needs_all && filters.len() > 1, "multiple 'all' entries")?;
    let describe = |ResourceFilter { mut resources, roles, cluster_roles, subjects }| -> Result<_, String> {
        refuse(roles.len() + cluster_roles.len() + subjects.len() > 0, "roles, clusterRoles and subjects")?;
        refuse(!resources.annotations.is_empty(), "annotations")?;
        resources.names.extend(Some(std::mem::take(&mut resources.name)).filter(|name| !name.is_empty()));
        let mut names = resources.names.iter().chain(&resources.namespaces);
        refuse(names.any(|name| name.contains(['*', '?'])), "wildcards in names and namespaces")?;
        Ok(resources)
    };
    filters.into_iter().map(describe).collect()
}

fn include(draft: &mut Draft, alternatives: &[ResourceDescription], resolve: Resolver<'_>) -> Result<(), String> {
    let first = alternatives.first().ok_or("it matches nothing")?;
    let selects = |it: &ResourceDescription| it.selector.is_some() || it.namespace_selector.is_some();
    decline(
        alternatives.len() > 1 && alternatives.iter().any(|it| selects(it) || it.namespaces != first.namespaces),
        "selectors or different namespaces across multiple 'any' entries are not applicable",
    )?;
    for description in alternatives {
        decline(description.kinds.is_empty(), "a match without kinds is not applicable")?;
        add_rules(&mut draft.constraints.resource_rules, description, resolve)?;
    }
    draft.constraints.object_selector.clone_from(&first.selector);
    draft.constraints.namespace_selector.clone_from(&first.namespace_selector);
    if !first.namespaces.is_empty() {
        let (key, values) = ("kubernetes.io/metadata.name".into(), Some(first.namespaces.clone()));
        let selector = draft.constraints.namespace_selector.get_or_insert_default();
        selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key,
            operator: "In".into(),
            values,
        });
        // A namespace selector lets in every object that has no namespace.
        draft.add_condition("namespaced", format!("{NAMESPACE} != '' || request.resource.resource == 'namespaces'"));
    }
    Ok(())
}

fn exclude(draft: &mut Draft, description: &ResourceDescription, resolve: Resolver<'_>) -> Result<(), String> {
    let ResourceDescription { kinds, names, namespaces, selector, namespace_selector, operations, .. } = description;
    decline(selector.is_some() || namespace_selector.is_some(), "excluding by a selector is not applicable")?;
    if namespaces.is_empty() {
        decline(kinds.is_empty(), "excluding without kinds or namespaces is not applicable")?;
        return add_rules(&mut draft.constraints.exclude_resource_rules, description, resolve);
    }
    decline(kinds.len() + names.len() > 0, "excluding a resource within a namespace is not applicable")?;
    let themselves = ResourceDescription {
        kinds: vec!["Namespace".into()],
        names: namespaces.clone(),
        operations: operations.clone(),
        ..ResourceDescription::default()
    };
    add_rules(&mut draft.constraints.exclude_resource_rules, &themselves, &|_| {
        vec![["", "v1", "namespaces"].map(String::from)]
    })?;
    let (namespaces, operations) = (list(namespaces), list(&spelt_operations(description)));
    let inside = format!("!({NAMESPACE} in {namespaces} && request.operation in {operations})");
    draft.add_condition("outside-excluded-namespaces", inside);
    Ok(())
}

/// Resources that differ in nothing else share a rule.
fn add_rules(
    rules: &mut Vec<ResourceRule>,
    description: &ResourceDescription,
    resolve: Resolver<'_>,
) -> Result<(), String> {
    for kind in &description.kinds {
        let served = if kind == "*" { vec![["*"; 3].map(String::from)] } else { resolve(&KindPattern::parse(kind)) };
        decline(served.is_empty(), &format!("the cluster has no kind {kind}"))?;
        for [group, version, resource] in served {
            let ephemeral = (group.is_empty() && resource == "pods").then(|| EPHEMERAL.to_owned());
            let mut rule = ResourceRule {
                api_groups: vec![group],
                api_versions: vec![version],
                resource_names: description.names.clone(),
                operations: spelt_operations(description),
                ..ResourceRule::default()
            };
            let is_alike = |other: &ResourceRule| ResourceRule { resources: Vec::new(), ..other.clone() } == rule;
            let position = rules.iter().position(is_alike);
            rule.resources = position.map(|position| rules.remove(position).resources).unwrap_or_default();
            rule.resources.extend([resource].into_iter().chain(ephemeral));
            rule.resources.sort_unstable();
            rule.resources.dedup();
            rules.insert(position.unwrap_or(rules.len()), rule);
        }
    }
    Ok(())
}

fn spelt_operations(description: &ResourceDescription) -> Vec<String> {
    match description.operations.as_slice() {
        [] => ["CREATE", "UPDATE", "CONNECT", "DELETE"].map(String::from).into(),
        named => named.iter().map(|operation| operation.as_str().into()).collect(),
    }
}
