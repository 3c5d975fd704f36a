//! The watches that bring objects and reports to the workers.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ephor_json::Document;
use ephor_runtime::client::watching_metadata;
use ephor_runtime::discovery::Resource;
use ephor_runtime::metrics::Metric;
use ephor_runtime::watch::{Change, Source};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::backlog::{Queue, Ticket};
use crate::controller::Controller;
use crate::plan::ObjectType;
use crate::store;
use crate::work::{Inboxes, Listed, Notice, Subject, Work};

/// In place of a namespace. It is also the namespace of a cluster-wide policy.
pub(crate) const EVERYWHERE: &str = "";
/// For more than this, one list of the whole cluster is cheaper.
const MOST_NAMESPACES: usize = 16;
/// A list that outlasts the API server's history, usually five minutes, has to begin again, and so might never end.
const LONGEST_LIST: Duration = Duration::from_secs(120);
/// A right that has long been missing is asked for less and less often.
const LONGEST_REFUSAL_PAUSE: Duration = Duration::from_secs(30);

static FORBIDDEN: LazyLock<Metric> = LazyLock::new(|| {
    let help = "1 for each resource that policies match and that the reports controller may not list or watch.";
    Metric::gauge("ephor_reports_forbidden_resources", help, &["resource"])
});

/// Follows one type until it is dropped.
pub(crate) struct Feed {
    pub(crate) object_type: Arc<ObjectType>,
    rescans: Arc<Rescans>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Rescans {
    namespaces: Mutex<BTreeMap<String, Ticket>>,
    added: Notify,
}

struct Follower {
    controller: Arc<Controller>,
    object_type: Arc<ObjectType>,
    rescans: Arc<Rescans>,
    inboxes: Inboxes,
}

/// A list that is under way. Once it is overdue it waits for no evaluation, and only notes who is left.
struct List {
    due: Instant,
    postponed: Vec<Subject>,
}

impl Feed {
    pub(crate) fn start(controller: &Arc<Controller>, object_type: &Arc<ObjectType>, inboxes: &Inboxes) -> Self {
        let rescans = Arc::<Rescans>::default();
        let follower = Follower {
            controller: Arc::clone(controller),
            object_type: Arc::clone(object_type),
            rescans: Arc::clone(&rescans),
            inboxes: inboxes.clone(),
        };
        let task = AbortOnDropHandle::new(tokio::spawn(follower.run(Queue::Lists.join())));
        Feed { object_type: Arc::clone(object_type), rescans, _task: task }
    }

    /// Has the objects of a namespace evaluated again. A list is never cut short for that, so a policy that keeps
    /// changing cannot starve the objects at its end.
    pub(crate) fn rescan(&self, namespace: &str) {
        self.rescans.add(namespace);
    }
}

impl Rescans {
    fn add(&self, namespace: &str) {
        self.namespaces.lock().entry(namespace.into()).or_insert_with(|| Queue::Lists.join());
        self.added.notify_one();
    }

    fn take(&self) -> BTreeMap<String, Ticket> {
        std::mem::take(&mut self.namespaces.lock())
    }
}

impl Follower {
    async fn run(self, first_list: Ticket) {
        let Some(resource) = self.object_type.scanned.first() else { return };
        let watch = || paged(resource).watch(self.controller.process.client());
        let listed = || Listed::Objects(Arc::clone(&self.object_type));
        let (mut changes, mut listing, mut begun) = (watch(), true, false);
        let (mut awaited, mut refusal, mut list) = (vec![first_list], None::<Refusal>, self.new_list());
        loop {
            let change = tokio::select! {
                Some(change) = changes.next() => change,
                () = self.rescans.added.notified(), if !listing => {
                    let wanted = self.rescans.take();
                    if wanted.contains_key(EVERYWHERE) || wanted.len() > MOST_NAMESPACES {
                        (changes, listing) = (watch(), true);
                        awaited.extend(wanted.into_values());
                    } else {
                        for namespace in wanted.keys() {
                            self.list_within(resource, namespace).await;
                        }
                    }
                    continue;
                }
            };
            // Only a list that the API server grants is worth the workers' pass over all that they know.
            if listing && !begun && matches!(change, Change::Applied(_) | Change::Listed) {
                begun = true;
                self.inboxes.announce(Notice::ListBegins(listed())).await;
            }
            match change {
                Change::Listing => {
                    (listing, begun, list) = (true, false, self.new_list());
                    // This list serves whatever was asked for before it.
                    awaited.extend(self.rescans.take().into_values());
                    if awaited.is_empty() && refusal.is_none() {
                        awaited.push(Queue::Lists.join());
                    }
                }
                Change::Applied(object) => {
                    refusal = None;
                    self.hand_out(object, listing.then_some(&mut list)).await;
                }
                Change::Deleted(object) => {
                    let uid = object.root().text_at(&["metadata", "uid"]);
                    self.inboxes.of(uid).send(Work::ObjectGone { uid: uid.into() }).await;
                }
                Change::Listed => {
                    self.inboxes.postpone(std::mem::take(&mut list.postponed)).await;
                    self.inboxes.announce(Notice::ListEnds(listed())).await;
                    (listing, refusal, awaited) = (false, None, Vec::new());
                }
                Change::Failed { code: 403, message } => {
                    awaited.clear();
                    let refusal = refusal.get_or_insert_with(|| self.refusal(&message));
                    sleep(refusal.pause).await;
                    refusal.pause = (refusal.pause + Duration::from_secs(1)).min(LONGEST_REFUSAL_PAUSE);
                }
                Change::Failed { code: 404, .. } => self.controller.rediscover.notify_one(),
                Change::Failed { .. } => {}
            }
        }
    }

    /// The watch of the whole cluster waits meanwhile, and then brings whatever has changed since.
    async fn list_within(&self, resource: &Resource, namespace: &str) {
        let mut changes = paged(resource).within(namespace).watch(self.controller.process.client());
        let mut list = self.new_list();
        while let Some(change) = changes.next().await {
            match change {
                Change::Applied(object) => self.hand_out(object, Some(&mut list)).await,
                Change::Listing | Change::Deleted(_) => {}
                Change::Listed => return self.inboxes.postpone(list.postponed).await,
                Change::Failed { .. } => return self.rescans.add(EVERYWHERE),
            }
        }
    }

    fn new_list(&self) -> List {
        let due = Instant::now() + LONGEST_LIST.min(self.controller.flags.background_scan_interval);
        List { due, postponed: Vec::new() }
    }

    async fn hand_out(&self, object: Document, list: Option<&mut List>) {
        let listed = list.is_some();
        // Without background scans it takes the whole object to tell whether it is to be evaluated.
        if let Some(list) = list.filter(|list| self.controller.flags.background_scan && list.due < Instant::now()) {
            return list.postponed.push(Subject::of(object.root()));
        }
        let inbox = self.inboxes.of(object.root().text_at(&["metadata", "uid"]));
        inbox.send(Work::Object { object, listed, waiting: Queue::Objects.join() }).await;
    }

    fn refusal(&self, message: &str) -> Refusal {
        let Resource { plural, group, .. } = &self.object_type.preferred;
        let resource = if group.is_empty() { plural.clone() } else { format!("{plural}.{group}") };
        FORBIDDEN.set(&[&resource], 1.0);
        let policies = self.controller.policies.current().unwrap_or_default();
        for policy in policies.policies().iter().map(|active| active.policy()) {
            if self.object_type.version_for(policy).is_some() {
                self.controller.events.unreadable(policy, &resource, message);
            }
        }
        Refusal { resource, pause: Duration::ZERO }
    }
}

/// Pods are many and small. Most other types may hold a Helm release, a schema or a bill of materials in one object.
fn paged(resource: &Resource) -> Source {
    resource.source().in_pages_of(if resource.plural == "pods" { 100 } else { 20 })
}

/// A type that may not be read. It shows in a metric for as long as this lives.
struct Refusal {
    resource: String,
    pause: Duration,
}

impl Drop for Refusal {
    fn drop(&mut self) {
        FORBIDDEN.retain("resource", |resource| resource != self.resource);
    }
}

/// Follows our reports of one scope, and says when the first list has been handed out.
pub(crate) async fn reports(
    controller: Arc<Controller>,
    namespaced: bool,
    inboxes: Inboxes,
    listed: oneshot::Sender<()>,
) {
    let source = controller.flags.report_api().source(namespaced).labelled(store::MANAGED).in_pages_of(100);
    // Nearly every change is the echo of our own write, and its version says so.
    let mut changes = source.watch(&watching_metadata(controller.process.client()));
    let (mut listed, mut listing) = (Some(listed), true);
    while let Some(change) = changes.next().await {
        match change {
            Change::Listing => {
                listing = true;
                inboxes.announce(Notice::ListBegins(Listed::Reports { namespaced })).await;
            }
            Change::Applied(report) => {
                let inbox = inboxes.of(report.root().text_at(&["metadata", "name"]));
                let first_list = listed.is_some();
                inbox
                    .send(if listing {
                        Work::Report { report, first_list }
                    } else {
                        Work::ReportChanged { metadata: report }
                    })
                    .await;
            }
            Change::Deleted(report) => {
                inboxes.of(report.root().text_at(&["metadata", "name"])).send(Work::ReportGone { report }).await;
            }
            Change::Listed => {
                inboxes.announce(Notice::ListEnds(Listed::Reports { namespaced })).await;
                listing = false;
                listed.take().map(|listed| listed.send(()));
            }
            Change::Failed { .. } => {}
        }
    }
}
