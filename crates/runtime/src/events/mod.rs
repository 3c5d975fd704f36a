//! Kubernetes events, written by one task from a bounded queue.
//!
//! An event that repeats becomes one object with a series. Each regarded object has a rate of its own, so that a flood
//! of denials cannot fill etcd. What is dropped is counted.

mod results;
mod writer;

use std::sync::LazyLock;

use ephor_formats::api::api_version;
use ephor_formats::text::cut;
use ephor_policy::{Exception, Policy, Request};
use serde::Serialize;
use tokio::sync::mpsc;

use self::writer::{Ledger, Writer};
use crate::metrics::Metric;
use crate::settings::LiveSettings;
use crate::throttle::Throttle;
use crate::{Process, client};

const LONGEST_NOTE: usize = 1024;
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
            api_version: api_version(request.resource.group, request.resource.version),
            kind: request.resource.kind.into(),
            namespace: metadata("namespace"),
            name: if request.name.is_empty() { metadata("name") } else { request.name.into() },
            uid: metadata("uid"),
        }
    }
}
