//! Announces that exceptions are about to end, and that they have ended.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ephor_policy::{Exception, PolicySet};
use ephor_runtime::events::{Event, Events, Reason, Reference};
use ephor_runtime::metrics::Metric;
use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;

use super::Leader;

/// The API server keeps an event for an hour, so one warning would be easy to miss.
const NOTICES: [SignedDuration; 4] =
    [Exception::NOTICE, SignedDuration::from_hours(24), SignedDuration::from_hours(1), SignedDuration::ZERO];
const RECHECK: Duration = Duration::from_secs(60);

static EXPIRY: LazyLock<Metric> = LazyLock::new(|| {
    Metric::gauge("ephor_exception_expiry_timestamp_seconds", "When an exception in force ends.", &["exception"])
});

/// How many of [`NOTICES`] have been given, by an exception's UID and end.
#[derive(Default)]
struct Given(HashMap<(String, Timestamp), usize>);

pub(super) async fn run(mut leader: Leader) -> Infallible {
    let events = Events::start(&leader.process, leader.settings.clone(), "kyverno-admission");
    let (mut policies, mut given) = (leader.policies.changed().await, Given::default());
    loop {
        given.announce(&policies, &events);
        if let Ok(next) = timeout(RECHECK, leader.policies.changed()).await {
            // An exception that has ended is not in the next snapshot.
            given.announce(&policies, &events);
            policies = next;
        }
    }
}

impl Given {
    fn announce(&mut self, policies: &PolicySet, events: &Events) {
        let (now, before) = (Timestamp::now(), std::mem::take(&mut self.0));
        EXPIRY.retain("exception", |_| false);
        for exception in policies.exceptions().iter().map(Arc::as_ref) {
            let Some(end) = exception.expires_at() else { continue };
            EXPIRY.set(&[&exception.identity().key], end.as_second() as f64);
            let key = (exception.identity().uid.clone(), end);
            let due = NOTICES.iter().filter(|notice| now.duration_until(end) <= **notice).count();
            if let Some(note) = exception.notice(now).filter(|_| before.get(&key).is_none_or(|given| *given < due)) {
                let reason = if exception.has_ended(now) { Reason::Expired } else { Reason::Expiring };
                let regarding = Reference::to_exception(exception);
                events.emit(Event { regarding, related: None, reason, action: "None", note });
            }
            self.0.insert(key, due);
        }
    }
}

/// A former leader would show times that may have changed since.
impl Drop for Given {
    fn drop(&mut self) {
        EXPIRY.retain("exception", |_| false);
    }
}
