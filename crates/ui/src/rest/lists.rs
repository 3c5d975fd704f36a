//! The routes that list results, resources, reports and names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::counts::Tally;
use super::paging::{OF_REPORTS, OF_RESULTS, array, page};
use super::question::Question;
use super::{Refusal, with};
use crate::index::{Counts, Facet, Hit, Report, Resource, Status, Text};
use crate::labels::{Labels, selects, value_of};
use crate::server::Reply;

pub(super) fn results(question: &Question<'_>, is_wanted: fn(&Hit) -> bool) -> Result<Reply, Refusal> {
    let mut hits = question.hits();
    hits.retain(is_wanted);
    page(question.call, hits, OF_RESULTS, |hit| hit, result)
}

fn result(hit: &Hit) -> Value {
    let (facet, finding, resource) = (hit.facet(), hit.finding(), hit.resource());
    let id = finding.property("resultID").map_or_else(|| hit.id().to_string(), String::from);
    let always = json!({
        "id": id, "resourceId": resource.id.to_string(), "apiVersion": resource.api_version, "kind": resource.kind,
        "name": resource.name, "message": finding.message, "policy": facet.policy, "rule": facet.rule,
        "status": facet.status.as_str(), "source": facet.source, "timestamp": hit.timestamp(),
    });
    let optional = json!({
        "namespace": resource.namespace, "category": facet.category, "severity": facet.severity.as_str(),
        "properties": map(&finding.properties),
    });
    with(always, optional)
}

pub(super) fn resource(Resource { id, api_version, kind, namespace, name, uid }: &Resource) -> Value {
    let always = json!({"id": id.to_string(), "apiVersion": api_version, "kind": kind, "name": name, "uid": uid});
    with(always, json!({"namespace": namespace}))
}

pub(super) fn resources(question: &Question<'_>) -> Reply {
    let mut hits: Vec<_> = by_resource(question).into_iter().map(|(hit, _)| hit).collect();
    hits.sort_by_cached_key(|hit| (Arc::clone(&hit.resource().namespace), hit.resource().name.clone()));
    array("[".into(), hits.into_iter().map(|hit| resource(hit.resource())), "]")
}

pub(super) fn resource_results(question: &Question<'_>) -> Result<Reply, Refusal> {
    let render = |(hit, tally): &(Hit, Tally)| with(resource(hit.resource()), tally.both());
    page(question.call, by_resource(question), OF_RESULTS, |(hit, _)| hit, render)
}

/// Each with its worst result.
fn by_resource(question: &Question<'_>) -> Vec<(Hit, Tally)> {
    let mut resources = BTreeMap::<u64, (Hit, Tally)>::new();
    for hit in question.hits().into_iter().filter(|hit| !hit.resource().name.is_empty()) {
        resources.entry(hit.resource().id).or_insert_with(|| (hit.clone(), Tally::default())).1.add(hit.facet(), 1);
    }
    resources.into_values().collect()
}

pub(super) fn reports(question: &Question<'_>) -> Result<Reply, Refusal> {
    let filter = &question.filter;
    let is_wanted = |report: &Report| {
        filter.admits_namespace(&report.namespace)
            && (filter.sources.is_empty() || filter.sources.iter().any(|source| **source == *report.source))
            && filter.labels.iter().all(|(key, value)| value_of(&report.labels, key) == Some(value))
    };
    let rows: Vec<(Arc<Report>, Counts)> = question.view(|view| {
        view.reports()
            .filter(|(report, _)| is_wanted(report))
            .map(|(report, counts)| (Arc::clone(report), counts))
            .collect()
    });
    page(
        question.call,
        rows,
        OF_REPORTS,
        |(report, _)| report,
        |(report, counts)| {
            let Report { namespace, name, source, labels, .. } = &**report;
            let id = xxh3_64(format!("{namespace}/{name}").as_bytes()).to_string();
            let always = json!({"id": id, "name": name, "source": source, "labels": map(labels)});
            let counts = Status::ALL.into_iter().map(|status| (status.as_str(), counts.get(status))).collect();
            with(with(always, counts), json!({"namespace": namespace}))
        },
    )
}

pub(super) fn distinct(question: &Question<'_>, field: fn(&Facet) -> &Text) -> Value {
    question.select(|selection| names(selection.runs().map(|(facet, _)| &**field(facet))))
}

pub(super) fn namespaces(question: &Question<'_>) -> Value {
    question.select(|selection| names(selection.by_namespace().into_keys()))
}

pub(super) fn selected_namespaces(question: &Question<'_>) -> Result<Value, Refusal> {
    let selector: Labels = serde_json::from_slice(&question.call.body)
        .map_err(|error| Refusal::Parameter("the body must be a JSON object of labels", error.to_string()))?;
    Ok(question.view(|view| {
        names(view.namespace_labels().filter(|(_, labels)| selects(&selector, labels)).map(|(name, _)| &**name))
    }))
}

pub(super) fn uses_resources(question: &Question<'_>) -> Value {
    json!({"resources": question.select(|selection| selection.hits().any(|hit| !hit.resource().name.is_empty()))})
}

pub(super) fn property(question: &Question<'_>, name: &str) -> Value {
    let hits = question.hits();
    let values = hits.iter().filter_map(|hit| Some((&**hit.namespace(), hit.finding().property(name)?)));
    let values: BTreeSet<_> = values.collect();
    values.into_iter().map(|(namespace, value)| json!({"namespace": namespace, "property": value})).collect()
}

fn names<'a>(all: impl Iterator<Item = &'a str>) -> Value {
    all.filter(|name| !name.is_empty()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn map(pairs: &[(Text, Text)]) -> Value {
    pairs.iter().map(|(key, value)| (&**key, &**value)).collect()
}
