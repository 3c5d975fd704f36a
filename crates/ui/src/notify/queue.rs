//! One destination's requests, each until it is accepted.
//!
//! The queue is bounded in bytes. When it is full, new results are counted and dropped, so that a destination that is
//! down delays nothing else.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ephor_runtime::metrics::Metric;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::notice::Notice;

pub(super) const MOST_BYTES: usize = 16 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

static RESULTS: LazyLock<Metric> = LazyLock::new(|| {
    Metric::counter(
        "ephor_notifications_total",
        "Results that a target was sent, that it refused, or that were dropped from its full queue.",
        &["target", "outcome"],
    )
});
static WAITING: LazyLock<Metric> =
    LazyLock::new(|| Metric::gauge("ephor_notifications_waiting", "Results in a target's queue.", &["target"]));

/// The results of one request.
pub(super) type Parcel = Arc<[Arc<Notice>]>;

#[derive(Debug)]
pub(super) enum Failure {
    /// The destination will never take this request, but may take the next.
    Refused(String),
    /// The fault may be the destination's or this request's, so the others go first.
    Choked(String),
    Unavailable(String),
}

pub(super) struct Queue {
    target: String,
    state: Mutex<State>,
    filled: Notify,
}

#[derive(Default)]
struct State {
    parcels: VecDeque<(Instant, Parcel)>,
    /// How many at the front were waiting when this replica last lost the Lease.
    held: usize,
    bytes: usize,
    results: usize,
    /// It has been logged since the queue was last empty.
    overflowed: bool,
}

impl Queue {
    pub(super) fn new(target: &str) -> Self {
        ["sent", "refused", "dropped"].into_iter().for_each(|outcome| RESULTS.add(&[target, outcome], 0.0));
        WAITING.set(&[target], 0.0);
        Queue { target: target.into(), state: Mutex::default(), filled: Notify::new() }
    }

    pub(super) fn push(&self, parcel: Parcel) {
        let (mut state, bytes) = (self.state.lock(), size(&parcel));
        if state.bytes + bytes > MOST_BYTES {
            RESULTS.add(&[&self.target, "dropped"], parcel.len() as f64);
            if !std::mem::replace(&mut state.overflowed, true) {
                tracing::error!(destination = self.target, "the queue of notifications is full; dropping new results");
            }
            return;
        }
        (state.bytes, state.results) = (state.bytes + bytes, state.results + parcel.len());
        state.parcels.push_back((Instant::now(), parcel));
        WAITING.set(&[&self.target], state.results as f64);
        self.filled.notify_one();
    }

    /// For a replica that does not send: another one has had the time to.
    pub(super) fn forget_older_than(&self, age: Duration) {
        let held = self.state.lock().held;
        while self.remove_if(held, |queued| queued.elapsed() > age) {}
    }

    /// What waits now is never forgotten: it was this replica's to send, and no other may have it any more.
    pub(super) fn hold(&self) {
        let mut state = self.state.lock();
        state.held = state.parcels.len();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state.lock().parcels.is_empty()
    }

    /// A parcel leaves the queue only once it is settled, so nothing is lost if this is dropped.
    pub(super) async fn deliver<F>(&self, mut send: impl FnMut(Parcel) -> F) -> Infallible
    where
        F: Future<Output = Result<(), Failure>>,
    {
        let (destination, mut pause, mut last_problem) = (self.target.as_str(), FIRST_PAUSE, None);
        loop {
            let first = self.state.lock().parcels.front().map(|(_, parcel)| Arc::clone(parcel));
            let Some(parcel) = first else {
                self.filled.notified().await;
                continue;
            };
            let results = parcel.len();
            let outcome = send(parcel).await;
            if let Err(Failure::Choked(_)) = outcome {
                self.state.lock().parcels.rotate_left(1);
            }
            match outcome {
                Ok(()) => RESULTS.add(&[destination, "sent"], results as f64),
                Err(Failure::Refused(problem)) => {
                    tracing::error!(destination, results, problem, "a notification was refused, and is not sent again");
                    RESULTS.add(&[destination, "refused"], results as f64);
                }
                Err(Failure::Choked(problem) | Failure::Unavailable(problem)) => {
                    if last_problem.as_ref() != Some(&problem) {
                        tracing::warn!(destination, problem, "failed to notify; trying again");
                    }
                    sleep(pause).await;
                    (pause, last_problem) = (LONGEST_PAUSE.min(pause * 2), Some(problem));
                    continue;
                }
            }
            if last_problem.take().is_some() {
                tracing::info!(destination, "the target answers again");
            }
            pause = FIRST_PAUSE;
            self.remove_if(0, |_| true);
        }
    }

    fn remove_if(&self, place: usize, is_done: impl Fn(Instant) -> bool) -> bool {
        let mut state = self.state.lock();
        let goes = state.parcels.get(place).is_some_and(|(queued, _)| is_done(*queued));
        let Some((_, parcel)) = goes.then(|| state.parcels.remove(place)).flatten() else { return false };
        (state.bytes, state.results) = (state.bytes - size(&parcel), state.results - parcel.len());
        state.overflowed &= !state.parcels.is_empty();
        WAITING.set(&[&self.target], state.results as f64);
        true
    }
}

fn size(parcel: &Parcel) -> usize {
    parcel.iter().map(|notice| notice.size()).sum()
}
