//! Project chores.

mod crds;

use std::path::Path;

use anyhow::Result;
use clap::Parser;

/// Ephor's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Write crds/ and the chart's copy from the Rust types
    Crds {
        /// Write nothing, and fail if a file is stale, missing or stray
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    match Task::parse() {
        Task::Crds { check: true } => crds::check(&root),
        Task::Crds { check: false } => crds::write(&root),
    }
}
