//! Which of a policy's results a scan can give, and which have to come from the time of a request.

use ephor_api::report::PolicyResult;

use crate::annotations::DRY_RUN;
use crate::matcher::IndexKey;
use crate::report::SCAN_PROCESS;
use crate::rule::{Body, Rule};
use crate::{ActivePolicy, Mode, Policy, ResourceType, Stage};

impl Policy {
    /// Whether scans give results for objects of this type.
    pub fn scans(&self, resource: ResourceType<'_>) -> bool {
        self.rules.iter().any(|rule| self.scans_with(rule, resource))
    }

    /// Whether scans might cover more if the cluster served more than these types.
    pub fn awaits_other_types(&self, served: &[ResourceType<'_>]) -> bool {
        self.rules.iter().filter(|rule| self.background && rule.is_scannable()).any(|rule| {
            let is_served = |key: &IndexKey<'_>| served.iter().any(|&one| key.names(one) && self.scans_with(rule, one));
            !rule.matcher.index_keys().iter().all(is_served)
        })
    }

    /// Whether a rule of any kind may match a new object of this type.
    pub fn may_match(&self, resource: ResourceType<'_>) -> bool {
        self.rules.iter().any(|rule| rule.matcher.may_match(crate::Operation::Create, resource))
    }

    pub(crate) fn scans_with(&self, rule: &Rule, resource: ResourceType<'_>) -> bool {
        self.background && rule.is_scannable() && rule.matcher.may_match(crate::Operation::Create, resource)
    }
}

impl ActivePolicy {
    /// Whether this reported result still stands although no scan repeats it, so that a scan must leave it in place.
    pub fn keeps(&self, result: &PolicyResult, resource: ResourceType<'_>) -> bool {
        let (policy, property) = (self.policy(), |key| result.properties.get(key).map_or("", String::as_str));
        let named = || policy.rules.iter().filter(|rule| rule.name().is_none_or(|name| name == result.rule));
        let left_by_scan = !policy.background && property("process") == SCAN_PROCESS;
        let gives_it = |rule: &Rule| {
            let sees_type = || rule.matcher.index_keys().iter().any(|key| key.admits(resource));
            match rule.stage {
                _ if matches!(rule.body, Body::Native(_)) => false,
                // The result may be on a target, of whatever type.
                Stage::MutateExisting => true,
                Stage::Generate => sees_type(),
                _ => policy.admission && sees_type() && !(left_by_scan && rule.is_scannable()),
            }
        };
        let mut exceptions = property("exceptions").split(',').filter(|name| !name.is_empty());
        policy.kind().report_source() == result.source
            && (property(DRY_RUN).is_empty() || policy.mode() == Mode::DryRun)
            && !named().any(|rule| policy.scans_with(rule, resource))
            && named().any(gives_it)
            && exceptions.all(|name| self.exceptions().any(|exception| exception.identity().name == name))
    }
}

impl Rule {
    /// A scan has no requester, and does not try classic mutations.
    pub(crate) fn is_scannable(&self) -> bool {
        match (&self.body, self.stage) {
            (Body::Cel(body), Stage::Validate | Stage::Mutate) => !body.needs_requester,
            (Body::Classic(body), Stage::Validate | Stage::VerifyImages) => !body.needs_requester(),
            (Body::Native(body), _) => !body.needs_requester(),
            (Body::Broken(_), Stage::Validate | Stage::Mutate) => true,
            _ => false,
        }
    }
}

impl IndexKey<'_> {
    fn names(&self, resource: ResourceType<'_>) -> bool {
        match *self {
            IndexKey::Plural(plural) => plural == resource.plural,
            IndexKey::Kind(kind) => kind == resource.kind,
            IndexKey::Any => false,
        }
    }

    fn admits(&self, resource: ResourceType<'_>) -> bool {
        matches!(self, IndexKey::Any) || self.names(resource)
    }
}

/// A condition that allows for a request without a user was written with scans in mind.
pub(crate) fn condition_needs_requester(condition: &ephor_cel::Program) -> bool {
    const GUARDS: [&str; 3] = ["has(request.userInfo", "request.?userInfo", "request.userInfo.?"];
    condition.reads().requester && !GUARDS.iter().any(|guard| condition.source().contains(guard))
}
