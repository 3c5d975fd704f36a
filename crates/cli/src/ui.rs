//! `ephor ui`: the report viewer on a workstation, with the rights of its kubeconfig.

use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ephor_ui::Config;
use tokio::net::TcpListener;

use crate::cluster::{self, Connection};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The port on localhost; 0 takes a free one
    #[arg(long, default_value_t = 8082)]
    port: u16,
    /// A file with the viewer's configuration
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(flags: &Flags, out: &mut impl Write) -> Result<()> {
    let config = flags.config.as_deref().map(Config::from_file).transpose()?.unwrap_or_default();
    cluster::threads()?.block_on(async {
        let client = flags.connection.open().await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, flags.port)).await;
        let listener =
            listener.with_context(|| format!("failed to listen on port {}; --port names another", flags.port))?;
        writeln!(out, "The reports are at http://{}/ until you press Ctrl-C.", listener.local_addr()?)?;
        out.flush()?;
        Ok(ephor_ui::serve(client, config.localhost_only(), listener, std::future::pending::<()>()).await?)
    })
}
