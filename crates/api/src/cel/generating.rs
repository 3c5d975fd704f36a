//! GeneratingPolicy and NamespacedGeneratingPolicy.

use super::{
    AuditAnnotation, ConditionStatus, MatchCondition, MatchResources, OffByDefault, OnByDefault, Variable,
    WebhookConfiguration,
};
use crate::define::keyed_by_name;

kinds! {
    "policies.kyverno.io" / "v1beta1",
    {
        required {
            /// What to create, and for which triggers.
            spec: GeneratingPolicySpec
        }
        optional {
            /// Whether the policy is in force.
            status("status"): Option<GeneratingPolicyStatus>,
        }
    },
    /// Creates objects when a matching trigger appears.
    GeneratingPolicy: ClusterResourceScope "generatingpolicies",
    /// Creates objects in its own namespace when a matching trigger appears there.
    NamespacedGeneratingPolicy: NamespaceResourceScope "namespacedgeneratingpolicies",
}

object! {
    pub struct GeneratingPolicySpec {
        /// The requests that trigger the policy.
        match_constraints: Option<MatchResources>,
        /// Further conditions, which must all be true for the policy to apply.
        #[schemars(transform = keyed_by_name)]
        match_conditions: Vec<MatchCondition>,
        /// Named values for other expressions, each computed on first use.
        #[schemars(transform = keyed_by_name)]
        variables: Vec<Variable>,
        /// What to create.
        #[schemars(length(min = 1))]
        generate: Vec<Generation> = required,
        /// Values to record with a result.
        audit_annotations: Vec<AuditAnnotation>,
        /// When the policy is evaluated, and what becomes of its objects.
        evaluation: Option<GeneratingEvaluation>,
        /// Whether objects are written with server-side apply.
        use_server_side_apply: bool,
        /// Settings of the policy's webhook.
        webhook_configuration: Option<WebhookConfiguration>,
    }

    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.expression) != has(self.template)",
        "message": "exactly one of expression or template must be set",
    }]))]
    pub struct Generation {
        /// CEL that calls generator.Apply.
        expression: String,
        /// The objects as YAML, in place of an expression.
        template: Option<Template>,
    }

    pub struct Template {
        /// One or more YAML documents.
        #[schemars(length(min = 1))]
        value: String = required,
        /// Whether CEL placeholders in the YAML are filled in.
        interpolate: Interpolation = default,
    }

    pub struct GeneratingEvaluation {
        /// Whether admission requests trigger the policy.
        admission: Option<OnByDefault>,
        /// Whether objects that already exist trigger it.
        generate_existing: Option<OffByDefault>,
        /// Whether generated objects follow their trigger, source and policy.
        synchronize: Option<OffByDefault>,
        /// Whether generated objects stay when the policy is deleted.
        orphan_downstream_on_policy_delete: Option<OffByDefault>,
        /// Whether the background controller's own requests are ignored.
        skip_background_requests: bool = true,
    }

    pub struct GeneratingPolicyStatus {
        /// Whether the policy is ready, and why.
        condition_status: ConditionStatus = always,
    }
}

choice! {
    pub enum Interpolation {
        None = "none",
        Cel = "cel",
    }
}
