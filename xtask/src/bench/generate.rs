//! `cargo xtask bench generate`: clones one Secret into many namespaces and rotates it, with `examples/secret-sync`.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Audit, Binaries, Cluster, Controller, Write, eventually, example, text};
use serde_json::Value;

use super::{MEBIBYTE, create_team, install_example};

/// Both bounds are the background controller's.
const MOST_WRITES_A_TARGET: f64 = 4.0;
const MOST_MEBIBYTES: f64 = 64.0;
/// A step has ended when its targets are right and nothing has been written for this long.
const REST: Duration = Duration::from_secs(3);
const CREATORS: usize = 4;
const SECRET: &str = "pull-secret";

pub(super) fn run(binaries: &Binaries, namespaces: usize) -> Result<()> {
    let cluster = Cluster::start_with(binaries)?;
    let (_admission, background) = (cluster.admission(&[])?, cluster.background(&[])?);
    measure(&cluster, &background, namespaces).inspect_err(|_| eprint!("{}", cluster.logs()))
}

fn measure(cluster: &Cluster, background: &Controller, namespaces: usize) -> Result<()> {
    cluster.apply(&example("secret-sync/role.yaml")?)?;
    cluster.apply(&example("secret-sync/source.yaml")?)?;
    let policy = install_example(cluster, "secret-sync")?;

    println!("{namespaces} namespaces. Writes are counted in the audit log, without Leases.\n");
    println!("Step                  Seconds  Writes a target  With admission's  Peak MiB  All writes");
    let mut bench = Bench { cluster, background, namespaces, audit: cluster.audit()?, misses: Vec::new() };
    bench.step("new namespaces", SECRET, || create_namespaces(cluster, namespaces))?;
    let rotated = r#"stringData: {.dockerconfigjson: '{"auths": {"example.com": {}}}'}"#;
    bench.step("rotation", SECRET, || cluster.patch("Secret", SECRET, rotated)?.assert_accepted().map(drop))?;
    let mut second: Value = serde_saphyr::from_str(&policy)?;
    for name in ["/metadata/name", "/spec/rules/0/generate/name"] {
        *second.pointer_mut(name).with_context(|| format!("the example has no {name}"))? = "second".into();
    }
    bench.step("existing namespaces", "second", || cluster.apply(&second.to_string()).map(drop))?;
    ensure!(bench.misses.is_empty(), "{}", bench.misses.join("; "));
    println!("\nNo UpdateRequest is left.");
    Ok(())
}

fn create_namespaces(cluster: &Cluster, count: usize) -> Result<()> {
    std::thread::scope(|scope| {
        let share = |first| {
            scope.spawn(move || (first..count).step_by(CREATORS).try_for_each(|it| create_team(cluster, it).map(drop)))
        };
        let creators: Vec<_> = (0..CREATORS).map(share).collect();
        creators.into_iter().try_for_each(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

struct Bench<'a> {
    cluster: &'a Cluster,
    background: &'a Controller<'a>,
    namespaces: usize,
    audit: Audit,
    /// The bounds that were exceeded.
    misses: Vec<String>,
}

impl Bench<'_> {
    /// Makes a change, and waits until each namespace has a true copy of the source with this name.
    fn step(&mut self, step: &str, copy: &str, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let (started, mut writes) = (Instant::now(), Vec::new());
        change()?;
        let mut last_write = Instant::now();
        // Only a time without progress counts against the deadline.
        while eventually(step, || {
            sleep(REST / 10);
            let new = self.audit.take()?;
            if new.is_empty() {
                ensure!(last_write.elapsed() > REST, "it has only just come to rest");
                return self.check(copy).map(|()| false);
            }
            last_write = Instant::now();
            writes.extend(new);
            Ok(true)
        })? {
            ensure!(writes.len() < 100 * self.namespaces, "{step}: the writes do not end: {}", summary(&writes));
        }

        let own = writes.iter().filter(|write| write.account.ends_with("background-controller")).count();
        let [each, in_all] = [own, writes.len()].map(|count| count as f64 / self.namespaces as f64);
        let seconds = (last_write - started).as_secs_f64();
        let peak = self.background.peak_memory()? as f64 / MEBIBYTE;
        println!("{step:<20}  {seconds:>7.1}  {each:>15.2}  {in_all:>16.2}  {peak:>8.1}  {}", summary(&writes));
        if each > MOST_WRITES_A_TARGET {
            self.misses.push(format!("{step}: more than {MOST_WRITES_A_TARGET} writes a target"));
        }
        if peak >= MOST_MEBIBYTES {
            self.misses.push(format!("{step}: a peak of {MOST_MEBIBYTES} MiB or more"));
        }
        Ok(())
    }

    fn check(&self, copy: &str) -> Result<()> {
        let everywhere = self.cluster.in_namespace("");
        let requests = everywhere.list("UpdateRequest")?.len();
        ensure!(requests == 0, "{requests} UpdateRequests are left");
        let source = self.cluster.get("Secret", SECRET)?;
        let mut copies = everywhere.list("Secret")?;
        copies.retain(|it| text(it, "/metadata/namespace").starts_with("team-") && text(it, "/metadata/name") == copy);
        let right = copies.iter().filter(|it| it.get("data") == source.get("data")).count();
        ensure!(right == self.namespaces, "{right} of {} copies are right", self.namespaces);
        Ok(())
    }
}

fn summary(writes: &[Write]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for write in writes {
        *counts.entry((&write.resource, &write.verb)).or_default() += 1;
    }
    counts.iter().map(|((resource, verb), count)| format!("{count} {verb} {resource}")).collect::<Vec<_>>().join(", ")
}
