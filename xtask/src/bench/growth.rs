//! `cargo xtask bench growth`: what a review costs when one thing in it grows tenfold.

use std::time::Duration;

use anyhow::{Result, ensure};
use ephor_bench::review;
use ephor_e2e::{Binaries, Cluster, Controller};
use serde_json::{Value, json};

use super::{MEBIBYTE, install_example};

/// Linear cost gives 10, and quadratic 100.
const MOST_RATIO: f64 = 20.0;
const MOST_MEBIBYTES: f64 = 128.0;
const PATHS: [&str; 4] =
    ["/validate/fail", "/mutate/fail", "/vpol/arguments/requests-and-limits", "/mpol/default-seccomp"];
const TRIES: usize = 9;
/// Without it this client stalls for 40 ms in sending the smaller review.
const PADDING: usize = 256 << 10;

pub(super) fn run(binaries: &Binaries) -> Result<()> {
    let cluster = Cluster::start_with(binaries)?;
    let admission = cluster.admission(&[])?;
    for name in ["no-privileged", "non-root-defaults", "requests-and-limits", "default-seccomp"] {
        install_example(&cluster, name)?;
    }
    cluster.install(include_str!("growth.yaml"))?;

    println!(
        "The least of {TRIES} times for {} webhooks.\n\nPod                  A tenth       Whole  Ratio",
        PATHS.len()
    );
    for (name, sizes) in [
        ("3 MiB", [pod(1, 1, (3 << 20) / 10), pod(1, 1, 3 << 20)]),
        ("1,000 containers", [pod(100, 1, 0), pod(1000, 1, 0)]),
        ("100,000 arguments", [pod(1, 10_000, PADDING), pod(1, 100_000, PADDING)]),
    ] {
        let [tenth, whole] = sizes.map(|pod| time(&admission, &review(&pod).to_string()));
        let (tenth, whole) = (tenth?, whole?);
        let ratio = whole.div_duration_f64(tenth);
        println!("{name:<17}  {tenth:>9.1?}  {whole:>10.1?}  {ratio:>5.1}");
        ensure!(ratio <= MOST_RATIO, "{name}: ten times the size costs {ratio:.0} times as much");
    }

    let peak = admission.peak_memory()? as f64 / MEBIBYTE;
    println!("Peak resident MiB: {peak:.0}");
    ensure!(peak <= MOST_MEBIBYTES, "a peak of more than {MOST_MEBIBYTES} MiB");
    Ok(())
}

fn time(admission: &Controller, review: &str) -> Result<Duration> {
    let mut least = Duration::MAX;
    for _ in 0..TRIES {
        let before = time_in_reviews(admission)?;
        for path in PATHS {
            let answer = admission.post(&format!("{path}?timeout=30s"), review)?.assert_accepted()?;
            ensure!(answer.pointer("/response/allowed") == Some(&json!(true)), "{path}: {answer:.500}");
        }
        least = least.min(time_in_reviews(admission)?.saturating_sub(before));
    }
    Ok(least)
}

/// By the controller's own count, since a new connection takes longer than a small review.
fn time_in_reviews(admission: &Controller) -> Result<Duration> {
    let metrics = admission.metrics()?;
    let sums = metrics.lines().filter(|line| line.starts_with("kyverno_admission_review_duration_seconds_sum"));
    Ok(Duration::from_secs_f64(sums.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()))
}

fn pod(containers: usize, arguments: usize, padding: usize) -> Value {
    let arguments: Vec<_> = (0..arguments).map(|number| format!("--a{number}")).collect();
    let resources = json!({"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "1Gi"}});
    let container =
        |number| json!({"name": format!("c{number}"), "image": "a:1", "args": arguments, "resources": resources});
    json!({
        "metadata": {"name": "a", "annotations": {"padding": "x".repeat(padding)}},
        "spec": {"containers": (0..containers).map(container).collect::<Vec<_>>()},
    })
}
