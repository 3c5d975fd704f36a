//! The report viewer: it watches policy reports into an index, and serves pages, exports and Policy Reporter's
//! interfaces from it.
//!
//! It changes nothing in the cluster, but for the Lease of several replicas. Every answer is made from a view of the
//! index, which holds only what the caller may see.

mod config;
mod export;
mod index;
mod labels;
mod metrics;
mod notify;
mod pages;
mod rest;
mod server;
#[cfg(test)]
mod testing;
mod watch;

use std::sync::Arc;

use kube::Client;
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

pub use crate::config::Config;
use crate::index::{Fresh, Index};
use crate::notify::Notifier;
use crate::watch::Health;

/// Why the viewer could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("failed to read {}", path.display())]
    File { path: std::path::PathBuf, source: std::io::Error },
    #[error("failed to read the Secret {name}")]
    Secret { name: String, source: Box<kube::Error> },
    #[error("{place}: {problem}")]
    Config { place: String, problem: String },
    #[error(transparent)]
    Start(#[from] ephor_runtime::StartError),
}

/// What the watches fill and the routes read.
struct App {
    config: Config,
    index: RwLock<Index>,
    health: Health,
}

impl App {
    fn new(config: Config) -> Self {
        App { index: RwLock::new(Index::new(config.screen())), health: Health::default(), config }
    }
}

/// Watches the cluster and answers on `listener`, until `stopping` ends.
pub async fn serve(client: Client, config: Config, listener: TcpListener, stopping: impl Future) -> Result<(), Error> {
    let app = Arc::new(App::new(config));
    let access = server::Access::new(&app.config, &client).await?;
    let (fresh, new_results) = mpsc::channel::<Fresh>(64);
    let notifier = Notifier::new(&app.config, &client)?;
    watch::start(&app, &client, &fresh);
    tokio::select! {
        failure = server::serve(Arc::clone(&app), access, listener) => failure.map(|never| match never {}),
        () = notifier.run(&app, new_results, stopping) => Ok(()),
    }
}
