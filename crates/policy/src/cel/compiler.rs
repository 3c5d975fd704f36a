//! Compiles a policy's expressions and collects every fault, each under its field.

use ephor_api::cel::{MatchCondition, Variable};
use ephor_cel::{Dialect, Env, Expect, Program, Variables};

use super::conditions::Conditions;
use crate::scans::condition_needs_requester;
use crate::{Policy, PolicyKind, Problem, Severity};

pub(super) struct Compiler {
    env: Env,
    faults: Vec<Problem>,
    /// Some program so far means nothing without a requester.
    pub(super) needs_requester: bool,
}

impl Compiler {
    /// The language of this policy, which its exceptions speak too.
    pub(super) fn for_policy(policy: &Policy) -> Self {
        Self::in_dialect(dialect(policy.kind()), policy)
    }

    pub(super) fn in_dialect(dialect: Dialect, policy: &Policy) -> Self {
        let env = Env::new(dialect);
        if policy.kind().is_namespaced() {
            Self::new(env.confined_to(&policy.identity().namespace, policy.options.allow_http_in_namespaced_policies))
        } else {
            Self::new(env)
        }
    }

    pub(super) fn new(env: Env) -> Self {
        Compiler { env, faults: Vec::new(), needs_requester: false }
    }

    /// `None` records a fault, so that [`Compiler::finish`] fails.
    pub(super) fn program(&mut self, field: impl FnOnce() -> String, source: &str, expect: Expect) -> Option<Program> {
        let compiled = self.env.compile(source, expect);
        self.needs_requester |= compiled.as_ref().is_ok_and(|program| program.reads().requester);
        compiled.map_err(|error| self.fault(Problem::invalid(Severity::Fault, field(), source, error))).ok()
    }

    /// Records a fault that is not one expression's.
    pub(super) fn fault(&mut self, mut problem: Problem) {
        problem.severity = Severity::Fault;
        self.faults.push(problem);
    }

    pub(super) fn env(&self) -> &Env {
        &self.env
    }

    pub(super) fn conditions(&mut self, field: &str, conditions: &[MatchCondition]) -> Conditions {
        let before = self.needs_requester;
        let compile = |(index, condition): (usize, &MatchCondition)| {
            self.program(|| format!("{field}[{index}].expression"), &condition.expression, Expect::Bool)
        };
        let programs: Vec<_> = conditions.iter().enumerate().filter_map(compile).collect();
        self.needs_requester = before || programs.iter().any(condition_needs_requester);
        Conditions { programs, field: field.trim_start_matches("spec.").into() }
    }

    /// Makes `spec.variables` visible to what is compiled afterwards.
    pub(super) fn variables(&mut self, variables: &[Variable]) {
        for (index, Variable { name, expression }) in variables.iter().enumerate() {
            if let Err(error) = self.env.add_variable(name, expression) {
                let field = format!("spec.variables[{index}].expression");
                self.faults.push(Problem::invalid(Severity::Fault, field, expression, error));
            }
        }
    }

    pub(super) fn finish(self) -> Result<Variables, Vec<Problem>> {
        if self.faults.is_empty() { Ok(self.env.into_variables()) } else { Err(self.faults) }
    }
}

pub(super) fn dialect(kind: PolicyKind) -> Dialect {
    match kind {
        PolicyKind::MutatingPolicy | PolicyKind::NamespacedMutatingPolicy => Dialect::Mutating,
        PolicyKind::GeneratingPolicy | PolicyKind::NamespacedGeneratingPolicy => Dialect::Generating,
        PolicyKind::DeletingPolicy | PolicyKind::NamespacedDeletingPolicy => Dialect::Deleting,
        _ if kind.verifies_images() => Dialect::ImageValidating,
        _ => Dialect::Validating,
    }
}
