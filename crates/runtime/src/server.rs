//! HTTP serving: webhooks over TLS, and probes.
//!
//! A connection is one task and its requests run in it. Only HTTP/1.1 is offered, so the API server spreads its calls
//! over connections and a slow one holds up no other. Connections have a thread to themselves, so nothing else that the
//! controller does delays an answer.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::ServerConfig;
use rustls::server::ResolvesServerCert;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tracing::Instrument;

use crate::certificates::Certificates;
use crate::otlp::traces;
use crate::process::one_worker;
use crate::{Process, StartError};

/// The API server accepts 3 MiB, and a review holds the object twice.
const LARGEST_BODY: usize = 8 << 20;
/// Bodies above this share [`LARGE_BODY_MEMORY`], and wait for their turn.
const LARGE_BODY: usize = 64 << 10;
const LARGE_BODY_MEMORY: usize = 32 << 20;
const MOST_CONNECTIONS: usize = 2048;
/// Each connection keeps its buffer. The review of a Pod fits, and so needs no copy.
const CONNECTION_BUFFER: usize = 16 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it never sends on one that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// After SIGTERM, calls still come until every proxy has seen the endpoint go. A silence this long means they have.
const QUIET: Duration = Duration::from_secs(3);
/// With the wait for open requests, this fits the 30 seconds that a Pod is given.
const LONGEST_DRAIN: Duration = Duration::from_secs(18);

/// What a controller does with a POST of JSON.
pub trait Handler: Send + Sync + 'static {
    fn handle(&self, call: Call<'_>) -> impl Future<Output = Reply> + Send;
}

#[derive(Debug)]
pub struct Call<'a> {
    pub path: &'a str,
    pub body: Bytes,
    pub received: Instant,
    /// A little before the API server gives up.
    pub deadline: Instant,
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json(body: Vec<u8>) -> Self {
        Reply { status: StatusCode::OK, content_type: "application/json", body }
    }

    /// The API server treats any status but 200 by the webhook's `failurePolicy`.
    pub fn text(status: StatusCode, text: impl Into<String>) -> Self {
        Reply { status, content_type: "text/plain; charset=utf-8", body: text.into().into_bytes() }
    }

    fn into_response(self) -> Response<Full<Bytes>> {
        let mut response = Response::new(Full::from(self.body));
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(self.content_type));
        response
    }
}

pub struct WebhookServer<H> {
    listener: TcpListener,
    site: Arc<Site<H>>,
    thread: Handle,
}

struct Site<H> {
    process: Process,
    tls: TlsAcceptor,
    handler: Arc<H>,
    large_bodies: Semaphore,
    /// A review has come since the drain last looked.
    called_while_stopping: AtomicBool,
}

impl<H: Handler> WebhookServer<H> {
    pub async fn bind(
        process: &Process,
        (host, port): (&str, u16),
        certificates: &Certificates,
        handler: Arc<H>,
    ) -> Result<Self, StartError> {
        let site = Site {
            process: process.clone(),
            tls: acceptor(certificates.resolver())?,
            handler,
            large_bodies: Semaphore::new(LARGE_BODY_MEMORY),
            called_while_stopping: AtomicBool::new(false),
        };
        // It lasts as long as the process, since connections to the API server that a handler opens are shared.
        let thread = Box::leak(Box::new(one_worker("webhooks")?)).handle().clone();
        thread.spawn(keep_a_timer_due());
        Ok(WebhookServer { listener: listen(host, port).await?, site: Arc::new(site), thread })
    }

    /// Serves until the process is stopping, calls have ceased, and the open ones are answered.
    pub async fn serve(self, behind_service: bool) {
        let Self { listener, site, thread } = self;
        let (open, slots) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
        let accepting = async {
            loop {
                let (stream, slot) = accept(&listener, &slots).await;
                thread.spawn(Arc::clone(&site).converse(stream, open.watcher(), slot));
            }
        };
        let abandoned = async {
            site.process.stopping().await;
            let quiet = if behind_service { QUIET } else { QUIET / 10 };
            let (deadline, mut called) = (Instant::now() + LONGEST_DRAIN, true);
            while called && Instant::now() < deadline {
                sleep(quiet).await;
                called = site.called_while_stopping.swap(false, Ordering::Relaxed);
            }
        };
        tokio::select! { () = abandoned => {}, () = accepting => {} }
        drop(listener);
        if timeout(Duration::from_secs(10), open.shutdown()).await.is_err() {
            tracing::warn!("stopped with requests still open");
        }
    }
}

impl<H: Handler> Site<H> {
    async fn converse(self: Arc<Self>, stream: TcpStream, open: Watcher, _slot: Option<OwnedSemaphorePermit>) {
        // From now on this thread waits for the socket, and not the one that accepted it.
        let handshake = async { self.tls.accept(TcpStream::from_std(stream.into_std()?)?).await };
        let stream = match timeout(HANDSHAKE_TIMEOUT, handshake).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return tracing::debug!(%error, "a TLS handshake failed"),
            Err(_) => return,
        };
        let service = service_fn(|request| async {
            let mut response = self.answer(request).await.into_response();
            // A kept connection would outlive the endpoint.
            if self.process.is_stopping() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        });
        let connection = protocol().max_buf_size(CONNECTION_BUFFER).serve_connection(TokioIo::new(stream), service);
        if let Err(error) = open.watch(connection).await {
            tracing::trace!(%error, "a connection ended");
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let received = Instant::now();
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        if head.method != Method::POST {
            let refusal = || Reply::text(StatusCode::METHOD_NOT_ALLOWED, "a review must be sent with POST");
            return probe(&self.process, path).unwrap_or_else(refusal);
        }
        if self.process.is_stopping() {
            self.called_while_stopping.store(true, Ordering::Relaxed);
        }
        if !head.headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/json")) {
            return Reply::text(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the content type must be application/json");
        }
        let deadline = received + allowance(head.uri.query().unwrap_or_default());
        let size = body.size_hint().upper().map_or(LARGEST_BODY, |size| usize::try_from(size).unwrap_or(usize::MAX));
        let arriving = async {
            let share = match size {
                LARGE_BODY..=LARGEST_BODY => self.large_bodies.acquire_many(size as u32).await.ok(),
                _ => None,
            };
            (read(body, size).await, share)
        };
        match timeout_at(deadline, arriving).await {
            Ok((Ok(body), _share)) => {
                self.handler.handle(Call { path, body, received, deadline }).instrument(traces::webhook(&head)).await
            }
            Ok((Err(refusal), _)) => refusal,
            Err(_) => Reply::text(StatusCode::REQUEST_TIMEOUT, "the review could not be read in time"),
        }
    }
}

/// Tokio makes a system call for each timer that is due before all others, as a review's deadline would be.
async fn keep_a_timer_due() {
    loop {
        sleep(Duration::from_secs(5)).await;
    }
}

/// A body that is too large is read and dropped, since a client that is still sending cannot hear the refusal.
async fn read(mut body: Incoming, size: usize) -> Result<Bytes, Reply> {
    let (mut whole, mut seen) = (Vec::new(), 0);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Reply::text(StatusCode::BAD_REQUEST, error.to_string()))?;
        let Ok(piece) = frame.into_data() else { continue };
        seen += piece.len();
        if size.max(seen) > LARGEST_BODY {
            continue;
        }
        if whole.is_empty() && body.is_end_stream() {
            return Ok(piece);
        }
        whole.reserve_exact(size - whole.len());
        whole.extend_from_slice(&piece);
    }
    if seen > LARGEST_BODY {
        let limit = LARGEST_BODY >> 20;
        return Err(Reply::text(StatusCode::PAYLOAD_TOO_LARGE, format!("the review exceeds the limit of {limit} MiB")));
    }
    Ok(whole.into())
}

/// The time for an answer: the `timeout` that the API server names, less the time for the answer to arrive.
fn allowance(query: &str) -> Duration {
    let named = query.split('&').find_map(|pair| crate::flags::period(pair.strip_prefix("timeout=")?).ok());
    let whole = named.unwrap_or(Duration::from_secs(10)).min(Duration::from_secs(30));
    whole - (whole / 4).min(Duration::from_secs(1))
}

pub(crate) fn probe(process: &Process, path: &str) -> Option<Reply> {
    let trouble = match path {
        "/health/liveness" => None,
        "/health/readiness" => process.unready(),
        _ => return None,
    };
    Some(
        trouble
            .map_or_else(|| Reply::text(StatusCode::OK, "ok"), |why| Reply::text(StatusCode::SERVICE_UNAVAILABLE, why)),
    )
}

/// An empty host means every address.
pub async fn listen(host: &str, port: u16) -> Result<TcpListener, StartError> {
    let bound = match host {
        // Both families, or IPv4 alone on a node that has no IPv6.
        "" => match TcpListener::bind(("::", port)).await {
            Ok(listener) => Ok(listener),
            Err(_) => TcpListener::bind(("0.0.0.0", port)).await,
        },
        host => TcpListener::bind((host, port)).await,
    };
    bound.map_err(|source| StartError::Listen { address: format!("{host}:{port}"), source })
}

pub(crate) fn acceptor(certificates: Arc<dyn ResolvesServerCert>) -> Result<TlsAcceptor, rustls::Error> {
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let mut config =
        config.with_safe_default_protocol_versions()?.with_no_client_auth().with_cert_resolver(certificates);
    config.alpn_protocols = vec![b"http/1.1".into()];
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

pub(crate) async fn serve_pages(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    page: impl Fn(&Method, &str) -> Reply + Clone + Send + 'static,
) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let (stream, slot) = accept(&listener, &slots).await;
        let (page, tls) = (page.clone(), tls.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            std::future::ready(Ok::<_, Infallible>(page(request.method(), request.uri().path()).into_response()))
        });
        tokio::spawn(async move {
            let _slot = slot;
            let stream = match tls {
                None => Either::Left(stream),
                Some(tls) => Either::Right(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?.ok()?),
            };
            protocol().serve_connection(TokioIo::new(stream), service).await.ok()
        });
    }
}

/// HTTP/1.1, with limits on the size of a head and the wait for it.
pub fn protocol() -> http1::Builder {
    let mut protocol = http1::Builder::new();
    protocol
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .auto_date_header(false)
        .max_buf_size(LARGE_BODY);
    protocol
}

/// The next connection, once a slot is free.
pub async fn accept(listener: &TcpListener, slots: &Arc<Semaphore>) -> (TcpStream, Option<OwnedSemaphorePermit>) {
    let slot = Arc::clone(slots).acquire_owned().await.ok();
    loop {
        match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return (stream, slot),
            Err(error) => {
                tracing::warn!(%error, "failed to accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rustls::server::{ClientHello, ServerConnection};
    use rustls::sign::CertifiedKey;

    use super::*;

    #[test]
    fn tls_older_than_1_2_is_refused() {
        #[derive(Debug, Default)]
        struct Asked(AtomicBool);
        impl ResolvesServerCert for Asked {
            fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
                self.0.store(true, Ordering::Relaxed);
                None
            }
        }
        for (minor, gets_as_far_as_a_certificate) in [(1, false), (2, false), (3, true)] {
            // One cipher suite, no compression, and one signature algorithm.
            let offer = [0, 0, 2, 0xc0, 0x2f, 1, 0, 0, 8, 0, 13, 0, 4, 0, 2, 4, 1];
            let hello = [&[22, 3, 1, 0, 55, 1, 0, 0, 51, 3, minor][..], &[7; 32], &offer].concat();
            let asked = Arc::new(Asked::default());
            let mut server = ServerConnection::new(Arc::clone(acceptor(asked.clone()).unwrap().config())).unwrap();
            server.read_tls(&mut &hello[..]).unwrap();
            let error = server.process_new_packets().unwrap_err();
            assert_eq!(asked.0.load(Ordering::Relaxed), gets_as_far_as_a_certificate, "{error}");
        }
    }

    #[test]
    fn the_answer_is_due_before_the_callers_timeout() {
        for (query, millis) in [
            ("timeout=10s", 9000),
            ("a=b&timeout=1s", 750),
            ("", 9000),
            ("timeout=soon", 9000),
            ("timeout=99h", 29_000),
        ] {
            assert_eq!(allowance(query), Duration::from_millis(millis), "{query}");
        }
    }
}
