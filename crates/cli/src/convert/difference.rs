//! Where two objects differ.

use serde_json::Value;

/// With each list of named items in the order of the names.
pub(super) fn sorted(value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(sorted).collect();
            items.sort_by_key(|item| ["name", "mountPath"].map(|key| item.get(key).map(Value::to_string)));
            items.into()
        }
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), sorted(value))).collect(),
        scalar => scalar.clone(),
    }
}

/// A JSON pointer. It shows no values, which may be secret.
pub(super) fn first_difference(old: &Value, new: &Value) -> Option<String> {
    let inside = |key: String, old: Option<&Value>, new: Option<&Value>| match old.zip(new) {
        Some((old, new)) => first_difference(old, new).map(|rest| format!("/{key}{rest}")),
        None => Some(format!("/{key}")),
    };
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.keys().chain(new.keys()).find_map(|key| inside(key.clone(), old.get(key), new.get(key)))
        }
        (Value::Array(old), Value::Array(new)) => {
            (0..old.len().max(new.len())).find_map(|at| inside(at.to_string(), old.get(at), new.get(at)))
        }
        _ => (old != new).then(String::new),
    }
}
