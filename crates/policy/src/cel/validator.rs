//! Conditions and validations as Kubernetes runs them: in a ValidatingAdmissionPolicy, and in a classic `validate.cel`.

use std::borrow::Cow;

use ephor_api::cel::{MatchCondition, Validation, Variable};
use ephor_cel::{CompileError, Dialect, Env, Evaluation, Expect, Inputs, Program, Variables};
use ephor_json::Json;

use super::conditions::all_hold;
use crate::Needed;
use crate::evaluate::{Halt, Scene};
use crate::scans::condition_needs_requester;

const MAX_MESSAGE_BYTES: usize = 5 << 10;

#[derive(Debug)]
pub(crate) struct Validator {
    conditions: Tests,
    variables: Variables,
    checks: Vec<Check>,
    checks_field: &'static str,
}

pub(crate) enum Finding<'p> {
    Valid,
    /// A condition is false.
    Unmatched,
    BrokenConditions(String),
    /// A lookup failed, or a limit was reached.
    CutShort(String),
    Violation(Cow<'p, str>),
}

/// Conditions that must all hold.
#[derive(Debug)]
pub(crate) struct Tests {
    tests: Vec<Test>,
    field: &'static str,
}

/// An expression that gives a bool. One that does not compile fails when it is reached.
#[derive(Debug)]
struct Test(Result<Program, String>);

#[derive(Debug)]
struct Check {
    test: Test,
    message_expression: Option<Program>,
    message: Box<str>,
}

impl Validator {
    pub(crate) fn compile(
        conditions: &[MatchCondition],
        variables: &[Variable],
        validations: &[Validation],
        default_message: &str,
    ) -> Self {
        let mut env = Env::new(Dialect::Native);
        for variable in variables {
            // One that does not compile fails whatever reads it.
            let _reported_when_read = env.add_variable(&variable.name, &variable.expression);
        }
        let check = |source: &Validation| {
            let message = [&source.message, default_message].into_iter().map(str::trim).find(|text| !text.is_empty());
            Check {
                test: Test::compile(&env, &source.expression),
                message_expression: env.compile(&source.message_expression, Expect::String).ok(),
                message: message
                    .map_or_else(|| format!("failed expression: {}", source.expression.trim()).into(), Box::from),
            }
        };
        Validator {
            conditions: Tests::compile(&env, conditions),
            checks: validations.iter().map(check).collect(),
            checks_field: "validations",
            variables: env.into_variables(),
        }
    }

    /// For a policy that does not call its lists what Kubernetes does.
    pub(crate) fn written_at(self, conditions: &'static str, checks_field: &'static str) -> Self {
        Validator { conditions: self.conditions.written_at(conditions), checks_field, ..self }
    }

    pub(crate) fn needs_requester(&self) -> bool {
        let mut tests = self.checks.iter().flat_map(|check| &check.test.0);
        self.conditions.need_requester()
            || self.variables.reads().requester
            || tests.any(|program| program.reads().requester)
    }

    pub(crate) fn conditions(&self) -> &Tests {
        &self.conditions
    }

    /// The position and the cause of each validation that does not compile.
    pub(crate) fn faults(&self) -> impl Iterator<Item = (usize, &str)> {
        faults(self.checks.iter().map(|check| &check.test))
    }

    /// The first validation that is false or in error decides.
    pub(crate) fn run<'p>(&'p self, params: Json<'_>, scene: Scene<'_>) -> Result<Finding<'p>, Halt> {
        if let Some(finding) = self.conditions.obstacle(&self.variables, params, scene)? {
            return Ok(finding);
        }
        let mut evaluation = Evaluation::new(scene.arena, scene.answers, &self.variables, inputs(params, scene));
        let trace = scene.trace();
        let _checks = trace.enter(self.checks_field);
        for (index, check) in self.checks.iter().enumerate() {
            match trace.test(format_args!("[{index}].expression"), || check.test.holds(&mut evaluation)) {
                Ok(true) => {}
                Ok(false) => {
                    trace.keep(false);
                    return Ok(Finding::Violation(check.message(&mut evaluation)?));
                }
                Err(Halt::Failed(cause)) if evaluation.was_cut_short() => return Ok(Finding::CutShort(cause)),
                Err(halt) => return Err(halt),
            }
        }
        Ok(Finding::Valid)
    }
}

fn faults<'t>(tests: impl IntoIterator<Item = &'t Test>) -> impl Iterator<Item = (usize, &'t str)> {
    tests.into_iter().enumerate().filter_map(|(index, test)| Some((index, test.0.as_ref().err()?.as_str())))
}

pub(super) fn inputs<'a>(params: Json<'a>, scene: Scene<'a>) -> Inputs<'a> {
    let (request, mut review) = (scene.request, scene.request.review);
    if let Some(user_info) = request.given.requester.get("userInfo") {
        review = request.review_with(scene.arena, "userInfo", user_info);
    }
    let namespace = if request.resource.is_namespace() { "" } else { request.namespace };
    let (object, old_object) = (request.object, request.old_object);
    Inputs { object, old_object, request: review, namespace, params, ..Inputs::default() }
}

impl Tests {
    pub(crate) fn compile(env: &Env, conditions: &[MatchCondition]) -> Self {
        let tests = conditions.iter().map(|condition| Test::compile(env, &condition.expression)).collect();
        Tests { tests, field: "matchConditions" }
    }

    pub(crate) fn written_at(self, field: &'static str) -> Self {
        Tests { field, ..self }
    }

    pub(crate) fn need_requester(&self) -> bool {
        self.tests.iter().flat_map(|test| &test.0).any(condition_needs_requester)
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = (usize, &str)> {
        faults(&self.tests)
    }

    /// Why the policy does not go on, unless they all hold.
    pub(super) fn obstacle(
        &self,
        variables: &Variables,
        params: Json<'_>,
        scene: Scene<'_>,
    ) -> Result<Option<Finding<'static>>, Needed> {
        if self.tests.is_empty() {
            return Ok(None);
        }
        let mut evaluation = Self::evaluation(variables, params, scene);
        Ok(match Halt::split(all_hold(self.field, &self.tests, &mut evaluation, Test::holds))? {
            Ok(true) => None,
            Ok(false) => Some(Finding::Unmatched),
            Err(cause) if evaluation.was_cut_short() => Some(Finding::CutShort(cause)),
            Err(cause) => Some(Finding::BrokenConditions(cause)),
        })
    }

    pub(crate) fn hold(&self, variables: &Variables, params: Json<'_>, scene: Scene<'_>) -> Result<bool, Halt> {
        match self.obstacle(variables, params, scene)? {
            Some(Finding::BrokenConditions(cause) | Finding::CutShort(cause)) => Err(Halt::Failed(cause)),
            obstacle => Ok(obstacle.is_none()),
        }
    }

    /// Conditions see no `namespaceObject`.
    fn evaluation<'a>(variables: &'a Variables, params: Json<'a>, scene: Scene<'a>) -> Evaluation<'a> {
        Evaluation::new(scene.arena, scene.answers, variables, Inputs { namespace: "", ..inputs(params, scene) })
    }
}

impl Test {
    fn compile(env: &Env, source: &str) -> Self {
        let explain = |error: CompileError| match error.found_type() {
            Some(found) => format!("compilation error: must evaluate to bool but got {found}"),
            None => format!("compilation error: compilation failed: {error}"),
        };
        Test(env.compile(source, Expect::Bool).map_err(explain))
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
