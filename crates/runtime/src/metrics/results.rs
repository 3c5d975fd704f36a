//! Kyverno's metrics of policy results, for admission and scans alike.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use ephor_policy::{Operation, Origin, Policy, PolicySet, Request, Response, RuleResult, Stage};

use super::{Metric, Timings};

/// The labels of the CEL kinds. Mutating policies have all but the last, and generating ones all but the last two.
const CEL_LABELS: &[&str] = &[
    "policy_name",
    "policy_namespace",
    "resource_kind",
    "resource_namespace",
    "resource_request_operation",
    "execution_cause",
    "result",
    "policy_background_mode",
    "policy_validation_mode",
];
const MUTATING_LABELS: &[&str] = CEL_LABELS.split_at(8).0;
const GENERATING_LABELS: &[&str] = CEL_LABELS.split_at(7).0;
const CLASSIC_LABELS: &[&str] = &[
    "policy_name",
    "policy_namespace",
    "policy_validation_mode",
    "policy_background_mode",
    "policy_type",
    "resource_kind",
    "resource_namespace",
    "resource_request_operation",
    "rule_name",
    "rule_type",
    "rule_result",
    "rule_execution_cause",
    "dry_run",
];

static RESULTS: LazyLock<[[Metric; 2]; 5]> = LazyLock::new(|| {
    [
        [
            Metric::counter("kyverno_policy_results_total", "Results of classic rules.", CLASSIC_LABELS),
            Metric::histogram(
                "kyverno_policy_execution_duration_seconds",
                "The time to such a result.",
                CLASSIC_LABELS,
            ),
        ],
        [
            Metric::counter("kyverno_validating_policy_results_total", "Results of ValidatingPolicies.", CEL_LABELS),
            Metric::histogram(
                "kyverno_validating_policy_execution_duration_seconds",
                "The time to such a result.",
                CEL_LABELS,
            ),
        ],
        [
            Metric::counter("kyverno_mutating_policy_results_total", "Results of MutatingPolicies.", MUTATING_LABELS),
            Metric::histogram(
                "kyverno_mutating_policy_execution_duration_seconds",
                "The time to such a result.",
                MUTATING_LABELS,
            ),
        ],
        [
            Metric::counter(
                "kyverno_generating_policy_results_total",
                "Results of GeneratingPolicies.",
                GENERATING_LABELS,
            ),
            Metric::histogram(
                "kyverno_generating_policy_execution_duration_seconds",
                "The time to such a result.",
                GENERATING_LABELS,
            ),
        ],
        [
            Metric::counter(
                "kyverno_image_validating_policy_results_total",
                "Results of ImageValidatingPolicies.",
                CEL_LABELS,
            ),
            Metric::histogram(
                "kyverno_image_validating_policy_execution_duration_seconds",
                "The time to such a result.",
                CEL_LABELS,
            ),
        ],
    ]
});

static EXCEPTION_USES: LazyLock<Metric> = LazyLock::new(|| {
    Metric::counter("ephor_exception_uses_total", "Results in which an exception exempted something.", &["exception"])
});

/// `times` has each policy's, which its rules share equally.
pub(crate) fn evaluated(request: &Request<'_>, stage: Stage, responses: &[Response<'_>], times: &[Duration]) {
    if request.focus.triggers_only {
        return;
    }
    for exception in responses.iter().flat_map(|response| &response.results).flat_map(RuleResult::exceptions_used) {
        EXCEPTION_USES.add(&[&exception.identity().key], 1.0);
    }
    let mut times = times.iter();
    for alike in responses.chunk_by(|one, next| one.policy.kind() == next.policy.kind()) {
        let shares = alike.iter().zip(&mut times).filter_map(|(response, time)| {
            Some((response, time.checked_div(u32::try_from(response.results.len()).ok()?)?))
        });
        match alike.first().map(|response| response.policy) {
            Some(policy) if !policy.kind().is_classic() => count_cel(request, policy.nominal_stage("", stage), shares),
            _ => count_classic(request, stage, shares),
        }
    }
}

fn count_classic<'r>(request: &Request<'_>, stage: Stage, shares: impl Iterator<Item = (&'r Response<'r>, Duration)>) {
    let ([classic, ..], [kind, namespace, operation, cause]) = (&*RESULTS, request_labels(request));
    let (mut timings, dry_run) = (Timings::begin(classic), flag(request.dry_run));
    for (Response { policy, results, .. }, time) in shares {
        let [name, home, mode, background, scope] = classic_labels(policy);
        for result in results {
            let (rule, outcome) = (result.rule, result.outcome.as_str());
            let rule_type = rule_type_label(policy.nominal_stage(rule, stage));
            let labels = [
                name, home, mode, background, scope, kind, namespace, operation, rule, rule_type, outcome, cause,
                dry_run,
            ];
            timings.add(&labels, time);
        }
    }
}

fn count_cel<'r>(request: &Request<'_>, stage: Stage, shares: impl Iterator<Item = (&'r Response<'r>, Duration)>) {
    let [_, validating, mutating, generating, verifying] = &*RESULTS;
    let (metrics, names) = match stage {
        Stage::VerifyImages => (verifying, CEL_LABELS),
        Stage::Validate => (validating, CEL_LABELS),
        Stage::Mutate | Stage::MutateExisting => (mutating, MUTATING_LABELS),
        Stage::Generate => (generating, GENERATING_LABELS),
        Stage::Delete => return,
    };
    let (mut timings, [kind, namespace, operation, cause]) = (Timings::begin(metrics), request_labels(request));
    for (Response { policy, results, .. }, time) in shares {
        let (identity, background) = (policy.identity(), flag(policy.runs_in_background()));
        let mode = if policy.enforces() { "Deny" } else { "Audit" };
        for outcome in results.iter().map(|result| result.outcome.as_str()) {
            let labels =
                [&identity.name, &identity.namespace, kind, namespace, operation, cause, outcome, background, mode];
            timings.add(labels.split_at(names.len()).0, time);
        }
    }
}

fn request_labels<'a>(request: &Request<'a>) -> [&'a str; 4] {
    let cause = if request.origin == Origin::Admission { "admission_request" } else { "background_scan" };
    [request.resource.kind, request.namespace, operation_label(request.operation), cause]
}

/// Drops the series of deleted policies and exceptions, which would otherwise use up the limit on series.
pub(crate) fn forget_all_but(policies: &PolicySet) {
    let names: HashSet<&str> =
        policies.policies().iter().map(|active| active.policy().identity().name.as_str()).collect();
    RESULTS.iter().flatten().for_each(|metric| metric.retain("policy_name", |name| names.contains(name)));
    let keys: HashSet<&str> = policies.exceptions().iter().map(|exception| &*exception.identity().key).collect();
    EXCEPTION_USES.retain("exception", |key| keys.contains(key));
    // An exception that nothing uses shows as zero.
    keys.into_iter().for_each(|key| EXCEPTION_USES.add(&[key], 0.0));
}

/// A classic policy's `policy_name`, `policy_namespace`, `policy_validation_mode`, `policy_background_mode` and
/// `policy_type`.
pub fn classic_labels(policy: &Policy) -> [&str; 5] {
    let identity = policy.identity();
    let (namespace, scope) =
        if policy.kind().is_namespaced() { (&*identity.namespace, "namespaced") } else { ("-", "cluster") };
    let mode = if policy.enforces() { "enforce" } else { "audit" };
    [&identity.name, namespace, mode, flag(policy.runs_in_background()), scope]
}

pub fn rule_type_label(stage: Stage) -> &'static str {
    match stage {
        Stage::Validate => "validate",
        Stage::VerifyImages => "imageVerify",
        Stage::Mutate | Stage::MutateExisting => "mutate",
        Stage::Generate => "generate",
        Stage::Delete => "delete",
    }
}

fn flag(set: bool) -> &'static str {
    if set { "true" } else { "false" }
}

pub fn operation_label(operation: Operation) -> &'static str {
    match operation {
        Operation::Create => "create",
        Operation::Update => "update",
        Operation::Delete => "delete",
        Operation::Connect => "connect",
    }
}
