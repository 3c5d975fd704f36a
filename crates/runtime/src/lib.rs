//! What the controllers share: flags, logs, metrics, leases, watches, lookups, events, certificates and webhook serving.
//!
//! A controller reads its flags with [`flags::parse`] and hands its work to [`run`]. Each part that it starts with the
//! [`Process`] keeps itself current until the process ends, and holds readiness back until its first list is in.

pub mod access;
pub mod background;
pub mod certificates;
pub mod client;
pub mod deletion;
pub mod discovery;
pub mod ephemeral;
pub mod events;

pub mod flags;
mod lease;
pub mod logs;
pub mod lookups;
pub mod metrics;
mod mirror;
mod namespaces;
pub mod native;
mod otlp;
pub mod outbound;
pub mod policies;
mod process;
mod redact;
mod reporting;
pub mod server;
pub mod settings;
mod throttle;
pub mod watch;
pub mod webhooks;

pub use lease::Election;
pub use logs::Causes;
pub use mirror::Mirror;
pub use namespaces::Namespaces;
pub use process::{Gate, Identity, Process, run};
pub use redact::{holds_secret, without_secret_data};
pub use throttle::Throttle;

/// Why a controller could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the environment variable {0} must be set")]
    Environment(&'static str),
    #[error("failed to read the credentials for the API server")]
    Credentials(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("failed to listen on {address}")]
    Listen { address: String, source: std::io::Error },
    #[error("failed to set up TLS")]
    Tls(#[from] rustls::Error),
    #[error("failed to set up threads and signals")]
    System(#[from] std::io::Error),
}
