//! Reduces OpenAPI schemas to a table, reading Kubernetes' extensions as server-side apply does.

use std::collections::BTreeMap;

use ephor_json::{Arena, Document, Json, Object};

const ANY: Json<'static> = Json::Str("any");
const OBJECT_META: &str = "apis.meta.v1.ObjectMeta";

type Named<'a> = BTreeMap<&'a str, Json<'a>>;

pub(super) fn openapi(documents: &[Json<'_>]) -> Document {
    let arena = &Arena::new();
    let schemas = documents.iter().filter_map(|document| document.at(&["components", "schemas"])?.as_object());
    let schemas = schemas.flat_map(Object::iter).map(|(name, schema)| (short(name), schema)).collect();
    let reducer = Reducer { arena, schemas };
    let mut kinds = Vec::new();
    // Lists and options have kinds too, but are never stored or admitted.
    let is_object = |schema: Json<'_>| schema.at(&["properties", "metadata"]).and_then(reference) == Some(OBJECT_META);
    for (&name, &schema) in reducer.schemas.iter().filter(|(_, schema)| is_object(**schema)) {
        for kind in items(schema.get("x-kubernetes-group-version-kind")) {
            let api_version = api_version(arena, kind.text_at(&["group"]), kind.text_at(&["version"]));
            kinds.push((api_version, kind.text_at(&["kind"]), Json::Str(name)));
        }
    }
    table(arena, &kinds, |name| reducer.schemas.get(name).map(|&schema| reducer.node(schema)))
}

/// A CRD leaves out the fields that every object has, so their types come from `built_in`.
pub(super) fn crd(definition: Json<'_>, built_in: Json<'_>) -> Document {
    let arena = &Arena::new();
    let reducer = Reducer { arena, schemas: Named::new() };
    let (group, kind) = (definition.text_at(&["spec", "group"]), definition.text_at(&["spec", "names", "kind"]));
    let versions = items(definition.at(&["spec", "versions"])).iter().map(|version| {
        let node = reducer.map(version.at(&["schema", "openAPIV3Schema"]).unwrap_or_default(), true);
        (api_version(arena, group, version.text_at(&["name"])), kind, node)
    });
    table(arena, &versions.collect::<Vec<_>>(), |name| built_in.at(&["types", name]))
}

/// The table of these kinds, and of just the types that they lead to.
fn table<'a>(
    arena: &'a Arena,
    kinds: &[(&'a str, &'a str, Json<'a>)],
    define: impl Fn(&str) -> Option<Json<'a>>,
) -> Document {
    let (mut by_version, mut types) = (BTreeMap::<&str, Named<'a>>::new(), Named::new());
    let mut pending = Vec::new();
    for &(api_version, kind, node) in kinds {
        by_version.entry(api_version).or_default().insert(kind, node);
        pending.push(node);
    }
    while let Some(node) = pending.pop() {
        match node {
            Json::Str(name) if !types.contains_key(name) => {
                let Some(definition) = define(name) else { continue };
                types.insert(name, definition);
                pending.push(definition);
            }
            Json::Object(members) => pending.extend(members.iter().map(|member| member.1)),
            _ => {}
        }
    }
    let kinds = Json::object(arena, by_version.into_iter().map(|(name, kinds)| (name, Json::object(arena, kinds))));
    Json::object(arena, [("kinds", kinds), ("types", Json::object(arena, types))]).into()
}

struct Reducer<'a> {
    arena: &'a Arena,
    schemas: Named<'a>,
}

impl<'a> Reducer<'a> {
    fn node(&self, schema: Json<'a>) -> Json<'a> {
        if let Some(name) = reference(schema) {
            return match schema.text_at(&["x-kubernetes-map-type"]) {
                "" => Json::Str(name),
                mark => Json::object(self.arena, [("type", Json::Str(name)), ("atomic", Json::Bool(mark == "atomic"))]),
            };
        }
        match (schema.text_at(&["type"]), schema.text_at(&["format"])) {
            ("object", _) => self.map(schema, is_set(schema, "x-kubernetes-embedded-resource")),
            ("", _) if schema.get("properties").is_some() => self.map(schema, false),
            ("array", _) => self.list(schema),
            ("string", "" | "byte") => Json::Str("string"),
            ("integer" | "number", _) => Json::Str("number"),
            ("boolean", _) => Json::Str("boolean"),
            ("string", _) => Json::Str("scalar"),
            _ if is_set(schema, "x-kubernetes-int-or-string") || is_one_of_scalars(schema) => Json::Str("scalar"),
            _ => ANY,
        }
    }

    fn map(&self, schema: Json<'a>, is_resource: bool) -> Json<'a> {
        let properties = schema.get("properties").and_then(Json::as_object).unwrap_or_default();
        let mut fields: Named<'a> = properties.iter().map(|(name, field)| (name, self.node(field))).collect();
        let values = match schema.get("additionalProperties") {
            Some(values @ Json::Object(_)) => Some(self.node(values)),
            Some(Json::Bool(allowed)) => allowed.then_some(ANY),
            _ => (fields.is_empty() || is_set(schema, "x-kubernetes-preserve-unknown-fields")).then_some(ANY),
        };
        if is_resource {
            let standard = [("apiVersion", "string"), ("kind", "string"), ("metadata", OBJECT_META)];
            fields.extend(standard.map(|(name, node)| (name, Json::Str(node))));
        }
        let members = [
            ("fields", (!fields.is_empty()).then(|| Json::object(self.arena, fields))),
            ("values", values),
            ("atomic", (schema.text_at(&["x-kubernetes-map-type"]) == "atomic").then_some(Json::Bool(true))),
        ];
        Json::object(self.arena, members.into_iter().filter_map(|(name, value)| Some((name, value?))))
    }

    fn list(&self, schema: Json<'a>) -> Json<'a> {
        let item = schema.get("items").unwrap_or_default();
        let merges = schema.text_at(&["x-kubernetes-patch-strategy"]).contains("merge");
        let keys = match schema.text_at(&["x-kubernetes-list-type"]) {
            "map" => Some(items(schema.get("x-kubernetes-list-map-keys")).to_vec()),
            "set" => Some(Vec::new()),
            "" if merges => Some(schema.get("x-kubernetes-patch-merge-key").into_iter().collect()),
            _ => None,
        };
        let definition = reference(item).and_then(|name| self.schemas.get(name).copied()).unwrap_or(item);
        let with_default = |key| (key, definition.at(&["properties", key, "default"]).unwrap_or_default());
        let keys =
            keys.map(|keys| Json::object(self.arena, keys.into_iter().filter_map(Json::as_str).map(with_default)));
        Json::object(self.arena, [("items", self.node(item))].into_iter().chain(keys.map(|keys| ("keys", keys))))
    }
}

/// The name of the schema that this one stands for. `allOf` wraps a reference that has a description or a default.
fn reference(schema: Json<'_>) -> Option<&str> {
    let target = schema.get("$ref").or_else(|| items(schema.get("allOf")).first()?.get("$ref"))?;
    target.as_str()?.rsplit('/').next().map(short)
}

fn short(name: &str) -> &str {
    ["io.k8s.api.", "io.k8s.apimachinery.pkg."].into_iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// How a quantity, or a number that may be a string, is published.
fn is_one_of_scalars(schema: Json<'_>) -> bool {
    let choices = items(schema.get("oneOf"));
    let scalar = |choice: &Json<'_>| matches!(choice.text_at(&["type"]), "string" | "integer" | "number");
    !choices.is_empty() && choices.iter().all(scalar)
}

fn is_set(schema: Json<'_>, flag: &str) -> bool {
    schema.get(flag) == Some(Json::Bool(true))
}

fn items(list: Option<Json<'_>>) -> &[Json<'_>] {
    list.and_then(Json::as_array).unwrap_or_default()
}

fn api_version<'a>(arena: &'a Arena, group: &str, version: &'a str) -> &'a str {
    if group.is_empty() { version } else { arena.alloc_str(&format!("{group}/{version}")) }
}
