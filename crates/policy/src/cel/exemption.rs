//! CEL PolicyExceptions, compiled in the language of the policy that they name.

use std::sync::Arc;

use ephor_api::cel::{PolicyExceptionSpec, ReportResult};
use ephor_cel::{Dialect, Env, Evaluation, Inputs, Variables};
use ephor_json::Json;

use super::compiler::{Compiler, dialect};
use super::conditions::Conditions;
use super::parts::CONDITIONS;
use super::rule::Action;
use crate::evaluate::{Halt, Scene};
use crate::rule::Body;
use crate::{Exception, Outcome, Policy, PolicyKind, Problem, RuleResult, Severity, SkipReason};

#[derive(Debug)]
pub(crate) struct Exemption {
    pub(crate) exception: Arc<Exception>,
    conditions: Conditions,
    variables: Variables,
}

/// The exceptions that match a request, in order.
#[derive(Default)]
pub(super) struct Matched<'p> {
    exceptions: Vec<&'p Exception>,
    /// Why the first exception that could not be tested was left out.
    pub(super) error: Option<String>,
}

/// What `exceptions.allowedImages` and `exceptions.allowedValues` hold for one run of a rule.
#[derive(Default)]
pub(super) struct Allowance<'p> {
    pub(super) images: Vec<Json<'p>>,
    pub(super) values: Vec<Json<'p>>,
}

impl Exemption {
    pub(crate) fn compile(exception: &Arc<Exception>, policy: &Policy) -> Result<Self, Vec<Problem>> {
        let mut compiler = Compiler::for_policy(policy);
        for rule in &policy.rules {
            if let Body::Cel(rule) = &rule.body
                && let Action::Delete { variables } = &rule.action
            {
                compiler.variables(variables);
            }
        }
        let conditions = compiler.conditions(CONDITIONS, &exception.spec.match_conditions);
        Ok(Exemption { exception: Arc::clone(exception), conditions, variables: compiler.finish()? })
    }
}

impl<'p> Matched<'p> {
    pub(super) fn find<'a>(
        exemptions: &'p [Exemption],
        inputs: Inputs<'a>,
        scene: Scene<'a>,
    ) -> Result<Self, crate::Needed>
    where
        'p: 'a,
    {
        let mut matched = Matched::default();
        for exemption in exemptions.iter().filter(|exemption| !exemption.exception.has_ended(scene.answers.now())) {
            let mut evaluation = Evaluation::new(scene.arena, scene.answers, &exemption.variables, inputs);
            let key = &exemption.exception.identity().key;
            match Halt::split(scene.trace().exception(key, || exemption.conditions.hold(&mut evaluation)))? {
                Ok(true) => matched.exceptions.push(&exemption.exception),
                Ok(false) => {}
                Err(error) => matched.error = matched.error.or(Some(error)),
            }
        }
        Ok(matched)
    }

    pub(super) fn exceptions(&self) -> &[&'p Exception] {
        &self.exceptions
    }

    /// The result, if some exception lists neither images nor values and so exempts the whole resource.
    pub(super) fn full_exemption(&self) -> Option<RuleResult<'p>> {
        let full = |spec: &PolicyExceptionSpec| spec.images.is_empty() && spec.allowed_values.is_empty();
        if !self.exceptions.iter().any(|exception| full(&exception.spec)) {
            return None;
        }
        let decider = self.exceptions.iter().rev().max_by_key(|exception| exception.priority)?;
        let (outcome, word) = match decider.spec.report_result {
            ReportResult::Pass => (Outcome::Pass, "passed"),
            ReportResult::Skip => (Outcome::Skip(SkipReason::Exception), "skipped"),
        };
        let keys: Vec<&str> = self.exceptions.iter().map(|exception| exception.identity().key.as_str()).collect();
        let message = format!("rule is {word} due to policy exception: {}", keys.join(", "));
        let mut result = RuleResult::new("exception", outcome, message);
        result.exceptions.clone_from(&self.exceptions);
        result.properties = decider.spec.properties.iter().map(|(key, value)| (key.as_str(), value.clone())).collect();
        Some(result)
    }

    /// The lists of the partial exceptions. Two are joined only if one of their lists is the same, because otherwise
    /// the images of one would gain the values of the other.
    pub(super) fn allowances(&self) -> Vec<Allowance<'p>> {
        let strings = |list: &'p [String]| list.iter().map(|text| Json::Str(text)).collect::<Vec<_>>();
        let mut joined: Vec<Allowance<'p>> = Vec::new();
        for exception in &self.exceptions {
            let (images, values) = (strings(&exception.spec.images), strings(&exception.spec.allowed_values));
            match joined.iter_mut().find(|other| other.values == values || other.images == images) {
                Some(other) if other.values == values => other.images.extend(images),
                Some(other) => other.values.extend(values),
                None => joined.push(Allowance { images, values }),
            }
        }
        joined
    }
}

/// What can be told of an exception without its policies.
pub(crate) fn check_exception(spec: &PolicyExceptionSpec) -> Vec<Problem> {
    let mut problems = Vec::new();
    let refusal = |field: String, value: &str, detail| Problem::invalid(Severity::Refusal, field, value, detail);
    if spec.policy_refs.is_empty() {
        problems.push(Problem::new(
            Severity::Refusal,
            "spec.policyRefs",
            "Invalid value: null: must specify at least one policy ref",
        ));
    }
    for (index, reference) in spec.policy_refs.iter().enumerate() {
        if reference.name.is_empty() {
            problems.push(refusal(format!("spec.policyRefs[{index}].name"), "", "must specify policy name"));
        }
        let field = format!("spec.policyRefs[{index}].kind");
        if reference.kind.is_empty() {
            problems.push(refusal(field, "", "must specify policy kind"));
        } else if cel_kind(&reference.kind).is_none() {
            let cause = format!("{:?} is no policy kind of policies.kyverno.io, so it names nothing", reference.kind);
            problems.push(Problem::new(Severity::Warning, field, cause));
        }
    }
    let mut kinds = spec.policy_refs.iter().filter_map(|reference| cel_kind(&reference.kind));
    problems.extend(kinds.find_map(|kind| condition_faults(spec, kind)).into_iter().flatten());
    problems
}

fn cel_kind(name: &str) -> Option<PolicyKind> {
    PolicyKind::ALL.into_iter().find(|kind| kind.name() == name && kind.group() == crate::kind::CEL_GROUP)
}

fn condition_faults(spec: &PolicyExceptionSpec, kind: PolicyKind) -> Option<Vec<Problem>> {
    let reads_variables = spec.match_conditions.iter().any(|condition| condition.expression.contains("variables"));
    if reads_variables && dialect(kind) == Dialect::Deleting {
        // They are the policy's, so this is checked when the two are bound.
        return None;
    }
    let env = Env::new(dialect(kind));
    let mut compiler = Compiler::new(if kind.is_namespaced() { env.confined_to("default", true) } else { env });
    compiler.conditions(CONDITIONS, &spec.match_conditions);
    compiler.finish().err()
}
