//! The part of OTLP's protobuf schema that is sent. The generated crate would bring the whole OpenTelemetry SDK along.
//!
//! A nested message is the same on the wire as its bytes, which lets metrics and traces share their outer messages.

use prost::Message;

pub(crate) const CUMULATIVE: i32 = 2;

/// `ExportMetricsServiceRequest` or `ExportTraceServiceRequest`, for one resource.
#[derive(Message)]
pub(super) struct Export {
    #[prost(message, required, tag = "1")]
    pub(super) batch: Batch,
}

#[derive(Message)]
pub(super) struct Batch {
    #[prost(message, required, tag = "1")]
    pub(super) resource: Resource,
    #[prost(message, required, tag = "2")]
    pub(super) scope: Scope,
}

#[derive(Clone, Message)]
pub(super) struct Resource {
    #[prost(message, repeated, tag = "1")]
    pub(super) attributes: Vec<Attribute>,
}

#[derive(Message)]
pub(super) struct Scope {
    /// Each is a [`Metric`], or each a [`Span`].
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub(super) items: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: Text,
}

#[derive(Clone, PartialEq, Message)]
struct Text {
    #[prost(string, required, tag = "1")]
    text: String,
}

impl Attribute {
    pub(crate) fn new(key: &str, text: impl Into<String>) -> Self {
        Attribute { key: key.into(), value: Text { text: text.into() } }
    }
}

#[derive(Message)]
pub(super) struct Span {
    #[prost(bytes = "vec", tag = "1")]
    pub(super) trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub(super) parent_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub(super) name: String,
    #[prost(fixed64, tag = "7")]
    pub(super) start: u64,
    #[prost(fixed64, tag = "8")]
    pub(super) end: u64,
    #[prost(message, repeated, tag = "9")]
    pub(super) attributes: Vec<Attribute>,
}

/// It has one of `gauge`, `sum` and `histogram`.
#[derive(Message)]
pub(crate) struct Metric {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "2")]
    pub(crate) description: String,
    #[prost(message, optional, tag = "5")]
    pub(crate) gauge: Option<Points>,
    #[prost(message, optional, tag = "7")]
    pub(crate) sum: Option<Points>,
    #[prost(message, optional, tag = "9")]
    pub(crate) histogram: Option<Points>,
}

#[derive(Message)]
pub(crate) struct Points {
    /// Each is a [`Distribution`] in a histogram, and else a [`Number`].
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub(crate) points: Vec<Vec<u8>>,
    #[prost(int32, tag = "2")]
    pub(crate) temporality: i32,
    #[prost(bool, tag = "3")]
    pub(crate) monotonic: bool,
}

#[derive(Message)]
pub(crate) struct Number {
    #[prost(fixed64, tag = "2")]
    pub(crate) start: u64,
    #[prost(fixed64, tag = "3")]
    pub(crate) time: u64,
    #[prost(double, required, tag = "4")]
    pub(crate) value: f64,
    #[prost(message, repeated, tag = "7")]
    pub(crate) attributes: Vec<Attribute>,
}

#[derive(Message)]
pub(crate) struct Distribution {
    #[prost(fixed64, tag = "2")]
    pub(crate) start: u64,
    #[prost(fixed64, tag = "3")]
    pub(crate) time: u64,
    #[prost(fixed64, tag = "4")]
    pub(crate) count: u64,
    #[prost(double, required, tag = "5")]
    pub(crate) sum: f64,
    #[prost(fixed64, repeated, tag = "6")]
    pub(crate) buckets: Vec<u64>,
    #[prost(double, repeated, tag = "7")]
    pub(crate) bounds: Vec<f64>,
    #[prost(message, repeated, tag = "9")]
    pub(crate) attributes: Vec<Attribute>,
}

/// The time, as OTLP counts it.
pub(crate) fn now() -> u64 {
    u64::try_from(jiff::Timestamp::now().as_nanosecond()).unwrap_or_default()
}
