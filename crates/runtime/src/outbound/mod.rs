//! The one client for HTTP calls that policies and notifications make. It holds no credentials.
//!
//! It resolves a name itself and dials only addresses that it has checked, so a name cannot change its meaning between
//! the check and the call. Each redirect is checked as a new call. The caller bounds the time.

mod lists;
mod unverified;

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use ephor_lookup::HttpCall;
use http::header::{HOST, LOCATION};
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use hyper_rustls::ConfigBuilderExt;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use url::{Position, Url};

pub use self::lists::{Allowed, Blocked};
use self::unverified::AnyCertificate;
use crate::certificates::chain;

const MOST_REDIRECTS: usize = 10;

pub struct Outbound {
    blocked: Blocked,
    allowed: Allowed,
    largest_reply: usize,
    /// Read when the first call needs them.
    system_roots: OnceLock<Arc<ClientConfig>>,
}

#[derive(Debug, thiserror::Error)]
pub enum OutboundError {
    #[error("{0:?} is no http or https URL")]
    NoUrl(String),
    #[error("URL {0:?} is not permitted: no matching allowlist entry")]
    NotAllowed(String),
    #[error("URL {url:?} is blocked: hostname {host:?} is on the blocklist")]
    BlockedName { url: String, host: String },
    #[error("connection to {target} blocked: {resolved}IP {address} falls in blocked range {range}")]
    BlockedAddress { target: String, resolved: &'static str, address: IpAddr, range: ipnet::IpNet },
    #[error("failed to parse PEM CA bundle for APICall")]
    CaBundle,
    #[error("stopped after {MOST_REDIRECTS} redirects")]
    Redirects,
    #[error("the reply exceeds the limit of {0} bytes that --maxAPICallResponseLength sets")]
    TooLarge(usize),
    #[error("the reply exceeds the limit of {0} bytes")]
    Oversized(usize),
    #[error(transparent)]
    Transport(Box<dyn Error + Send + Sync>),
}

#[derive(Clone, Copy)]
enum Tls<'a> {
    SystemRoots,
    /// As PEM.
    Roots(&'a str),
    Unverified,
}

struct Hop {
    status: StatusCode,
    location: Option<String>,
    text: String,
}

impl Outbound {
    pub fn new(blocked: Blocked, allowed: Allowed, largest_reply: usize) -> Self {
        Outbound { blocked, allowed, largest_reply, system_roots: OnceLock::new() }
    }

    /// The final status and body, whatever the status.
    pub async fn send(&self, call: &HttpCall) -> Result<(StatusCode, String), OutboundError> {
        self.follow(call, &[301, 302, 303, 307, 308]).await
    }

    /// As [`send`](Self::send), for a body that has to arrive: a redirect that would drop it is the final status.
    pub async fn deliver(&self, call: &HttpCall) -> Result<StatusCode, OutboundError> {
        Ok(self.follow(call, &[307, 308]).await?.0)
    }

    async fn follow(&self, call: &HttpCall, redirects: &[u16]) -> Result<(StatusCode, String), OutboundError> {
        let mut call = call.clone();
        let mut url = web_address(&call.url)?;
        for _ in 0..=MOST_REDIRECTS {
            let Hop { status, location, text } = self.hop(&url, &call).await?;
            let Some(location) = location.filter(|_| redirects.contains(&status.as_u16())) else {
                return Ok((status, text));
            };
            let next = web_address(url.join(&location).as_ref().map_or(&location, Url::as_str))?;
            if status.as_u16() <= 303 {
                (call.method, call.body) = (ephor_lookup::Method::Get, None);
            }
            // Any header may be a credential for the first server.
            if next.origin() != url.origin() {
                call.headers.retain(|name, _| ["accept", "content-type"].contains(&name.to_ascii_lowercase().as_str()));
            }
            url = next;
        }
        Err(OutboundError::Redirects)
    }

    /// One request to an absolute URI, with no redirect followed. `insecure` accepts any certificate.
    pub(crate) async fn send_once(
        &self,
        request: Request<Bytes>,
        limit: usize,
        insecure: bool,
    ) -> Result<Response<Bytes>, OutboundError> {
        let url = web_address(&request.uri().to_string())?;
        let tls = if insecure { Tls::Unverified } else { Tls::SystemRoots };
        self.round_trip(&url, request, tls, limit).await.map_err(|error| match error {
            OutboundError::TooLarge(limit) => OutboundError::Oversized(limit),
            other => other,
        })
    }

    async fn hop(&self, url: &Url, call: &HttpCall) -> Result<Hop, OutboundError> {
        let method = if call.method == ephor_lookup::Method::Post { Method::POST } else { Method::GET };
        let request = Request::builder().method(method);
        // These say where a request goes and where it ends, which is not the policy's to choose.
        let framing = ["host", "content-length", "transfer-encoding", "connection", "upgrade"];
        let headers = call.headers.iter().filter(|(name, _)| !framing.contains(&name.to_ascii_lowercase().as_str()));
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(Bytes::from(call.body.clone().unwrap_or_default())).map_err(transport)?;
        let tls = call.ca_bundle.as_deref().map_or(Tls::SystemRoots, Tls::Roots);
        let (head, body) = self.round_trip(url, request, tls, self.largest_reply).await?.into_parts();
        let location = head.headers.get(LOCATION).and_then(|value| value.to_str().ok()).map(String::from);
        Ok(Hop { status: head.status, location, text: String::from_utf8_lossy(&body).into_owned() })
    }

    async fn round_trip(
        &self,
        url: &Url,
        request: Request<Bytes>,
        tls: Tls<'_>,
        limit: usize,
    ) -> Result<Response<Bytes>, OutboundError> {
        self.allowed.check(url)?;
        self.blocked.check_name(url)?;
        let (mut head, body) = request.into_parts();
        head.uri = url[Position::BeforePath..Position::AfterQuery].parse().map_err(transport)?;
        let mut headers =
            HeaderMap::from_iter([(HOST, url[Position::BeforeHost..Position::AfterPort].parse().map_err(transport)?)]);
        headers.extend(head.headers);
        head.headers = headers;
        let request = Request::from_parts(head, Full::new(body));

        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let tls = (url.scheme() == "https").then(|| self.tls(tls)).transpose()?;
        let stream = self.dial(host, url.port_or_known_default().unwrap_or_default()).await?;
        let Some(tls) = tls else { return Self::exchange(stream, request, limit).await };
        let name = ServerName::try_from(host.to_owned()).map_err(transport)?;
        Self::exchange(TlsConnector::from(tls).connect(name, stream).await.map_err(transport)?, request, limit).await
    }

    async fn dial(&self, host: &str, port: u16) -> Result<TcpStream, OutboundError> {
        let addresses: Vec<SocketAddr> = lookup_host((host, port)).await.map_err(transport)?.collect();
        for address in addresses.iter().map(SocketAddr::ip) {
            if let Some(range) = self.blocked.range_of(address) {
                let resolved = if host.parse::<IpAddr>().is_ok() { "" } else { "resolved " };
                return Err(OutboundError::BlockedAddress {
                    target: format!("{host}:{port}"),
                    resolved,
                    address,
                    range,
                });
            }
        }
        TcpStream::connect(addresses.as_slice()).await.map_err(transport)
    }

    async fn exchange(
        stream: impl AsyncRead + AsyncWrite + Unpin,
        request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response<Bytes>, OutboundError> {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(transport)?;
        let reply = async {
            let (head, body) = sender.send_request(request).await.map_err(transport)?.into_parts();
            Ok(Response::from_parts(head, read_bytes(body, limit).await?))
        };
        // The connection runs here and not in a task, so that giving up closes it.
        let mut reply = std::pin::pin!(reply);
        tokio::select! { hop = &mut reply => return hop, _ = connection => {} }
        reply.await
    }

    fn tls(&self, tls: Tls<'_>) -> Result<Arc<ClientConfig>, OutboundError> {
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(transport)?;
        if let Tls::Unverified = tls {
            let verifier = Arc::new(AnyCertificate(builder.crypto_provider().signature_verification_algorithms));
            return Ok(Arc::new(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth()));
        }
        if let Tls::Roots(pem) = tls {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(chain(pem.as_bytes()));
            let config = (!roots.is_empty()).then(|| builder.with_root_certificates(roots).with_no_client_auth());
            return config.map(Arc::new).ok_or(OutboundError::CaBundle);
        }
        if let Some(config) = self.system_roots.get() {
            return Ok(Arc::clone(config));
        }
        let config = builder.with_native_roots().map_err(transport)?.with_no_client_auth();
        Ok(Arc::clone(self.system_roots.get_or_init(|| Arc::new(config))))
    }
}

pub(crate) async fn read_text<B>(body: B, limit: usize) -> Result<String, OutboundError>
where
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
{
    Ok(String::from_utf8_lossy(&read_bytes(body, limit).await?).into_owned())
}

async fn read_bytes<B>(body: B, limit: usize) -> Result<Bytes, OutboundError>
where
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
{
    match Limited::new(body, limit).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(OutboundError::TooLarge(limit)),
        Err(error) => Err(OutboundError::Transport(error)),
    }
}

fn web_address(text: &str) -> Result<Url, OutboundError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| OutboundError::NoUrl(text.into()))
}

fn transport(error: impl Error + Send + Sync + 'static) -> OutboundError {
    OutboundError::Transport(Box::new(error))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// Redirects `/go/<location>`, and `/loop` to itself; answers anything else with the request.
    async fn server() -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut request = vec![0; 4096];
                let length = stream.read(&mut request).await.unwrap();
                let request = str::from_utf8(&request[..length]).unwrap();
                let path = request.split(' ').nth(1).unwrap();
                let reply = match path.strip_prefix("/go/").or((path == "/loop").then_some(path)) {
                    Some(location) => {
                        format!("HTTP/1.1 302 Found\r\nlocation: {location}\r\ncontent-length: 0\r\n\r\n")
                    }
                    None => format!("HTTP/1.1 418 Teapot\r\ncontent-length: {length}\r\n\r\n{request}"),
                };
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        port
    }

    #[tokio::test]
    async fn each_hop_is_checked_and_each_reply_bounded() {
        let (first, second) = (server().await, server().await);
        let (a, b) = (format!("http://127.0.0.1:{first}"), format!("http://127.0.0.1:{second}"));
        let named = format!("http://localhost:{second}");
        for (blocked, allowed, limit, url, expected) in [
            (
                "",
                "",
                999,
                format!("{a}/go//x?y"),
                format!("418 GET /x?y HTTP/1.1\r\nhost: 127.0.0.1:{first}\r\nx-key: k\r\n\r\n"),
            ),
            ("", "", 999, format!("{a}/go/{b}/x"), format!("418 GET /x HTTP/1.1\r\nhost: 127.0.0.1:{second}\r\n\r\n")),
            ("127.0.0.0/8", "", 999, a.clone(), "blocked: IP 127.0.0.1 falls in blocked range 127.0.0.0/8".into()),
            ("127.0.0.1", "", 999, named.clone(), "blocked: resolved IP 127.0.0.1".into()),
            ("localhost", "", 999, format!("{a}/go/{named}"), "is on the blocklist".into()),
            ("", a.as_str(), 999, format!("{a}/go/{b}"), "no matching allowlist entry".into()),
            ("", "", 999, format!("{a}/go/ftp://127.0.0.1:{second}"), "is no http or https URL".into()),
            ("", "", 999, format!("{a}/loop"), "stopped after 10 redirects".into()),
            ("", "", 10, a.clone(), "exceeds the limit of 10 bytes".into()),
        ] {
            let outbound = Outbound::new(blocked.parse().unwrap(), allowed.parse().unwrap(), limit);
            let headers = [("x-key".into(), "k".into()), ("Host".into(), "other".into())].into();
            let call =
                HttpCall { method: ephor_lookup::Method::Get, url: url.clone(), headers, body: None, ca_bundle: None };
            let found = outbound
                .send(&call)
                .await
                .map_or_else(|error| error.to_string(), |(status, text)| format!("{} {text}", status.as_u16()));
            assert!(found.contains(&expected), "{url}: {found}");
        }
    }
}
