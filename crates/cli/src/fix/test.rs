//! What is outdated or repeated in a test file.

use serde_json::{Value, json};

use super::{Fields, items};
use crate::input::values::API_VERSION;

pub(super) fn mend(test: &mut Fields, compress: bool) -> Vec<String> {
    let mut changes = Vec::new();
    if !test.contains_key("results") {
        return changes;
    }
    for (field, value) in [("apiVersion", API_VERSION), ("kind", "Test")] {
        if test.get(field).is_none_or(|old| old.is_null() || old == "") {
            test.insert(field.into(), value.into());
            changes.push(format!("{field}: set to {value}"));
        }
    }
    if let Some(name) = test.remove("name") {
        let mut metadata = test.get("metadata").and_then(Value::as_object).cloned().unwrap_or_default();
        metadata.entry("name").or_insert(name);
        test.insert("metadata".into(), metadata.into());
        changes.push("name: moved into metadata".into());
    }
    for (index, result) in items(test.get_mut("results")) {
        changes.extend(mend_result(result).into_iter().map(|change| format!("results[{index}].{change}")));
    }
    if let Some(Value::Array(results)) = test.get_mut("results").filter(|_| compress)
        && merge_alike(results)
    {
        changes.push("results: merged those that differ only in their resources".into());
    }
    for field in ["policies", "resources", "results"] {
        if remove_repeats(test.get_mut(field)) {
            changes.push(format!("{field}: removed repeats"));
        }
    }
    changes
}

fn mend_result(result: &mut Fields) -> Vec<String> {
    let mut changes = Vec::new();
    for (old, new) in [("status", "result"), ("patchedResource", "patchedResources")] {
        if let Some(value) = result.remove(old) {
            result.entry(new).or_insert(value);
            changes.push(format!("{old}: replaced with {new}"));
        }
    }
    if let Some(name) = result.remove("resource") {
        add_resources(result, vec![name]);
        changes.push("resource: moved into resources".into());
    }
    if let Some(namespace) = result.remove("namespace") {
        let namespace = namespace.as_str().filter(|namespace| !namespace.is_empty());
        for name in result.get_mut("resources").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some((namespace, bare)) = namespace.zip(name.as_str().filter(|name| !name.contains('/'))) {
                *name = format!("{namespace}/{bare}").into();
            }
        }
        changes.push("namespace: moved into the names of resources".into());
    }
    if remove_repeats(result.get_mut("resources")) {
        changes.push("resources: removed repeats".into());
    }
    changes
}

fn add_resources(result: &mut Fields, names: Vec<Value>) {
    match result.entry("resources").or_insert(Value::Null) {
        Value::Array(known) => known.extend(names),
        other => *other = names.into(),
    }
}

/// A result without resources is about all of them, and stays apart.
fn merge_alike(results: &mut Vec<Value>) -> bool {
    let names = |result: &Value| result.get("resources")?.as_array().filter(|names| !names.is_empty()).cloned();
    let rest = |result: &Value| {
        let mut rest = result.clone();
        *rest.get_mut("resources").filter(|_| names(result).is_some())? = json!([]);
        Some(rest)
    };
    let count = results.len();
    for result in std::mem::take(results) {
        let own = rest(&result);
        match results.iter_mut().find(|earlier| own.is_some() && rest(earlier) == own).and_then(Value::as_object_mut) {
            Some(earlier) => {
                add_resources(earlier, names(&result).unwrap_or_default());
                remove_repeats(earlier.get_mut("resources"));
            }
            None => results.push(result),
        }
    }
    results.len() < count
}

fn remove_repeats(list: Option<&mut Value>) -> bool {
    let Some(Value::Array(items)) = list else { return false };
    let (count, mut seen) = (items.len(), std::collections::HashSet::new());
    items.retain(|item| seen.insert(item.to_string()));
    items.len() < count
}
