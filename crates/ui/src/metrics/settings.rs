//! The chart's `metrics` values.

use std::sync::Arc;

use serde::Deserialize;

use crate::config::Names;
use crate::index::{Facet, Hit};
use crate::labels::{label_name, value_of};

const SIMPLE: [&str; 6] = ["namespace", "policy", "status", "severity", "category", "source"];
const ONLY_DETAILED: [&str; 4] = ["rule", "report", "kind", "name"];

type Field = fn(&Hit) -> &str;

const FIELDS: [(&str, Field); 11] = [
    ("namespace", |hit| hit.namespace()),
    ("policy", |hit| &hit.facet().policy),
    ("rule", |hit| &hit.facet().rule),
    ("report", |hit| &hit.report().name),
    ("kind", |hit| &hit.resource().kind),
    ("name", |hit| &hit.resource().name),
    ("status", |hit| hit.facet().status.as_str()),
    ("severity", |hit| hit.facet().severity.as_str()),
    ("category", |hit| &hit.facet().category),
    ("source", |hit| &hit.facet().source),
    ("message", |hit| &hit.finding().message),
];

#[derive(Default, Deserialize)]
#[serde(try_from = "Values")]
pub(crate) struct Settings {
    pub(super) enabled: bool,
    pub(super) mode: Mode,
    /// By name.
    pub(super) labels: Arc<[Label]>,
    pub(super) filter: Filter,
    pub(super) max_series: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Values {
    enabled: bool,
    mode: Mode,
    custom_labels: Vec<String>,
    filter: Filter,
    max_series: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    #[default]
    Detailed,
    Simple,
    Custom,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Filter {
    namespaces: Names,
    policies: Names,
    severities: Names,
    status: Names,
    sources: Names,
    kinds: Names,
}

pub(super) struct Label {
    pub(super) name: String,
    origin: Origin,
}

enum Origin {
    Field(Field),
    ReportLabel(String),
    Property(String),
}

impl TryFrom<Values> for Settings {
    type Error = String;

    fn try_from(Values { enabled, mode, custom_labels, filter, max_series }: Values) -> Result<Self, String> {
        let entries = match mode {
            Mode::Detailed => [&SIMPLE[..], &ONLY_DETAILED].concat(),
            Mode::Simple => SIMPLE.into(),
            Mode::Custom => custom_labels.iter().map(String::as_str).collect(),
        };
        let mut labels = entries.into_iter().map(Label::parse).collect::<Result<Vec<_>, _>>()?;
        labels.sort_by(|one, other| one.name.cmp(&other.name));
        if let Some([twice, _]) = labels.array_windows().find(|[one, other]| one.name == other.name) {
            return Err(format!("two of customLabels are named {}", twice.name));
        }
        Ok(Settings { enabled, mode, labels: labels.into(), filter, max_series: max_series.unwrap_or(200_000) })
    }
}

impl Label {
    fn parse(entry: &str) -> Result<Self, String> {
        let (name, origin) = match (entry.split_once(':'), FIELDS.iter().find(|(name, _)| *name == entry)) {
            (_, Some((_, field))) => (entry, Origin::Field(*field)),
            (Some(("label", key)), _) if !key.is_empty() => (key, Origin::ReportLabel(key.into())),
            (Some(("property", key)), _) if !key.is_empty() => (key, Origin::Property(key.into())),
            _ => {
                let known = FIELDS.map(|(name, _)| name).join(", ");
                return Err(format!("customLabels has {entry:?}, and takes {known}, label:<key> and property:<key>"));
            }
        };
        Ok(Label { name: label_name(name), origin })
    }

    pub(super) fn of<'a>(&self, hit: &'a Hit) -> &'a str {
        match &self.origin {
            Origin::Field(field) => field(hit),
            Origin::ReportLabel(key) => value_of(&hit.report().labels, key).unwrap_or_default(),
            Origin::Property(key) => hit.finding().property(key).unwrap_or_default(),
        }
    }
}

impl Filter {
    pub(super) fn admits(&self, facet: &Facet) -> bool {
        self.policies.allows(&facet.policy)
            && self.severities.allows(facet.severity.as_str())
            && self.status.allows(facet.status.as_str())
            && self.sources.allows(&facet.source)
            && (facet.kind.is_empty() || self.kinds.allows(&facet.kind))
    }

    pub(super) fn admits_namespace(&self, namespace: &str) -> bool {
        namespace.is_empty() || self.namespaces.allows(namespace)
    }
}
