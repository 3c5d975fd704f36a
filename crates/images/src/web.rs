//! Redirects, retries and time limits, on top of a transport that makes single requests.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderName, LOCATION, RETRY_AFTER, USER_AGENT};
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Position, Url};

use crate::{Error, Result, clip, list_at, read_json, text_at};

const MOST_REDIRECTS: usize = 10;
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(300), Duration::from_millis(900)];
/// No webhook could wait for longer, and its caller is better served by the reason.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(30);
/// A metadata service is on the node, or else there is none and nothing answers.
const METADATA_PATIENCE: Duration = Duration::from_secs(2);
const USUAL_BYTES: usize = 4 << 20;

/// Sends one request to an absolute URI. It follows no redirect, so that it sees, and may refuse, every address.
pub trait Transport: Send + Sync {
    fn send(
        &self,
        request: http::Request<Bytes>,
        limits: Limits,
    ) -> BoxFuture<'_, Result<http::Response<Bytes>, String>>;
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A longer body is an error.
    pub max_bytes: usize,
    /// The server's certificate is not verified.
    pub insecure: bool,
    /// The request is for the process's own cloud identity, so it may go to a metadata service. No policy, image or
    /// registry has a say in its address.
    pub own_identity: bool,
}

type Sent = Result<http::Response<Bytes>, String>;

#[derive(Clone)]
pub(crate) struct Web(Arc<dyn Transport>);

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: Vec<(HeaderName, String)>,
    pub(crate) body: Bytes,
    pub(crate) limits: Limits,
}

pub(crate) struct Reply {
    method: Method,
    /// After redirects.
    pub(crate) url: Url,
    pub(crate) status: StatusCode,
    headers: http::HeaderMap,
    pub(crate) body: Bytes,
}

impl Web {
    pub(crate) fn new(transport: Arc<dyn Transport>) -> Self {
        Web(transport)
    }

    /// The last reply, whatever its status.
    pub(crate) async fn send(&self, mut request: Request) -> Result<Reply> {
        for _ in 0..=MOST_REDIRECTS {
            let reply = self.with_retries(&request).await?;
            let status = reply.status.as_u16();
            let Some(next) = reply.location().filter(|_| matches!(status, 301..=303 | 307 | 308)) else {
                return Ok(reply);
            };
            if next.scheme() != "https" && request.url.scheme() == "https" && !request.limits.insecure {
                return Err(request.failed("it redirects to a URL without TLS"));
            }
            if status <= 303 && request.method != Method::HEAD {
                (request.method, request.body) = (Method::GET, Bytes::new());
            }
            // A header or a body may hold a credential for the first server.
            if next.origin() != request.url.origin() {
                request.headers.retain(|(name, _)| name == ACCEPT);
                if !request.body.is_empty() {
                    return Err(request.failed("it redirects an upload to another server"));
                }
            }
            request.url = next;
        }
        Err(request.failed(format_args!("stopped after {MOST_REDIRECTS} redirects")))
    }

    /// The reply, if it is a success.
    pub(crate) async fn fetch(&self, request: Request) -> Result<Reply> {
        self.send(request).await?.success()
    }

    /// One request for the process's own cloud identity. It follows no redirect.
    pub(crate) async fn for_identity(&self, request: http::Request<Bytes>) -> Sent {
        let patience = if request.uri().scheme_str() == Some("http") { METADATA_PATIENCE } else { PATIENCE };
        self.within(patience, request, Limits { max_bytes: USUAL_BYTES, insecure: false, own_identity: true }).await
    }

    async fn with_retries(&self, request: &Request) -> Result<Reply> {
        let mut was_cut_off = false;
        for pause in PAUSES {
            let pause = match self.once(request).await {
                Ok(reply) if matches!(reply.status.as_u16(), 408 | 429 | 500 | 502..=504) => {
                    let asked = reply.retry_after().unwrap_or(pause);
                    if asked > LONGEST_PAUSE {
                        return Err(request.failed(format_args!("{}, retry after {}s", reply.status, asked.as_secs())));
                    }
                    asked
                }
                // Most of these last, such as a name that does not resolve, so they get only one more try.
                Err(_) if !was_cut_off => {
                    was_cut_off = true;
                    pause
                }
                outcome => return outcome,
            };
            tokio::time::sleep(pause).await;
        }
        self.once(request).await
    }

    async fn once(&self, request: &Request) -> Result<Reply> {
        let sent = self.within(PATIENCE, request.to_http()?, request.limits).await;
        let (head, body) = sent.map_err(|cause| request.failed(cause))?.into_parts();
        let (method, url) = (request.method.clone(), request.url.clone());
        Ok(Reply { method, url, status: head.status, headers: head.headers, body })
    }

    async fn within(&self, patience: Duration, request: http::Request<Bytes>, limits: Limits) -> Sent {
        let sent = tokio::time::timeout(patience, self.0.send(request, limits)).await;
        sent.map_err(|_| format!("no reply within {}s", patience.as_secs()))?
    }
}

impl Request {
    pub(crate) fn get(url: &str) -> Result<Self> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = parsed.ok_or_else(|| Error::Unavailable(format!("{:?} is no http or https URL", clip(url))))?;
        let limits = Limits { max_bytes: USUAL_BYTES, insecure: false, own_identity: false };
        Ok(Request { method: Method::GET, url, headers: Vec::new(), body: Bytes::new(), limits })
    }

    pub(crate) fn post(url: &str, content_type: &str, body: impl Into<Bytes>) -> Result<Self> {
        let request = Request { method: Method::POST, body: body.into(), ..Request::get(url)? };
        Ok(request.header(CONTENT_TYPE, content_type))
    }

    pub(crate) fn form(url: &str, fields: &[(&str, &str)]) -> Result<Self> {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Request::post(url, "application/x-www-form-urlencoded", body)
    }

    pub(crate) fn header(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn to_http(&self) -> Result<http::Request<Bytes>> {
        let head = http::Request::builder().method(&self.method).uri(self.url.as_str());
        let head = self.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        let mut request = head.body(self.body.clone()).map_err(|error| self.failed(error))?;
        request.headers_mut().insert(USER_AGENT, http::HeaderValue::from_static("ephor"));
        Ok(request)
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        failure(&self.method, &self.url, cause)
    }
}

impl Reply {
    pub(crate) fn success(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(self.refusal()) }
    }

    /// Quotes only a registry's own list of errors: another body might be something that the requester may not read.
    pub(crate) fn refusal(&self) -> Error {
        let body = serde_json::from_slice(&self.body).unwrap_or(Value::Null);
        match list_at(&body, "/errors").first().filter(|error| error.get("code").is_some()) {
            Some(error) => self.failed(clip(&format!("{}: {}", text_at(error, "/code"), text_at(error, "/message")))),
            None => self.failed(format_args!("unexpected status code {}", self.status)),
        }
    }

    pub(crate) fn failed(&self, cause: impl std::fmt::Display) -> Error {
        failure(&self.method, &self.url, cause)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        read_json("the reply", &self.body).map_err(|error| self.failed(error))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn location(&self) -> Option<Url> {
        self.url.join(self.header(LOCATION.as_str())?).ok()
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER.as_str())?;
        text.parse().map(Duration::from_secs).ok().or_else(|| {
            let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
            Timestamp::now().duration_until(date).try_into().ok()
        })
    }
}

/// Leaves out the query, which for a blob store is a credential.
fn failure(method: &Method, url: &Url, cause: impl std::fmt::Display) -> Error {
    let place = clip(&url[Position::BeforeHost..Position::AfterPath]);
    Error::Unavailable(format!("{method} {}://{place}: {cause}", url.scheme()))
}
