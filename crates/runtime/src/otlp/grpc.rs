//! Unary gRPC calls whose replies matter only for their status.

use bytes::Bytes;
use h2::client::SendRequest;
use http::{HeaderMap, Request};
use percent_encoding::percent_decode;
use tokio::io::{AsyncRead, AsyncWrite};

use super::Failure;

pub(super) type Messages = Box<dyn Iterator<Item = Vec<u8>> + Send>;

/// Calls `method` with one message after the other, and stops at the first failure.
pub(super) async fn call_each(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    method: &str,
    messages: Messages,
) -> Result<(), Failure> {
    let (client, connection) = h2::client::handshake(stream).await?;
    let mut calls = std::pin::pin!(async {
        for message in messages {
            call(client.clone().ready().await?, method, &message).await?;
        }
        Ok::<_, Failure>(())
    });
    // The connection runs here and not in a task, so that giving up closes it.
    tokio::select! { outcome = &mut calls => return outcome, _ = connection => {} }
    calls.await
}

async fn call(mut client: SendRequest<Bytes>, method: &str, message: &[u8]) -> Result<(), Failure> {
    let request = Request::post(method).header("content-type", "application/grpc").header("te", "trailers").body(())?;
    let (reply, mut body) = client.send_request(request, false)?;
    let (uncompressed, length) = ([0], u32::try_from(message.len())?.to_be_bytes());
    body.send_data([&uncompressed[..], &length, message].concat().into(), true)?;
    let (head, mut reply) = reply.await?.into_parts();
    while let Some(data) = reply.data().await {
        reply.flow_control().release_capacity(data?.len())?;
    }
    // A refusal may have no trailers, and its status among the headers.
    status(&reply.trailers().await?.unwrap_or(head.headers))
}

fn status(fields: &HeaderMap) -> Result<(), Failure> {
    let field = |name| fields.get(name).map(|value| percent_decode(value.as_bytes()).decode_utf8_lossy());
    match field("grpc-status").as_deref() {
        Some("0") => Ok(()),
        Some(code) => Err(format!("gRPC status {code}: {}", field("grpc-message").unwrap_or_default()).into()),
        None => Err("the reply is not gRPC".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends `ab` and `c` to a server that answers with these trailers. Gives the bodies that arrived, and the outcome.
    async fn exchange(trailers: &'static [(&'static str, &'static str)]) -> (Vec<Bytes>, String) {
        let (near, far) = tokio::io::duplex(4096);
        let (seen, mut bodies) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut server = h2::server::handshake(far).await.unwrap();
            while let Some(Ok((request, mut respond))) = server.accept().await {
                let seen = seen.clone();
                tokio::spawn(async move {
                    seen.send(request.into_body().data().await.unwrap().unwrap()).unwrap();
                    let fields = trailers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
                    let mut reply = respond.send_response(http::Response::new(()), false).unwrap();
                    reply.send_trailers(fields.collect()).unwrap();
                });
            }
        });
        let messages = Box::new([b"ab".to_vec(), b"c".to_vec()].into_iter());
        let outcome = call_each(near, "http://collector/Export", messages).await;
        let bodies = std::iter::from_fn(|| bodies.try_recv().ok()).collect();
        (bodies, outcome.map_or_else(|error| error.to_string(), |()| "sent".into()))
    }

    #[tokio::test]
    async fn messages_are_framed_and_a_refusal_stops_the_rest() {
        let framed = [Bytes::from("\0\0\0\0\x02ab"), Bytes::from("\0\0\0\0\x01c")];
        assert_eq!(exchange(&[("grpc-status", "0")]).await, (framed.to_vec(), "sent".into()));
        let refusal = exchange(&[("grpc-status", "8"), ("grpc-message", "too%20much")]).await;
        assert_eq!(refusal, (framed[..1].to_vec(), "gRPC status 8: too much".into()));
        assert_eq!(exchange(&[("other", "")]).await.1, "the reply is not gRPC");
    }
}
