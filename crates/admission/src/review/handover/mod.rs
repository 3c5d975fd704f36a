//! UpdateRequests: the work that a request leaves for the background controller. They are stored before the reply.

mod work;

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use ephor_json::{Arena, Json};
use ephor_policy::{
    ActivePolicy, Focus, Operation, Origin, Outcome, Request, Response, SkipReason, Upkeep, rerun_token,
};
use ephor_runtime::background::{self, Bulletin, CLONE_SOURCE, POLICY_NAME};
use ephor_runtime::lookups::{HeldRoles, Inquiry};
use ephor_runtime::metrics::Metric;
use ephor_runtime::{Causes, Mirror, Process};
use futures::future::try_join_all;
use kube::api::{Patch, PatchParams};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use self::work::{Errand, Work};
use super::{Reviewer, Undecided};

/// There is one for each trigger at most, so only triggers that come and go while nothing works can reach this.
const HEADROOM: usize = 100;

static DROPPED: LazyLock<Metric> =
    LazyLock::new(|| Metric::counter("ephor_update_requests_dropped_total", "UpdateRequests that were not made.", &[]));

pub(super) struct Handover {
    bulletin: Mirror<Bulletin>,
    /// Watched from the first one on.
    waiting: OnceLock<Mirror<()>>,
}

impl Handover {
    pub(super) fn start(process: &Process) -> Self {
        Handover { bulletin: Bulletin::follow(process), waiting: OnceLock::new() }
    }
}

impl Reviewer {
    pub(crate) fn bulletin(&self) -> Mirror<Bulletin> {
        self.handover.bulletin.clone()
    }

    pub(super) fn is_background_request(&self, request: &Request<'_>) -> bool {
        let account = &self.flags.background_service_account_name;
        !account.is_empty() && request.review.text_at(&["userInfo", "username"]) == account
    }

    /// Gives a warning for the requester if work had to be dropped.
    pub(super) async fn hand_over(
        &self,
        inquiry: &mut Inquiry,
        policies: &[&ActivePolicy],
        request: &Request<'_>,
        deadline: Instant,
    ) -> Result<Option<&'static str>, Undecided> {
        let name = background::type_name(request.resource.group, request.resource.kind);
        let is_watched = self.handover.bulletin.read(|all| all.values().any(|it| it.watched.contains(&name)));
        let is_own = self.is_background_request(request);
        let (mut work, mut notice) = (Vec::new(), None);
        for active in policies {
            for upkeep in active.policy().upkeep() {
                // A policy whose target is its trigger has just changed that in the request itself.
                let is_deaf = is_own && upkeep.skip_background_requests
                    || match request.operation {
                        Operation::Delete => !upkeep.nature.on_delete,
                        _ => upkeep.nature.targets_its_triggers,
                    };
                let is_triggered = !is_deaf && triggers(inquiry, active, upkeep, request).await;
                work.extend(is_triggered.then_some(Work { active, upkeep, errand: Errand::Run }));
                if dismisses(inquiry, active, upkeep, request).await {
                    work.push(Work { active, upkeep, errand: Errand::Dismiss });
                }
                let may_need_notice = !is_watched && !is_own && notice.is_none() && request.subresource.is_empty();
                if may_need_notice && needs_notice(inquiry, active, upkeep, request, is_triggered).await {
                    notice = Some(Work { active, upkeep, errand: Errand::Notice });
                }
            }
        }
        work.extend(notice);
        if work.is_empty() {
            return Ok(None);
        }
        let storing = timeout_at(deadline, self.store(work, request));
        storing.await.unwrap_or_else(|_| Err("no answer came in time".into())).map_err(Undecided::Handover)
    }

    async fn store(&self, mut work: Vec<Work<'_>>, request: &Request<'_>) -> Result<Option<&'static str>, String> {
        let source = background::update_requests(&self.process);
        let watch = || Mirror::start_late(&self.process, &source.clone().metadata_only(), |_, _| ());
        let waiting = self.handover.waiting.get_or_init(watch).read(BTreeMap::len);
        let (threshold, offered) = (self.settings.current().update_request_threshold(), work.len());
        work.retain(|it| waiting < threshold.saturating_mul(if it.is_unique(request) { 1 } else { HEADROOM }));
        DROPPED.add(&[], (offered - work.len()) as f64);

        let mut held = HeldRoles::default();
        if work.iter().any(Work::needs_roles) {
            let user = request.review.get("userInfo").unwrap_or_default();
            let groups = user.get("groups").and_then(Json::as_array).unwrap_or_default();
            let groups: Vec<&str> = groups.iter().filter_map(|group| group.as_str()).collect();
            held = self.lookups.roles(user.text_at(&["username"]), &groups).await;
        }
        let (api, options) = (&source.api(self.process.client()), &PatchParams::apply("kyverno").force());
        let bodies: Vec<_> = work.iter().map(|it| (it.name(request), it.update_request(request, &held))).collect();
        let write = |(name, body): (String, Value)| async move { api.patch(&name, options, &Patch::Apply(body)).await };
        try_join_all(bodies.into_iter().map(write)).await.map_err(|error| Causes(&error).to_string())?;
        let warning = "too many UpdateRequests are waiting (updateRequestThreshold), so a generate or mutate-existing \
                       rule will not run for this request";
        Ok((work.len() < offered).then_some(warning))
    }
}

/// An exception or an error counts, since the background controller reports those.
async fn triggers(inquiry: &mut Inquiry, active: &ActivePolicy, upkeep: &Upkeep, request: &Request<'_>) -> bool {
    let is_classic = active.policy().kind().is_classic();
    probe(inquiry, active, upkeep, request).await.results.iter().any(|result| match result.outcome {
        // A condition that breaks is false, unless a lookup is to blame.
        Outcome::Error if !is_classic => inquiry.answers().iter().any(|(_, answer)| answer.is_err()),
        outcome => outcome != Outcome::Skip(SkipReason::Conditions),
    })
}

/// Only `match` and `exclude` count. Preconditions are written for an object, which a deletion lacks.
async fn dismisses(inquiry: &mut Inquiry, active: &ActivePolicy, upkeep: &Upkeep, request: &Request<'_>) -> bool {
    request.operation == Operation::Delete
        && upkeep.minds_who_deletes()
        && !probe(inquiry, active, upkeep, request).await.results.is_empty()
}

/// Runs a rule up to its action.
async fn probe<'p>(
    inquiry: &mut Inquiry,
    active: &'p ActivePolicy,
    upkeep: &Upkeep,
    request: &Request<'_>,
) -> Response<'p> {
    let rule = active.policy().kind().is_classic().then_some(upkeep.rule.as_str());
    let focus = Focus { rule, triggers_only: true, itself: false };
    inquiry.evaluate(active, upkeep.stage, &Request { focus, ..*request }).await
}

/// Whether a watch on the object would have given the background controller something to do for this rule.
async fn needs_notice(
    inquiry: &mut Inquiry,
    active: &ActivePolicy,
    upkeep: &Upkeep,
    request: &Request<'_>,
    is_triggered: bool,
) -> bool {
    let (policy, nature, old) = (active.policy(), &upkeep.nature, request.old_object);
    let was_trigger = !old.is_null() && policy.may_trigger(upkeep, request.resource);
    if was_trigger && !["", rerun_token(old)].contains(&rerun_token(request.object)) {
        return true;
    } else if !upkeep.synchronize {
        return false;
    }
    let label = |key| old.at(&["metadata", "labels", key]);
    let name = request.subject().text_at(&["metadata", "name"]);
    if nature.may_generate(request.resource)
        && (label(POLICY_NAME) == Some(Json::Str(&policy.identity().name))
            || label(CLONE_SOURCE).is_some() && label(POLICY_NAME).is_none()
            || nature.may_copy(request.namespace, name))
    {
        return true;
    }
    if !was_trigger || is_triggered {
        return false;
    }
    let arena = Arena::new();
    let earlier = [Operation::Create, Operation::Update]
        .map(|operation| Request::simulate(&arena, old, request.resource.plural, operation, Origin::Background));
    let mut had_matched = nature.filters_requesters || nature.reads_requester || nature.reads_old_object;
    for request in &earlier {
        had_matched = had_matched || triggers(inquiry, active, upkeep, request).await;
    }
    had_matched
}
