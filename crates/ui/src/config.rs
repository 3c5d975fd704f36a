//! The configuration: one YAML document, with Policy Reporter's names where it has the setting.

use std::collections::BTreeMap;
use std::path::Path;

use ephor_formats::{glob, yaml};
use ephor_policy::PolicyKind;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::index::Screen;
use crate::{Error, metrics, notify};

const SECRET_KEY: &str = "config.yaml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The sub-path that links start with: empty, or `/a/b`.
    pub(crate) base_path: String,
    pub(crate) disable_pages: bool,
    pub(crate) basic_auth: BasicAuth,
    pub(crate) proxy: Proxy,
    /// A second port with only `/metrics` and the probes, which asks for no identity from the proxy.
    pub(crate) metrics_port: Option<u16>,
    /// The namespace that generated exceptions go in; empty for the resource's own.
    pub(crate) exception_namespace: String,
    pub(crate) report_filter: ReportFilter,
    pub(crate) source_filters: Vec<SourceFilter>,
    pub(crate) block_reports: BlockReports,
    pub(crate) disable_rest: bool,
    pub(crate) metrics: metrics::Settings,
    target: BTreeMap<String, Map<String, Value>>,
    /// What `target` describes.
    #[serde(skip)]
    pub(crate) destinations: Vec<notify::Destination>,
    pub(crate) http_blocklist: Option<Vec<String>>,
    pub(crate) http_allowlist: Vec<String>,
    pub(crate) lease: Option<notify::Lease>,
    #[serde(skip)]
    pub(crate) localhost_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct BasicAuth {
    pub(crate) username: String,
    pub(crate) password: String,
    pub(crate) secret_ref: String,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Proxy {
    pub(crate) enabled: bool,
    pub(crate) user_header: String,
    pub(crate) groups_header: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ReportFilter {
    pub(crate) sources: Names,
    pub(crate) namespaces: Names,
    pub(crate) disable_cluster_reports: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SourceFilter {
    pub(crate) selector: SourceSelector,
    pub(crate) kinds: Names,
    pub(crate) namespaces: Names,
    /// As `<plural>.<apiVersion>`.
    pub(crate) resources: Names,
    pub(crate) disable_cluster_reports: bool,
    pub(crate) uncontrolled_only: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SourceSelector {
    source: String,
    sources: Vec<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct BlockReports {
    pub(crate) enabled: bool,
    /// Empty for all.
    pub(crate) event_namespace: String,
    pub(crate) source: String,
    pub(crate) results: BlockResults,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct BlockResults {
    pub(crate) max_per_report: usize,
    pub(crate) keep_only_latest: bool,
}

/// Names with wildcards. A non-empty `include` disables `exclude`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Names {
    pub(crate) include: Vec<String>,
    pub(crate) exclude: Vec<String>,
}

impl Config {
    pub fn from_file(path: &Path) -> Result<Self, Error> {
        let text = std::fs::read_to_string(path).map_err(|source| Error::File { path: path.into(), source })?;
        Self::parse(&text).map_err(|problem| Error::Config { place: path.display().to_string(), problem })
    }

    pub async fn from_secret(client: &Client, name: &str) -> Result<Self, Error> {
        let text = secret(client, name).await?.remove(SECRET_KEY).ok_or_else(|| format!("it has no key {SECRET_KEY}"));
        let config = text.and_then(|text| Self::parse(&text));
        config.map_err(|problem| Error::Config { place: format!("the Secret {name}"), problem })
    }

    /// Answers only requests that are addressed to `localhost`, so that no web site can reach it by a DNS name.
    #[must_use]
    pub fn localhost_only(self) -> Self {
        Config { localhost_only: true, ..self }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        // The lines after the first quote the text, which holds passwords.
        let first_line = |error: yaml::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
        let documents = yaml::documents(text).map_err(first_line)?;
        let document = match documents.as_slice() {
            [] => return Ok(Config::default()),
            [only] => serde_json::to_value(only).map_err(|error| error.to_string())?,
            _ => return Err("it must hold one YAML document".into()),
        };
        let mut config: Config = serde_path_to_error::deserialize(document).map_err(|error| error.to_string())?;
        let segments = config.base_path.split('/').filter(|segment| !segment.is_empty());
        config.base_path = segments.flat_map(|segment| ["/", segment]).collect();
        if !config.base_path.chars().all(|letter| letter.is_ascii_alphanumeric() || "/-._~:".contains(letter)) {
            return Err("basePath: it may hold only letters, digits and the signs / - . _ ~ :".into());
        }
        config.destinations = notify::destinations(&config.target)?;
        Ok(config)
    }

    /// Whether a filter keeps some of the engine's results out of the index altogether.
    pub(crate) fn drops_results(&self) -> bool {
        let limits = |names: &Names| !names.include.is_empty() || !names.exclude.is_empty();
        let sources = || PolicyKind::ALL.into_iter().chain(PolicyKind::NATIVE).map(PolicyKind::report_source);
        let drops = |it: &SourceFilter| {
            sources().any(|source| it.selector.selects(source))
                && (it.disable_cluster_reports || [&it.kinds, &it.namespaces, &it.resources].into_iter().any(limits))
        };
        self.report_filter.disable_cluster_reports
            || limits(&self.report_filter.namespaces)
            || sources().any(|source| !self.report_filter.sources.allows(source))
            || self.source_filters.iter().any(drops)
    }

    pub(crate) fn screen(&self) -> Screen {
        Screen { reports: self.report_filter.clone(), sources: self.source_filters.clone() }
    }
}

/// The keys of a Secret in the viewer's own namespace.
pub(crate) async fn secret(client: &Client, name: &str) -> Result<BTreeMap<String, String>, Error> {
    let secret = Api::<Secret>::default_namespaced(client.clone()).get(name).await;
    let secret = secret.map_err(|error| Error::Secret { name: name.into(), source: Box::new(error) })?;
    let keys = secret.data.into_iter().flatten();
    Ok(keys.map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into())).collect())
}

impl Names {
    pub(crate) fn allows(&self, name: &str) -> bool {
        self.allows_if(|pattern| glob::matches(pattern, name))
    }

    pub(crate) fn allows_if(&self, matches: impl Fn(&str) -> bool) -> bool {
        let listed = |entries: &[String]| entries.iter().any(|entry| matches(entry));
        if self.include.is_empty() { !listed(&self.exclude) } else { listed(&self.include) }
    }
}

impl SourceSelector {
    /// An empty selector takes every source.
    pub(crate) fn selects(&self, source: &str) -> bool {
        let mut named = self.sources.iter().chain([&self.source]).filter(|name| !name.is_empty()).peekable();
        named.peek().is_none() || named.any(|name| name.eq_ignore_ascii_case(source))
    }
}

impl Default for Proxy {
    fn default() -> Self {
        Proxy { enabled: false, user_header: "X-Forwarded-User".into(), groups_header: "X-Forwarded-Groups".into() }
    }
}

impl Default for BlockReports {
    fn default() -> Self {
        let (event_namespace, source) = ("default".into(), "Kyverno Event".into());
        BlockReports { enabled: false, event_namespace, source, results: BlockResults::default() }
    }
}

impl Default for BlockResults {
    fn default() -> Self {
        BlockResults { max_per_report: 200, keep_only_latest: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_names_its_field_and_quotes_no_password() {
        for (text, expected) in [
            ("proxy: {enable: true}", "proxy.enable: unknown field"),
            ("sourceFilters: [{uncontrolledOnly: 3}]", "sourceFilters[0].uncontrolledOnly: invalid type"),
            ("basePath: /a\"b", "basePath: it may hold only"),
            ("a: 1\n---\nb: 2", "one YAML document"),
            ("basicAuth: {password: hunter2", "line 1"),
        ] {
            let problem = Config::parse(text).err().unwrap();
            assert!(problem.contains(expected) && !problem.contains("hunter2"), "{problem}");
        }
    }

    #[test]
    fn a_sub_path_has_one_slash_in_front_and_none_behind() {
        for (given, kept) in [("/", ""), ("reports/", "/reports"), ("//a//b", "/a/b")] {
            assert_eq!(Config::parse(&format!("basePath: {given}")).unwrap().base_path, kept);
        }
    }
}
