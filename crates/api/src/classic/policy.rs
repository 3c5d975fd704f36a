//! ClusterPolicy and Policy.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, LabelSelector};
use serde_json::Value;

use super::image::{ImageExtractor, ImageVerification};
use super::{ContextEntry, Generation, MatchResources, Mutation, Validation};
use crate::cel::{FailurePolicy, MatchCondition};

kinds! {
    "kyverno.io" / "v1",
    {
        required {
            /// The rules, and how they are applied.
            spec: PolicySpec
        }
        optional {
            /// Whether the policy is in force.
            status("status"): Option<PolicyStatus>,
        }
    },
    /// Rules that validate, change or create objects, or verify their images.
    ClusterPolicy: ClusterResourceScope "clusterpolicies",
    /// Rules that validate, change or create the objects of its own namespace, or verify their images.
    Policy: NamespaceResourceScope "policies",
}

object! {
    pub struct PolicySpec {
        /// The rules, in order.
        rules: Vec<Rule>,
        /// All (the default), or One to stop after the first rule that applies.
        apply_rules: Option<ApplyRules>,
        /// Whether the policy applies to admission requests.
        admission: bool = true,
        /// Whether existing objects are scanned.
        background: bool = true,
        /// Whether audit failures and mutations are returned as warnings.
        emit_warning: bool = default,
        /// Whether generated objects are written with server-side apply.
        use_server_side_apply: bool,
        /// Settings of the policy's webhook.
        webhook_configuration: Option<WebhookConfiguration>,
        /// Deprecated: use a rule's validate.failureAction.
        validation_failure_action: AnyCaseFailureAction = default,
        /// Deprecated: use a rule's validate.failureActionOverrides.
        validation_failure_action_overrides: Vec<FailureActionOverride>,
        /// Deprecated: use webhookConfiguration.failurePolicy.
        failure_policy: Option<FailurePolicy>,
        /// Deprecated: use webhookConfiguration.timeoutSeconds.
        webhook_timeout_seconds: Option<i32>,
        /// Deprecated: use a rule's generate.generateExisting.
        generate_existing: bool,
        /// Deprecated: use a rule's generate.generateExisting.
        generate_existing_on_policy_update: Option<bool>,
        /// Deprecated: use a rule's mutate.mutateExistingOnPolicyUpdate.
        mutate_existing_on_policy_update: bool,
        /// Deprecated, and has no effect.
        schema_validation: Option<bool>,
    }

    pub struct Rule {
        /// Unique within the policy.
        #[schemars(length(max = 63))]
        name: String = required,
        /// The requests that the rule applies to.
        r#match: MatchResources = required,
        /// Requests to leave out.
        exclude: Option<MatchResources>,
        /// Variables to look up or compute.
        context: Vec<ContextEntry>,
        /// Conditions for the rule to apply: any and all, or a list.
        preconditions: Value,
        /// Conditions in CEL for a validate.cel rule to apply.
        cel_preconditions: Vec<MatchCondition>,
        /// Checks the object.
        validate: Option<Validation>,
        /// Changes the object, or others.
        mutate: Option<Mutation>,
        /// Creates objects.
        generate: Option<Generation>,
        /// Verifies the object's images.
        verify_images: Vec<ImageVerification>,
        /// Where to find images, by kind.
        image_extractors: BTreeMap<String, Vec<ImageExtractor>>,
        /// Properties to add to the rule's results.
        report_properties: BTreeMap<String, String>,
        /// Whether the background controller's own requests are ignored.
        skip_background_requests: bool = true,
    }

    pub struct WebhookConfiguration {
        /// Whether a request is denied (Fail, the default) or let through when the policy cannot be evaluated.
        failure_policy: Option<FailurePolicy>,
        /// How long the API server waits for an answer, from 1 to 30.
        timeout_seconds: Option<i32>,
        /// Conditions that the API server checks before it calls.
        match_conditions: Vec<MatchCondition>,
    }

    pub struct FailureActionOverride {
        /// The action in these namespaces.
        action: Option<AnyCaseFailureAction>,
        /// Namespace names, with * and ?.
        namespaces: Vec<String>,
        /// Labels that the namespace must have.
        namespace_selector: Option<LabelSelector>,
    }

    pub struct PolicyStatus {
        /// Whether the policy is ready, and why.
        conditions: Vec<meta::Condition>,
        /// Deprecated: use conditions.
        ready: Option<bool>,
        /// What was derived for Pod controllers.
        autogen: AutogenStatus = always,
        /// How many rules there are of each type.
        rulecount: RuleCount = always,
        /// Whether a ValidatingAdmissionPolicy was made from the policy.
        validatingadmissionpolicy: NativePolicyStatus = always,
    }

    pub struct AutogenStatus {
        /// The derived rules.
        rules: Vec<Rule>,
    }

    pub struct RuleCount {
        validate: usize = required,
        mutate: usize = required,
        generate: usize = required,
        verifyimages: usize = required,
    }

    pub struct NativePolicyStatus {
        generated: bool = required,
        /// Why none was made.
        message: String = required,
    }
}

choice! {
    pub enum ApplyRules {
        All = "All",
        One = "One",
    }

    pub enum FailureAction {
        Audit = "Audit",
        Enforce = "Enforce",
    }

    pub enum AnyCaseFailureAction {
        Audit = "Audit",
        Enforce = "Enforce",
        LowercaseAudit = "audit",
        LowercaseEnforce = "enforce",
    }
}
