//! The CA and the serving certificate, in two Secrets, rotated without a failed request.
//!
//! Three rules make any change of either Secret safe, whoever makes it:
//! 1. The bundle that is published keeps a replaced CA until its certificates have long been out of use.
//! 2. A replica serves a new certificate only once every published bundle has trusted it for a while.
//! 3. A new replica is not ready before every published bundle trusts its certificate.

mod for_metrics;
mod issue;
mod renewal;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use base64::prelude::{BASE64_STANDARD, Engine};
use ephor_json::Json;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

pub(crate) use self::for_metrics::MetricsTlsFlags;
pub(crate) use self::issue::chain;
use self::issue::{Algorithm, Pair, SERVING_LIFE, expiry, trusts};
pub use self::issue::{ends, is_trusted};
use crate::metrics::Metric;
use crate::watch::Source;
use crate::webhooks::{EndpointFlags, Published};
use crate::{Gate, Mirror, Process, flags};

const MANAGED_BY: (&str, &str) = ("cert.kyverno.io/managed-by", "kyverno");
/// For every API server to take a new bundle in.
const SETTLING: Duration = Duration::from_secs(3);
/// For every replica to move on to the new certificate.
const RETIREMENT: Duration = Duration::from_secs(60);
const MOST_RETIRED: usize = 3;

static EXPIRY: LazyLock<Metric> = LazyLock::new(|| {
    Metric::gauge(
        "ephor_certificate_expiry_timestamp_seconds",
        "When the certificate that is being served expires.",
        &[],
    )
});

#[derive(clap::Args, Clone, Debug)]
#[command(rename_all = "camelCase", about = None, long_about = None)]
pub struct CertificateFlags {
    /// The Secret of the CA; by default named after the Service
    #[arg(long)]
    ca_secret_name: Option<String>,
    /// The Secret of the serving certificate; by default named after the Service
    #[arg(long)]
    tls_secret_name: Option<String>,
    /// The kind of new keys
    #[arg(long, default_value = "rsa", ignore_case = true)]
    tls_key_algorithm: Algorithm,
    /// How long before it expires a certificate is renewed
    #[arg(long, default_value = "360h", value_parser = lead_time)]
    renew_before: Duration,
    /// Never write the two Secrets, because something else does
    #[arg(long)]
    disable_cert_manager_controller: bool,
}

fn lead_time(text: &str) -> Result<Duration, String> {
    let time = Some(flags::duration(text)?).filter(|time| *time < SERVING_LIFE);
    time.ok_or_else(|| "it must be shorter than the 3600h that a certificate lasts".into())
}

/// Each clone keeps its own place in [`Certificates::bundle_changed`].
#[derive(Clone)]
pub struct Certificates {
    secrets: Secrets,
    served: Arc<Served>,
    bundle: watch::Receiver<String>,
}

#[derive(Clone)]
struct Secrets {
    process: Process,
    flags: CertificateFlags,
    ca_name: String,
    pair_name: String,
    ca: Mirror<Stored>,
    pair: Mirror<Stored>,
    /// Every name of the server, and last the one that the API server checks.
    names: Vec<String>,
}

#[derive(Clone, PartialEq)]
struct Stored {
    pair: Pair,
    /// A Secret without the label is its owner's, and is never written.
    managed: bool,
    resource_version: String,
}

#[derive(Debug, Default)]
struct Served(ArcSwapOption<CertifiedKey>);

impl Certificates {
    pub fn start(process: &Process, flags: &CertificateFlags, endpoint: &EndpointFlags, published: &Published) -> Self {
        let secrets = Secrets::start(process, flags, &process.identity().service, endpoint.outside_host());
        let (served, (publisher, bundle)) = (Arc::<Served>::default(), watch::channel(String::new()));
        let gate = process.gate("webhook configurations that trust the serving certificate");
        tokio::spawn(follow(secrets.clone(), published.clone(), Arc::clone(&served), publisher, gate));
        Certificates { secrets, served, bundle }
    }

    /// The leader's work: creates the Secrets and renews them.
    pub async fn renew(&self) -> std::convert::Infallible {
        renewal::run(self.secrets.clone()).await
    }

    /// The PEM that webhook configurations must hold; `None` before there is a CA.
    pub fn bundle(&self) -> Option<String> {
        Some(self.bundle.borrow().clone()).filter(|bundle| !bundle.is_empty())
    }

    pub async fn bundle_changed(&mut self) {
        if self.bundle.changed().await.is_err() {
            std::future::pending().await
        }
    }

    pub(crate) fn resolver(&self) -> Arc<dyn ResolvesServerCert> {
        self.served.clone()
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

impl Secrets {
    fn start(process: &Process, flags: &CertificateFlags, service: &str, outside_host: Option<String>) -> Self {
        let namespace = &process.identity().namespace;
        let host = format!("{service}.{namespace}.svc");
        let name =
            |given: &Option<String>, suffix| given.clone().unwrap_or_else(|| format!("{host}.kyverno-tls-{suffix}"));
        let (ca_name, pair_name) = (name(&flags.ca_secret_name, "ca"), name(&flags.tls_secret_name, "pair"));
        let mirror = |name| {
            Mirror::start(process, &Source::of::<Secret>().within(namespace).named(name), |secret, _| {
                Stored::of(secret)
            })
        };
        let (ca, pair) = (mirror(&ca_name), mirror(&pair_name));
        let names = [service.into(), format!("{service}.{namespace}"), host].into_iter().chain(outside_host).collect();
        Secrets { process: process.clone(), flags: flags.clone(), ca_name, pair_name, ca, pair, names }
    }

    async fn changed(&mut self) {
        tokio::select! { () = self.ca.changed() => {}, () = self.pair.changed() => {} }
    }

    fn is_trusted(&self, bundle: &[u8], presented: &CertifiedKey, time: Timestamp) -> bool {
        self.names.last().is_some_and(|name| trusts(bundle, &presented.cert, name, time))
    }
}

impl Stored {
    fn of(secret: Json<'_>) -> Self {
        let text = |key| String::from_utf8_lossy(&decode(secret.text_at(&["data", key]))).into_owned();
        let certificates = Some(text("tls.crt")).filter(|text| !text.is_empty()).unwrap_or_else(|| text("rootCA.crt"));
        Stored {
            pair: Pair { certificates, key: text("tls.key") },
            managed: secret.text_at(&["metadata", "labels", MANAGED_BY.0]) == MANAGED_BY.1,
            resource_version: secret.text_at(&["metadata", "resourceVersion"]).into(),
        }
    }
}

/// The API server lets no invalid base64 into a field of bytes.
pub(crate) fn decode(base64: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(base64).unwrap_or_default()
}

/// The CAs to publish.
#[derive(Default)]
struct Bundle {
    current: String,
    retired: Vec<String>,
    /// Since when the serving Secret has needed no retired CA.
    unneeded_since: Option<Instant>,
}

impl Bundle {
    fn update(&mut self, ca: Option<String>, suffices: impl FnOnce(&str) -> bool, now: Instant) -> String {
        if let Some(ca) = ca.filter(|ca| *ca != self.current && !chain(ca.as_bytes()).is_empty()) {
            self.retired.insert(0, std::mem::replace(&mut self.current, ca));
            self.retired.retain(|retired| !retired.is_empty() && *retired != self.current);
            self.retired.truncate(MOST_RETIRED);
            self.unneeded_since = None;
        }
        self.unneeded_since = suffices(&self.current).then(|| self.unneeded_since.unwrap_or(now));
        if self.unneeded_since.is_some_and(|since| now >= since + RETIREMENT) {
            self.retired.clear();
        }
        self.retired.iter().fold(self.current.clone(), |bundle, retired| format!("{}\n{retired}", bundle.trim_end()))
    }
}

/// Runs on every replica, so that a new leader knows the retired CAs.
async fn follow(
    mut secrets: Secrets,
    mut published: Published,
    served: Arc<Served>,
    publisher: watch::Sender<String>,
    gate: Gate,
) {
    let (mut gate, mut bundle) = (Some(gate), Bundle::default());
    let (mut loaded, mut newest, mut trusted_since) = (Pair::default(), None, None);
    loop {
        let (now, time) = (Instant::now(), Timestamp::now());
        if let Some(Stored { pair, .. }) = secrets.pair.only().filter(|stored| stored.pair != loaded) {
            match pair.serving() {
                Ok(key) => (newest, trusted_since) = (Some(Arc::new(key)), None),
                Err(error) => tracing::warn!(secret = secrets.pair_name, %error, "the serving certificate is unusable"),
            }
            loaded = pair;
        }
        let ca = secrets.ca.only().map(|stored| stored.pair.certificates);
        let suffices = |ca: &str| newest.as_ref().is_some_and(|key| secrets.is_trusted(ca.as_bytes(), key, time));
        let wanted = bundle.update(ca, suffices, now);
        publisher.send_if_modified(|bundle| std::mem::replace(bundle, wanted.clone()) != wanted);

        let (bundles, complete) = published.bundles();
        let is_trusted = |key: &Arc<CertifiedKey>| bundles.iter().all(|bundle| secrets.is_trusted(bundle, key, time));
        let waiting =
            newest.as_ref().filter(|newest| served.0.load().as_ref().is_none_or(|key| !Arc::ptr_eq(key, newest)));
        if let Some(key) = waiting {
            trusted_since = is_trusted(key).then(|| trusted_since.unwrap_or(now));
            let current_works = served.0.load().as_ref().map(is_trusted);
            if current_works.is_none()
                || trusted_since.is_some_and(|since| current_works == Some(false) || now >= since + SETTLING)
            {
                tracing::info!(secret = secrets.pair_name, "serving a new certificate");
                EXPIRY.set(&[], key.cert.first().map_or(0, expiry) as f64);
                served.0.store(Some(Arc::clone(key)));
            }
        }
        if gate.is_some() && complete && served.0.load().as_ref().is_some_and(is_trusted) {
            gate = None;
        }
        let in_transition = waiting.is_some() || !bundle.retired.is_empty();
        tokio::select! {
            () = secrets.changed() => {}
            () = published.changed() => {}
            () = sleep(SETTLING / 3), if in_transition => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_ca_stays_in_the_bundle_until_it_has_long_been_unneeded() {
        let [old, new] =
            [(); 2].map(|()| Pair::authority(None, Algorithm::Ed25519, Timestamp::now()).unwrap().certificates);
        let (mut bundle, start) = (Bundle::default(), Instant::now());
        for (second, ca, suffices, certificates) in [
            (0, Some(old.as_str()), true, 1),
            (100, None, true, 1),
            (101, Some("not PEM"), true, 1),
            (102, Some(new.as_str()), false, 2),
            (900, Some(new.as_str()), false, 2),
            (901, Some(new.as_str()), true, 2),
            (960, Some(new.as_str()), true, 2),
            (961, Some(new.as_str()), true, 1),
        ] {
            let pem = bundle.update(ca.map(String::from), |_| suffices, start + Duration::from_secs(second));
            assert_eq!(chain(pem.as_bytes()).len(), certificates, "at {second}");
        }
        assert_eq!(bundle.current, new);
    }
}
