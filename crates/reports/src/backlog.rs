//! The metrics that tell whether reports are current. Whatever waits holds a [`Ticket`].

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use ephor_runtime::metrics::Metric;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const REFRESH: Duration = Duration::from_secs(1);

static SIZE: LazyLock<Metric> =
    LazyLock::new(|| Metric::gauge("ephor_reports_backlog", "Work that reports do not show yet.", &["queue"]));
static AGE: LazyLock<Metric> = LazyLock::new(|| {
    Metric::gauge("ephor_reports_backlog_oldest_seconds", "How long the oldest item has waited.", &["queue"])
});
/// For each queue, when its tickets were taken, by their rising numbers.
static WAITING: Mutex<[BTreeMap<u64, Instant>; 3]> = Mutex::new([const { BTreeMap::new() }; 3]);

#[derive(Clone, Copy)]
pub(crate) enum Queue {
    /// Objects to evaluate, or whose report could not be written yet.
    Objects,
    /// Types to go through from first to last.
    Lists,
    /// EphemeralReports to merge.
    Ephemeral,
}

/// Counts in the backlog until it is dropped.
#[must_use]
pub(crate) struct Ticket(Queue, u64);

impl Queue {
    pub(crate) fn join(self) -> Ticket {
        self.with(|waiting| {
            let number = waiting.last_key_value().map_or(0, |(last, _)| last + 1);
            waiting.insert(number, Instant::now());
            Ticket(self, number)
        })
    }

    fn measure(self) -> (usize, Duration) {
        self.with(|waiting| (waiting.len(), waiting.values().next().map(Instant::elapsed).unwrap_or_default()))
    }

    fn with<R>(self, visit: impl FnOnce(&mut BTreeMap<u64, Instant>) -> R) -> R {
        let [objects, lists, ephemeral] = &mut *WAITING.lock();
        visit(match self {
            Queue::Objects => objects,
            Queue::Lists => lists,
            Queue::Ephemeral => ephemeral,
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.with(|waiting| waiting.remove(&self.1));
    }
}

pub(crate) async fn publish() -> Infallible {
    loop {
        for (queue, name) in [(Queue::Objects, "objects"), (Queue::Lists, "lists"), (Queue::Ephemeral, "ephemeral")] {
            let (size, age) = queue.measure();
            SIZE.set(&[name], size as f64);
            AGE.set(&[name], age.as_secs_f64());
        }
        sleep(REFRESH).await;
    }
}
