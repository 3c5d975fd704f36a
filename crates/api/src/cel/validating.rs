//! ValidatingPolicy and NamespacedValidatingPolicy.

use super::{
    AuditAnnotation, AutogenStatus, ConditionStatus, Evaluation, FailurePolicy, MatchCondition, MatchResources,
    NativePolicyGeneration, PodControllers, Validation, ValidationAction, Variable, WebhookConfiguration,
};
use crate::define::keyed_by_name;

kinds! {
    "policies.kyverno.io" / "v1beta1",
    {
        required {
            /// What to check, and what to do about a failure.
            spec: ValidatingPolicySpec
        }
        optional {
            /// Whether the policy is in force.
            status("status"): Option<ValidatingPolicyStatus>,
        }
    },
    /// Checks objects with CEL, and denies or reports those that fail.
    ValidatingPolicy: ClusterResourceScope "validatingpolicies",
    /// Checks the objects of its own namespace with CEL, and denies or reports those that fail.
    NamespacedValidatingPolicy: NamespaceResourceScope "namespacedvalidatingpolicies",
}

object! {
    pub struct ValidatingPolicySpec {
        /// The requests that the policy applies to.
        match_constraints: Option<MatchResources>,
        /// Further conditions, which must all be true for the policy to apply.
        #[schemars(transform = keyed_by_name)]
        match_conditions: Vec<MatchCondition>,
        /// Named values for other expressions, each computed on first use.
        #[schemars(transform = keyed_by_name)]
        variables: Vec<Variable>,
        /// The checks, in order.
        validations: Vec<Validation>,
        /// What a failed check does: Deny (the default), Audit or Warn.
        #[schemars(extend("x-kubernetes-list-type" = "set"))]
        validation_actions: Vec<ValidationAction>,
        /// Values to record with a result.
        audit_annotations: Vec<AuditAnnotation>,
        /// Whether a request is denied (Fail, the default) or let through when the policy cannot be evaluated.
        failure_policy: Option<FailurePolicy>,
        /// When the policy is evaluated.
        evaluation: Option<Evaluation>,
        /// What to derive from the policy.
        autogen: Option<ValidatingAutogen>,
        /// Settings of the policy's webhook.
        webhook_configuration: Option<WebhookConfiguration>,
    }

    pub struct ValidatingAutogen {
        /// The controllers whose Pod templates a policy on Pods also covers.
        pod_controllers: Option<PodControllers>,
        /// Whether to hand the policy to the API server as a ValidatingAdmissionPolicy.
        validating_admission_policy: Option<NativePolicyGeneration>,
    }

    pub struct ValidatingPolicyStatus {
        /// Whether the policy is ready, and why.
        condition_status: ConditionStatus = always,
        /// What was derived for Pod controllers.
        autogen: AutogenStatus<ValidatingPolicySpec> = always,
        /// Whether a ValidatingAdmissionPolicy was made from the policy.
        generated: bool = always,
    }
}
