//! The PolicyException for CEL policies.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::MatchCondition;

kinds! {
    "policies.kyverno.io" / "v1beta1",
    {
        required {
            /// What is exempt, and from which policies.
            spec: PolicyExceptionSpec
        }
    },
    /// Exempts objects, images or values from CEL policies.
    PolicyException: NamespaceResourceScope "policyexceptions",
}

object! {
    pub struct PolicyExceptionSpec {
        /// The policies that the exception is for.
        policy_refs: Vec<PolicyRef> = required,
        /// Conditions that must all be true for the exception to apply.
        match_conditions: Vec<MatchCondition>,
        /// Exempts only these images. Policies read them as exceptions.allowedImages.
        images: Vec<String>,
        /// Exempts only these values. Policies read them as exceptions.allowedValues.
        allowed_values: Vec<String>,
        /// The result that reports show for an exempt object.
        report_result: ReportResult = default,
        /// When the exception stops applying.
        expires_at: Option<Time>,
        /// Has no effect: an exception is evaluated in its policy's mode.
        evaluation_mode: String,
        /// Free-form notes, such as a ticket or an owner.
        properties: BTreeMap<String, String>,
    }

    pub struct PolicyRef {
        /// The policy's kind, such as ValidatingPolicy.
        kind: String = required,
        /// The policy's name.
        name: String = required,
    }
}

choice! {
    pub enum ReportResult {
        Skip = "skip",
        Pass = "pass",
    }
}
