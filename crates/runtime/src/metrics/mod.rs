//! Prometheus metrics and the probes, on `--metricsPort`.
//!
//! A series is one short string and a few numbers, because a thousand policies make many of them. They become the
//! `prometheus` crate's types only during a scrape.

mod exposure;
mod labels;
mod results;
mod series;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::{Method, StatusCode};
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::{Mutex, MutexGuard};
use prometheus::TextEncoder;
use prometheus::proto::MetricType;

use self::exposure::Exposure;
use self::labels::Labels;
pub use self::results::{classic_labels, operation_label, rule_type_label};
pub(crate) use self::results::{evaluated, forget_all_but};
use self::series::Family;
use crate::otlp::wire;
use crate::server::{self, Reply};
use crate::watch::Source;
use crate::{Mirror, Process, StartError};

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
static INFO: LazyLock<Metric> = LazyLock::new(|| Metric::gauge("kyverno_info", "The running version.", &["version"]));

#[derive(Default)]
struct Registry {
    families: Vec<Arc<Mutex<Family>>>,
    exposure: Arc<Exposure>,
}

/// One named metric, to be kept in a `static`. Label values are given in the order of the label names.
pub struct Metric(Arc<Mutex<Family>>);

impl Metric {
    pub fn counter(name: &'static str, help: &'static str, labels: &'static [&'static str]) -> Self {
        Self::register(Family::new(MetricType::COUNTER, name, help, labels))
    }

    pub fn gauge(name: &'static str, help: &'static str, labels: &'static [&'static str]) -> Self {
        Self::register(Family::new(MetricType::GAUGE, name, help, labels))
    }

    pub fn histogram(name: &'static str, help: &'static str, labels: &'static [&'static str]) -> Self {
        Self::register(Family::new(MetricType::HISTOGRAM, name, help, labels))
    }

    fn register(mut family: Family) -> Self {
        let mut registry = REGISTRY.lock();
        family.expose(&registry.exposure);
        let family = Arc::new(Mutex::new(family));
        registry.families.push(Arc::clone(&family));
        Metric(family)
    }

    /// Adds to a counter or a gauge, or makes an observation in a histogram.
    pub fn add(&self, labels: &[&str], value: f64) {
        self.0.lock().add(&Labels::new(labels), value);
    }

    /// Counts an event in the first metric, and observes its duration in the second.
    pub fn timed(metrics: &[Metric; 2], labels: &[&str], time: Duration) {
        Timings::begin(metrics).add(labels, time);
    }

    pub fn set(&self, labels: &[&str], value: f64) {
        self.0.lock().record(&Labels::new(labels), |series, _| series.sum = value);
    }

    /// Drops the series whose value of this label is not wanted any more.
    pub fn retain(&self, label: &str, wanted: impl Fn(&str) -> bool) {
        self.0.lock().retain(label, wanted);
    }
}

/// As [`Metric::timed`], for a row of events. It holds the locks of both metrics.
struct Timings<'a> {
    counter: MutexGuard<'a, Family>,
    histogram: MutexGuard<'a, Family>,
    labels: Labels<'a>,
}

impl<'a> Timings<'a> {
    fn begin([counter, histogram]: &'a [Metric; 2]) -> Self {
        Timings { counter: counter.0.lock(), histogram: histogram.0.lock(), labels: Labels::default() }
    }

    fn add(&mut self, labels: &[&'a str], time: Duration) {
        self.labels.change_to(labels);
        self.counter.add(&self.labels, 1.0);
        self.histogram.add(&self.labels, time.as_secs_f64());
    }
}

pub(crate) async fn serve(process: &Process) -> Result<(), StartError> {
    let flags = process.flags();
    let listener = server::listen(&flags.metrics_host, flags.metrics_port).await?;
    if flags.disable_metrics {
        expose(Arc::new(Exposure::nothing()));
    } else {
        let identity = process.identity();
        let source = Source::of::<ConfigMap>().within(&identity.namespace).named(&identity.metrics_settings);
        tokio::spawn(follow(Mirror::start(process, &source, |object, _| Arc::new(Exposure::read(object)))));
    }
    let tls = flags.metrics_tls.start(process).map(server::acceptor).transpose()?;
    let process = process.clone();
    tokio::spawn(server::serve_pages(listener, tls, move |method, path| match (method, path) {
        (&Method::GET, "/metrics") if !process.flags().disable_metrics => scrape(),
        _ => server::probe(&process, path).unwrap_or_else(|| Reply::text(StatusCode::NOT_FOUND, "no such page")),
    }));
    Ok(())
}

async fn follow(mut settings: Mirror<Arc<Exposure>>) {
    loop {
        let exposure = settings.only().unwrap_or_default();
        let lifetime = exposure.refresh_interval.unwrap_or(Duration::MAX);
        expose(exposure);
        INFO.set(&[env!("CARGO_PKG_VERSION")], 1.0);
        if tokio::time::timeout(lifetime, settings.changed()).await.is_err() {
            REGISTRY.lock().families.iter().for_each(|family| family.lock().reset());
        }
    }
}

fn expose(exposure: Arc<Exposure>) {
    let mut registry = REGISTRY.lock();
    registry.families.iter().for_each(|family| family.lock().expose(&exposure));
    registry.exposure = exposure;
}

/// Requests wait only for a copy, and one exists at a time.
fn copies() -> impl Iterator<Item = Family> + Send {
    let families = REGISTRY.lock().families.clone();
    families.into_iter().map(|family| family.lock().clone())
}

pub(crate) fn as_otlp() -> impl Iterator<Item = wire::Metric> + Send {
    copies().flat_map(Family::into_otlp)
}

/// Every metric of this process, in Prometheus' text format.
pub fn as_text() -> prometheus::Result<String> {
    let mut text = String::new();
    copies().try_for_each(|family| family.write(&TextEncoder::new(), &mut text))?;
    Ok(text)
}

fn scrape() -> Reply {
    match as_text() {
        Ok(text) => Reply { status: StatusCode::OK, content_type: prometheus::TEXT_FORMAT, body: text.into_bytes() },
        Err(error) => Reply::text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}
