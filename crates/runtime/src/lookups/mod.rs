//! The lookup driver: runs the core, fetches what it stops for, and runs it again.
//!
//! A lookup that fails, comes too late or is one too many is answered with a failure, which the core turns into an
//! error of the rules that asked.

mod api_server;
mod direct;
mod global;
mod heavy;
mod paths;
mod registries;
mod roles;
mod schemas;
mod sources;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_json::Arena;
use ephor_lookup::{Answers, Failure, Lookup, Method};
use ephor_policy::{ActivePolicy, Needed, Outcome, Request, Response, Stage, evaluate};
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use self::direct::{ClusterSource, NetworkSource};
pub(crate) use self::paths::{ESCAPED, is_api_version};
pub(crate) use self::registries::RegistryFlags;
pub use self::registries::RegistrySource;
pub use self::roles::HeldRoles;
use self::sources::Sources;
use crate::discovery::Discovery;
use crate::otlp::traces;
use crate::settings::{LiveSettings, Settings};
use crate::{Causes, Namespaces, Process, metrics, redact};

/// Less than half a millisecond. A policy on a Pod takes a few hundred.
const LIGHT_STEPS: u64 = 25_000;
/// How long a request computes before it lets others have the thread.
const TURN: Duration = Duration::from_millis(1);
/// Light policies still run for this long after the deadline, so that one hanging lookup hides no other result.
const OVERTIME: Duration = Duration::from_millis(100);
/// Policies that are prefetched and counted together. They fit the processor's second-level cache.
const BATCH: usize = 32;

#[derive(Clone)]
pub struct Lookups(Arc<Sources>);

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
    settings: Arc<Settings>,
    answers: Answers,
    writes: Writes,
    /// Calls to services carry the token. A tenant could collect it, so those of a namespaced policy do not.
    sends_token: bool,
    deadline: Instant,
    overtime_ends: Instant,
    scratch: Arena,
    /// When this is to let other tasks run again.
    next_rest: Instant,
}

impl Lookups {
    pub fn new(process: &Process, namespaces: Namespaces, discovery: Discovery) -> Self {
        Lookups(Arc::new(Sources::start(process, namespaces, discovery)))
    }

    /// The roles that bindings give to a requester. The first call waits for the bindings to be listed.
    pub async fn roles(&self, username: &str, groups: &[&str]) -> HeldRoles {
        self.0.roles.held_by(username, groups).await
    }

    /// Writes the status and the events of GlobalContextEntries. It is for one replica of one controller.
    pub async fn keep_global_status(&self, process: &Process, settings: LiveSettings) -> Infallible {
        self.0.global.keep_status(process, settings).await
    }

    /// Lookups that are not answered by `deadline` fail.
    pub fn begin(&self, writes: Writes, deadline: Instant) -> Inquiry {
        let answers = Answers::new(jiff::Timestamp::now(), fastrand::u64(..));
        let (lookups, settings) = (self.clone(), self.0.settings.current());
        Inquiry {
            lookups,
            settings,
            answers,
            writes,
            sends_token: false,
            deadline,
            overtime_ends: deadline + OVERTIME,
            scratch: Arena::with_capacity(4 << 10),
            next_rest: Instant::now() + TURN,
        }
    }
}

impl Inquiry {
    /// Runs one stage of one policy to its end, and counts the results. It waits only for what no cache holds.
    ///
    /// A policy that is heavy on this object moves to a thread of its own. If it gets no turn for that, its results are
    /// errors.
    pub async fn evaluate<'p>(
        &mut self,
        policy: &'p ActivePolicy,
        stage: Stage,
        request: &Request<'_>,
    ) -> Response<'p> {
        let settings = Arc::clone(&self.settings);
        let request = &Request { settings: settings.context(), ..*request };
        let (response, time) = self.timed(policy, stage, request, &mut Instant::now()).await;
        metrics::evaluated(request, stage, std::slice::from_ref(&response), &[time]);
        response
    }

    /// As [`Inquiry::evaluate`], for policies that all see the same request. There is one response for each.
    pub async fn evaluate_each<'p>(
        &mut self,
        policies: &[&'p ActivePolicy],
        stage: Stage,
        request: &Request<'_>,
    ) -> Vec<Response<'p>> {
        let settings = Arc::clone(&self.settings);
        let request = &Request { settings: settings.context(), ..*request };
        let mut responses = Vec::with_capacity(policies.len());
        for batch in policies.chunks(BATCH) {
            batch.iter().for_each(|active| active.policy().prefetch(stage, request));
            let (earlier, mut times, mut clock) = (responses.len(), [Duration::ZERO; BATCH], Instant::now());
            for (policy, time) in batch.iter().zip(&mut times) {
                let response;
                (response, *time) = self.timed(policy, stage, request, &mut clock).await;
                responses.push(response);
            }
            metrics::evaluated(request, stage, responses.split_at(earlier).1, &times);
        }
        responses
    }

    /// `clock` is the time now, before and after, so that a row of policies reads it once for each.
    async fn timed<'p>(
        &mut self,
        policy: &'p ActivePolicy,
        stage: Stage,
        request: &Request<'_>,
        clock: &mut Instant,
    ) -> (Response<'p>, Duration) {
        if *clock > self.next_rest {
            tokio::task::yield_now().await;
            *clock = Instant::now();
            self.next_rest = *clock + TURN;
        }
        let sends_token = !policy.policy().kind().is_namespaced();
        if std::mem::replace(&mut self.sends_token, sends_token) != sends_token {
            self.answers.forget_replies_of_services();
        }
        let light_steps = if *clock < self.overtime_ends { LIGHT_STEPS } else { 0 };
        let span = traces::policy(policy.policy(), request);
        let response = match self.attempt(light_steps, policy, stage, request) {
            Ok(response) if !self.answers.ran_out_of_steps() => self.masked(response),
            first => Box::pin(self.persist(first, light_steps, policy, stage, request).instrument(span.clone())).await,
        };
        traces::conclude(&span, &response);
        let started = std::mem::replace(clock, Instant::now());
        (response, *clock - started)
    }

    /// Goes on from a first attempt that has stopped for a lookup, or has run out of light steps.
    async fn persist<'p>(
        &mut self,
        mut outcome: Result<Response<'p>, Needed>,
        light_steps: u64,
        policy: &'p ActivePolicy,
        stage: Stage,
        request: &Request<'_>,
    ) -> Response<'p> {
        let writes = if policy.policy().withholds(stage) { Writes::DryRun } else { self.writes };
        let mut rehearsed = Vec::new();
        let response = loop {
            if self.answers.ran_out_of_steps() {
                let turn = self.lookups.0.heavy.turn(self.deadline).await;
                if let Err(cause) = turn {
                    let results = outcome.iter_mut().flat_map(|response| &mut response.results);
                    let errors = results.filter(|result| result.outcome == Outcome::Error);
                    errors.for_each(|result| result.message = format!("error: {cause}").into());
                } else {
                    outcome = block_in_place(|| self.attempt(u64::MAX, policy, stage, request));
                    self.scratch = Arena::new();
                }
            }
            match outcome {
                Ok(response) => break response,
                Err(needed) => {
                    let is_write =
                        matches!(*needed.0, Lookup::Create { .. } | Lookup::Api { method: Method::Post, .. });
                    rehearsed.extend((is_write && writes != self.writes).then(|| needed.0.clone()));
                    self.fetch(needed, writes).await;
                }
            }
            outcome = self.attempt(light_steps, policy, stage, request);
        };
        let response = self.masked(response);
        // The same write by a policy that is no dry run has yet to be made.
        rehearsed.iter().for_each(|write| self.answers.forget(write));
        response
    }

    fn masked<'p>(&self, mut response: Response<'p>) -> Response<'p> {
        redact::mask_secrets_read(&self.answers, &mut response);
        response
    }

    /// Runs `decide` again and again, each time with the answer to what it last needed.
    pub async fn settle<T>(&mut self, mut decide: impl FnMut(&Answers) -> Result<T, Needed>) -> T {
        loop {
            match decide(&self.answers) {
                Ok(decision) => return decision,
                Err(needed) => self.fetch(needed, self.writes).await,
            }
        }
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

    async fn fetch(&mut self, Needed(lookup): Needed, writes: Writes) {
        let sources = &self.lookups.0;
        if let Some(known) = sources.at_hand(&lookup) {
            return self.answers.insert(*lookup, Ok(known));
        }
        if !self.answers.admit_lookup() {
            return;
        }
        let _span = traces::lookup(&lookup);
        // One that hangs must leave time for the lookups of other policies.
        let deadline = self.deadline - self.deadline.saturating_duration_since(Instant::now()) / 4;
        let answer = if Instant::now() < self.deadline {
            let (own, question, sends_token) = (Arc::clone(sources), lookup.clone(), self.sends_token);
            // Reading a reply or checking a signature takes long, and must not take the thread that answers reviews.
            let fetching = async move { own.fetch(&question, writes, sends_token).await };
            let task = AbortOnDropHandle::new(sources.worker.spawn(fetching.in_current_span()));
            let ended = timeout_at(deadline, task).await;
            ended.map_or_else(|_| Err(late()), |ended| ended.unwrap_or_else(|error| Err(failure(&error))))
        } else {
            Err(late())
        };
        self.answers.insert(*lookup, answer);
    }

    /// What the results so far depend on.
    pub fn answers(&self) -> &Answers {
        &self.answers
    }
}

fn late() -> Failure {
    Failure::Other("no answer came in time".into())
}

fn failure(error: &(dyn std::error::Error + 'static)) -> Failure {
    Failure::Other(Causes(error).to_string())
}
