//! The events of scans. Each policy names a few violators and counts the rest, or a first scan would fill etcd.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use ephor_policy::{Outcome, Policy, Request, Response};
use ephor_runtime::Throttle;
use ephor_runtime::events::{Event, Events, Fate, Reason, Reference};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const NAMED_AT_ONCE: u32 = 20;
const NAMED_A_SECOND: f64 = 0.1;
const SUMMARY_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct ScanEvents {
    writer: Events,
    allowances: Mutex<Allowances>,
}

/// By policy.
#[derive(Default)]
struct Allowances(HashMap<Reference, Allowance>);

struct Allowance {
    rate: Throttle,
    unnamed: usize,
}

impl ScanEvents {
    pub(crate) fn new(writer: Events) -> Self {
        ScanEvents { writer, allowances: Mutex::default() }
    }

    pub(crate) fn judged(&self, request: &Request<'_>, response: &Response<'_>) {
        let violated = response.results.iter().any(|result| matches!(result.outcome, Outcome::Fail | Outcome::Error));
        if !violated || self.allowances.lock().may_name(Reference::to_policy(response.policy)) {
            self.writer.judged(request, response, Fate::Passed);
        }
    }

    pub(crate) async fn summarize(&self) -> Infallible {
        loop {
            sleep(SUMMARY_INTERVAL).await;
            let unnamed = self.allowances.lock().take_unnamed();
            for (regarding, count) in unnamed {
                let note = format!("{count} more resources violate this policy; their reports have the details");
                let (reason, action) = (Reason::Violation, "Resource Passed");
                self.writer.emit(Event { regarding, related: None, reason, action, note });
            }
        }
    }

    /// Tells a policy's owner that the controller may not read objects that it matches.
    pub(crate) fn unreadable(&self, policy: &Policy, resource: &str, cause: &str) {
        let (regarding, note) = (Reference::to_policy(policy), format!("{resource} get no reports: {cause}"));
        self.writer.emit(Event { regarding, related: None, reason: Reason::Error, action: "None", note });
    }
}

impl Allowances {
    fn may_name(&mut self, policy: Reference) -> bool {
        let new = || Allowance { rate: Throttle::new(NAMED_A_SECOND, NAMED_AT_ONCE), unnamed: 0 };
        let allowance = self.0.entry(policy).or_insert_with(new);
        let allowed = allowance.rate.take(Instant::now()).is_ok();
        allowance.unnamed += usize::from(!allowed);
        allowed
    }

    fn take_unnamed(&mut self) -> Vec<(Reference, usize)> {
        let counts = self.0.iter_mut().filter(|(_, allowance)| allowance.unnamed > 0);
        let counts =
            counts.map(|(policy, allowance)| (policy.clone(), std::mem::take(&mut allowance.unnamed))).collect();
        self.0.retain(|_, allowance| !allowance.rate.is_full(Instant::now()));
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_once_and_spares_other_policies() {
        let policy = |name: &str| Reference { name: name.into(), ..Reference::default() };
        let mut allowances = Allowances::default();
        let named = (0..500).filter(|_| allowances.may_name(policy("a"))).count();
        assert!((20..100).contains(&named), "{named}");
        assert!(allowances.may_name(policy("b")));
        assert_eq!(allowances.take_unnamed(), [(policy("a"), 500 - named)]);
        assert_eq!(allowances.take_unnamed(), []);
    }
}
