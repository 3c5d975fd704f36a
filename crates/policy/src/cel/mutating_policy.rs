//! MutatingPolicy and NamespacedMutatingPolicy.

use ephor_api::cel::{MutatingPolicySpec, TargetMatchResources};
use ephor_json::Json;

use super::autogen::Derived;
use super::compiler::Compiler;
use super::mutation::{Mutations, malformed};
use super::parts::parts_of;
use super::parts::{self, CONDITIONS, Parts, Variant};
use super::rule::{Action, Subject};
use super::targets::{TARGET_CONSTRAINTS, Targets};
use crate::problem::read_spec;
use crate::rule::Enforcement;
use crate::translation::Original;
use crate::{Nature, Policy, Problem, Severity, Stage, Upkeep};

const TARGET_CONDITIONS: &str = "spec.targetMatchConditions";

pub(crate) fn compile_mutating(policy: &mut Policy, object: Json<'_>) -> Result<(), Problem> {
    let spec: MutatingPolicySpec = read_spec(object)?;
    let (settings, autogen) = (spec.evaluation.clone().unwrap_or_default(), spec.autogen.clone().unwrap_or_default());
    parts::configure(policy, &settings.evaluation, spec.failure_policy);
    policy.problems.extend(parts::unknown_mode(&settings.evaluation.mode));
    policy.problems.extend(malformed(&spec.mutations));
    if parts::asks_for_native(autogen.mutating_admission_policy.as_ref()) {
        policy.original = Some(Original::Mutating(Box::new(spec.clone())));
        policy.problems.extend(conditions_with_variables(&spec));
    }

    policy.skips_background_requests = settings.skip_background_requests;
    let existing = settings.mutate_existing.is_some_and(|switch| switch.enabled);
    let named = |targets: &&TargetMatchResources| {
        !targets.expression.is_empty() || !targets.resources.resource_rules.is_empty()
    };
    let targets = spec.target_match_constraints.as_ref().filter(named);
    if targets.is_none() {
        parts::add_variants(policy, &spec, autogen.pod_controllers.as_ref())?;
    }
    if existing {
        add_existing(policy, &spec, targets);
        policy.upkeep.push(Upkeep {
            stage: Stage::MutateExisting,
            rule: String::new(),
            existing_triggers: true,
            synchronize: false,
            orphan: false,
            server_side_apply: false,
            skip_background_requests: settings.skip_background_requests,
            nature: Nature {
                // Its constraints alone decide.
                on_delete: true,
                targets_its_triggers: targets.is_none(),
                computes_targets: targets.is_some_and(|targets| !targets.expression.is_empty()),
                ..Nature::of_spec(&spec, spec.match_constraints.as_ref())
            },
        });
    } else {
        policy.problems.extend(idle_fields(&spec, policy.admission));
    }

    match spec.reinvocation_policy.as_str() {
        "" | "Never" => {}
        "IfNeeded" => policy.webhooks.iter_mut().for_each(|webhook| {
            webhook.reinvoked = true;
            webhook.fine_grained = true;
        }),
        other => policy.problems.push(Problem::unsupported("spec.reinvocationPolicy", other, &["IfNeeded", "Never"])),
    }
    Ok(())
}

/// The rule that changes other objects when a trigger matches. Without `targets`, those are the trigger's like.
fn add_existing(policy: &mut Policy, spec: &MutatingPolicySpec, targets: Option<&TargetMatchResources>) {
    let trigger = spec.parts();
    let parts = Parts {
        stage: Stage::MutateExisting,
        enforcement: Enforcement::default(),
        conditions: &spec.target_match_conditions,
        conditions_field: TARGET_CONDITIONS,
        ..trigger
    };
    let (namespace, mut problems) = (policy.identity().namespace.clone(), Vec::new());
    let matcher = parts.matcher(&mut problems);
    parts.add_rule(policy, matcher, |compiler| {
        let targets = Targets::compile(compiler, trigger, targets, namespace, &mut problems);
        (Subject::Targets(Box::new(targets)), spec.action(compiler))
    });
    // The inline rule has the same constraints, and has reported on them.
    problems.retain(|problem| !policy.problems.contains(problem));
    policy.problems.extend(problems);
    if targets.is_some() {
        trigger.add_webhook(policy, Vec::new());
    }
}

/// What does nothing unless `mutateExisting` is on.
fn idle_fields(spec: &MutatingPolicySpec, admission: bool) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !admission {
        let cause = "Forbidden: at least one of admission and mutateExisting must be enabled";
        problems.push(Problem::new(Severity::Refusal, "spec.evaluation", cause));
    }
    let fields = [
        (TARGET_CONSTRAINTS, spec.target_match_constraints.is_some()),
        (TARGET_CONDITIONS, !spec.target_match_conditions.is_empty()),
    ];
    let cause = "no target is changed unless spec.evaluation.mutateExisting.enabled is true";
    let set = fields.into_iter().filter(|(_, set)| *set);
    problems.extend(set.map(|(field, _)| Problem::new(Severity::Warning, field, cause)));
    problems
}

fn conditions_with_variables(spec: &MutatingPolicySpec) -> impl Iterator<Item = Problem> {
    let conditions = spec.match_conditions.iter().enumerate();
    conditions.filter(|(_, condition)| condition.expression.contains("variables.")).map(|(index, condition)| {
        let detail = "the conditions of a MutatingAdmissionPolicy cannot read variables";
        Problem::invalid(Severity::Refusal, format!("{CONDITIONS}[{index}].expression"), &condition.expression, detail)
    })
}

impl Variant for MutatingPolicySpec {
    fn parts(&self) -> Parts<'_> {
        parts_of!(self, Stage::Mutate, Enforcement { deny: true, warn: false })
    }

    fn action(&self, compiler: &mut Compiler) -> Action {
        let server_side = self.evaluation.as_ref().is_some_and(|settings| settings.use_server_side_apply);
        Action::Mutate(Mutations::compile(compiler, &self.mutations, server_side))
    }

    fn expressions(&self) -> impl Iterator<Item = &str> {
        let patches = self.mutations.iter().flat_map(|mutation| [&mutation.apply_configuration, &mutation.json_patch]);
        patches.flatten().map(|patch| patch.expression.as_str())
    }

    /// Kyverno leaves variables, JSON patches and annotations as they are, and policies are written for that.
    fn copy_for(&self, derived: &Derived) -> Result<Self, serde_json::Error> {
        let mut copy = MutatingPolicySpec { match_constraints: Some(derived.constraints.clone()), ..self.clone() };
        for condition in &mut copy.match_conditions {
            condition.expression = derived.layout.rewrite_words(&condition.expression);
        }
        for patch in copy.mutations.iter_mut().filter_map(|mutation| mutation.apply_configuration.as_mut()) {
            patch.expression = derived.layout.nest(&patch.expression);
        }
        Ok(copy)
    }
}
