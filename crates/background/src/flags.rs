//! The command line.

use std::num::NonZeroU8;
use std::time::Duration;

use clap::Parser;
use ephor_runtime::deletion::Limit;
use ephor_runtime::flags::{Inert, ProcessFlags, ReportingFlags, period};

/// Generates objects, keeps them synchronized, and mutates existing ones.
#[derive(Debug, Parser)]
#[command(name = "ephor-background", version, rename_all = "camelCase")]
#[command(mut_arg("client_rate_limit_qps", |flag| flag.default_value("300")))]
#[command(mut_arg("client_rate_limit_burst", |flag| flag.default_value("300")))]
pub(crate) struct Flags {
    #[command(flatten)]
    pub(crate) process: ProcessFlags,
    #[command(flatten)]
    pub(crate) reporting: ReportingFlags,
    #[command(flatten)]
    pub(crate) deletions: Limit,
    /// Triggers that are worked on at once
    #[arg(long, default_value = "10")]
    pub(crate) gen_workers: NonZeroU8,
    /// How often rules run for existing triggers, and every synchronized object is checked
    #[arg(long, env = "BACKGROUND_SCAN_INTERVAL", default_value = "1h", value_parser = period)]
    pub(crate) background_scan_interval: Duration,
    /// No EphemeralReport is made while this many wait to be merged
    #[arg(long, default_value_t = 10_000)]
    pub(crate) max_background_reports: usize,
}

pub(crate) const INERT: &[Inert] = &[Inert {
    reason: "this controller sees no admission request",
    flags: &[("admissionReports", &["true", "false"])],
}];
