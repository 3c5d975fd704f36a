//! Turns a type's JSON Schema into the structural schema that a CRD needs: no references, no
//! alternatives, and a type for every node that does not keep unknown fields.

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) fn of<T: JsonSchema>() -> Result<Value> {
    let mut root = schemars::schema_for!(T).to_value();
    let definitions = take(&mut root, "$defs").unwrap_or_default();
    take(&mut root, "$schema");
    take(&mut root, "title");
    let mut schema = structural(root, &definitions)?;
    for (name, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        set(&mut schema, name, json!({ "type": kind }))?;
    }
    // The derived rules repeat the spec, and describing them twice would double the CRD.
    if let Ok(autogen) = field(&mut schema, "status.autogen") {
        children(autogen).for_each(undescribe_fields);
    }
    Ok(schema)
}

fn structural(node: Value, definitions: &Value) -> Result<Value> {
    let mut node = match node {
        Value::Object(node) => node,
        _ => Map::new(),
    };
    // An `Option` is "this or null", and the API server already reads null as absent.
    let mut base = node.remove("anyOf").and_then(|choices| choices.get(0).cloned());
    if let Some(Value::Array(types)) = node.get("type") {
        node.insert("type".into(), types.first().cloned().into());
    }
    if let Some(Value::String(reference)) = node.remove("$ref") {
        let name = reference.trim_start_matches("#/$defs/");
        let mut definition = definitions.get(name).with_context(|| format!("unknown type {name}"))?.clone();
        if name.starts_with("io.k8s.") {
            restrict_builtin(name, &mut definition)?;
        }
        base = Some(definition);
    }
    let mut node = Value::Object(node);
    for child in children(&mut node) {
        *child = structural(child.take(), definitions)?;
    }
    if let Some(base) = base {
        let mut base = structural(base, definitions)?;
        extend(&mut base, node);
        return Ok(base);
    }
    // Rust's unsigned formats mean nothing to the API server.
    if node.get("format").is_some_and(|format| format == "uint") {
        take(&mut node, "format");
    }
    let takes_any_field = node.get("additionalProperties") == Some(&json!({ KEEPS_UNKNOWN: true }));
    if takes_any_field {
        take(&mut node, "additionalProperties");
    }
    if takes_any_field || node.get("type").is_none() {
        extend(&mut node, json!({ KEEPS_UNKNOWN: true }));
    }
    Ok(node)
}

/// Adds the rules that Kubernetes has for its own types, and drops their long descriptions.
fn restrict_builtin(name: &str, schema: &mut Value) -> Result<()> {
    take(schema, "description");
    undescribe_fields(schema);
    match name.rsplit('.').next() {
        Some("LabelSelector" | "ObjectReference" | "OwnerReference") => {
            extend(schema, json!({ "x-kubernetes-map-type": "atomic" }));
        }
        Some("Condition") => {
            let label = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";
            let word = "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$";
            extend(field(schema, "type")?, json!({ "maxLength": 316, "pattern": label }));
            extend(field(schema, "status")?, json!({ "enum": ["True", "False", "Unknown"] }));
            extend(field(schema, "reason")?, json!({ "minLength": 1, "maxLength": 1024, "pattern": word }));
            extend(field(schema, "message")?, json!({ "maxLength": 32768 }));
            extend(field(schema, "observedGeneration")?, json!({ "minimum": 0 }));
        }
        _ => {}
    }
    Ok(())
}

fn undescribe_fields(schema: &mut Value) {
    for child in children(schema) {
        take(child, "description");
        undescribe_fields(child);
    }
}

fn children(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema.as_object_mut().into_iter().flatten().flat_map(|(key, value)| match (key.as_str(), value) {
        ("properties", Value::Object(fields)) => fields.values_mut().collect(),
        ("items" | "additionalProperties", child) => vec![child],
        _ => Vec::new(),
    })
}

/// The schema of the field at a dotted path. A list stands for its items, unless it comes last.
pub(super) fn field<'a>(schema: &'a mut Value, path: &str) -> Result<&'a mut Value> {
    path.split('.').try_fold(schema, |schema, name| {
        properties(schema)?.get_mut(name).with_context(|| format!("the schema has no field {path}"))
    })
}

pub(super) fn set(parent: &mut Value, name: &str, schema: Value) -> Result<()> {
    properties(parent)?.insert(name.into(), schema);
    Ok(())
}

pub(super) fn remove(parent: &mut Value, names: &[&str]) -> Result<()> {
    for name in names {
        properties(parent)?.remove(*name).with_context(|| format!("the schema has no field {name} to remove"))?;
    }
    Ok(())
}

/// Takes `values` out of those that a field allows.
pub(super) fn forbid(schema: &mut Value, values: &[&str]) -> Result<()> {
    let Some(Value::Array(allowed)) = schema.get_mut("enum") else { bail!("the field lists no values") };
    allowed.retain(|value| !values.iter().any(|forbidden| value == forbidden));
    Ok(())
}

pub(super) fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

pub(super) fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

fn properties(schema: &mut Value) -> Result<&mut Map<String, Value>> {
    let pointer = if schema.get("items").is_some() { "/items/properties" } else { "/properties" };
    schema.pointer_mut(pointer).and_then(Value::as_object_mut).context("the schema has no fields")
}
