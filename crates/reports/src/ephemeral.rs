//! EphemeralReports: results that no scan can give, on their way into a report.
//!
//! Admission writes one before the API server has stored the object, and cannot know whether it ever will. So each waits
//! for its object, and is deleted once it is merged or too old.

use std::sync::Arc;
use std::time::Duration;

use ephor_api::report::{ClusterEphemeralReport, EphemeralReport, PolicyResult};
use ephor_formats::api::api_version;
use ephor_json::{Document, Json};
use ephor_runtime::Causes;
use ephor_runtime::ephemeral::REPLACES;
use ephor_runtime::watch::{Change, Source};
use futures::StreamExt;
use futures::future::ready;
use jiff::{SignedDuration, Timestamp};
use kube::api::DeleteParams;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::sleep;

use crate::backlog::Queue;
use crate::controller::Controller;
use crate::pending::{Arrival, Pending, Waiting};
use crate::plan::Plan;
use crate::store::{MANAGED, ReportApi};
use crate::work::{Inboxes, Subject, Work};

/// Above the chart's limit on admission, so that those whose objects never come hold no others up.
const MOST_AT_ONCE: usize = 1024;
/// An object that is not there by now was refused by someone else.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(2);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub(crate) struct Merger {
    controller: Arc<Controller>,
    plans: watch::Receiver<Arc<Plan>>,
    inboxes: Inboxes,
    /// Each call to the API server takes a connection.
    calls: Semaphore,
    pending: Pending,
}

enum Progress {
    /// Merged, or never to be.
    Done,
    NoObjectYet,
    TryAgain,
}

impl Merger {
    pub(crate) fn new(controller: Arc<Controller>, plans: watch::Receiver<Arc<Plan>>, inboxes: Inboxes) -> Arc<Self> {
        let calls = Semaphore::new(controller.flags.aggregation_workers.get().into());
        Arc::new(Merger { controller, plans, inboxes, calls, pending: Pending::default() })
    }

    pub(crate) async fn follow(self: Arc<Self>, namespaced: bool) {
        let source = if namespaced { Source::of::<EphemeralReport>() } else { Source::of::<ClusterEphemeralReport>() };
        let changes = source.watch(self.controller.process.client());
        changes.for_each_concurrent(MOST_AT_ONCE, |change| self.see_through(&source, change)).await;
    }

    /// Empties `wgpolicyk8s.io` of the reports that nothing keeps true any more, and saves what no scan can give.
    pub(crate) async fn migrate(self: Arc<Self>, namespaced: bool) {
        let source = ReportApi::WorkingGroup.source(namespaced);
        let changes = source.clone().labelled(MANAGED).watch(self.controller.process.client());
        let list =
            changes.take_while(|change| ready(!matches!(change, Change::Listed | Change::Failed { code: 404, .. })));
        list.for_each_concurrent(MOST_AT_ONCE, |change| self.see_through(&source, change)).await;
    }

    async fn see_through(&self, source: &Source, change: Change) {
        let Change::Applied(report) = change else { return };
        let (_waiting, mut pause) = (Queue::Ephemeral.join(), FIRST_PAUSE);
        let created: Timestamp = report.root().text_at(&["metadata", "creationTimestamp"]).parse().unwrap_or_default();
        let (subject, results) = read(report.root());
        let arrival = Arrival::of(report.root());
        let from_admission = report.root().text_at(&["metadata", "labels", "audit.kyverno.io/source"]) == "admission";
        let flags = &self.controller.flags;
        if !subject.name.is_empty() && flags.aggregate_reports && (flags.admission_reports || !from_admission) {
            let replaces = report.root().text_at(&["metadata", "annotations", REPLACES]).into();
            self.pending.add(&subject, &arrival, Waiting { results, replaces });
        }
        loop {
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            let (_turn, is_patient) = (self.calls.acquire().await, pause < LONGEST_PAUSE);
            let finished = match self.attempt(&subject, &arrival, is_patient).await {
                Progress::Done => true,
                Progress::NoObjectYet => Timestamp::now().duration_since(created) > LONGEST_WAIT,
                Progress::TryAgain => false,
            };
            if finished {
                self.pending.remove(&subject, std::slice::from_ref(&arrival));
                if self.delete(source, &report).await {
                    return;
                }
            }
        }
    }

    /// A policy or a kind that admission already knows reaches the plan a moment later, which a patient caller awaits.
    async fn attempt(&self, subject: &Subject, arrival: &Arrival, is_patient: bool) -> Progress {
        let Some(Waiting { results: own, replaces }) = self.pending.get(subject, arrival) else {
            return Progress::Done;
        };
        let plan = Arc::clone(&self.plans.borrow());
        let is_newest = self.controller.policies.current().is_some_and(|newest| Arc::ptr_eq(&newest, &plan.policies));
        if is_patient && !(is_newest && own.iter().all(|result| plan.has_policy_of(result))) {
            return Progress::TryAgain;
        }
        let Some(object_type) = plan.type_of(subject) else {
            if !is_patient {
                return Progress::NoObjectYet;
            }
            self.controller.rediscover.notify_one();
            return Progress::TryAgain;
        };
        if !own.iter().any(|result| plan.keeps(result, object_type)) {
            return Progress::Done;
        }

        let source = object_type.preferred.source().within(&subject.namespace).metadata_only();
        let [uid, version]: [Box<str>; 2] = match source.get(self.controller.process.client(), &subject.name).await {
            Ok(Some(object)) => match object.root().text_at(&["metadata", "uid"]) {
                // A mutation comes before the object has a UID.
                uid if subject.uid.is_empty() || *subject.uid == *uid => {
                    [uid, object.root().text_at(&["metadata", "resourceVersion"])].map(Into::into)
                }
                _ => return Progress::NoObjectYet,
            },
            Ok(None) => return Progress::NoObjectYet,
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 405) => {
                let policies = plan.policies.policies().iter().map(|active| active.policy());
                for policy in policies.filter(|policy| own.iter().any(|it| it.policy == policy.identity().key)) {
                    self.controller.events.unreadable(policy, &object_type.preferred.plural, &status.message);
                }
                return Progress::Done;
            }
            Err(_) => return Progress::TryAgain,
        };
        // Another webhook has denied the update, or it changed nothing, or it is still on its way.
        if !replaces.is_empty() && replaces == version {
            return if is_patient { Progress::TryAgain } else { Progress::Done };
        }
        let Some((arrivals, results)) = self.pending.latest(subject, &version) else { return Progress::Done };
        let (inbox, (stored, is_stored)) = (self.inboxes.of(&uid), oneshot::channel());
        inbox.send(Work::Merge { subject: Subject { uid, ..subject.clone() }, results, stored }).await;
        if is_stored.await != Ok(true) {
            return Progress::TryAgain;
        }
        self.pending.remove(subject, &arrivals);
        Progress::Done
    }

    async fn delete(&self, source: &Source, report: &Document) -> bool {
        let [namespace, name] = ["namespace", "name"].map(|field| report.root().text_at(&["metadata", field]));
        let api = source.clone().within(namespace).api(self.controller.process.client());
        match api.delete(name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => true,
            Err(error) => {
                tracing::warn!(namespace, name, error = %Causes(&error), "failed to delete a merged report");
                false
            }
            Ok(_) => true,
        }
    }
}

/// Reads an ephemeral report or a final one.
fn read(report: Json<'_>) -> (Subject, Vec<PolicyResult>) {
    let (body, namespace) = (report.get("spec").unwrap_or(report), report.text_at(&["metadata", "namespace"]));
    let results = body.get("results").and_then(|all| all.to_typed().ok()).unwrap_or_default();
    let owner = body.get("owner").or_else(|| body.get("scope")).unwrap_or_default();
    if !owner.text_at(&["kind"]).is_empty() {
        return (Subject::new(owner, owner, namespace), results);
    }
    // Kyverno leaves `owner` empty.
    let noted = |map, field: &str| report.text_at(&["metadata", map, &format!("audit.kyverno.io/resource.{field}")]);
    let subject = Subject {
        api_version: api_version(noted("labels", "group"), noted("labels", "version")).into(),
        kind: noted("labels", "kind").into(),
        namespace: namespace.into(),
        name: noted("annotations", "name").into(),
        uid: noted("labels", "uid").into(),
    };
    (subject, results)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_subject_is_found_wherever_a_writer_puts_it() {
        let (owner, results) =
            (json!({"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": "1"}), json!([{"policy": "p"}]));
        let labelled = json!({
            "namespace": "shop",
            "annotations": {"audit.kyverno.io/resource.name": "web"},
            "labels": {
                "audit.kyverno.io/resource.group": "", "audit.kyverno.io/resource.version": "v1",
                "audit.kyverno.io/resource.kind": "Pod", "audit.kyverno.io/resource.uid": "1",
            },
        });
        for report in [
            json!({"metadata": {"namespace": "shop"}, "spec": {"owner": owner, "results": results}}),
            json!({"metadata": labelled, "spec": {"owner": {"kind": "", "name": ""}, "results": results}}),
            json!({"metadata": {"namespace": "shop"}, "scope": owner, "results": results}),
        ] {
            let (Subject { api_version, kind, namespace, name, uid }, results) =
                read(Document::encode(&report).unwrap().root());
            assert_eq!([api_version, kind, namespace, name, uid].join(" "), "v1 Pod shop web 1", "{report}");
            assert_eq!(results.len(), 1);
        }
    }
}
