//! CleanupPolicy and ClusterCleanupPolicy.

use ephor_api::classic::CleanupPolicySpec;
use ephor_json::Json;

use super::checks::check_cleanup_policy;
use super::conditions::Conditions;
use super::context::Context;
use super::rule::{Action, ClassicRule};
use super::scope::{Scope, Traits};
use super::validate::Finding;
use crate::evaluate::Halt;
use crate::matcher::{Filters, Matcher};
use crate::problem::read_spec;
use crate::rule::{Body, Enforcement, Rule};
use crate::{Needed, Outcome, Policy, Problem, Stage};

#[derive(Debug)]
pub(super) struct Cleanup {
    context: Context,
    conditions: Conditions,
}

pub(crate) fn compile_cleanup(policy: &mut Policy, object: Json<'_>) -> Result<(), Problem> {
    let spec: CleanupPolicySpec = read_spec(object)?;
    policy.problems = check_cleanup_policy(object, &spec, policy.kind().is_namespaced());
    (policy.admission, policy.background) = (false, false);
    let (context, conditions) = (Context::compile(&spec.context), Conditions::typed(spec.conditions.as_ref()));
    let body = ClassicRule {
        traits: Traits { rule: policy.identity().name.as_str().into(), ..Traits::default() },
        gate: None,
        context: Context::default(),
        preconditions: Conditions::default(),
        properties: Vec::new(),
        failure_action: None,
        allows_existing_violations: false,
        action: Action::Delete(Cleanup { context, conditions }),
    };
    policy.rules.push(Rule {
        stage: Stage::Delete,
        matcher: Matcher::Filters(Filters::of_cleanup(&spec.r#match, spec.exclude.as_ref())),
        enforcement: Enforcement::default(),
        body: Body::Classic(Box::new(body)),
    });
    Ok(())
}

impl Cleanup {
    pub(super) fn run<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<Finding<'static>, Needed> {
        let scene = scope.run.scene;
        // In Kyverno a condition on `request.object` is an error. A stored one must not begin to delete here.
        let request = Json::object(scene.arena, [("namespace", Json::Str(scene.request.namespace))]);
        let scope = scope.bind("request", request).bind("target", scene.request.subject()).with_context(&self.context);
        Ok(Some(match Halt::split(self.conditions.hold_all_first(scope))? {
            Ok(true) => (Outcome::Pass, "resource matched".into()),
            Ok(false) => (Outcome::Fail, "resource did not match".into()),
            Err(cause) => (Outcome::Error, format!("failed to check conditions: {cause}").into()),
        }))
    }
}
