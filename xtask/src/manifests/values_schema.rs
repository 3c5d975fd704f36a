//! The schema that catches a misspelt value. It allows the keys of values.yaml, and those that the chart refuses in
//! its own words.

use serde_json::{Map, Value, json};

/// Maps whose defaults are only some of the keys that they may have. An empty map is free-form too.
const FREE_FORM: &[&str] = &[
    "ca",
    "labels",
    "livenessProbe",
    "matchLabels",
    "metricsExposure",
    "nodeSelector",
    "priorityLevelConfigurationSpec",
    "readinessProbe",
    "resources",
    "securityContext",
    "startupProbe",
    "tls",
    "updateStrategy",
    "webhookAnnotations",
    "webhooks",
];

/// `starred` is what `*` stands for among the unsupported values.
pub(super) fn derive(mut values: Map<String, Value>, unsupported: &[Value], starred: &[&str]) -> Value {
    for pattern in unsupported.iter().filter_map(|group| group.get("values")?.as_object()).flat_map(Map::keys) {
        starred.iter().for_each(|part| allow(&mut values, &pattern.replace('*', part)));
    }
    // A parent chart adds this, and keys of its own to `global`.
    allow(&mut values, "enabled");
    describe("", &Value::Object(values))
}

fn allow(values: &mut Map<String, Value>, path: &str) {
    let Some((key, rest)) = path.split_once('.') else {
        values.entry(path).or_insert(Value::Null);
        return;
    };
    if let Value::Object(inner) = values.entry(key).or_insert_with(|| json!({})) {
        allow(inner, rest);
    }
}

/// Null is always allowed, since it is how Helm removes a default.
fn describe(key: &str, default: &Value) -> Value {
    match default {
        _ if key == "featuresOverride" => json!({"$ref": "#/properties/features"}),
        _ if FREE_FORM.contains(&key) => json!({}),
        Value::Object(members) if members.is_empty() => json!({"type": ["object", "null"]}),
        Value::Object(members) => {
            let properties: Map<_, _> =
                members.iter().map(|(key, value)| (key.clone(), describe(key, value))).collect();
            json!({"type": ["object", "null"], "additionalProperties": key == "global", "properties": properties})
        }
        Value::Array(_) => json!({"type": ["array", "null"]}),
        Value::Bool(_) => json!({"type": ["boolean", "null"]}),
        _ => json!({}),
    }
}
