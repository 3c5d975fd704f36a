//! The labelled objects of one type, in the order in which they run out.
//!
//! A delete names the version whose label was read. So a watch that is behind deletes nothing that has since been given
//! more time, or been made anew.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use ephor_api::cel::DeletionPropagation;
use ephor_json::Json;
use ephor_runtime::Causes;
use ephor_runtime::deletion::{Deletion, Judged};
use ephor_runtime::discovery::Resource;
use ephor_runtime::metrics::Metric;
use ephor_runtime::watch::Change;
use jiff::Timestamp;
use kube::Client;

use super::expiry::expiry;
use crate::clock;

const PROPAGATION: &str = "cleanup.kyverno.io/propagation-policy";
const LABELS: &[&str] = &["resource_group", "resource_version", "resource_resource", "resource_namespace"];

static DELETED: LazyLock<Metric> =
    LazyLock::new(|| Metric::counter("kyverno_ttl_controller_deletedobjects_total", "Objects deleted.", LABELS));
static ERRORS: LazyLock<Metric> =
    LazyLock::new(|| Metric::counter("kyverno_ttl_controller_errors_total", "Deletions that failed.", LABELS));

pub(super) struct Timers {
    resource: Arc<Resource>,
    /// By time and UID.
    queue: BTreeMap<(Timestamp, Box<str>), Timer>,
    times: HashMap<Box<str>, Timestamp>,
}

struct Timer {
    object: Judged,
    propagation: Option<DeletionPropagation>,
    failures: u32,
}

impl Timers {
    pub(super) fn new(resource: Arc<Resource>) -> Self {
        Timers { resource, queue: BTreeMap::new(), times: HashMap::new() }
    }

    pub(super) fn observe(&mut self, change: Change) {
        match change {
            Change::Listing => *self = Self::new(Arc::clone(&self.resource)),
            Change::Applied(object) => {
                let object = object.root();
                self.cancel(object);
                let is_staying = object.text_at(&["metadata", "deletionTimestamp"]).is_empty();
                if let Some(time) = expiry(object).filter(|_| is_staying) {
                    let propagation =
                        object.at(&["metadata", "annotations", PROPAGATION]).and_then(|text| text.to_typed().ok());
                    self.set(time, Timer { object: Judged::of(&self.resource, object), propagation, failures: 0 });
                }
            }
            Change::Deleted(object) => self.cancel(object.root()),
            Change::Listed | Change::Failed { .. } => {}
        }
    }

    pub(super) fn earliest(&self) -> Option<Timestamp> {
        self.queue.keys().next().map(|(time, _)| *time)
    }

    /// Deletes the first object whose time has come.
    pub(super) async fn fire(&mut self, client: &Client, now: Timestamp) {
        let Some(timer) = self.queue.first_entry().filter(|first| first.key().0 <= now).map(|it| it.remove()) else {
            return;
        };
        let Timer { object, propagation, failures } = &timer;
        self.times.remove(&object.uid);
        let Resource { group, version, plural, .. } = &*self.resource;
        let labels = [group, version, plural, &*object.namespace];
        match object.delete(client, *propagation).await {
            Ok(Deletion::Done) => {
                tracing::info!(object = object.to_string(), "deleted an object whose TTL has run out");
                return DELETED.add(&labels, 1.0);
            }
            Ok(Deletion::AlreadyGone) => return,
            // The watch is about to replace this timer.
            Ok(Deletion::Changed) => {}
            Err(error) => {
                tracing::warn!(object = object.to_string(), error = %Causes(&error), "failed to delete an expired object");
                ERRORS.add(&labels, 1.0);
            }
        }
        let failures = failures.saturating_add(1);
        self.set(clock::retry_time(now, failures), Timer { failures, ..timer });
    }

    fn set(&mut self, time: Timestamp, timer: Timer) {
        self.times.insert(timer.object.uid.clone(), time);
        self.queue.insert((time, timer.object.uid.clone()), timer);
    }

    fn cancel(&mut self, object: Json<'_>) {
        if let Some((uid, time)) = self.times.remove_entry(object.text_at(&["metadata", "uid"])) {
            self.queue.remove(&(time, uid));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scripted::{Server, pods};
    use crate::ttl::LABEL;

    /// Pods are created at midnight.
    async fn left_at(time: &str, timers: &mut Timers, server: &Server) -> String {
        let now = format!("2026-01-01T{time}Z").parse().unwrap();
        for _ in 0..10 {
            timers.fire(&server.client(), now).await;
        }
        server.names().concat()
    }

    fn watched(lives: &[(&str, &str)]) -> (Timers, Server) {
        let (mut timers, server) = (Timers::new(pods()), Server::default());
        for (name, life) in lives {
            server.create(name, (LABEL, life));
            timers.observe(Change::Applied(server.get(name)));
        }
        (timers, server)
    }

    #[tokio::test]
    async fn objects_go_when_their_latest_label_runs_out() {
        let (mut timers, server) = watched(&[("a", "1h"), ("b", "1h"), ("c", "1h"), ("d", "soon")]);
        server.update("b", (LABEL, "2h"));
        timers.observe(Change::Applied(server.get("b")));
        // This is how a watch with a selector tells of a label that is taken off.
        timers.observe(Change::Deleted(server.get("c")));
        assert_eq!(left_at("00:59:59", &mut timers, &server).await, "abcd");
        assert_eq!(left_at("01:00:00", &mut timers, &server).await, "bcd");
        assert_eq!(left_at("02:00:00", &mut timers, &server).await, "cd");
        assert_eq!((timers.earliest(), timers.times.len(), server.deletes()), (None, 0, 2));
    }

    #[tokio::test]
    async fn a_watch_that_is_behind_deletes_nothing_that_has_changed() {
        let (mut timers, server) = watched(&[("a", "1h"), ("b", "1h")]);
        server.update("a", (LABEL, "9h"));
        server.create("b", ("other", "label"));
        assert_eq!(left_at("03:00:00", &mut timers, &server).await, "ab");
        timers.observe(Change::Listing);
        timers.observe(Change::Applied(server.get("a")));
        assert_eq!(left_at("09:00:00", &mut timers, &server).await, "b");
        assert_eq!(timers.earliest(), None);
    }
}
