//! The connection to a live cluster, for the commands that need one.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::runtime::{Builder, Runtime};

#[derive(Args)]
pub(crate) struct Connection {
    /// The kubeconfig file; without it, $KUBECONFIG, ~/.kube/config or the Pod's ServiceAccount
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    /// Fails unless the API server answers.
    pub(crate) async fn open(&self) -> Result<Client> {
        // These errors print their own causes.
        let mut config = self.config().await.map_err(|error| anyhow!("failed to load the kubeconfig: {error}"))?;
        config.connect_timeout = Some(Duration::from_secs(10));
        let (url, client) = (config.cluster_url.clone(), Client::try_from(config)?);
        client.list_core_api_versions().await.with_context(|| format!("failed to reach the cluster at {url}"))?;
        Ok(client)
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match &self.kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        })
    }
}

/// What network calls run on. A command that makes none never starts it.
pub(crate) fn threads() -> Result<Runtime> {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().context("failed to start threads")
}
