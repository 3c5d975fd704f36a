//! The checks on mutate rules.

use ephor_api::classic::{ForEachMutation, Mutation, PolicySpec, Rule};
use ephor_formats::yaml;

use super::variables::has_variables;
use super::{Findings, count, indexed, nested, validate};

/// An empty `mutate` counts as none, since tools that round-trip a policy leave one behind.
pub(super) fn of(rule: &Rule) -> Option<&Mutation> {
    rule.mutate.as_ref().filter(|mutate| **mutate != Mutation::default())
}

pub(super) fn runs_on_policy_update(rule: &Rule, spec: &PolicySpec) -> bool {
    of(rule).is_some_and(|it| it.mutate_existing_on_policy_update.unwrap_or(spec.mutate_existing_on_policy_update))
}

pub(super) fn check(found: &mut Findings, field: &str, rule: &Rule, spec: &PolicySpec, namespace: Option<&str>) {
    let Some(it) = of(rule) else { return };
    let field = &format!("{field}.mutate");
    if count([!it.foreach.is_empty(), !it.patch_strategic_merge.is_null(), !it.patches_json6902.is_empty()]) > 1 {
        found.refuse(field, "only one of `foreach`, `patchStrategicMerge`, or `patchesJson6902` is allowed");
    }
    validate::string_labels(found, &format!("{field}.patchStrategicMerge"), &it.patch_strategic_merge);
    if !it.patches_json6902.is_empty() {
        json_patch(found, &format!("{field}.patchesJson6902"), rule, &it.patches_json6902);
    }
    foreach(found, field, &it.foreach);
    if it.targets.is_empty() && runs_on_policy_update(rule, spec) {
        let detail = "mutate.targets has to be specified when mutateExistingOnPolicyUpdate is set";
        found.forbid(format_args!("{field}.targets"), detail);
    }
    for (field, target) in indexed(format_args!("{field}.targets"), &it.targets) {
        let written = &target.resource.namespace;
        if namespace.is_some_and(|own| !written.is_empty() && written != own) {
            let detail =
                "This field can be ignored or should have value of the namespace where the policy is being created";
            found.invalid(format_args!("{field}.namespace"), written, detail);
        }
    }
}

fn foreach(found: &mut Findings, field: &str, entries: &[ForEachMutation]) {
    for (field, it) in indexed(format_args!("{field}.foreach"), entries) {
        let patches = count([!it.patch_strategic_merge.is_null(), !it.patches_json6902.is_empty()]);
        let inner: Vec<ForEachMutation> = nested(found, &format!("{field}.foreach"), &it.foreach);
        if inner.is_empty() && patches != 1 {
            found.refuse(&field, "only one of `patchStrategicMerge` or `patchesJson6902` is allowed");
        } else if !inner.is_empty() && (patches > 0 || !it.context.is_empty() || it.preconditions.is_some()) {
            found.refuse(&field, "a nested foreach cannot contain other declarations");
        }
        foreach(found, &field, &inner);
    }
}

/// Whether its operations are well formed comes out when the patch is compiled.
fn json_patch(found: &mut Findings, field: &str, rule: &Rule, patch: &str) {
    let patch = yaml::first_document(patch).unwrap_or_default();
    if patch.root().as_array().unwrap_or_default().iter().any(|operation| has_variables(operation.text_at(&["path"]))) {
        found
            .refuse(field, format!("rule \"{}\" should not have variables in patchesJSON6902 path section", rule.name));
    }
    if rule.r#match.resources.kinds.iter().any(|kind| kind == "Pod") {
        let cause = "Pods managed by workload controllers should not be directly mutated using policies. Use the autogen \
                     feature or write policies that match Pod controllers.";
        found.warn(field, cause);
    }
}
