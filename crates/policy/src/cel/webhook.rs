//! The webhook that a CEL policy and its copies for Pod controllers need.

use std::collections::BTreeSet;

use ephor_api::cel::{self as api, AutogenTarget};
use ephor_cel::{Dialect, Env, Expect};
use ephor_formats::api::api_version;
use ephor_formats::names;
use k8s_openapi::api::admissionregistration::v1::MatchCondition;

use super::autogen::Derived;
use crate::matcher::Matcher;
use crate::rule::Rule;
use crate::{Phase, Problem, Severity, Webhook};

const MATCH_POLICIES: [&str; 2] = ["Equivalent", "Exact"];
/// The API server takes 64, and the controller may add its own.
const MAX_CONDITIONS: usize = 60;

/// The parts of a spec that shape its webhook.
pub(super) struct WebhookSource<'a> {
    pub(super) phase: Phase,
    pub(super) constraints: &'a api::MatchResources,
    pub(super) conditions: &'a [api::MatchCondition],
    pub(super) configuration: Option<&'a api::WebhookConfiguration>,
    /// Each copy for Pod controllers, with its conditions.
    pub(super) derived: Vec<(&'a Derived, &'a [api::MatchCondition])>,
}

impl WebhookSource<'_> {
    pub(super) fn build(&self, rules: &[Rule], problems: &mut Vec<Problem>) -> Webhook {
        let match_policy = self.constraints.match_policy.as_str();
        if !match_policy.is_empty() && !MATCH_POLICIES.contains(&match_policy) {
            problems.push(Problem::unsupported("spec.matchConstraints.matchPolicy", match_policy, &MATCH_POLICIES));
        }
        let timeout = self.configuration.and_then(|configuration| configuration.timeout_seconds);
        if let Some(seconds) = timeout.filter(|seconds| !(1..=30).contains(seconds)) {
            let (field, detail) = ("spec.webhookConfiguration.timeoutSeconds", "must be between 1 and 30 seconds");
            problems.push(Problem::invalid(Severity::Refusal, field, seconds, detail));
        }
        let all: Vec<_> = rules
            .iter()
            .filter_map(
                |rule| if let Matcher::Constraints(constraints) = &rule.matcher { Some(constraints) } else { None },
            )
            .collect();
        let valid = all.iter().all(|constraints| constraints.has_valid_selectors());
        let (exact, conditions) = (match_policy == "Exact", self.delegated_conditions());
        Webhook {
            phase: self.phase,
            rules: all.iter().flat_map(|constraints| constraints.webhook_rules()).collect(),
            kinds: Vec::new(),
            namespace_selector: self.constraints.namespace_selector.clone().filter(|_| valid),
            object_selector: self.constraints.object_selector.clone().filter(|_| valid),
            fine_grained: exact || timeout.is_some() || conditions.is_some(),
            match_conditions: conditions.unwrap_or_default(),
            exact,
            reinvoked: false,
            timeout_seconds: timeout.map(|seconds| seconds.clamp(1, 30)),
        }
    }

    /// The conditions that the API server can test in our place. We test them all again, so leaving one out is safe.
    fn delegated_conditions(&self) -> Option<Vec<MatchCondition>> {
        let local = |condition: &api::MatchCondition| condition.expression.contains("namespaceObject");
        let env = Env::new(Dialect::Webhook);
        let plain = |condition: &api::MatchCondition| env.compile(&condition.expression, Expect::Bool).is_ok();
        if self.conditions.is_empty() || !self.conditions.iter().all(|condition| local(condition) || plain(condition)) {
            return None;
        }
        let pod = [AutogenTarget { version: "v1".into(), kind: "Pod".into(), ..AutogenTarget::default() }];
        let own = (String::from("autogen"), &pod[..], self.conditions);
        let copies = self.derived.iter().map(|(derived, conditions)| {
            (format!("autogen-{}", derived.layout.name), derived.targets.as_slice(), *conditions)
        });
        let mut delegated = Vec::new();
        for (prefix, targets, conditions) in [own].into_iter().chain(copies) {
            for api::MatchCondition { name, expression } in conditions.iter().filter(|condition| !local(condition)) {
                delegated.push(if self.derived.is_empty() {
                    MatchCondition { name: name.clone(), expression: expression.clone() }
                } else {
                    let expression = format!("!({}) || ({expression})", guard(targets));
                    MatchCondition { name: format!("{prefix}-{name}"), expression }
                });
            }
        }
        if !self.is_safe(&delegated, &env) {
            delegated.clear();
        }
        Some(delegated)
    }

    fn is_safe(&self, conditions: &[MatchCondition], env: &Env) -> bool {
        let distinct: BTreeSet<&str> = conditions.iter().map(|condition| condition.name.as_str()).collect();
        // A guard reads `object`, which the API server leaves null on DELETE; the error would block every deletion.
        let mut operations = self.constraints.resource_rules.iter().flat_map(|rule| &rule.operations);
        let guards_fail =
            !self.derived.is_empty() && operations.any(|operation| operation == "DELETE" || operation == "*");
        !guards_fail
            && conditions.len() <= MAX_CONDITIONS
            && distinct.len() == conditions.len()
            && distinct.into_iter().all(names::is_qualified_name)
            && conditions.iter().all(|condition| env.compile(&condition.expression, Expect::Bool).is_ok())
    }
}

/// Kyverno's text, down to the missing blank, so that a switch leaves the webhook as it was.
fn guard(targets: &[AutogenTarget]) -> String {
    let term = |target: &AutogenTarget| {
        format!(
            "(object.apiVersion == '{}' && object.kind =='{}')",
            api_version(&target.group, &target.version),
            target.kind
        )
    };
    targets.iter().map(term).collect::<Vec<_>>().join(" || ")
}
