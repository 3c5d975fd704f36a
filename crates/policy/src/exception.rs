//! PolicyExceptions, before they are bound to the policies that they name.

use ephor_api::cel::PolicyExceptionSpec;
use ephor_json::Json;
use jiff::Timestamp;

use crate::classic::{ClassicException, check_exception};
use crate::kind::{CEL_GROUP, CLASSIC_GROUP};
use crate::problem::read_spec;
use crate::{Identity, Policy, Problem, cel};

const PRIORITY_LABEL: &str = "polex.kyverno.io/priority";

#[derive(Debug)]
pub struct Exception {
    identity: Identity,
    problems: Vec<Problem>,
    pub(crate) priority: i64,
    /// Empty for an exception of `kyverno.io`.
    pub(crate) spec: PolicyExceptionSpec,
    pub(crate) classic: Option<ClassicException>,
}

impl Exception {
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
        let priority = object.text_at(&["metadata", "labels", PRIORITY_LABEL]).parse().unwrap_or(0).max(0);
        Some(Exception { identity: Identity::of(object, true), problems, priority, spec, classic })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// From this moment on it exempts nothing.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.spec.expires_at.as_ref().map(|time| time.0)
    }

    pub(crate) fn names(&self, policy: &Policy) -> bool {
        if let Some(classic) = &self.classic {
            return classic.names(policy);
        }
        let (kind, name) = (policy.kind().name(), &policy.identity().name);
        self.spec.policy_refs.iter().any(|reference| reference.name == *name && reference.kind == kind)
    }
}
