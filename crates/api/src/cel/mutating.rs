//! MutatingPolicy and NamespacedMutatingPolicy.

use super::{
    AuditAnnotation, AutogenStatus, ConditionStatus, Evaluation, FailurePolicy, MatchCondition, MatchResources,
    NativePolicyGeneration, OffByDefault, PodControllers, Variable, WebhookConfiguration,
};
use crate::define::keyed_by_name;

kinds! {
    "policies.kyverno.io" / "v1beta1",
    {
        required {
            /// What to change, and how.
            spec: MutatingPolicySpec
        }
        optional {
            /// Whether the policy is in force.
            status("status"): Option<MutatingPolicyStatus>,
        }
    },
    /// Changes objects with CEL, as they are admitted or afterwards.
    MutatingPolicy: ClusterResourceScope "mutatingpolicies",
    /// Changes the objects of its own namespace with CEL, as they are admitted or afterwards.
    NamespacedMutatingPolicy: NamespaceResourceScope "namespacedmutatingpolicies",
}

object! {
    pub struct MutatingPolicySpec {
        /// The requests that the policy applies to.
        match_constraints: Option<MatchResources>,
        /// Further conditions, which must all be true for the policy to apply.
        #[schemars(transform = keyed_by_name)]
        match_conditions: Vec<MatchCondition>,
        /// Existing objects to change, in place of the one that matched.
        target_match_constraints: Option<TargetMatchResources>,
        /// Conditions that must all be true for a target to be changed.
        #[schemars(transform = keyed_by_name)]
        target_match_conditions: Vec<MatchCondition>,
        /// Named values for other expressions, each computed on first use.
        #[schemars(transform = keyed_by_name)]
        variables: Vec<Variable>,
        /// The changes, in order.
        mutations: Vec<Mutation>,
        /// Never, or IfNeeded to run again after other webhooks change the object.
        reinvocation_policy: String,
        /// Values to record with a result.
        audit_annotations: Vec<AuditAnnotation>,
        /// Whether a request is denied (Fail, the default) or let through when the policy cannot be evaluated.
        failure_policy: Option<FailurePolicy>,
        /// When the policy is evaluated.
        evaluation: Option<MutatingEvaluation>,
        /// What to derive from the policy.
        autogen: Option<MutatingAutogen>,
        /// Settings of the policy's webhook.
        webhook_configuration: Option<WebhookConfiguration>,
    }

    pub struct TargetMatchResources {
        #[serde(flatten)]
        resources: MatchResources = required,
        /// CEL that gives the targets.
        expression: String,
    }

    pub struct Mutation {
        /// ApplyConfiguration or JSONPatch.
        patch_type: String = required,
        /// Gives a partial Object to merge.
        apply_configuration: Option<Patch>,
        /// Gives a list of JSONPatch operations.
        json_patch: Option<Patch>,
    }

    pub struct Patch {
        /// CEL that gives the patch.
        expression: String,
    }

    pub struct MutatingEvaluation {
        #[serde(flatten)]
        evaluation: Evaluation = required,
        /// Whether objects that already exist are changed.
        mutate_existing: Option<OffByDefault>,
        /// Whether the background controller's own requests are ignored.
        skip_background_requests: bool = true,
        /// Whether patches merge as in server-side apply.
        use_server_side_apply: bool,
    }

    pub struct MutatingAutogen {
        /// The controllers whose Pod templates a policy on Pods also covers.
        pod_controllers: Option<PodControllers>,
        /// Whether to hand the policy to the API server as a MutatingAdmissionPolicy.
        mutating_admission_policy: Option<NativePolicyGeneration>,
    }

    pub struct MutatingPolicyStatus {
        /// Whether the policy is ready, and why.
        condition_status: ConditionStatus = always,
        /// What was derived for Pod controllers.
        autogen: AutogenStatus<MutatingPolicySpec> = always,
        /// Whether a MutatingAdmissionPolicy was made from the policy.
        generated: bool = always,
    }
}
