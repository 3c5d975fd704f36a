//! The types of a kind's fields. A classic pattern takes any type, and a CEL expression is short only if it need not.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use ephor_json::Json;

const OBJECT_META: Json<'static> = Json::Str("apis.meta.v1.ObjectMeta");

/// The fields without which the API server stores no object, by the last part of their type's name.
const REQUIRED: [(&str, &str); 7] = [
    ("spec", "Pod PodTemplateSpec JobTemplateSpec CronJob DaemonSet Deployment Job ReplicaSet StatefulSet"),
    ("spec", "ReplicationController Service PersistentVolumeClaim"),
    ("template", "DaemonSetSpec DeploymentSpec JobSpec ReplicaSetSpec ReplicationControllerSpec StatefulSetSpec"),
    ("jobTemplate", "CronJobSpec"),
    ("containers", "PodSpec"),
    ("name", "Container EphemeralContainer EnvVar Volume VolumeMount"),
    ("mountPath", "VolumeMount"),
];

/// The lists that the API server gives as null when they are empty. It leaves any other empty field out.
const NULLABLE: [(&str, &str); 4] = [
    ("rules", "Role ClusterRole"),
    ("endpoints", "EndpointSlice"),
    ("ports", "EndpointSlice"),
    ("drivers", "CSINodeSpec"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Unknown,
    Bool,
    Number,
    Text,
    /// A number or a string, such as a quantity.
    Amount,
    List,
    Map,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Schema {
    pub(super) kind: Kind,
    pub(super) fields: BTreeMap<String, Rc<Schema>>,
    /// The items of a list, or the values of a map.
    pub(super) rest: Option<Rc<Schema>>,
    pub(super) required: Vec<&'static str>,
    pub(super) nullable: Vec<&'static str>,
    /// What a strategic merge joins a list's items by. A set has an empty list.
    pub(super) keys: Option<Vec<String>>,
    /// It has no other fields than these.
    pub(super) closed: bool,
    pub(super) atomic: bool,
    pub(super) built_in: bool,
}

struct Reader<'a> {
    table: Json<'a>,
    built_in: bool,
    /// A type that refers to itself is unknown at that place.
    named: HashMap<&'a str, Rc<Schema>>,
}

impl Schema {
    pub(super) fn of_kind(table: Json<'_>, api_version: &str, kind: &str, built_in: bool) -> Self {
        let node = table.at(&["kinds", api_version, kind]).unwrap_or_default();
        Rc::unwrap_or_clone(Reader { table, built_in, named: HashMap::new() }.read(node)).into_resource()
    }

    pub(super) fn of_examples<'a>(built_in: Json<'_>, examples: impl Iterator<Item = Json<'a>>) -> Self {
        let mut schema = Schema { kind: Kind::Map, ..Schema::default() };
        examples.for_each(|example| schema.learn(example));
        let mut reader = Reader { table: built_in, built_in: true, named: HashMap::new() };
        for (name, node) in
            [("apiVersion", Json::Str("string")), ("kind", Json::Str("string")), ("metadata", OBJECT_META)]
        {
            schema.fields.insert(name.into(), reader.read(node));
        }
        schema.into_resource()
    }

    fn into_resource(mut self) -> Self {
        self.required.extend(["apiVersion", "kind", "metadata"]);
        self
    }

    fn learn(&mut self, example: Json<'_>) {
        let seen = match example {
            Json::Null => return,
            Json::Bool(_) => Kind::Bool,
            // Another object may have a string here, as for a port or a percentage.
            Json::Int(_) | Json::Float(_) => Kind::Amount,
            Json::Str(_) => Kind::Text,
            Json::Array(_) => Kind::List,
            Json::Object(_) => Kind::Map,
        };
        self.kind = if self.kind == Kind::Amount { self.kind } else { seen };
        for &item in example.as_array().unwrap_or_default() {
            Rc::make_mut(self.rest.get_or_insert_default()).learn(item);
        }
        for (name, value) in example.as_object().unwrap_or_default().iter() {
            Rc::make_mut(self.fields.entry(name.into()).or_default()).learn(value);
        }
    }
}

impl<'a> Reader<'a> {
    fn read(&mut self, node: Json<'a>) -> Rc<Schema> {
        let name = node.get("type").unwrap_or(node).as_str().unwrap_or_default();
        let Some(definition) = self.table.at(&["types", name]) else { return Rc::new(self.define(node, "")) };
        if let Some(known) = self.named.get(name) {
            return Rc::clone(known);
        }
        self.named.insert(name, Rc::default());
        let schema = Rc::new(self.define(definition, name.rsplit('.').next().unwrap_or_default()));
        self.named.insert(name, Rc::clone(&schema));
        schema
    }

    fn define(&mut self, node: Json<'a>, name: &str) -> Schema {
        let kind = match node {
            Json::Str("string") => Kind::Text,
            Json::Str("number") => Kind::Number,
            Json::Str("boolean") => Kind::Bool,
            Json::Str("scalar") => Kind::Amount,
            Json::Object(members) if members.get("items").is_some() => Kind::List,
            Json::Object(_) => Kind::Map,
            _ => Kind::Unknown,
        };
        let fields = node.get("fields").and_then(Json::as_object).unwrap_or_default();
        let keys = node.get("keys").and_then(Json::as_object).filter(|_| self.built_in);
        let listed = |table: &[(&'static str, &str)]| {
            table.iter().filter(|(_, types)| types.split(' ').any(|own| own == name)).map(|entry| entry.0).collect()
        };
        let rest = node.get("items").or(node.get("values")).map(|rest| self.read(rest));
        Schema {
            kind,
            fields: fields.iter().map(|(name, field)| (name.into(), self.read(field))).collect(),
            closed: kind != Kind::Unknown && rest.is_none(),
            rest,
            required: listed(&REQUIRED),
            nullable: listed(&NULLABLE),
            keys: keys.map(|keys| keys.iter().map(|key| key.0.into()).collect()),
            atomic: node.get("atomic") == Some(Json::Bool(true)),
            built_in: self.built_in,
        }
    }
}
