//! `cargo xtask bench overload`: far more costly or large reviews than a replica can answer, beside ordinary ones.

use anyhow::{Result, anyhow, ensure};
use ephor_bench::{Tally, pod, review};
use ephor_e2e::{Binaries, Cluster};
use serde_json::{Value, json};

use super::load::{Generator, Length, Load};
use super::{MEBIBYTE, install_example};

const TIMEOUT_SECONDS: u64 = 5;
const MOST_MEBIBYTES: f64 = 128.0;
/// Both policies hold, but take about a tenth of a second for a Pod with [`ARGUMENTS`].
const COSTLY: &str = include_str!("overload.yaml");
const ARGUMENTS: usize = 1200;

pub(super) fn run(binaries: &Binaries) -> Result<()> {
    let (generator, cluster) = (Generator::new(binaries)?, Cluster::start_with(binaries)?);
    let (admission, server) = generator.admission(&cluster)?;
    install_example(&cluster, "requests-and-limits")?;
    cluster.install(COSTLY)?;
    generator.save("ordinary", [review(&pod(0))])?;
    generator.save("costly", [with_arguments(ARGUMENTS, 1)])?;
    generator.save("large", [with_arguments(1, 1 << 20)])?;

    println!("Each flood lasts twice the timeout of {TIMEOUT_SECONDS} s. Times are the median and the slowest.\n");
    println!(
        "Flood                    Connections  Allowed   Denied  No verdict  Its ms      Others' ms  Peak MiB  Held"
    );
    let mut misses = Vec::new();
    for (bodies, policy, connections) in [
        ("costly", "costly-fail", 100),
        ("costly", "costly-fail", 600),
        ("costly", "costly-ignore", 600),
        ("large", "requests-and-limits", 100),
        ("large", "requests-and-limits", 300),
    ] {
        let (path, length) =
            (&format!("/vpol/{policy}?timeout={TIMEOUT_SECONDS}s"), Length::Seconds(2 * TIMEOUT_SECONDS));
        let flood = Load { server: &server, path, bodies, connections, length };
        let bystander = Load { path: "/vpol/requests-and-limits", bodies: "ordinary", connections: 1, ..flood };
        let (flood, others) = std::thread::scope(|scope| {
            let others = scope.spawn(|| generator.send(bystander));
            anyhow::Ok((generator.send(flood)?, others.join().map_err(|_| anyhow!("a thread panicked"))??))
        })?;
        let [peak, held] = [admission.peak_memory()?, admission.held_memory()?].map(|bytes| bytes as f64 / MEBIBYTE);
        let Tally { allowed, denied, undecided, .. } = flood;
        let [own_times, their_times] = [flood, others].map(|it| format!("{:.0}, {:.0}", it.median_ms, it.slowest_ms));
        println!(
            "{:<26}{connections:>10}{allowed:>9}{denied:>9}{undecided:>12}  {own_times:<12}{their_times:<12}{peak:>8.0}{held:>6.0}",
            format!("{bodies}: {policy}")
        );
        let faults = [
            (flood.slowest_ms >= TIMEOUT_SECONDS as f64 * 1e3, "an answer came after the timeout"),
            (denied > 0 && policy != "costly-fail", "a review was denied"),
            (denied == 0 && (policy, connections) == ("costly-fail", 600), "nothing was shed"),
            (others.allowed < others.answers(), "an ordinary review was not allowed"),
            (others.slowest_ms >= TIMEOUT_SECONDS as f64 * 500.0, "an ordinary review took half the timeout"),
            (peak > MOST_MEBIBYTES, "the peak is too high"),
        ];
        misses.extend(
            faults.iter().filter(|fault| fault.0).map(|fault| format!("{policy} on {connections}: {}", fault.1)),
        );
    }
    ensure!(misses.is_empty(), "{}", misses.join("; "));
    Ok(())
}

fn with_arguments(count: usize, length: usize) -> Value {
    let mut pod = pod(0);
    if let Some(arguments) = pod.pointer_mut("/spec/containers/0/args") {
        *arguments = json!(vec!["a".repeat(length); count]);
    }
    review(&pod)
}
