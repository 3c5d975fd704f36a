//! Results, and the one place that decides what a result does to a request.

use std::borrow::Cow;

use ephor_json::Document;

use crate::rule::Enforcement;
use crate::{Exception, FailurePolicy, Policy};

/// What one policy made of one request. It borrows from the policy alone, so it outlives the request's lookups.
#[derive(Debug)]
pub struct Response<'p> {
    pub policy: &'p Policy,
    /// One for each rule that matched.
    pub results: Vec<RuleResult<'p>>,
    /// The request's object after this policy, if it changed.
    pub patched: Option<Document>,
}

#[derive(Debug)]
pub struct RuleResult<'p> {
    /// The name that reports show. A CEL policy has no rule names, and uses this to say which step decided.
    pub rule: &'p str,
    pub outcome: Outcome,
    pub message: Cow<'p, str>,
    pub properties: Vec<(&'p str, String)>,
    /// The exceptions that decided this result.
    pub exceptions: Vec<&'p Exception>,
    /// What a generate rule would create, or the one target that a mutate-existing rule would write.
    pub objects: Vec<Document>,
    /// No scan will repeat this result, so admission has to report it.
    pub admission_only: bool,
    pub(crate) effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pass,
    Fail,
    Error,
    Skip(SkipReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipReason {
    Conditions,
    Exception,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Effect {
    deny: bool,
    warn: bool,
}

impl Effect {
    /// An enforced rule that cannot be evaluated follows `failurePolicy`, and never passes silently.
    pub(crate) fn of(outcome: Outcome, enforcement: Enforcement, failure_policy: FailurePolicy) -> Self {
        let Enforcement { deny, warn } = enforcement;
        match (outcome, failure_policy) {
            (Outcome::Pass | Outcome::Skip(_), _) => Effect::default(),
            (Outcome::Fail, _) | (Outcome::Error, FailurePolicy::Fail) => Effect { deny, warn },
            (Outcome::Error, FailurePolicy::Ignore) => Effect { deny: false, warn: warn || deny },
        }
    }
}

impl<'p> RuleResult<'p> {
    pub(crate) fn new(rule: &'p str, outcome: Outcome, message: impl Into<Cow<'p, str>>) -> Self {
        RuleResult {
            rule,
            outcome,
            message: message.into(),
            properties: Vec::new(),
            exceptions: Vec::new(),
            objects: Vec::new(),
            admission_only: false,
            effect: Effect::default(),
        }
    }

    /// Whether the request must be refused.
    pub fn denies(&self) -> bool {
        self.effect.deny
    }

    /// Whether the requester must be told.
    pub fn warns(&self) -> bool {
        self.effect.warn
    }
}

impl Outcome {
    /// The word that reports, events and metrics use.
    pub fn as_str(self) -> &'static str {
        match self {
            Outcome::Pass => "pass",
            Outcome::Fail => "fail",
            Outcome::Error => "error",
            Outcome::Skip(_) => "skip",
        }
    }
}
