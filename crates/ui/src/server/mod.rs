//! The HTTP server. It finds out who asks, and hands the request to a route on a thread that may block.

mod access;
mod call;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ephor_runtime::server::{accept, listen, protocol};
use futures::stream;
use http::header::{self, HeaderName};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

pub(crate) use self::access::Access;
pub(crate) use self::call::{Body, Call, HTML, Query, Reply};
use crate::index::Scope;
use crate::{App, Error, metrics, pages, rest};

const MOST_CONNECTIONS: usize = 512;
const MOST_ROUTES_AT_ONCE: usize = 4;
/// A download keeps the results alive that were there when it began.
const MOST_DOWNLOADS: usize = 4;
/// For each port, and apart from downloads, so that no export makes a scrape fail.
const MOST_SCRAPES: usize = 4;
const LARGEST_BODY: usize = 64 << 10;
/// For a client to send its body, or to take a piece of a download.
const PATIENCE: Duration = Duration::from_secs(30);

/// Where a route has not set them itself.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; \
         frame-ancestors 'self'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

/// The answer to a call, once the index is complete.
pub(crate) fn route(app: &App, call: &Call) -> Reply {
    let reply = [rest::answer, metrics::answer, pages::answer].into_iter().find_map(|answer| answer(app, call));
    reply.unwrap_or_else(|| Reply::text(StatusCode::NOT_FOUND, "there is nothing at this address"))
}

struct Server {
    app: Arc<App>,
    access: Access,
    routes: Arc<Semaphore>,
    downloads: Arc<Semaphore>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Port {
    Main,
    Metrics,
}

pub(crate) async fn serve(app: Arc<App>, access: Access, listener: TcpListener) -> Result<Infallible, Error> {
    let [routes, downloads] = [MOST_ROUTES_AT_ONCE, MOST_DOWNLOADS].map(|permits| Arc::new(Semaphore::new(permits)));
    let server = Arc::new(Server { app, access, routes, downloads });
    if let Some(port) = server.app.config.metrics_port {
        tokio::spawn(Arc::clone(&server).accept_all(listen("", port).await?, Port::Metrics));
    }
    Ok(server.accept_all(listener, Port::Main).await)
}

impl Server {
    async fn accept_all(self: Arc<Self>, listener: TcpListener, port: Port) -> Infallible {
        let [slots, scrapes] = [MOST_CONNECTIONS, MOST_SCRAPES].map(|permits| Arc::new(Semaphore::new(permits)));
        loop {
            let ((stream, slot), server) = (accept(&listener, &slots).await, Arc::clone(&self));
            let scrapes = Arc::clone(&scrapes);
            tokio::spawn(async move {
                let (server, scrapes, _slot) = (&server, &scrapes, slot);
                let service = service_fn(|request: Request<Incoming>| async move {
                    let turns = if request.uri().path().ends_with("/metrics") { scrapes } else { &server.downloads };
                    Ok::<_, Infallible>(Self::respond(server.answer(request, port).await, turns))
                });
                protocol().serve_connection(TokioIo::new(stream), service).await.ok()
            });
        }
    }

    async fn answer(&self, request: Request<Incoming>, port: Port) -> Reply {
        let ((head, body), config) = (request.into_parts(), &self.app.config);
        let path = match head.uri.path().strip_prefix(&config.base_path) {
            Some("") => "/",
            Some(rest) if rest.starts_with('/') => rest,
            _ => head.uri.path(),
        };
        let awaited = self.app.health.awaited();
        let unready = || Reply::text(StatusCode::SERVICE_UNAVAILABLE, format!("still reading {}", awaited.join(", ")));
        match path {
            "/ready" if !awaited.is_empty() => return unready(),
            "/ready" | "/healthz" => return Reply::text(StatusCode::OK, "ok"),
            _ if config.localhost_only && !is_for_localhost(&head) => {
                return Reply::text(StatusCode::MISDIRECTED_REQUEST, "this server answers only as localhost");
            }
            _ => {}
        }
        if let Some(challenge) = self.access.challenge(&head.headers) {
            return challenge;
        }
        if let Some(asset) = pages::asset(path) {
            return asset;
        }
        if !awaited.is_empty() {
            let is_browser = head.headers.get(header::ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
            return if is_browser && !config.disable_pages { pages::loading(&self.app, &awaited) } else { unready() };
        }
        let scope = match port {
            Port::Metrics if path == "/metrics" => Scope::Everything,
            Port::Metrics => return Reply::text(StatusCode::NOT_FOUND, "this port has only /metrics and the probes"),
            Port::Main => match self.access.scope(&self.app, &head.headers).await {
                Ok(scope) => scope,
                Err(refusal) => return *refusal,
            },
        };
        let Ok(Ok(body)) = timeout(PATIENCE, Limited::new(body, LARGEST_BODY).collect()).await else {
            return Reply::text(StatusCode::BAD_REQUEST, "the body must come in time, and hold 64 KiB at most");
        };
        let method = if head.method == Method::HEAD { Method::GET } else { head.method.clone() };
        let query = Query::parse(head.uri.query().unwrap_or_default());
        let call = Call { method, path: path.into(), query, body: body.to_bytes(), scope };
        let (app, turn) = (Arc::clone(&self.app), Arc::clone(&self.routes).acquire_owned().await);
        let routed = tokio::task::spawn_blocking(move || (route(&app, &call), turn).0).await;
        routed.unwrap_or_else(|error| Reply::text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }

    fn respond(
        Reply { status, mut headers, body }: Reply,
        turns: &Arc<Semaphore>,
    ) -> Response<UnsyncBoxBody<Bytes, io::Error>> {
        let body = match body {
            Body::Whole(bytes) => Full::from(bytes).map_err(|never| match never {}).boxed_unsync(),
            Body::Stream(pieces) => match Arc::clone(turns).try_acquire_owned() {
                Ok(turn) => download(pieces, turn),
                Err(_) => {
                    return Self::respond(
                        Reply::text(StatusCode::TOO_MANY_REQUESTS, "too many downloads are open"),
                        turns,
                    );
                }
            },
        };
        for (name, value) in HEADERS {
            headers.entry(name).or_insert(HeaderValue::from_static(value));
        }
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

/// A client that stalls loses its turn, and then sees a broken body rather than a short one.
fn download(
    pieces: impl Iterator<Item = Vec<u8>> + Send + 'static,
    turn: impl Send + 'static,
) -> UnsyncBoxBody<Bytes, io::Error> {
    let (sender, receiver) = mpsc::channel(2);
    let threads = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        pieces.map(Some).chain([None]).try_for_each(|piece| threads.block_on(sender.send_timeout(piece, PATIENCE)))
    });
    let frames = stream::unfold(receiver, |mut receiver| async move {
        let piece = receiver.recv().await.ok_or(io::ErrorKind::TimedOut.into()).transpose()?;
        Some((piece.map(|piece| Frame::data(Bytes::from(piece))), receiver))
    });
    StreamBody::new(frames).boxed_unsync()
}

fn is_for_localhost(head: &Parts) -> bool {
    let authority =
        head.headers.get(header::HOST).and_then(|host| http::uri::Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| matches!(authority.host(), "localhost" | "127.0.0.1" | "[::1]"))
}
