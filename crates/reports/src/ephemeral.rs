//! EphemeralReports: results that only admission can know, on their way into a report.
//!
//! Admission writes one before the API server has stored the object, and cannot know whether it ever will. So each waits
//! for its object, and is deleted once it is merged or too old.

use std::sync::Arc;
use std::time::Duration;

use ephor_api::report::{ClusterEphemeralReport, EphemeralReport, PolicyResult};
use ephor_json::{Document, Json};
use ephor_runtime::Causes;
use ephor_runtime::watch::{Change, Source};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use kube::api::DeleteParams;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use crate::controller::Controller;
use crate::plan::Plan;
use crate::work::{Inboxes, Subject, Work};

const MOST_AT_ONCE: usize = 256;
/// An object that is not there by now was refused by someone else.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(2);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

struct Merger {
    controller: Arc<Controller>,
    source: Source,
    plans: watch::Receiver<Arc<Plan>>,
    inboxes: Inboxes,
}

enum Progress {
    /// Merged, or never to be.
    Done,
    NoObjectYet,
    TryAgain,
}

pub(crate) async fn merge(
    controller: Arc<Controller>,
    namespaced: bool,
    plans: watch::Receiver<Arc<Plan>>,
    inboxes: Inboxes,
) {
    let source = if namespaced { Source::of::<EphemeralReport>() } else { Source::of::<ClusterEphemeralReport>() };
    let changes = source.watch(controller.process.client());
    let merger = Merger { controller, source, plans, inboxes };
    let each = |change| async {
        if let Change::Applied(report) = change {
            merger.see_through(report).await;
        }
    };
    changes.for_each_concurrent(MOST_AT_ONCE, each).await;
}

impl Merger {
    async fn see_through(&self, report: Document) {
        let (report, mut pause) = (report.root(), FIRST_PAUSE);
        let created: Timestamp = report.text_at(&["metadata", "creationTimestamp"]).parse().unwrap_or_default();
        loop {
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            let finished = match self.attempt(report).await {
                Progress::Done => true,
                Progress::NoObjectYet => Timestamp::now().duration_since(created) > LONGEST_WAIT,
                Progress::TryAgain => false,
            };
            if finished && self.delete(report).await {
                return;
            }
        }
    }

    async fn attempt(&self, report: Json<'_>) -> Progress {
        let owner = report.at(&["spec", "owner"]).unwrap_or_default();
        let mut subject = Subject::new(owner, owner, report.text_at(&["metadata", "namespace"]));
        let results: Vec<PolicyResult> =
            report.at(&["spec", "results"]).and_then(|all| all.to_typed().ok()).unwrap_or_default();
        let flags = &self.controller.flags;
        if results.is_empty() || subject.name.is_empty() || !flags.admission_reports || !flags.aggregate_reports {
            return Progress::Done;
        }
        // A policy or a kind that admission already knows reaches the plan a moment later.
        let plan = Arc::clone(&self.plans.borrow());
        let is_current =
            self.controller.policies.current().is_some_and(|current| Arc::ptr_eq(&current, &plan.policies));
        let Some(object_type) = plan.type_of(&subject).filter(|_| is_current) else { return Progress::NoObjectYet };

        let source = object_type.preferred.source().within(&subject.namespace).metadata_only();
        match source.get(self.controller.process.client(), &subject.name).await {
            Ok(Some(object)) => match object.root().text_at(&["metadata", "uid"]) {
                // A mutation comes before the object has a UID.
                uid if subject.uid.is_empty() || *subject.uid == *uid => subject.uid = uid.into(),
                _ => return Progress::NoObjectYet,
            },
            Ok(None) => return Progress::NoObjectYet,
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 405) => return Progress::Done,
            Err(_) => return Progress::TryAgain,
        }
        let (stored, is_stored) = oneshot::channel();
        self.inboxes.of(&subject.uid).send(Work::Merge { subject, results, stored }).await;
        if is_stored.await == Ok(true) { Progress::Done } else { Progress::TryAgain }
    }

    async fn delete(&self, report: Json<'_>) -> bool {
        let (namespace, name) = (report.text_at(&["metadata", "namespace"]), report.text_at(&["metadata", "name"]));
        let api = self.source.clone().within(namespace).api(self.controller.process.client());
        match api.delete(name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => true,
            Err(error) => {
                tracing::warn!(namespace, name, error = %Causes(&error), "failed to delete an ephemeral report");
                false
            }
            Ok(_) => true,
        }
    }
}
