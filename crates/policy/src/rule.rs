//! The rule: what every policy kind compiles to.

use std::fmt::{self, Display};

use ephor_api::cel::ValidationAction;
use ephor_json::Footprint;

use crate::cel::{CelRule, NativeRule};
use crate::classic::ClassicRule;
use crate::matcher::{Matcher, Sieve};

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) stage: Stage,
    pub(crate) matcher: Matcher,
    pub(crate) enforcement: Enforcement,
    pub(crate) body: Body,
}

/// What a request needs to know of a rule before it loads the rule itself.
#[derive(Debug)]
pub(crate) struct Outline {
    pub(crate) stage: Stage,
    pub(crate) sieve: Sieve,
    pub(crate) footprint: Footprint,
}

impl Rule {
    /// The rule must be in its final place, or its footprint is of no use.
    pub(crate) fn outline(&self, policy_name: &str) -> Outline {
        let mut footprint = Footprint::default();
        footprint.add(self);
        footprint.add(policy_name);
        self.matcher.mark(&mut footprint);
        match &self.body {
            Body::Cel(body) => body.mark(&mut footprint),
            Body::Classic(body) => body.mark(&mut footprint),
            Body::Native(_) | Body::Broken(_) => {}
        }
        Outline { stage: self.stage, sieve: Sieve::of_rule(&self.matcher), footprint }
    }

    /// Only a classic rule has one.
    pub(crate) fn name(&self) -> Option<&str> {
        if let Body::Classic(body) = &self.body { Some(body.name()) } else { None }
    }

    /// Where its policy has it.
    #[inline]
    pub(crate) fn field(&self) -> impl Display {
        fmt::from_fn(move |out| match &self.body {
            Body::Classic(body) if let Some(index) = body.position() => write!(out, "spec.rules[{index}]"),
            _ => out.write_str("spec"),
        })
    }
}

/// The passes that a request goes through. Each runs the rules of one kind of action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Changes the request's object. The caller passes [`crate::Response::patched`] on to the next policy.
    Mutate,
    /// Verifies the images of the mutated object and pins their digests. It changes the object, and may refuse it.
    VerifyImages,
    Validate,
    /// Works out changes to other objects, and writes nothing.
    MutateExisting,
    /// Works out the objects to create, and writes nothing.
    Generate,
    /// Passes if the request's object is to be deleted.
    Delete,
}

/// What a violation does at admission. Every violation is reported, so Audit is the absence of both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Enforcement {
    pub(crate) deny: bool,
    pub(crate) warn: bool,
}

impl Enforcement {
    pub(crate) fn of_actions(actions: &[ValidationAction]) -> Self {
        Enforcement {
            deny: actions.is_empty() || actions.contains(&ValidationAction::Deny),
            warn: actions.contains(&ValidationAction::Warn),
        }
    }
}

/// A rule's conditions and action, in the language of its policy.
#[derive(Debug)]
pub(crate) enum Body {
    Cel(Box<CelRule>),
    Classic(Box<ClassicRule>),
    Native(Box<NativeRule>),
    /// It did not compile, and gives this error for whatever it matches.
    Broken(Box<str>),
}
