//! ValidatingPolicy and NamespacedValidatingPolicy.

use ephor_api::cel::{self as api, AutogenConfig, AutogenStatus, ValidatingPolicySpec, ValidationAction};
use ephor_json::Json;

use super::autogen::{self, Derived};
use super::compiler::Compiler;
use super::rule::{Action, CelRule, Subject};
use super::validation::Validation;
use super::webhook::WebhookSource;
use crate::matcher::{Constraints, Matcher};
use crate::problem::read_spec;
use crate::rule::{Body, Enforcement, Rule};
use crate::{FailurePolicy, Phase, Policy, Problem, Severity, Stage};

const CONSTRAINTS: &str = "spec.matchConstraints";
/// The three lists of a rule multiply, and each combination costs calls to the API server.
const MOST_NAMED_RESOURCES: usize = 256;

pub(crate) fn compile_validating(policy: &mut Policy, object: Json<'_>) -> Result<(), Problem> {
    let spec: ValidatingPolicySpec = read_spec(object)?;
    let evaluation = spec.evaluation.clone().unwrap_or_default();
    policy.admission = evaluation.admission.unwrap_or_default().enabled;
    policy.background = evaluation.background.unwrap_or_default().enabled;
    if spec.failure_policy == Some(api::FailurePolicy::Ignore) {
        policy.failure_policy = FailurePolicy::Ignore;
    }
    match evaluation.mode.as_str() {
        "JSON" => {
            add_rule(policy, &spec, Matcher::Payload, Subject::Payload);
            return Ok(());
        }
        mode @ ("Envoy" | "HTTP") => {
            let cause = format!("mode {mode} is not built yet in this version of Ephor");
            return Err(Problem::new(Severity::Fault, "spec.evaluation.mode", cause));
        }
        "" | "Kubernetes" => {}
        mode => {
            let cause = format!("{mode:?} is no known mode, so it is read as Kubernetes");
            policy.problems.push(Problem::new(Severity::Warning, "spec.evaluation.mode", cause));
        }
    }
    compile_for_resources(policy, &spec)
}

fn compile_for_resources(policy: &mut Policy, spec: &ValidatingPolicySpec) -> Result<(), Problem> {
    let (constraints, autogen) = (spec.match_constraints.as_ref(), spec.autogen.clone().unwrap_or_default());
    if constraints.is_none_or(|constraints| constraints.resource_rules.is_empty()) {
        policy
            .problems
            .push(Problem::required(CONSTRAINTS, "a matchConstraints with at least one resource rule is required"));
    }
    if autogen.validating_admission_policy.is_some_and(|native| native.enabled == Some(true)) {
        let cause = "generating one is not built yet in this version of Ephor, so the webhook enforces this policy";
        policy.problems.push(Problem::new(Severity::Warning, "spec.autogen.validatingAdmissionPolicy", cause));
    }

    let matcher = matcher(spec, &mut policy.problems);
    add_rule(policy, spec, matcher, Subject::Resource);
    let derived = autogen::derive(constraints, autogen.pod_controllers.as_ref(), &mut policy.problems);
    let copies = derived.iter().map(|derived| copy_for(spec, derived)).collect::<Result<Vec<_>, _>>()?;
    for copy in &copies {
        // A copy's constraints repeat the original's problems.
        add_rule(policy, copy, self::matcher(copy, &mut Vec::new()), Subject::Resource);
    }

    if let Some(constraints) = constraints {
        policy.named_resources = named_resources(constraints);
        let source = WebhookSource {
            phase: Phase::Validating,
            constraints,
            conditions: &spec.match_conditions,
            configuration: spec.webhook_configuration.as_ref(),
            derived: derived.iter().zip(copies.iter().map(|copy| copy.match_conditions.as_slice())).collect(),
        };
        let webhook = source.build(&policy.rules, &mut policy.problems);
        policy.webhooks.extend(Some(webhook).filter(|webhook| policy.admission && !webhook.rules.is_empty()));
    }
    let config =
        |(derived, spec): (Derived, _)| (derived.layout.name.into(), AutogenConfig { targets: derived.targets, spec });
    let status = AutogenStatus { configs: derived.into_iter().zip(copies).map(config).collect() };
    policy.autogen_status = serde_json::to_string(&status).map_err(autogen_fault)?.into();
    Ok(())
}

fn named_resources(constraints: &api::MatchResources) -> Vec<[String; 3]> {
    let mut named = Vec::new();
    for rule in &constraints.resource_rules {
        for group in &rule.api_groups {
            for version in &rule.api_versions {
                let room = MOST_NAMED_RESOURCES - named.len();
                named.extend(
                    rule.resources.iter().take(room).map(|resource| [group, version, resource].map(String::clone)),
                );
            }
        }
    }
    named
}

fn matcher(spec: &ValidatingPolicySpec, problems: &mut Vec<Problem>) -> Matcher {
    let Some(source) = &spec.match_constraints else { return Matcher::Nothing };
    let mut constraints = Constraints::compile(source, CONSTRAINTS, problems);
    let (variables, checks) = (spec.variables.iter(), spec.validations.iter());
    let mut expressions = variables.map(|variable| &variable.expression).chain(checks.map(|check| &check.expression));
    if expressions.any(|expression| expression.contains("ephemeralContainers")) {
        constraints.include_ephemeral_containers();
    }
    Matcher::Constraints(constraints)
}

fn add_rule(policy: &mut Policy, spec: &ValidatingPolicySpec, matcher: Matcher, subject: Subject) {
    let mut compiler = Compiler::for_policy(policy);
    let conditions = compiler.conditions("spec.matchConditions", &spec.match_conditions);
    compiler.variables(&spec.variables);
    let action = Action::Validate(Validation::compile(&mut compiler, &spec.validations, &spec.audit_annotations));
    let body = match compiler.finish() {
        Ok(variables) => Body::Cel(Box::new(CelRule { subject, conditions, variables, action })),
        Err(faults) => {
            let error = format!("failed to compile policy: {}", Problem::join(&faults));
            // A copy of a broken policy is broken in the same places.
            if policy.problems.iter().all(|problem| problem.severity < Severity::Fault) {
                policy.problems.extend(faults);
            }
            Body::Broken(error.into())
        }
    };
    let actions = &spec.validation_actions;
    let enforcement = Enforcement {
        deny: actions.is_empty() || actions.contains(&ValidationAction::Deny),
        warn: actions.contains(&ValidationAction::Warn),
    };
    policy.rules.push(Rule { stage: Stage::Validate, matcher, enforcement, body });
}

fn copy_for(spec: &ValidatingPolicySpec, derived: &Derived) -> Result<ValidatingPolicySpec, Problem> {
    let text = serde_json::to_string(spec).map_err(autogen_fault)?;
    let copy = serde_json::from_str(&derived.layout.rewrite(&text)).map_err(autogen_fault)?;
    Ok(ValidatingPolicySpec { match_constraints: Some(derived.constraints.clone()), ..copy })
}

fn autogen_fault(error: serde_json::Error) -> Problem {
    Problem::new(Severity::Fault, "spec.autogen", error.to_string())
}
