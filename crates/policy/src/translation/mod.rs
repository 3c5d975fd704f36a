//! Translates a policy and its exceptions to one of Kubernetes' own admission policies, with its binding.
//!
//! What cannot be said there is declined, never left out. The API server is the judge of the expressions.

mod classic;
mod exceptions;

use ephor_api::cel::{self as api, MatchCondition, MatchResources, ValidationAction, Variable};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::classic::Resolver;
use crate::{ActivePolicy, FailurePolicy, Mode, Policy, PolicyKind};

const EPHEMERAL: &str = "pods/ephemeralcontainers";

/// The spec of a policy that asks to be translated.
#[derive(Debug)]
pub(crate) enum Original {
    Classic(Box<ephor_api::classic::PolicySpec>),
    Validating(Box<api::ValidatingPolicySpec>),
    Mutating(Box<api::MutatingPolicySpec>),
}

/// Two specs, with every default that an API server would fill in, so that they equal what it stores.
#[derive(Clone, Debug, PartialEq)]
pub struct Translation {
    pub policy: Value,
    /// Without `policyName` and `matchResources`.
    pub binding: Value,
}

/// What both native kinds have, before it is spelt out.
#[derive(Default)]
struct Draft {
    constraints: MatchResources,
    conditions: Vec<MatchCondition>,
    variables: Vec<Variable>,
    failure_policy: FailurePolicy,
    /// The fields that only one kind has.
    rest: Value,
    binding: Value,
}

impl Policy {
    /// The kind and name of the native policy that this one asks to become.
    pub fn native_target(&self) -> Option<(PolicyKind, String)> {
        let (kind, prefix) = match self.original.as_ref()? {
            Original::Classic(_) => (PolicyKind::ValidatingAdmissionPolicy, "cpol"),
            Original::Validating(_) => (PolicyKind::ValidatingAdmissionPolicy, "vpol"),
            Original::Mutating(_) => (PolicyKind::MutatingAdmissionPolicy, "mpol"),
        };
        Some((kind, format!("{prefix}-{}", self.identity().name)))
    }
}

impl ActivePolicy {
    /// The error says why the webhook has to go on enforcing this policy.
    pub fn translate(&self, resolve: Resolver<'_>) -> Result<Translation, String> {
        let policy = self.policy();
        let original = policy.original.as_ref().ok_or("not enabled")?;
        decline(policy.kind().is_namespaced(), "a namespaced policy is not applicable")?;
        decline(policy.mode() == Mode::Paused, "the policy is paused")?;
        decline(!policy.admission, "the policy does not run at admission")?;
        decline(policy.problems.iter().any(crate::Problem::is_refused), "the policy is invalid")?;
        decline(policy.plain_variants.len() > 1, "autogen for Pod controllers is in effect")?;
        let draft = match original {
            Original::Classic(spec) => classic::draft(spec, self, resolve)?,
            Original::Validating(spec) => exceptions::fold_in(validating(spec, policy), self)?,
            Original::Mutating(spec) => exceptions::fold_in(mutating(spec, policy)?, self)?,
        };
        Ok(draft.spell_out())
    }
}

fn decline(holds: bool, reason: &str) -> Result<(), String> {
    if holds { Err(reason.into()) } else { Ok(()) }
}

fn validating(spec: &api::ValidatingPolicySpec, policy: &Policy) -> Draft {
    let actions =
        if spec.validation_actions.is_empty() { &[ValidationAction::Deny][..] } else { &spec.validation_actions };
    // The API server refuses Warn beside Deny, which tells the requester anyway.
    let repeats =
        |action: &&ValidationAction| **action == ValidationAction::Warn && actions.contains(&ValidationAction::Deny);
    Draft {
        constraints: constraints(spec.match_constraints.as_ref(), &(&spec.variables, &spec.validations)),
        conditions: spec.match_conditions.clone(),
        variables: spec.variables.clone(),
        failure_policy: policy.failure_policy(),
        rest: json!({"validations": spec.validations, "auditAnnotations": spec.audit_annotations}),
        binding: json!({"validationActions": actions.iter().filter(|it| !repeats(it)).collect::<Vec<_>>()}),
    }
}

fn mutating(spec: &api::MutatingPolicySpec, policy: &Policy) -> Result<Draft, String> {
    let server_side = spec.evaluation.as_ref().is_some_and(|settings| settings.use_server_side_apply);
    decline(policy.mode() == Mode::DryRun, "the policy is in a dry run")?;
    decline(server_side, "useServerSideApply is not applicable")?;
    decline(!policy.upkeep.is_empty() || policy.plain_variants.is_empty(), "mutateExisting is not applicable")?;
    let reinvocation = if spec.reinvocation_policy.is_empty() { "Never" } else { &spec.reinvocation_policy };
    Ok(Draft {
        constraints: constraints(spec.match_constraints.as_ref(), &(&spec.variables, &spec.mutations)),
        conditions: spec.match_conditions.clone(),
        variables: spec.variables.clone(),
        failure_policy: policy.failure_policy(),
        rest: json!({"mutations": spec.mutations, "reinvocationPolicy": reinvocation}),
        binding: json!({}),
    })
}

/// A policy that reads ephemeral containers also sees them being added, as it does in a webhook.
fn constraints(written: Option<&MatchResources>, expressions: &impl Serialize) -> MatchResources {
    let mut constraints = written.cloned().unwrap_or_default();
    if json!(expressions).to_string().contains("ephemeralContainers") {
        let has = |list: &[String], wanted: &[&str]| list.iter().any(|entry| wanted.contains(&entry.as_str()));
        for rule in constraints.resource_rules.iter_mut().chain(&mut constraints.exclude_resource_rules) {
            if has(&rule.resources, &["pods", "*"])
                && has(&rule.operations, &["UPDATE", "*"])
                && !has(&rule.resources, &[EPHEMERAL, "pods/*", "*/*", "*/ephemeralcontainers"])
            {
                rule.resources.push(EPHEMERAL.into());
            }
        }
    }
    constraints
}

impl Draft {
    /// The names of conditions must differ.
    fn add_condition(&mut self, name: &str, expression: String) {
        let numbered = (1..).map(|number| if number == 1 { name.to_owned() } else { format!("{name}-{number}") });
        let mut free = numbered.filter(|name| self.conditions.iter().all(|taken| taken.name != *name));
        let name = free.next().unwrap_or_default();
        self.conditions.push(MatchCondition { name, expression });
    }

    fn spell_out(self) -> Translation {
        let Draft { mut constraints, conditions, variables, failure_policy, mut rest, binding } = self;
        constraints.namespace_selector.get_or_insert_default();
        constraints.object_selector.get_or_insert_default();
        if constraints.match_policy.is_empty() {
            constraints.match_policy = "Equivalent".into();
        }
        let rules = constraints.resource_rules.iter_mut().chain(&mut constraints.exclude_resource_rules);
        rules.filter(|rule| rule.scope.is_empty()).for_each(|rule| rule.scope = "*".into());
        if let Some(spec) = rest.as_object_mut() {
            let failure_policy = if failure_policy == FailurePolicy::Fail { "Fail" } else { "Ignore" };
            spec.insert("failurePolicy".into(), failure_policy.into());
            spec.insert("matchConstraints".into(), json!(constraints));
            spec.insert("matchConditions".into(), json!(conditions));
            spec.insert("variables".into(), json!(variables));
            spec.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
        }
        Translation { policy: rest, binding }
    }
}

/// A list of strings in CEL.
fn list(items: &[String]) -> String {
    let escape = |letter: char| match letter {
        '\\' | '\'' => format!("\\{letter}"),
        _ if letter.is_control() => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.into(),
    };
    let quoted = items.iter().map(|item| format!("'{}'", item.chars().map(escape).collect::<String>()));
    format!("[{}]", quoted.collect::<Vec<_>>().join(", "))
}
