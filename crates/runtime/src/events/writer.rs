//! Writes events: a repeat joins its series, and each regarded object has a rate of its own.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use ephor_formats::text::cut;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Client;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use super::{DROPPED, Event, Reason};
use crate::Causes;
use crate::throttle::Throttle;

const SERIES_UPDATE: Duration = Duration::from_secs(5);
/// As in client-go, a repeat after this long is a new event.
const SERIES_LIFE: Duration = Duration::from_mins(6);
const MOST_REMEMBERED: usize = 4096;
const BURST_AN_OBJECT: u32 = 50;
const RATE_AN_OBJECT: f64 = 0.2;

/// Which events have been written, by their hashes.
#[derive(Default)]
pub(super) struct Ledger {
    series: HashMap<u64, Series>,
    rates: HashMap<u64, Throttle>,
    hasher: RandomState,
}

struct Series {
    namespace: String,
    name: String,
    count: u32,
    written: u32,
    last: Instant,
}

#[derive(Debug, PartialEq)]
enum Entry {
    New { namespace: String, name: String },
    Repeat,
    Excess,
}

impl Ledger {
    fn enter(&mut self, event: &Event, now: Instant) -> Entry {
        // Each try at a create has a new UID, and is the same event to whoever reads it.
        let related = event.related.as_ref().map(|related| (&related.kind, &related.namespace, &related.name));
        let key = self.hasher.hash_one((&event.regarding, related, event.reason, event.action, &event.note));
        if let Some(series) = self.series.get_mut(&key) {
            (series.count, series.last) = (series.count.saturating_add(1), now);
            return Entry::Repeat;
        }
        let object = self.hasher.hash_one(&event.regarding);
        if self.rates.len() < MOST_REMEMBERED {
            self.rates.entry(object).or_insert_with(|| Throttle::new(RATE_AN_OBJECT, BURST_AN_OBJECT));
        }
        if self.rates.get_mut(&object).is_some_and(|rate| rate.take(now.max(Instant::now())).is_err()) {
            return Entry::Excess;
        }
        let namespace = Some(event.regarding.namespace.as_str()).filter(|name| !name.is_empty()).unwrap_or("default");
        // Names of RBAC objects may hold what an event's name may not.
        let stem = cut(&event.regarding.name, 230).to_ascii_lowercase();
        let stem = stem.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "-");
        let name = format!("{}.{:x}", stem.trim_matches(['-', '.']), jiff::Timestamp::now().as_nanosecond());
        if self.series.len() < MOST_REMEMBERED {
            self.series.insert(
                key,
                Series { namespace: namespace.into(), name: name.clone(), count: 1, written: 1, last: now },
            );
        }
        Entry::New { namespace: namespace.into(), name }
    }

    fn forget_old(&mut self, now: Instant) {
        self.series.retain(|_, series| now.duration_since(series.last) < SERIES_LIFE);
        self.rates.retain(|_, rate| !rate.is_full(now));
    }
}

pub(super) struct Writer {
    pub(super) client: Client,
    pub(super) controller: &'static str,
    pub(super) instance: String,
    pub(super) ledger: Ledger,
}

impl Writer {
    pub(super) async fn run(mut self, mut queue: mpsc::Receiver<Box<Event>>) {
        let mut updates = tokio::time::interval(SERIES_UPDATE);
        updates.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(event) = queue.recv() => self.write(*event).await,
                _ = updates.tick() => self.update_series().await,
            }
        }
    }

    async fn write(&mut self, event: Event) {
        let (namespace, name) = match self.ledger.enter(&event, Instant::now()) {
            Entry::New { namespace, name } => (namespace, name),
            Entry::Repeat => return,
            Entry::Excess => return DROPPED.add(&[], 1.0),
        };
        let object = json!({
            "metadata": {"name": name},
            "eventTime": MicroTime(jiff::Timestamp::now()),
            "reportingController": self.controller,
            "reportingInstance": self.instance,
            "type": if matches!(event.reason, Reason::Applied | Reason::Skipped | Reason::DryRun) { "Normal" } else { "Warning" },
            "reason": event.reason.as_str(),
            "action": event.action,
            "note": event.note,
            "regarding": event.regarding,
            "related": event.related,
        });
        let request = events_of(&namespace).create(&PostParams::default(), object.to_string().into());
        if !send(&self.client, request).await {
            self.ledger.series.retain(|_, series| series.name != name);
            DROPPED.add(&[], 1.0);
        }
    }

    async fn update_series(&mut self) {
        for series in self.ledger.series.values_mut().filter(|series| series.count > series.written) {
            let last = MicroTime(jiff::Timestamp::now().saturating_sub(series.last.elapsed()).unwrap_or_default());
            let patch = Patch::Merge(json!({"series": {"count": series.count, "lastObservedTime": last}}));
            let request = events_of(&series.namespace).patch(&series.name, &PatchParams::default(), &patch);
            // If the event is gone, the next repeat makes a new one.
            series.written = if send(&self.client, request).await { series.count } else { 0 };
        }
        self.ledger.series.retain(|_, series| series.written > 0);
        self.ledger.forget_old(Instant::now());
    }
}

fn events_of(namespace: &str) -> kube::core::Request {
    kube::core::Request::new(<k8s_openapi::api::events::v1::Event as kube::Resource>::url_path(&(), Some(namespace)))
}

async fn send(client: &Client, request: Result<http::Request<Vec<u8>>, kube::core::request::Error>) -> bool {
    let sending = async { client.request_text(request.map_err(kube::Error::BuildRequest)?).await };
    let sent = tokio::time::timeout(Duration::from_secs(10), sending).await;
    if let Ok(Err(error)) = &sent {
        tracing::debug!(error = %Causes(error), "failed to write an event");
    }
    matches!(sent, Ok(Ok(_)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::Reference;

    fn event(name: &str, note: impl ToString) -> Event {
        let regarding = Reference { name: name.into(), ..Reference::default() };
        Event { regarding, related: None, reason: Reason::Violation, action: "None", note: note.to_string() }
    }

    #[test]
    fn repeats_join_a_series_until_it_is_old() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        let Entry::New { namespace, name } = ledger.enter(&event("system:A", 0), now) else { panic!("not new") };
        assert!(namespace == "default" && name.starts_with("system-a."), "{name}");
        assert_eq!(ledger.enter(&event("system:A", 0), now), Entry::Repeat);
        ledger.forget_old(now + SERIES_LIFE);
        assert!(matches!(ledger.enter(&event("system:A", 0), now), Entry::New { .. }));
    }

    #[test]
    fn a_flood_on_one_object_is_cut_and_spares_the_others() {
        let (mut ledger, now) = (Ledger::default(), Instant::now() + SERIES_LIFE);
        let written = (0..1000).filter(|number| ledger.enter(&event("a", number), now) != Entry::Excess).count();
        assert_eq!(written, BURST_AN_OBJECT as usize);
        assert!(matches!(ledger.enter(&event("b", 0), now), Entry::New { .. }));
    }
}
