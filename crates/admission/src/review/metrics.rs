//! Kyverno's admission metrics.

use std::sync::LazyLock;
use std::time::Duration;

use ephor_policy::{Phase, Request};
use ephor_runtime::metrics::{Metric, operation_label};
use http::StatusCode;

const REVIEW_LABELS: &[&str] =
    &["resource_kind", "resource_namespace", "resource_request_operation", "request_allowed", "request_webhook"];
const HTTP_LABELS: &[&str] = &["http_method", "http_url"];

static REVIEWS: LazyLock<[Metric; 2]> = LazyLock::new(|| {
    [
        Metric::counter("kyverno_admission_requests_total", "Reviews that got a verdict.", REVIEW_LABELS),
        Metric::histogram("kyverno_admission_review_duration_seconds", "The time to a verdict.", REVIEW_LABELS),
    ]
});
static CALLS: LazyLock<[Metric; 2]> = LazyLock::new(|| {
    [
        Metric::counter("kyverno_http_requests_total", "Calls to a webhook.", HTTP_LABELS),
        Metric::histogram("kyverno_http_requests_duration_seconds", "The time to answer a call.", HTTP_LABELS),
    ]
});
static UNDECIDED: LazyLock<Metric> = LazyLock::new(|| {
    Metric::counter(
        "ephor_admission_undecided_total",
        "Calls that were left to the webhook's failurePolicy.",
        &["code"],
    )
});

pub(super) fn reviewed(request: &Request<'_>, phase: Phase, allowed: bool, time: Duration) {
    let webhook = match phase {
        Phase::Mutating => "MutatingWebhookConfiguration",
        Phase::Validating => "ValidatingWebhookConfiguration",
    };
    let allowed = if allowed { "true" } else { "false" };
    Metric::timed(
        &REVIEWS,
        &[request.resource.kind, request.namespace, operation_label(request.operation), allowed, webhook],
        time,
    );
}

/// `stem` is the path without the policies' names, of which there is no end.
pub(super) fn served(stem: &str, status: StatusCode, time: Duration) {
    Metric::timed(&CALLS, &["POST", stem], time);
    if status != StatusCode::OK {
        UNDECIDED.add(&[status.as_str()], 1.0);
    }
}
