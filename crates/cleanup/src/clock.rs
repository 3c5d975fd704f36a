//! Waiting by the wall clock, in which schedules and expiry times are written.

use std::time::Duration;

use jiff::Timestamp;

/// The timer does not see the clock being set, or the node being suspended.
const LONGEST_NAP: Duration = Duration::from_secs(60);

/// Never ends early. `None` is never.
pub(crate) async fn sleep_until(time: Option<Timestamp>) {
    let Some(time) = time else { return std::future::pending().await };
    while let Ok(left) = Duration::try_from(time.duration_since(Timestamp::now())) {
        tokio::time::sleep(left.min(LONGEST_NAP)).await;
    }
}

/// When to try again after this many failures in a row: after 2 seconds, then 4, and at most after 17 minutes.
pub(crate) fn retry_time(now: Timestamp, failures: u32) -> Timestamp {
    now.checked_add(Duration::from_secs(1 << failures.min(10))).unwrap_or(now)
}
