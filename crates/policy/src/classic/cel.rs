//! CEL in a classic policy: `validate.cel` and `webhookConfiguration.matchConditions`, run as Kubernetes runs them.

use std::borrow::Cow;

use ephor_api::cel::MatchCondition;
use ephor_api::classic as api;
use ephor_cel::{Dialect, Env, Variables};
use ephor_json::Json;

use super::scope::Run;
use crate::cel::{Finding, Params, Tests, Validator};
use crate::evaluate::{Halt, Scene};
use crate::{Needed, Outcome, SkipReason};

#[derive(Debug)]
pub(super) struct CelValidation {
    validator: Validator,
    params: Option<Params>,
    passed: Box<str>,
}

#[derive(Debug)]
pub(super) struct MatchConditions(Tests);

impl CelValidation {
    pub(super) fn compile(rule: &api::Rule, default_message: &str, source: &api::CelValidation) -> Self {
        let api::CelValidation { variables, expressions, param_kind, param_ref, .. } = source;
        CelValidation {
            validator: Validator::compile(&rule.cel_preconditions, variables, expressions, default_message)
                .written_at("celPreconditions", "validate.cel.expressions"),
            params: Params::new(param_kind.as_ref(), param_ref.as_ref()),
            passed: format!("Validation rule '{}' passed.", rule.name).into(),
        }
    }

    pub(super) fn needs_requester(&self) -> bool {
        self.validator.needs_requester()
    }

    /// Each expression that does not compile: its list in the rule, its position, and the cause.
    pub(super) fn faults(&self) -> impl Iterator<Item = (&'static str, usize, &str)> {
        let in_list = |list| move |(index, cause)| (list, index, cause);
        let conditions = self.validator.conditions().faults().map(in_list("celPreconditions"));
        conditions.chain(self.validator.faults().map(in_list("validate.cel.expressions")))
    }

    /// Runs once for each parameter; the first that does not pass decides.
    pub(super) fn run<'p>(&'p self, run: &Run<'_>) -> Result<(Outcome, Cow<'p, str>), Needed> {
        run.scene.trace().settle("validate.cel");
        let params = match &self.params {
            None => Ok(Cow::from(&[Json::Null][..])),
            Some(params) => Halt::split(params.find(run.scene, run.confinement(), true))?.map(Cow::from),
        };
        let params = match params {
            Ok(params) => params,
            Err(cause) => return Ok((Outcome::Error, format!("error in parameterized resource: {cause}").into())),
        };
        for &params in params.iter() {
            return Ok(match Halt::split(self.validator.run(params, run.scene))? {
                Ok(Finding::Valid) => continue,
                Ok(Finding::Unmatched) => (Outcome::Skip(SkipReason::Conditions), "cel preconditions not met".into()),
                Ok(Finding::Violation(message)) => (Outcome::Fail, message),
                Ok(Finding::CutShort(cause)) => (Outcome::Error, cause.into()),
                // An expression that breaks on the resource is a violation, whatever the failure policy.
                Ok(Finding::BrokenConditions(cause)) | Err(cause) => (Outcome::Fail, cause.into()),
            });
        }
        Ok((Outcome::Pass, Cow::from(&*self.passed)))
    }
}

impl MatchConditions {
    pub(super) fn compile(conditions: &[MatchCondition]) -> Self {
        MatchConditions(
            Tests::compile(&Env::new(Dialect::Webhook), conditions)
                .written_at("/spec.webhookConfiguration.matchConditions"),
        )
    }

    pub(super) fn need_requester(&self) -> bool {
        self.0.need_requester()
    }

    pub(super) fn faults(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.faults()
    }

    pub(super) fn hold(&self, scene: Scene<'_>) -> Result<bool, Halt> {
        self.0.hold(&Variables::default(), Json::Null, Scene { request: scene.original, ..scene })
    }
}
