//! A token bucket, kept as the time at which it will be full again.

use std::time::Duration;

use tokio::time::Instant;

/// One a day is as slow as any flag can mean, and keeps the arithmetic in range.
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);

#[derive(Clone, Debug)]
pub struct Throttle {
    interval: Duration,
    burst: Duration,
    full_at: Instant,
}

impl Throttle {
    /// A rate of zero or less is unlimited.
    pub fn new(per_second: f64, burst: u32) -> Self {
        let interval = Duration::try_from_secs_f64(per_second.recip()).unwrap_or_default().min(LONGEST_INTERVAL);
        Throttle { interval, burst: interval * burst.saturating_sub(1), full_at: Instant::now() }
    }

    /// Takes a token, or says how long to wait for one. A caller that gives up has taken nothing.
    pub fn take(&mut self, now: Instant) -> Result<(), Duration> {
        let wait = self.full_at.saturating_duration_since(now).saturating_sub(self.burst);
        if !wait.is_zero() {
            return Err(wait);
        }
        self.full_at = self.full_at.max(now) + self.interval;
        Ok(())
    }

    pub(crate) async fn pass(&mut self) {
        while let Err(wait) = self.take(Instant::now()) {
            tokio::time::sleep(wait).await;
        }
    }

    pub fn is_full(&self, now: Instant) -> bool {
        self.full_at <= now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_the_rate_holds() {
        for (rate, burst, at_once, a_second_later) in
            [(2.0, 5, 5, 2), (10.0, 3, 3, 3), (1.0, 0, 1, 1), (0.0, 1, 99, 99)]
        {
            let mut throttle = Throttle::new(rate, burst);
            let now = Instant::now();
            let mut passed = |at| (0..99).filter(|_| throttle.take(at).is_ok()).count();
            assert_eq!((passed(now), passed(now + Duration::from_secs(1))), (at_once, a_second_later));
        }
    }
}
