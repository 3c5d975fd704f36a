//! The checks on preconditions and deny conditions, which the CRD leaves free.

use serde_json::Value;

use super::variables::has_variables;
use super::{Findings, indexed};
use crate::Operation;

#[rustfmt::skip]
const OPERATORS: [&str; 16] = [
    "Equal", "Equals", "NotEqual", "NotEquals", "AnyIn", "AllIn", "AnyNotIn", "AllNotIn", "GreaterThanOrEquals",
    "GreaterThan", "LessThanOrEquals", "LessThan", "DurationGreaterThanOrEquals", "DurationGreaterThan",
    "DurationLessThanOrEquals", "DurationLessThan",
];

const DEPRECATED: [(&str, &str); 2] = [("In", r#"["AllIn" "AnyIn"]"#), ("NotIn", r#"["AllNotIn" "AnyNotIn"]"#)];

/// A rule's own conditions.
pub(super) fn check(found: &mut Findings, field: &str, conditions: &Value) {
    for (field, condition) in each(field, conditions) {
        let member = |key| condition.get(key).filter(|value| !value.is_null());
        let (Some(key), Some(_), Some(value)) = (member("key"), member("operator"), member("value")) else {
            found.refuse(field, "entered value of `key`, `value` or `operator` is missing or misspelled");
            continue;
        };
        operator(found, &field, condition);
        if key.as_str().is_some_and(|key| key.replace(' ', "") == "{{request.operation}}") {
            operations(found, &format!("{field}.value"), value);
        }
    }
}

/// Inside a `foreach`, Kyverno asks no more than a known operator.
pub(super) fn check_operators(found: &mut Findings, field: &str, conditions: &Value) {
    each(field, conditions).iter().for_each(|(field, condition)| operator(found, field, condition));
}

fn each<'a>(field: &str, conditions: &'a Value) -> Vec<(String, &'a Value)> {
    let lists = [("", Some(conditions)), (".any", conditions.get("any")), (".all", conditions.get("all"))];
    let lists = lists.into_iter().filter_map(|(key, list)| Some(indexed(format!("{field}{key}"), list?.as_array()?)));
    lists.flatten().collect()
}

fn operator(found: &mut Findings, field: &str, condition: &Value) {
    let name = condition.get("operator").and_then(Value::as_str).unwrap_or_default();
    let field = format_args!("{field}.operator");
    if let Some((_, instead)) = DEPRECATED.iter().find(|(old, _)| old.eq_ignore_ascii_case(name)) {
        found.warn(
            field,
            format!("Operator {name} has been deprecated and will be removed soon. Use these instead: {instead}"),
        );
    } else if !OPERATORS.iter().any(|known| known.eq_ignore_ascii_case(name)) {
        found.refuse(field, format!("entered value of `operator` is invalid. valid values: {OPERATORS:?}"));
    }
}

fn operations(found: &mut Findings, field: &str, value: &Value) {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    for value in values {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if Operation::parse(&text).is_none() && !has_variables(&text) {
            let allowed = "Only the following values are allowed: [CREATE, UPDATE, DELETE, CONNECT]";
            found.refuse(field, format!("unknown value '{text}' found under the 'value' field. {allowed}"));
        }
    }
}
