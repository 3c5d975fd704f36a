//! The PolicyException for ClusterPolicies and Policies.

use super::{AnyAllConditions, PodSecurityExclusion, ResourceFilters};

kinds! {
    "kyverno.io" / "v2",
    {
        required {
            /// What is exempt, and from which rules.
            spec: PolicyExceptionSpec
        }
    },
    /// Exempts objects from rules of ClusterPolicies and Policies.
    PolicyException: NamespaceResourceScope "policyexceptions",
}

object! {
    pub struct PolicyExceptionSpec {
        /// The rules that the exception is for.
        exceptions: Vec<ExemptRules> = required,
        /// The objects that are exempt.
        r#match: ResourceFilters = required,
        /// Further conditions for an object to be exempt.
        conditions: Option<AnyAllConditions>,
        /// Exempts only from these Pod Security controls.
        pod_security: Vec<PodSecurityExclusion>,
        /// Whether the exception also applies to scans, as it does by default.
        background: Option<bool>,
    }

    pub struct ExemptRules {
        /// A ClusterPolicy's name, or a Policy's as namespace/name.
        policy_name: String = required,
        /// Rule names, with * and ?.
        rule_names: Vec<String> = required,
    }
}
