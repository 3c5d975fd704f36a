//! What is outdated in a ClusterPolicy or Policy.

use serde_json::{Value, json};

use super::{Fields, items};

const FILTER_FIELDS: [&str; 4] = ["resources", "roles", "clusterRoles", "subjects"];
const OPERATORS: [(&str, &str); 4] =
    [("Equal", "Equals"), ("NotEqual", "NotEquals"), ("In", "AllIn"), ("NotIn", "AnyNotIn")];
/// The fields that lead from a rule to its conditions. A pattern or a patch may have an `operator` too.
const TO_CONDITIONS: [&str; 12] = [
    "preconditions",
    "validate",
    "mutate",
    "generate",
    "foreach",
    "targets",
    "deny",
    "conditions",
    "any",
    "all",
    "verifyImages",
    "attestations",
];

pub(super) fn mend(policy: &mut Fields) -> Vec<String> {
    let text = |key| policy.get(key).and_then(Value::as_str).unwrap_or_default();
    let mut changes = Vec::new();
    if !text("apiVersion").starts_with("kyverno.io/") || !["ClusterPolicy", "Policy"].contains(&text("kind")) {
        return changes;
    }
    for (index, rule) in items(policy.get_mut("spec").and_then(|spec| spec.get_mut("rules"))) {
        for name in ["match", "exclude"] {
            if rule.get_mut(name).and_then(Value::as_object_mut).is_some_and(move_under_any) {
                changes.push(format!("spec.rules[{index}].{name}: moved the filter under `any`"));
            }
        }
        rename_operators(&format!("spec.rules[{index}]"), rule, &mut changes);
    }
    changes
}

fn move_under_any(block: &mut Fields) -> bool {
    let is_set = |name: &str| block.get(name).is_some_and(|value| ![json!(null), json!({}), json!([])].contains(value));
    if is_set("any") || is_set("all") || !FILTER_FIELDS.into_iter().any(is_set) {
        return false;
    }
    let filter: Fields = FILTER_FIELDS.into_iter().filter_map(|name| block.remove_entry(name)).collect();
    block.remove("all");
    block.insert("any".into(), json!([filter]));
    true
}

fn rename_operators(path: &str, fields: &mut Fields, changes: &mut Vec<String>) {
    for (key, value) in fields {
        let leads_on = TO_CONDITIONS.contains(&key.as_str());
        match value {
            Value::String(operator) if key == "operator" => {
                if let Some((old, new)) = OPERATORS.into_iter().find(|(old, _)| old == operator) {
                    changes.push(format!("{path}.operator: replaced {old} with {new}"));
                    *operator = new.into();
                }
            }
            Value::Object(inner) if leads_on => rename_operators(&format!("{path}.{key}"), inner, changes),
            list if leads_on => {
                items(Some(list))
                    .for_each(|(index, item)| rename_operators(&format!("{path}.{key}[{index}]"), item, changes));
            }
            _ => {}
        }
    }
}
