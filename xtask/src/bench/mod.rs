//! `cargo xtask bench`: measures controllers against a throw-away control plane, and fails if one exceeds its bounds.

mod generate;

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
}

pub(crate) fn run(Options { binaries, bench }: Options) -> Result<()> {
    let binaries = binaries.map_or(Binaries::ReleaseBuild, Binaries::Folder);
    match bench {
        Bench::Generate { namespaces } => generate::run(&binaries, namespaces.get()),
    }
}
