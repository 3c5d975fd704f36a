//! The routes that count results.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::question::Question;
use super::{Refusal, with};
use crate::index::{Counts, Facet, Selection, Severity, Status};

#[derive(Clone, Copy)]
pub(super) enum Axis {
    Status,
    Severity,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    statuses: Counts,
    severities: [usize; Severity::ALL.len()],
}

impl Axis {
    pub(super) fn named(route: &str) -> Result<Self, Refusal> {
        match route {
            "status-counts" => Ok(Axis::Status),
            "severity-counts" => Ok(Axis::Severity),
            _ => Err(Refusal::NoRoute),
        }
    }
}

impl Tally {
    pub(super) fn add(&mut self, facet: &Facet, results: usize) {
        self.statuses.add(facet.status, results);
        self.severities.get_mut(facet.severity as usize).into_iter().for_each(|count| *count += results);
    }

    fn along(self, axis: Axis) -> BTreeMap<&'static str, usize> {
        let name = |severity: Severity| if severity == Severity::Unset { "unknown" } else { severity.as_str() };
        match axis {
            Axis::Status => Status::ALL.map(|status| (status.as_str(), self.statuses.get(status))).into(),
            Axis::Severity => Severity::ALL.map(name).into_iter().zip(self.severities).collect(),
        }
    }

    fn without_zeros(self, axis: Axis) -> Value {
        self.along(axis).into_iter().filter(|(_, count)| *count > 0).collect()
    }

    pub(super) fn both(self) -> Value {
        json!({"status": self.along(Axis::Status), "severities": self.along(Axis::Severity)})
    }
}

fn tallies<'a, K: Ord>(selection: &Selection<'a>, key: impl Fn(&'a Facet) -> K) -> BTreeMap<K, Tally> {
    let mut groups = BTreeMap::<K, Tally>::new();
    selection.runs().for_each(|(facet, run)| groups.entry(key(facet)).or_default().add(facet, run.len()));
    groups
}

fn sum(selection: &Selection<'_>) -> Tally {
    tallies(selection, |_| ()).into_values().next().unwrap_or_default()
}

/// One item for each source.
fn each_source(selection: &Selection<'_>, render: impl Fn(Tally) -> Value) -> Vec<Value> {
    let sources = tallies(selection, |facet| &facet.source).into_iter();
    sources.map(|(source, tally)| with(render(tally), json!({"source": source}))).collect()
}

fn category(facet: &Facet) -> &str {
    if facet.category.is_empty() { "Other" } else { &facet.category }
}

pub(super) fn total(question: &Question<'_>, axis: Axis) -> Value {
    json!(question.select(sum).along(axis))
}

pub(super) fn by_namespace(question: &Question<'_>, axis: Axis) -> Value {
    question.select(|selection| {
        let mut groups = BTreeMap::<&str, Tally>::new();
        for (facet, run) in selection.runs() {
            run.iter().for_each(|hit| groups.entry(hit.namespace()).or_default().add(facet, 1));
        }
        groups.into_iter().map(|(namespace, tally)| (namespace, json!(tally.along(axis)))).collect()
    })
}

/// Each is `base` with a source and its counts.
pub(super) fn by_source(question: &Question<'_>, base: Value) -> Vec<Value> {
    question.select(|selection| each_source(selection, |tally| with(base.clone(), tally.both())))
}

pub(super) fn flat_by_source(question: &Question<'_>, axis: Axis) -> Value {
    question.select(|selection| each_source(selection, |tally| json!(tally.along(axis)))).into()
}

pub(super) fn findings(question: &Question<'_>, axis: Axis) -> Value {
    question.select(|selection| {
        let render = |tally: Tally| json!({"source": "", "total": tally.statuses.total(), "counts": tally.without_zeros(axis)});
        json!({"total": selection.len(), "perResult": sum(selection).without_zeros(axis), "counts": each_source(selection, render)})
    })
}

pub(super) fn categories(question: &Question<'_>) -> Value {
    question.select(|selection| {
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        for ((source, name), tally) in tallies(selection, |facet| (&facet.source, category(facet))) {
            sources.entry(source).or_default().push(with(json!({"name": name}), tally.both()));
        }
        sources.into_iter().map(|(name, categories)| json!({"name": name, "categories": categories})).collect()
    })
}

/// A policy has the category and the severity of its worst result.
pub(super) fn policies(question: &Question<'_>) -> Value {
    question.select(|selection| {
        let mut policies = BTreeMap::new();
        for (facet, run) in selection.runs() {
            policies.entry((&facet.source, &facet.policy)).or_insert((facet, Tally::default())).1.add(facet, run.len());
        }
        let render = |(facet, tally): (&Facet, Tally)| {
            let always = json!({"policy": facet.policy, "category": category(facet), "results": tally.without_zeros(Axis::Status)});
            with(always, json!({"source": facet.source, "severity": facet.severity.as_str()}))
        };
        policies.into_values().map(render).collect()
    })
}

pub(super) fn status_list(question: &Question<'_>) -> Value {
    let counts = question.select(|selection| selection.counts());
    asked_statuses(question).map(|status| json!({"status": status.as_str(), "count": counts.get(status)})).collect()
}

pub(super) fn status_list_by_namespace(question: &Question<'_>) -> Value {
    question.select(|selection| {
        let namespaces = selection.by_namespace();
        let items = |status| -> Value {
            let present = namespaces.iter().filter(|(_, counts)| counts.get(status) > 0);
            present.map(|(namespace, counts)| json!({"namespace": namespace, "count": counts.get(status)})).collect()
        };
        asked_statuses(question).map(|status| json!({"status": status.as_str(), "items": items(status)})).collect()
    })
}

fn asked_statuses(question: &Question<'_>) -> impl Iterator<Item = Status> {
    let asked = question.filter.statuses.clone();
    Status::ALL.into_iter().filter(move |status| asked.is_empty() || asked.contains(status))
}
