//! Between addresses and what they mean: filters, paging and links.

use url::form_urlencoded::Serializer;

use super::Page;
use crate::export::Format;
use crate::index::{Filter, Hit, Severity, Status};
use crate::server::Query;

pub(super) const ROWS: usize = 50;
/// How addresses name the reports that are in no namespace. No namespace can have this name.
const CLUSTER: &str = "_cluster";
const NO_SEVERITY: &str = "none";
/// A page's cost must not grow with the cluster. An export has no such limit.
pub(super) const SEARCH_LIMIT: usize = 200;

/// A value that means nothing is refused, since ignoring it would show more than was asked for.
pub(super) fn check(query: &Query) -> Result<(), String> {
    for (key, value) in query.pairs() {
        let is_valid = match key {
            "status" => Status::parse(value).is_some(),
            "severity" => severity(value).is_some(),
            "resource" | "result" => id(value).is_some(),
            "page" => value.parse::<usize>().is_ok_and(|page| page > 0),
            "format" => Format::ALL.iter().any(|format| format.extension() == value),
            _ => true,
        };
        if !is_valid {
            return Err(format!("“{value}” is no {key}."));
        }
    }
    Ok(())
}

pub(super) fn id(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

pub(super) fn id_text(id: u64) -> String {
    format!("{id:016x}")
}

pub(super) fn namespace_key(namespace: &str) -> &str {
    if namespace.is_empty() { CLUSTER } else { namespace }
}

pub(super) fn severity_key(severity: Severity) -> &'static str {
    if severity == Severity::Unset { NO_SEVERITY } else { severity.as_str() }
}

fn severity(key: &str) -> Option<Severity> {
    Severity::parse(if key == NO_SEVERITY { "" } else { key })
}

impl Page<'_> {
    pub(super) fn filter(self) -> Filter {
        let all = |name| self.query.all(name).map(String::from).collect();
        Filter {
            namespaces: self.query.all("namespace").map(|key| if key == CLUSTER { "" } else { key }.into()).collect(),
            kinds: all("kind"),
            sources: all("source"),
            categories: all("category"),
            policies: all("policy"),
            rules: all("rule"),
            statuses: self.query.all("status").filter_map(Status::parse).collect(),
            severities: self.query.all("severity").filter_map(severity).collect(),
            exception: self.query.one("exception").into(),
            resource_id: id(self.query.one("resource")),
            search: self.query.one("q").into(),
            search_limit: self.format.is_none().then_some(SEARCH_LIMIT),
            ..Filter::default()
        }
    }

    /// Whether one of these texts holds what is searched for.
    pub(super) fn finds(self, texts: &[&str]) -> bool {
        let wanted = self.query.one("q").trim().to_lowercase();
        wanted.is_empty() || texts.iter().any(|text| text.to_lowercase().contains(&wanted))
    }

    /// Where this page starts among `total` rows. A page past the end is the last one, since rows come and go.
    pub(super) fn offset(self, total: usize) -> usize {
        let wanted = self.query.one("page").parse::<usize>().unwrap_or(1).saturating_sub(1);
        wanted.min(total.saturating_sub(1) / ROWS) * ROWS
    }

    pub(super) fn rows<T>(self, all: &[T]) -> &[T] {
        all.chunks(ROWS).nth(self.offset(all.len()) / ROWS).unwrap_or_default()
    }

    pub(super) fn link(self, path: &str, pairs: &[(&str, &str)]) -> String {
        let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
        let query = Serializer::new(String::new()).extend_pairs(pairs).finish();
        format!("{}{path}{}{query}", self.app.config.base_path, if query.is_empty() { "" } else { "?" })
    }

    /// This address with another value for one key, on its first page.
    pub(super) fn with(self, key: &str, value: &str) -> String {
        let kept = self.query.pairs().filter(|(other, _)| *other != key && *other != "page");
        self.link(self.path, &kept.chain([(key, value)]).collect::<Vec<_>>())
    }

    pub(super) fn policy_link(self, source: &str, policy: &str) -> String {
        self.link("/policy", &[("source", source), ("policy", policy)])
    }

    pub(super) fn namespace_link(self, namespace: &str) -> String {
        self.link("/namespace", &[("namespace", namespace_key(namespace))])
    }

    pub(super) fn resource_link(self, resource: u64) -> String {
        self.link("/resource", &[("resource", &id_text(resource))])
    }

    /// `target` is `owner`, or empty for the result's own resource.
    pub(super) fn exempt_link(self, hit: &Hit, target: &str) -> String {
        let (resource, result) = (id_text(hit.resource().id), id_text(hit.id()));
        self.link("/exempt", &[("resource", &resource), ("result", &result), ("for", target)])
    }
}
