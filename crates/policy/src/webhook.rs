//! What a policy needs the API server to send.
//!
//! The API server refuses a whole webhook configuration for one bad entry, which would stop every policy from being
//! updated. So whatever a policy holds, what is built here is valid, and asks for more rather than less.

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{KindPattern, Operation};

#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub phase: Phase,
    /// The policy's own rules, then those for Pod controllers.
    pub rules: Vec<RuleWithOperations>,
    /// What a classic policy asks for in place of `rules`.
    pub kinds: Vec<(KindPattern, Vec<Operation>)>,
    pub namespace_selector: Option<LabelSelector>,
    pub object_selector: Option<LabelSelector>,
    /// The policy's conditions, as far as the API server can evaluate them.
    pub match_conditions: Vec<MatchCondition>,
    /// `matchPolicy: Exact`.
    pub exact: bool,
    /// `reinvocationPolicy: IfNeeded`. The API server calls a webhook again only for what other webhooks change, so
    /// such a CEL policy shares its webhook with no other.
    pub reinvoked: bool,
    /// From 1 to 30.
    pub timeout_seconds: Option<i32>,
    /// The policy has settings of its own, so Kyverno would give it a `-finegrained-` webhook.
    pub fine_grained: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Mutating,
    Validating,
}
