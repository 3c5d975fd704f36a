//! The webhooks that a classic policy needs. They name kinds, which only the cluster can turn into resources.

use ephor_api::classic::{self as api, PolicySpec, ResourceDescription, ResourceFilter};
use ephor_formats::Glob;
use k8s_openapi::api::admissionregistration::v1::MatchCondition;

use crate::matcher::{Filters, KindPattern};
use crate::{Operation, Phase, Webhook};

const WRITES: [Operation; 2] = [Operation::Create, Operation::Update];
const CHANGES: [Operation; 3] = [Operation::Create, Operation::Update, Operation::Delete];

/// `derived` are the rules for Pod controllers.
pub(super) fn build<'a>(spec: &'a PolicySpec, derived: impl Iterator<Item = &'a api::Rule>) -> Vec<Webhook> {
    let own = spec.webhook_configuration.clone().unwrap_or_default();
    let rules: Vec<&api::Rule> = spec.rules.iter().chain(derived).filter(|_| spec.admission).collect();
    let condition = |condition: &ephor_api::cel::MatchCondition| MatchCondition {
        name: condition.name.clone(),
        expression: condition.expression.clone(),
    };
    let webhook = |phase| Webhook {
        phase,
        rules: Vec::new(),
        kinds: rules.iter().filter(|rule| runs_in(rule, phase)).flat_map(|rule| kinds(rule, phase)).collect(),
        namespace_selector: None,
        object_selector: None,
        match_conditions: own.match_conditions.iter().map(condition).collect(),
        exact: false,
        reinvoked: phase == Phase::Mutating,
        timeout_seconds: own.timeout_seconds.or(spec.webhook_timeout_seconds).map(|seconds| seconds.clamp(1, 30)),
        fine_grained: !own.match_conditions.is_empty(),
    };
    [Phase::Mutating, Phase::Validating].map(webhook).into_iter().filter(|webhook| !webhook.kinds.is_empty()).collect()
}

fn runs_in(rule: &api::Rule, phase: Phase) -> bool {
    match &rule.mutate {
        Some(mutation) if mutation.targets.is_empty() => phase == Phase::Mutating,
        None if !rule.verify_images.is_empty() => {
            phase == Phase::Mutating || super::verify::checks(&rule.verify_images)
        }
        _ => phase == Phase::Validating,
    }
}

fn kinds(rule: &api::Rule, phase: Phase) -> Vec<(KindPattern, Vec<Operation>)> {
    let default: &[Operation] = if phase == Phase::Mutating { &WRITES } else { &Operation::ALL };
    let mut kinds = Vec::new();
    for ResourceFilter { resources, .. } in Filters::written(&rule.r#match).0 {
        kinds.extend(resources.kinds.iter().map(|kind| (KindPattern::parse(kind), operations(&resources, default))));
    }
    for filter in rule.exclude.iter().flat_map(|exclude| &exclude.any).filter(|filter| is_unconditional(filter)) {
        let patterns: Vec<_> = filter.resources.kinds.iter().map(|kind| KindPattern::parse(kind)).collect();
        let excluded = operations(&filter.resources, &Operation::ALL);
        for (kind, wanted) in &mut kinds {
            if patterns.is_empty() || patterns.iter().any(|pattern| covers(pattern, kind)) {
                wanted.retain(|operation| !excluded.contains(operation));
            }
        }
    }
    kinds.retain(|(_, wanted)| !wanted.is_empty());
    let made = rule.generate.iter().flat_map(generated_kinds);
    kinds.extend(made.map(|kind| (KindPattern::parse(&kind), CHANGES.to_vec())));
    kinds
}

fn operations(resources: &ResourceDescription, default: &[Operation]) -> Vec<Operation> {
    match resources.operations.as_slice() {
        [] => default.to_vec(),
        named => named.iter().filter_map(|verb| Operation::parse(verb.as_str())).collect(),
    }
}

/// Whether it is made of kinds or operations, and of nothing else.
fn is_unconditional(filter: &ResourceFilter) -> bool {
    let ResourceDescription { kinds, operations, .. } = filter.resources.clone();
    let resources = ResourceDescription { kinds, operations, ..ResourceDescription::default() };
    resources != ResourceDescription::default() && *filter == ResourceFilter { resources, ..ResourceFilter::default() }
}

fn covers(outer: &KindPattern, inner: &KindPattern) -> bool {
    let part = |outer: &Glob, inner: &Glob| outer.as_str() == "*" || outer.as_str() == inner.as_str();
    part(&outer.group, &inner.group)
        && part(&outer.version, &inner.version)
        && part(&outer.kind, &inner.kind)
        && part(&outer.subresource, &inner.subresource)
}

/// The kinds of a rule's generated objects and of their sources.
pub(super) fn generated_kinds(generation: &api::Generation) -> impl Iterator<Item = String> {
    let patterns = generation.foreach.iter().map(|entry| &entry.pattern).chain([&generation.pattern]);
    let named = patterns.flat_map(|pattern| {
        let api::ResourceSpec { api_version, kind, .. } = &pattern.resource;
        let is_plain = !api_version.is_empty() && !api_version.contains("{{");
        let own = if is_plain { format!("{api_version}/{kind}") } else { kind.clone() };
        pattern.clone_list.kinds.iter().cloned().chain((!kind.is_empty()).then_some(own))
    });
    named.filter(|kind| !kind.contains("{{"))
}
