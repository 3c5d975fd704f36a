//! The admission controller's command line.

use ephor_runtime::certificates::CertificateFlags;
use ephor_runtime::flags::{Inert, ProcessFlags, ReportingFlags};
use ephor_runtime::webhooks::EndpointFlags;

/// Ephor's admission controller. It takes Kyverno's flags, in Go's syntax.
#[derive(Debug, clap::Parser)]
#[command(version, rename_all = "camelCase")]
#[command(mut_arg("max_api_call_response_length", |flag| flag.default_value("10000000")))]
pub(crate) struct Flags {
    /// Stop the Deployment, delete the webhook configurations, and exit
    #[arg(long)]
    pub(crate) uninstall: bool,
    /// With --uninstall: other Deployments that keep webhook configurations
    #[arg(long, value_delimiter = ',')]
    pub(crate) also_stop: Vec<String>,
    /// The address that webhooks are served on; empty for all
    #[arg(long, default_value = "")]
    pub(crate) webhook_server_host: String,
    /// The port that webhooks are served on
    #[arg(long, default_value_t = 9443)]
    pub(crate) webhook_server_port: u16,
    /// The timeout of the webhooks that check policies, and the least of classic policies' webhooks, in seconds
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(i32).range(1..=30))]
    pub(crate) webhook_timeout: i32,
    /// Make the resource webhooks follow the policies; if false, they are made once, for classic policies on everything
    #[arg(long, default_value = "true")]
    pub(crate) auto_update_webhooks: bool,
    /// Keep Nodes and CertificateSigningRequests away from webhooks that fail closed
    #[arg(long)]
    pub(crate) exclude_bootstrap_resources: bool,
    /// Let only the controllers change objects labelled app.kubernetes.io/managed-by=kyverno
    #[arg(long, env = "FLAG_PROTECT_MANAGED_RESOURCES")]
    pub(crate) protect_managed_resources: bool,
    /// Make a ValidatingAdmissionPolicy from each policy that asks for one
    #[arg(long, env = "FLAG_GENERATE_VALIDATING_ADMISSION_POLICY", default_value = "true")]
    pub(crate) generate_validating_admission_policy: bool,
    /// Warn if the cluster serves no MutatingAdmissionPolicies; a policy that asks for one gets it either way
    #[arg(long, env = "FLAG_GENERATE_MUTATING_ADMISSION_POLICY")]
    pub(crate) generate_mutating_admission_policy: bool,
    /// Log each review, but not the objects of a Secret's
    #[arg(long)]
    pub(crate) dump_payload: bool,
    /// Log each patch, but not a Secret's
    #[arg(long, env = "FLAG_DUMP_PATCHES")]
    pub(crate) dump_patches: bool,
    /// Report the results that no scan can produce
    #[arg(long, default_value = "true")]
    pub(crate) admission_reports: bool,
    /// No EphemeralReport is made while this many wait to be merged
    #[arg(long, default_value_t = 10_000)]
    pub(crate) max_admission_reports: usize,
    /// The user whose rights decide whether a policy is ready for reporting
    #[arg(long, default_value = "")]
    pub(crate) reports_service_account_name: String,
    /// The user that generates and changes objects for policies
    #[arg(long, default_value = "")]
    pub(crate) background_service_account_name: String,
    /// This controller's ServiceAccount
    #[arg(long = "serviceAccountName", env = "KYVERNO_SERVICEACCOUNT_NAME", default_value = "")]
    pub(crate) own_account: String,
    #[command(flatten)]
    pub(crate) endpoint: EndpointFlags,
    #[command(flatten)]
    pub(crate) certificates: CertificateFlags,
    #[command(flatten)]
    pub(crate) reporting: ReportingFlags,
    #[command(flatten)]
    pub(crate) process: ProcessFlags,
}

pub(crate) const INERT: &[Inert] = &[
    Inert { reason: "Kyverno ignores it too", flags: &[("webhookRegistrationTimeout", &["2m"])] },
    Inert {
        reason: "Audit rules run with the request, not in a pool",
        flags: &[("maxAuditWorkers", &["8"]), ("maxAuditCapacity", &["1000"])],
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_and_shared_flags_do_not_collide() {
        let read = |line: &str| ephor_runtime::flags::parse_from::<Flags>(INERT, line.split(' ').map(Into::into));
        let flags = read("x -serverIP 192.0.2.1:9443 --tlsKeyAlgorithm=ED25519 --autoUpdateWebhooks").unwrap();
        assert!(flags.admission_reports && !flags.uninstall && !flags.endpoint.is_behind_service());
        assert!(format!("{flags:?}").contains("max_api_call_response_length: 10000000"));
        assert!(!read("x --admissionReports=false").unwrap().admission_reports);
        assert!(read("x --maxAuditWorkers=2").unwrap_err().to_string().contains("--maxAuditWorkers"));
    }
}
