//! Reads the nodes of a table.

use ephor_json::{Json, Object};

/// A node, with the types that it may name.
#[derive(Clone, Copy)]
pub(crate) struct Shape<'a> {
    types: Json<'a>,
    node: Json<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Form<'a> {
    /// `string`, `number`, `boolean`, or `scalar` for any of them.
    Scalar(&'a str),
    Free,
    Map {
        fields: Fields<'a>,
        atomic: bool,
    },
    List {
        items: Shape<'a>,
        /// The fields that identify an item, with their defaults. A set has none, and an atomic list has `None`.
        keys: Option<Object<'a>>,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(Shape<'a>);

impl<'a> Shape<'a> {
    /// Admits any value.
    pub(crate) const FREE: Self = Shape { types: Json::Null, node: Json::Null };

    pub(crate) fn of_kind(table: Json<'a>, api_version: &str, kind: &str) -> Option<Self> {
        Some(Shape { types: table.get("types")?, node: table.at(&["kinds", api_version, kind])? })
    }

    /// A name is followed once. One that leads nowhere, or to another name, is free-form.
    pub(crate) fn form(self) -> Form<'a> {
        let name = self.node.get("type").unwrap_or(self.node).as_str();
        let node = name.and_then(|name| self.types.get(name)).unwrap_or(self.node);
        match (node, node.get("items")) {
            (Json::Str(scalar @ ("string" | "number" | "boolean" | "scalar")), _) => Form::Scalar(scalar),
            (_, Some(items)) => {
                Form::List { items: Shape { node: items, ..self }, keys: node.get("keys").and_then(Json::as_object) }
            }
            (Json::Object(members), None) if members.get("type").is_none() => Form::Map {
                fields: Fields(Shape { node, ..self }),
                atomic: self.node.get("atomic").or(members.get("atomic")) == Some(Json::Bool(true)),
            },
            _ => Form::Free,
        }
    }
}

impl<'a> Fields<'a> {
    /// The shape of a field that the schema names.
    pub(crate) fn declared(self, name: &str) -> Option<Shape<'a>> {
        self.0.node.at(&["fields", name]).map(|node| Shape { node, ..self.0 })
    }

    /// The shape of any field that may be there.
    pub(crate) fn get(self, name: &str) -> Option<Shape<'a>> {
        self.declared(name).or_else(|| self.0.node.get("values").map(|node| Shape { node, ..self.0 }))
    }
}
