//! The kinds that a conversion knows.

use std::sync::Arc;

use ephor_json::Document;

use super::schema::Schema;

/// The kinds of Kubernetes, of the user's CRDs, and of the user's resources.
pub struct Catalog {
    pub kinds: Vec<KnownKind>,
    /// The table of Kubernetes' own schemas.
    pub built_in: Arc<Document>,
    /// The plural of a kind that is not among them.
    pub guess_plural: fn(&str) -> String,
}

#[derive(Clone, Default)]
pub struct KnownKind {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// A table that has its schema, in the form of `ephor_policy::Schemas`.
    pub table: Option<Arc<Document>>,
    /// Objects to learn its fields' types from, if there is no table.
    pub examples: Vec<Arc<Document>>,
}

impl Catalog {
    pub(super) fn schema(&self, known: &KnownKind) -> Schema {
        let is_built_in = |table| Arc::ptr_eq(table, &self.built_in);
        match &known.table {
            Some(table) => Schema::of_kind(table.root(), &known.api_version, &known.kind, is_built_in(table)),
            None => Schema::of_examples(self.built_in.root(), known.examples.iter().map(|example| example.root())),
        }
    }
}
