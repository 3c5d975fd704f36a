//! Mutate rules.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::{AnyAllConditions, ContextEntry, ResourceSpec};

object! {
    pub struct Mutation {
        /// A partial object to merge.
        patch_strategic_merge: Value,
        /// JSON Patch operations, as YAML or JSON text.
        patches_json6902: String,
        /// Patches once for each element of a list.
        foreach: Vec<ForEachMutation>,
        /// Existing objects to change, in place of the one that matched.
        targets: Vec<Target>,
        /// Whether targets are changed when the policy is.
        mutate_existing_on_policy_update: Option<bool>,
    }

    pub struct ForEachMutation {
        /// JMESPath that gives the list.
        list: String,
        /// The direction in which it is walked.
        order: Option<Order>,
        /// Variables for each element.
        context: Vec<ContextEntry>,
        /// Conditions for an element to be used.
        #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
        preconditions: Option<AnyAllConditions>,
        /// A partial object to merge.
        patch_strategic_merge: Value,
        /// JSON Patch operations, as YAML or JSON text.
        patches_json6902: String,
        /// Nested loops.
        foreach: Value,
    }

    pub struct Target {
        #[serde(flatten)]
        resource: ResourceSpec = required,
        /// Labels that a target must have.
        selector: Option<LabelSelector>,
        /// Variables for each target.
        context: Vec<ContextEntry>,
        /// Conditions for a target to be changed.
        preconditions: Value,
    }
}

choice! {
    pub enum Order {
        Ascending = "Ascending",
        Descending = "Descending",
    }
}
