//! The one entry point.

use ephor_json::{Arena, Document, Json};
use ephor_lookup::trace::Tracer;
use ephor_lookup::{Answers, Lookup};

use crate::classic::with_given_objects;
use crate::matcher::Sieve;
use crate::outcome::Effect;
use crate::rule::{Body, Rule};
use crate::{ActivePolicy, Focus, Origin, Outcome, Policy, Request, Response, RuleResult, Stage, dry_run};

/// Evaluation stopped for this lookup. Add its answer, even a failure, and call [`evaluate`] again.
#[derive(Debug, PartialEq, Eq)]
pub struct Needed(pub Box<Lookup>);

/// What a rule sees while it runs.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    /// With the object as the policy's earlier rules have left it.
    pub(crate) request: &'a Request<'a>,
    /// The request as the policy got it.
    pub(crate) original: &'a Request<'a>,
    pub(crate) answers: &'a Answers,
    pub(crate) arena: &'a Arena,
}

impl<'a> Scene<'a> {
    #[inline]
    pub(crate) fn trace(self) -> Tracer<'a> {
        self.answers.tracer()
    }
}

/// Where a classic or native rule puts what it makes.
pub(crate) struct Output<'o, 'p, 'a> {
    /// The results of the policy's earlier rules come first.
    pub(crate) results: &'o mut Vec<RuleResult<'p>>,
    /// The request's object, if this rule changed it.
    pub(crate) patched: Option<Json<'a>>,
}

/// Why a step of a rule gave no value.
pub(crate) enum Halt {
    Needed(Needed),
    Failed(String),
}

impl Halt {
    /// Says in which step a failure arose.
    pub(crate) fn within(self, step: impl std::fmt::Display) -> Self {
        match self {
            Halt::Failed(cause) => Halt::Failed(format!("{step}: {cause}")),
            needed @ Halt::Needed(_) => needed,
        }
    }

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
/// `arena` holds scratch values only, and may be reset once this returns. With [`Answers::traced`], each rule that is
/// tried leaves a finding.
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
    let original = with_given_objects(arena, request);
    let mut scene = Scene { request: original, original, answers, arena };
    let (subject, mut reached) = (Sieve::of_request(request.resource), false);
    for (rule, outline) in policy.rules.iter().zip(&policy.outlines) {
        // A trace says why a rule does not match, and a rule in focus is reached whether or not it does.
        let is_sieved = !outline.sieve.meets(subject) && !scene.trace().is_on() && request.focus.rule.is_none();
        if outline.stage != stage || is_sieved || request.origin == Origin::Scan && !rule.is_scannable() {
            continue;
        }
        if request.focus.rule.is_some_and(|wanted| rule.name().is_some_and(|own| wanted != own)) {
            if policy.applies_one_rule && !reached && prevails(active, rule, scene, &mut response)? {
                break;
            }
            continue;
        }
        reached = true;
        let (earlier, before) = (response.results.len(), scene.request.object);
        scene.trace().begin(rule.name().unwrap_or_default(), rule.field(), scene.request.subject());
        let patched = run(active, rule, scene, &mut response)?;
        if let Some(patched) = patched {
            scene.request = arena.alloc(scene.request.with_object(arena, patched));
        }
        let results = response.results.get_mut(earlier..).unwrap_or_default();
        for result in results.iter_mut() {
            result.effect = effect(policy, rule, result, scene)?;
            result.admission_only = request.origin == Origin::Admission && !policy.scans_with(rule, request.resource);
        }
        let applied = |result: &RuleResult<'_>| match result.outcome {
            Outcome::Pass | Outcome::Fail => true,
            // Or a source that is briefly unreadable would let the next rule generate in this one's place.
            Outcome::Error => matches!(stage, Stage::Generate | Stage::MutateExisting),
            Outcome::Skip(_) => false,
        };
        let is_last = policy.applies_one_rule && results.iter().any(applied);
        if policy.withholds(stage) {
            let whole = response.patched.take();
            let change = patched.or(whole.as_ref().map(Document::root)).map(|after| [before, after]);
            results
                .iter_mut()
                .for_each(|result| dry_run::withhold(result, stage, change, rule.enforcement.warn, arena));
        }
        scene.trace().end(response.results.len());
        if is_last {
            break;
        }
    }
    if !std::ptr::eq(scene.request, original) && !policy.withholds(stage) {
        response.patched = Some(scene.request.object.into());
    }
    Ok(response)
}

/// Under `applyRules: One`, whether a rule that is out of focus keeps the later ones from running. If that cannot be
/// told, its error stands for theirs.
fn prevails<'p: 'a, 'a>(
    active: &'p ActivePolicy,
    rule: &'p Rule,
    scene: Scene<'a>,
    response: &mut Response<'p>,
) -> Result<bool, Needed> {
    let request =
        scene.arena.alloc(Request { focus: Focus { triggers_only: true, ..Focus::default() }, ..*scene.request });
    run(active, rule, Scene { request, ..scene }, response)?;
    let prevails = response.results.iter().any(|result| !matches!(result.outcome, Outcome::Skip(_)));
    response.results.retain(|result| result.outcome == Outcome::Error);
    Ok(prevails)
}

/// Adds what one rule makes of the request to `response`, and gives the object that the next rule is to see.
fn run<'p: 'a, 'a>(
    active: &'p ActivePolicy,
    rule: &'p Rule,
    scene: Scene<'a>,
    response: &mut Response<'p>,
) -> Result<Option<Json<'a>>, Needed> {
    let matches = Halt::split(rule.matcher.matches(scene))?;
    if let Ok(true) = matches {
        scene.trace().matched();
        // A result is large, and most policies have one.
        if response.results.is_empty() {
            response.results.reserve_exact(1);
        }
    }
    let error = match (matches, &rule.body) {
        (Ok(false), _) => return Ok(None),
        (Err(cause), _) => RuleResult::new(
            rule.name().unwrap_or("match"),
            Outcome::Error,
            format!("failed to execute matching: {cause}"),
        ),
        (Ok(true), Body::Cel(body)) => return body.run(active, scene, response).map(|()| None),
        (Ok(true), Body::Classic(body)) => {
            let mut output = Output { results: &mut response.results, patched: None };
            return body.run(active, &rule.matcher, scene, &mut output).map(|()| output.patched);
        }
        (Ok(true), Body::Native(body)) => {
            let mut output = Output { results: &mut response.results, patched: None };
            return body.run(active.policy(), scene, &mut output).map(|()| output.patched);
        }
        (Ok(true), Body::Broken(error)) => RuleResult::new("evaluation", Outcome::Error, &**error),
    };
    response.results.push(error);
    Ok(None)
}

fn effect(policy: &Policy, rule: &Rule, result: &RuleResult<'_>, scene: Scene<'_>) -> Result<Effect, Needed> {
    let (mut outcome, mut enforcement) = (result.outcome, rule.enforcement);
    if let (Outcome::Fail | Outcome::Error, Body::Classic(body)) = (outcome, &rule.body) {
        match body.enforcement(scene).map(Halt::split).transpose()? {
            Some(Ok(here)) => enforcement = here,
            // The rule may enforce in this namespace, so `failurePolicy` decides.
            Some(Err(_)) => outcome = Outcome::Error,
            None => {}
        }
    }
    // `emitWarning` also tells the requester of a change.
    if rule.stage == Stage::Mutate && outcome == Outcome::Pass && enforcement.warn {
        return Ok(Effect::WARNING);
    }
    Ok(Effect::of(outcome, enforcement, policy.failure_policy()))
}
