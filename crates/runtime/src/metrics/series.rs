//! The series of one metric, bounded in number and in size.

use std::collections::HashMap;

use nohash_hasher::BuildNoHashHasher;
use prometheus::TextEncoder;
use prometheus::proto::{self, MetricType};
use prost::Message;

use super::exposure::{Exposure, Shape};
use super::labels::{Labels, MOST_LABELS, OVERFLOW, shortened};
use crate::otlp::wire;

/// Past this many series, new ones are counted in one whose labels are all [`OVERFLOW`].
const MOST_SERIES: usize = 10_000;
/// Ends each value in a series' labels. It is no part of any UTF-8 text.
const END: u8 = 0xff;

#[derive(Clone)]
pub(super) struct Family {
    kind: MetricType,
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
    namespace_label: Option<usize>,
    shape: Shape,
    /// By the sum of the exposed labels' hashes.
    series: HashMap<u64, Series, BuildNoHashHasher<u64>>,
    /// When the series last started again.
    since: u64,
}

#[derive(Clone, Default)]
pub(super) struct Series {
    labels: Box<[u8]>,
    pub(super) sum: f64,
    /// One count for each bound and one for the rest; empty unless the metric is a histogram.
    buckets: Box<[u64]>,
}

impl Shape {
    fn exposed<'a, T: Copy>(&'a self, all: &'a [T]) -> impl Iterator<Item = T> {
        all.iter().enumerate().filter(|(position, _)| !self.hidden.contains(position)).map(|(_, one)| *one)
    }
}

impl Family {
    pub(super) fn new(
        kind: MetricType,
        name: &'static str,
        help: &'static str,
        labels: &'static [&'static str],
    ) -> Self {
        debug_assert!(labels.len() <= MOST_LABELS);
        let namespace_label = labels.iter().position(|label| *label == "resource_namespace");
        let (shape, series) = Default::default();
        Family { kind, name, help, labels, namespace_label, shape, series, since: wire::now() }
    }

    /// Series of another shape cannot be continued, so they start again.
    pub(super) fn expose(&mut self, exposure: &Exposure) {
        let mut shape = exposure.shape(self.name, self.labels);
        if self.kind != MetricType::HISTOGRAM {
            shape.bounds.clear();
        }
        if self.namespace_label.is_none() {
            shape.namespaces = Default::default();
        }
        if shape != self.shape {
            (self.shape, self.series, self.since) = (shape, HashMap::default(), wire::now());
        }
    }

    /// Gauges stay, since nothing would set them again.
    pub(super) fn reset(&mut self) {
        if self.kind != MetricType::GAUGE {
            (self.series, self.since) = (HashMap::default(), wire::now());
        }
    }

    pub(super) fn add(&mut self, labels: &Labels<'_>, value: f64) {
        self.record(labels, |series, bounds| series.add(value, bounds));
    }

    pub(super) fn record(&mut self, labels: &Labels<'_>, update: impl FnOnce(&mut Series, &[f64])) {
        let namespace = self.namespace_label.and_then(|position| labels.values().get(position));
        if !self.shape.enabled || namespace.is_some_and(|namespace| !self.shape.namespaces.keeps(namespace)) {
            return;
        }
        match self.series.get_mut(&labels.key(&self.shape.hidden)) {
            Some(series) => update(series, &self.shape.bounds),
            None => self.record_first(labels, update),
        }
    }

    #[cold]
    fn record_first(&mut self, labels: &Labels<'_>, update: impl FnOnce(&mut Series, &[f64])) {
        let others = || Labels::new([OVERFLOW; MOST_LABELS].split_at(self.labels.len()).0);
        let labels = if self.series.len() < MOST_SERIES { labels } else { &others() };
        let buckets = if self.kind == MetricType::HISTOGRAM { self.shape.bounds.len() + 1 } else { 0 };
        let spelled = self.shape.exposed(labels.values()).flat_map(|value| shortened(value).bytes().chain([END]));
        let new = || Series { labels: spelled.collect(), sum: 0.0, buckets: vec![0; buckets].into() };
        update(self.series.entry(labels.key(&self.shape.hidden)).or_insert_with(new), &self.shape.bounds);
    }

    pub(super) fn retain(&mut self, label: &str, wanted: impl Fn(&str) -> bool) {
        let position = self.exposed_labels().position(|name| name == label);
        if let Some(position) = position {
            self.series.retain(|_, series| {
                series.values().nth(position).is_none_or(|value| value == OVERFLOW || wanted(value))
            });
        }
    }

    pub(super) fn write(&self, encoder: &TextEncoder, text: &mut String) -> prometheus::Result<()> {
        let mut series: Vec<&Series> = self.series.values().collect();
        series.sort_unstable_by_key(|series| &series.labels);
        // The crate's types are large, so only a few exist at a time. Each batch but the first loses its header.
        for (number, batch) in series.chunks(128).enumerate() {
            let mut family = proto::MetricFamily::default();
            family.set_name(self.name.into());
            family.set_help(self.help.into());
            family.set_field_type(self.kind);
            family.set_metric(batch.iter().map(|series| self.sample(series)).collect());
            let lines = encoder.encode_to_string(&[family])?;
            text.extend(lines.split_inclusive('\n').filter(|line| number == 0 || !line.starts_with('#')));
        }
        Ok(())
    }

    /// In parts that a collector accepts. As in Kyverno, the collector adds the `_total` of a counter.
    pub(super) fn into_otlp(mut self) -> impl Iterator<Item = wire::Metric> {
        let (mut series, time) = (std::mem::take(&mut self.series).into_values(), wire::now());
        std::iter::from_fn(move || {
            let points: Vec<_> = series.by_ref().take(512).map(|series| self.point(&series, time)).collect();
            if points.is_empty() {
                return None;
            }
            let mut metric =
                wire::Metric { name: self.name.into(), description: self.help.into(), ..Default::default() };
            let (place, temporality, monotonic) = match self.kind {
                MetricType::HISTOGRAM => (&mut metric.histogram, wire::CUMULATIVE, false),
                MetricType::COUNTER => {
                    metric.name = self.name.trim_end_matches("_total").into();
                    (&mut metric.sum, wire::CUMULATIVE, true)
                }
                _ => (&mut metric.gauge, 0, false),
            };
            *place = Some(wire::Points { points, temporality, monotonic });
            Some(metric)
        })
    }

    fn point(&self, series: &Series, time: u64) -> Vec<u8> {
        let pairs = self.exposed_labels().zip(series.values());
        let (start, attributes) = (self.since, pairs.map(|(name, value)| wire::Attribute::new(name, value)).collect());
        if self.kind != MetricType::HISTOGRAM {
            return wire::Number { start, time, value: series.sum, attributes }.encode_to_vec();
        }
        let (count, buckets, bounds) =
            (series.buckets.iter().sum(), series.buckets.to_vec(), self.shape.bounds.clone());
        wire::Distribution { start, time, count, sum: series.sum, buckets, bounds, attributes }.encode_to_vec()
    }

    fn exposed_labels(&self) -> impl Iterator<Item = &'static str> {
        self.shape.exposed(self.labels)
    }

    fn sample(&self, series: &Series) -> proto::Metric {
        let pairs = self.exposed_labels().zip(series.values()).map(|(name, value)| {
            let mut pair = proto::LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        });
        let mut sample = proto::Metric::from_label(pairs.collect());
        match self.kind {
            MetricType::HISTOGRAM => sample.set_histogram(series.histogram(&self.shape.bounds)),
            MetricType::COUNTER => {
                let mut counter = proto::Counter::default();
                counter.set_value(series.sum);
                sample.set_counter(counter);
            }
            _ => {
                let mut gauge = proto::Gauge::default();
                gauge.set_value(series.sum);
                sample.set_gauge(gauge);
            }
        }
        sample
    }
}

impl Series {
    fn add(&mut self, value: f64, bounds: &[f64]) {
        self.sum += value;
        if let Some(count) = self.buckets.get_mut(bounds.iter().take_while(|bound| **bound < value).count()) {
            *count += 1;
        }
    }

    fn values(&self) -> impl Iterator<Item = &str> {
        self.labels.split(|byte| *byte == END).map(|value| str::from_utf8(value).unwrap_or_default())
    }

    fn histogram(&self, bounds: &[f64]) -> proto::Histogram {
        let mut below = 0;
        let buckets = bounds.iter().zip(&self.buckets).map(|(bound, count)| {
            below += count;
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(*bound);
            bucket.set_cumulative_count(below);
            bucket
        });
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(self.buckets.iter().sum());
        histogram.set_sample_sum(self.sum);
        histogram
    }
}

#[cfg(test)]
mod tests {
    use ephor_json::Document;
    use serde_json::json;

    use super::*;

    fn scraped<'a>(
        kind: MetricType,
        data: serde_json::Value,
        samples: impl IntoIterator<Item = (&'a str, f64)>,
    ) -> Vec<String> {
        let mut family = Family::new(kind, "m", "Help.", &["resource_namespace", "b"]);
        family.expose(&Exposure::read(Document::encode(&json!({"data": data})).unwrap().root()));
        for (namespace, value) in samples {
            family.record(&Labels::new(&[namespace, "\"\n"]), |series, bounds| series.add(value, bounds));
        }
        let mut text = String::new();
        family.write(&TextEncoder::new(), &mut text).unwrap();
        text.lines().skip(2).map(|line| line.replace(r#"b="\"\n""#, "b").replace("resource_namespace", "ns")).collect()
    }

    #[test]
    fn the_config_map_shapes_the_series() {
        let cases: [(_, _, &[&str]); 5] = [
            (MetricType::COUNTER, json!({}), &[r#"m{ns="x",b} 4"#, r#"m{ns="y",b} 2"#]),
            (MetricType::COUNTER, json!({"namespaces": r#"{"exclude": ["x"]}"#}), &[r#"m{ns="y",b} 2"#]),
            (MetricType::COUNTER, json!({"metricsExposure": r#"{"m": {"enabled": false}}"#}), &[]),
            (MetricType::GAUGE, json!({"metricsExposure": "{"}), &[r#"m{ns="x",b} 4"#, r#"m{ns="y",b} 2"#]),
            (
                MetricType::HISTOGRAM,
                json!({"bucketBoundaries": "2, 1", "metricsExposure": r#"{"m": {"disabledLabelDimensions": ["resource_namespace"]}}"#}),
                &[
                    r#"m_bucket{b,le="1"} 1"#,
                    r#"m_bucket{b,le="2"} 2"#,
                    r#"m_bucket{b,le="+Inf"} 3"#,
                    "m_sum{b} 6",
                    "m_count{b} 3",
                ],
            ),
        ];
        for (kind, data, lines) in cases {
            assert_eq!(scraped(kind, data.clone(), [("x", 1.0), ("y", 2.0), ("x", 3.0)]), lines, "{data}");
        }
    }

    #[test]
    fn otlp_has_the_same_series_in_parts() {
        let filled = |kind, count: usize| {
            let mut family = Family::new(kind, "m_total", "Help.", &["a"]);
            family.expose(&Exposure::default());
            (0..count).for_each(|number| {
                family.record(&Labels::new(&[&number.to_string()]), |series, bounds| series.add(0.02, bounds))
            });
            family.into_otlp().collect::<Vec<_>>()
        };
        let parts =
            filled(MetricType::COUNTER, 513).into_iter().map(|part| (part.name, part.sum.unwrap().points.len()));
        assert_eq!(parts.collect::<Vec<_>>(), [("m".into(), 512), ("m".into(), 1)]);
        assert_eq!(filled(MetricType::GAUGE, 1)[0].name, "m_total");
        let histogram = filled(MetricType::HISTOGRAM, 1).remove(0).histogram.unwrap();
        let point = wire::Distribution::decode(&*histogram.points[0]).unwrap();
        assert_eq!((point.count, point.sum, &point.buckets[..4]), (1, 0.02, &[0, 0, 1, 0][..]));
        assert_eq!(
            (point.buckets.len(), point.attributes),
            (point.bounds.len() + 1, vec![wire::Attribute::new("a", "0")])
        );
    }

    #[test]
    fn series_past_the_limit_are_counted_together() {
        let names: Vec<String> = (0..MOST_SERIES + 50).map(|number| number.to_string()).collect();
        let lines = scraped(MetricType::COUNTER, json!({}), names.iter().map(|name| (name.as_str(), 1.0)));
        assert_eq!(lines.len(), MOST_SERIES + 1);
        assert_eq!(lines[0], r#"m{ns="(other)",b="(other)"} 50"#);
    }
}
