//! The kinds of policy, and what is known of each without reading one.

use ephor_json::Json;

pub(crate) const CLASSIC_GROUP: &str = "kyverno.io";
pub(crate) const CEL_GROUP: &str = "policies.kyverno.io";
const NATIVE_GROUP: &str = "admissionregistration.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PolicyKind {
    ClusterPolicy,
    Policy,
    ClusterCleanupPolicy,
    CleanupPolicy,
    ValidatingPolicy,
    NamespacedValidatingPolicy,
    MutatingPolicy,
    NamespacedMutatingPolicy,
    GeneratingPolicy,
    NamespacedGeneratingPolicy,
    DeletingPolicy,
    NamespacedDeletingPolicy,
    ImageValidatingPolicy,
    NamespacedImageValidatingPolicy,
    ValidatingAdmissionPolicy,
    MutatingAdmissionPolicy,
}

struct Facts {
    name: &'static str,
    plural: &'static str,
    group: &'static str,
    stored_version: &'static str,
    namespaced: bool,
    report_source: &'static str,
}

impl PolicyKind {
    /// Kubernetes' own kinds, which [`crate::Policy::compile_native`] reads.
    pub const NATIVE: [PolicyKind; 2] = [Self::ValidatingAdmissionPolicy, Self::MutatingAdmissionPolicy];

    /// Kyverno's kinds.
    pub const ALL: [PolicyKind; 14] = [
        Self::ClusterPolicy,
        Self::Policy,
        Self::ClusterCleanupPolicy,
        Self::CleanupPolicy,
        Self::ValidatingPolicy,
        Self::NamespacedValidatingPolicy,
        Self::MutatingPolicy,
        Self::NamespacedMutatingPolicy,
        Self::GeneratingPolicy,
        Self::NamespacedGeneratingPolicy,
        Self::DeletingPolicy,
        Self::NamespacedDeletingPolicy,
        Self::ImageValidatingPolicy,
        Self::NamespacedImageValidatingPolicy,
    ];

    /// The kind of an object, if it is a policy.
    pub fn of(object: Json<'_>) -> Option<Self> {
        let (group, _) = object.text_at(&["apiVersion"]).split_once('/')?;
        let name = object.text_at(&["kind"]);
        Self::ALL.into_iter().find(|kind| kind.group() == group && kind.name() == name)
    }

    pub fn verifies_images(self) -> bool {
        matches!(self, Self::ImageValidatingPolicy | Self::NamespacedImageValidatingPolicy)
    }

    /// Whether its policies have named rules.
    pub fn is_classic(self) -> bool {
        matches!(self, Self::ClusterPolicy | Self::Policy)
    }

    /// Whether policies of this kind delete objects on a schedule. Only the cleanup controller may read them.
    pub fn deletes(self) -> bool {
        self.is_cleanup_policy() || matches!(self, Self::DeletingPolicy | Self::NamespacedDeletingPolicy)
    }

    pub fn is_cleanup_policy(self) -> bool {
        matches!(self, Self::ClusterCleanupPolicy | Self::CleanupPolicy)
    }

    pub fn name(self) -> &'static str {
        self.facts().name
    }

    pub fn plural(self) -> &'static str {
        self.facts().plural
    }

    pub fn group(self) -> &'static str {
        self.facts().group
    }

    /// The version that the API server stores, which events and owner references name.
    pub fn stored_version(self) -> &'static str {
        self.facts().stored_version
    }

    pub fn is_namespaced(self) -> bool {
        self.facts().namespaced
    }

    /// The `source` of this kind's results in a report.
    pub fn report_source(self) -> &'static str {
        self.facts().report_source
    }

    #[inline]
    const fn facts(self) -> Facts {
        const fn classic(name: &'static str, plural: &'static str, stored_version: &'static str) -> Facts {
            Facts { name, plural, group: CLASSIC_GROUP, stored_version, namespaced: false, report_source: "kyverno" }
        }
        const fn cel(name: &'static str, plural: &'static str, report_source: &'static str) -> Facts {
            Facts { name, plural, group: CEL_GROUP, stored_version: "v1beta1", namespaced: false, report_source }
        }
        const fn native(name: &'static str, plural: &'static str, stored_version: &'static str) -> Facts {
            Facts { name, plural, group: NATIVE_GROUP, stored_version, namespaced: false, report_source: name }
        }
        const fn twin(of: PolicyKind, name: &'static str, plural: &'static str) -> Facts {
            Facts { name, plural, namespaced: true, ..of.facts() }
        }
        match self {
            Self::ClusterPolicy => classic("ClusterPolicy", "clusterpolicies", "v1"),
            Self::Policy => twin(Self::ClusterPolicy, "Policy", "policies"),
            Self::ClusterCleanupPolicy => classic("ClusterCleanupPolicy", "clustercleanuppolicies", "v2"),
            Self::CleanupPolicy => twin(Self::ClusterCleanupPolicy, "CleanupPolicy", "cleanuppolicies"),
            Self::ValidatingPolicy => cel("ValidatingPolicy", "validatingpolicies", "KyvernoValidatingPolicy"),
            Self::NamespacedValidatingPolicy => {
                twin(Self::ValidatingPolicy, "NamespacedValidatingPolicy", "namespacedvalidatingpolicies")
            }
            Self::MutatingPolicy => cel("MutatingPolicy", "mutatingpolicies", "KyvernoMutatingPolicy"),
            Self::NamespacedMutatingPolicy => {
                twin(Self::MutatingPolicy, "NamespacedMutatingPolicy", "namespacedmutatingpolicies")
            }
            Self::GeneratingPolicy => cel("GeneratingPolicy", "generatingpolicies", "KyvernoGeneratingPolicy"),
            Self::NamespacedGeneratingPolicy => {
                twin(Self::GeneratingPolicy, "NamespacedGeneratingPolicy", "namespacedgeneratingpolicies")
            }
            Self::DeletingPolicy => cel("DeletingPolicy", "deletingpolicies", "KyvernoDeletingPolicy"),
            Self::NamespacedDeletingPolicy => {
                twin(Self::DeletingPolicy, "NamespacedDeletingPolicy", "namespaceddeletingpolicies")
            }
            Self::ImageValidatingPolicy => {
                cel("ImageValidatingPolicy", "imagevalidatingpolicies", "KyvernoImageValidatingPolicy")
            }
            Self::NamespacedImageValidatingPolicy => twin(
                Self::ImageValidatingPolicy,
                "NamespacedImageValidatingPolicy",
                "namespacedimagevalidatingpolicies",
            ),
            Self::ValidatingAdmissionPolicy => native("ValidatingAdmissionPolicy", "validatingadmissionpolicies", "v1"),
            Self::MutatingAdmissionPolicy => native("MutatingAdmissionPolicy", "mutatingadmissionpolicies", "v1beta1"),
        }
    }
}
