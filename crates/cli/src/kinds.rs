//! Each kind's plural, scope and schema, without a cluster to ask.

use std::sync::Arc;

use anyhow::Result;
use ephor_formats::api::group_and_version;
use ephor_json::{Document, Json};
use ephor_policy::Schemas;

use crate::input::Manifest;

/// The stable built-in kinds that have no namespace, by group.
const CLUSTER_SCOPED: &[(&str, &[&str])] = &[
    ("", &["ComponentStatus", "Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("authentication.k8s.io", &["SelfSubjectReview", "TokenReview"]),
    ("authorization.k8s.io", &["SelfSubjectAccessReview", "SelfSubjectRulesReview", "SubjectAccessReview"]),
    ("certificates.k8s.io", &["CertificateSigningRequest"]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("storage.k8s.io", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"]),
];

/// The built-in kinds, and those that CRDs or a cluster have added.
#[derive(Default)]
pub(crate) struct Kinds {
    defined: Vec<Defined>,
    schemas: Vec<Schemas>,
}

struct Defined {
    group: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

impl Kinds {
    pub(crate) fn add(&mut self, group: &str, kind: &str, plural: &str, namespaced: bool) {
        self.defined.push(Defined { group: group.into(), kind: kind.into(), plural: plural.into(), namespaced });
    }

    pub(crate) fn add_definition(&mut self, manifest: &Manifest) -> Result<()> {
        let crd = manifest.json();
        if crd.text_at(&["kind"]) != "CustomResourceDefinition" {
            return Err(manifest.error("kind", "must be CustomResourceDefinition"));
        }
        let names = crd.at(&["spec", "names"]).unwrap_or(Json::Null);
        let (kind, plural) = (names.text_at(&["kind"]), names.text_at(&["plural"]));
        if kind.is_empty() || plural.is_empty() {
            return Err(manifest.error("spec.names", "must have a kind and a plural"));
        }
        self.add(crd.text_at(&["spec", "group"]), kind, plural, crd.text_at(&["spec", "scope"]) != "Cluster");
        self.schemas.push(Schemas::from_crd(crd));
        Ok(())
    }

    pub(crate) fn schema(&self, api_version: &str, kind: &str) -> Option<Arc<Document>> {
        self.schemas.iter().chain([Schemas::built_in()]).find_map(|schemas| schemas.answer(api_version, kind))
    }

    /// The API version and name of each kind that has a schema.
    pub(crate) fn with_schemas(&self) -> impl Iterator<Item = (&str, &str)> {
        let tables = self.schemas.iter().chain([Schemas::built_in()]).map(Schemas::table);
        let versions = tables.filter_map(|table| table.get("kinds")?.as_object()).flat_map(|versions| versions.iter());
        versions
            .flat_map(|(version, kinds)| kinds.as_object().unwrap_or_default().iter().map(move |it| (version, it.0)))
    }

    /// An unknown kind counts as namespaced.
    pub(crate) fn is_namespaced(&self, api_version: &str, kind: &str) -> bool {
        let built_in = || !CLUSTER_SCOPED.iter().any(|(of, kinds)| *of == group(api_version) && kinds.contains(&kind));
        self.defined(api_version, kind).map_or_else(built_in, |defined| defined.namespaced)
    }

    /// Without a definition this follows English, which is right for every built-in kind.
    pub(crate) fn plural(&self, api_version: &str, kind: &str) -> String {
        if let Some(defined) = self.defined(api_version, kind) {
            return defined.plural.clone();
        }
        let singular = kind.to_ascii_lowercase();
        match singular.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if singular == "endpoints" => singular,
            _ if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => singular + "es",
            _ => singular + "s",
        }
    }

    fn defined(&self, api_version: &str, kind: &str) -> Option<&Defined> {
        self.defined.iter().find(|defined| defined.kind == kind && defined.group == group(api_version))
    }
}

fn group(api_version: &str) -> &str {
    group_and_version(api_version).0
}
