//! A CEL rule at run time: exceptions, then conditions, then the action.

use ephor_api::cel as api;
use ephor_cel::{Evaluation, Inputs, Variables};
use ephor_json::{Footprint, Json, Object};

use super::annotations::Annotations;
use super::authorization::{Authorization, undecided};
use super::conditions::Conditions;
use super::exemption::{Allowance, Matched};
use super::generation::{Generation, missing_sources};
use super::images::{ImagePolicy, PINNING, Verifier};
use super::mutation::Mutations;
use super::targets::Targets;
use super::validation::Validation;
use crate::evaluate::{Halt, Scene};
use crate::{
    ActivePolicy, FailurePolicy, Needed, Origin, Outcome, Policy, Problem, Request, Response, RuleResult, SkipReason,
    Stage,
};

#[derive(Debug)]
pub(crate) struct CelRule {
    pub(super) variant: usize,
    pub(super) subject: Subject,
    pub(super) conditions: Conditions,
    pub(super) variables: Variables,
    pub(super) action: Action,
    pub(super) annotations: Annotations,
    pub(crate) needs_requester: bool,
}

/// What `object` is.
#[derive(Debug)]
pub(super) enum Subject {
    Resource,
    /// Any JSON, with no request around it.
    Payload,
    /// An object in the cluster, with no request around it.
    Stored,
    /// Each in turn of the objects that the request's object leads to.
    Targets(Box<Targets>),
}

#[derive(Debug)]
pub(super) enum Action {
    Validate(Validation),
    Authorize(Authorization),
    Mutate(Mutations),
    Generate(Generation),
    Images(Box<ImagePolicy>),
    /// The conditions are all that there is to evaluate. Exceptions may read the variables too.
    Delete {
        variables: Vec<api::Variable>,
    },
}

impl CelRule {
    pub(crate) fn run<'p>(
        &'p self,
        active: &'p ActivePolicy,
        scene: Scene<'_>,
        response: &mut Response<'p>,
    ) -> Result<(), Needed> {
        let inputs = self.inputs(scene.request);
        if let Subject::Targets(targets) = &self.subject {
            return self.run_on_targets(targets, active, inputs, scene, &mut response.results);
        }
        let Some(mut result) = self.judge(active, inputs, &active.policy().identity().key, scene)? else {
            return Ok(());
        };
        result.variant = self.variant;
        if let Action::Mutate(_) = self.action {
            match result.objects.pop() {
                Some(_) if scene.request.origin == Origin::Scan && !active.policy().withholds(Stage::Mutate) => {
                    (result.outcome, result.message) = (Outcome::Fail, "mutation is not applied".into());
                }
                patched => response.patched = patched.map(|patched| patched.object),
            }
        }
        if matches!(&self.action, Action::Images(images) if images.pins()) {
            response.patched = result.objects.pop().map(|patched| patched.object);
            // The rule that validates reports all else.
            if (result.rule, result.outcome) != (PINNING, Outcome::Error) {
                return Ok(());
            }
        }
        if let (Action::Generate(_), Outcome::Error) = (&self.action, result.outcome) {
            result.missing_sources = missing_sources(scene.answers);
        }
        response.results.push(result);
        Ok(())
    }

    pub(crate) fn mark(&self, footprint: &mut Footprint) {
        footprint.add(self);
        self.conditions.programs.iter().for_each(|condition| condition.mark(footprint));
        if let Action::Validate(validation) = &self.action {
            validation.mark(footprint);
        }
        self.variables.mark(footprint);
    }

    fn run_on_targets<'p>(
        &'p self,
        targets: &'p Targets,
        active: &'p ActivePolicy,
        trigger: Inputs<'_>,
        scene: Scene<'_>,
        results: &mut Vec<RuleResult<'p>>,
    ) -> Result<(), Needed> {
        let mut evaluation = Evaluation::new(scene.arena, scene.answers, &self.variables, trigger)
            .with_random_stream(&active.policy().identity().key);
        if scene.request.focus.triggers_only {
            results.extend(match Halt::split(targets.is_triggered(&mut evaluation))? {
                Ok(triggered) => triggered.then(|| RuleResult::new("", Outcome::Pass, "")),
                Err(cause) => Some(self.error(active.policy(), &cause)),
            });
            return Ok(());
        }
        let found = Halt::split(targets.find(&mut evaluation, scene))?.unwrap_or_else(|cause| {
            results.push(self.error(active.policy(), &cause));
            scene.trace().conclude(results.len());
            Vec::new()
        });
        for (number, (object, target)) in found.into_iter().enumerate() {
            let stream = format!("{} {number}", active.policy().identity().key);
            let inputs = Inputs { object, request: trigger.request, ..Inputs::default() };
            let Some(mut result) = self.judge(active, inputs, &stream, scene)? else { continue };
            // A test compares a target with what it expects even if nothing has to be written.
            if scene.request.origin == Origin::CommandLine
                && !active.policy().withholds(Stage::MutateExisting)
                && result.objects.is_empty()
                && result.outcome == Outcome::Pass
            {
                result.objects.push(object.into());
            }
            result.target = Some(Box::new(target));
            results.push(result);
            scene.trace().conclude(results.len());
        }
        Ok(())
    }

    /// The result for one object. That of a mutation holds the changed object. `stream` names its random values.
    fn judge<'p>(
        &'p self,
        active: &'p ActivePolicy,
        inputs: Inputs<'_>,
        stream: &str,
        scene: Scene<'_>,
    ) -> Result<Option<RuleResult<'p>>, Needed> {
        let policy = active.policy().as_ref();
        // The authorizing modes know no exceptions.
        let has_none = active.exemptions.is_empty() && active.unusable_exceptions().is_empty();
        if has_none || matches!(self.action, Action::Authorize(_)) {
            return self.run_with(&Allowance::default(), policy, inputs, stream, scene);
        }
        let matched = Matched::find(&active.exemptions, inputs, scene)?;
        if let Some(exempt) = self.exempt(active, &matched) {
            return Ok(Some(exempt));
        }
        if let Some(error) = matched.error.as_ref().filter(|_| !self.forgives_conditions(policy)) {
            return Ok(Some(self.error(policy, error)));
        }
        let allowances = matched.allowances();
        let Some((first, others)) = allowances.split_first() else {
            return self.run_with(&Allowance::default(), policy, inputs, stream, scene);
        };
        let violated = |result: &Option<RuleResult<'_>>| {
            result.as_ref().is_some_and(|result| matches!(result.outcome, Outcome::Fail | Outcome::Error))
        };
        let allowed = |result: RuleResult<'p>| match result.outcome {
            Outcome::Pass => RuleResult { allowances: matched.exceptions().to_vec(), ..result },
            _ => result,
        };
        let result = self.run_with(first, policy, inputs, stream, scene)?;
        if violated(&result) {
            for allowance in others {
                let other = self.run_with(allowance, policy, inputs, stream, scene)?;
                if !violated(&other) {
                    return Ok(other.map(allowed));
                }
            }
        }
        Ok(result.map(allowed))
    }

    fn exempt<'p>(&self, active: &'p ActivePolicy, matched: &Matched<'p>) -> Option<RuleResult<'p>> {
        let Action::Delete { .. } = self.action else { return matched.full_exemption() };
        let policy = active.policy();
        if !matched.exceptions().is_empty() {
            return Some(RuleResult { exceptions: matched.exceptions().to_vec(), ..kept(policy) });
        }
        // An exception that cannot be tested may be all that keeps this object from being deleted.
        let (exception, faults) = active.unusable_exceptions().first()?;
        let cause = format!("failed to compile exception {}: {}", exception.identity().key, Problem::join(faults));
        Some(self.error(policy, &cause))
    }

    fn run_with<'p>(
        &'p self,
        allowance: &Allowance<'_>,
        policy: &'p Policy,
        inputs: Inputs<'_>,
        stream: &str,
        scene: Scene<'_>,
    ) -> Result<Option<RuleResult<'p>>, Needed> {
        let inputs = Inputs { allowed_images: &allowance.images, allowed_values: &allowance.values, ..inputs };
        let mut evaluation =
            Evaluation::new(scene.arena, scene.answers, &self.variables, inputs).with_random_stream(stream);
        let verifier = match &self.action {
            Action::Images(images) => Some(Box::new(Verifier::new(images, policy, &self.variables, inputs, scene))),
            _ => None,
        };
        if let Some(verifier) = &verifier {
            evaluation = evaluation.with_images(&**verifier);
        }
        let origin = scene.request.origin;
        let done = match Halt::split(self.conditions.hold(&mut evaluation))? {
            Ok(true) => Halt::split(self.act(policy, verifier.as_deref(), &mut evaluation, scene))?,
            // At admission an ignored error stays an error, so that the requester is warned of it.
            Err(error) if !self.forgives_conditions(policy) || origin == Origin::Admission => Err(error),
            _ => return Ok(self.unmatched(policy, origin)),
        };
        Ok(Some(done.unwrap_or_else(|cause| self.error(policy, &cause))))
    }

    fn act<'p: 'a, 'a>(
        &'p self,
        policy: &'p Policy,
        verifier: Option<&Verifier<'_>>,
        evaluation: &mut Evaluation<'a>,
        scene: Scene<'a>,
    ) -> Result<RuleResult<'p>, Halt> {
        let identity = policy.identity();
        let (rule, message, objects) = match &self.action {
            Action::Validate(validation) => {
                return validation.run(&self.annotations, policy.failure_policy(), evaluation);
            }
            Action::Images(images) => {
                let verifier = verifier.ok_or_else(|| Halt::Failed("images cannot be read here".into()))?;
                return images.run(policy, &self.annotations, verifier, evaluation);
            }
            Action::Authorize(authorization) => return authorization.run(&identity.name, evaluation),
            Action::Mutate(mutations) => {
                let changed = mutations.run(&self.subject, identity, evaluation, scene)?;
                ("", "success", changed.into_iter().map(Into::into).collect())
            }
            Action::Generate(_) if scene.request.focus.triggers_only => {
                return Ok(RuleResult::new("", Outcome::Pass, ""));
            }
            Action::Generate(generation) => {
                (identity.name.as_str(), "policy evaluated successfully", generation.run(identity, evaluation, scene)?)
            }
            Action::Delete { .. } => (identity.name.as_str(), "resource matched", Vec::new()),
        };
        let properties = self.annotations.properties(evaluation)?;
        Ok(RuleResult { objects, properties, ..RuleResult::new(rule, Outcome::Pass, message) })
    }

    fn forgives_conditions(&self, policy: &Policy) -> bool {
        matches!(self.action, Action::Validate(_) | Action::Images(_))
            && policy.failure_policy() == FailurePolicy::Ignore
    }

    /// The result if a condition is false.
    fn unmatched<'p>(&self, policy: &'p Policy, origin: Origin) -> Option<RuleResult<'p>> {
        match self.action {
            Action::Delete { .. } => Some(kept(policy)),
            Action::Authorize(_) => Some(undecided(&policy.identity().name)),
            Action::Generate(_) => None,
            Action::Validate(_) | Action::Mutate(_) | Action::Images(_) => {
                (origin != Origin::Scan).then(|| RuleResult::new("", Outcome::Skip(SkipReason::Conditions), "skip"))
            }
        }
    }

    fn error<'p>(&self, policy: &'p Policy, cause: &str) -> RuleResult<'p> {
        let name = policy.identity().name.as_str();
        let (rule, step) = match self.action {
            Action::Validate(_) => ("evaluation", "failed to load context: "),
            Action::Mutate(_) | Action::Images(_) => ("evaluation", "failed to evaluate policy: "),
            Action::Generate(_) => (name, "failed to evaluate policy: "),
            Action::Authorize(_) if policy.failure_policy() == FailurePolicy::Ignore => return undecided(name),
            Action::Authorize(_) | Action::Delete { .. } => (name, ""),
        };
        RuleResult::new(rule, Outcome::Error, format!("{step}{cause}"))
    }

    fn inputs<'a>(&self, request: &Request<'a>) -> Inputs<'a> {
        // Kyverno binds the absent object to an empty map, and policies rely on it with `has(oldObject.spec)`.
        let present = |object: Json<'a>| if object.is_null() { Json::Object(Object::EMPTY) } else { object };
        match self.subject {
            Subject::Payload => Inputs { object: request.subject(), ..Inputs::default() },
            Subject::Stored => {
                let object = request.subject();
                let namespace_object = if request.resource.is_namespace() { object } else { Json::Null };
                Inputs { object, namespace: request.namespace, namespace_object, ..Inputs::default() }
            }
            Subject::Resource | Subject::Targets(_) => Inputs {
                object: present(request.object),
                old_object: present(request.old_object),
                request: request.review,
                namespace: request.namespace,
                ..Inputs::default()
            },
        }
    }
}

/// The result for an object that a DeletingPolicy leaves alone.
fn kept(policy: &Policy) -> RuleResult<'_> {
    RuleResult::new(&policy.identity().name, Outcome::Fail, "resource did not match")
}
