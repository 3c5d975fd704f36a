//! The status that the CEL policy kinds have in common.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

object! {
    pub struct ConditionStatus {
        /// Whether every condition holds.
        ready: Option<bool>,
        /// What the policy needs in order to work, and whether it has it.
        conditions: Vec<Condition>,
        /// A note on the policy's state.
        message: String = always,
    }

    pub struct AutogenTarget {
        group: String,
        version: String = required,
        resource: String = required,
        kind: String = required,
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(bound(deserialize = "Spec: Deserialize<'de>"))]
#[schemars(bound = "Spec: JsonSchema + Serialize")]
pub struct AutogenStatus<Spec> {
    /// The derived policies, one for each place where controllers keep their Pod template.
    #[serde(default, deserialize_with = "crate::define::or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub configs: BTreeMap<String, AutogenConfig<Spec>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct AutogenConfig<Spec> {
    /// The controllers that it applies to.
    pub targets: Vec<AutogenTarget>,
    /// The policy, rewritten for them.
    pub spec: Spec,
}
