//! Assembles one CustomResourceDefinition from a type and what the type cannot say.

use std::any::TypeId;

use anyhow::{Context, Result};
use k8s_openapi::{NamespaceResourceScope, Resource};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::schema::{self, extend};

pub(super) struct Definition {
    group: &'static str,
    plural: &'static str,
    /// The version that the Rust type reads and writes.
    storage: &'static str,
    scope: &'static str,
    names: Value,
    schema: Value,
    versions: Vec<Version>,
    /// What every version has beside its schema.
    each_version: Value,
}

#[derive(Clone, Copy)]
pub(super) struct Version {
    name: &'static str,
    served: bool,
    deprecated: bool,
    adjust: fn(&mut Value) -> Result<()>,
}

/// A column of `kubectl get`: its name, its type and the JSONPath of its value.
pub(super) type Column = (&'static str, &'static str, &'static str);

impl Definition {
    pub(super) fn of<K: Resource<Scope: 'static> + JsonSchema>(versions: &[Version]) -> Result<Self> {
        let namespaced = TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>();
        let schema = schema::of::<K>().with_context(|| format!("failed to make the schema of {}", K::KIND))?;
        let has_status = schema.pointer("/properties/status").is_some();
        Ok(Self {
            group: K::GROUP,
            plural: K::URL_PATH_SEGMENT,
            storage: K::VERSION,
            scope: if namespaced { "Namespaced" } else { "Cluster" },
            names: json!({
                "kind": K::KIND,
                "listKind": format!("{}List", K::KIND),
                "plural": K::URL_PATH_SEGMENT,
                "singular": K::KIND.to_lowercase(),
            }),
            schema,
            versions: versions.to_vec(),
            each_version: if has_status { json!({ "subresources": { "status": {} } }) } else { json!({}) },
        })
    }

    pub(super) fn short_name(mut self, name: &str) -> Self {
        extend(&mut self.names, json!({ "shortNames": [name] }));
        self
    }

    /// Lists the kind under `kubectl get kyverno`.
    pub(super) fn in_category(mut self) -> Self {
        extend(&mut self.names, json!({ "categories": ["kyverno"] }));
        self
    }

    /// `wide` columns appear only under `-o wide`.
    pub(super) fn columns(mut self, always: &[Column], wide: &[Column]) -> Self {
        let column = |(name, kind, path): &Column, priority| {
            let mut column = json!({ "name": name, "type": kind, "jsonPath": path });
            if priority > 0 {
                extend(&mut column, json!({ "priority": priority }));
            }
            column
        };
        let columns: Vec<_> = always.iter().map(|c| column(c, 0)).chain(wide.iter().map(|c| column(c, 1))).collect();
        extend(&mut self.each_version, json!({ "additionalPrinterColumns": columns }));
        self
    }

    pub(super) fn selectable_by(mut self, path: &str) -> Self {
        extend(&mut self.each_version, json!({ "selectableFields": [{ "jsonPath": path }] }));
        self
    }

    pub(super) fn name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    pub(super) fn build(&self) -> Result<Value> {
        let versions = self.versions.iter().map(|version| self.version(version)).collect::<Result<Vec<_>>>()?;
        Ok(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": { "name": self.name() },
            "spec": { "group": self.group, "names": self.names, "scope": self.scope, "versions": versions },
        }))
    }

    fn version(&self, version: &Version) -> Result<Value> {
        let mut schema = self.schema.clone();
        (version.adjust)(&mut schema).with_context(|| format!("failed to adjust {} {}", self.name(), version.name))?;
        let mut entry = json!({
            "name": version.name,
            "served": version.served,
            "storage": version.name == self.storage,
            "schema": { "openAPIV3Schema": schema },
        });
        if version.deprecated {
            extend(&mut entry, json!({ "deprecated": true }));
        }
        extend(&mut entry, self.each_version.clone());
        Ok(entry)
    }
}

impl Version {
    pub(super) const fn current(name: &'static str) -> Self {
        Self { name, served: true, deprecated: false, adjust: |_| Ok(()) }
    }

    pub(super) const fn deprecated(name: &'static str) -> Self {
        Self { deprecated: true, ..Self::current(name) }
    }

    /// A version that is no longer served. It stays listed for clusters that once stored it.
    pub(super) const fn retired(name: &'static str) -> Self {
        Self { served: false, ..Self::deprecated(name) }
    }

    /// Says how this version's schema differs from the Rust type's.
    pub(super) const fn adjusted(self, adjust: fn(&mut Value) -> Result<()>) -> Self {
        Self { adjust, ..self }
    }
}
