//! Leader election by Lease, compatible with Kyverno's so that the two can hand over.
//!
//! Clocks of different nodes are never compared: a Lease has expired when it has not changed for its duration on this
//! node's clock. A leader stops one period before anybody else may start.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Causes;
use crate::metrics::Metric;

static LEADER: LazyLock<Metric> =
    LazyLock::new(|| Metric::gauge("ephor_leader", "1 while this replica holds the Lease.", &["lease"]));

struct Candidate<'a> {
    leases: Api<Lease>,
    name: &'a str,
    holder: &'a str,
    period: Duration,
    /// The Lease as last read, and when it was first seen so.
    seen: Option<(Lease, Instant)>,
    /// What the last claim wrote, if it succeeded.
    written: Option<Lease>,
}

/// One replica's part in choosing a leader.
pub struct Election<'a> {
    pub leases: Api<Lease>,
    pub name: &'a str,
    pub holder: &'a str,
    /// How often the Lease is renewed; it lasts six times as long.
    pub period: Duration,
}

impl Election<'_> {
    /// Runs `work` whenever this replica holds the Lease, and releases the Lease once `stopping` has ended.
    pub async fn lead<F: Future<Output = Infallible>>(self, stopping: impl Future, mut work: impl FnMut() -> F) {
        let Election { leases, name, holder, period } = self;
        let mut candidate = Candidate { leases, name, holder, period, seen: None, written: None };
        let terms = async {
            loop {
                LEADER.set(&[name], 0.0);
                let since = candidate.acquire().await;
                tracing::info!(lease = name, "leading");
                LEADER.set(&[name], 1.0);
                tokio::select! { () = candidate.hold(since) => {}, _ = work() => {} }
                tracing::warn!(lease = name, "lost the Lease; campaigning again");
            }
        };
        tokio::select! { biased; _ = stopping => {}, () = terms => {} }
        LEADER.set(&[name], 0.0);
        if let Ok(Err(error)) = timeout(Duration::from_secs(2), candidate.release()).await {
            tracing::warn!(lease = name, error = %Causes(&error), "failed to release the Lease");
        }
    }
}

impl Candidate<'_> {
    async fn acquire(&mut self) -> Instant {
        loop {
            let started = Instant::now();
            match timeout(self.period * 3, self.claim()).await {
                Ok(Ok(true)) => return started,
                Ok(Err(error)) => tracing::warn!(lease = self.name, error = %Causes(&error), "failed to campaign"),
                Ok(Ok(false)) | Err(_) => {}
            }
            sleep(self.period.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    /// Renews until somebody else holds the Lease, or until that can no longer be ruled out.
    async fn hold(&mut self, mut renewed: Instant) {
        loop {
            let deadline = renewed + self.period * 5;
            let attempt = async {
                sleep(self.period).await;
                (Instant::now(), self.claim().await)
            };
            match timeout_at(deadline, attempt).await {
                Ok((started, Ok(true))) => renewed = started,
                Ok((_, Err(error))) => tracing::warn!(lease = self.name, error = %Causes(&error), "failed to renew"),
                Ok((_, Ok(false))) | Err(_) => return,
            }
        }
    }

    /// Takes or renews the Lease. The resource version makes sure that only one of several writers wins.
    async fn claim(&mut self) -> kube::Result<bool> {
        // A renewal needs no read, unless somebody has changed the Lease since the last one.
        if let Some(own) = self.written.take()
            && self.claim_from(Some(own)).await?
        {
            return Ok(true);
        }
        self.claim_from(self.leases.get_opt(self.name).await?).await
    }

    async fn claim_from(&mut self, current: Option<Lease>) -> kube::Result<bool> {
        let since = match (&self.seen, &current) {
            (Some((seen, since)), Some(current)) if seen.spec == current.spec => *since,
            _ => Instant::now(),
        };
        self.seen = current.clone().map(|lease| (lease, since));
        let exists = current.is_some();
        let Lease { metadata, spec } = current.unwrap_or_default();
        let Some(spec) = claimed(spec.unwrap_or_default(), self.holder, since.elapsed(), self.period * 6) else {
            return Ok(false);
        };
        let lease = Lease { metadata: ObjectMeta { name: Some(self.name.into()), ..metadata }, spec: Some(spec) };
        let written = match exists {
            true => self.leases.replace(self.name, &PostParams::default(), &lease).await,
            false => self.leases.create(&PostParams::default(), &lease).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 || exists && status.is_not_found() => Ok(false),
            written => {
                self.written = Some(written?);
                Ok(true)
            }
        }
    }

    async fn release(&self) -> kube::Result<()> {
        let Some(mut lease) = self.leases.get_opt(self.name).await? else { return Ok(()) };
        if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_deref() == Some(self.holder)) {
            spec.holder_identity = None;
            self.leases.replace(self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

/// The spec with `holder` in it, unless another holder's time has not run out.
fn claimed(mut spec: LeaseSpec, holder: &str, unchanged_for: Duration, duration: Duration) -> Option<LeaseSpec> {
    let now = Some(MicroTime(Timestamp::now()));
    let previous = spec.holder_identity.replace(holder.into()).unwrap_or_default();
    if previous != holder {
        let lasts = Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().unsigned_abs().into());
        if !previous.is_empty() && unchanged_for < lasts {
            return None;
        }
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        spec.acquire_time.clone_from(&now);
    }
    Some(LeaseSpec { renew_time: now, lease_duration_seconds: Some(duration.as_secs_f64().ceil() as i32), ..spec })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_when_free_or_expired() {
        for (holder, unchanged_for, transitions) in [
            (None, 0, Some(4)),
            (Some(""), 0, Some(4)),
            (Some("me"), 0, Some(3)),
            (Some("b"), 11, None),
            (Some("b"), 12, Some(4)),
        ] {
            let spec = LeaseSpec {
                holder_identity: holder.map(String::from),
                lease_duration_seconds: Some(12),
                lease_transitions: Some(3),
                ..LeaseSpec::default()
            };
            let spec = claimed(spec, "me", Duration::from_secs(unchanged_for), Duration::from_secs(6));
            assert_eq!(spec.and_then(|spec| spec.lease_transitions), transitions, "{holder:?} {unchanged_for}");
        }
    }
}
