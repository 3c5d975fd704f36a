//! The life of a controller: start, readiness, and the signal to stop.

use std::convert::Infallible;
use std::error::Error;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::flags::ProcessFlags;
use crate::settings::LiveSettings;
use crate::throttle::Throttle;
use crate::{Causes, Election, StartError, client, logs, metrics, otlp};

/// A cheap handle on the running controller.
#[derive(Clone)]
pub struct Process(Arc<Shared>);

struct Shared {
    flags: ProcessFlags,
    identity: Identity,
    client: Client,
    unthrottled: Client,
    stopping: CancellationToken,
    /// What readiness is waiting for.
    closed_gates: Mutex<Vec<String>>,
    settings: OnceLock<LiveSettings>,
}

/// Who this process is, from the environment that the chart gives it.
#[derive(Clone, Debug)]
pub struct Identity {
    pub namespace: String,
    pub pod: String,
    pub deployment: Option<String>,
    pub service: String,
    pub(crate) settings: String,
    pub(crate) metrics_settings: String,
    pub(crate) metrics_service: String,
}

/// Holds readiness back until it is dropped.
#[must_use]
pub struct Gate {
    process: Process,
    waiting_for: String,
}

/// Runs a controller to its end. It should return soon after [`Process::stopping`].
pub fn run<E: Into<Box<dyn Error + Send + Sync>>>(
    flags: &ProcessFlags,
    controller: impl AsyncFnOnce(Process) -> Result<(), E>,
) -> ExitCode {
    logs::install(flags);
    let outcome = || -> Result<(), Box<dyn Error + Send + Sync>> {
        let threads = one_worker("work")?;
        let outcome = threads.block_on(async { controller(Process::start(flags).await?).await.map_err(Into::into) });
        threads.shutdown_background();
        outcome
    };
    outcome().map_or_else(
        |error| {
            tracing::error!("{}", Causes(&*error));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Tasks take microseconds, so more workers would spend more on waking each other than on them. What takes longer moves
/// to a thread of its own with `block_in_place`.
pub(crate) fn one_worker(name: &str) -> std::io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    // Tasks that overflow the worker's own queue go to the global one, and would starve there under a flood.
    builder.worker_threads(1).global_queue_interval(2).thread_name(name);
    // Evaluation recurses as deep as its limits allow. Pages of a stack cost nothing until they are used.
    builder.thread_stack_size(16 << 20).enable_all().build()
}

impl Process {
    async fn start(flags: &ProcessFlags) -> Result<Self, StartError> {
        let identity = Identity::from_environment()?;
        let unthrottled = client::connect(&flags.kubeconfig).await.map_err(StartError::Credentials)?;
        let throttle = Throttle::new(flags.client_rate_limit_qps, flags.client_rate_limit_burst);
        let client = client::throttled(&unthrottled, throttle);
        let stopping = CancellationToken::new();
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = stopping.clone();
        tokio::spawn(async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            tracing::info!("stopping");
            stop.cancel();
        });
        tracing::info!(version = env!("CARGO_PKG_VERSION"), pod = identity.pod, "starting");
        let (flags, closed_gates, settings) = (flags.clone(), Mutex::default(), OnceLock::new());
        Ok(Process(Arc::new(Shared { flags, identity, client, unthrottled, stopping, closed_gates, settings })))
    }

    /// Serves metrics and probes. Call it once every other part has started, or the process is ready too soon.
    pub async fn serve_probes(&self) -> Result<(), StartError> {
        otlp::start(self);
        metrics::serve(self).await
    }

    /// Runs `work` whenever this replica holds the Lease, and drops it when the Lease is lost. Returns once the process
    /// is stopping and the Lease is released.
    pub async fn lead<F: Future<Output = Infallible>>(&self, lease: &str, work: impl FnMut() -> F) {
        let (Identity { namespace, pod, .. }, period) = (self.identity(), self.flags().leader_election_retry_period);
        let leases = Api::namespaced(self.unthrottled_client().clone(), namespace);
        Election { leases, name: lease, holder: pod, period }.lead(self.stopping(), work).await;
    }

    pub fn client(&self) -> &Client {
        &self.0.client
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub fn flags(&self) -> &ProcessFlags {
        &self.0.flags
    }

    /// Ends when SIGTERM or SIGINT has come.
    pub async fn stopping(&self) {
        self.0.stopping.cancelled().await;
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stopping.is_cancelled()
    }

    pub fn gate(&self, waiting_for: impl Into<String>) -> Gate {
        let waiting_for = waiting_for.into();
        self.0.closed_gates.lock().push(waiting_for.clone());
        Gate { process: self.clone(), waiting_for }
    }

    /// Why the process is not ready, if it is not.
    pub(crate) fn unready(&self) -> Option<String> {
        let gates = self.0.closed_gates.lock();
        match gates.as_slice() {
            _ if self.is_stopping() => Some("stopping".into()),
            [] => None,
            gates => Some(format!("waiting for {}", gates.join(", "))),
        }
    }

    pub(crate) fn settings(&self) -> &OnceLock<LiveSettings> {
        &self.0.settings
    }

    /// For the Lease and for events, which must not queue behind other calls.
    pub(crate) fn unthrottled_client(&self) -> &Client {
        &self.0.unthrottled
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let mut gates = self.process.0.closed_gates.lock();
        if let Some(position) = gates.iter().position(|gate| *gate == self.waiting_for) {
            gates.remove(position);
        }
    }
}

impl Identity {
    fn from_environment() -> Result<Self, StartError> {
        let optional = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let or = |name, default: &str| optional(name).unwrap_or_else(|| default.into());
        Ok(Identity {
            namespace: optional("KYVERNO_NAMESPACE").ok_or(StartError::Environment("KYVERNO_NAMESPACE"))?,
            pod: optional("KYVERNO_POD_NAME").unwrap_or_else(|| format!("ephor-{:08x}", fastrand::u32(..))),
            deployment: optional("KYVERNO_DEPLOYMENT"),
            service: or("KYVERNO_SVC", "kyverno-svc"),
            settings: or("INIT_CONFIG", "kyverno"),
            metrics_settings: or("METRICS_CONFIG", "kyverno-metrics"),
            metrics_service: or("METRICS_SVC", "kyverno-svc-metrics"),
        })
    }
}
