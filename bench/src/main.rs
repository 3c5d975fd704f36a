//! The two ends that `cargo xtask bench` puts around Ephor. They are built as the controllers are, and use only loopback.

mod allow;
mod load;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Serve a webhook that allows everything at once
    Allow(allow::Options),
    /// Post bodies as fast as they are answered, and print a tally as JSON
    Load(load::Options),
}

fn main() -> Result<()> {
    let (command, runtime) = (Command::parse(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    match command {
        Command::Allow(options) => runtime.block_on(allow::serve(&options)),
        Command::Load(options) => runtime.block_on(load::run(options)),
    }
}
