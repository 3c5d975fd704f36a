//! End-to-end tests. Each tells a user's story, and they take turns with one real control plane.

#![cfg(test)]

mod admission;
mod annotations;
mod cel;
mod chart;
mod cleanup;
mod cli;
mod crds;
mod examples;
mod install;
mod lookups;
mod monitoring;
mod pod_security;
mod preview;
mod reports;
mod signatures;
mod synchronization;
mod viewer;

use anyhow::{Context, Result};

/// A number from the environment, which makes a random test longer or different.
fn setting(variable: &str, default: u64) -> Result<u64> {
    std::env::var(variable).map_or(Ok(default), |text| text.parse()).with_context(|| format!("{variable} is no number"))
}
