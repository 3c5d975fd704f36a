//! The certificate of the metrics port. No bundle has to be published first, so it is served as soon as it is stored.

use std::sync::Arc;
use std::time::Duration;

use rustls::server::ResolvesServerCert;

use super::{Algorithm, CertificateFlags, Secrets, Served, lead_time, renewal};
use crate::Process;

#[derive(clap::Args, Clone, Debug)]
#[command(rename_all = "camelCase", about = None, long_about = None)]
pub(crate) struct MetricsTlsFlags {
    /// Serve metrics and probes over TLS, with the certificate that is kept in this Secret
    #[arg(long = "metricsTLSSecretName", default_value = "")]
    metrics_tls_secret_name: String,
    /// The Secret of that certificate's CA; by default named after the metrics Service
    #[arg(long = "metricsCASecretName", default_value = "")]
    metrics_ca_secret_name: String,
    /// The kind of that certificate's key
    #[arg(long, default_value = "rsa", ignore_case = true)]
    metrics_key_algorithm: Algorithm,
    /// How long before it expires that certificate is renewed
    #[arg(long, default_value = "360h", value_parser = lead_time)]
    metrics_renew_before: Duration,
    /// One more name or address for that certificate
    #[arg(long = "metricsServerIP", default_value = "")]
    metrics_server_ip: String,
}

impl MetricsTlsFlags {
    /// `None` if metrics are served without TLS.
    pub(crate) fn start(&self, process: &Process) -> Option<Arc<dyn ResolvesServerCert>> {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let flags = CertificateFlags {
            tls_secret_name: Some(given(&self.metrics_tls_secret_name)?),
            ca_secret_name: given(&self.metrics_ca_secret_name),
            tls_key_algorithm: self.metrics_key_algorithm,
            renew_before: self.metrics_renew_before,
            disable_cert_manager_controller: false,
        };
        let service = &process.identity().metrics_service;
        let secrets = Secrets::start(process, &flags, service, given(&self.metrics_server_ip));
        // Every replica renews. Of two that write at once one fails, and then finds nothing to do.
        tokio::spawn(renewal::run(secrets.clone()));
        let served = Arc::<Served>::default();
        tokio::spawn(follow(secrets, Arc::clone(&served)));
        Some(served)
    }
}

async fn follow(mut secrets: Secrets, served: Arc<Served>) {
    loop {
        match secrets.pair.only().map(|stored| stored.pair.serving()) {
            Some(Ok(key)) => served.0.store(Some(Arc::new(key))),
            Some(Err(error)) => {
                tracing::warn!(secret = secrets.pair_name, %error, "the metrics certificate is unusable")
            }
            None => {}
        }
        secrets.pair.changed().await;
    }
}
