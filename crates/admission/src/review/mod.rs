//! Answering a review. It is parsed once, and nothing here waits unless a policy needs something from outside.

mod checks;
mod denial;
mod exemptions;
mod handover;
mod metrics;
mod reports;
mod routes;
mod stages;
mod verdict;

use std::sync::Arc;

use ephor_formats::api::api_version;
use ephor_json::{Arena, Deferred, Json};
use ephor_policy::{Request, Stage};
use ephor_runtime::discovery::Discovery;
use ephor_runtime::events::{Events, Fate};
use ephor_runtime::lookups::{Lookups, Writes};
use ephor_runtime::policies::Policies;
use ephor_runtime::server::{Call, Handler, Reply};
use ephor_runtime::settings::LiveSettings;
use ephor_runtime::{Namespaces, Process};
use http::StatusCode;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};

use self::handover::Handover;
use self::reports::Reports;
use self::routes::Routes;
use self::verdict::Verdict;
use crate::flags::Flags;
use crate::webhooks::{Endpoint, Family, Selection};

/// Reading this much takes about a millisecond, for which other connections should not wait.
const HEAVY_BODY: usize = 256 << 10;

pub(crate) struct Reviewer {
    process: Process,
    flags: Arc<Flags>,
    settings: LiveSettings,
    routes: Arc<Routes>,
    discovery: Discovery,
    pub(crate) lookups: Lookups,
    events: Events,
    reports: Reports,
    handover: Handover,
}

/// Why there is no verdict. The API server then applies the webhook's `failurePolicy`.
#[derive(Debug, thiserror::Error)]
enum Undecided {
    #[error("this replica has not yet read {0}")]
    NotLoaded(&'static str),
    #[error("failed to find out which policies exist: {0}")]
    Listing(String),
    #[error("failed to store an UpdateRequest: {0}")]
    Handover(String),
}

impl Reviewer {
    pub(crate) fn start(
        process: &Process,
        flags: &Arc<Flags>,
        policies: &Policies,
        settings: &LiveSettings,
        discovery: &Discovery,
    ) -> Self {
        Reviewer {
            process: process.clone(),
            flags: Arc::clone(flags),
            settings: settings.clone(),
            routes: Routes::start(process, flags, policies.clone()),
            lookups: Lookups::new(process, Namespaces::start(process), discovery.clone()),
            discovery: discovery.clone(),
            events: Events::start(process, settings.clone(), "kyverno-admission"),
            reports: Reports::start(process, flags),
            handover: Handover::start(process),
        }
    }

    async fn answer(&self, endpoint: Endpoint<'_>, call: &Call<'_>) -> Reply {
        let (arena, mut deferred) = (Arena::with_capacity(call.body.len().min(HEAVY_BODY) * 2), Deferred::default());
        let parsed = match call.body.len() {
            ..HEAVY_BODY => read(&arena, &call.body, &mut deferred),
            _ => block_in_place(|| read(&arena, &call.body, &mut deferred)),
        };
        let request = match parsed {
            Ok(request) => request,
            Err(cause) => return Reply::text(StatusCode::BAD_REQUEST, format!("malformed AdmissionReview: {cause}")),
        };
        let verdict = match endpoint {
            Endpoint::Check(check, _) => Box::pin(self.check(check, &request, call.deadline)).await,
            Endpoint::Policies(family, selection) => match self.judge(family, selection, request, call).await {
                Ok(verdict) => verdict,
                Err(undecided) => return Reply::text(StatusCode::SERVICE_UNAVAILABLE, undecided.to_string()),
            },
        };
        if self.flags.dump_payload {
            dump(call.path, &request, &verdict);
        }
        if let Some(patch) =
            verdict.patch.as_ref().filter(|_| self.flags.dump_patches && request.resource.plural != "secrets")
        {
            tracing::info!(
                kind = request.resource.kind,
                namespace = request.namespace,
                name = request.name,
                patch,
                "patch"
            );
        }
        metrics::reviewed(&request, endpoint.phase(), verdict.allows(), call.received.elapsed());
        verdict.reply(request.review.text_at(&["uid"]))
    }

    async fn judge(
        &self,
        family: &'static Family,
        selection: Selection<'_>,
        request: Request<'_>,
        call: &Call<'_>,
    ) -> Result<Verdict, Undecided> {
        let parent_kind = if request.subresource.is_empty() {
            None
        } else {
            Box::pin(self.parent_kind(&request, call.deadline)).await
        };
        let mut request = request;
        request.resource.kind = parent_kind.as_deref().unwrap_or(request.resource.kind);
        let own_namespace = &self.process.identity().namespace;
        if self.flags.protect_managed_resources && exemptions::is_protected(&request, own_namespace) {
            return Ok(Verdict::denial("A kyverno managed resource can only be modified by kyverno"));
        }
        if !self.settings.is_listed() {
            return Err(Undecided::NotLoaded("its ConfigMap"));
        }
        if exemptions::is_bookkeeping(&request, own_namespace)
            || exemptions::is_exempt(&request, &self.settings.current(), &self.lookups, call.deadline).await?
        {
            return Ok(Verdict::default());
        }
        let (policies, members) =
            self.routes.find(family, selection, call.path, request.namespace, call.deadline).await?;
        let mut inquiry =
            self.lookups.begin(if request.dry_run { Writes::DryRun } else { Writes::Real }, call.deadline);
        let mut selected = policies.candidates(&request);
        selected.retain(|active| members.include(active.policy()));
        let classic = family.kind.is_classic();
        if !classic && self.is_background_request(&request) {
            selected.retain(|active| !active.policy().skips_background_requests());
        }
        let ((mut verdict, responses), verified) = match family.stage {
            Stage::Mutate => Box::pin(stages::mutate(&mut inquiry, &selected, &request, classic)).await,
            _ => (stages::validate(&mut inquiry, &selected, &request, classic).await, Vec::new()),
        };
        stages::warn_of_expiry(&mut verdict, &responses, inquiry.answers().now());
        // A dry run leaves no trace but in metrics.
        if request.dry_run {
            return Ok(verdict);
        }
        let fate = match family.stage {
            _ if !verdict.allows() => Fate::Blocked,
            Stage::Mutate => Fate::Mutated,
            _ => Fate::Passed,
        };
        responses.iter().for_each(|response| self.events.judged(&request, response, fate));
        let fate = if verdict.allows() { Fate::Passed } else { Fate::Blocked };
        verified.iter().for_each(|response| self.events.judged(&request, response, fate));
        if verdict.allows() {
            // All that follows from an allowed request starts here. No policy is `selected` twice in one phase.
            // Classic rules of this sort have the validating webhooks, and see more than their triggers there.
            let mut concerned = if classic { policies.with_upkeep().collect() } else { selected };
            concerned.retain(|active| !active.policy().upkeep().is_empty() && members.include(active.policy()));
            let has_work = !concerned.is_empty() && (!classic || family.stage == Stage::Validate);
            // Without that account there is no background controller, and its work would only pile up.
            if has_work && !self.flags.background_service_account_name.is_empty() {
                let warning = Box::pin(self.hand_over(&mut inquiry, &concerned, &request, call.deadline)).await?;
                warning.into_iter().for_each(|warning| verdict.warn(warning));
            }
            self.reports.submit(&request, family.stage, &responses);
            // An ImageValidatingPolicy reports when it validates.
            if classic {
                self.reports.submit(&request, Stage::VerifyImages, &verified);
            }
        }
        Ok(verdict)
    }

    /// Filters name a subresource by its parent's kind. Without it the request is policed, which is the safe side.
    async fn parent_kind(&self, request: &Request<'_>, deadline: Instant) -> Option<String> {
        let (resource, now) = (request.resource, Instant::now());
        let api_version = api_version(resource.group, resource.version);
        let finding = self.discovery.by_plural(&api_version, resource.plural);
        Some(timeout_at(now + (deadline - now) / 4, finding).await.ok()?.ok()??.kind)
    }
}

impl Handler for Reviewer {
    async fn handle(&self, call: Call<'_>) -> Reply {
        let Some((endpoint, stem)) = Endpoint::of(call.path) else {
            return Reply::text(StatusCode::NOT_FOUND, "no webhook is served at this path");
        };
        let reply = self.answer(endpoint, &call).await;
        metrics::served(stem, reply.status, call.received.elapsed());
        reply
    }
}

fn read<'a>(arena: &'a Arena, body: &'a [u8], deferred: &'a mut Deferred) -> Result<Request<'a>, String> {
    let text = simdutf8::compat::from_utf8(body).map_err(|error| error.to_string())?;
    let review = Json::parse_deferring(arena, text, deferred).map_err(|error| error.to_string())?;
    let request =
        review.get("request").filter(|request| request.as_object().is_some()).ok_or("request must be an object")?;
    Request::from_review(arena, request).map_err(|error| error.to_string())
}

fn dump(path: &str, request: &Request<'_>, verdict: &Verdict) {
    let (arena, mut review) = (Arena::new(), request.review.as_object().unwrap_or_default());
    // Annotations can hold a copy of the data, so the objects go whole.
    if request.resource.plural == "secrets" {
        review = review.without(&arena, "object").without(&arena, "oldObject");
    }
    tracing::info!(path, allowed = verdict.allows(), request = %Json::Object(review), "review");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_review_is_refused_with_its_cause() {
        let deep = "[".repeat(100_000);
        for (body, cause) in [
            (&b""[..], "EOF"),
            (b"\xff", "utf-8"),
            (b"[]", "request must be an object"),
            (br#"{"request": null}"#, "request must be an object"),
            (br#"{"request": {"operation": "EAT"}}"#, "request.operation"),
            (
                br#"{"request": {"operation": "CREATE", "resource": {"resource": "pods"}, "object": 7}}"#,
                "request.object",
            ),
            (deep.as_bytes(), "nesting exceeds the limit"),
        ] {
            let error = read(&Arena::new(), body, &mut Deferred::default()).map(drop).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
