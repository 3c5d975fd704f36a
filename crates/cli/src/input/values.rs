//! The files that stand in for a cluster: Values, UserInfo, Context and ClusterResource.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Source, Syntax};

pub(crate) const API_VERSION: &str = "cli.kyverno.io/v1alpha1";
pub(crate) const OPERATION: &str = "request.operation";

/// Values by dotted path.
pub(crate) type Variables = BTreeMap<String, Value>;

/// Declares structs whose fields are camelCase and all optional.
macro_rules! file_types {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Default, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$meta])*
        pub(crate) struct $name { $($(#[$field_meta])* pub(crate) $field: $type,)* }
    )*};
}
pub(crate) use file_types;

/// What every one of these files starts with. Nothing reads `metadata`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct File<T> {
    #[serde(default)]
    api_version: String,
    #[serde(default)]
    kind: String,
    #[serde(default, rename = "metadata")]
    _metadata: Value,
    #[serde(flatten)]
    pub(crate) body: T,
}

file_types! {
    struct Values {
        global_values: Variables,
        policies: Vec<PolicyValues>,
        namespace_selector: Vec<NamespaceLabels>,
        namespaces: Vec<Variables>,
        subresources: Vec<Subresource>,
    }

    struct PolicyValues {
        name: String,
        resources: Vec<ResourceValues>,
        rules: Vec<RuleValues>,
    }

    struct ResourceValues {
        name: String,
        values: Variables,
    }

    struct RuleValues {
        name: String,
        values: Variables,
        foreach_values: BTreeMap<String, Vec<Value>>,
    }

    struct NamespaceLabels {
        name: String,
        labels: BTreeMap<String, String>,
    }

    struct Subresource {
        subresource: ApiResource,
        parent_resource: ApiResource,
    }

    // Files copy whole entries from discovery, of which only the names matter.
    struct ApiResource {
        name: String,
        group: String,
        version: String,
        kind: String,
        singular_name: String,
        namespaced: bool,
        verbs: Vec<String>,
        short_names: Vec<String>,
        categories: Vec<String>,
        storage_version_hash: String,
    }

    #[derive(Serialize)]
    struct Requester {
        roles: Vec<String>,
        cluster_roles: Vec<String>,
        user_info: User,
        // Kyverno's files spell `dryRun` so.
        synchronize: bool,
    }

    struct Context {
        spec: ContextSpec,
    }

    struct ContextSpec {
        resources: Vec<Variables>,
        images: Vec<Image>,
    }

    #[derive(Serialize)]
    struct Image {
        image: String,
        resolved_image: String,
        registry: String,
        repository: String,
        tag: String,
        digest: String,
        image_index: Value,
        manifest: Value,
        config: Value,
    }

    struct ClusterResource {
        spec: ClusterResourceSpec,
    }

    struct ClusterResourceSpec {
        crds: Vec<PathBuf>,
        resources: Vec<Variables>,
    }

    #[derive(Serialize)]
    struct User {
        #[serde(skip_serializing_if = "String::is_empty")]
        username: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        uid: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        groups: Vec<String>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        extra: BTreeMap<String, Vec<String>>,
    }
}

impl<T> File<T> {
    pub(crate) fn names_its_type(&self) -> bool {
        !self.api_version.is_empty() && !self.kind.is_empty()
    }
}

/// Reads a file's first document, as Kyverno does, and warns of any other.
pub(crate) fn load<T: DeserializeOwned + JsonSchema>(path: &Path, warnings: &mut Vec<String>) -> Result<T> {
    let source = Source::read(path)?;
    let mut documents = source.documents(Syntax::Strict).into_iter();
    let manifest = documents.next().ok_or_else(|| anyhow!("{}: the file is empty", source.name))??;
    if documents.next().is_some() {
        warnings.push(format!("{}: only the first document is read", source.name));
    }
    let file: File<T> = manifest.decode()?;
    if !file.names_its_type() {
        warnings.push(format!("{}: add `apiVersion: {API_VERSION}` and a `kind`", source.name));
    }
    Ok(file.body)
}

/// The two sides of `key=value`.
pub(crate) fn assignment(text: &str) -> Result<(&str, &str)> {
    let sides = text.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
    sides.filter(|(key, _)| !key.is_empty()).ok_or_else(|| anyhow!("{text:?} must look like key=value"))
}
