//! The checks on a ClusterPolicy or Policy as a whole, and on what its rules have in common.

use std::collections::HashSet;

use ephor_api::classic::{AnyCaseFailureAction, FailureActionOverride, PolicySpec, Rule};
use ephor_formats::glob;
use ephor_formats::workload::AUTOGEN_ANNOTATION;
use ephor_json::Json;

use super::{Findings, conditions, context, count, filters, generate, images, indexed, mutate, validate, variables};
use crate::Problem;
use crate::classic::cel::MatchConditions;
use crate::classic::failure_action::enforces;

const LONGEST_NAME: usize = 63;
const USUAL_CONTROLLERS: [&str; 5] = ["CronJob", "DaemonSet", "Deployment", "Job", "StatefulSet"];

/// `namespace` is that of a Policy, and `None` for a ClusterPolicy.
pub(crate) fn check_policy(object: Json<'_>, spec: &PolicySpec, namespace: Option<&str>) -> Vec<Problem> {
    let found = &mut Findings::default();
    metadata(found, object, namespace.is_some());
    autogen_annotation(found, object, spec);
    settings(found, spec);
    if namespace.is_some() && !spec.validation_failure_action_overrides.is_empty() {
        let detail = "Use of validationFailureActionOverrides is supported only with ClusterPolicy";
        found.forbid("spec.validationFailureActionOverrides", detail);
    }
    overrides(found, "spec.validationFailureActionOverrides", &spec.validation_failure_action_overrides);
    variables::check(found, object, spec);
    let mut names = HashSet::new();
    for (field, rule) in indexed("spec.rules", &spec.rules) {
        if !names.insert(&rule.name) {
            found.invalid(
                format_args!("{field}.name"),
                &rule.name,
                format_args!("Duplicate rule name: '{}'", rule.name),
            );
        }
        rule_type(found, &field, rule);
        filters::check_rule(found, &field, rule, spec.background, namespace.is_some());
        context::check(found, &field, &rule.context);
        conditions::check(found, &format!("{field}.preconditions"), &rule.preconditions);
        validate::check(found, &field, rule);
        mutate::check(found, &field, rule, spec, namespace);
        generate::check(found, &field, rule, namespace);
        images::check(found, &field, rule, spec);
        unmatched_subresources(found, &field, rule);
    }
    std::mem::take(&mut found.0)
}

pub(super) fn metadata(found: &mut Findings, object: Json<'_>, namespaced: bool) {
    // The name becomes a label value.
    if object.text_at(&["metadata", "name"]).len() > LONGEST_NAME {
        found.refuse("metadata.name", format!("Too long: may not be more than {LONGEST_NAME} bytes"));
    }
    if !namespaced && !object.text_at(&["metadata", "namespace"]).is_empty() {
        found.forbid("metadata.namespace", "a cluster-wide policy has no namespace");
    }
}

fn autogen_annotation(found: &mut Findings, object: Json<'_>, spec: &PolicySpec) {
    let only_pods = |rule: &Rule| filters::of(&rule.r#match).kinds().all(|kind| kind == "Pod");
    match object.text_at(&["metadata", "annotations", AUTOGEN_ANNOTATION]) {
        "" | "none" => {}
        "all" => found.forbid(
            "metadata.annotations",
            "Autogen annotation does not support 'all' anymore, remove the annotation or set it to a valid value",
        ),
        listed if USUAL_CONTROLLERS.iter().all(|kind| listed.split(',').any(|item| item == *kind)) => {}
        _ if spec.rules.iter().any(only_pods) => found.warn(
            "metadata.annotations",
            "Policies that match Pods apply to all Pods including those created and managed by controllers excluded \
             from autogen. Use preconditions to exclude the Pods managed by controllers which are excluded from autogen.",
        ),
        _ => {}
    }
}

fn settings(found: &mut Findings, spec: &PolicySpec) {
    let webhook = spec.webhook_configuration.as_ref();
    let (old_timeout, timeout) = (spec.webhook_timeout_seconds, webhook.and_then(|webhook| webhook.timeout_seconds));
    for (field, seconds) in [("webhookTimeoutSeconds", old_timeout), ("webhookConfiguration.timeoutSeconds", timeout)] {
        if let Some(seconds) = seconds.filter(|seconds| !(1..=30).contains(seconds)) {
            found.invalid(format_args!("spec.{field}"), seconds, "the timeout value must be between 1 and 30 seconds");
        }
    }
    for (index, cause) in MatchConditions::compile(webhook.map_or(&[], |it| &it.match_conditions)).faults() {
        found.refuse(format_args!("spec.webhookConfiguration.matchConditions[{index}].expression"), cause);
    }
    let two_failure_policies = spec.failure_policy.and(webhook.and_then(|webhook| webhook.failure_policy));
    for (is_refused, field, replacement) in [
        (old_timeout.and(timeout).is_some(), "webhookTimeoutSeconds", "webhookConfiguration.timeoutSeconds"),
        (two_failure_policies.is_some(), "failurePolicy", "webhookConfiguration.failurePolicy"),
        (
            spec.generate_existing_on_policy_update.is_some(),
            "generateExistingOnPolicyUpdate",
            "generate[*].generateExisting",
        ),
    ] {
        if is_refused {
            let detail = format_args!("remove the deprecated field and use spec.{replacement} instead");
            found.forbid(format_args!("spec.{field}"), detail);
        }
    }
    if !spec.admission && !spec.background {
        found.refuse("spec.admission", "disabling both admission and background processing is not allowed");
    } else if !spec.admission && spec.rules.iter().any(|rule| rule.validate.is_none()) {
        found.refuse("spec.admission", "disabling admission processing is only allowed with validation policies");
    }
    lowercase_action(found, "spec.validationFailureAction", spec.validation_failure_action);
}

fn lowercase_action(found: &mut Findings, field: &str, action: AnyCaseFailureAction) {
    if matches!(action, AnyCaseFailureAction::LowercaseAudit | AnyCaseFailureAction::LowercaseEnforce) {
        found.warn(field, "Validation failure actions enforce/audit are deprecated, use Enforce/Audit instead.");
    }
}

/// No namespace may be both audited and enforced.
pub(super) fn overrides(found: &mut Findings, field: &str, overrides: &[FailureActionOverride]) {
    let (mut audited, mut enforced) = (Vec::<&str>::new(), Vec::<&str>::new());
    for (field, entry) in indexed(field, overrides) {
        let Some(action) = entry.action else {
            found.require(format_args!("{field}.action"), "invalid action");
            continue;
        };
        lowercase_action(found, &format!("{field}.action"), action);
        let (same, opposite) = if enforces(action) { (&mut enforced, &audited) } else { (&mut audited, &enforced) };
        let overlap = |name: &str, other: &str| glob::matches(name, other) || glob::matches(other, name);
        let names = entry.namespaces.iter().map(String::as_str);
        let conflicts: Vec<_> =
            names.clone().filter(|name| opposite.iter().any(|other| overlap(name, other))).collect();
        if !conflicts.is_empty() {
            found.refuse(
                format_args!("{field}.namespaces"),
                format!("conflicting namespaces found: {}", conflicts.join(", ")),
            );
        }
        same.extend(names);
    }
}

fn rule_type(found: &mut Findings, field: &str, rule: &Rule) {
    const TYPES: &str = "mutate,validate,generate,verifyImages";
    let name = &rule.name;
    let verifies = !rule.verify_images.is_empty();
    match count([mutate::of(rule).is_some(), rule.validate.is_some(), generate::of(rule).is_some(), verifies]) {
        0 => found.refuse(field, format!("No operation defined in the rule '{name}'.(supported operations: {TYPES})")),
        1 => {}
        _ => found.refuse(
            field,
            format!(
                "Multiple operations defined in the rule '{name}', only one operation ({TYPES}) is allowed per rule"
            ),
        ),
    }
    if !rule.image_extractors.is_empty() && !verifies {
        let cause =
            format!("Invalid rule spec for rule '{name}', imageExtractors can only be defined for verifyImages rule");
        found.refuse(format_args!("{field}.imageExtractors"), cause);
    }
    if !rule.cel_preconditions.is_empty() && rule.validate.as_ref().is_none_or(|validate| validate.cel.is_none()) {
        found.refuse(format_args!("{field}.celPreconditions"), "celPreconditions can only be used with validate.cel");
    }
}

/// Replicas and status also change through subresources, which a rule sees only if it names them.
fn unmatched_subresources(found: &mut Findings, field: &str, rule: &Rule) {
    let body = match (&rule.validate, &rule.mutate) {
        (Some(validate), _) => {
            serde_json::to_string(&(&validate.pattern, &validate.any_pattern, &validate.foreach, &validate.cel))
        }
        (_, Some(mutate)) => serde_json::to_string(mutate),
        _ => return,
    };
    let body = body.unwrap_or_default();
    let mut kinds: Vec<&str> = filters::of_rule(field, rule).flat_map(|(_, block)| block.kinds()).collect();
    kinds.extend(rule.mutate.iter().flat_map(|mutate| &mutate.targets).map(|target| target.resource.kind.as_str()));
    for (subject, subresource, is_used) in [
        ("replicas", "scale", body.contains("replicas")),
        ("status", "status", body.contains(".status") || body.contains("\"status\":")),
    ] {
        if is_used && !kinds.iter().any(|kind| kind.to_lowercase().contains(subresource)) {
            let cause =
                format!("You are matching on {subject} but not including the {subresource} subresource in the policy.");
            found.warn(field, cause);
        }
    }
}
