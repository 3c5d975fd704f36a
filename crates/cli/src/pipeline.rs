//! Takes one resource through every stage of every policy, in the order of Kyverno's command line.

use std::sync::Arc;

use ephor_json::{Arena, Document};
use ephor_lookup::Answers;
use ephor_lookup::trace::Finding;
use ephor_policy::{Needed, Operation, Outcome, Request, Response, RuleResult, Stage, evaluate, pool_verifications};
use jiff::Timestamp;

use crate::input::payloads::Form;
use crate::input::policies::{Family, Loaded};
use crate::sources::Subject;
use crate::world::World;

const STEPS: [(Family, Stage); 12] = [
    (Family::Classic, Stage::Mutate),
    (Family::Classic, Stage::VerifyImages),
    (Family::Classic, Stage::Validate),
    (Family::Native, Stage::Mutate),
    (Family::Mutating, Stage::Mutate),
    (Family::Native, Stage::Validate),
    (Family::Validating, Stage::Validate),
    (Family::Generating, Stage::Generate),
    (Family::Classic, Stage::Generate),
    (Family::Images, Stage::Validate),
    (Family::Deleting, Stage::Delete),
    (Family::Cleanup, Stage::Delete),
];

/// A cluster makes all changes before it validates.
const STEPS_IN_CLUSTER: [(Family, Stage); 13] = {
    let [classic_mutate, verify, classic_validate, native_mutate, mutate, a, b, c, d, e, f, g] = STEPS;
    let pin = (Family::Images, Stage::VerifyImages);
    [native_mutate, pin, classic_mutate, verify, mutate, classic_validate, a, b, c, d, e, f, g]
};

pub(crate) struct Pipeline<'p> {
    pub(crate) policies: &'p [Loaded],
    pub(crate) world: &'p World,
    pub(crate) now: Timestamp,
}

/// What one policy made of one resource in one stage. It may have no results, which `test` shows as Excluded.
pub(crate) struct Verdict<'p> {
    pub(crate) loaded: &'p Loaded,
    pub(crate) stage: Stage,
    pub(crate) results: Vec<RuleResult<'p>>,
    /// The resource with all changes so far.
    pub(crate) object: Arc<Document>,
}

impl Verdict<'_> {
    /// An image policy may pass in the end, for what another has verified, although a [`Watcher`] saw it fail.
    pub(crate) fn has_verified_images(&self) -> bool {
        (self.loaded.family, self.stage) == (Family::Images, Stage::Validate)
            && matches!(self.results.as_slice(), [only] if only.outcome == Outcome::Pass)
    }

    /// A classic generate rule passes offline even if it could not make an object. Its message then says why.
    pub(crate) fn is_shortfall(&self, result: &RuleResult<'_>) -> bool {
        (self.loaded.family, self.stage, result.outcome) == (Family::Classic, Stage::Generate, Outcome::Pass)
            && !result.message.is_empty()
    }
}

/// Is shown each stage of each policy as it ends.
pub(crate) trait Watcher<'p> {
    fn traces(&self, stage: Stage) -> bool;
    fn saw(&mut self, run: &Run<'_, 'p>);
}

pub(crate) struct Run<'r, 'p> {
    pub(crate) loaded: &'p Loaded,
    pub(crate) stage: Stage,
    pub(crate) request: &'r Request<'r>,
    pub(crate) response: &'r Response<'p>,
    pub(crate) answers: &'r Answers,
    /// Empty unless the stage was traced.
    pub(crate) findings: Vec<Finding>,
}

impl Run<'_, '_> {
    /// Whether a cluster would refuse the request for this result.
    pub(crate) fn is_denied_by(&self, result: &RuleResult<'_>) -> bool {
        matches!(self.stage, Stage::Mutate | Stage::VerifyImages | Stage::Validate)
            && result.denies()
            && self.loaded.policy().runs_at_admission()
    }
}

/// One resource on its way through.
struct Passage<'p, 'r> {
    pipeline: &'r Pipeline<'p>,
    operation: Option<Operation>,
    object: Arc<Document>,
    verdicts: Vec<Verdict<'p>>,
    scratch: Arena,
    watcher: Option<&'r mut dyn Watcher<'p>>,
}

impl<'p> Pipeline<'p> {
    /// Without an operation, the values name it.
    pub(crate) fn judge(&self, resource: &Arc<Document>, operation: Option<Operation>) -> Vec<Verdict<'p>> {
        self.judge_resource(self.passage(resource, operation), resource)
    }

    /// As [`Pipeline::judge`] or [`Pipeline::judge_payload`].
    pub(crate) fn judge_watched(
        &self,
        subject: &Subject,
        operation: Option<Operation>,
        watcher: &mut dyn Watcher<'p>,
    ) -> Vec<Verdict<'p>> {
        let passage = Passage { watcher: Some(watcher), ..self.passage(&subject.document, operation) };
        match subject.form {
            Form::Resource => self.judge_resource(passage, &subject.document),
            form => self.judge_form(passage, form),
        }
    }

    fn judge_resource(&self, mut passage: Passage<'p, '_>, resource: &Arc<Document>) -> Vec<Verdict<'p>> {
        for &(family, stage) in if self.world.as_in_cluster { &STEPS_IN_CLUSTER[..] } else { &STEPS } {
            if stage == Stage::Delete || family == Family::Images && !self.world.as_in_cluster {
                passage.object = Arc::clone(resource);
            }
            let earlier = passage.verdicts.len();
            self.policies
                .iter()
                .filter(|loaded| loaded.family == family && matches!(loaded.form, Form::Resource | Form::Json))
                .for_each(|loaded| passage.step(loaded, stage));
            if family == Family::Mutating {
                // A test expects of each MutatingPolicy the object that all of them together make.
                for verdict in passage.verdicts.iter_mut().skip(earlier) {
                    verdict.object = Arc::clone(&passage.object);
                }
            }
        }
        passage.finish()
    }

    /// A payload is seen only by the policies that are meant for its form.
    pub(crate) fn judge_payload(&self, payload: &Arc<Document>, form: Form) -> Vec<Verdict<'p>> {
        self.judge_form(self.passage(payload, None), form)
    }

    fn judge_form(&self, mut passage: Passage<'p, '_>, form: Form) -> Vec<Verdict<'p>> {
        passage.operation = Some(Operation::Create);
        for loaded in self.policies {
            match loaded.family {
                Family::Validating | Family::Images if loaded.form == form => passage.step(loaded, Stage::Validate),
                Family::Deleting if form == Form::Json => passage.step(loaded, Stage::Delete),
                _ => {}
            }
        }
        passage.finish()
    }

    fn passage(&self, object: &Arc<Document>, operation: Option<Operation>) -> Passage<'p, '_> {
        let (object, scratch) = (Arc::clone(object), Arena::new());
        Passage { pipeline: self, operation, object, verdicts: Vec::new(), scratch, watcher: None }
    }

    /// Runs one stage to its end, and answers what it asks on the way.
    pub(crate) fn evaluate(
        &self,
        loaded: &'p Loaded,
        stage: Stage,
        request: &Request<'_>,
        answers: &mut Answers,
        scratch: &Arena,
    ) -> Response<'p> {
        loop {
            // A run that stopped half way explains nothing.
            answers.tracer().take();
            match evaluate(&loaded.active, stage, request, answers, scratch) {
                Ok(response) => return response,
                Err(_) if !answers.admit_lookup() => {}
                Err(Needed(lookup)) => {
                    let answer = self.world.answer(&lookup, loaded.family, stage);
                    answers.insert(*lookup, answer);
                }
            }
        }
    }
}

impl<'p> Passage<'p, '_> {
    fn finish(mut self) -> Vec<Verdict<'p>> {
        pool_verifications(self.verdicts.iter_mut().flat_map(|verdict| &mut verdict.results));
        self.verdicts
    }

    fn step(&mut self, loaded: &'p Loaded, stage: Stage) {
        let has_targets = loaded.family == Family::Classic || self.pipeline.world.offers_targets();
        let stages = [Some(stage), (stage == Stage::Mutate && has_targets).then_some(Stage::MutateExisting)];
        let mut results = None::<Vec<_>>;
        for stage in stages.into_iter().flatten().filter(|stage| loaded.policy().has_stage(*stage)) {
            let response = self.run(loaded, stage);
            match &mut results {
                Some(earlier) => earlier.extend(response.results),
                None => results = Some(response.results),
            }
            if let Some(patched) = response.patched {
                self.object = Arc::new(patched);
            }
        }
        let Some(results) = results else { return };
        let mut add =
            |results| self.verdicts.push(Verdict { loaded, stage, results, object: Arc::clone(&self.object) });
        let variants = loaded.policy().plain_variants();
        let mut rest = results;
        for (variant, plain) in variants.iter().enumerate() {
            let is_own = |result: &mut RuleResult<'_>| result.variant == variant && result.target.is_none();
            let own: Vec<_> = rest.extract_if(.., is_own).collect();
            if !own.is_empty() || !plain && loaded.family != Family::Images {
                add(own);
            }
        }
        let answers_always = matches!(
            (loaded.family, stage),
            (Family::Classic, Stage::Mutate | Stage::VerifyImages | Stage::Validate)
                | (Family::Native, Stage::Validate)
        );
        if !rest.is_empty() || answers_always {
            add(rest);
        }
    }

    fn run(&mut self, loaded: &'p Loaded, stage: Stage) -> Response<'p> {
        self.scratch.reset();
        let world = self.pipeline.world;
        let operation = if stage == Stage::Delete { Some(Operation::Create) } else { self.operation };
        let request = world.request(&self.scratch, loaded, self.object.root(), operation);
        let request = world.as_controllers_see(request, loaded, stage);
        // Two runs that are compared have to draw the same random values.
        let now = self.pipeline.now;
        let mut answers =
            Answers::new(now, if world.as_in_cluster { now.as_nanosecond() as u64 } else { fastrand::u64(..) });
        if self.watcher.as_ref().is_some_and(|watcher| watcher.traces(stage)) {
            answers = answers.traced();
        }
        let mut response = self.pipeline.evaluate(loaded, stage, &request, &mut answers, &self.scratch);
        // At admission, a policy that breaks changes nothing.
        if world.as_in_cluster
            && stage != Stage::VerifyImages
            && response.results.iter().any(|result| result.outcome == Outcome::Error)
        {
            response.patched = None;
        }
        if let Some(watcher) = &mut self.watcher {
            let findings = answers.tracer().take();
            watcher.saw(&Run { loaded, stage, request: &request, response: &response, answers: &answers, findings });
        }
        response
    }
}
