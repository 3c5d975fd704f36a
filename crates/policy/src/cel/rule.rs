//! A CEL rule at run time: exceptions, then conditions, then the action.

use ephor_cel::{Evaluation, Inputs, Variables};
use ephor_json::{Json, Object};

use super::conditions::Conditions;
use super::exemption::{Allowance, Matched};
use super::validation::Validation;
use crate::evaluate::{Halt, Scene};
use crate::{ActivePolicy, FailurePolicy, Needed, Origin, Outcome, Policy, Request, RuleResult, SkipReason};

#[derive(Debug)]
pub(crate) struct CelRule {
    pub(super) subject: Subject,
    pub(super) conditions: Conditions,
    pub(super) variables: Variables,
    pub(super) action: Action,
}

/// What `object` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Resource,
    /// Any JSON, with no request around it.
    Payload,
}

#[derive(Debug)]
pub(super) enum Action {
    Validate(Validation),
}

impl CelRule {
    pub(crate) fn run<'p>(
        &'p self,
        active: &'p ActivePolicy,
        scene: Scene<'_>,
    ) -> Result<Option<RuleResult<'p>>, Needed> {
        let (policy, inputs) = (active.policy().as_ref(), self.inputs(scene.request));
        let matched = Matched::find(&active.exemptions, inputs, scene)?;
        if let Some(exempt) = matched.full_exemption() {
            return Ok(Some(exempt));
        }
        if let (Some(error), FailurePolicy::Fail) = (&matched.error, policy.failure_policy()) {
            return Ok(Some(context_error(error)));
        }
        let allowances = matched.allowances();
        let Some((first, others)) = allowances.split_first() else {
            return self.run_with(&Allowance::default(), policy, inputs, scene);
        };
        let violated = |result: &Option<RuleResult<'_>>| {
            result.as_ref().is_some_and(|result| matches!(result.outcome, Outcome::Fail | Outcome::Error))
        };
        let result = self.run_with(first, policy, inputs, scene)?;
        if violated(&result) {
            for allowance in others {
                let other = self.run_with(allowance, policy, inputs, scene)?;
                if !violated(&other) {
                    return Ok(other);
                }
            }
        }
        Ok(result)
    }

    fn run_with<'p>(
        &'p self,
        allowance: &Allowance<'_>,
        policy: &Policy,
        inputs: Inputs<'_>,
        scene: Scene<'_>,
    ) -> Result<Option<RuleResult<'p>>, Needed> {
        let inputs = Inputs { allowed_images: &allowance.images, allowed_values: &allowance.values, ..inputs };
        let mut evaluation = Evaluation::new(scene.arena, scene.answers, &self.variables, inputs);
        let origin = scene.request.origin;
        match Halt::split(self.conditions.hold(&mut evaluation))? {
            Ok(true) => {}
            // At admission an ignored error stays an error, so that the requester is warned of it.
            Err(error) if policy.failure_policy() == FailurePolicy::Fail || origin == Origin::Admission => {
                return Ok(Some(context_error(&error)));
            }
            _ if origin == Origin::Scan => return Ok(None),
            _ => return Ok(Some(RuleResult::new("", Outcome::Skip(SkipReason::Conditions), "skip"))),
        }
        match &self.action {
            Action::Validate(validation) => validation.run(&mut evaluation).map(Some),
        }
    }

    fn inputs<'a>(&self, request: &Request<'a>) -> Inputs<'a> {
        if self.subject == Subject::Payload {
            return Inputs { object: request.subject(), ..Inputs::default() };
        }
        // Kyverno binds the absent object to an empty map, and policies rely on it with `has(oldObject.spec)`.
        let present = |object: Json<'a>| if object.is_null() { Json::Object(Object::EMPTY) } else { object };
        Inputs {
            object: present(request.object),
            old_object: present(request.old_object),
            request: request.review,
            namespace: request.namespace,
            ..Inputs::default()
        }
    }
}

pub(super) fn context_error(cause: &str) -> RuleResult<'static> {
    RuleResult::new("evaluation", Outcome::Error, format!("failed to load context: {cause}"))
}
