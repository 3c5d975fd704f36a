//! The one entry point.

use ephor_json::Arena;
use ephor_lookup::{Answers, Lookup};

use crate::outcome::Effect;
use crate::rule::{Body, Rule};
use crate::{ActivePolicy, Origin, Outcome, Request, Response, RuleResult, Stage};

/// Evaluation stopped for this lookup. Add its answer, even a failure, and call [`evaluate`] again.
#[derive(Debug, PartialEq, Eq)]
pub struct Needed(pub Box<Lookup>);

/// What a rule sees while it runs.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(crate) request: &'a Request<'a>,
    pub(crate) answers: &'a Answers,
    pub(crate) arena: &'a Arena,
}

/// Why a step of a rule gave no value.
pub(crate) enum Halt {
    Needed(Needed),
    Failed(String),
}

impl Halt {
    /// Separates the lookup, which the caller passes up with `?`, from the failure, which becomes a result.
    pub(crate) fn split<T>(step: Result<T, Halt>) -> Result<Result<T, String>, Needed> {
        match step {
            Ok(value) => Ok(Ok(value)),
            Err(Halt::Failed(cause)) => Ok(Err(cause)),
            Err(Halt::Needed(needed)) => Err(needed),
        }
    }
}

impl From<Needed> for Halt {
    fn from(needed: Needed) -> Self {
        Halt::Needed(needed)
    }
}

/// Runs one stage of one policy on a request. The same arguments always give the same response.
///
/// `arena` holds scratch values only, and may be reset once this returns.
pub fn evaluate<'p>(
    active: &'p ActivePolicy,
    stage: Stage,
    request: &Request<'_>,
    answers: &Answers,
    arena: &Arena,
) -> Result<Response<'p>, Needed> {
    let policy = active.policy().as_ref();
    let mut response = Response { policy, results: Vec::new(), patched: None };
    if !policy.applies_to(request) {
        return Ok(response);
    }
    let scene = Scene { request, answers, arena };
    for rule in policy.rules.iter().filter(|rule| rule.stage == stage) {
        let earlier = response.results.len();
        run(active, rule, scene, &mut response)?;
        for result in response.results.iter_mut().skip(earlier) {
            result.effect = Effect::of(result.outcome, rule.enforcement, policy.failure_policy());
            result.admission_only = request.origin == Origin::Admission && !policy.scans_with(rule, request.resource);
        }
    }
    Ok(response)
}

/// Adds what one rule makes of the request to `response`.
fn run<'p>(
    active: &'p ActivePolicy,
    rule: &'p Rule,
    scene: Scene<'_>,
    response: &mut Response<'p>,
) -> Result<(), Needed> {
    let error = match (Halt::split(rule.matcher.matches(scene))?, &rule.body) {
        (Ok(false), _) => return Ok(()),
        (Err(cause), _) => RuleResult::new("match", Outcome::Error, format!("failed to execute matching: {cause}")),
        (Ok(true), Body::Cel(body)) => return body.run(active, scene, response),
        (Ok(true), Body::Broken(error)) => RuleResult::new("evaluation", Outcome::Error, &**error),
    };
    response.results.push(error);
    Ok(())
}
