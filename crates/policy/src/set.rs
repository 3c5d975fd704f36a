//! The immutable snapshot that requests read: policies bound to their exceptions, indexed by what they match.

use std::sync::Arc;

use foldhash::HashMap;

use crate::cel::Exemption;
use crate::matcher::IndexKey;
use crate::{Exception, Mode, Policy, Problem, Request};

#[derive(Debug, Default)]
pub struct PolicySet {
    policies: Vec<Arc<ActivePolicy>>,
    exceptions: Vec<Arc<Exception>>,
    by_plural: HashMap<Box<str>, Vec<usize>>,
    by_kind: HashMap<Box<str>, Vec<usize>>,
    /// Policies with a wildcard, which every request has to try.
    unindexed: Vec<usize>,
    with_upkeep: Vec<usize>,
}

/// A policy with the exceptions that name it.
#[derive(Debug)]
pub struct ActivePolicy {
    policy: Arc<Policy>,
    pub(crate) exemptions: Vec<Exemption>,
    pub(crate) classic_exceptions: Vec<Arc<Exception>>,
    unusable: Vec<(Arc<Exception>, Vec<Problem>)>,
}

impl PolicySet {
    /// Policies run in the order given. The caller leaves out the exceptions of namespaces that may not have any.
    pub fn new(
        policies: impl IntoIterator<Item = Arc<Policy>>,
        exceptions: impl IntoIterator<Item = Arc<Exception>>,
    ) -> Self {
        let exceptions: Vec<Arc<Exception>> = exceptions.into_iter().collect();
        let mut set = PolicySet::default();
        for (position, policy) in policies.into_iter().enumerate() {
            for key in policy.rules.iter().flat_map(|rule| rule.matcher.index_keys()) {
                let positions = match key {
                    IndexKey::Plural(plural) => set.by_plural.entry(plural.into()).or_default(),
                    IndexKey::Kind(kind) => set.by_kind.entry(kind.into()).or_default(),
                    IndexKey::Any => &mut set.unindexed,
                };
                if positions.last() != Some(&position) {
                    positions.push(position);
                }
            }
            set.with_upkeep.extend((!policy.upkeep.is_empty() && policy.mode() != Mode::Paused).then_some(position));
            set.policies.push(Arc::new(ActivePolicy::bind(policy, &exceptions)));
        }
        PolicySet { exceptions, ..set }
    }

    /// All that were given, whether or not they name a policy.
    pub fn exceptions(&self) -> &[Arc<Exception>] {
        &self.exceptions
    }

    pub fn policies(&self) -> &[Arc<ActivePolicy>] {
        &self.policies
    }

    /// The policies that generate objects or change existing ones, unless they are paused.
    pub fn with_upkeep(&self) -> impl Iterator<Item = &ActivePolicy> {
        self.with_upkeep.iter().filter_map(|position| self.policies.get(*position)).map(Arc::as_ref)
    }

    /// The policies that may match, in order. Those on other resources cost nothing.
    pub fn candidates(&self, request: &Request<'_>) -> Vec<&ActivePolicy> {
        let indexed = [self.by_plural.get(request.resource.plural), self.by_kind.get(request.resource.kind)];
        let mut positions: Vec<usize> =
            indexed.into_iter().flatten().chain([&self.unindexed]).flatten().copied().collect();
        positions.sort_unstable();
        positions.dedup();
        let policies = positions.into_iter().filter_map(|position| self.policies.get(position));
        policies.map(Arc::as_ref).filter(|active| active.policy.applies_to(request)).collect()
    }
}

impl ActivePolicy {
    fn bind(policy: Arc<Policy>, exceptions: &[Arc<Exception>]) -> Self {
        let (mut exemptions, mut classic_exceptions, mut unusable) = (Vec::new(), Vec::new(), Vec::new());
        for exception in exceptions.iter().filter(|exception| exception.names(&policy)) {
            if let Err(problem) = &exception.expiry {
                unusable.push((Arc::clone(exception), vec![problem.clone()]));
                continue;
            } else if exception.is_classic() {
                classic_exceptions.push(Arc::clone(exception));
                continue;
            }
            match Exemption::compile(exception, &policy) {
                Ok(exemption) => exemptions.push(exemption),
                Err(faults) => unusable.push((Arc::clone(exception), faults)),
            }
        }
        ActivePolicy { policy, exemptions, classic_exceptions, unusable }
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    /// The exceptions that can exempt something from this policy.
    pub fn exceptions(&self) -> impl Iterator<Item = &Arc<Exception>> {
        self.exemptions.iter().map(|exemption| &exemption.exception).chain(&self.classic_exceptions)
    }

    /// The exceptions that name this policy but do not compile for it. They exempt nothing.
    pub fn unusable_exceptions(&self) -> &[(Arc<Exception>, Vec<Problem>)] {
        &self.unusable
    }
}
