//! An API server for tests, which holds the Pods of one namespace. It lists them two to a page, and honours preconditions.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use ephor_json::Document;
use ephor_runtime::discovery::Resource;
use futures::future::BoxFuture;
use http::{Method, Request, Response, Uri};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub(crate) struct Server(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    pods: BTreeMap<String, Value>,
    revision: u64,
    deletes: usize,
}

pub(crate) fn pods() -> Arc<Resource> {
    let [group, version, kind, plural] = ["", "v1", "Pod", "pods"].map(String::from);
    Arc::new(Resource { group, version, kind, plural, namespaced: true, watchable: true })
}

impl Server {
    pub(crate) fn client(&self) -> Client {
        Client::new(self.clone(), "default")
    }

    /// Replaces any Pod of that name by one with a new UID.
    pub(crate) fn create(&self, name: &str, label: (&str, &str)) {
        let uid = format!("uid-{}", self.0.lock().revision);
        let metadata =
            json!({"name": name, "namespace": "shop", "uid": uid, "creationTimestamp": "2026-01-01T00:00:00Z"});
        self.0.lock().pods.insert(name.into(), json!({"metadata": metadata}));
        self.update(name, label);
    }

    pub(crate) fn update(&self, name: &str, (key, value): (&str, &str)) {
        let state = &mut *self.0.lock();
        state.revision += 1;
        let metadata = &mut state.pods.get_mut(name).unwrap()["metadata"];
        metadata["labels"] = json!({key: value});
        metadata["resourceVersion"] = state.revision.to_string().into();
    }

    pub(crate) fn get(&self, name: &str) -> Document {
        Document::encode(&self.0.lock().pods[name]).unwrap()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.lock().pods.keys().cloned().collect()
    }

    /// How many were asked for.
    pub(crate) fn deletes(&self) -> usize {
        self.0.lock().deletes
    }
}

impl State {
    fn list(&self, uri: &Uri) -> Value {
        let parameter = |prefix| uri.query()?.split('&').find_map(|pair| pair.strip_prefix(prefix));
        let (after, named) = (parameter("continue="), parameter("fieldSelector=metadata.name%3D"));
        let wanted = |name: &str| Some(name) > after && named.is_none_or(|named| named == name);
        let items: Vec<&Value> = self.pods.iter().filter(|(name, _)| wanted(name)).map(|it| it.1).take(2).collect();
        json!({"metadata": {"continue": items.get(1).map(|last| &last["metadata"]["name"])}, "items": items})
    }

    fn delete(&mut self, name: &str, options: &Value) -> u16 {
        self.deletes += 1;
        let Some(pod) = self.pods.get(name) else { return 404 };
        let mut preconditions = options["preconditions"].as_object().into_iter().flatten();
        if preconditions.any(|(field, expected)| pod["metadata"][field] != *expected) {
            return 409;
        }
        self.pods.remove(name);
        200
    }
}

impl tower::Service<Request<Body>> for Server {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (state, (head, body)) = (Arc::clone(&self.0), request.into_parts());
        Box::pin(async move {
            let options = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
            let (code, reply) = if head.method == Method::DELETE {
                let code = state.lock().delete(head.uri.path().rsplit('/').next().unwrap(), &options);
                (code, json!({"kind": "Status", "code": code}))
            } else {
                (200, state.lock().list(&head.uri))
            };
            Ok(Response::builder().status(code).body(reply.to_string().into_bytes().into()).unwrap())
        })
    }
}
