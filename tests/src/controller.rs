//! One replica of a controller, as a local process.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::Method;
use rustix::process::Signal;

use crate::endpoint::{Endpoint, Reply};
use crate::sandbox::{Daemon, Sandbox};
use crate::wait::eventually_while;

pub(crate) const READINESS: &str = "/health/readiness";

/// Dropping it kills the process.
#[must_use = "the controller is killed when this is dropped"]
pub struct Controller<'a> {
    /// The name that its Pod would have, and so its identity in a Lease.
    pub name: String,
    pub metrics_port: u16,
    pub(crate) sandbox: &'a Sandbox,
    pub(crate) command: Command,
    pub(crate) daemon: Daemon,
    pub(crate) probes: Endpoint,
    pub(crate) readiness: &'static str,
    pub(crate) webhook_port: u16,
}

impl Controller<'_> {
    pub fn is_ready(&self) -> bool {
        self.probes.get(self.readiness).is_ok_and(|reply| reply.status == 200)
    }

    /// Fails early, with the end of the log, if the process exits.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        let ready = || self.probes.get(self.readiness)?.assert_accepted().map(drop);
        eventually_while(&format!("{} to be ready", self.name), || self.daemon.check_running(), ready)
    }

    /// Sends SIGTERM, and fails unless the process then exits cleanly.
    pub fn stop(&mut self) -> Result<()> {
        self.daemon.terminate()?;
        self.wait_for_success()
    }

    /// Fails unless the process exits cleanly.
    pub fn wait_for_success(&mut self) -> Result<()> {
        let status = self.daemon.wait()?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(())
    }

    /// Suspends the process for as long as `meanwhile` runs.
    pub fn freeze(&self, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
        self.daemon.signal(Signal::STOP)?;
        meanwhile().and(self.daemon.signal(Signal::CONT))
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        self.daemon.kill();
    }

    /// Starts the process again with the same flags and ports, after killing it if it runs. Does not wait.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        self.daemon = self.sandbox.start(&self.name, &mut self.command)?;
        Ok(())
    }

    pub fn metrics(&self) -> Result<String> {
        Ok(self.probes.get("/metrics")?.body)
    }

    /// The most memory that the process has had resident, in bytes. Only Linux tells.
    pub fn peak_memory(&self) -> Result<u64> {
        self.daemon.peak_memory()
    }

    /// The resident bytes that are backed by no file.
    pub fn held_memory(&self) -> Result<u64> {
        self.daemon.held_memory()
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.daemon.cpu_time()
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.sandbox.log(&self.name))?)
    }

    /// Posts straight to this replica's webhook server, as the API server would.
    pub fn post(&self, path: &str, body: impl Into<Vec<u8>>) -> Result<Reply> {
        Endpoint::new("https", self.webhook_port, None)?.send(Method::POST, path, "application/json", body.into())
    }
}
