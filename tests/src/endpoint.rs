//! Blocking HTTP calls to the servers of a cluster, all of which are on loopback.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::header::{CONTENT_TYPE, WARNING};
use http::{Method, Request};
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());
    RUNTIME.as_ref().map_err(|error| anyhow!("failed to start a runtime: {error}"))
}

#[derive(Clone)]
pub(crate) struct Endpoint(pub(crate) Client);

/// What a server answered, whether it agreed or not.
#[derive(Debug)]
#[must_use = "a refusal is a reply too"]
pub struct Reply {
    pub status: u16,
    pub warnings: Vec<String>,
    pub body: String,
}

impl Endpoint {
    /// Like a kubelet's probe, it checks no certificate.
    pub(crate) fn new(scheme: &str, port: u16, token: Option<&str>) -> Result<Self> {
        let mut config = Config::new(format!("{scheme}://127.0.0.1:{port}").parse()?);
        config.accept_invalid_certs = true;
        config.default_retry = false;
        config.auth_info.token = token.map(Into::into);
        let _entered = runtime()?.enter();
        Ok(Self(Client::try_from(config)?))
    }

    pub(crate) fn get(&self, path: &str) -> Result<Reply> {
        self.send(Method::GET, path, "application/json", Vec::new())
    }

    pub(crate) fn send(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Reply> {
        self.send_with(method, path, &[(CONTENT_TYPE.as_str(), content_type)], body)
    }

    pub(crate) fn send_with(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Result<Reply> {
        let request = Request::builder().method(&method).uri(path);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.body(body.into())?;
        let exchange = async {
            let (head, body) = self.0.send(request).await?.into_parts();
            let warnings =
                head.headers.get_all(WARNING).iter().map(|text| String::from_utf8_lossy(text.as_bytes()).into());
            let body = String::from_utf8(body.collect_bytes().await?.into())?;
            anyhow::Ok(Reply { status: head.status.as_u16(), warnings: warnings.collect(), body })
        };
        let reply = runtime()?.block_on(async { tokio::time::timeout(TIMEOUT, exchange).await? });
        reply.with_context(|| format!("{method} {path} got no answer"))
    }
}

impl Reply {
    /// Fails unless the server agreed. Returns the body, which is null if it is not JSON.
    pub fn assert_accepted(self) -> Result<Value> {
        ensure!((200..300).contains(&self.status), "refused with {}: {}", self.status, self.message());
        Ok(serde_json::from_str(&self.body).unwrap_or_default())
    }

    /// Fails unless the server refused with a message that holds `reason`. Returns the message.
    pub fn assert_refused(self, reason: &str) -> Result<String> {
        ensure!(self.status >= 400, "accepted, and not refused with {reason:?}");
        let message = self.message();
        ensure!(message.contains(reason), "refused, but not with {reason:?}: {message}");
        Ok(message)
    }

    /// Fails unless the object broke `policy`, since a typo is refused too. Returns the message.
    pub fn assert_denied_by(self, policy: &str) -> Result<String> {
        self.assert_refused(&format!("Policy {policy} failed: "))
    }

    fn message(&self) -> String {
        let status: Value = serde_json::from_str(&self.body).unwrap_or_default();
        status.get("message").and_then(Value::as_str).unwrap_or(&self.body).into()
    }
}
