//! The action of a ValidatingPolicy: validations up to the first failure, then audit annotations.

use std::borrow::Cow;

use ephor_api::cel as api;
use ephor_cel::{Evaluation, Expect, Program};
use ephor_json::Footprint;

use super::annotations::Annotations;
use super::compiler::Compiler;
use crate::evaluate::Halt;
use crate::{FailurePolicy, Needed, Outcome, RuleResult};

pub(super) const ERROR_PREFIX: &str = "error: ";
pub(super) const INDEX_PROPERTY: &str = "cel.validationIndex";
const ANNOTATION_ERROR_PROPERTY: &str = "ephor.dev/annotation-error";

#[derive(Debug)]
pub(super) struct Validation(Vec<Check>);

#[derive(Debug)]
struct Check {
    expression: Program,
    message: Message,
}

#[derive(Debug)]
enum Message {
    Text(Box<str>),
    Expression(Program),
}

impl Validation {
    pub(super) fn compile(compiler: &mut Compiler, checks: &[api::Validation]) -> Self {
        let compile = |(index, check): (usize, &api::Validation)| {
            let field = |name| move || format!("spec.validations[{index}].{name}");
            let expression = compiler.program(field("expression"), &check.expression, Expect::Bool);
            let message = match check.message_expression.as_str() {
                "" => Message::Text(check.message.as_str().into()),
                source => Message::Expression(compiler.program(field("messageExpression"), source, Expect::String)?),
            };
            Some(Check { expression: expression?, message })
        };
        Validation(checks.iter().enumerate().filter_map(compile).collect())
    }

    pub(super) fn mark(&self, footprint: &mut Footprint) {
        self.0.iter().for_each(|check| check.expression.mark(footprint));
    }

    pub(super) fn run<'p: 'a, 'a>(
        &'p self,
        annotations: &'p Annotations,
        failure_policy: FailurePolicy,
        evaluation: &mut Evaluation<'a>,
    ) -> Result<RuleResult<'p>, Halt> {
        let trace = evaluation.tracer();
        let _validations = (!self.0.is_empty()).then(|| trace.enter("validations"));
        for (index, check) in self.0.iter().enumerate() {
            let verdict = trace.test(format_args!("[{index}].expression"), || evaluation.bool(&check.expression));
            let mut result = match Halt::split(verdict.map_err(Halt::from))? {
                Ok(true) => continue,
                Ok(false) => {
                    trace.keep(false);
                    let failure = RuleResult::new("", Outcome::Fail, check.message(index, evaluation)?);
                    match Halt::split(annotations.properties(evaluation))? {
                        Ok(properties) => RuleResult { properties, ..failure },
                        // An error would be ignored, and the violation with it.
                        Err(cause) if failure_policy == FailurePolicy::Ignore => {
                            RuleResult { properties: vec![(ANNOTATION_ERROR_PROPERTY, cause)], ..failure }
                        }
                        Err(cause) => validation_error(cause),
                    }
                }
                Err(cause) => validation_error(cause),
            };
            if result.properties.iter().all(|(key, _)| *key != INDEX_PROPERTY) {
                result.properties.push((INDEX_PROPERTY, index.to_string()));
            }
            return Ok(result);
        }
        Ok(RuleResult {
            properties: annotations.properties(evaluation)?,
            ..RuleResult::new("", Outcome::Pass, "success")
        })
    }
}

fn validation_error<'p>(cause: String) -> RuleResult<'p> {
    RuleResult::new("", Outcome::Error, format!("{ERROR_PREFIX}{cause}"))
}

impl Check {
    fn message<'p: 'a, 'a>(&'p self, index: usize, evaluation: &mut Evaluation<'a>) -> Result<Cow<'p, str>, Needed> {
        let message: Cow<'p, str> = match &self.message {
            Message::Text(text) => Cow::Borrowed(text),
            Message::Expression(program) => match Halt::split(evaluation.json(program).map_err(Halt::from))? {
                Ok(value) => value.as_str().unwrap_or_default().to_owned().into(),
                Err(cause) => format!("failed to evaluate message expression: {cause}").into(),
            },
        };
        Ok(if message.is_empty() {
            format!("CEL expression validation failed at index {index}").into()
        } else {
            message
        })
    }
}
