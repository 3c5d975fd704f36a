//! Kubernetes' own ValidatingAdmissionPolicy and MutatingAdmissionPolicy, with their bindings.
//!
//! The API server enforces these. They are evaluated here for reports, and to be tried and tested without one.

use ephor_api::cel::{self as api, MatchResources, ValidationAction};
use ephor_api::classic::{ParamKind, ParamRef};
use ephor_cel::{Dialect, Env, Evaluation, Variables};
use ephor_json::Json;
use serde::Deserialize;

use super::compiler::Compiler;
use super::mutation::{Mutations, malformed};
use super::params::Params;
use super::parts::{self, CONSTRAINTS};
use super::rule::Subject;
use super::validator::{self, Finding, Tests, Validator};
use crate::evaluate::{Halt, Output, Scene};
use crate::matcher::{Constraints, Matcher};
use crate::problem::read_spec;
use crate::rule::{Body, Enforcement, Rule};
use crate::{FailurePolicy, Needed, Origin, Outcome, Policy, PolicyKind, Problem, RuleResult, SkipReason, Stage};

/// The fields of both kinds that bear on a result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    match_constraints: Option<MatchResources>,
    match_conditions: Option<Vec<api::MatchCondition>>,
    variables: Option<Vec<api::Variable>>,
    validations: Option<Vec<api::Validation>>,
    mutations: Option<Vec<api::Mutation>>,
    param_kind: Option<ParamKind>,
    failure_policy: Option<api::FailurePolicy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BindingSpec {
    match_resources: Option<MatchResources>,
    param_ref: Option<ParamRef>,
    validation_actions: Option<Vec<ValidationAction>>,
}

#[derive(Debug)]
pub(crate) struct NativeRule {
    /// A policy that has none is tried as if one bound it to everything.
    bindings: Vec<Binding>,
    /// Kyverno hands all that a selector finds over as one List, and some policies are written for that.
    reads_a_list: bool,
    action: Action,
}

#[derive(Debug)]
struct Binding {
    /// Empty for the one that a policy without bindings is given.
    name: String,
    scope: Constraints,
    params: Option<Params>,
}

#[derive(Debug)]
enum Action {
    Validate(Validator),
    Mutate { conditions: Tests, variables: Variables, mutations: Mutations },
}

pub(crate) fn compile_native(policy: &mut Policy, object: Json<'_>, bindings: &[Json<'_>]) -> Result<(), Problem> {
    let spec: Spec = read_spec(object)?;
    parts::configure(policy, &api::Evaluation::default(), spec.failure_policy);
    let mut sources = bindings.iter().map(|binding| read_spec(*binding)).collect::<Result<Vec<BindingSpec>, _>>()?;
    let mut constraints = spec.match_constraints.clone().unwrap_or_default();
    if sources.is_empty() {
        sources.push(BindingSpec::default());
    } else {
        // Every request is a CREATE, and Kyverno tries a bound policy whatever its operations.
        constraints = parts::for_any_operation(&constraints);
    }
    let (stage, action) = match policy.kind() {
        PolicyKind::MutatingAdmissionPolicy => (Stage::Mutate, mutating(&spec, &mut policy.problems)),
        _ => (Stage::Validate, Some(validating(&spec))),
    };
    let denies = |source: &BindingSpec| {
        source.validation_actions.as_ref().is_none_or(|actions| actions.contains(&ValidationAction::Deny))
    };
    let enforcement = Enforcement { deny: sources.iter().any(denies), warn: false };
    let matcher = Matcher::Constraints(Constraints::compile(&constraints, CONSTRAINTS, &mut policy.problems));
    let bind = |(index, BindingSpec { match_resources, param_ref, .. }): (usize, _)| Binding {
        name: bindings.get(index).map_or("", |binding| binding.text_at(&["metadata", "name"])).into(),
        scope: Constraints::compile(&match_resources.unwrap_or_default(), "spec.matchResources", &mut policy.problems),
        params: Params::new(spec.param_kind.as_ref(), param_ref.as_ref()),
    };
    let bindings = sources.into_iter().enumerate().map(bind).collect();
    let reads_a_list = object.get("spec").unwrap_or_default().to_string().contains("params.items");
    let body = action.map(|action| Body::Native(Box::new(NativeRule { bindings, reads_a_list, action })));
    policy.rules.extend(body.map(|body| Rule { stage, matcher, enforcement, body }));
    Ok(())
}

fn listed<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

fn validating(spec: &Spec) -> Action {
    let (conditions, variables) = (listed(&spec.match_conditions), listed(&spec.variables));
    Action::Validate(Validator::compile(conditions, variables, listed(&spec.validations), ""))
}

fn mutating(spec: &Spec, problems: &mut Vec<Problem>) -> Option<Action> {
    let mut compiler = Compiler::new(Env::new(Dialect::NativeMutating));
    let conditions = Tests::compile(compiler.env(), listed(&spec.match_conditions));
    compiler.variables(listed(&spec.variables));
    malformed(listed(&spec.mutations)).for_each(|problem| compiler.fault(problem));
    let mutations = Mutations::compile(&mut compiler, listed(&spec.mutations), false).without_schema();
    let variables = compiler.finish().map_err(|faults| problems.extend(faults)).ok()?;
    Some(Action::Mutate { conditions, variables, mutations })
}

impl NativeRule {
    pub(crate) fn needs_requester(&self) -> bool {
        match &self.action {
            Action::Validate(validator) => validator.needs_requester(),
            Action::Mutate { conditions, variables, .. } => conditions.need_requester() || variables.reads().requester,
        }
    }

    /// Gives one result if any binding matches. As in an API server, every binding and parameter has to pass.
    pub(crate) fn run<'p: 'a, 'a>(
        &'p self,
        policy: &'p Policy,
        mut scene: Scene<'a>,
        output: &mut Output<'_, 'p, 'a>,
    ) -> Result<(), Needed> {
        let mut verdict: Option<RuleResult<'p>> = None;
        for binding in &self.bindings {
            let mut result = match Halt::split(self.judge(binding, policy, &mut scene, &mut output.patched))? {
                Ok(None) => continue,
                Ok(Some(result)) => result,
                Err(cause) => {
                    output.patched = None;
                    RuleResult::new(&policy.identity().name, Outcome::Error, cause)
                }
            };
            let property = if let Action::Mutate { .. } = self.action { "mapBinding" } else { "binding" };
            result.properties.extend((!binding.name.is_empty()).then(|| (property, binding.name.clone())));
            let outcome = result.outcome;
            if verdict.is_none() || !matches!(outcome, Outcome::Skip(_)) {
                verdict = Some(result);
            }
            if matches!(outcome, Outcome::Fail | Outcome::Error) {
                break;
            }
        }
        output.results.extend(verdict);
        Ok(())
    }

    fn judge<'p: 'a, 'a>(
        &'p self,
        binding: &Binding,
        policy: &'p Policy,
        scene: &mut Scene<'a>,
        patched: &mut Option<Json<'a>>,
    ) -> Result<Option<RuleResult<'p>>, Halt> {
        if !binding.scope.matches(*scene)? {
            return Ok(None);
        }
        let rule = policy.identity().name.as_str();
        let all = self.params(binding, *scene).map_err(|halt| halt.within("error in parameterized resource"))?;
        let mut has_passed = all.is_empty();
        for params in all {
            match self.action.run(policy, params, *scene, patched)? {
                Finding::Valid => has_passed = true,
                Finding::Violation(message) => return Ok(Some(RuleResult::new(rule, Outcome::Fail, message))),
                Finding::CutShort(cause) => return Err(Halt::Failed(cause)),
                Finding::BrokenConditions(cause) if policy.failure_policy() == FailurePolicy::Fail => {
                    return Err(Halt::Failed(cause));
                }
                Finding::Unmatched | Finding::BrokenConditions(_) => {}
            }
            if let Some(object) = *patched {
                scene.request = scene.arena.alloc(scene.request.with_object(scene.arena, object));
            }
        }
        let passed = if let Action::Mutate { .. } = self.action { "mutation is successfully applied" } else { "" };
        Ok(Some(match has_passed {
            true => RuleResult::new(rule, Outcome::Pass, passed),
            false => RuleResult::new(rule, Outcome::Skip(SkipReason::Conditions), "match conditions aren't met"),
        }))
    }

    /// The value of `params` for each run. Without any, there is one run with null.
    ///
    /// A scan says what the API server would, which runs a policy once for each parameter that there is.
    fn params<'a>(&self, binding: &Binding, scene: Scene<'a>) -> Result<Vec<Json<'a>>, Halt> {
        let Some(params) = &binding.params else { return Ok(vec![Json::Null]) };
        Ok(match params.find(scene, None, false)? {
            found if scene.request.origin == Origin::Scan => found,
            found if self.reads_a_list && params.has_selector() => {
                vec![Json::object(scene.arena, [("items", Json::array(scene.arena, found))])]
            }
            found if found.is_empty() => vec![Json::Null],
            found => found,
        })
    }
}

impl Action {
    fn run<'p: 'a, 'a>(
        &'p self,
        policy: &Policy,
        params: Json<'a>,
        scene: Scene<'a>,
        patched: &mut Option<Json<'a>>,
    ) -> Result<Finding<'p>, Halt> {
        let (conditions, variables, mutations) = match self {
            Action::Validate(validator) => return validator.run(params, scene),
            Action::Mutate { conditions, variables, mutations } => (conditions, variables, mutations),
        };
        if let Some(finding) = conditions.obstacle(variables, params, scene)? {
            return Ok(finding);
        }
        let mut evaluation = Evaluation::new(scene.arena, scene.answers, variables, validator::inputs(params, scene));
        let changed = mutations.run(&Subject::Resource, policy.identity(), &mut evaluation, scene)?;
        if changed.is_some() && scene.request.origin == Origin::Scan {
            return Ok(Finding::Violation("mutation is not applied".into()));
        }
        *patched = changed.or(*patched);
        Ok(Finding::Valid)
    }
}
