//! A steady flow of requests through the API server, whose right answers are known.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ephor_e2e::{Objects, Reply, eventually, text};
use parking_lot::Mutex;

use super::*;

const PAUSE: Duration = Duration::from_millis(20);
/// A step ends only after this many more requests, so that each replica has had some.
const AFTERWARDS: usize = 30;
const RECEIPT: &str = "name: receipt, generate: {apiVersion: v1, kind: ConfigMap, namespace: default, \
                       name: 'receipt-{{ request.object.metadata.name }}', data: {metadata: {labels: {team: a}}}}";

pub(super) struct Load<'a> {
    cluster: &'a Objects,
    ended: AtomicBool,
    sent: AtomicUsize,
    /// The requests that got no verdict: when each was sent, and what came of it.
    failed: Mutex<Vec<(Instant, String)>>,
    wrong: Mutex<Vec<String>>,
    /// The triggers that were stored, each of which is owed a receipt.
    orders: Mutex<Vec<String>>,
}

impl<'a> Load<'a> {
    /// Runs `story` under load. Fails if a verdict was wrong, or if stored work was not done.
    pub(super) fn during(cluster: &'a Objects, story: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        cluster.install(&cluster_policy("receipts", "{kinds: [ConfigMap], names: ['order-*']}", &[RECEIPT]))?;
        enforce_team(cluster)?;
        let (ended, sent, failed, wrong, orders) = Default::default();
        let load = Load { cluster, ended, sent, failed, wrong, orders };
        thread::scope(|scope| {
            scope.spawn(|| load.repeat(PAUSE, |_| load.ask_for_verdicts()));
            scope.spawn(|| load.repeat(PAUSE * 10, |number| load.order(number)));
            let _ending = Ending(&load.ended);
            story(&load)
        })?;
        ensure!(load.wrong.lock().is_empty(), "wrong verdicts: {:?}", load.wrong.lock());
        load.check_receipts()
    }

    /// No request may fail from the start of `fault` on.
    pub(super) fn unharmed_by(&self, name: &str, fault: impl FnOnce() -> Result<()>) -> Result<()> {
        let started = Instant::now();
        self.step(name, || fault().map(|()| started))
    }

    /// Requests may fail during `fault`, but none that is sent after it.
    pub(super) fn recovers_from(&self, name: &str, fault: impl FnOnce() -> Result<()>) -> Result<()> {
        self.step(name, || fault().map(|()| Instant::now()))
    }

    fn step(&self, name: &str, fault: impl FnOnce() -> Result<Instant>) -> Result<()> {
        let sent = || self.sent.load(Ordering::Relaxed);
        let before = sent();
        let strict_from = fault().map_err(|error| error.context(name.to_owned()))?;
        let enough = sent() + AFTERWARDS;
        eventually("more requests", || {
            ensure!(sent() >= enough);
            Ok(())
        })?;
        let mut failed = std::mem::take(&mut *self.failed.lock());
        eprintln!("{name}: {} requests, {} without a verdict", sent() - before, failed.len());
        failed.retain(|(when, _)| *when >= strict_from);
        ensure!(failed.is_empty(), "{name}: {failed:?}");
        Ok(())
    }

    fn repeat(&self, pause: Duration, send: impl Fn(usize)) {
        for number in (0..).take_while(|_| !self.ended.load(Ordering::Relaxed)) {
            send(number);
            thread::sleep(pause);
        }
    }

    fn ask_for_verdicts(&self) {
        self.judge(|| self.cluster.dry_run(LABELLED), |reply| reply.assert_accepted().map(drop));
        self.judge(|| self.cluster.dry_run(UNLABELLED), |reply| reply.assert_denied_by("require-team").map(drop));
    }

    fn order(&self, number: usize) {
        let name = format!("order-{number}");
        let order = LABELLED.replace("labelled", &name);
        self.judge(
            || self.cluster.create(&order),
            |reply| reply.assert_accepted().map(|_| self.orders.lock().push(name)),
        );
    }

    fn judge(&self, send: impl FnOnce() -> Result<Reply>, check: impl FnOnce(Reply) -> Result<()>) {
        let when = Instant::now();
        match send() {
            Ok(reply) if reply.status < 300 || reply.body.contains("denied the request") => {
                self.wrong.lock().extend(check(reply).err().map(|error| error.to_string()));
            }
            Ok(reply) => self.failed.lock().push((when, reply.body)),
            Err(error) => self.failed.lock().push((when, format!("{error:#}"))),
        }
        self.sent.fetch_add(1, Ordering::Relaxed);
    }

    fn check_receipts(&self) -> Result<()> {
        let orders = self.orders.lock();
        ensure!(!orders.is_empty(), "no order was stored, so this run shows nothing");
        eventually("a receipt for each order", || {
            let maps = self.cluster.list("ConfigMap")?;
            let receipts: Vec<_> =
                maps.iter().filter_map(|map| text(map, "/metadata/name").strip_prefix("receipt-")).collect();
            let missing: Vec<_> = orders.iter().filter(|order| !receipts.contains(&order.as_str())).collect();
            ensure!(missing.is_empty(), "none for {missing:?}");
            Ok(())
        })?;
        eprintln!("each of {} orders has its receipt", orders.len());
        Ok(())
    }
}

/// Stops the load even if the story panics.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
