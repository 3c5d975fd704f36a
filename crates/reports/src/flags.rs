//! The command line.

use std::num::NonZeroU8;
use std::time::Duration;

use clap::Parser;
use ephor_policy::PolicyKind;
use ephor_runtime::flags::{Inert, ProcessFlags, ReportingFlags, period};

use crate::store::ReportApi;

/// Keeps a PolicyReport or ClusterPolicyReport for each object that a policy matches.
#[derive(Debug, Parser)]
#[command(name = "ephor-reports", version, rename_all = "camelCase")]
#[command(mut_arg("client_rate_limit_qps", |flag| flag.default_value("300")))]
#[command(mut_arg("client_rate_limit_burst", |flag| flag.default_value("300")))]
pub(crate) struct Flags {
    #[command(flatten)]
    pub(crate) process: ProcessFlags,
    #[command(flatten)]
    pub(crate) reporting: ReportingFlags,
    /// Also report on objects that have not changed since the policy did
    #[arg(long, default_value = "true")]
    pub(crate) background_scan: bool,
    /// How often everything is evaluated again, for results that depend on the clock or on outside data
    #[arg(long, default_value = "1h", value_parser = period)]
    pub(crate) background_scan_interval: Duration,
    /// Objects that are evaluated at once
    #[arg(long, default_value = "2")]
    pub(crate) background_scan_workers: NonZeroU8,
    /// Reports that are written at once
    #[arg(long, default_value = "10")]
    pub(crate) aggregation_workers: NonZeroU8,
    /// Report on objects that the ConfigMap's resourceFilters hide from admission
    #[arg(long, default_value = "true")]
    pub(crate) skip_resource_filters: bool,
    /// Report on objects as they are written, also with the results that only admission can know
    #[arg(long, default_value = "true")]
    pub(crate) admission_reports: bool,
    /// Store what scans find in objects that are older than the policy; without it, that gives only events and metrics
    #[arg(long, default_value = "true")]
    pub(crate) policy_reports: bool,
    /// Write reports at all
    #[arg(long, default_value = "true")]
    pub(crate) aggregate_reports: bool,
    /// Scan with the ValidatingAdmissionPolicies labelled reports.kyverno.io/enabled=true
    #[arg(long, default_value = "true")]
    validating_admission_policy_reports: bool,
    /// Scan with the MutatingAdmissionPolicies that have this label
    #[arg(long)]
    mutating_admission_policy_reports: bool,
    /// Write the reports of openreports.io, and remove ours from wgpolicyk8s.io
    #[arg(long)]
    openreports_enabled: bool,
}

impl Flags {
    pub(crate) fn native_kinds(&self) -> Vec<PolicyKind> {
        let wanted = [self.validating_admission_policy_reports, self.mutating_admission_policy_reports];
        PolicyKind::NATIVE.into_iter().zip(wanted).filter_map(|(kind, wanted)| wanted.then_some(kind)).collect()
    }

    pub(crate) fn report_api(&self) -> ReportApi {
        if self.openreports_enabled { ReportApi::OpenReports } else { ReportApi::WorkingGroup }
    }
}

pub(crate) const INERT: &[Inert] = &[
    Inert { reason: "scans write no ephemeral reports", flags: &[("maxBackgroundReports", &["10000"])] },
    Inert {
        reason: "the controller waits for missing CRDs, and never exits over them",
        flags: &[("reportsCRDsSanityChecks", &["true", "false"])],
    },
];
