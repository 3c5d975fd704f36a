//! Pushes metrics and traces to an OpenTelemetry collector. It costs nothing unless a flag asks for it, and a collector
//! that is slow or away delays no request.

mod grpc;
pub(crate) mod traces;
pub(crate) mod wire;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use prost::Message;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use self::wire::{Attribute, Batch, Export, Resource, Scope};
use crate::certificates::{chain, decode};
use crate::watch::Source;
use crate::{Causes, Process, metrics};

const INTERVAL: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);

type Failure = Box<dyn Error + Send + Sync>;
/// The items of each call to make.
type Calls = Box<dyn Iterator<Item = Vec<Vec<u8>>> + Send>;

#[derive(clap::Args, Clone, Debug)]
#[command(rename_all = "camelCase", about = None, long_about = None)]
pub(crate) struct OtlpFlags {
    /// `grpc` also pushes the metrics to --otelCollector, as OTLP
    #[arg(long, default_value = "prometheus", value_parser = ["prometheus", "grpc"])]
    otel_config: String,
    /// The host[:port] that metrics are pushed to; the default port is --metricsPort
    #[arg(long, default_value = "opentelemetrycollector.kyverno.svc.cluster.local")]
    otel_collector: String,
    /// A Secret whose ca.pem vouches for --otelCollector; without one there is no TLS
    #[arg(long, default_value = "")]
    transport_creds: String,
    /// Push traces to --tracingAddress, as OTLP
    #[arg(long)]
    pub(crate) enable_tracing: bool,
    /// The host that traces are pushed to; empty for this one
    #[arg(long, default_value = "")]
    tracing_address: String,
    /// The port that traces are pushed to
    #[arg(long, default_value_t = 4317)]
    tracing_port: u16,
    /// A Secret whose ca.pem vouches for --tracingAddress; without one there is no TLS
    #[arg(long, default_value = "")]
    tracing_creds: String,
}

struct Collector {
    process: Process,
    host: String,
    port: u16,
    ca_secret: String,
    /// Read again after a failure, since the CA may have changed.
    tls: Option<TlsConnector>,
}

pub(crate) fn start(process: &Process) {
    let (all, flags) = (process.flags(), &process.flags().otlp);
    let collector = |address: &str, port, ca_secret: &str| {
        let (host, port) = host_and_port(address, port);
        Collector { process: process.clone(), host: host.into(), port, ca_secret: ca_secret.into(), tls: None }
    };
    if flags.otel_config == "grpc" && !all.disable_metrics {
        let collector = collector(&flags.otel_collector, all.metrics_port, &flags.transport_creds);
        let calls = || Box::new(metrics::as_otlp().map(|metric| vec![metric.encode_to_vec()])) as Calls;
        tokio::spawn(collector.feed("metrics.v1.MetricsService", calls));
    }
    if flags.enable_tracing {
        let collector = collector(&flags.tracing_address, flags.tracing_port, &flags.tracing_creds);
        let calls = || Box::new(Some(traces::take_ended()).filter(|spans| !spans.is_empty()).into_iter()) as Calls;
        tokio::spawn(collector.feed("trace.v1.TraceService", calls));
    }
}

fn host_and_port(address: &str, default_port: u16) -> (&str, u16) {
    let own_port = address.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
    let own_port = own_port.and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = own_port.unwrap_or((address, default_port));
    (if host.is_empty() { "localhost" } else { host.trim_matches(['[', ']']) }, port)
}

impl Collector {
    async fn feed(mut self, service: &'static str, calls: fn() -> Calls) {
        let mut works = true;
        loop {
            sleep(INTERVAL).await;
            let pushed = timeout(PATIENCE, self.push(service, calls())).await.unwrap_or_else(|late| Err(late.into()));
            if let Err(error) = &pushed {
                self.tls = None;
                if works {
                    let (host, port) = (&self.host, self.port);
                    tracing::warn!(service, host, port, error = %Causes(&**error), "failed to push to the collector");
                }
            }
            works = pushed.is_ok();
        }
    }

    async fn push(&mut self, service: &str, mut calls: Calls) -> Result<(), Failure> {
        let Some(first) = calls.next() else { return Ok(()) };
        let resource = self.resource();
        let messages: grpc::Messages = Box::new(std::iter::once(first).chain(calls).map(move |items| {
            Export { batch: Batch { resource: resource.clone(), scope: Scope { items } } }.encode_to_vec()
        }));
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        let method = format!("{host}:{}/opentelemetry.proto.collector.{service}/Export", self.port);
        if self.tls.is_none() && !self.ca_secret.is_empty() {
            self.tls = Some(self.read_ca().await?);
        }
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            None => grpc::call_each(stream, &format!("http://{method}"), messages).await,
            Some(tls) => {
                let stream = tls.connect(ServerName::try_from(self.host.clone())?, stream).await?;
                grpc::call_each(stream, &format!("https://{method}"), messages).await
            }
        }
    }

    fn resource(&self) -> Resource {
        let identity = self.process.identity();
        let attributes = vec![
            Attribute::new("service.name", identity.deployment.as_deref().unwrap_or("ephor")),
            Attribute::new("service.version", env!("CARGO_PKG_VERSION")),
            Attribute::new("service.instance.id", &identity.pod),
            Attribute::new("k8s.namespace.name", &identity.namespace),
        ];
        Resource { attributes }
    }

    async fn read_ca(&self) -> Result<TlsConnector, Failure> {
        let (name, secrets) = (&self.ca_secret, Source::of::<Secret>().within(&self.process.identity().namespace));
        let secret = secrets.get(self.process.client(), name).await?;
        let secret = secret.ok_or_else(|| format!("the Secret {name} does not exist"))?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(chain(&decode(secret.root().text_at(&["data", "ca.pem"]))));
        if roots.is_empty() {
            return Err(format!("the Secret {name} has no certificate under ca.pem").into());
        }
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let mut config =
            config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_bring_its_own_port() {
        for (address, expected) in [
            ("otel.watch", ("otel.watch", 1)),
            ("otel.watch:4317", ("otel.watch", 4317)),
            ("", ("localhost", 1)),
            ("fd00::7", ("fd00::7", 1)),
            ("[fd00::7]:4317", ("fd00::7", 4317)),
        ] {
            assert_eq!(host_and_port(address, 1), expected);
        }
    }
}
