//! GeneratingPolicy and NamespacedGeneratingPolicy.

use ephor_api::cel::{GeneratingPolicySpec, MatchCondition, OffByDefault};
use ephor_json::Json;

use super::generation::Generation;
use super::parts::Parts;
use super::parts::parts_of;
use super::rule::{Action, Subject};
use crate::problem::read_spec;
use crate::rule::Enforcement;
use crate::{FailurePolicy, Nature, Policy, Problem, Stage, Upkeep};

pub(crate) fn compile_generating(policy: &mut Policy, object: Json<'_>) -> Result<(), Problem> {
    let spec: GeneratingPolicySpec = read_spec(object)?;
    let evaluation = spec.evaluation.clone().unwrap_or_default();
    policy.admission = evaluation.admission.unwrap_or_default().enabled;
    policy.background = false;
    policy.failure_policy = FailurePolicy::Ignore;
    let parts = parts_of!(spec, Stage::Generate, Enforcement::default());
    let matcher = parts.matcher(&mut policy.problems);
    parts.add_rule(policy, matcher, |compiler| {
        (Subject::Resource, Action::Generate(Generation::compile(compiler, &spec.generate)))
    });

    let is_on = |switch: Option<OffByDefault>| switch.is_some_and(|switch| switch.enabled);
    let synchronizes = is_on(evaluation.synchronize);
    policy.upkeep.push(Upkeep {
        stage: Stage::Generate,
        rule: String::new(),
        existing_triggers: is_on(evaluation.generate_existing),
        synchronize: synchronizes,
        orphan: is_on(evaluation.orphan_downstream_on_policy_delete),
        server_side_apply: spec.use_server_side_apply,
        skip_background_requests: evaluation.skip_background_requests,
        nature: Nature::of_spec(&spec, spec.match_constraints.as_ref()),
    });

    // Generated objects may have to follow a trigger that changes, stops matching or goes away.
    let on_create = |MatchCondition { name, expression }: &MatchCondition| MatchCondition {
        name: name.clone(),
        expression: format!("request.operation != 'CREATE' || ({expression})"),
    };
    let relaxed: Vec<MatchCondition> = spec.match_conditions.iter().map(on_create).collect();
    Parts { conditions: if synchronizes { &relaxed } else { parts.conditions }, ..parts }
        .add_webhook(policy, Vec::new());
    for rule in policy.webhooks.iter_mut().flat_map(|webhook| &mut webhook.rules) {
        rule.operations = Some(["CONNECT", "CREATE", "DELETE", "UPDATE"].map(String::from).into());
    }
    Ok(())
}
