//! Results, and the one place that decides what a result does to a request.

use std::borrow::Cow;
use std::fmt;

use ephor_json::{Document, Json};
use ephor_lookup::Collection;

use crate::images::Tally;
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
    /// The exceptions whose images or values a CEL rule was given.
    pub(crate) allowances: Vec<&'p Exception>,
    /// What a generate rule would create, or the one target that a mutate-existing rule would write. After an error
    /// these are only the objects that could be worked out, so the absence of another proves nothing.
    pub objects: Vec<Desired>,
    /// What a generate rule would have copied, if it existed. A source that could not be looked up is never among them.
    pub missing_sources: Vec<MissingSource>,
    /// The existing object that this result is about, if that is not the request's.
    pub target: Option<Box<Target>>,
    /// Which of [`Policy::plain_variants`] gave this result.
    pub variant: usize,
    /// No scan will repeat this result, so admission has to report it.
    pub admission_only: bool,
    pub(crate) effect: Effect,
    pub(crate) images: Option<Box<Tally>>,
}

/// An object as a rule wants it to be.
#[derive(Debug)]
pub struct Desired {
    pub object: Document,
    /// What a generated object is a copy of.
    pub source: Option<Box<Source>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// An object that a lookup has found not to exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingSource {
    pub collection: Collection,
    pub name: String,
}

/// An object that a mutate-existing rule was run on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// What the change has to be written through, such as `resize`; empty for the object itself.
    pub subresource: String,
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
    /// The object failed before this update too.
    ExistingViolation,
    /// The rule would have changed or generated something, which the message describes.
    DryRun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Effect {
    deny: bool,
    warn: bool,
}

impl Effect {
    pub(crate) const WARNING: Self = Effect { deny: false, warn: true };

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
            allowances: Vec::new(),
            objects: Vec::new(),
            missing_sources: Vec::new(),
            target: None,
            variant: 0,
            admission_only: false,
            effect: Effect::default(),
            images: None,
        }
    }

    /// The exceptions that exempted the object, in whole or in part.
    pub fn exceptions_used(&self) -> impl Iterator<Item = &'p Exception> {
        self.exceptions.iter().chain(&self.allowances).copied()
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

impl Desired {
    pub fn root(&self) -> Json<'_> {
        self.object.root()
    }
}

impl From<Json<'_>> for Desired {
    fn from(object: Json<'_>) -> Self {
        Desired { object: object.into(), source: None }
    }
}

impl Source {
    pub(crate) fn of(object: Json<'_>) -> Box<Self> {
        let Target { api_version, kind, namespace, name, .. } = Target::of(object, "");
        Box::new(Source { api_version, kind, namespace, name, uid: object.text_at(&["metadata", "uid"]).into() })
    }
}

impl fmt::Display for MissingSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Collection { api_version, resource, namespace } = &self.collection;
        write!(formatter, "source resource {api_version}/{resource}/{namespace}/{} not found", self.name)
    }
}

impl Target {
    pub(crate) fn of(object: Json<'_>, subresource: &str) -> Self {
        let text = |path: &[&str]| object.text_at(path).to_owned();
        Target {
            api_version: text(&["apiVersion"]),
            kind: text(&["kind"]),
            namespace: text(&["metadata", "namespace"]),
            name: text(&["metadata", "name"]),
            subresource: subresource.into(),
        }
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
