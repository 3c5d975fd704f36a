//! Project chores.

mod bench;
mod crds;
mod demo;
mod fuzz;
mod images;
mod manifests;
mod schemas;
mod test;

use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;
use ephor_e2e::{Sandbox, find_program, project_root};

/// Ephor's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run Ephor against a throw-away control plane, and show what it does with examples/
    Demo {
        /// Leave the cluster up until Ctrl-C, and print its KUBECONFIG
        #[arg(long)]
        keep: bool,
    },
    /// Run the unit tests, and then the end-to-end tests against a real control plane
    Test {
        /// Run only the tests whose names contain this
        filter: Option<String>,
        /// Also run the slow tests, and those that need Prometheus, a registry or a browser
        #[arg(long)]
        all: bool,
    },
    /// Measure a controller against a throw-away control plane
    Bench(bench::Options),
    /// Check the licences of dependencies, and that there is one stack for TLS and signatures
    Deny,
    /// Fuzz a parser or an evaluator. It needs a C++ compiler
    Fuzz(fuzz::Options),
    /// Write the merge schemas of the built-in kinds, from the cluster that kubectl reaches
    Schemas,
    /// Write crds/ and the chart's copy from the Rust types
    Crds {
        /// Write nothing, and fail if a file is stale, missing or stray
        #[arg(long)]
        check: bool,
    },
    /// Make an OCI image of each binary in target/images, and push them
    Images(images::Options),
    /// Write the chart's values.schema.json, deploy/install.yaml with its checksum, and docs/reference
    Manifests {
        /// Write nothing, and fail if a file is stale or missing
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo { keep } => demo::run(keep),
        Task::Test { filter, all } => test::run(filter.as_deref(), all),
        Task::Bench(options) => bench::run(options),
        Task::Deny => deny(),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Images(options) => images::run(&options),
        Task::Schemas => schemas::write(project_root()),
        Task::Crds { check: true } => crds::check(project_root()),
        Task::Crds { check: false } => crds::write(project_root()),
        Task::Manifests { check } => manifests::run(project_root(), check),
    };
    outcome.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn deny() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let mut deny = Command::new(find_program(&sandbox, "cargo-deny")?);
    sandbox.output(deny.current_dir(project_root()).args(["--locked", "check", "licenses", "bans"])).map(drop)
}
