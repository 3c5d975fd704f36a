//! Calls to the API server on a policy's behalf. They are the only ones that carry the controller's token.

use ephor_json::Document;
use ephor_lookup::{Failure, Method};
use http::StatusCode;
use http::header::{CONTENT_TYPE, ETAG, HeaderValue, IF_NONE_MATCH};
use kube::Client;

use super::{Writes, failure, paths};
use crate::outbound::read_text;

#[derive(Clone)]
pub(super) struct ApiServer {
    pub(super) client: Client,
    pub(super) largest_reply: usize,
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) tag: Option<HeaderValue>,
    text: String,
}

impl ApiServer {
    /// Null if there is no such object.
    pub(super) async fn object(&self, path: &str) -> Result<Document, Failure> {
        let reply = self.get(path, None).await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(Document::default()) } else { reply.accepted() }
    }

    /// With the tag of an earlier reply, the status may be 304.
    pub(super) async fn get(&self, path: &str, tag: Option<HeaderValue>) -> Result<Reply, Failure> {
        let request = http::Request::get(path).extension("get");
        self.send(tag.into_iter().fold(request, |request, tag| request.header(IF_NONE_MATCH, tag)), "").await
    }

    pub(super) async fn post(&self, path: &str, body: &str) -> Result<Reply, Failure> {
        self.send(http::Request::post(path).header(CONTENT_TYPE, "application/json").extension("create"), body).await
    }

    /// A classic `apiCall`.
    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        body: &str,
        writes: Writes,
    ) -> Result<Document, Failure> {
        let reply = match method {
            Method::Get => self.get(&paths::written(path, Writes::Real), None).await?,
            Method::Post => self.post(&paths::written(path, writes), body).await?,
        };
        let status = reply.status;
        if status.is_success() {
            return reply.accepted();
        }
        tracing::debug!(path, error = reply.message(), "an API call was refused");
        Err(refusal(status, generic_message(status)))
    }

    async fn send(&self, request: http::request::Builder, body: &str) -> Result<Reply, Failure> {
        let request = request.body(Vec::from(body).into()).map_err(|error| failure(&error))?;
        let (head, body) = self.client.send(request).await.map_err(|error| failure(&error))?.into_parts();
        let text = read_text(body, self.largest_reply).await.map_err(|error| failure(&error))?;
        Ok(Reply { status: head.status, tag: head.headers.get(ETAG).cloned(), text })
    }
}

impl Reply {
    pub(super) fn accepted(self) -> Result<Document, Failure> {
        if !self.status.is_success() {
            return Err(refusal(self.status, self.message()));
        }
        Document::parse(&self.text).map_err(|error| Failure::Other(format!("the reply is not JSON: {error}")))
    }

    fn message(&self) -> String {
        match Document::parse(&self.text).unwrap_or_default().root().text_at(&["message"]) {
            "" => format!("the API server answered {}", self.status),
            message => message.to_owned(),
        }
    }
}

fn refusal(status: StatusCode, message: String) -> Failure {
    let is_denied = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status);
    if is_denied { Failure::Forbidden(message) } else { Failure::Other(message) }
}

/// Kyverno reads only the status of a raw call, and its users match on what client-go makes of that.
fn generic_message(status: StatusCode) -> String {
    let said = match status.as_u16() {
        400 => "rejected our request for an unknown reason",
        401 => "has asked for the client to provide credentials",
        403 => return "unknown".into(),
        404 => "could not find the requested resource",
        405 => "does not allow this method on the requested resource",
        409 => "reported a conflict",
        422 => "rejected our request due to an error in our request",
        429 => "has received too many requests and has asked us to try again later",
        503 => "is currently unable to handle the request",
        504 => "was unable to return a response in the time allotted, but may still be processing the request",
        500.. => return r#"an error on the server ("unknown") has prevented the request from succeeding"#.into(),
        code => &format!("responded with the status code {code} but did not return more information"),
    };
    format!("the server {said}")
}
