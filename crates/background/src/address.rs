//! Where an object is, and the short digests that stand for objects and their contents.

use std::fmt;

use ephor_formats::api::group_and_version;
use ephor_json::Json;
use ephor_runtime::events::Reference;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Without a name, it stands for all objects of the type in the namespace, or in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(from = "[String; 4]", into = "[String; 4]")]
pub(crate) struct Address {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Address {
    pub(crate) fn of(object: Json<'_>) -> Self {
        Self::typed(object, object.get("metadata").unwrap_or_default())
    }

    /// `typed` holds `apiVersion` and `kind`, and `named` holds `namespace` and `name`.
    pub(crate) fn typed(typed: Json<'_>, named: Json<'_>) -> Self {
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| typed.text_at(&[field]));
        Self::new([api_version, kind, named.text_at(&["namespace"]), named.text_at(&["name"])])
    }

    pub(crate) fn new(parts: [&str; 4]) -> Self {
        parts.map(String::from).into()
    }

    pub(crate) fn group_and_version(&self) -> (&str, &str) {
        group_and_version(&self.api_version)
    }

    /// The same in every API version.
    pub(crate) fn id(&self) -> u64 {
        digest(&[self.group_and_version().0, &self.kind, &self.namespace, &self.name])
    }

    pub(crate) fn all_in(&self, namespace: &str) -> Self {
        Self::new([&self.api_version, &self.kind, namespace, ""])
    }

    pub(crate) fn reference(&self, uid: &str) -> Reference {
        let Address { api_version, kind, namespace, name } = self.clone();
        Reference { api_version, kind, namespace, name, uid: uid.into() }
    }

    /// As Kyverno's reports name an object.
    pub(crate) fn for_reports(&self) -> String {
        let ((group, version), Address { kind, name, namespace, .. }) = (self.group_and_version(), self);
        let place = if namespace.is_empty() { String::new() } else { format!(" Namespace={namespace}") };
        format!("{group}/{version}, Kind={kind} Name={name}{place}")
    }
}

/// Tenants choose names, so it must not be feasible to make two of them collide.
pub(crate) fn digest(parts: &[&str]) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

pub(crate) fn uid(object: Json<'_>) -> &str {
    object.text_at(&["metadata", "uid"])
}

/// Later versions of an object have larger numbers. `None` if an API service numbers them in another way.
pub(crate) fn version(object: Json<'_>) -> Option<u64> {
    object.text_at(&["metadata", "resourceVersion"]).parse().ok()
}

pub(crate) fn is_terminating(object: Json<'_>) -> bool {
    !object.text_at(&["metadata", "deletionTimestamp"]).is_empty()
}

impl From<[String; 4]> for Address {
    fn from([api_version, kind, namespace, name]: [String; 4]) -> Self {
        Address { api_version, kind, namespace, name }
    }
}

impl From<Address> for [String; 4] {
    fn from(Address { api_version, kind, namespace, name }: Address) -> Self {
        [api_version, kind, namespace, name]
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.namespace.is_empty() || self.name.is_empty() { "" } else { "/" };
        let text = format!("{} {}{slash}{}", self.kind, self.namespace, self.name);
        formatter.write_str(text.trim_end())
    }
}
