//! The chart's `target` values, and the destinations that they describe.

use std::collections::BTreeMap;
use std::time::Duration;

use ephor_formats::glob;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::Names;
use crate::index::{Facet, Report, Severity, Text};
use crate::labels::{Labels, selects, value_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Webhook,
    Slack,
    Teams,
    Discord,
    Loki,
    Elasticsearch,
    Alertmanager,
}

/// Each kind with its key in the values, its name in Policy Reporter's API, and the fields that not all kinds have.
const KINDS: [(Kind, &str, &str, &[&str]); 7] = [
    (Kind::Webhook, "webhook", "Webhook", &["webhook", "keepalive"]),
    (Kind::Slack, "slack", "Slack", &["webhook", "channel"]),
    (Kind::Teams, "teams", "MS Teams", &["webhook"]),
    (Kind::Discord, "discord", "Discord", &["webhook"]),
    (Kind::Loki, "loki", "Loki", &["host", "path"]),
    (Kind::Elasticsearch, "elasticsearch", "Elasticsearch", &["host", "index", "rotation", "typelessApi", "apiKey"]),
    (Kind::Alertmanager, "alertManager", "AlertManager", &["host"]),
];

/// What a channel does not take over from its target.
const OWN_FIELDS: [&str; 6] = ["name", "channels", "filter", "sources", "customFields", "keepalive"];

/// A target, or one of its channels.
#[derive(Clone)]
pub(crate) struct Destination {
    pub(crate) kind: Kind,
    pub(crate) key: &'static str,
    pub(crate) title: &'static str,
    /// Its place in the values, such as `slack.channels[0]`. Logs and metrics call it so.
    pub(crate) path: String,
    pub(crate) settings: Settings,
    /// The target's values and then the channel's. A later layer wins, and a layer's Secret wins over its values.
    pub(super) layers: Vec<Map<String, Value>>,
    pub(super) heartbeat: Option<Duration>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) webhook: String,
    pub(crate) host: String,
    pub(crate) path: String,
    pub(crate) channel: String,
    pub(crate) index: String,
    pub(crate) rotation: Rotation,
    pub(crate) typeless_api: bool,
    pub(crate) username: String,
    pub(crate) password: String,
    pub(crate) api_key: String,
    pub(crate) token: String,
    pub(crate) headers: Labels,
    pub(crate) certificate: String,
    #[serde(rename = "skipTLS")]
    skip_tls: bool,
    pub(crate) secret_ref: String,
    pub(crate) mounted_secret: String,
    pub(crate) minimum_severity: String,
    pub(crate) sources: Vec<String>,
    skip_existing_on_startup: Option<bool>,
    pub(crate) custom_fields: Labels,
    pub(crate) filter: Filter,
    pub(super) keepalive: Keepalive,
    channels: Vec<Map<String, Value>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Rotation {
    #[default]
    Daily,
    Monthly,
    Annually,
    None,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keepalive {
    interval: String,
    pub(super) params: Labels,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Filter {
    namespaces: NamespaceRules,
    policies: Names,
    sources: Names,
    severities: Names,
    status: Names,
    report_labels: Names,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct NamespaceRules {
    include: Vec<String>,
    exclude: Vec<String>,
    selector: Labels,
}

/// Every target and channel that has somewhere to send to.
pub(crate) fn destinations(targets: &BTreeMap<String, Map<String, Value>>) -> Result<Vec<Destination>, String> {
    let mut found = Vec::new();
    for (key, values) in targets {
        let target = Destination::new(key, key.clone(), vec![values.clone()])?;
        let channels = target.settings.channels.clone();
        found.extend(target.has_address().then_some(target));
        for (number, own) in channels.into_iter().enumerate() {
            let mut inherited = values.clone();
            inherited.retain(|field, _| !OWN_FIELDS.contains(&field.as_str()));
            let channel = Destination::new(key, format!("{key}.channels[{number}]"), vec![inherited, own])?;
            if !channel.settings.channels.is_empty() {
                return Err(mistake(&channel.path, "channels", "a channel has no channels of its own"));
            }
            if !channel.has_address() {
                let problem = "neither the channel nor its target has an address or a Secret";
                return Err(mistake(&channel.path, "", problem));
            }
            found.push(channel);
        }
    }
    Ok(found)
}

impl Destination {
    fn new(key: &str, path: String, layers: Vec<Map<String, Value>>) -> Result<Self, String> {
        let refuse = |field: &str, problem: &str| mistake(&path, field, problem);
        let Some((kind, key, title, fields)) = KINDS.into_iter().find(|(_, known, ..)| *known == key) else {
            let known = KINDS.map(|(_, key, ..)| key).join(", ");
            return Err(refuse("", &format!("there is no target of this type; the types are {known}")));
        };
        let values = merge(layers.iter().cloned());
        let mut particular = KINDS.iter().flat_map(|(.., fields)| fields.iter());
        if let Some(field) = particular.find(|field| values.contains_key(**field) && !fields.contains(field)) {
            return Err(refuse(field, "this type of target has no such field"));
        }
        let settings: Settings = serde_path_to_error::deserialize(Value::Object(values))
            .map_err(|error| refuse(&error.path().to_string(), &without_value(error.inner())))?;
        if settings.skip_tls {
            return Err(refuse("skipTLS", "certificates are always checked; name the server's CA in `certificate`"));
        }
        if Severity::parse(&settings.minimum_severity).is_none() {
            return Err(refuse("minimumSeverity", "it must be info, low, medium, high or critical"));
        }
        let heartbeat = match settings.keepalive.interval.as_str() {
            "" => Duration::ZERO,
            text => ephor_runtime::flags::duration(text).map_err(|problem| refuse("keepalive.interval", &problem))?,
        };
        let heartbeat = Some(heartbeat).filter(|interval| !interval.is_zero());
        Ok(Destination { kind, key, title, path, settings, layers, heartbeat })
    }

    /// What Policy Reporter's API calls it.
    pub(crate) fn name(&self) -> &str {
        if self.settings.name.is_empty() { &self.path } else { &self.settings.name }
    }

    fn has_address(&self) -> bool {
        let Settings { webhook, host, secret_ref, mounted_secret, .. } = &self.settings;
        [webhook, host, secret_ref, mounted_secret].iter().any(|field| !field.is_empty())
    }
}

/// Later layers win, but for headers, which add up. An empty value says nothing, as in the chart's defaults.
pub(super) fn merge(layers: impl Iterator<Item = Map<String, Value>>) -> Map<String, Value> {
    let mut merged = Map::new();
    for (field, value) in layers.flatten().filter(|(_, value)| !value.is_null() && value != "") {
        match (merged.get_mut(&field), value) {
            (Some(Value::Object(headers)), Value::Object(more)) => headers.extend(more),
            (_, value) => drop(merged.insert(field, value)),
        }
    }
    merged
}

impl Settings {
    pub(crate) fn skips_existing(&self) -> bool {
        self.skip_existing_on_startup.unwrap_or(true)
    }

    pub(super) fn selects_namespaces(&self) -> bool {
        !self.filter.namespaces.selector.is_empty()
    }

    /// As in Policy Reporter, a list of namespaces lets cluster reports through, and a selector does not.
    pub(super) fn wants_report(&self, report: &Report, namespace_labels: Option<&[(Text, Text)]>) -> bool {
        let NamespaceRules { include, exclude, selector } = &self.filter.namespaces;
        let names = Names { include: include.clone(), exclude: exclude.clone() };
        let has_label = |entry: &str| {
            let (key, pattern) = entry.split_once(':').unwrap_or((entry, "*"));
            value_of(&report.labels, key.trim()).is_some_and(|value| glob::matches(pattern.trim(), value))
        };
        (report.namespace.is_empty() || names.allows(&report.namespace))
            && (selector.is_empty() || namespace_labels.is_some_and(|labels| selects(selector, labels)))
            && self.filter.report_labels.allows_if(has_label)
    }

    pub(super) fn wants(&self, facet: &Facet) -> bool {
        let Filter { policies, sources, severities, status, .. } = &self.filter;
        let same = |value: &'static str| move |entry: &str| entry.eq_ignore_ascii_case(value);
        // The gravest is the least.
        Severity::parse(&self.minimum_severity).is_none_or(|minimum| facet.severity <= minimum)
            && (self.sources.is_empty() || self.sources.iter().any(|it| it.eq_ignore_ascii_case(&facet.source)))
            && sources.allows_if(|entry| glob::matches(&entry.to_lowercase(), &facet.source.to_lowercase()))
            && policies.allows(&facet.policy)
            && severities.allows_if(same(facet.severity.as_str()))
            && status.allows_if(same(facet.status.as_str()))
    }
}

/// Serde quotes a value of the wrong type, which may be a password.
pub(super) fn without_value(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", expected ").filter(|_| text.starts_with("invalid type")) {
        Some((_, expected)) => format!("it must be {expected}"),
        None => text,
    }
}

fn mistake(destination: &str, field: &str, problem: &str) -> String {
    format!("{}: {problem}", format!("target.{destination}.{field}").trim_end_matches('.'))
}
