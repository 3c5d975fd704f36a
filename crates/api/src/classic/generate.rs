//! Generate rules.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::{AnyAllConditions, ContextEntry};

object! {
    pub struct Generation {
        #[serde(flatten)]
        pattern: GeneratePattern = required,
        /// Generates once for each element of a list.
        foreach: Vec<ForEachGeneration>,
        /// Whether objects that already exist trigger the rule.
        generate_existing: Option<bool>,
        /// Whether generated objects follow their trigger, source and rule.
        synchronize: bool,
        /// Whether generated objects stay when the rule is deleted.
        orphan_downstream_on_policy_delete: bool,
    }

    pub struct ForEachGeneration {
        #[serde(flatten)]
        pattern: GeneratePattern = required,
        /// JMESPath that gives the list.
        list: String,
        /// Variables for each element.
        context: Vec<ContextEntry>,
        /// Conditions for an element to be used.
        #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
        preconditions: Option<AnyAllConditions>,
    }

    pub struct GeneratePattern {
        #[serde(flatten)]
        resource: ResourceSpec = required,
        /// The new object's content.
        data: Value,
        /// An object to copy.
        clone: CloneSource,
        /// Several objects to copy.
        clone_list: CloneList,
    }

    pub struct ResourceSpec {
        api_version: String,
        kind: String,
        namespace: String,
        name: String,
        uid: String,
    }

    pub struct CloneSource {
        namespace: String,
        name: String,
    }

    pub struct CloneList {
        /// Where the sources are.
        namespace: String,
        /// Their kinds, such as v1/Secret.
        kinds: Vec<String>,
        /// Labels that they must have.
        selector: Option<LabelSelector>,
    }
}
