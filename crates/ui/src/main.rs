//! The report viewer as it runs in a cluster.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use ephor_runtime::flags::LogFormat;
use ephor_runtime::{Causes, StartError, client, logs, server};
use ephor_ui::Config;
use tokio::signal::unix::{SignalKind, signal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Shows the cluster's policy reports
#[derive(Parser)]
#[command(name = "ephor-ui", version, rename_all = "camelCase")]
struct Flags {
    /// The address to listen on; empty for all
    #[arg(long, default_value = "")]
    host: String,
    /// The port of the pages, the REST API, the metrics and the probes
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// A file with the configuration
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A Secret in the Pod's namespace, with the configuration under the key config.yaml
    #[arg(long, value_name = "NAME", conflicts_with = "config")]
    config_secret: Option<String>,
    /// A kubeconfig file; without one, $KUBECONFIG or the Pod's ServiceAccount is used
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How log lines are written
    #[arg(long, default_value = "text")]
    logging_format: LogFormat,
    /// Verbosity: 0 for warnings, 1 to 3 for changes, 4 and 5 for detail, 6 for the libraries too
    #[arg(long, default_value_t = 2)]
    v: u8,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    logs::install_plain(flags.v, flags.logging_format);
    match run(flags).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", Causes(&*error));
            ExitCode::FAILURE
        }
    }
}

async fn run(flags: Flags) -> Result<(), Box<dyn Error>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let client = client::connect(&flags.kubeconfig.unwrap_or_default()).await.map_err(StartError::Credentials)?;
    let config = match (&flags.config, &flags.config_secret) {
        (Some(path), _) => Config::from_file(path)?,
        (_, Some(name)) => Config::from_secret(&client, name).await?,
        _ => Config::default(),
    };
    let listener = server::listen(&flags.host, flags.port).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %listener.local_addr()?, "starting");
    Ok(ephor_ui::serve(client, config, listener, terminate.recv()).await?)
}
