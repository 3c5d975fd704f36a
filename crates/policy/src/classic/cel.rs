//! CEL in a classic policy: `validate.cel` and `webhookConfiguration.matchConditions`, run as Kubernetes runs them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ephor_api::cel::MatchCondition;
use ephor_api::classic as api;
use ephor_cel::{CompileError, Dialect, Env, Evaluation, Expect, Inputs, Program, Variables};
use ephor_json::Json;
use ephor_lookup::{Collection, Lookup, Miss};

use super::scope::Run;
use crate::evaluate::{Halt, Scene};
use crate::matcher::{Selector, labels};
use crate::{Needed, Outcome, SkipReason};

const MAX_MESSAGE_BYTES: usize = 5 << 10;

#[derive(Debug)]
pub(super) struct CelValidation {
    conditions: Vec<Test>,
    variables: Variables,
    checks: Vec<Check>,
    params: Option<(api::ParamKind, api::ParamRef)>,
    passed: Box<str>,
}

#[derive(Debug)]
pub(super) struct MatchConditions(Vec<Test>, Variables);

/// An expression that gives a bool. One that does not compile fails when it is reached.
#[derive(Debug)]
struct Test(Result<Program, String>);

#[derive(Debug)]
struct Check {
    test: Test,
    message_expression: Option<Program>,
    message: Box<str>,
}

impl CelValidation {
    pub(super) fn compile(rule: &api::Rule, default_message: &str, source: &api::CelValidation) -> Self {
        let mut env = Env::new(Dialect::Native);
        for variable in &source.variables {
            // One that does not compile fails whatever reads it.
            let _reported_when_read = env.add_variable(&variable.name, &variable.expression);
        }
        let check = |source: &ephor_api::cel::Validation| {
            let message = [&source.message, default_message].into_iter().map(str::trim).find(|text| !text.is_empty());
            Check {
                test: Test::compile(&env, &source.expression),
                message_expression: env.compile(&source.message_expression, Expect::String).ok(),
                message: message
                    .map_or_else(|| format!("failed expression: {}", source.expression.trim()).into(), Box::from),
            }
        };
        CelValidation {
            conditions: Test::compile_all(&env, &rule.cel_preconditions),
            checks: source.expressions.iter().map(check).collect(),
            variables: env.into_variables(),
            params: source.param_kind.clone().zip(source.param_ref.clone()),
            passed: format!("Validation rule '{}' passed.", rule.name).into(),
        }
    }

    pub(super) fn needs_requester(&self) -> bool {
        let mut tests = self.checks.iter().flat_map(|check| &check.test.0);
        any_needs_requester(&self.conditions)
            || self.variables.reads().requester
            || tests.any(|program| program.reads().requester)
    }

    /// Each expression that does not compile: its list in the rule, its position, and the cause.
    pub(super) fn faults(&self) -> impl Iterator<Item = (&'static str, usize, &str)> {
        let checks = faults(self.checks.iter().map(|check| &check.test));
        let checks = checks.map(|(index, cause)| ("validate.cel.expressions", index, cause));
        faults(&self.conditions).map(|(index, cause)| ("celPreconditions", index, cause)).chain(checks)
    }

    /// Runs once for each parameter; the first that does not pass decides.
    pub(super) fn run<'p>(&'p self, run: &Run<'_>) -> Result<(Outcome, Cow<'p, str>), Needed> {
        let params = match &self.params {
            None => Ok(Cow::from(&[Json::Null][..])),
            Some((kind, reference)) => Halt::split(collect_params(kind, reference, run))?.map(Cow::from),
        };
        let params = match params {
            Ok(params) => params,
            Err(cause) => return Ok((Outcome::Error, format!("error in parameterized resource: {cause}").into())),
        };
        for &params in params.iter() {
            match Halt::split(self.run_with(params, run.scene))? {
                Ok(None) => {}
                Ok(Some(finding)) => return Ok(finding),
                // An expression that breaks is a violation, whatever the failure policy.
                Err(cause) => return Ok((Outcome::Fail, cause.into())),
            }
        }
        Ok((Outcome::Pass, Cow::from(&*self.passed)))
    }

    fn run_with<'p>(&'p self, params: Json<'_>, scene: Scene<'_>) -> Result<Option<(Outcome, Cow<'p, str>)>, Halt> {
        let inputs = Inputs { params, ..inputs(scene) };
        let start = |inputs| Evaluation::new(scene.arena, scene.answers, &self.variables, inputs);
        if !self.conditions.is_empty() && !all_hold(&self.conditions, &mut start(inputs))? {
            return Ok(Some((Outcome::Skip(SkipReason::Conditions), "cel preconditions not met".into())));
        }
        let namespace = if scene.request.resource.is_namespace() { "" } else { scene.request.namespace };
        let mut evaluation = start(Inputs { namespace, ..inputs });
        for check in &self.checks {
            if !check.test.holds(&mut evaluation)? {
                return Ok(Some((Outcome::Fail, check.message(&mut evaluation)?)));
            }
        }
        Ok(None)
    }
}

impl MatchConditions {
    pub(super) fn compile(conditions: &[MatchCondition]) -> Self {
        MatchConditions(Test::compile_all(&Env::new(Dialect::Webhook), conditions), Variables::default())
    }

    pub(super) fn need_requester(&self) -> bool {
        any_needs_requester(&self.0)
    }

    pub(super) fn faults(&self) -> impl Iterator<Item = (usize, &str)> {
        faults(&self.0)
    }

    pub(super) fn hold(&self, scene: Scene<'_>) -> Result<bool, Halt> {
        let inputs = inputs(Scene { request: scene.original, ..scene });
        all_hold(&self.0, &mut Evaluation::new(scene.arena, scene.answers, &self.1, inputs))
    }
}

fn faults<'t>(tests: impl IntoIterator<Item = &'t Test>) -> impl Iterator<Item = (usize, &'t str)> {
    tests.into_iter().enumerate().filter_map(|(index, test)| Some((index, test.0.as_ref().err()?.as_str())))
}

fn inputs(scene: Scene<'_>) -> Inputs<'_> {
    let (request, mut review) = (scene.request, scene.request.review);
    if let Some(user_info) = request.given.requester.get("userInfo") {
        review = request.review_with(scene.arena, "userInfo", user_info);
    }
    Inputs { object: request.object, old_object: request.old_object, request: review, ..Inputs::default() }
}

fn any_needs_requester(conditions: &[Test]) -> bool {
    conditions.iter().flat_map(|test| &test.0).any(crate::scans::condition_needs_requester)
}

fn all_hold<'a>(tests: &'a [Test], evaluation: &mut Evaluation<'a>) -> Result<bool, Halt> {
    crate::cel::all_hold(tests.iter().map(|test| test.holds(evaluation)))
}

impl Test {
    fn compile(env: &Env, source: &str) -> Self {
        let explain = |error: CompileError| match error.found_type() {
            Some(found) => format!("compilation error: must evaluate to bool but got {found}"),
            None => format!("compilation error: compilation failed: {error}"),
        };
        Test(env.compile(source, Expect::Bool).map_err(explain))
    }

    fn compile_all(env: &Env, conditions: &[MatchCondition]) -> Vec<Self> {
        conditions.iter().map(|condition| Test::compile(env, &condition.expression)).collect()
    }

    fn holds<'a>(&'a self, evaluation: &mut Evaluation<'a>) -> Result<bool, Halt> {
        let program = self.0.as_ref().map_err(|error| Halt::Failed(error.clone()))?;
        let explain = |stop| Halt::from(stop).within(format!("expression '{}' resulted in error", program.source()));
        evaluation.bool(program).map_err(explain)
    }
}

impl Check {
    fn message<'p: 'a, 'a>(&'p self, evaluation: &mut Evaluation<'a>) -> Result<Cow<'p, str>, Needed> {
        let computed = self.message_expression.as_ref().map(|program| evaluation.json(program).map_err(Halt::from));
        let computed = computed.map(Halt::split).transpose()?.and_then(|value| Some(value.ok()?.as_str()?.trim()));
        let usable = computed.filter(|text| (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n'));
        Ok(usable.map_or(Cow::from(&*self.message), |text| text.to_owned().into()))
    }
}

fn collect_params<'a>(kind: &api::ParamKind, reference: &api::ParamRef, run: &Run<'a>) -> Result<Vec<Json<'a>>, Halt> {
    let failed = |cause: &str| Err(Halt::Failed(cause.into()));
    let ask = |lookup| {
        run.scene.answers.get(lookup).map_err(|miss| match miss {
            Miss::Needed(lookup) => Needed(lookup).into(),
            Miss::Failed(failure) => Halt::Failed(failure.to_string()),
        })
    };
    let served = ask(Lookup::Resource { api_version: kind.api_version.clone(), kind: kind.kind.clone() })?;
    let (resource, request) = (served.text_at(&["resource"]), run.scene.request);
    let namespace = match (served.get("namespaced") == Some(Json::Bool(true)), reference.namespace.as_str()) {
        (true, "") if request.namespace.is_empty() || request.resource.is_namespace() => {
            return failed("can't use namespaced paramRef to match cluster-scoped resources");
        }
        (true, "") => request.namespace,
        (true, namespace) | (false, namespace @ "") => namespace,
        (false, _) => return failed("paramRef.namespace must not be provided for a cluster-scoped `paramKind`"),
    };
    if let Some(own) = run.confinement().filter(|own| *own != namespace) {
        return failed(&format!("a namespaced policy can read parameters only in its own namespace {own}"));
    }
    let collection =
        Collection { api_version: kind.api_version.clone(), resource: resource.into(), namespace: namespace.into() };
    let found = match (reference.name.as_str(), &reference.selector) {
        ("", None) => Vec::new(),
        ("", Some(source)) => {
            let selector = Selector::compile(source).map_err(Halt::Failed)?;
            let wanted: BTreeMap<_, _> = source.match_labels.clone().unwrap_or_default();
            let items = ask(Lookup::List { collection, labels: wanted })?.get("items").and_then(Json::as_array);
            items.unwrap_or_default().iter().copied().filter(|&item| selector.matches(labels(item))).collect()
        }
        (name, _) => match ask(Lookup::Get { collection, name: name.into() })? {
            Json::Null => return failed(&format!("{resource} {name:?} not found")),
            object => vec![object],
        },
    };
    if found.is_empty() && reference.parameter_not_found_action == "Deny" {
        failed("no params found")
    } else {
        Ok(found)
    }
}
