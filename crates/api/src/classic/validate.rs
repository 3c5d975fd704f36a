//! Validate rules.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::image::AttestorSet;
use super::{AnyAllConditions, ContextEntry, FailureAction, FailureActionOverride};
use crate::cel;
use crate::define::atomic;

object! {
    pub struct Validation {
        /// Whether a failure is denied (Enforce) or reported (Audit).
        failure_action: Option<FailureAction>,
        /// Other actions for some namespaces.
        failure_action_overrides: Vec<FailureActionOverride>,
        /// Whether an object that already fails can still be updated.
        allow_existing_violations: bool = true,
        /// What to say on failure.
        message: String,
        /// What the object must look like.
        pattern: Value,
        /// Patterns of which one must match.
        any_pattern: Value,
        /// Fails when its conditions hold.
        deny: Option<Deny>,
        /// Checks each element of a list.
        foreach: Vec<ForEachValidation>,
        /// Checks with CEL.
        cel: Option<CelValidation>,
        /// Applies a Pod Security Standard.
        pod_security: Option<PodSecurity>,
        /// Verifies the manifest's signature.
        manifests: Option<Manifests>,
        /// An assertion tree.
        assert: Value,
    }

    pub struct Deny {
        /// Any and all, or a list. Absent means always.
        conditions: Value,
    }

    pub struct ForEachValidation {
        /// JMESPath that gives the list.
        list: String,
        /// Whether patterns apply to the element, not the object.
        element_scope: Option<bool>,
        /// Variables for each element.
        context: Vec<ContextEntry>,
        /// Conditions for an element to be checked.
        #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
        preconditions: Option<AnyAllConditions>,
        /// What the element must look like.
        pattern: Value,
        /// Patterns of which one must match.
        any_pattern: Value,
        /// Fails when its conditions hold.
        deny: Option<Deny>,
        /// Nested loops.
        foreach: Value,
    }

    pub struct CelValidation {
        /// The checks, in order.
        expressions: Vec<cel::Validation>,
        /// Named values for other expressions.
        variables: Vec<cel::Variable>,
        /// Values to record with a result.
        audit_annotations: Vec<cel::AuditAnnotation>,
        /// The kind that expressions read as params.
        param_kind: Option<ParamKind>,
        /// Which objects of that kind.
        param_ref: Option<ParamRef>,
        /// Whether to make a ValidatingAdmissionPolicy from the rule.
        generate: bool = default,
    }

    #[schemars(transform = atomic)]
    pub struct ParamKind {
        api_version: String,
        kind: String,
    }

    #[schemars(transform = atomic)]
    pub struct ParamRef {
        name: String,
        namespace: String,
        /// Selects by label, in place of name.
        selector: Option<LabelSelector>,
        /// Allow or Deny.
        parameter_not_found_action: String,
    }

    pub struct PodSecurity {
        /// The standard's profile.
        level: Option<PodSecurityLevel>,
        /// The Kubernetes version of the standard.
        #[schemars(extend("enum" = [
            "v1.19", "v1.20", "v1.21", "v1.22", "v1.23", "v1.24", "v1.25", "v1.26", "v1.27", "v1.28", "v1.29", "v1.30",
            "v1.31", "v1.32", "latest",
        ]))]
        version: String,
        /// Controls to leave out.
        exclude: Vec<PodSecurityExclusion>,
    }

    pub struct PodSecurityExclusion {
        /// The control's name in the standard.
        control_name: PodSecurityControl = required,
        /// Only for containers with these images, with * and ?.
        images: Vec<String>,
        /// Only for this field.
        restricted_field: String,
        /// Only for these values of the field.
        values: Vec<String>,
    }

    pub struct Manifests {
        /// Who must have signed.
        attestors: Vec<AttestorSet>,
        /// The prefix of the signature's annotations.
        annotation_domain: String,
        /// Compares with a dry run, to allow for defaults.
        dry_run: Option<DryRun>,
        /// Fields that may differ from what was signed.
        ignore_fields: Vec<IgnoredFields>,
        /// The repository that holds the signed manifest.
        repository: String,
    }

    pub struct DryRun {
        enable: bool,
        namespace: String,
    }

    pub struct IgnoredFields {
        /// Dotted paths.
        fields: Vec<String>,
        /// The objects in which they are ignored.
        objects: Vec<ObjectPattern>,
    }

    pub struct ObjectPattern {
        group: String,
        version: String,
        kind: String,
        namespace: String,
        name: String,
    }
}

choice! {
    pub enum PodSecurityLevel {
        Privileged = "privileged",
        Baseline = "baseline",
        Restricted = "restricted",
    }

    pub enum PodSecurityControl {
        HostProcess = "HostProcess",
        HostNamespaces = "Host Namespaces",
        PrivilegedContainers = "Privileged Containers",
        Capabilities = "Capabilities",
        HostPathVolumes = "HostPath Volumes",
        HostPorts = "Host Ports",
        AppArmor = "AppArmor",
        SeLinux = "SELinux",
        ProcMountType = "/proc Mount Type",
        Seccomp = "Seccomp",
        Sysctls = "Sysctls",
        VolumeTypes = "Volume Types",
        PrivilegeEscalation = "Privilege Escalation",
        RunningAsNonRoot = "Running as Non-root",
        RunningAsNonRootUser = "Running as Non-root user",
    }
}
