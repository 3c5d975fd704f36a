//! Kubernetes' own admission policies. Each is compiled with its bindings, which may come in any file.

use ephor_json::Json;
use ephor_policy::{Policy, PolicyKind};
use k8s_openapi::api::admissionregistration::{v1, v1beta1};

use super::Manifest;
use super::policies::fit;
use super::schema::{Misfit, Schemas};

#[derive(Default)]
pub(super) struct Natives {
    policies: Vec<(PolicyKind, Manifest)>,
    bindings: Vec<(PolicyKind, Manifest)>,
}

/// The kind of a policy, or of the policy that a binding is for.
pub(super) fn kind_of(object: Json<'_>) -> Option<PolicyKind> {
    let (group, _) = object.text_at(&["apiVersion"]).split_once('/')?;
    let name = object.text_at(&["kind"]).trim_end_matches("Binding");
    PolicyKind::NATIVE.into_iter().find(|kind| kind.group() == group && kind.name() == name)
}

/// Whether an API server would take the policy or binding.
pub(super) fn check(kind: PolicyKind, object: Json<'_>, schemas: &mut Schemas) -> Result<(), Misfit> {
    match (kind, is_binding(object)) {
        (PolicyKind::MutatingAdmissionPolicy, false) => fit::<v1beta1::MutatingAdmissionPolicySpec>(schemas, object),
        (PolicyKind::MutatingAdmissionPolicy, true) => {
            fit::<v1beta1::MutatingAdmissionPolicyBindingSpec>(schemas, object)
        }
        (_, false) => fit::<v1::ValidatingAdmissionPolicySpec>(schemas, object),
        (_, true) => fit::<v1::ValidatingAdmissionPolicyBindingSpec>(schemas, object),
    }
}

fn is_binding(object: Json<'_>) -> bool {
    object.text_at(&["kind"]).ends_with("Binding")
}

impl Natives {
    pub(super) fn add(&mut self, kind: PolicyKind, manifest: Manifest) {
        if is_binding(manifest.json()) { &mut self.bindings } else { &mut self.policies }.push((kind, manifest));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.policies.is_empty()
    }

    pub(super) fn compile(self, warnings: &mut Vec<String>) -> Vec<(Policy, Manifest)> {
        let binds = |(of, binding): &(PolicyKind, Manifest), (kind, policy): &(PolicyKind, Manifest)| {
            of == kind
                && binding.json().text_at(&["spec", "policyName"]) == policy.json().text_at(&["metadata", "name"])
        };
        for idle in self.bindings.iter().filter(|binding| !self.policies.iter().any(|policy| binds(binding, policy))) {
            warnings.push(idle.1.error("spec.policyName", "no policy has this name").to_string());
        }
        let compile = |policy: (PolicyKind, Manifest)| {
            let own = self.bindings.iter().filter(|binding| binds(binding, &policy));
            let own: Vec<_> = own.map(|(_, binding)| binding.json()).collect();
            (Policy::compile_native(policy.0, policy.1.json(), &own), policy.1)
        };
        self.policies.into_iter().map(compile).collect()
    }
}
