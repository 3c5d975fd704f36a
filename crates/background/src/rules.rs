//! The rules that the controller works for, of both families alike.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use ephor_json::Document;
use ephor_policy::{ActivePolicy, Mode, Policy, PolicyKind, PolicySet, Severity, Upkeep};
use ephor_runtime::discovery::Resource;
use serde::{Deserialize, Serialize};

use crate::address::{Address, digest};
use crate::controller::Term;
use crate::fault::{Fault, Outlook};

/// By [`RuleKey::id`].
pub(crate) type Rules = HashMap<u64, Arc<Rule>>;

/// A policy that is deleted and made again under its name is the same policy here, as it is to Kyverno's labels.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct RuleKey {
    pub(crate) policy: Address,
    /// Empty for a CEL policy.
    pub(crate) rule: String,
}

pub(crate) struct Rule {
    pub(crate) id: u64,
    pub(crate) key: RuleKey,
    pub(crate) active: Arc<ActivePolicy>,
    pub(crate) upkeep: Upkeep,
}

pub(crate) fn of(policies: &PolicySet) -> Rules {
    let mut rules = Rules::new();
    for active in policies.policies() {
        for upkeep in active.policy().upkeep() {
            let identity = active.policy().identity();
            let key = RuleKey::new(active.policy().kind(), &identity.namespace, &identity.name, &upkeep.rule);
            let rule = Rule { id: key.id(), key, active: Arc::clone(active), upkeep: upkeep.clone() };
            rules.insert(rule.id, Arc::new(rule));
        }
    }
    rules
}

impl RuleKey {
    pub(crate) fn new(kind: PolicyKind, namespace: &str, name: &str, rule: &str) -> Self {
        let api_version = format!("{}/{}", kind.group(), kind.stored_version());
        RuleKey { policy: Address::new([&api_version, kind.name(), namespace, name]), rule: rule.into() }
    }

    pub(crate) fn id(&self) -> u64 {
        digest(&[&self.policy.kind, &self.policy.namespace, &self.policy.name, &self.rule])
    }

    pub(crate) fn is_classic(&self) -> bool {
        self.policy.group_and_version().0 == "kyverno.io"
    }

    /// Fails unless the API server has the rule just as `expected`, where `None` is no such rule. Gives the mode
    /// of its policy, in which a deleted one counts as active.
    pub(crate) async fn confirm(&self, term: &Term, expected: Option<&Upkeep>) -> Result<Mode, Fault> {
        let object: Option<Document> = term.cluster.get(&self.policy).await?;
        let options = term.process.flags().policy_options();
        let policy = object.and_then(|object| Policy::compile(object.root(), &options));
        let upkeep = policy.iter().flat_map(Policy::upkeep).find(|upkeep| upkeep.rule == self.rule);
        if policy.iter().flat_map(Policy::problems).any(|problem| problem.severity == Severity::Fault) {
            return Err(Fault::new(Outlook::Doubtful, "the policy does not compile"));
        }
        let mode = policy.as_ref().map_or(Mode::Active, Policy::mode);
        if upkeep == expected { Ok(mode) } else { Err(Fault::new(Outlook::Passing, "the policy has just changed")) }
    }
}

impl Rule {
    pub(crate) fn policy(&self) -> &Policy {
        self.active.policy()
    }

    /// Of each type whose objects can trigger the rule, the first version that can.
    pub(crate) fn trigger_types(&self, served: &[Resource]) -> Vec<Resource> {
        let mut types = Vec::<Resource>::new();
        for one in served.iter().filter(|one| one.namespaced || self.key.policy.namespace.is_empty()) {
            let is_known = |known: &Resource| known.group == one.group && known.plural == one.plural;
            if self.may_be_triggered_by(one) && !types.iter().any(is_known) {
                types.push(one.clone());
            }
        }
        types
    }

    pub(crate) fn may_be_triggered_by(&self, resource: &Resource) -> bool {
        self.policy().may_trigger(&self.upkeep, resource.as_type())
    }

    /// Whether it can run for a trigger without a request from anyone.
    pub(crate) fn runs_unasked(&self) -> bool {
        !self.upkeep.nature.filters_requesters && !self.upkeep.nature.reads_requester
    }
}

impl fmt::Display for RuleKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.rule.is_empty() { "" } else { "/" };
        write!(formatter, "{}{slash}{}", self.policy.name, self.rule)
    }
}
