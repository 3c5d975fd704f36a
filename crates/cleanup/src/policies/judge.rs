//! Whether a policy wants one object deleted.

use std::time::Duration;

use ephor_json::{Arena, Json};
use ephor_policy::{Operation, Origin, Outcome, PolicySet, Request, Stage};
use ephor_runtime::discovery::Resource;
use ephor_runtime::lookups::{Inquiry, Writes};
use ephor_runtime::without_secret_data;
use tokio::time::Instant;

use super::sweep::{Judge, Mode};
use crate::Shared;

/// Objects that are judged within this time share the answers to their lookups, while those are few.
const SHARED_FOR: Duration = Duration::from_secs(5);
const MOST_SHARED: usize = 16;
const DEADLINE: Duration = Duration::from_secs(60);

pub(super) struct PolicyJudge<'a> {
    shared: &'a Shared,
    /// One policy, with its exceptions.
    policies: &'a PolicySet,
    writes: Writes,
    inquiry: Option<(Inquiry, Instant)>,
}

impl<'a> PolicyJudge<'a> {
    pub(super) fn new(shared: &'a Shared, policies: &'a PolicySet, mode: Mode) -> Self {
        let writes = if mode == Mode::DryRun { Writes::DryRun } else { Writes::Real };
        PolicyJudge { shared, policies, writes, inquiry: None }
    }

    fn is_protected(&self, request: &Request<'_>) -> bool {
        let manager = request.object.text_at(&["metadata", "labels", "app.kubernetes.io/managed-by"]);
        self.shared.settings.current().spares(request)
            || self.shared.flags.protect_managed_resources && manager == "kyverno"
    }
}

impl Judge for PolicyJudge<'_> {
    async fn dooms(&mut self, resource: &Resource, object: Json<'_>) -> Result<bool, String> {
        let arena = Arena::new();
        let request = Request::simulate(&arena, object, &resource.plural, Operation::Create, Origin::Background);
        let Some(policy) = self.policies.policies().first().filter(|_| !self.is_protected(&request)) else {
            return Ok(false);
        };
        self.inquiry.take_if(|(it, since)| since.elapsed() > SHARED_FOR || it.answers().iter().len() > MOST_SHARED);
        let begin = || (self.shared.lookups.begin(self.writes, Instant::now() + DEADLINE), Instant::now());
        let (inquiry, _) = self.inquiry.get_or_insert_with(begin);
        let results = inquiry.evaluate(policy, Stage::Delete, &request).await.results;
        match results.iter().find(|result| result.outcome == Outcome::Error) {
            Some(error) => Err(without_secret_data(&request, &error.message).into()),
            None => Ok(!results.is_empty() && results.iter().all(|result| result.outcome == Outcome::Pass)),
        }
    }
}
