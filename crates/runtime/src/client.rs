//! The connection to the API server, rate-limited and counted.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use http::{Request, Response};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::sync::Mutex;

use crate::metrics::Metric;
use crate::throttle::Throttle;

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
    let service = Throttled { client: client.clone(), throttle: Arc::new(Mutex::new(throttle)) };
    Client::new(service, client.default_namespace())
}

struct Throttled {
    client: Client,
    /// The lock is fair, so callers pass in the order in which they came.
    throttle: Arc<Mutex<Throttle>>,
}

impl tower_service::Service<Request<Body>> for Throttled {
    type Response = Response<Body>;
    type Error = kube::Error;
    type Future = BoxFuture<'static, kube::Result<Response<Body>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<kube::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (client, throttle) = (self.client.clone(), Arc::clone(&self.throttle));
        Box::pin(async move {
            throttle.lock().await.pass().await;
            let (resource, namespace) = subject(request.uri().path());
            let operation = request.extensions().get::<&str>().copied().unwrap_or("get");
            QUERIES.add(&[operation, "dynamic", resource, namespace], 1.0);
            client.send(request).await
        })
    }
}

/// The resource and the namespace that a path names.
fn subject(path: &str) -> (&str, &str) {
    let mut segments = path.split('/').skip(if path.starts_with("/api/") { 3 } else { 4 });
    match (segments.next(), segments.next(), segments.next()) {
        (Some("namespaces"), Some(namespace), Some(resource)) => (resource, namespace),
        (resource, ..) => (resource.unwrap_or_default(), ""),
    }
}
