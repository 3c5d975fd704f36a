//! CleanupPolicy and ClusterCleanupPolicy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, Time};

use super::{AnyAllConditions, ContextEntry, ResourceFilters};
use crate::cel::DeletionPropagation;

kinds! {
    "kyverno.io" / "v2",
    {
        required {
            /// What to delete, and when.
            spec: CleanupPolicySpec
        }
        optional {
            /// When the policy last ran.
            status("status"): Option<CleanupPolicyStatus>,
        }
    },
    /// Deletes matching objects on a schedule.
    ClusterCleanupPolicy: ClusterResourceScope "clustercleanuppolicies",
    /// Deletes matching objects of its own namespace on a schedule.
    CleanupPolicy: NamespaceResourceScope "cleanuppolicies",
}

object! {
    pub struct CleanupPolicySpec {
        /// When to run, in cron format.
        schedule: String = required,
        /// The objects to consider.
        r#match: ResourceFilters = required,
        /// Objects to leave out.
        exclude: Option<ResourceFilters>,
        /// Variables to look up or compute.
        context: Vec<ContextEntry>,
        /// Conditions for an object to be deleted.
        conditions: Option<AnyAllConditions>,
        /// What happens to a deleted object's dependents.
        deletion_propagation_policy: Option<DeletionPropagation>,
    }

    pub struct CleanupPolicyStatus {
        /// The policy's state.
        conditions: Vec<meta::Condition>,
        /// When the policy last ran.
        last_execution_time: Option<Time>,
    }
}
