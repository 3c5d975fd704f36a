//! The fields that all kinds have, and the way from them to rules and a webhook.

use ephor_api::cel::{self as api, AutogenConfig, AutogenStatus, MatchResources, PodControllers};
use serde::Serialize;

use super::annotations::Annotations;
use super::autogen::{self, Derived};
use super::compiler::Compiler;
use super::rule::{Action, CelRule, Subject};
use super::webhook::WebhookSource;
use crate::matcher::{Constraints, Matcher};
use crate::rule::{Body, Enforcement, Rule};
use crate::{FailurePolicy, Phase, Policy, Problem, Severity, Stage};

pub(super) const CONSTRAINTS: &str = "spec.matchConstraints";
pub(super) const CONDITIONS: &str = "spec.matchConditions";
/// The three lists of a rule multiply, and each combination costs calls to the API server.
pub(super) const MOST_NAMED_RESOURCES: usize = 256;

/// A view of one spec, as it makes one rule.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub(super) stage: Stage,
    pub(super) enforcement: Enforcement,
    pub(super) constraints: Option<&'a MatchResources>,
    pub(super) conditions: &'a [api::MatchCondition],
    pub(super) conditions_field: &'static str,
    pub(super) variables: &'a [api::Variable],
    pub(super) annotations: &'a [api::AuditAnnotation],
    pub(super) configuration: Option<&'a api::WebhookConfiguration>,
}

/// The [`Parts`] of any spec that admission calls: their types differ, but not the names of their fields.
macro_rules! parts_of {
    ($spec:expr, $stage:expr, $enforcement:expr) => {
        $crate::cel::parts::Parts {
            stage: $stage,
            enforcement: $enforcement,
            constraints: $spec.match_constraints.as_ref(),
            conditions: &$spec.match_conditions,
            conditions_field: $crate::cel::parts::CONDITIONS,
            variables: &$spec.variables,
            annotations: &$spec.audit_annotations,
            configuration: $spec.webhook_configuration.as_ref(),
        }
    };
}
pub(super) use parts_of;

/// A spec that is copied for Pod controllers. The spec as written and its copies are the policy's variants.
pub(super) trait Variant: Serialize + Sized {
    fn parts(&self) -> Parts<'_>;
    fn action(&self, compiler: &mut Compiler) -> Action;
    /// The source text of the action.
    fn expressions(&self) -> impl Iterator<Item = &str>;
    fn copy_for(&self, derived: &Derived) -> Result<Self, serde_json::Error>;

    fn matcher(&self, problems: &mut Vec<Problem>) -> Matcher {
        let parts = self.parts();
        let mut matcher = parts.matcher(problems);
        let variables = parts.variables.iter().map(|variable| variable.expression.as_str());
        if let Matcher::Constraints(constraints) = &mut matcher
            && variables.chain(self.expressions()).any(|expression| expression.contains("ephemeralContainers"))
        {
            constraints.include_ephemeral_containers();
        }
        matcher
    }
}

/// Gives a policy a rule for each variant, its webhook, and its `status.autogen`.
pub(super) fn add_variants<S: Variant>(
    policy: &mut Policy,
    spec: &S,
    choice: Option<&PodControllers>,
) -> Result<(), Problem> {
    add_variants_with_copies(policy, spec, choice).map(drop)
}

/// As [`add_variants`], and returns the copies for Pod controllers.
pub(super) fn add_variants_with_copies<S: Variant>(
    policy: &mut Policy,
    spec: &S,
    choice: Option<&PodControllers>,
) -> Result<Vec<S>, Problem> {
    let fault = |error: serde_json::Error| Problem::new(Severity::Fault, "spec.autogen", error.to_string());
    let problems = add_variant(policy, spec);
    policy.problems.extend(problems);
    let derived = autogen::derive(spec.parts().constraints, choice, &mut policy.problems);
    let copies = derived.iter().map(|derived| spec.copy_for(derived)).collect::<Result<Vec<_>, _>>().map_err(fault)?;
    for copy in &copies {
        // A copy's constraints repeat the original's problems.
        add_variant(policy, copy);
    }
    spec.parts().add_webhook(policy, derived.iter().zip(copies.iter().map(|copy| copy.parts().conditions)).collect());
    let config =
        |(derived, spec): (Derived, _)| (derived.layout.name.into(), AutogenConfig { targets: derived.targets, spec });
    let status = AutogenStatus { configs: derived.into_iter().zip(&copies).map(config).collect() };
    policy.autogen_status = serde_json::to_string(&status).map_err(fault)?.into();
    Ok(copies)
}

/// Returns the problems of its constraints.
fn add_variant(policy: &mut Policy, spec: &impl Variant) -> Vec<Problem> {
    let (parts, mut problems) = (spec.parts(), Vec::new());
    let matcher = spec.matcher(&mut problems);
    parts.add_rule(policy, matcher, |compiler| (Subject::Resource, spec.action(compiler)));
    policy.plain_variants.push(parts.constraints.is_some_and(autogen::is_plain));
    problems
}

impl Parts<'_> {
    pub(super) fn matcher(&self, problems: &mut Vec<Problem>) -> Matcher {
        if self.constraints.is_none_or(|constraints| constraints.resource_rules.is_empty()) {
            let detail = "a matchConstraints with at least one resource rule is required";
            problems.push(Problem::required(CONSTRAINTS, detail));
        }
        match (self.constraints, self.stage) {
            (Some(source), _) => Matcher::Constraints(Constraints::compile(source, CONSTRAINTS, problems)),
            (None, Stage::Mutate) => {
                Matcher::Constraints(Constraints::compile(&MatchResources::default(), CONSTRAINTS, problems))
            }
            (None, _) => Matcher::Nothing,
        }
    }

    pub(super) fn add_rule(
        &self,
        policy: &mut Policy,
        matcher: Matcher,
        compile: impl FnOnce(&mut Compiler) -> (Subject, Action),
    ) {
        self.add_rule_with(Compiler::for_policy(policy), policy, matcher, compile);
    }

    pub(super) fn add_rule_with(
        &self,
        mut compiler: Compiler,
        policy: &mut Policy,
        matcher: Matcher,
        compile: impl FnOnce(&mut Compiler) -> (Subject, Action),
    ) {
        let conditions = if matches!(self.stage, Stage::Validate | Stage::Generate) {
            let conditions = compiler.conditions(self.conditions_field, self.conditions);
            compiler.variables(self.variables);
            conditions
        } else {
            compiler.variables(self.variables);
            compiler.conditions(self.conditions_field, self.conditions)
        };
        let (subject, action) = compile(&mut compiler);
        let quote = if self.stage == Stage::Validate { '\'' } else { '"' };
        let annotations = Annotations::compile(&mut compiler, self.annotations, quote);
        let variant = policy.rules.iter().filter(|rule| rule.stage == self.stage).count();
        let needs_requester = compiler.needs_requester;
        let body = match compiler.finish() {
            Ok(variables) => {
                let needs_requester = needs_requester || variables.reads().requester;
                let rule = CelRule { variant, subject, conditions, variables, action, annotations, needs_requester };
                Body::Cel(Box::new(rule))
            }
            Err(faults) => {
                let error = format!("failed to compile policy: {}", Problem::join(&faults));
                // A further rule of a broken policy is broken in the same places.
                if !policy.rules.iter().any(|rule| matches!(rule.body, Body::Broken(_))) {
                    policy.problems.extend(faults);
                }
                Body::Broken(error.into())
            }
        };
        policy.rules.push(Rule { stage: self.stage, matcher, enforcement: self.enforcement, body });
    }

    /// Asks for what the rules so far match. `derived` holds each copy for Pod controllers, with its conditions.
    pub(super) fn add_webhook(&self, policy: &mut Policy, derived: Vec<(&Derived, &[api::MatchCondition])>) {
        let Some(constraints) = self.constraints else { return };
        let named = named_resources(constraints).take(MOST_NAMED_RESOURCES);
        policy.named_resources = named.map(|names| names.map(String::clone)).collect();
        // Reports need only the parent. The other kinds keep Kyverno's status, which names the subresource.
        if policy.kind().verifies_images() {
            for [.., resource] in &mut policy.named_resources {
                resource.truncate(resource.find('/').unwrap_or(resource.len()));
            }
            policy.named_resources.dedup();
        }
        let mutates = matches!(self.stage, Stage::Mutate | Stage::MutateExisting);
        let source = WebhookSource {
            phase: if mutates { Phase::Mutating } else { Phase::Validating },
            constraints,
            conditions: self.conditions,
            configuration: self.configuration,
            derived,
        };
        let webhook = source.build(&policy.rules, &mut policy.problems);
        policy.webhooks.extend(Some(webhook).filter(|webhook| policy.admission && !webhook.rules.is_empty()));
    }
}

/// Takes over the settings that say who calls a policy, and what becomes of an error.
pub(super) fn configure(policy: &mut Policy, evaluation: &api::Evaluation, failure: Option<api::FailurePolicy>) {
    policy.admission = evaluation.admission.as_ref().is_none_or(|switch| switch.enabled);
    policy.background = evaluation.background.as_ref().is_none_or(|switch| switch.enabled);
    if failure == Some(api::FailurePolicy::Ignore) {
        policy.failure_policy = FailurePolicy::Ignore;
    }
}

/// The warning for a `mode` that means nothing to this kind.
pub(super) fn unknown_mode(mode: &str) -> Option<Problem> {
    let cause = || format!("{mode:?} is no known mode, so it is read as Kubernetes");
    (!matches!(mode, "" | "Kubernetes")).then(|| Problem::new(Severity::Warning, "spec.evaluation.mode", cause()))
}

/// Whether a policy asks to become one of Kubernetes' own.
pub(super) fn asks_for_native(switch: Option<&api::NativePolicyGeneration>) -> bool {
    switch.is_some_and(|switch| switch.enabled == Some(true))
}

/// Each group, version and resource that the rules combine.
pub(super) fn named_resources(constraints: &MatchResources) -> impl Iterator<Item = [&String; 3]> {
    constraints.resource_rules.iter().filter(|rule| !rule.resources.is_empty()).flat_map(|rule| {
        let versions = rule.api_groups.iter().flat_map(|group| rule.api_versions.iter().map(move |one| (group, one)));
        versions.flat_map(|(group, version)| rule.resources.iter().map(move |resource| [group, version, resource]))
    })
}

/// These constraints for objects that are at rest, on which no operation is being done.
pub(super) fn for_any_operation(constraints: &MatchResources) -> MatchResources {
    let mut constraints = constraints.clone();
    for rule in constraints.resource_rules.iter_mut().chain(&mut constraints.exclude_resource_rules) {
        rule.operations = vec!["*".into()];
    }
    constraints
}
