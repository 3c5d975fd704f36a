//! ValidatingPolicy and NamespacedValidatingPolicy.

use ephor_api::cel::ValidatingPolicySpec;
use ephor_cel::Dialect;
use ephor_json::Json;

use super::authorization::Authorization;
use super::autogen::Derived;
use super::compiler::Compiler;
use super::parts::parts_of;
use super::parts::{self, Parts, Variant};
use super::rule::{Action, Subject};
use super::validation::Validation;
use crate::matcher::Matcher;
use crate::problem::read_spec;
use crate::rule::Enforcement;
use crate::translation::Original;
use crate::{Policy, Problem, Severity, Stage};

pub(crate) fn compile_validating(policy: &mut Policy, object: Json<'_>) -> Result<(), Problem> {
    let spec: ValidatingPolicySpec = read_spec(object)?;
    let evaluation = spec.evaluation.clone().unwrap_or_default();
    parts::configure(policy, &evaluation, spec.failure_policy);
    match evaluation.mode.as_str() {
        "JSON" => {
            spec.parts().add_rule(policy, Matcher::Payload, |compiler| (Subject::Payload, spec.action(compiler)));
            return Ok(());
        }
        mode @ ("Envoy" | "HTTP") => {
            let cause = format!("Ephor serves no {mode} requests, so only the command line evaluates this policy");
            policy.problems.push(Problem::new(Severity::Warning, "spec.evaluation.mode", cause));
            let compiler = Compiler::in_dialect(Dialect::Authorizing, policy);
            spec.parts().add_rule_with(compiler, policy, Matcher::Payload, |compiler| {
                (Subject::Payload, Action::Authorize(Authorization::compile(compiler, &spec.validations)))
            });
            return Ok(());
        }
        mode => policy.problems.extend(parts::unknown_mode(mode)),
    }
    let autogen = spec.autogen.clone().unwrap_or_default();
    if parts::asks_for_native(autogen.validating_admission_policy.as_ref()) {
        policy.original = Some(Original::Validating(Box::new(spec.clone())));
    }
    parts::add_variants(policy, &spec, autogen.pod_controllers.as_ref())
}

impl Variant for ValidatingPolicySpec {
    fn parts(&self) -> Parts<'_> {
        parts_of!(self, Stage::Validate, Enforcement::of_actions(&self.validation_actions))
    }

    fn action(&self, compiler: &mut Compiler) -> Action {
        Action::Validate(Validation::compile(compiler, &self.validations))
    }

    fn expressions(&self) -> impl Iterator<Item = &str> {
        self.validations.iter().map(|check| check.expression.as_str())
    }

    fn copy_for(&self, derived: &Derived) -> Result<Self, serde_json::Error> {
        Ok(ValidatingPolicySpec {
            match_constraints: Some(derived.constraints.clone()),
            ..derived.layout.rewrite_spec(self)?
        })
    }
}
