//! The spans that are exported, and the layer that collects them. They name objects and policies, and hold none of
//! their content.

use std::fmt::Debug;
use std::sync::LazyLock;

use ephor_formats::text::cut;
use ephor_lookup::Lookup;
use ephor_policy::{Policy, Request, Response};
use parking_lot::Mutex;
use prost::Message;
use tracing::field::{Empty, Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Span, Subscriber, trace_span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::wire::{self, Attribute};
use crate::metrics::{Metric, operation_label};

/// No log line has this target, so its spans exist only while tracing is on.
pub(crate) const TARGET: &str = "otlp";
/// With [`LONGEST_VALUE`], this keeps one call below the 4 MiB that a collector accepts.
const MOST_WAITING: usize = 2048;
const LONGEST_VALUE: usize = 253;

static ENDED: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
static DROPPED: LazyLock<Metric> =
    LazyLock::new(|| Metric::counter("ephor_spans_dropped_total", "Spans that found the export queue full.", &[]));

/// A call to a webhook. It continues the API server's trace, if that has one.
pub(crate) fn webhook(head: &http::request::Parts) -> Span {
    trace_span!(
        target: TARGET,
        "webhook",
        url.path = head.uri.path(),
        traceparent = head.headers.get("traceparent").and_then(|value| value.to_str().ok()),
    )
}

pub(crate) fn policy(policy: &Policy, request: &Request<'_>) -> Span {
    trace_span!(
        target: TARGET,
        "policy",
        policy.kind = policy.kind().name(),
        policy.name = policy.identity().key,
        policy.results = Empty,
        resource.kind = request.resource.kind,
        resource.namespace = request.namespace,
        resource.name = request.name,
        resource.operation = operation_label(request.operation),
    )
}

pub(crate) fn conclude(policy: &Span, response: &Response<'_>) {
    if !policy.is_disabled() {
        let outcomes: Vec<_> = response.results.iter().map(|result| result.outcome.as_str()).collect();
        policy.record("policy.results", outcomes.join(","));
    }
}

/// Only the sort of lookup is told, since a path or a URL may hold data of a Secret.
pub(crate) fn lookup(lookup: &Lookup) -> Span {
    let sort = || match lookup {
        Lookup::Http(_) | Lookup::Addresses { .. } => "network",
        _ if lookup.is_for_registries() => "registry",
        Lookup::GlobalContext { .. } => "global context",
        _ => "API server",
    };
    trace_span!(target: TARGET, "lookup", lookup.source = sort())
}

/// The encoded spans that have ended since the last call.
pub(super) fn take_ended() -> Vec<Vec<u8>> {
    std::mem::take(&mut *ENDED.lock())
}

pub(crate) struct Recorder;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let parent = span.parent().and_then(|parent| {
            parent.extensions().get::<wire::Span>().map(|parent| (parent.trace_id.clone(), parent.id.clone()))
        });
        let (trace_id, parent_id) = parent.unwrap_or_else(|| (fastrand::u128(1..).to_be_bytes().into(), Vec::new()));
        let (id, name) = (fastrand::u64(1..).to_be_bytes().into(), span.name().into());
        let mut open = wire::Span { trace_id, id, parent_id, name, start: wire::now(), ..Default::default() };
        attributes.record(&mut open);
        span.extensions_mut().insert(open);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(open) = span.extensions_mut().get_mut::<wire::Span>()
        {
            values.record(open);
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(open) = context.span(&id).and_then(|span| span.extensions_mut().remove::<wire::Span>()) else {
            return;
        };
        let (encoded, mut ended) = (wire::Span { end: wire::now(), ..open }.encode_to_vec(), ENDED.lock());
        if ended.len() < MOST_WAITING { ended.push(encoded) } else { DROPPED.add(&[], 1.0) }
    }
}

impl Visit for wire::Span {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() != "traceparent" {
            self.attributes.push(Attribute::new(field.name(), cut(value, LONGEST_VALUE)));
        } else if let Some(ids) = remote_parent(value) {
            (self.trace_id, self.parent_id) = ids;
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// The trace and the span that a W3C `traceparent` names, if the caller records them.
fn remote_parent(header: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut parts = header.split('-').skip(1).map(|part| u128::from_str_radix(part, 16).ok().filter(|id| *id != 0));
    let (trace, span, flags) = (parts.next()??, u64::try_from(parts.next()??).ok()?, parts.next()??);
    (flags & 1 == 1).then(|| (trace.to_be_bytes().into(), span.to_be_bytes().into()))
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::prelude::*;

    use super::*;

    #[test]
    fn spans_continue_the_callers_trace_and_wait_in_a_bounded_queue() {
        let _recording = tracing::subscriber::set_default(tracing_subscriber::registry().with(Recorder));
        let call = |traceparent: &str| {
            let (head, ()) =
                http::Request::post("/vpol").header("traceparent", traceparent).body(()).unwrap().into_parts();
            webhook(&head).in_scope(|| drop(lookup(&Lookup::Addresses { host: "private".into() })));
            let spans = take_ended().into_iter().map(|bytes| wire::Span::decode(&*bytes).unwrap());
            <[_; 2]>::try_from(spans.collect::<Vec<_>>()).unwrap()
        };
        let ids = format!("00-{}-{}", "07".repeat(16), "09".repeat(8));
        let [inner, outer] = call(&format!("{ids}-01"));
        assert_eq!((outer.trace_id, outer.parent_id), (vec![7; 16], vec![9; 8]));
        assert_eq!((inner.trace_id, inner.parent_id), (vec![7; 16], outer.id));
        assert_eq!(inner.attributes, [Attribute::new("lookup.source", "network")]);
        assert_eq!(outer.attributes, [Attribute::new("url.path", "/vpol")]);
        for unusable in [format!("{ids}-00"), "00-x-y-01".into()] {
            assert!(call(&unusable)[1].parent_id.is_empty(), "{unusable}");
        }

        (0..=MOST_WAITING).for_each(|_| drop(lookup(&Lookup::Namespace { name: String::new() })));
        assert_eq!(take_ended().len(), MOST_WAITING);
    }
}
