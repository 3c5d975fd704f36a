//! Compiles a ClusterPolicy or Policy to rules.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use ephor_api::classic::{self as api, PolicySpec, RuleCount};
use ephor_formats::workload::AUTOGEN_ANNOTATION;
use ephor_jmespath::Template;
use ephor_json::Json;

use super::cel::{CelValidation, MatchConditions};
use super::conditions::Conditions;
use super::context::Context;
use super::failure_action::FailureAction;
use super::generate::Generation;
use super::images::Extractors;
use super::mutate::Mutation;
use super::pod_security::PodSecurity;
use super::rule::{Action, ClassicRule};
use super::scope::Traits;
use super::targets::Targets;
use super::validate::Validation;
use super::verify::{self, ImageRule};
use super::{autogen, checks, variables};
use crate::matcher::{Filters, Matcher};
use crate::problem::read_spec;
use crate::rule::{Body, Enforcement, Rule};
use crate::translation::Original;
use crate::{FailurePolicy, KindPattern, Nature, Policy, Problem, Severity, Stage, Upkeep};

pub(crate) fn compile(policy: &mut Policy, object: Json<'_>) -> Result<(), Problem> {
    let mut spec: PolicySpec = read_spec(object)?;
    // Tools that round-trip a policy leave empty actions behind.
    for rule in &mut spec.rules {
        rule.mutate.take_if(|mutation| *mutation == api::Mutation::default());
        rule.generate.take_if(|generation| *generation == api::Generation::default());
    }
    let namespace = policy.kind().is_namespaced().then(|| policy.identity().namespace.clone());
    policy.problems = checks::check_policy(object, &spec, namespace.as_deref());
    let webhook = spec.webhook_configuration.clone().unwrap_or_default();
    (policy.admission, policy.background) = (spec.admission, spec.background);
    policy.applies_one_rule = spec.apply_rules == Some(api::ApplyRules::One);
    if webhook.failure_policy.or(spec.failure_policy) == Some(ephor_api::cel::FailurePolicy::Ignore) {
        policy.failure_policy = FailurePolicy::Ignore;
    }
    policy.rule_count = Some(count(&spec.rules));

    let fault = |error: serde_json::Error| Problem::new(Severity::Fault, "spec.rules", error.to_string());
    let choice = object.at(&["metadata", "annotations", AUTOGEN_ANNOTATION]).and_then(Json::as_str);
    let derived = autogen::derive(&spec.rules, choice).map_err(fault)?;
    let conditions = &webhook.match_conditions;
    let gate = (!conditions.is_empty()).then(|| Arc::new(MatchConditions::compile(conditions)));
    // Old versions of Kyverno wrote their derived rules into the spec.
    let written = spec.rules.iter().enumerate().filter(|(_, rule)| derived.is_empty() || !autogen::is_derived(rule));
    for (index, source) in written.chain(derived.iter().map(|copy| (copy.source, &copy.rule))) {
        let stage = stage(source);
        add_rule(policy, &spec, index, source, stage, gate.clone());
        if stage == Stage::VerifyImages && verify::checks(&source.verify_images) {
            add_rule(policy, &spec, index, source, Stage::Validate, gate.clone());
        }
    }
    policy.webhooks = super::webhook::build(&spec, derived.iter().map(|copy| &copy.rule));
    policy.autogen_status = autogen::status(derived).map_err(fault)?.into();
    if spec.rules.iter().filter_map(|rule| rule.validate.as_ref()?.cel.as_ref()).any(|cel| cel.generate) {
        policy.original = Some(Original::Classic(Box::new(spec)));
    }
    Ok(())
}

/// `index` is the position of the written rule that `source` is, or was derived from.
fn add_rule(
    policy: &mut Policy,
    spec: &PolicySpec,
    index: usize,
    source: &api::Rule,
    stage: Stage,
    gate: Option<Arc<MatchConditions>>,
) {
    let action = match action(source, stage) {
        Ok(Some(action)) => action,
        Ok(None) => return,
        Err((field, cause)) => {
            let problem = Problem::new(Severity::Fault, format!("spec.rules[{index}].{field}"), cause);
            let error = format!("failed to compile policy: {problem}");
            if !policy.problems.contains(&problem) {
                policy.problems.push(problem);
            }
            Action::Broken(error.into())
        }
    };
    policy.upkeep.extend(upkeep(spec, source, stage));
    let validation = source.validate.as_ref().filter(|_| stage == Stage::Validate);
    let failure_action = match &action {
        Action::Images(_) => Some(FailureAction::of_images(spec, &source.verify_images)),
        _ => validation.map(|validation| FailureAction::compile(spec, validation)),
    };
    let enforcement = match &failure_action {
        Some(action) => action.at_most(),
        None => Enforcement { deny: stage == Stage::Mutate, warn: stage == Stage::Mutate && spec.emit_warning },
    };
    let mut salt = DefaultHasher::new();
    (&policy.identity().key, &source.name).hash(&mut salt);
    let property = |(key, value): (&String, &String)| (key.clone(), value.clone(), Template::text(value));
    let body = ClassicRule {
        traits: Traits {
            rule: source.name.as_str().into(),
            position: Some(index),
            wrapping: if spec.rules.get(index).is_some_and(|written| written.name == source.name) {
                0
            } else {
                autogen::wrapping(source)
            },
            salt: salt.finish(),
            reads_roles: variables::reads_roles(&serde_json::to_value(source).unwrap_or_default()),
            extractors: Extractors::compile(&source.image_extractors),
        },
        gate,
        context: Context::compile(&source.context),
        preconditions: Conditions::compile(&source.preconditions),
        properties: source.report_properties.iter().map(property).collect(),
        // Kyverno's test of the old object always breaks on preconditions, so such rules never forgive.
        allows_existing_violations: validation.is_some_and(|validation| validation.allow_existing_violations)
            && failure_action.as_ref().is_some_and(FailureAction::enforces_by_default)
            && source.preconditions.is_null(),
        failure_action,
        action,
    };
    let matcher = Matcher::Filters(Filters::compile(&source.r#match, source.exclude.as_ref()));
    policy.rules.push(Rule { stage, matcher, enforcement, body: Body::Classic(Box::new(body)) });
}

fn stage(rule: &api::Rule) -> Stage {
    match &rule.mutate {
        Some(mutation) if mutation.targets.is_empty() => Stage::Mutate,
        Some(_) => Stage::MutateExisting,
        None if rule.generate.is_some() => Stage::Generate,
        None if !rule.verify_images.is_empty() => Stage::VerifyImages,
        None => Stage::Validate,
    }
}

fn upkeep(spec: &PolicySpec, rule: &api::Rule, stage: Stage) -> Option<Upkeep> {
    let generation = rule.generate.as_ref().filter(|_| stage == Stage::Generate);
    let existing_triggers = match stage {
        Stage::Generate => generation?.generate_existing.unwrap_or(spec.generate_existing),
        Stage::MutateExisting => {
            rule.mutate.as_ref()?.mutate_existing_on_policy_update.unwrap_or(spec.mutate_existing_on_policy_update)
        }
        Stage::Mutate | Stage::VerifyImages | Stage::Validate | Stage::Delete => return None,
    };
    let kinds = generation.into_iter().flat_map(super::webhook::generated_kinds).map(|kind| KindPattern::parse(&kind));
    Some(Upkeep {
        stage,
        rule: rule.name.clone(),
        existing_triggers,
        synchronize: generation.is_some_and(|generation| generation.synchronize),
        orphan: generation.is_some_and(|generation| generation.orphan_downstream_on_policy_delete),
        server_side_apply: generation.is_some() && spec.use_server_side_apply,
        skip_background_requests: rule.skip_background_requests,
        nature: Nature::of_rule(spec, rule, kinds.collect(), variables::reads_roles(&serde_json::json!(rule))),
    })
}

/// `None` if the rule does nothing. An error names the field of the rule, and the cause.
fn action(rule: &api::Rule, stage: Stage) -> Result<Option<Action>, (&'static str, String)> {
    if let Some(source) = &rule.mutate {
        let mutation = Mutation::compile(rule, source).map_err(|cause| ("mutate", cause))?;
        return Ok(Some(match source.targets.as_slice() {
            [] => Action::Mutate(mutation),
            targets => Action::MutateExisting(Targets::compile(rule, targets, mutation)),
        }));
    }
    if let Some(source) = &rule.generate {
        return Ok(Some(Action::Generate(Generation::compile(source))));
    }
    if !rule.verify_images.is_empty() {
        return Ok(Some(Action::Images(ImageRule::compile(&rule.verify_images, stage))));
    }
    let Some(validation) = &rule.validate else { return Ok(None) };
    if let Some(manifests) = &validation.manifests {
        return Ok(Some(Action::Manifests(Box::new(manifests.clone()))));
    }
    if let Some(standard) = &validation.pod_security {
        let compiled = PodSecurity::compile(&rule.name, standard);
        return Ok(Some(Action::PodSecurity(compiled.map_err(|cause| ("validate.podSecurity.version", cause))?)));
    }
    if let Some(cel) = &validation.cel {
        return Ok(Some(Action::Cel(CelValidation::compile(rule, &validation.message, cel))));
    }
    let compiled = Validation::compile(&rule.name, validation).map_err(|cause| ("validate.foreach", cause))?;
    Ok(compiled.map(Action::Validate))
}

fn count(rules: &[api::Rule]) -> RuleCount {
    let count =
        |has: fn(&api::Rule) -> bool| rules.iter().filter(|rule| !autogen::is_derived(rule) && has(rule)).count();
    RuleCount {
        validate: count(|rule| rule.validate.is_some()),
        mutate: count(|rule| rule.mutate.is_some()),
        generate: count(|rule| rule.generate.is_some()),
        verifyimages: count(|rule| !rule.verify_images.is_empty()),
    }
}
