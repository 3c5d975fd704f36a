//! `policy_report_result` and `cluster_policy_report_result`.
//!
//! The series are made for each scrape from the caller's view, so they go when their results go, take no memory in
//! between, and tell a restricted person nothing of other namespaces.

mod settings;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use ephor_runtime::metrics::{Metric, as_text};
use http::StatusCode;
use xxhash_rust::xxh3::Xxh3Default;

pub(crate) use self::settings::Settings;
use self::settings::{Label, Mode};
use crate::App;
use crate::index::{Filter, Hit, Selection};
use crate::server::{Call, Reply};

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
const FAMILIES: [(&str, &str); 2] = [
    ("policy_report_result", "Results of the reports in namespaces."),
    ("cluster_policy_report_result", "Results of the cluster's reports."),
];
/// The value of every label but the status, in a series that counts what is past `maxSeries`.
const OVERFLOW: &str = "(other)";

static RESULTS: LazyLock<Metric> =
    LazyLock::new(|| Metric::gauge("ephor_ui_results", "Results that the viewer shows, before metrics.filter.", &[]));

struct Series {
    /// One of its results, which has the values of its labels.
    sample: Hit,
    results: usize,
    is_overflow: bool,
}

pub(crate) fn answer(app: &App, call: &Call) -> Option<Reply> {
    let settings = (call.path == "/metrics").then_some(&app.config.metrics)?;
    if !settings.enabled {
        return Some(Reply::text(StatusCode::NOT_FOUND, "metrics.enabled is off"));
    }
    let (series, total) = {
        let index = app.index.read();
        let everything = index.view(&call.scope).select(&Filter::default());
        (gather(&everything, settings), everything.len())
    };
    // The process's own metrics count over every namespace.
    let own = call.scope.is_everything().then(|| {
        RESULTS.set(&[], total as f64);
        as_text()
    });
    let own = match own.transpose() {
        Ok(own) => own,
        Err(error) => return Some(Reply::text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    let (cluster, namespaced): (Vec<_>, Vec<_>) = series.into_iter().partition(|it| it.sample.namespace().is_empty());
    let (labels, is_counted) = (Arc::clone(&settings.labels), settings.mode != Mode::Detailed);
    let families = FAMILIES.into_iter().zip([namespaced, cluster]).flat_map(move |((name, help), series)| {
        let labels = Arc::clone(&labels);
        let header = format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
        [header].into_iter().chain(series.into_iter().map(move |series| series.line(name, &labels, is_counted)))
    });
    Some(Reply::in_pieces(TEXT_FORMAT, families.chain(own)))
}

/// Failures come first in a selection, so they are the last to lose their labels.
fn gather(selection: &Selection<'_>, settings: &Settings) -> Vec<Series> {
    let (mut series, mut places) = (Vec::<Series>::new(), HashMap::new());
    let runs = selection.runs().filter(|(facet, _)| settings.filter.admits(facet));
    for hit in runs.flat_map(|(_, run)| run).filter(|hit| settings.filter.admits_namespace(hit.namespace())) {
        let key = |is_overflow: bool| {
            let mut hasher = Xxh3Default::new();
            hit.namespace().is_empty().hash(&mut hasher);
            settings.labels.iter().for_each(|label| value(label, hit, is_overflow).hash(&mut hasher));
            hasher.digest128()
        };
        let own = key(false);
        let is_overflow = series.len() >= settings.max_series && !places.contains_key(&own);
        match places.entry(if is_overflow { key(true) } else { own }) {
            Entry::Occupied(place) => {
                series.get_mut(*place.get()).into_iter().for_each(|it: &mut Series| it.results += 1)
            }
            Entry::Vacant(place) => {
                place.insert(series.len());
                series.push(Series { sample: hit.clone(), results: 1, is_overflow });
            }
        }
    }
    series
}

fn value<'a>(label: &'a Label, hit: &'a Hit, is_overflow: bool) -> &'a str {
    if is_overflow && label.name != "status" { OVERFLOW } else { label.of(hit) }
}

impl Series {
    fn line(&self, family: &str, labels: &[Label], is_counted: bool) -> String {
        let present = labels.iter().filter(|label| label.name != "namespace" || !self.sample.namespace().is_empty());
        let pairs = present.map(|label| {
            let value = value(label, &self.sample, self.is_overflow);
            format!("{}=\"{}\"", label.name, value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
        });
        let results = if is_counted || self.is_overflow { self.results } else { 1 };
        format!("{family}{{{}}} {results}\n", pairs.collect::<Vec<_>>().join(","))
    }
}
