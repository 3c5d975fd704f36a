//! `cargo xtask bench`: measures controllers against a throw-away control plane, and fails if one exceeds its bounds.

mod admission;
mod generate;
mod growth;
mod layout;
mod limits;
mod load;
mod optimize;
mod overload;
mod policies;
mod scan;
mod soak;
mod training;
mod ui;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use ephor_e2e::{Binaries, Cluster, Controller, eventually, example};

const MEBIBYTE: f64 = (1 << 20) as f64;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use the programs in this folder, in place of a release build
    #[arg(long, global = true, value_name = "FOLDER")]
    binaries: Option<PathBuf>,
    #[command(subcommand)]
    bench: Bench,
}

#[derive(clap::Subcommand)]
enum Bench {
    /// Enforce Pod Security, and compare the cost with that of a webhook that does nothing
    Admission(policies::Choice),
    /// Clone one Secret into many namespaces, and rotate it
    Generate {
        #[arg(long, default_value = "2000")]
        namespaces: NonZeroUsize,
    },
    /// Send very large reviews, and check that their cost is linear
    Growth,
    /// Record which functions run, so that release builds put them side by side. It needs Valgrind, and symbols
    Layout,
    /// Try each limit on input from just under and from far over, with little memory
    Limits,
    /// Build all programs in target/optimized, the admission controller guided by a profile. It needs llvm-tools
    Optimize,
    /// Send more than a replica can do, and check that it answers in time and stays small
    Overload,
    /// Audit Pod Security on Pods that exist already
    Scan {
        #[command(flatten)]
        policies: policies::Choice,
        #[arg(long, default_value = "2000")]
        pods: NonZeroUsize,
    },
    /// Keep all controllers busy, and check that memory stays level and no work is left
    Soak {
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
        minutes: u32,
    },
    /// Fill the report viewer with results, and compare its pages with those of a tenth as many
    Ui {
        /// Each has 20 results
        #[arg(long, default_value_t = 50_000, value_parser = clap::value_parser!(u32).range(5000..))]
        resources: u32,
    },
}

pub(crate) fn run(Options { binaries, bench }: Options) -> Result<()> {
    let binaries = binaries.map_or(Binaries::ReleaseBuild, Binaries::Folder);
    match bench {
        Bench::Admission(policies) => admission::run(&binaries, &policies),
        Bench::Generate { namespaces } => generate::run(&binaries, namespaces.get()),
        Bench::Growth => growth::run(&binaries),
        Bench::Layout => layout::run(&binaries),
        Bench::Limits => limits::run(&binaries),
        Bench::Optimize => optimize::run(&binaries),
        Bench::Overload => overload::run(&binaries),
        Bench::Scan { policies, pods } => scan::run(&binaries, &policies, pods.get()),
        Bench::Soak { minutes } => soak::run(&binaries, Duration::from_secs(60) * minutes),
        Bench::Ui { resources } => ui::run(&binaries, resources as usize),
    }
}

/// Waits for work that was put off, and gives the processor time of these controllers so far.
fn cpu_at_rest(controllers: &[&Controller]) -> Result<Duration> {
    let cpu = || controllers.iter().map(|controller| controller.cpu_time()).sum::<Result<Duration>>();
    eventually("the controllers to rest", || {
        let before = cpu()?;
        sleep(Duration::from_millis(500));
        let now = cpu()?;
        ensure!(now - before <= Duration::from_millis(10), "they are busy");
        Ok(now)
    })
}

fn show(figure: &str, value: f64) {
    println!("{figure:<52}{value:>10.*}", if value < 100.0 { 3 } else { 0 });
}

/// A namespace that `examples/secret-sync` copies its Secret into. Returns its name.
fn create_team(cluster: &Cluster, number: usize) -> Result<String> {
    let name = format!("team-{number}");
    let metadata = format!("{{name: {name}, labels: {{example.com/pull-secret: 'true'}}}}");
    cluster.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {metadata}}}"))?.assert_accepted()?;
    Ok(name)
}

/// Returns the policy's text. A role that it needs counts a moment after it is applied.
fn install_example(cluster: &Cluster, name: &str) -> Result<String> {
    let policy = example(&format!("{name}/policy.yaml"))?;
    eventually("the rights to count", || cluster.dry_run(&policy)?.assert_accepted())?;
    cluster.install(&policy).map(|()| policy)
}
