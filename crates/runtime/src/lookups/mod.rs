//! The lookup driver: runs the core, fetches what it stops for, and runs it again.
//!
//! A lookup that fails, comes too late or is one too many is answered with a failure, which the core turns into an
//! error of the rules that asked.

mod paths;

use std::sync::Arc;
use std::time::Duration;

use ephor_json::{Arena, Document};
use ephor_lookup::{Answer, Answers, Collection, Failure, Lookup};
use ephor_policy::{ActivePolicy, Needed, Outcome, Request, Response, Stage, evaluate};
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use kube::Client;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::paths::{ESCAPED, is_api_version};
use crate::discovery::{Discovery, Resource};
use crate::outbound::{Outbound, read_text};
use crate::{Causes, Namespaces, Process, metrics, namespaces};

const MOST_LOOKUPS: usize = 256;
/// About a millisecond. A policy on a Pod takes a few hundred.
const LIGHT_STEPS: u64 = 100_000;
/// Heavy evaluations that run at once. Each may take tens of MiB.
const MOST_HEAVY: usize = 2;
/// How long a request computes before it lets others have the thread.
const TURN: Duration = Duration::from_millis(1);
/// Light policies still run for this long after the deadline, so that one hanging lookup hides no other result.
const OVERTIME: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Lookups(Arc<Sources>);

struct Sources {
    client: Client,
    namespaces: Namespaces,
    discovery: Discovery,
    outbound: Outbound,
    timeout: Option<Duration>,
    largest_reply: usize,
    heavy_turns: Arc<Semaphore>,
}

/// Whether a policy's creates are real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Real,
    /// For a dry-run request or a scan.
    DryRun,
}

/// The lookups of one request, or of one object in a scan. Its policies share the answers.
pub struct Inquiry {
    lookups: Lookups,
    answers: Answers,
    writes: Writes,
    deadline: Instant,
    scratch: Arena,
    /// When this last let other tasks run.
    rested: Instant,
}

impl Lookups {
    pub fn new(process: &Process, namespaces: Namespaces, discovery: Discovery) -> Self {
        let flags = process.flags();
        let largest_reply = Some(flags.max_api_call_response_length).filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        Lookups(Arc::new(Sources {
            client: process.client().clone(),
            namespaces,
            discovery,
            outbound: Outbound::new(flags.http_blocklist.clone(), flags.http_allowlist.clone(), largest_reply),
            timeout: Some(flags.api_call_timeout).filter(|timeout| !timeout.is_zero()),
            largest_reply,
            heavy_turns: Arc::new(Semaphore::new(MOST_HEAVY)),
        }))
    }

    /// Lookups that are not answered by `deadline` fail.
    pub fn begin(&self, writes: Writes, deadline: Instant) -> Inquiry {
        let answers = Answers::new(jiff::Timestamp::now(), fastrand::u64(..));
        Inquiry { lookups: self.clone(), answers, writes, deadline, scratch: Arena::new(), rested: Instant::now() }
    }
}

impl Inquiry {
    /// Runs one stage of one policy to its end, and counts the results. It waits only for what no cache holds.
    ///
    /// A policy that is heavy on this object moves to a thread of its own. If the deadline leaves no time for that, its
    /// results are errors.
    pub async fn evaluate<'p>(
        &mut self,
        policy: &'p ActivePolicy,
        stage: Stage,
        request: &Request<'_>,
    ) -> Response<'p> {
        let mut started = Instant::now();
        if started > self.rested + TURN {
            tokio::task::yield_now().await;
            started = Instant::now();
            self.rested = started;
        }
        let light_steps = if started < self.deadline + OVERTIME { LIGHT_STEPS } else { 0 };
        let response = loop {
            let mut outcome = self.attempt(light_steps, policy, stage, request);
            if self.answers.ran_out_of_steps() {
                let turn = timeout_at(self.deadline, Arc::clone(&self.lookups.0.heavy_turns).acquire_owned()).await;
                if turn.is_ok() && Instant::now() < self.deadline {
                    outcome = block_in_place(|| self.attempt(u64::MAX, policy, stage, request));
                    self.scratch = Arena::new();
                } else if let Ok(response) = &mut outcome {
                    let errors = response.results.iter_mut().filter(|result| result.outcome == Outcome::Error);
                    errors.for_each(|result| result.message = "error: there was no time left to evaluate it".into());
                }
            }
            match outcome {
                Ok(response) => break response,
                Err(needed) => self.fetch(needed).await,
            }
        };
        metrics::evaluated(request, &response, started.elapsed());
        response
    }

    fn attempt<'p>(
        &mut self,
        steps: u64,
        policy: &'p ActivePolicy,
        stage: Stage,
        request: &Request<'_>,
    ) -> Result<Response<'p>, Needed> {
        self.scratch.reset();
        self.answers.limit_steps(steps);
        evaluate(policy, stage, request, &self.answers, &self.scratch)
    }

    async fn fetch(&mut self, Needed(lookup): Needed) {
        let sources = &self.lookups.0;
        if let Lookup::Namespace { name } = &*lookup
            && let Some(namespace) = sources.namespaces.0.get(name)
        {
            return self.answers.insert(*lookup, Ok(namespace));
        }
        let answer = if self.answers.iter().len() >= MOST_LOOKUPS {
            let failure = Failure::Other(format!("the limit of {MOST_LOOKUPS} lookups for one request is reached"));
            self.answers.close(failure.clone());
            Err(failure)
        } else {
            let due = sources.timeout.map_or(self.deadline, |timeout| self.deadline.min(Instant::now() + timeout));
            let late = || Err(Failure::Other("no answer came in time".into()));
            // Boxed, so that a request without lookups does not carry this future's size.
            let fetching = Box::pin(timeout_at(due, sources.fetch(&lookup, self.writes)));
            if Instant::now() < due { fetching.await.unwrap_or_else(|_| late()) } else { late() }
        };
        self.answers.insert(*lookup, answer);
    }

    /// What the results so far depend on.
    pub fn answers(&self) -> &Answers {
        &self.answers
    }
}

impl Sources {
    async fn fetch(&self, lookup: &Lookup, writes: Writes) -> Answer {
        let document = match lookup {
            Lookup::Namespace { name } => {
                let all =
                    Collection { api_version: "v1".into(), resource: "namespaces".into(), namespace: String::new() };
                namespaces::trimmed(self.get(paths::object(&all, name)?).await?.root())
            }
            Lookup::ConfigMap { namespace, name } => {
                let maps = Collection {
                    api_version: "v1".into(),
                    resource: "configmaps".into(),
                    namespace: namespace.clone(),
                };
                self.get(paths::object(&maps, name)?).await?
            }
            Lookup::Get { collection, name } => self.get(paths::object(collection, name)?).await?,
            Lookup::List { collection, labels } => {
                self.call(Method::GET, paths::list(collection, labels)?, "").await?.accepted()?
            }
            Lookup::Create { collection, body } => {
                self.call(Method::POST, paths::create(collection, body, writes)?, body).await?.accepted()?
            }
            Lookup::Resource { api_version, kind } => {
                let found = self.discovery.by_kind(api_version, kind).await.map_err(|error| failure(&error))?;
                let missing = || Failure::Other(format!("no matches for kind {kind:?} in version {api_version:?}"));
                let resource = found.ok_or_else(missing)?;
                encode(&json!({"resource": resource.plural, "namespaced": resource.namespaced}))?
            }
            Lookup::ResourceTypes { group, version, kind, subresource } => {
                let found = self.discovery.matching([group, version, kind, subresource].map(String::as_str)).await;
                let describe = |it: &Resource| json!({"group": it.group, "version": it.version, "resource": it.plural, "namespaced": it.namespaced});
                encode(&found.map_err(|error| failure(&error))?.iter().map(describe).collect())?
            }
            Lookup::Http(call) => {
                let (status, body) = self.outbound.send(call).await.map_err(|error| failure(&error))?;
                encode(&json!({"status": status.as_u16(), "body": body}))?
            }
            Lookup::Addresses { host } => {
                let found = tokio::net::lookup_host((host.as_str(), 0)).await.map_err(|error| failure(&error))?;
                encode(&found.map(|address| address.ip().to_string()).collect())?
            }
            // Entries are not built yet, so each is missing.
            Lookup::GlobalContext { .. } => Document::default(),
            Lookup::Schema { .. } => return Err(Failure::Other("reading schemas is not built yet".into())),
            Lookup::Api { .. } => return Err(Failure::Other("API calls are not built yet".into())),
            Lookup::Roles { .. } => return Err(Failure::Other("reading roles is not built yet".into())),
            Lookup::Image { .. } => return Err(Failure::Other("reading image registries is not built yet".into())),
        };
        Ok(Arc::new(document))
    }

    async fn get(&self, path: String) -> Result<Document, Failure> {
        let reply = self.call(Method::GET, path, "").await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(Document::default()) } else { reply.accepted() }
    }

    async fn call(&self, method: Method, path: String, body: &str) -> Result<ApiReply, Failure> {
        let request = http::Request::builder().method(&method).uri(path).header(CONTENT_TYPE, "application/json");
        let request = request.extension(if method == Method::POST { "create" } else { "get" });
        let request = request.body(Vec::from(body).into()).map_err(|error| failure(&error))?;
        let (head, body) = self.client.send(request).await.map_err(|error| failure(&error))?.into_parts();
        Ok(ApiReply {
            status: head.status,
            text: read_text(body, self.largest_reply).await.map_err(|error| failure(&error))?,
        })
    }
}

struct ApiReply {
    status: StatusCode,
    text: String,
}

impl ApiReply {
    fn accepted(self) -> Result<Document, Failure> {
        let parsed = Document::parse(&self.text);
        if self.status.is_success() {
            return parsed.map_err(|error| failure(&error));
        }
        let message = match parsed.unwrap_or_default().root().text_at(&["message"]) {
            "" => format!("the API server answered {}", self.status),
            message => message.to_owned(),
        };
        let refused = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&self.status);
        Err(if refused { Failure::Forbidden(message) } else { Failure::Other(message) })
    }
}

fn encode(value: &serde_json::Value) -> Result<Document, Failure> {
    Document::encode(value).map_err(|error| failure(&error))
}

fn failure(error: &(dyn std::error::Error + 'static)) -> Failure {
    Failure::Other(Causes(error).to_string())
}
