//! A classic rule at run time: context, preconditions, exceptions, and then the action.

use std::borrow::Cow;
use std::sync::Arc;

use ephor_api::classic::Manifests;
use ephor_jmespath::Template;
use ephor_json::{Footprint, Json, Object};

use super::budget::MAX_STEPS;
use super::cel::{CelValidation, MatchConditions};
use super::cleanup::Cleanup;
use super::conditions::Conditions;
use super::context::Context;
use super::exemption;
use super::failure_action::FailureAction;
use super::generate::Generation;
use super::mutate::Mutation;
use super::pod_security::{Judgement, PodSecurity};
use super::scope::{Run, Scope, Traits};
use super::targets::Targets;
use super::validate::{Finding, Validation};
use super::verify::ImageRule;
use crate::evaluate::{Halt, Output, Scene};
use crate::matcher::Matcher;
use crate::rule::Enforcement;
use crate::{ActivePolicy, Exception, Given, Needed, Operation, Origin, Outcome, Request, RuleResult, SkipReason};

const FORGIVEN: &str = "skipping the rule evaluation as pre-existing violations are allowed";

#[derive(Debug)]
pub(crate) struct ClassicRule {
    pub(super) traits: Traits,
    /// The policy's `webhookConfiguration.matchConditions`.
    pub(super) gate: Option<Arc<MatchConditions>>,
    pub(super) context: Context,
    pub(super) preconditions: Conditions,
    /// `reportProperties`: each key, its value as written, and that value compiled.
    pub(super) properties: Vec<(String, String, Template)>,
    /// Only validate and verifyImages rules have one.
    pub(super) failure_action: Option<FailureAction>,
    /// An update is let through if the old object fails too.
    pub(super) allows_existing_violations: bool,
    pub(super) action: Action,
}

#[derive(Debug)]
pub(super) enum Action {
    Validate(Validation),
    Cel(CelValidation),
    PodSecurity(PodSecurity),
    Manifests(Box<Manifests>),
    Mutate(Mutation),
    MutateExisting(Targets),
    Generate(Generation),
    Delete(Cleanup),
    Images(ImageRule),
    /// It cannot run, and gives this error for whatever it matches.
    Broken(Box<str>),
}

impl Action {
    /// Where the rule has it; empty if its parts are the rule's own fields.
    fn field(&self) -> &'static str {
        match self {
            Action::Validate(_) => "validate",
            Action::PodSecurity(_) => "validate.podSecurity",
            Action::Manifests(_) => "validate.manifests",
            Action::Mutate(_) | Action::MutateExisting(_) => "mutate",
            Action::Generate(_) => "generate",
            Action::Images(_) => "verifyImages",
            _ => "",
        }
    }
}

impl ClassicRule {
    pub(crate) fn name(&self) -> &str {
        &self.traits.rule
    }

    pub(crate) fn position(&self) -> Option<usize> {
        self.traits.position
    }

    pub(crate) fn mark(&self, footprint: &mut Footprint) {
        footprint.add(self);
        footprint.add(self.name());
        self.preconditions.mark(footprint);
        if let Action::Validate(validation) = &self.action {
            validation.mark(footprint);
        }
    }

    /// A policy whose templates or filters ask for one has to have `background` off, so only CEL is left to look at.
    pub(crate) fn needs_requester(&self) -> bool {
        self.gate.as_ref().is_some_and(|gate| gate.need_requester())
            || matches!(&self.action, Action::Cel(validation) if validation.needs_requester())
    }

    /// What a violation does in the request's namespace, if that depends on the namespace.
    pub(crate) fn enforcement(&self, scene: Scene<'_>) -> Option<Result<Enforcement, Halt>> {
        self.failure_action.as_ref().map(|action| action.enforcement(scene))
    }

    /// Runs on a request that `matcher` has matched.
    pub(crate) fn run<'p: 'a, 'a>(
        &'p self,
        active: &'p ActivePolicy,
        matcher: &Matcher,
        scene: Scene<'a>,
        output: &mut Output<'_, 'p, 'a>,
    ) -> Result<(), Needed> {
        match self.gate.as_ref().map(|gate| Halt::split(gate.hold(scene))).transpose()? {
            None | Some(Ok(true)) => {}
            Some(Err(cause)) if matches!(scene.request.origin, Origin::Admission | Origin::Background) => {
                output
                    .results
                    .push(self.result(Outcome::Error, format!("failed to evaluate matchConditions: {cause}")));
                return Ok(());
            }
            // Elsewhere such conditions break for want of a requester.
            Some(_) => return Ok(()),
        }
        let (run, start) = (Run::new(scene, active.policy(), &self.traits), output.results.len());
        if let Action::Images(rule) = &self.action {
            let concerned = Halt::split(rule.concerns(run.scope()))?;
            if concerned != Ok(true) {
                let error = |cause| self.result(Outcome::Error, format!("failed to instantiate handler: {cause}"));
                output.results.extend(concerned.err().map(error));
                return Ok(());
            }
        }
        let scope = match Halt::split(run.scope().enter_context(&self.context))? {
            Ok(scope) => scope,
            Err(cause) => {
                output.results.push(self.result(Outcome::Error, cause));
                return Ok(());
            }
        };
        if let Some(unmet) = self.unmet(&self.preconditions, scope)? {
            output.results.push(RuleResult { properties: self.written_properties(), ..unmet });
        } else {
            self.act(active, matcher, scope, output)?;
            self.add_properties(scope, output.results.get_mut(start..).unwrap_or_default())?;
        }
        if run.budget.is_spent() {
            output.results.truncate(start);
            output.patched = None;
            output.results.push(self.out_of_steps());
        }
        Ok(())
    }

    pub(super) fn out_of_steps(&self) -> RuleResult<'_> {
        self.result(Outcome::Error, format!("the rule exceeds the limit of {MAX_STEPS} steps"))
    }

    pub(super) fn result<'p>(&'p self, outcome: Outcome, message: impl Into<Cow<'p, str>>) -> RuleResult<'p> {
        RuleResult::new(self.name(), outcome, message)
    }

    /// The result, unless these preconditions hold.
    pub(super) fn unmet<'p: 'a, 'a>(
        &'p self,
        preconditions: &'a Conditions,
        scope: Scope<'_, 'a>,
    ) -> Result<Option<RuleResult<'p>>, Needed> {
        let (skip, _preconditions) = (Outcome::Skip(SkipReason::Conditions), scope.trace().enter("preconditions"));
        Ok(match Halt::split(preconditions.test(scope))? {
            Ok(verdict) if verdict.holds => None,
            Ok(verdict) if verdict.messages.is_empty() => Some(self.result(skip, "preconditions not met")),
            Ok(verdict) => Some(self.result(skip, format!("preconditions not met; {}", verdict.written()))),
            Err(cause) => Some(self.result(Outcome::Error, format!("failed to evaluate preconditions: {cause}"))),
        })
    }

    fn act<'p: 'a, 'a>(
        &'p self,
        active: &'p ActivePolicy,
        matcher: &Matcher,
        scope: Scope<'_, 'a>,
        output: &mut Output<'_, 'p, 'a>,
    ) -> Result<(), Needed> {
        let _action = scope.trace().enter(self.action.field());
        let mut exceptions = exemption::matching(active, scope)?;
        if let Action::PodSecurity(standard) = &self.action {
            output.results.extend(self.inspect(standard, exceptions, matcher, scope)?);
            return Ok(());
        }
        exceptions.retain(|exception| exemption::is_full(exception));
        if !exceptions.is_empty() {
            let is_trigger = matches!(self.action, Action::Generate(_) | Action::MutateExisting(_));
            output.results.push(exemption::skipped(self.name(), if is_trigger { " " } else { "s" }, exceptions));
            return Ok(());
        }
        let finding = match &self.action {
            _ if scope.run.scene.request.focus.triggers_only => Some((Outcome::Pass, "".into())),
            Action::Validate(validation) => {
                let violated = |finding: &Finding<'_>| matches!(finding, Some((Outcome::Fail, _)));
                let finding = validation.run(scope)?;
                let forgiven =
                    violated(&finding) && self.forgives(matcher, scope, |old| Ok(violated(&validation.run(old)?)))?;
                if forgiven { Some((Outcome::Skip(SkipReason::ExistingViolation), FORGIVEN.into())) } else { finding }
            }
            Action::PodSecurity(_) => None,
            Action::Cel(validation) => Some(validation.run(scope.run)?),
            Action::Mutate(_) | Action::Manifests(_) if scope.run.scene.request.object.is_null() => None,
            Action::Manifests(source) => {
                let (outcome, message) = super::manifests::verify(source, scope.run)?;
                Some((outcome, message.into()))
            }
            Action::Mutate(mutation) => {
                let (outcome, message, patched) = mutation.run(scope, scope.run.scene.request.object)?;
                output.patched = patched;
                Some((outcome, message))
            }
            Action::MutateExisting(targets) => return targets.run(self, scope, output.results),
            Action::Generate(generation) => return generation.run(self, scope).map(|made| output.results.push(made)),
            Action::Images(rule) => {
                let findings = rule.run(scope)?;
                output.patched = findings.patched;
                output.results.extend(findings.all.into_iter().map(|(outcome, message)| self.result(outcome, message)));
                None
            }
            Action::Delete(cleanup) => cleanup.run(scope)?,
            Action::Broken(error) => Some((Outcome::Error, Cow::from(&**error))),
        };
        output.results.extend(finding.map(|(outcome, message)| self.result(outcome, message)));
        Ok(())
    }

    /// A `podSecurity` rule, from which an exception may exempt in part.
    fn inspect<'p: 'a, 'a>(
        &'p self,
        standard: &'p PodSecurity,
        exceptions: Vec<&'p Exception>,
        matcher: &Matcher,
        scope: Scope<'_, 'a>,
    ) -> Result<Option<RuleResult<'p>>, Needed> {
        if scope.run.scene.request.object.is_null() {
            return Ok(None);
        }
        if let Some(&full) = exceptions.iter().find(|exception| exemption::is_full(exception)) {
            return Ok(Some(exemption::skipped(self.name(), " ", vec![full])));
        }
        let judge = |Scene { request, arena, answers, .. }| {
            let exclusions = exceptions.iter().filter_map(|exception| exemption::exclusions(exception));
            standard.judge(request.object, exclusions, request.settings.default_registry, arena, answers.tracer())
        };
        let violated = |old: Scope<'_, 'a>| Ok(matches!(judge(old.run.scene), Judgement::Fail { .. }));
        Ok(Some(match judge(scope.run.scene) {
            Judgement::Pass(message) => self.result(Outcome::Pass, message),
            Judgement::Error(message) => self.result(Outcome::Error, message),
            Judgement::Exempt => exemption::skipped(self.name(), "s ", exceptions),
            Judgement::Fail { .. } if self.forgives(matcher, scope, violated)? => {
                self.result(Outcome::Skip(SkipReason::ExistingViolation), FORGIVEN)
            }
            Judgement::Fail { message, properties } => RuleResult { properties, ..self.result(Outcome::Fail, message) },
        }))
    }

    /// Whether a violation is let through, because the object had one before this update.
    fn forgives<'p: 'a, 'a>(
        &'p self,
        matcher: &Matcher,
        scope: Scope<'_, 'a>,
        violated: impl Fn(Scope<'_, 'a>) -> Result<bool, Needed>,
    ) -> Result<bool, Needed> {
        let scene = scope.run.scene;
        if !self.allows_existing_violations || scene.request.operation != Operation::Update {
            return Ok(false);
        }
        let (arena, old) = (scene.arena, scene.request.old_object);
        let created = scene.request.with_object(arena, old).with_old_object(arena, Json::Null);
        let created = &*arena.alloc(created.with_operation(arena, Operation::Create));
        let review = Json::Object(Object::EMPTY);
        // Whoever made the old object is taken to be someone that no filter names. With no requester at all, as in a
        // scan, a filter on users would hold, and a rule against one user would forgive that user's every update.
        let stranger = Json::object(arena, [("username", Json::Str("kyverno:kyverno-invalid-controller"))]);
        let given = Given { requester: Json::object(arena, [("userInfo", stranger)]), ..Given::default() };
        let anonymous = Request { review, subresource: "", given, ..*created };
        scope.trace().elsewhere(|| {
            if old.is_null() || Halt::split(matcher.matches(Scene { request: &anonymous, ..scene }))? != Ok(true) {
                return Ok(false);
            }
            let run = Run::new(Scene { request: created, original: created, ..scene }, scope.run.policy, &self.traits);
            Ok(violated(run.scope().with_context(&self.context))? && !run.budget.is_spent())
        })
    }

    fn written_properties(&self) -> Vec<(&str, String)> {
        self.properties.iter().map(|(key, value, _)| (key.as_str(), value.clone())).collect()
    }

    /// If one value cannot be substituted, all stay as they are written.
    fn add_properties<'p: 'a, 'a>(
        &'p self,
        scope: Scope<'_, 'a>,
        results: &mut [RuleResult<'p>],
    ) -> Result<(), Needed> {
        if self.properties.is_empty() || results.is_empty() {
            return Ok(());
        }
        let render = |(key, _, template): &'p (String, String, Template)| {
            Ok((key.as_str(), super::as_text(scope.render(template)?)))
        };
        let rendered = scope.trace().aside(|| self.properties.iter().map(render).collect());
        let properties = Halt::split(rendered)?.unwrap_or_else(|_| self.written_properties());
        results.iter_mut().for_each(|result| result.properties.extend(properties.iter().cloned()));
        Ok(())
    }
}
