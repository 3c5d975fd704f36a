//! The `kyverno-metrics` ConfigMap: which series exist, with which labels and buckets.

use std::collections::BTreeMap;
use std::time::Duration;

use ephor_json::Json;
use serde::Deserialize;

use crate::settings::{from_json, setting};

const BUCKETS: [f64; 15] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Exposure {
    disabled: bool,
    namespaces: NamespaceFilter,
    buckets: Option<Vec<f64>>,
    metrics: BTreeMap<String, Choice>,
    pub(super) refresh_interval: Option<Duration>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
pub(super) struct NamespaceFilter {
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Choice {
    enabled: Option<bool>,
    disabled_label_dimensions: Option<Vec<String>>,
    bucket_boundaries: Option<Vec<f64>>,
}

/// What the ConfigMap means for one metric.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Shape {
    pub(super) enabled: bool,
    /// The positions of the labels that are not exposed.
    pub(super) hidden: Vec<usize>,
    pub(super) bounds: Vec<f64>,
    pub(super) namespaces: NamespaceFilter,
}

impl Exposure {
    pub(super) fn nothing() -> Self {
        Exposure { disabled: true, ..Exposure::default() }
    }

    pub(super) fn read(object: Json<'_>) -> Self {
        let floats = |text: &str| text.split(',').map(|word| word.trim().parse()).collect::<Result<Vec<f64>, _>>();
        Exposure {
            disabled: false,
            namespaces: setting(object, "namespaces", from_json).unwrap_or_default(),
            buckets: setting(object, "bucketBoundaries", floats),
            metrics: setting(object, "metricsExposure", from_json).unwrap_or_default(),
            refresh_interval: setting(object, "metricsRefreshInterval", crate::flags::duration)
                .filter(|time| !time.is_zero()),
        }
    }

    pub(super) fn shape(&self, name: &str, labels: &[&str]) -> Shape {
        // Kyverno looks a counter up without `_total`, so the entries that its chart makes for counters do nothing.
        // Dashboards rely on the labels that those entries would drop.
        let choice = self.metrics.get(name.strip_suffix("_total").unwrap_or(name)).cloned().unwrap_or_default();
        let dropped = choice.disabled_label_dimensions.unwrap_or_default();
        let mut bounds = choice.bucket_boundaries.or_else(|| self.buckets.clone()).unwrap_or_else(|| BUCKETS.into());
        bounds.retain(|bound| bound.is_finite());
        bounds.sort_by(f64::total_cmp);
        bounds.dedup();
        Shape {
            enabled: !self.disabled && choice.enabled != Some(false),
            hidden: (0..)
                .zip(labels)
                .filter(|(_, label)| dropped.iter().any(|other| other == *label))
                .map(|it| it.0)
                .collect(),
            bounds,
            namespaces: self.namespaces.clone(),
        }
    }
}

impl NamespaceFilter {
    pub(super) fn keeps(&self, namespace: &str) -> bool {
        let (include, exclude) =
            (self.include.as_deref().unwrap_or_default(), self.exclude.as_deref().unwrap_or_default());
        let names = |list: &[String]| list.iter().any(|name| name == namespace);
        namespace.is_empty() || (!names(exclude) && (include.is_empty() || names(include)))
    }
}
