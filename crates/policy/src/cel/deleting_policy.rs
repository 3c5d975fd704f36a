//! DeletingPolicy and NamespacedDeletingPolicy.

use ephor_api::cel::DeletingPolicySpec;
use ephor_json::Json;

use super::parts::{Parts, for_any_operation};
use super::rule::{Action, Subject};
use crate::matcher::{Constraints, Matcher};
use crate::problem::read_spec;
use crate::rule::Enforcement;
use crate::{Policy, Problem, Stage, schedule};

pub(crate) fn compile_deleting(policy: &mut Policy, object: Json<'_>) -> Result<(), Problem> {
    let spec: DeletingPolicySpec = read_spec(object)?;
    policy.admission = false;
    policy.background = false;
    policy.problems.extend(schedule::problem(&spec.schedule));
    let constraints = spec.match_constraints.as_ref().map(for_any_operation);
    let parts = Parts {
        stage: Stage::Delete,
        enforcement: Enforcement::default(),
        constraints: constraints.as_ref(),
        conditions: &spec.conditions,
        conditions_field: "spec.conditions",
        variables: &spec.variables,
        annotations: &[],
        configuration: None,
    };
    let constraints = match parts.matcher(&mut policy.problems) {
        Matcher::Constraints(constraints) => constraints,
        _ => Constraints::nothing(),
    };
    let matcher = Matcher::Constraints(constraints.or_untyped());
    parts.add_rule(policy, matcher, |_| (Subject::Stored, Action::Delete { variables: spec.variables.clone() }));
    Ok(())
}
