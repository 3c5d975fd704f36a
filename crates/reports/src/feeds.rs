//! The watches that bring objects and reports to the workers.

use std::sync::{Arc, LazyLock};

use ephor_runtime::events::{Event, Reason, Reference};
use ephor_runtime::metrics::Metric;
use ephor_runtime::watch::Change;
use futures::StreamExt;
use kube::Client;
use tokio::sync::{Notify, oneshot};

use crate::controller::Controller;
use crate::plan::ObjectType;
use crate::store;
use crate::work::{Inboxes, Listed, Notice, Work};

static FORBIDDEN: LazyLock<Metric> = LazyLock::new(|| {
    let help = "1 for each resource that policies match and that the reports controller may not list or watch.";
    Metric::gauge("ephor_reports_forbidden_resources", help, &["resource"])
});

/// Follows one type for ever, and lists it again on `relist`. A list is never cut short by the next request for one, so
/// a policy that keeps changing cannot starve the objects at its end.
pub(crate) async fn objects(
    controller: Arc<Controller>,
    object_type: Arc<ObjectType>,
    relist: Arc<Notify>,
    inboxes: Inboxes,
) {
    let Some(resource) = object_type.scanned.first() else { return };
    let watch = || resource.source().watch(controller.process.client());
    let (mut changes, mut listing, mut refusal) = (watch(), true, None);
    let listed = || Listed::Objects(Arc::clone(&object_type));
    loop {
        let change = tokio::select! {
            Some(change) = changes.next() => change,
            () = relist.notified(), if !listing => {
                (changes, listing) = (watch(), true);
                continue;
            }
        };
        match change {
            Change::Listing => {
                listing = true;
                if refusal.is_none() {
                    inboxes.announce(Notice::ListBegins(listed())).await;
                }
            }
            Change::Applied(object) => {
                let inbox = inboxes.of(object.root().text_at(&["metadata", "uid"]));
                inbox.send(Work::Object { object, listed: listing }).await;
            }
            Change::Deleted(object) => {
                let uid = object.root().text_at(&["metadata", "uid"]);
                inboxes.of(uid).send(Work::ObjectGone { uid: uid.into() }).await;
            }
            Change::Listed => {
                (listing, refusal) = (false, None);
                inboxes.announce(Notice::ListEnds(listed())).await;
            }
            Change::Failed { code: 403, message } if refusal.is_none() => {
                refusal = Some(Refusal::announce(&controller, &object_type, &message));
            }
            Change::Failed { .. } => {}
        }
    }
}

/// A type that may not be read. It shows in a metric for as long as this lives.
struct Refusal(String);

impl Refusal {
    fn announce(controller: &Controller, object_type: &ObjectType, message: &str) -> Self {
        let (plural, group) = (&object_type.preferred.plural, &object_type.preferred.group);
        let resource = if group.is_empty() { plural.clone() } else { format!("{plural}.{group}") };
        FORBIDDEN.set(&[&resource], 1.0);
        let policies = controller.policies.current().unwrap_or_default();
        for policy in policies.policies().iter().map(|active| active.policy()) {
            if object_type.version_for(policy).is_some() {
                let (regarding, note) = (Reference::to_policy(policy), format!("{resource} get no reports: {message}"));
                controller.events.emit(Event { regarding, related: None, reason: Reason::Error, action: "None", note });
            }
        }
        Refusal(resource)
    }
}

impl Drop for Refusal {
    fn drop(&mut self) {
        FORBIDDEN.retain("resource", |resource| resource != self.0);
    }
}

/// Follows our reports of one scope, and says when the first list has been handed out.
pub(crate) async fn reports(client: Client, namespaced: bool, inboxes: Inboxes, listed: oneshot::Sender<()>) {
    let mut changes = store::source(namespaced).labelled(store::MANAGED).watch(&client);
    let mut listed = Some(listed);
    while let Some(change) = changes.next().await {
        match change {
            Change::Listing => inboxes.announce(Notice::ListBegins(Listed::Reports { namespaced })).await,
            Change::Applied(report) => {
                let inbox = inboxes.of(report.root().text_at(&["metadata", "name"]));
                inbox.send(Work::Report { report, first_list: listed.is_some() }).await;
            }
            Change::Deleted(report) => {
                inboxes.of(report.root().text_at(&["metadata", "name"])).send(Work::ReportGone { report }).await;
            }
            Change::Listed => {
                inboxes.announce(Notice::ListEnds(Listed::Reports { namespaced })).await;
                listed.take().map(|listed| listed.send(()));
            }
            Change::Failed { .. } => {}
        }
    }
}
