//! `cargo xtask fuzz`: libFuzzer on one target of `fuzz/`, with the pinned toolchain.

use anyhow::{Context, Result, ensure};
use ephor_e2e::{cargo, project_root};

/// What `cargo fuzz` passes, without a sanitizer: the workspace has no `unsafe`.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
                        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
                        -Cllvm-args=-sanitizer-coverage-trace-compares";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A name from fuzz/src/lib.rs, such as cel or policies
    target: String,
    #[arg(long, default_value_t = 10)]
    minutes: u64,
    /// For libFuzzer, such as folders with more seeds
    #[arg(last = true)]
    rest: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let corpus = project_root().join("target/corpus").join(&options.target);
    let mut cargo = cargo();
    // With a named target, build scripts are not instrumented.
    cargo.args(["run", "--package=ephor-fuzz", "--features=libfuzzer", "--profile=fuzz", "--target=host-tuple", "--"]);
    cargo.args(["-timeout=20", "-max_len=8192", &format!("-max_total_time={}", options.minutes.saturating_mul(60))]);
    cargo.arg(format!("-artifact_prefix={}-", corpus.display())).arg(&corpus).args(&options.rest);
    cargo.env("RUSTFLAGS", COVERAGE).env("EPHOR_TARGET", &options.target).env("EPHOR_CORPUS", &corpus);
    ensure!(cargo.status().context("failed to run cargo")?.success(), "fuzzing {} failed", options.target);
    Ok(())
}
