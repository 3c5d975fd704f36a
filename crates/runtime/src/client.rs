//! The connection to the API server, rate-limited and counted.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderValue, Request};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::sync::Mutex;
use tower::service_fn;

use crate::metrics::Metric;
use crate::throttle::Throttle;

/// As `Accept`, this spares the API server writing a whole object, and us reading it.
pub const METADATA_ONLY: HeaderValue =
    HeaderValue::from_static("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json");

static QUERIES: LazyLock<Metric> = LazyLock::new(|| {
    let labels = &["operation", "client_type", "resource_kind", "resource_namespace"];
    Metric::counter("kyverno_client_queries_total", "Requests to the API server.", labels)
});

/// An empty path means `$KUBECONFIG` or the Pod's ServiceAccount.
pub async fn connect(kubeconfig: &Path) -> Result<Client, Box<dyn std::error::Error + Send + Sync>> {
    let mut config = if kubeconfig.as_os_str().is_empty() {
        Config::infer().await?
    } else {
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?
    };
    config.connect_timeout = Some(Duration::from_secs(5));
    // Callers retry on their own terms. The built-in retry may repeat a create, and waits for minutes.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

/// Whether a write was refused because its namespace is gone, or on its way out.
pub fn is_namespace_leaving(status: &kube::core::Status) -> bool {
    let details = status.details.as_ref();
    details.is_some_and(|details| {
        details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
            || (status.is_not_found() && details.kind == "namespaces")
    })
}

/// A client on the same connections, with a rate limit of its own.
pub(crate) fn throttled(client: &Client, throttle: Throttle) -> Client {
    // The lock is fair, so callers pass in the order in which they came.
    let (inner, throttle) = (client.clone(), Arc::new(Mutex::new(throttle)));
    let send = move |request: Request<Body>| {
        let (inner, throttle) = (inner.clone(), Arc::clone(&throttle));
        async move {
            throttle.lock().await.pass().await;
            let (resource, namespace) = subject(request.uri().path());
            QUERIES.add(&[operation(&request), "dynamic", resource, namespace], 1.0);
            inner.send(request).await
        }
    };
    Client::new(service_fn(send), client.default_namespace())
}

/// A client whose lists bring whole objects, and whose watches bring only their metadata.
pub fn watching_metadata(client: &Client) -> Client {
    let inner = client.clone();
    let send = move |mut request: Request<Body>| {
        if operation(&request) == "watch" {
            request.headers_mut().insert(ACCEPT, METADATA_ONLY);
        }
        let inner = inner.clone();
        async move { inner.send(request).await }
    };
    Client::new(service_fn(send), client.default_namespace())
}

fn operation(request: &Request<Body>) -> &'static str {
    request.extensions().get::<&str>().copied().unwrap_or("get")
}

/// The resource and the namespace that a path names.
fn subject(path: &str) -> (&str, &str) {
    let mut segments = path.split('/').skip(if path.starts_with("/api/") { 3 } else { 4 });
    match (segments.next(), segments.next(), segments.next()) {
        (Some("namespaces"), Some(namespace), Some(resource)) => (resource, namespace),
        (resource, ..) => (resource.unwrap_or_default(), ""),
    }
}
