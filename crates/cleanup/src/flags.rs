//! The cleanup controller's command line.

use std::time::Duration;

use ephor_runtime::certificates::CertificateFlags;
use ephor_runtime::deletion::Limit;
use ephor_runtime::flags::{Inert, ProcessFlags, period};
use ephor_runtime::webhooks::EndpointFlags;

/// Ephor's cleanup controller. It takes Kyverno's flags, in Go's syntax.
#[derive(Debug, clap::Parser)]
#[command(version, rename_all = "camelCase")]
pub(crate) struct Flags {
    /// The address that webhooks are served on; empty for all
    #[arg(long, default_value = "")]
    pub(crate) cleanup_server_host: String,
    /// The port that webhooks are served on
    #[arg(long, default_value_t = 9443)]
    pub(crate) cleanup_server_port: u16,
    /// How often to look for resource types on which TTL labels can be honoured
    #[arg(long, default_value = "1m", value_parser = period)]
    pub(crate) ttl_reconciliation_interval: Duration,
    /// Let no policy delete objects labelled app.kubernetes.io/managed-by=kyverno
    #[arg(long, env = "FLAG_PROTECT_MANAGED_RESOURCES")]
    pub(crate) protect_managed_resources: bool,
    /// Log each review, but of a labelled object only its name
    #[arg(long)]
    pub(crate) dump_payload: bool,
    /// This controller's ServiceAccount, whose rights a cleanup policy is checked against
    #[arg(long, env = "KYVERNO_SERVICEACCOUNT_NAME", default_value = "kyverno-cleanup-controller")]
    pub(crate) service_account_name: String,
    #[command(flatten)]
    pub(crate) limit: Limit,
    #[command(flatten)]
    pub(crate) endpoint: EndpointFlags,
    #[command(flatten)]
    pub(crate) certificates: CertificateFlags,
    #[command(flatten)]
    pub(crate) process: ProcessFlags,
}

pub(crate) const INERT: &[Inert] = &[Inert {
    reason: "Kyverno's cleanup controller ignores it too",
    flags: &[("autoDeleteWebhooks", &["false", "true"]), ("webhookServerPort", &["9443"])],
}];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_and_shared_flags_do_not_collide() {
        let line = "x --cleanupServerPort=1 --ttlReconciliationInterval=10s --autoDeleteWebhooks --dumpPayload=false";
        let flags: Flags = ephor_runtime::flags::parse_from(INERT, line.split(' ').map(Into::into)).unwrap();
        assert_eq!((flags.cleanup_server_port, flags.ttl_reconciliation_interval.as_secs()), (1, 10));
        assert_eq!(flags.limit.max_deletions_per_run, 5000);
    }
}
