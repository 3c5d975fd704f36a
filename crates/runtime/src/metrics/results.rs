//! Kyverno's metrics of policy results, for admission and scans alike.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use ephor_policy::{Operation, Origin, PolicySet, Request, Response};

use super::Metric;

static VALIDATING: LazyLock<[Metric; 2]> = LazyLock::new(|| {
    let labels = &[
        "policy_name",
        "policy_namespace",
        "resource_kind",
        "resource_namespace",
        "resource_request_operation",
        "policy_validation_mode",
        "policy_background_mode",
        "execution_cause",
        "result",
    ];
    [
        Metric::counter("kyverno_validating_policy_results_total", "Results of ValidatingPolicies.", labels),
        Metric::histogram("kyverno_validating_policy_execution_duration_seconds", "The time to a result.", labels),
    ]
});

pub(crate) fn evaluated(request: &Request<'_>, response: &Response<'_>, time: Duration) {
    let policy = response.policy;
    for result in &response.results {
        let labels = [
            policy.identity().name.as_str(),
            &policy.identity().namespace,
            request.resource.kind,
            request.namespace,
            operation_label(request.operation),
            if policy.enforces() { "Deny" } else { "Audit" },
            if policy.runs_in_background() { "true" } else { "false" },
            if request.origin == Origin::Admission { "admission_request" } else { "background_scan" },
            result.outcome.as_str(),
        ];
        Metric::timed(&VALIDATING, &labels, time);
    }
}

/// Drops the series of deleted policies, which would otherwise use up the limit on series.
pub(crate) fn forget_all_but(policies: &PolicySet) {
    let names: HashSet<&str> =
        policies.policies().iter().map(|active| active.policy().identity().name.as_str()).collect();
    VALIDATING.iter().for_each(|metric| metric.retain("policy_name", |name| names.contains(name)));
}

pub fn operation_label(operation: Operation) -> &'static str {
    match operation {
        Operation::Create => "create",
        Operation::Update => "update",
        Operation::Delete => "delete",
        Operation::Connect => "connect",
    }
}
