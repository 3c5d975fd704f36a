//! Waiting for a condition, with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Only a failure waits this long, so it can allow for a very busy machine.
const DEADLINE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(100);

/// Repeats `attempt` until it succeeds. Past the deadline, fails with its last error.
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    eventually_while(what, || Ok(()), attempt)
}

/// As [`eventually`], but gives up as soon as `hopeful` fails.
pub(crate) fn eventually_while<T>(
    what: &str,
    mut hopeful: impl FnMut() -> Result<()>,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        hopeful().with_context(|| format!("gave up waiting for {what}"))?;
        match attempt() {
            Err(_) if started.elapsed() < DEADLINE => sleep(PAUSE),
            outcome => return outcome.with_context(|| format!("waited {DEADLINE:?} for {what}")),
        }
    }
}
