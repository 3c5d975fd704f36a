//! End-to-end tests. Each tells a user's story, and they take turns with one real control plane.

#![cfg(test)]

mod admission;
mod chart;
mod cleanup;
mod cli;
mod crds;
mod examples;
mod install;
mod lookups;
mod monitoring;
mod pod_security;
mod reports;
mod synchronization;
