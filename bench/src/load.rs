//! The load generator. Each connection sends its next request when the last is answered.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use ephor_bench::{SERIAL, Tally};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, RootCertStore};
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long)]
    port: u16,
    #[arg(long)]
    path: String,
    /// The PEM file that the server's certificate is checked against
    #[arg(long)]
    ca: PathBuf,
    #[arg(long, default_value = "")]
    token: String,
    /// A file with one body a line
    #[arg(long)]
    bodies: PathBuf,
    #[arg(long)]
    connections: usize,
    /// Send no request after this time
    #[arg(long, default_value_t = u64::MAX)]
    seconds: u64,
    /// Send no more requests than this
    #[arg(long, default_value_t = usize::MAX)]
    count: usize,
}

struct Load {
    options: Options,
    bodies: Vec<String>,
    started: Instant,
    sent: AtomicUsize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Allowed,
    Denied,
    Undecided,
}

pub(crate) async fn run(options: Options) -> Result<()> {
    let bodies = std::fs::read_to_string(&options.bodies)?.lines().map(String::from).collect();
    let senders = connect(&options).await?;
    let load = Arc::new(Load { options, bodies, started: Instant::now(), sent: AtomicUsize::new(0) });
    let connections: JoinSet<_> = senders.into_iter().map(|sender| Arc::clone(&load).send_on(sender)).collect();
    let mut answers = connections.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let seconds = load.started.elapsed().as_secs_f64();
    answers.sort_unstable_by_key(|(time, _)| *time);
    let count = |wanted| answers.iter().filter(|(_, answer)| *answer == wanted).count();
    let millis = |answer: Option<&(Duration, Answer)>| answer.map_or(0.0, |(time, _)| time.as_secs_f64() * 1e3);
    let tally = Tally {
        allowed: count(Answer::Allowed),
        denied: count(Answer::Denied),
        undecided: count(Answer::Undecided),
        seconds,
        median_ms: millis(answers.get(answers.len() / 2)),
        slowest_ms: millis(answers.last()),
    };
    println!("{}", serde_json::to_string(&tally)?);
    Ok(())
}

async fn connect(options: &Options) -> Result<Vec<SendRequest<Full<Bytes>>>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_file_iter(&options.ca)?.flatten());
    let config =
        ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let tls = TlsConnector::from(Arc::new(config.with_root_certificates(roots).with_no_client_auth()));
    let mut senders = Vec::new();
    for _ in 0..options.connections {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, options.port)).await?;
        stream.set_nodelay(true)?;
        let stream = tls.connect(Ipv4Addr::LOCALHOST.into(), stream).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        senders.push(sender);
    }
    Ok(senders)
}

impl Load {
    async fn send_on(self: Arc<Self>, mut sender: SendRequest<Full<Bytes>>) -> Result<Vec<(Duration, Answer)>> {
        let (Options { path, token, seconds, count, .. }, mut answers) = (&self.options, Vec::new());
        loop {
            let number = self.sent.fetch_add(1, Ordering::Relaxed);
            if number >= *count || self.started.elapsed().as_secs() >= *seconds {
                return Ok(answers);
            }
            let body = number.checked_rem(self.bodies.len()).and_then(|index| self.bodies.get(index));
            let body = body.context("there are no bodies")?.replace(SERIAL, &number.to_string());
            let request = Request::post(path).header(HOST, "127.0.0.1").header(CONTENT_TYPE, "application/json");
            let request = request.header(AUTHORIZATION, format!("Bearer {token}")).body(body.into())?;
            sender.ready().await?;
            let sent = Instant::now();
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            answers.push((sent.elapsed(), Answer::of(head.status, str::from_utf8(&body)?)));
        }
    }
}

impl Answer {
    /// From a webhook or from the API server.
    fn of(status: StatusCode, body: &str) -> Self {
        match status.is_success() {
            true if body.contains(r#""allowed":false"#) => Answer::Denied,
            true => Answer::Allowed,
            false if body.contains("denied the request") => Answer::Denied,
            false => Answer::Undecided,
        }
    }
}
