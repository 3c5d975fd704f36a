//! PolicyExceptions, before they are bound to the policies that they name.

use ephor_api::cel::PolicyExceptionSpec;
use ephor_json::Json;
use jiff::{SignedDuration, Timestamp};

use crate::classic::{ClassicException, check_exception};
use crate::kind::{CEL_GROUP, CLASSIC_GROUP};
use crate::problem::read_spec;
use crate::{Identity, Policy, Problem, annotations, cel};

const PRIORITY_LABEL: &str = "polex.kyverno.io/priority";

#[derive(Debug)]
pub struct Exception {
    identity: Identity,
    problems: Vec<Problem>,
    /// An exception whose end cannot be read exempts nothing.
    pub(crate) expiry: Result<Option<Timestamp>, Problem>,
    pub(crate) priority: i64,
    /// Empty for an exception of `kyverno.io`.
    pub(crate) spec: PolicyExceptionSpec,
    pub(crate) classic: Option<ClassicException>,
}

impl Exception {
    /// How long before its end the warnings begin.
    pub const NOTICE: SignedDuration = SignedDuration::from_hours(7 * 24);

    /// Reads an exception; `None` if the object is none. What is wrong with it is in [`Exception::problems`].
    pub fn compile(object: Json<'_>) -> Option<Exception> {
        let (group, _) = object.text_at(&["apiVersion"]).split_once('/')?;
        let (mut problems, mut spec, mut classic) = (Vec::new(), PolicyExceptionSpec::default(), None);
        let read = match (group, object.text_at(&["kind"])) {
            (CEL_GROUP, "PolicyException") => {
                read_spec(object).map(|read| (problems, spec) = (cel::check_exception(&read), read))
            }
            (CLASSIC_GROUP, "PolicyException") => read_spec(object)
                .map(|read| (problems, classic) = (check_exception(&read), Some(ClassicException::compile(read)))),
            _ => return None,
        };
        problems.extend(read.err());
        let by_spec = spec.expires_at.as_ref().map(|time| time.0);
        let expiry = annotations::expiry(object).map(|time| time.into_iter().chain(by_spec).min());
        problems.extend(annotations::check_exception(object).into_iter().chain(expiry.clone().err()));
        let priority = object.text_at(&["metadata", "labels", PRIORITY_LABEL]).parse().unwrap_or(0).max(0);
        Some(Exception { identity: Identity::of(object, true), problems, expiry, priority, spec, classic })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// From this moment on it exempts nothing.
    pub fn expires_at(&self) -> Option<Timestamp> {
        *self.expiry.as_ref().ok()?
    }

    pub fn has_ended(&self, now: Timestamp) -> bool {
        self.expires_at().is_some_and(|end| end <= now)
    }

    /// The warning, if it has ended or will within [`Exception::NOTICE`].
    pub fn notice(&self, now: Timestamp) -> Option<String> {
        let end = self.expires_at().filter(|end| now.duration_until(*end) <= Self::NOTICE)?;
        let verb = if self.has_ended(now) { "expired" } else { "expires" };
        Some(format!("PolicyException {} {verb} at {end}", self.identity.key))
    }

    /// Whether it is of `kyverno.io`.
    pub fn is_classic(&self) -> bool {
        self.classic.is_some()
    }

    pub(crate) fn names(&self, policy: &Policy) -> bool {
        if let Some(classic) = &self.classic {
            return classic.names(policy);
        }
        let (kind, name) = (policy.kind().name(), &policy.identity().name);
        self.spec.policy_refs.iter().any(|reference| reference.name == *name && reference.kind == kind)
    }
}
