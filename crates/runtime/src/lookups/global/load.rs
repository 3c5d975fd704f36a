//! Keeps one entry's value current: from a watch, or from a call that is repeated.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_api::classic::{self as api, GlobalContextEntrySpec, KubernetesResource, RepeatedApiCall};
use ephor_formats::api::api_version;
use ephor_jmespath::{Env, Query};
use ephor_json::{Arena, Document};
use ephor_lookup::{Answers, Failure, HttpCall, Method};
use futures::StreamExt;
use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Outcome, Seat, Views};
use crate::discovery::Discovery;
use crate::lookups::sources::Remote;
use crate::lookups::{Writes, failure};
use crate::policies::digest;
use crate::watch::Change;
use crate::{Causes, flags, mirror, namespaces};

/// Of the watched objects, as JSON.
const MOST_BYTES: usize = 32 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// However rarely an entry is refreshed, a failed one is tried again after this.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// Changes within this time make one new value.
const BURST: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct Loader {
    pub(super) remote: Arc<Remote>,
    pub(super) discovery: Discovery,
    pub(super) seats: Arc<Semaphore>,
    pub(super) news: watch::Sender<()>,
}

struct Load {
    loader: Loader,
    name: String,
    projections: Vec<(String, Result<Query, String>)>,
    outcome: watch::Sender<Option<Outcome>>,
}

impl Loader {
    pub(super) async fn run(
        self,
        name: String,
        spec: Result<GlobalContextEntrySpec, String>,
        seat: Seat,
        outcome: watch::Sender<Option<Outcome>>,
    ) {
        let parse = |view: &api::Projection| {
            (view.name.clone(), Query::parse(&view.jmes_path).map_err(|error| error.to_string()))
        };
        let projections = spec.iter().flat_map(|spec| &spec.projections).map(parse).collect();
        let load = Load { loader: self, name, projections, outcome };
        if !seat.initialized() && load.loader.seats.available_permits() == 0 {
            load.publish(Outcome::Unavailable("the limit that --maxGlobalContextEntries sets is reached".into()));
        }
        seat.get_or_try_init(|| Arc::clone(&load.loader.seats).acquire_owned()).await.ok();
        let cause = match spec.map(|spec| (spec.kubernetes_resource, spec.api_call)) {
            Ok((Some(resource), None)) => match load.watch(&resource).await {},
            Ok((None, Some(call))) => match flags::period(&call.refresh_interval.0) {
                Ok(interval) => match load.poll(&call, interval.max(SHORTEST_PAUSE)).await {},
                Err(cause) => format!("spec.apiCall.refreshInterval: {cause}"),
            },
            Ok(_) => "spec: it must have exactly one of kubernetesResource and apiCall".into(),
            Err(cause) => cause,
        };
        load.publish(Outcome::Unavailable(cause));
    }
}

impl Load {
    async fn watch(&self, resource: &KubernetesResource) -> Infallible {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let Err(cause) = self.follow(resource).await;
            if self.is_loaded() {
                pause = SHORTEST_PAUSE;
            }
            self.publish(Outcome::Unavailable(cause));
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// The last value stays while the API server is away, but not once it refuses the watch.
    async fn follow(&self, wanted: &KubernetesResource) -> Result<Infallible, String> {
        let api_version = &api_version(&wanted.group, &wanted.version);
        let found = self.loader.discovery.by_plural(api_version, &wanted.resource).await;
        let found = found.map_err(|error| Causes(&error).to_string())?.filter(|resource| resource.watchable);
        let resource = found.ok_or_else(|| format!("{api_version} has no resource {:?} to watch", wanted.resource))?;
        if !wanted.namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(format!("invalid namespace {:?}", wanted.namespace));
        }
        let mut changes = resource.source().within(&wanted.namespace).watch(&self.loader.remote.api_server.client);
        let (mut objects, mut bytes) = (BTreeMap::<String, String>::new(), 0);
        let (mut is_listed, mut is_stale, mut due) = (false, false, Instant::now());
        loop {
            let change = tokio::select! {
                Some(change) = changes.next() => change,
                () = sleep_until(due), if is_listed && is_stale => {
                    let started = Instant::now();
                    block_in_place(|| {
                        let text = format!("[{}]", objects.values().map(String::as_str).collect::<Vec<_>>().join(","));
                        Document::parse(&text).map(|list| self.loaded(list, None)).map_err(|error| error.to_string())
                    })?;
                    // A large list that changes often takes a twentieth of a core at most.
                    (is_stale, due) = (false, Instant::now() + BURST.max(started.elapsed() * 20));
                    continue;
                }
                else => return Err("the watch has ended".into()),
            };
            let replaced = match change {
                Change::Listing => {
                    (objects, bytes, is_listed) = (BTreeMap::new(), 0, false);
                    None
                }
                Change::Applied(object) => {
                    let text = namespaces::trimmed(object.root()).root().to_string();
                    bytes += text.len();
                    objects.insert(mirror::key(object.root()), text)
                }
                Change::Deleted(object) => objects.remove(&mirror::key(object.root())),
                Change::Listed => {
                    is_listed = true;
                    None
                }
                Change::Failed { code, message } if matches!(code, 403 | 404) || !self.is_loaded() => {
                    return Err(message);
                }
                Change::Failed { .. } => continue,
            };
            bytes -= replaced.map_or(0, |text| text.len());
            if bytes > MOST_BYTES {
                return Err(format!("the objects exceed the limit of {MOST_BYTES} bytes; name a namespace"));
            }
            is_stale = true;
        }
    }

    async fn poll(&self, repeated: &RepeatedApiCall, interval: Duration) -> Infallible {
        let (mut failures, mut last) = (0_u32, None);
        loop {
            let pause = match self.loader.remote.in_time(self.call(&repeated.call)).await {
                Ok(reply) => {
                    // A list's own resourceVersion moves whenever anything in the cluster does.
                    let content = digest(reply.root().get("items").unwrap_or(reply.root()));
                    last = last.filter(|(known, _)| *known == content).or_else(|| Some((content, Timestamp::now())));
                    block_in_place(|| self.loaded(reply, last.map(|(_, fetched)| fetched)));
                    failures = 0;
                    interval
                }
                Err(cause) => {
                    failures = failures.saturating_add(1);
                    if failures as usize >= repeated.retry_limit.0 || !self.is_loaded() {
                        self.publish(Outcome::CallFailed(cause.to_string()));
                    }
                    SHORTEST_PAUSE.saturating_mul(2_u32.saturating_pow(failures - 1)).min(LONGEST_PAUSE).min(interval)
                }
            };
            sleep(pause).await;
        }
    }

    async fn call(&self, call: &api::ApiCall) -> Result<Document, Failure> {
        let Remote { api_server, outbound, .. } = &*self.loader.remote;
        let (method, verb) =
            if call.method == api::Method::Post { (Method::Post, "POST") } else { (Method::Get, "GET") };
        let data: serde_json::Value = call.data.iter().map(|field| (field.key.clone(), field.value.clone())).collect();
        let body = (method == Method::Post).then(|| data.to_string());
        let Some(service) = call.service.as_ref().filter(|_| call.url_path.is_empty()) else {
            let path = &call.url_path;
            let reply = api_server.call(method, path, &body.unwrap_or_default(), Writes::Real).await;
            return reply
                .map_err(|cause| Failure::Other(format!("failed to {verb} resource with raw url: {path}: {cause}")));
        };
        let headers = service.headers.iter().map(|header| (header.key.clone(), header.value.clone())).collect();
        let ca_bundle = Some(service.ca_bundle.clone()).filter(|bundle| !bundle.is_empty());
        let call = HttpCall { method, url: service.url.clone(), headers, body, ca_bundle };
        match outbound.send(&self.loader.remote.identified(call).await).await.map_err(|error| failure(&error))? {
            (status, text) if status.is_success() => {
                Document::parse(&text).map_err(|error| Failure::Other(format!("the reply is not JSON: {error}")))
            }
            // The body is left out, since this text goes to the status and to events.
            (status, _) => Err(Failure::Other(format!("HTTP {status}"))),
        }
    }

    fn loaded(&self, whole: Document, fetched: Option<Timestamp>) {
        let mut answers = Answers::new(Timestamp::now(), fastrand::u64(..));
        answers.close(Failure::NoSource);
        let project = |(name, query): &(String, Result<Query, String>)| {
            let arena = Arena::new();
            let view = query.as_ref().map_err(String::clone).and_then(|query| {
                let found = query.evaluate(&Env::new(&arena, &answers), &whole.root());
                found.map(|view| Arc::new(Document::from(view))).map_err(|error| error.to_string())
            });
            (name.clone(), view.map_err(|cause| Failure::Other(format!("failed to apply projection {name}: {cause}"))))
        };
        let mut views = Views { by_projection: self.projections.iter().map(project).collect(), fetched };
        views.by_projection.insert(String::new(), Ok(Arc::new(whole)));
        self.publish(Outcome::Loaded(Arc::new(views)));
    }

    fn is_loaded(&self) -> bool {
        matches!(*self.outcome.borrow(), Some(Outcome::Loaded(_)))
    }

    fn publish(&self, outcome: Outcome) {
        let problem = outcome.problem();
        let before = self.outcome.send_replace(Some(outcome)).as_ref().and_then(Outcome::problem);
        if problem.is_some() && problem != before {
            tracing::warn!(entry = self.name, error = problem, "failed to load global context");
        }
        self.loader.news.send_replace(());
    }
}
