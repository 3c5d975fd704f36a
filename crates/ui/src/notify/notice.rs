//! A result on its way to the targets. It is a copy, so that a waiting one keeps no old report in memory.

use std::sync::Arc;

use jiff::Timestamp;

use crate::index::{Facet, Hit, Resource};
use crate::labels::Labels;

pub(super) struct Notice {
    pub(super) facet: Arc<Facet>,
    pub(super) message: String,
    pub(super) properties: Labels,
    pub(super) scored: bool,
    pub(super) resource: Resource,
    /// Its report is about this one resource.
    pub(super) has_scope: bool,
    pub(super) time: Timestamp,
}

impl Notice {
    pub(super) fn of(hit: &Hit) -> Self {
        let finding = hit.finding();
        Notice {
            facet: Arc::clone(&finding.facet),
            message: finding.message.to_string(),
            properties: finding.properties.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            scored: finding.scored,
            resource: hit.resource().clone(),
            has_scope: hit.report().scoped,
            time: Timestamp::from_second(hit.timestamp()).unwrap_or_default(),
        }
    }

    /// `<apiVersion>/<Kind>: <namespace>/<name>`, or nothing for a result without a resource.
    pub(super) fn subject(&self) -> String {
        let Resource { api_version, kind, namespace, name, .. } = &self.resource;
        let join = |first: &str, second: &str| format!("{first}/{second}").trim_start_matches('/').to_owned();
        if name.is_empty() { String::new() } else { format!("{}: {}", join(api_version, kind), join(namespace, name)) }
    }

    /// Roughly the memory that it takes.
    pub(super) fn size(&self) -> usize {
        let properties: usize = self.properties.iter().map(|(key, value)| 128 + key.len() + value.len()).sum();
        size_of::<Self>() + self.message.len() + self.resource.name.len() + self.resource.uid.len() + properties
    }
}
