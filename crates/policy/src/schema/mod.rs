//! What a structured merge needs to know of a kind, in a compact form that is read where it lies.
//!
//! A table is `{"kinds": {<apiVersion>: {<kind>: <node>}}, "types": {<name>: <node>}}`, and a node is one of:
//!
//! | Node | Meaning |
//! |---|---|
//! | `"string"`, `"number"`, `"boolean"`, `"scalar"` | a scalar of that type, or of any |
//! | `"any"` | a free-form subtree |
//! | any other string | the entry of that name in `types` |
//! | `{"type": <name>, "atomic": <bool>}` | the same, with its atomic mark replaced |
//! | `{"fields": {<name>: <node>}, "values": <node>, "atomic": true}` | a struct or a map; each member is optional |
//! | `{"items": <node>}` | an atomic list |
//! | `{"items": <node>, "keys": {<field>: <default or null>}}` | a list whose items have keys; without any, a set |

mod reduce;
mod shape;

use std::sync::{Arc, LazyLock};

use ephor_json::{Document, Json};

pub(crate) use self::shape::{Form, Shape};

/// The schemas of some kinds: the source of the answers to `Lookup::Schema`.
#[derive(Clone, Debug)]
pub struct Schemas(Arc<Document>);

impl Schemas {
    /// The kinds that Kubernetes itself serves, for use without a cluster. The table is parsed on the first call.
    pub fn built_in() -> &'static Schemas {
        #[expect(clippy::expect_used, reason = "the table is a constant that a unit test reads")]
        static TABLE: LazyLock<Schemas> =
            LazyLock::new(|| Schemas(Arc::new(Document::parse(include_str!("built_in.json")).expect("valid JSON"))));
        &TABLE
    }

    /// The kinds of the documents that an API server has under `/openapi/v3/api/v1` and `/openapi/v3/apis/…`.
    pub fn from_openapi(documents: &[Json<'_>]) -> Schemas {
        Schemas(Arc::new(reduce::openapi(documents)))
    }

    /// The kind of a CustomResourceDefinition, in each of its versions.
    pub fn from_crd(definition: Json<'_>) -> Schemas {
        Schemas(Arc::new(reduce::crd(definition, Self::built_in().table())))
    }

    /// The answer for a kind, if it is one of these. It is shared, not copied.
    pub fn answer(&self, api_version: &str, kind: &str) -> Option<Arc<Document>> {
        Shape::of_kind(self.table(), api_version, kind).map(|_| Arc::clone(&self.0))
    }

    /// All of it, in the compact form.
    pub fn table(&self) -> Json<'_> {
        self.0.root()
    }
}
