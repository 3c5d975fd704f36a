//! The cheapest webhook there can be, and so the limit for any policy engine. It finds the UID, and reads no further.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long)]
    port: u16,
    /// Where to write its certificate, once it listens
    #[arg(long)]
    certificate: PathBuf,
}

pub(crate) async fn serve(options: &Options) -> Result<()> {
    let own = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
    let config =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(vec![own.cert.der().clone()], own.signing_key.into())?;
    let tls = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await?;
    std::fs::write(&options.certificate, own.cert.pem())?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let handshake = tls.accept(stream);
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service_fn(allow)).await?)
        });
    }
}

async fn allow(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let body = request.into_body().collect().await?.to_bytes();
    let (_, rest) = str::from_utf8(&body)?.split_once(r#""uid":""#).context("the review has no UID")?;
    let uid = rest.split('"').next().unwrap_or_default();
    let reply = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    );
    Ok(Response::builder().header(CONTENT_TYPE, "application/json").body(reply.into())?)
}
