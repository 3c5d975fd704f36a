//! The checks on validate rules.

use ephor_api::classic::PodSecurityControl::*;
use ephor_api::classic::{CelValidation, ForEachValidation, PodSecurityExclusion, PodSecurityLevel, Rule};
use serde_json::Value;

use super::{Findings, conditions, count, indexed, nested, policy};

pub(super) fn check(found: &mut Findings, rule_field: &str, rule: &Rule) {
    let Some(it) = &rule.validate else { return };
    let field = &format!("{rule_field}.validate");
    let forms = [!it.pattern.is_null(), !it.any_pattern.is_null(), it.deny.is_some(), !it.foreach.is_empty()];
    let forms = count(forms) + count([it.cel.is_some(), it.pod_security.is_some(), it.manifests.is_some()]);
    exactly_one(found, field, forms, "pattern, anyPattern, deny, foreach, cel, podSecurity, manifests");
    if it.assert.as_object().is_some_and(|tree| !tree.is_empty()) {
        found.warn(format_args!("{field}.assert"), "validate.assert is not evaluated, as in Kyverno 1.19");
    }
    policy::overrides(found, &format!("{field}.failureActionOverrides"), &it.failure_action_overrides);
    if !it.any_pattern.is_null() && !it.any_pattern.is_array() {
        found.refuse(format_args!("{field}.anyPattern"), "failed to deserialize anyPattern, expect array");
    }
    let alternatives = indexed(format!("{field}.anyPattern"), it.any_pattern.as_array().map_or(&[], Vec::as_slice));
    for (field, pattern) in alternatives.chain([(format!("{field}.pattern"), &it.pattern)]) {
        each_anchor(&field, pattern, &mut |field, key, value| anchor(found, field, key, value));
        string_labels(found, &field, pattern);
    }
    if let Some(deny) = &it.deny {
        conditions::check(found, &format!("{field}.deny.conditions"), &deny.conditions);
    }
    foreach(found, field, &it.foreach);
    if let Some(cel) = &it.cel {
        if !rule.context.is_empty() {
            let cause = "context variables are not supported for CEL expressions in validate rules";
            found.refuse(format_args!("{rule_field}.context"), cause);
        }
        parameters(found, field, cel);
        for (list, index, cause) in crate::classic::cel::CelValidation::compile(rule, "", cel).faults() {
            let field = format!("{rule_field}.{list}[{index}].expression");
            found.warn(&field, format!("{field}: {cause}"));
        }
    }
    if let Some(manifests) = &it.manifests {
        if manifests.attestors.is_empty() {
            found.require(format_args!("{field}.manifests.attestors"), "An attestor is required");
        }
        let sets = indexed(format!("{field}.manifests.attestors"), &manifests.attestors);
        sets.for_each(|(field, set)| super::images::set(found, &field, set, false));
    }
    if let Some(standard) = &it.pod_security {
        // Kyverno's refusal leaves `validate` out of the path.
        for (field, entry) in indexed(format_args!("{rule_field}.podSecurity.exclude"), &standard.exclude) {
            let control = entry.control_name;
            let restricted =
                matches!(control, VolumeTypes | PrivilegeEscalation | RunningAsNonRoot | RunningAsNonRootUser);
            if restricted && standard.level == Some(PodSecurityLevel::Baseline) {
                let detail = "Invalid control name defined at the given level";
                found.invalid(format_args!("{field}.controlName"), control.as_str(), detail);
            }
            exclusion(found, &field, entry);
        }
    }
}

fn exactly_one(found: &mut Findings, field: &str, set: usize, names: &str) {
    match set {
        0 => found.refuse(field, format!("one of {names} must be specified")),
        1 => {}
        _ => found.refuse(field, format!("only one of {names} can be specified")),
    }
}

fn foreach(found: &mut Findings, field: &str, entries: &[ForEachValidation]) {
    for (field, it) in indexed(format_args!("{field}.foreach"), entries) {
        if it.list.is_empty() {
            found.refuse(format_args!("{field}.list"), "foreach.list is required");
        }
        let forms = count([!it.pattern.is_null(), !it.any_pattern.is_null(), it.deny.is_some(), !it.foreach.is_null()]);
        exactly_one(found, &field, forms, "pattern, anyPattern, deny, foreach");
        if let Some(deny) = &it.deny {
            conditions::check_operators(found, &format!("{field}.deny.conditions"), &deny.conditions);
        }
        let inner = nested(found, &format!("{field}.foreach"), &it.foreach);
        foreach(found, &field, &inner);
    }
}

fn parameters(found: &mut Findings, field: &str, cel: &CelValidation) {
    let mut needs = |key: &str, is_missing: bool| {
        if is_missing {
            found.refuse(format_args!("{field}.cel.{key}"), format!("cel.{key} is required"));
        }
    };
    needs("paramKind", cel.param_kind.is_none() && cel.param_ref.is_some());
    needs("paramRef", cel.param_ref.is_none() && cel.param_kind.is_some());
    if let Some(kind) = &cel.param_kind {
        needs("paramKind.apiVersion", kind.api_version.is_empty());
        needs("paramKind.kind", kind.kind.is_empty());
    }
    if let Some(reference) = &cel.param_ref {
        needs("paramRef.parameterNotFoundAction", reference.parameter_not_found_action.is_empty());
        if reference.name.is_empty() == reference.selector.is_none() {
            found.refuse(
                format_args!("{field}.cel.paramRef"),
                "one of cel.paramRef.name or cel.paramRef.selector must be set",
            );
        }
    }
}

/// An entry of a rule's `podSecurity.exclude`, or of an exception's `podSecurity`.
pub(super) fn exclusion(found: &mut Findings, field: &str, entry: &PodSecurityExclusion) {
    let misuse = match (entry.control_name, entry.images.is_empty()) {
        (Capabilities | PrivilegedContainers | HostPorts | ProcMountType | PrivilegeEscalation, true) => {
            Some("exclude.images must be specified for the container level control")
        }
        (HostNamespaces | HostPathVolumes | Sysctls | VolumeTypes, false) => {
            Some("exclude.images must not be specified for the pod level control")
        }
        _ => None,
    };
    if let Some(detail) = misuse {
        found.invalid(format_args!("{field}.controlName"), entry.control_name.as_str(), detail);
    }
    if entry.restricted_field.is_empty() != entry.values.is_empty() {
        let missing = if entry.values.is_empty() { "values" } else { "restrictedField" };
        found.forbid(format_args!("{field}.{missing}"), format_args!("{missing} is required"));
    }
}

fn anchor(found: &mut Findings, field: &str, key: &str, value: &Value) {
    if key.starts_with('+') {
        found.refuse(field, format!("unsupported anchor {key}"));
    } else if key.starts_with('^') && value.as_array().is_none_or(Vec::is_empty) {
        found.refuse(field, "existence anchor should have value of type list, with at least one item");
    }
}

/// Visits the path, the trimmed key and the value of each anchor.
pub(super) fn each_anchor(field: &str, pattern: &Value, visit: &mut impl FnMut(&str, &str, &Value)) {
    for (field, item) in indexed(field, pattern.as_array().map_or(&[], Vec::as_slice)) {
        each_anchor(&field, item, visit);
    }
    for (key, value) in pattern.as_object().into_iter().flatten() {
        let (field, key) = (format!("{field}.{key}"), key.trim());
        let unmarked = key.strip_prefix(['+', '<', '=', 'X', '^']).unwrap_or(key);
        if unmarked.len() > 2 && unmarked.starts_with('(') && unmarked.ends_with(')') {
            visit(&field, key, value);
        }
        each_anchor(&field, value, visit);
    }
}

pub(super) fn string_labels(found: &mut Findings, field: &str, pattern: &Value) {
    for path in [
        "/metadata/labels",
        "/metadata/annotations",
        "/spec/template/metadata/labels",
        "/spec/template/metadata/annotations",
    ] {
        let members = pattern.pointer(path).and_then(Value::as_object).into_iter().flatten();
        for (key, _) in members.filter(|(_, value)| !value.is_string() && !value.is_null()) {
            let cause = "labels and annotations supports only string values, \"use double quotes around the non string values\"";
            found.refuse(format_args!("{field}{}.{key}", path.replace('/', ".")), cause);
        }
    }
}
