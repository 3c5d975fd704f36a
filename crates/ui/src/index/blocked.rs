//! Blocked requests. They leave no report, only an event, and Kubernetes drops an event after an hour.

use std::cmp::Reverse;
use std::collections::HashSet;

use ephor_json::{Document, Json};
use serde_json::json;

use super::catalog::policy_kind;
use super::read::seconds;
use super::{Fresh, Index};
use crate::config::BlockReports;

const MOST_KEPT: usize = 2000;

#[derive(Debug, PartialEq)]
pub(crate) struct Blocked {
    pub(crate) last_seen: i64,
    pub(crate) times: i64,
    pub(crate) source: &'static str,
    pub(crate) policy: String,
    pub(crate) rule: String,
    pub(crate) message: String,
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Index {
    /// Takes in an event of the core API. With `reports` enabled, the request also becomes a result.
    pub(crate) fn put_event(&mut self, event: Json<'_>, reports: &BlockReports) -> Option<Fresh> {
        let blocked = Blocked::read(event).filter(|blocked| self.screen.admits_namespace(&blocked.namespace))?;
        let [event_namespace, name] = ["namespace", "name"].map(|field| event.text_at(&["metadata", field]));
        let namespace = blocked.namespace.clone();
        self.blocked.insert((event_namespace.into(), name.into()), blocked);
        if self.blocked.len() > MOST_KEPT {
            let oldest = self.blocked.iter().min_by_key(|(_, blocked)| blocked.last_seen)?.0.clone();
            let dropped = self.blocked.remove(&oldest)?;
            if dropped.namespace != namespace {
                self.report_blocked(&dropped.namespace, reports);
            }
        }
        self.report_blocked(&namespace, reports)
    }

    fn report_blocked(&mut self, namespace: &str, settings: &BlockReports) -> Option<Fresh> {
        if !settings.enabled {
            return None;
        }
        let is_wanted = |event_namespace: &str| ["", event_namespace].contains(&&*settings.event_namespace);
        let mut requests: Vec<_> =
            self.blocked.iter().filter(|(event, it)| it.namespace == namespace && is_wanted(&event.0)).collect();
        requests.sort_by_key(|(event, blocked)| Reverse((blocked.last_seen, &event.1)));
        if settings.results.keep_only_latest {
            let mut seen = HashSet::new();
            requests.retain(|&(_, it)| seen.insert((&it.policy, &it.rule, &it.kind, &it.name)));
        }
        let results = requests.iter().take(settings.results.max_per_report).map(|(event, it)| {
            let policy = self.catalog.policy(it.source, &it.policy);
            json!({
                "policy": it.policy, "rule": it.rule, "result": "fail", "message": it.message,
                "category": policy.map(|policy| &policy.category),
                "severity": policy.map(|policy| policy.severity.as_str()),
                "timestamp": {"seconds": it.last_seen},
                "properties": {"eventName": event.1, "resultID": event.1},
                "resources": [{"apiVersion": it.api_version, "kind": it.kind, "name": it.name}],
            })
        });
        let (metadata, results) = (json!({"namespace": namespace, "name": "blocked"}), results.collect::<Vec<_>>());
        let report = json!({"kind": "Event", "metadata": metadata, "source": settings.source, "results": results});
        let report = Document::encode(&report).ok()?;
        if results.is_empty() {
            self.remove_report(report.root());
            return None;
        }
        self.put_report(report.root())
    }
}

impl Blocked {
    /// The note reads `<Kind> <namespace>/<name>: [<rule>] fail (blocked); <message>`.
    fn read(event: Json<'_>) -> Option<Self> {
        let (head, message) = event.text_at(&["message"]).split_once(" (blocked)").filter(|it| !it.0.contains("; "))?;
        let (title, verdict) = head.split_once(": ")?;
        let (kind, path) = title.split_once(' ')?;
        let (namespace, name) = path.split_once('/').unwrap_or(("", path));
        let policy = |field| event.text_at(&["involvedObject", field]);
        // A tenant can write events in its own namespace, and must not speak for another there.
        let policy_name = match (policy("namespace"), event.text_at(&["metadata", "namespace"])) {
            ("", "default") => policy("name").to_owned(),
            (own, home) if own == home && own == namespace => format!("{own}/{}", policy("name")),
            _ => return None,
        };
        let times = [&["series", "count"][..], &["count"]].into_iter().find_map(|path| match event.at(path)? {
            Json::Int(times) => Some(times),
            _ => None,
        });
        let moments = [&["series", "lastObservedTime"][..], &["lastTimestamp"], &["eventTime"]];
        Some(Blocked {
            last_seen: moments.into_iter().find_map(|path| seconds(event.text_at(path))).unwrap_or_default(),
            times: times.unwrap_or(1),
            source: policy_kind(policy("kind"))?.report_source(),
            policy: policy_name,
            rule: verdict.strip_prefix('[').and_then(|rest| rest.rsplit_once("] ")).map_or("", |it| it.0).into(),
            message: message.trim_start_matches("; ").into(),
            api_version: event.text_at(&["related", "apiVersion"]).into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}
