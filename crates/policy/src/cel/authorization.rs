//! The action of a ValidatingPolicy in `Envoy` or `HTTP` mode: the first validation that replies decides.

use ephor_api::cel as api;
use ephor_cel::{Evaluation, Expect, Program};
use ephor_json::Json;

use super::compiler::Compiler;
use crate::evaluate::Halt;
use crate::{Outcome, RuleResult, SkipReason};

#[derive(Debug)]
pub(super) struct Authorization(Vec<Program>);

impl Authorization {
    pub(super) fn compile(compiler: &mut Compiler, validations: &[api::Validation]) -> Self {
        let compile = |(index, validation): (usize, &api::Validation)| {
            compiler.program(|| format!("spec.validations[{index}].expression"), &validation.expression, Expect::Reply)
        };
        Authorization(validations.iter().enumerate().filter_map(compile).collect())
    }

    pub(super) fn run<'p: 'a, 'a>(
        &'p self,
        rule: &'p str,
        evaluation: &mut Evaluation<'a>,
    ) -> Result<RuleResult<'p>, Halt> {
        for (index, program) in self.0.iter().enumerate() {
            evaluation.tracer().settle(format_args!("validations[{index}].expression"));
            let reply = evaluation.json(program)?;
            if let Some(allowed) = reply.get("allowed").and_then(Json::as_bool) {
                let outcome = if allowed { Outcome::Pass } else { Outcome::Fail };
                return Ok(RuleResult::new(rule, outcome, reply.text_at(&["message"]).to_owned()));
            }
        }
        Ok(undecided(rule))
    }
}

pub(super) fn undecided(rule: &str) -> RuleResult<'_> {
    RuleResult::new(rule, Outcome::Skip(SkipReason::Conditions), "request does not match")
}
