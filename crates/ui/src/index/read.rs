//! Reads a report of either API and any producer. A field of an unexpected type counts as absent.

use std::collections::BTreeMap;
use std::sync::Arc;

use ephor_formats::text::cut;
use ephor_json::Json;
use kube::api::{ApiResource, GroupVersionKind};

use super::model::{Facet, Finding, Report, Resource, Severity, Status, Text};
use super::pool::Pool;
use crate::config::{ReportFilter, SourceFilter};

const LONGEST_MESSAGE: usize = 8 << 10;
/// For the texts that a report gives once and all its results repeat.
const LONGEST_NAME: usize = 512;
const MOST_EXCEPTIONS: usize = 32;
/// A result is repeated for each of its `resources`. This bounds the bytes that a report gains by that.
const MOST_REPEATED: usize = 16 << 20;

/// The configured filters, which act before everything else.
#[derive(Default)]
pub(crate) struct Screen {
    pub(crate) reports: ReportFilter,
    pub(crate) sources: Vec<SourceFilter>,
}

#[derive(Default)]
pub(super) struct Reader {
    pub(super) texts: Pool<str>,
    pairs: Pool<[(Text, Text)]>,
    facets: Pool<Facet>,
    findings: Pool<Finding>,
}

/// What one report says about one resource: findings, each with its time.
pub(super) struct Share {
    pub(super) resource: Resource,
    pub(super) results: Vec<(Arc<Finding>, u32)>,
}

impl Reader {
    /// The shares are by resource ID. `None` if the screen keeps the whole report out.
    pub(super) fn report(&mut self, object: Json<'_>, screen: &Screen) -> Option<(Report, BTreeMap<u64, Share>)> {
        let (results, scope) = (list(object, &["results"]), object.get("scope").filter(|it| !it.is_null()));
        let source = match object.text_at(&["source"]) {
            "" => results.first().map_or("", |first| first.text_at(&["source"])),
            source => source,
        };
        let source = cut(source, LONGEST_NAME);
        let report = Report {
            namespace: self.texts.share(object.text_at(&["metadata", "namespace"])),
            name: object.text_at(&["metadata", "name"]).into(),
            source: self.texts.share(source),
            labels: self.labels(object),
            created: seconds(object.text_at(&["metadata", "creationTimestamp"])).unwrap_or_default(),
            scoped: scope.is_some(),
        };
        if !screen.admits_report(&report) {
            return None;
        }
        let (mut shares, scope) = (BTreeMap::new(), scope.map(|scope| self.resource(scope, &report)));
        let (mut room, mut left_out) = (MOST_REPEATED, 0);
        for result in results {
            let named: Vec<Resource> = match (&scope, list(*result, &["resources"])) {
                (Some(_), _) => Vec::new(),
                (None, []) => vec![self.resource(Json::Null, &report)],
                (None, named) => {
                    let weight = weight(*result);
                    let repeats = (named.len() - 1).min(room / weight);
                    room -= repeats * weight;
                    left_out += named.len() - 1 - repeats;
                    named.iter().take(1 + repeats).map(|reference| self.resource(*reference, &report)).collect()
                }
            };
            let time = match result.at(&["timestamp", "seconds"]) {
                Some(Json::Int(seconds)) if seconds > 0 => seconds,
                _ => report.created,
            };
            for resource in scope.iter().chain(&named).filter(|it| screen.admits_resource(&report, it)) {
                let finding = self.finding(*result, resource, source);
                let share = || Share { resource: resource.clone(), results: Vec::new() };
                let results = &mut shares.entry(resource.id).or_insert_with(share).results;
                results.push((finding, time.try_into().unwrap_or_default()));
            }
        }
        if left_out > 0 {
            let (namespace, name) = (&*report.namespace, &*report.name);
            tracing::warn!(namespace, name, left_out, "a report's results name too many resources; leaving some out");
        }
        Some((report, shares))
    }

    pub(super) fn labels(&mut self, object: Json<'_>) -> Arc<[(Text, Text)]> {
        self.pairs(object.at(&["metadata", "labels"]))
    }

    fn resource(&mut self, reference: Json<'_>, report: &Report) -> Resource {
        let [api_version, kind, namespace, name, uid] = ["apiVersion", "kind", "namespace", "name", "uid"]
            .map(|field| cut(reference.text_at(&[field]), LONGEST_NAME));
        let namespace = if namespace.is_empty() { &*report.namespace } else { namespace };
        let identity = if name.is_empty() { &*report.name } else { uid };
        Resource {
            id: Resource::id(&report.namespace, [namespace, kind, name, identity]),
            api_version: self.texts.share(api_version),
            kind: self.texts.share(kind),
            namespace: self.texts.share(namespace),
            name: name.into(),
            uid: uid.into(),
        }
    }

    fn finding(&mut self, result: Json<'_>, resource: &Resource, report_source: &str) -> Arc<Finding> {
        let either = |field, other| Some(result.text_at(&[field])).filter(|text| !text.is_empty()).unwrap_or(other);
        let whole = either("message", result.text_at(&["description"]));
        let message = cut(whole, LONGEST_MESSAGE);
        let exceptions = result.text_at(&["properties", "exceptions"]).split(',').filter(|name| !name.is_empty());
        let facet = Facet {
            // A result that tells no outcome must not look like a pass.
            status: Status::parse(result.text_at(&["result"])).unwrap_or(Status::Error),
            severity: Severity::parse(result.text_at(&["severity"])).unwrap_or(Severity::Unset),
            policy: self.texts.share(result.text_at(&["policy"])),
            rule: self.texts.share(result.text_at(&["rule"])),
            source: self.texts.share(either("source", report_source)),
            category: self.texts.share(result.text_at(&["category"])),
            kind: Arc::clone(&resource.kind),
            api_version: Arc::clone(&resource.api_version),
            exceptions: exceptions
                .take(MOST_EXCEPTIONS)
                .map(|name| self.texts.share(exception_key(name, message)))
                .collect(),
        };
        let finding = Finding {
            facet: self.facets.share(facet),
            message: if message.len() < whole.len() { format!("{message}…").into() } else { message.into() },
            properties: self.pairs(result.get("properties")),
            scored: result.get("scored").and_then(Json::as_bool).unwrap_or_default(),
        };
        self.findings.share(finding)
    }

    fn pairs(&mut self, map: Option<Json<'_>>) -> Arc<[(Text, Text)]> {
        let pairs = map.and_then(Json::as_object).unwrap_or_default().iter();
        let pairs = pairs.map(|(key, value)| (self.texts.share(key), self.texts.share(value.as_str().unwrap_or(""))));
        self.pairs.share(pairs.collect::<Vec<_>>())
    }
}

/// Roughly the bytes of one copy of a result.
fn weight(result: Json<'_>) -> usize {
    const PER_ITEM: usize = 128;
    let texts = ["message", "description", "policy", "rule", "source", "category"];
    let texts: usize = texts.into_iter().map(|field| result.text_at(&[field]).len()).sum();
    let properties = result.get("properties").and_then(Json::as_object).unwrap_or_default().iter();
    let properties = properties.map(|(key, value)| PER_ITEM + key.len() + value.as_str().map_or(0, str::len));
    PER_ITEM + texts + properties.sum::<usize>()
}

/// The property has only an exception's name, but the message usually has its namespace too.
fn exception_key<'a>(name: &'a str, message: &'a str) -> &'a str {
    let is_key = |word: &&str| word.split_once('/').is_some_and(|(_, rest)| rest == name);
    // Kyverno's wording varies, and in one case no space follows `exceptions`.
    let keys = message.split_once("policy exception").map_or("", |(_, rest)| rest.strip_prefix('s').unwrap_or(rest));
    keys.split([' ', ',']).find(is_key).unwrap_or(name)
}

pub(super) fn list<'a>(object: Json<'a>, path: &[&str]) -> &'a [Json<'a>] {
    object.at(path).and_then(Json::as_array).unwrap_or_default()
}

pub(super) fn seconds(time: &str) -> Option<i64> {
    time.parse().ok().map(jiff::Timestamp::as_second)
}

impl Screen {
    pub(super) fn admits_namespace(&self, namespace: &str) -> bool {
        if namespace.is_empty() {
            !self.reports.disable_cluster_reports
        } else {
            self.reports.namespaces.allows(namespace)
        }
    }

    fn admits_report(&self, report: &Report) -> bool {
        self.admits_namespace(&report.namespace)
            && self.reports.sources.allows(&report.source)
            && self.for_source(&report.source).all(|filter| match &*report.namespace {
                "" => !filter.disable_cluster_reports,
                namespace => filter.namespaces.allows(namespace),
            })
    }

    fn admits_resource(&self, report: &Report, Resource { api_version, kind, .. }: &Resource) -> bool {
        // A report does not tell the plural, so it is formed by the usual rules.
        let plural = || ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural;
        let admits =
            |it: &SourceFilter| it.kinds.allows(kind) && it.resources.allows(&format!("{}.{api_version}", plural()));
        kind.is_empty() || self.for_source(&report.source).all(admits)
    }

    /// As in Policy Reporter, a DaemonSet's Pods are not hidden.
    pub(super) fn hides_controlled(&self, source: &str, kind: &str, controller: &str) -> bool {
        matches!(
            (kind, controller),
            ("Pod", "ReplicaSet" | "StatefulSet" | "Job") | ("Job", "CronJob") | ("ReplicaSet", "Deployment")
        ) && self.for_source(source).any(|filter| filter.uncontrolled_only)
    }

    fn for_source(&self, source: &str) -> impl Iterator<Item = &SourceFilter> {
        self.sources.iter().filter(move |filter| filter.selector.selects(source))
    }
}
