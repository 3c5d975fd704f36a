//! EphemeralReports, for the results that no scan will repeat. They are written after the reply, from a bounded queue.

use std::sync::Arc;

use ephor_api::report::PolicyResult;
use ephor_policy::{Operation, Outcome, Request, Response, SkipReason, Stage};
use ephor_runtime::Process;
use ephor_runtime::ephemeral::{Ephemeral, Report};
use ephor_runtime::events::Reference;
use tokio::sync::mpsc;

use crate::flags::Flags;

const MOST_QUEUED: usize = 1000;

pub(super) struct Reports {
    flags: Arc<Flags>,
    writer: Arc<Ephemeral>,
    queue: mpsc::Sender<Box<Report>>,
}

impl Reports {
    pub(super) fn start(process: &Process, flags: &Arc<Flags>) -> Self {
        let (queue, mut waiting) = mpsc::channel::<Box<Report>>(MOST_QUEUED);
        let writer = Arc::new(Ephemeral::of_admission(process, flags.max_admission_reports));
        let reports = Reports { flags: Arc::clone(flags), writer: Arc::clone(&writer), queue };
        tokio::spawn(async move {
            while let Some(report) = waiting.recv().await {
                writer.write(*report).await;
            }
        });
        reports
    }

    /// For a request that was allowed.
    pub(super) fn submit(&self, request: &Request<'_>, stage: Stage, responses: &[Response<'_>]) {
        let is_stored = !request.dry_run && matches!(request.operation, Operation::Create | Operation::Update);
        if !self.flags.admission_reports || !is_stored || request.resource.kind == "Event" {
            return;
        }
        let mut results = Vec::new();
        for Response { policy, results: all, .. } in responses {
            // Every later write, and every reinvocation, would otherwise report over the change that a rule once made.
            // What a dry run would have changed, on the other hand, is outdated by an update that needs no change.
            let outdates = policy.withholds(stage) && request.operation == Operation::Update;
            let is_idle =
                |outcome| stage == Stage::Mutate && !outdates && outcome == Outcome::Skip(SkipReason::Conditions);
            let unscanned = all.iter().filter(|result| result.admission_only && !is_idle(result.outcome));
            results.extend(
                unscanned.filter_map(|result| self.flags.reporting.entry_or_retraction(request, stage, policy, result)),
            );
        }
        if report(request, stage, results).is_some_and(|report| self.queue.try_send(Box::new(report)).is_err()) {
            self.writer.count_dropped();
        }
    }
}

/// `None` without results, and for what has no identity, such as an eviction.
fn report(request: &Request<'_>, stage: Stage, results: Vec<PolicyResult>) -> Option<Report> {
    // A new object gets its UID after it is mutated, and is known by its name until then.
    let goes_by_name = matches!(stage, Stage::Mutate | Stage::VerifyImages) && request.subresource.is_empty();
    let is_known = |subject: &Reference| !subject.uid.is_empty() || goes_by_name && !subject.name.is_empty();
    let subject = (!results.is_empty()).then(|| Reference::to_subject(request)).filter(is_known)?;
    Some(Report {
        subject,
        plural: request.resource.plural.into(),
        stem: request.review.text_at(&["uid"]).into(),
        results,
        replaces: request.old_object.text_at(&["metadata", "resourceVersion"]).into(),
    })
}
