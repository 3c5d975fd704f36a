//! `cargo xtask bench scan`: what the first reports on existing Pods cost.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ephor_bench::pod;
use ephor_e2e::{Audit, Binaries, Cluster, eventually};
use serde_json::Value;

use super::load::{Generator, Length, Load, Server};
use super::policies::Choice;
use super::{MEBIBYTE, cpu_at_rest, show};

const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports";

pub(super) fn run(binaries: &Binaries, policies: &Choice, pods: usize) -> Result<()> {
    let (generator, cluster) = (Generator::new(binaries)?, Cluster::start_with(binaries)?);
    generator.save("pods", (0..500).map(pod))?;
    let (server, before) = (&Server::of(&cluster)?, cluster.api_server_cpu_time()?);
    let (path, length) = ("/api/v1/namespaces/default/pods", Length::Requests(pods));
    let tally = generator.send(Load { server, path, bodies: "pods", connections: 8, length })?;
    ensure!(tally.allowed == pods, "not all Pods were created: {tally:?}");
    let creates = cluster.api_server_cpu_time()? - before;

    // The policies come first, so that no Pod is scanned under a part of them.
    let admission = cluster.admission(&[])?;
    show("Policies on Pods", policies.install(&cluster, &generator.sandbox, "Audit")? as f64);
    let (mut audit, started, before) = (cluster.audit()?, Instant::now(), cluster.api_server_cpu_time()?);
    let reports = cluster.reports(&[])?;
    let mut written = await_reports(&mut audit, pods)?;
    let seconds = started.elapsed().as_secs_f64();
    let (own, theirs) = (cpu_at_rest(&[&reports])?, cluster.api_server_cpu_time()? - before);
    written += audit.take()?.iter().filter(|write| write.resource == "policyreports").count();
    let page: Value = serde_json::from_str(&cluster.run("kubectl", &["get", &format!("--raw={REPORTS}?limit=1")])?)?;
    let others = page.pointer("/metadata/remainingItemCount").and_then(Value::as_u64).unwrap_or(0);
    ensure!(others + 1 == pods as u64, "{} of {pods} Pods have a report", others + 1);

    show("Seconds", seconds);
    show("Reports: CPU a Pod, µs", own.as_secs_f64() * 1e6 / pods as f64);
    show("Reports: CPU a Pod, in creates", own.div_duration_f64(creates));
    show("API server: CPU a Pod, in creates", theirs.div_duration_f64(creates));
    show("Writes a Pod", written as f64 / pods as f64);
    show("Bytes of JSON a report", page.pointer("/items/0").map_or(0, |it| it.to_string().len()) as f64);
    show("Reports: peak resident MiB", reports.peak_memory()? as f64 / MEBIBYTE);
    show("Admission: peak resident MiB", admission.peak_memory()? as f64 / MEBIBYTE);
    Ok(())
}

/// Gives the number of writes.
pub(super) fn await_reports(audit: &mut Audit, pods: usize) -> Result<usize> {
    let mut written = 0;
    while written < pods {
        written += eventually("another report", || {
            sleep(Duration::from_millis(500));
            let writes = audit.take()?.iter().filter(|write| write.resource == "policyreports").count();
            Some(writes).filter(|writes| *writes > 0).context("none came")
        })?;
    }
    Ok(written)
}
