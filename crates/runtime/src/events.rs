//! Kubernetes events, written by one task from a bounded queue.
//!
//! An event that repeats becomes one object with a series. Each regarded object has a rate of its own, so that a flood
//! of denials cannot fill etcd. What is dropped is counted.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use ephor_policy::{Exception, Outcome, Policy, Request, Response, RuleResult, SkipReason};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Client;
use kube::api::{Patch, PatchParams, PostParams};
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use crate::metrics::Metric;
use crate::redact::without_secret_data;
use crate::settings::LiveSettings;
use crate::throttle::Throttle;
use crate::{Causes, Process, client};

const LONGEST_NOTE: usize = 1024;
const SERIES_UPDATE: Duration = Duration::from_secs(5);
/// As in client-go, a repeat after this long is a new event.
const SERIES_LIFE: Duration = Duration::from_mins(6);
const MOST_REMEMBERED: usize = 4096;
const BURST_AN_OBJECT: u32 = 50;
const RATE_AN_OBJECT: f64 = 0.2;

static DROPPED: LazyLock<Metric> =
    LazyLock::new(|| Metric::counter("kyverno_events_dropped_total", "Events that were not written.", &[]));

#[derive(Clone)]
pub struct Events {
    /// `None` if no event may wait.
    queue: Option<mpsc::Sender<Box<Event>>>,
    process: Process,
    settings: LiveSettings,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub regarding: Reference,
    pub related: Option<Reference>,
    pub reason: Reason,
    pub action: &'static str,
    pub note: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    Violation,
    Applied,
    Skipped,
    Error,
    /// What a policy would have done.
    DryRun,
    /// An exception is about to end.
    Expiring,
    Expired,
}

/// What became of the object that a policy judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Passed,
    /// It passed the mutating rules.
    Mutated,
    Blocked,
}

impl Events {
    /// `controller` is the events' source, such as `kyverno-admission`.
    pub fn start(process: &Process, settings: LiveSettings, controller: &'static str) -> Self {
        let flags = process.flags();
        let throttle = Throttle::new(flags.events_rate_limit_qps, flags.events_rate_limit_burst);
        let writer = Writer {
            client: client::throttled(process.unthrottled_client(), throttle),
            controller,
            instance: cut(&format!("{controller}-{}", process.identity().pod), 128).into(),
            ledger: Ledger::default(),
        };
        let queue = (flags.max_queued_events > 0).then(|| {
            let (queue, waiting) = mpsc::channel(flags.max_queued_events.min(1 << 20));
            tokio::spawn(writer.run(waiting));
            queue
        });
        DROPPED.add(&[], 0.0);
        Events { queue, process: process.clone(), settings }
    }

    /// The events for what one policy made of a request or a scanned object. A dry run has none.
    pub fn judged(&self, request: &Request<'_>, response: &Response<'_>, fate: Fate) {
        if request.dry_run || response.results.is_empty() {
            return;
        }
        let is_violation = |result: &&RuleResult<'_>| matches!(result.outcome, Outcome::Fail | Outcome::Error);
        let violated = response.results.iter().any(|result| is_violation(&result));
        let passed = !violated && response.results.iter().any(|result| result.outcome == Outcome::Pass);
        let (success, done) = match fate {
            Fate::Mutated => ("Resource Mutated", " is successfully mutated"),
            _ => ("Resource Passed", ": pass"),
        };
        let applied = passed && fate != Fate::Blocked && self.wants(Reason::Applied, success);
        let is_exempted = |result: &&RuleResult<'_>| result.outcome == Outcome::Skip(SkipReason::Exception);
        let exempted = response.policy.kind().is_classic()
            && response.results.iter().any(|result| is_exempted(&result))
            && self.wants(Reason::Skipped, "Resource Passed");
        let is_withheld = |result: &&RuleResult<'_>| result.outcome == Outcome::Skip(SkipReason::DryRun);
        if !violated && !applied && !exempted && !response.results.iter().any(|result| is_withheld(&result)) {
            return;
        }
        let (policy, resource) = (Reference::to_policy(response.policy), Reference::to_subject(request));
        let slash = if resource.namespace.is_empty() { "" } else { "/" };
        let title = format!("{} {}{slash}{}", resource.kind, resource.namespace, resource.name);
        let on_policy = |reason, action, note| {
            self.emit(Event { regarding: policy.clone(), related: Some(resource.clone()), reason, action, note });
        };
        if applied {
            on_policy(Reason::Applied, success, format!("{title}{done}"));
        }
        for result in response.results.iter().filter(is_withheld) {
            on_policy(Reason::DryRun, "None", format!("{title}: {}", without_secret_data(request, &result.message)));
        }
        for result in response.results.iter().filter(|result| exempted && is_exempted(result)) {
            self.exempted(response.policy, result, &resource);
        }
        for result in response.results.iter().filter(is_violation) {
            let outcome = result.outcome.as_str();
            let message = without_secret_data(request, &result.message);
            let rule = if result.rule.is_empty() { String::new() } else { format!("[{}] ", result.rule) };
            let (action, blocked) =
                if fate == Fate::Blocked { ("Resource Blocked", " (blocked)") } else { ("Resource Passed", "") };
            let separator = if message.is_empty() { "" } else { "; " };
            on_policy(Reason::Violation, action, format!("{title}: {rule}{outcome}{blocked}{separator}{message}"));
            if fate != Fate::Blocked {
                let note = format!("policy {}/{} {outcome}: {message}", policy.name, result.rule);
                self.emit(Event {
                    regarding: resource.clone(),
                    related: None,
                    reason: Reason::Violation,
                    action,
                    note,
                });
            }
        }
    }

    /// One event on a classic policy, and one on each exception that exempted the resource from its rule.
    fn exempted(&self, policy: &Policy, result: &RuleResult<'_>, resource: &Reference) {
        let Reference { kind, namespace, name, .. } = resource;
        let slash = if namespace.is_empty() { "" } else { "/" };
        let skipped = |regarding, from: String| {
            let note = format!("resource {kind}/{namespace}{slash}{name} was skipped from {from}");
            let (related, reason) = (Some(resource.clone()), Reason::Skipped);
            self.emit(Event { regarding, related, reason, action: "Resource Passed", note });
        };
        let mut keys = Vec::new();
        for exception in &result.exceptions {
            let from = format!("policy rule {}/{}", policy.identity().key, result.rule);
            skipped(Reference::to_exception(exception), from);
            keys.push(exception.identity().key.as_str());
        }
        skipped(
            Reference::to_policy(policy),
            format!("rule {} due to policy exceptions {}", result.rule, keys.join(", ")),
        );
    }

    /// Never waits.
    pub fn emit(&self, mut event: Event) {
        if event.regarding.name.is_empty() || !self.wants(event.reason, event.action) {
            return;
        }
        event.note = cut(&event.note, LONGEST_NOTE).into();
        if self.queue.as_ref().is_none_or(|queue| queue.try_send(Box::new(event)).is_err()) {
            DROPPED.add(&[], 1.0);
        }
    }

    fn wants(&self, reason: Reason, action: &str) -> bool {
        let is_wanted_success = || {
            let settings = self.settings.current();
            let actions = &settings.success_event_actions;
            settings.success_events && (actions.is_empty() || actions.iter().any(|wanted| wanted == action))
        };
        !self.process.flags().omit_events.iter().any(|omitted| omitted == reason.as_str())
            && (reason != Reason::Applied || is_wanted_success())
    }
}

impl Reason {
    fn as_str(self) -> &'static str {
        match self {
            Reason::Violation => "PolicyViolation",
            Reason::Applied => "PolicyApplied",
            Reason::Skipped => "PolicySkipped",
            Reason::Error => "PolicyError",
            Reason::DryRun => "PolicyDryRun",
            Reason::Expiring => "PolicyExceptionExpiring",
            Reason::Expired => "PolicyExceptionExpired",
        }
    }
}

impl Reference {
    pub fn to_policy(policy: &Policy) -> Self {
        let (kind, identity) = (policy.kind(), policy.identity().clone());
        let api_version = format!("{}/{}", kind.group(), kind.stored_version());
        Reference {
            api_version,
            kind: kind.name().into(),
            namespace: identity.namespace,
            name: identity.name,
            uid: identity.uid,
        }
    }

    pub fn to_exception(exception: &Exception) -> Self {
        let ephor_policy::Identity { name, namespace, uid, .. } = exception.identity().clone();
        let api_version = if exception.is_classic() { "kyverno.io/v2" } else { "policies.kyverno.io/v1beta1" };
        Reference { api_version: api_version.into(), kind: "PolicyException".into(), namespace, name, uid }
    }

    /// For a subresource, the parent.
    pub fn to_subject(request: &Request<'_>) -> Self {
        let object = request.subject();
        let metadata = |field| object.text_at(&["metadata", field]).to_owned();
        Reference {
            api_version: format!("{}/{}", request.resource.group, request.resource.version)
                .trim_start_matches('/')
                .into(),
            kind: request.resource.kind.into(),
            namespace: metadata("namespace"),
            name: if request.name.is_empty() { metadata("name") } else { request.name.into() },
            uid: metadata("uid"),
        }
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    text.split_at(text.floor_char_boundary(bytes)).0
}

/// Which events have been written, by their hashes.
#[derive(Default)]
struct Ledger {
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

struct Writer {
    client: Client,
    controller: &'static str,
    instance: String,
    ledger: Ledger,
}

impl Writer {
    async fn run(mut self, mut queue: mpsc::Receiver<Box<Event>>) {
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
