//! DeletingPolicy and NamespacedDeletingPolicy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{ConditionStatus, MatchCondition, MatchResources, Variable};
use crate::define::keyed_by_name;

kinds! {
    "policies.kyverno.io" / "v1beta1",
    {
        required {
            /// What to delete, and when.
            spec: DeletingPolicySpec
        }
        optional {
            /// Whether the policy is in force, and when it last ran.
            status("status"): Option<DeletingPolicyStatus>,
        }
    },
    /// Deletes, on a schedule, the objects that CEL conditions select.
    DeletingPolicy: ClusterResourceScope "deletingpolicies",
    /// Deletes, on a schedule, the objects of its own namespace that CEL conditions select.
    NamespacedDeletingPolicy: NamespaceResourceScope "namespaceddeletingpolicies",
}

object! {
    pub struct DeletingPolicySpec {
        /// When to run, in cron format.
        schedule: String = required,
        /// The objects to consider.
        match_constraints: Option<MatchResources>,
        /// Conditions that must all be true for an object to be deleted.
        #[schemars(transform = keyed_by_name)]
        conditions: Vec<MatchCondition>,
        /// Named values for other expressions, each computed on first use.
        #[schemars(transform = keyed_by_name)]
        variables: Vec<Variable>,
        /// What happens to a deleted object's dependents.
        deletion_propagation_policy: Option<DeletionPropagation>,
    }

    pub struct DeletingPolicyStatus {
        /// Whether the policy is ready, and why.
        condition_status: ConditionStatus = always,
        /// When the policy last ran.
        last_execution_time: Option<Time>,
    }
}

choice! {
    pub enum DeletionPropagation {
        Background = "Background",
        Foreground = "Foreground",
        Orphan = "Orphan",
    }
}
