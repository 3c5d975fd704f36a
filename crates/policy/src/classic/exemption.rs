//! The PolicyExceptions of `kyverno.io`.

use ephor_api::classic as api;
use ephor_formats::glob;
use ephor_json::Json;

use super::conditions::Conditions;
use super::pod_security::Exclusions;
use super::scope::Scope;
use super::variables;
use crate::evaluate::{Halt, Scene};
use crate::matcher::Filters;
use crate::{ActivePolicy, Exception, Needed, Origin, Outcome, Policy, PolicyKind, RuleResult, SkipReason};

#[derive(Debug)]
pub(crate) struct ClassicException {
    pub(crate) source: api::PolicyExceptionSpec,
    filters: Filters,
    conditions: Conditions,
    reads_roles: bool,
    background: bool,
    /// If there are any, it exempts from these controls and from nothing else.
    pod_security: Exclusions,
}

impl ClassicException {
    pub(crate) fn compile(spec: api::PolicyExceptionSpec) -> Self {
        ClassicException {
            filters: Filters::of_exception(&spec.r#match),
            conditions: Conditions::typed(spec.conditions.as_ref()),
            reads_roles: variables::reads_roles(&serde_json::to_value(&spec.conditions).unwrap_or_default()),
            background: spec.background.unwrap_or(true),
            pod_security: Exclusions::compile(&spec.pod_security),
            source: spec,
        }
    }

    pub(crate) fn names(&self, policy: &Policy) -> bool {
        matches!(policy.kind(), PolicyKind::ClusterPolicy | PolicyKind::Policy)
            && self.source.exceptions.iter().any(|rules| rules.policy_name == policy.identity().key)
    }

    /// Its filters see the object as the policy got it, so that no mutation can earn an exemption.
    fn applies<'a>(&'a self, mut scope: Scope<'_, 'a>) -> Result<bool, Halt> {
        let (run, scene, trace) = (scope.run, scope.run.scene, scope.trace());
        let mut named = self.source.exceptions.iter().filter(|rules| rules.policy_name == run.policy.identity().key);
        if !named.any(|rules| rules.rule_names.iter().any(|name| glob::matches(name, &run.traits.rule))) {
            trace.tested("exceptions", false, || trace.read(|| trace.reading("the rule", Json::Str(&run.traits.rule))));
            return Ok(false);
        }
        if scene.request.origin == Origin::Scan && !self.background
            || !self.filters.matches(Scene { request: scene.original, ..scene })?
        {
            return Ok(false);
        }
        if self.reads_roles && !run.traits.reads_roles {
            scope = scope.bind("request", variables::request(run, true)?);
        }
        self.conditions.hold_all_first(scope)
    }
}

/// The exceptions that apply to the running rule. One that cannot be tested exempts nothing.
pub(super) fn matching<'p: 'a, 'a>(
    active: &'p ActivePolicy,
    scope: Scope<'_, 'a>,
) -> Result<Vec<&'p Exception>, Needed> {
    let (mut found, impaired) = (Vec::new(), scope.run.impaired.get());
    for exception in &active.classic_exceptions {
        if let Some(classic) = &exception.classic
            && !exception.has_ended(scope.run.scene.answers.now())
            && Halt::split(scope.trace().exception(&exception.identity().key, || classic.applies(scope)))? == Ok(true)
        {
            found.push(&**exception);
        }
    }
    scope.run.impaired.set(impaired);
    Ok(found)
}

/// Whether an exception exempts from a whole rule, and not only from some Pod Security controls.
pub(super) fn is_full(exception: &Exception) -> bool {
    exclusions(exception).is_some_and(Exclusions::is_empty)
}

pub(super) fn exclusions(exception: &Exception) -> Option<&Exclusions> {
    exception.classic.as_ref().map(|classic| &classic.pod_security)
}

/// The result of an exempt rule. Kyverno's wording differs between rule types after the word `exception`.
pub(super) fn skipped<'p>(rule: &'p str, wording: &str, exceptions: Vec<&'p Exception>) -> RuleResult<'p> {
    let keys: Vec<&str> = exceptions.iter().map(|exception| exception.identity().key.as_str()).collect();
    let message = format!("rule is skipped due to policy exception{wording}{}", keys.join(", "));
    RuleResult { exceptions, ..RuleResult::new(rule, Outcome::Skip(SkipReason::Exception), message) }
}
