//! `cargo xtask bench`: measures controllers against a throw-away control plane, and fails if one exceeds its bounds.

mod generate;
mod ui;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use ephor_e2e::Binaries;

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
    /// Clone one Secret into many namespaces, and rotate it
    Generate {
        #[arg(long, default_value = "2000")]
        namespaces: NonZeroUsize,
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
        Bench::Generate { namespaces } => generate::run(&binaries, namespaces.get()),
        Bench::Ui { resources } => ui::run(&binaries, resources as usize),
    }
}
