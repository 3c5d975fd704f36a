//! Keeps the index current, and knows how complete it is.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ephor_json::Json;
use ephor_policy::PolicyKind;
use ephor_runtime::policies::EXCEPTION_VERSIONS;
use ephor_runtime::watch::{Change, Source};
use futures::StreamExt;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::App;
use crate::index::{BINDING, Fresh, key_of};

/// A watch recovers without a sign. One that is still broken fails again within this time.
const FAILURE_LASTS: Duration = Duration::from_secs(15);
/// An API server that is starting answers 404 for a custom resource, so one that was served is not gone at once.
const GONE_AFTER: Duration = Duration::from_secs(60);
const PAUSE_BEFORE_RELIST: Duration = Duration::from_millis(500);
/// A report can be as large as etcd allows, and a whole page is held in memory.
const REPORTS_A_PAGE: u32 = 100;

pub(crate) const REPORTS: [Feed; 4] = [
    Feed::new(Topic::Reports, "wgpolicyk8s.io", "v1alpha2", "PolicyReport", "policyreports"),
    Feed::new(Topic::Reports, "wgpolicyk8s.io", "v1alpha2", "ClusterPolicyReport", "clusterpolicyreports"),
    Feed::new(Topic::Reports, "openreports.io", "v1alpha1", "Report", "reports"),
    Feed::new(Topic::Reports, "openreports.io", "v1alpha1", "ClusterReport", "clusterreports"),
];

/// One kind of object that is watched.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feed {
    topic: Topic,
    pub(crate) group: &'static str,
    version: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Reports,
    /// Policies and exceptions.
    Definitions,
    Owners,
    Namespaces,
    Events,
}

#[derive(Default)]
pub(crate) struct Health(Mutex<Vec<State>>);

struct State {
    feed: Feed,
    listed: bool,
    failure: Option<(Instant, String)>,
}

pub(crate) fn start(app: &Arc<App>, client: &Client, fresh: &mpsc::Sender<Fresh>) {
    let (native, core) =
        (PolicyKind::ValidatingAdmissionPolicy, |topic, kind, plural| Feed::new(topic, "", "v1", kind, plural));
    let definition = |group, version, kind, plural| Feed::new(Topic::Definitions, group, version, kind, plural);
    let kinds = PolicyKind::ALL.into_iter().filter(|kind| !kind.deletes()).chain([native]);
    let policies = kinds.map(|kind| definition(kind.group(), kind.stored_version(), kind.name(), kind.plural()));
    let exceptions =
        EXCEPTION_VERSIONS.map(|(group, version)| definition(group, version, "PolicyException", "policyexceptions"));
    let first = policies.chain(exceptions).chain([
        definition(native.group(), "v1", BINDING, "validatingadmissionpolicybindings"),
        Feed::new(Topic::Owners, "apps", "v1", "ReplicaSet", "replicasets"),
        Feed::new(Topic::Owners, "batch", "v1", "Job", "jobs"),
        core(Topic::Owners, "Pod", "pods"),
        core(Topic::Namespaces, "Namespace", "namespaces"),
    ]);
    // A result is filed under its resource's owner, and sent on by its namespace's labels, so those are read first.
    let stages: [Vec<Feed>; 2] =
        [first.collect(), [core(Topic::Events, "Event", "events")].into_iter().chain(REPORTS).collect()];
    app.health.0.lock().extend(stages.iter().flatten().map(|&feed| State { feed, listed: false, failure: None }));
    let (app, client, fresh) = (Arc::clone(app), client.clone(), fresh.clone());
    tokio::spawn(async move {
        for stage in stages {
            let follow = |feed: Feed| {
                let (listed, first_list) = oneshot::channel();
                tokio::spawn(feed.follow(Arc::clone(&app), client.clone(), fresh.clone(), listed));
                first_list
            };
            futures::future::join_all(stage.into_iter().map(follow)).await;
        }
        tracing::info!("every report has been read");
    });
}

impl Feed {
    const fn new(
        topic: Topic,
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Feed { topic, group, version, kind, plural }
    }

    async fn follow(self, app: Arc<App>, client: Client, fresh: mpsc::Sender<Fresh>, listed: oneshot::Sender<()>) {
        let (mut changes, mut first_list) = (self.source().watch(&client), Some(listed));
        let (mut seen, mut was_served, mut missing_since) = (None, false, None);
        while let Some(change) = changes.next().await {
            let failure = match change {
                Change::Listing => {
                    seen = Some(HashSet::new());
                    continue;
                }
                Change::Applied(object) => {
                    seen.iter_mut().for_each(|seen| seen.extend([key_of(object.root())]));
                    if let Some(new) = self.put(&app, object.root()) {
                        // Nothing listens where no target is configured.
                        let _ = fresh.send(Fresh { existing: first_list.is_some(), ..new }).await;
                    }
                    tokio::task::yield_now().await;
                    continue;
                }
                Change::Deleted(object) => {
                    self.remove(&app, object.root());
                    continue;
                }
                Change::Listed => {
                    (was_served, missing_since) = (true, None);
                    None
                }
                // RBAC refuses a resource before anything says that it does not exist.
                Change::Failed { code, message } if code == 404 || code == 403 && self.is_absent(&client).await => {
                    // Outside a list, the watcher would resume where it was, and never list again.
                    if seen.is_none() {
                        tokio::time::sleep(PAUSE_BEFORE_RELIST).await;
                        changes = self.source().watch(&client);
                    }
                    let may_return =
                        was_served && missing_since.get_or_insert_with(Instant::now).elapsed() < GONE_AFTER;
                    may_return.then_some((code, message))
                }
                Change::Failed { code, message } => Some((code, message)),
            };
            if failure.is_none() {
                self.keep(&app, &seen.take().unwrap_or_default());
            }
            // The pages can do without all but the reports, and say what they lack.
            let settled = failure.as_ref().is_none_or(|(code, _)| *code == 403 && self.topic != Topic::Reports);
            app.health.note(self, settled, failure.map(|(_, message)| message));
            if settled {
                first_list = None;
            }
        }
    }

    fn source(self) -> Source {
        let source = Source::new(self.group, self.version, self.kind, self.plural);
        match self.topic {
            Topic::Reports => source.in_pages_of(REPORTS_A_PAGE),
            Topic::Definitions => source,
            Topic::Owners | Topic::Namespaces => source.metadata_only(),
            Topic::Events => source.with_fields("reason=PolicyViolation"),
        }
    }

    fn api_version(self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    async fn is_absent(self, client: &Client) -> bool {
        let served = client.list_api_group_resources(&self.api_version()).await;
        !self.group.is_empty() && matches!(served, Err(kube::Error::Api(status)) if status.code == 404)
    }

    fn put(self, app: &App, object: Json<'_>) -> Option<Fresh> {
        let mut index = app.index.write();
        match self.topic {
            Topic::Reports => return index.put_report(object),
            Topic::Events => return index.put_event(object, &app.config.block_reports),
            Topic::Definitions => index.put_definition(object),
            Topic::Owners => index.put_controlled(object),
            Topic::Namespaces => index.put_namespace(object),
        }
        None
    }

    fn remove(self, app: &App, object: Json<'_>) {
        let mut index = app.index.write();
        match self.topic {
            Topic::Reports => index.remove_report(object),
            Topic::Definitions => index.remove_definition(object),
            Topic::Owners => index.remove_controlled(object),
            Topic::Namespaces => index.remove_namespace(object),
            Topic::Events => {}
        }
    }

    fn keep(self, app: &App, listed: &HashSet<u64>) {
        let mut index = app.index.write();
        match self.topic {
            Topic::Reports => index.keep_reports(self.kind, listed),
            Topic::Definitions => index.keep_definitions(&self.api_version(), self.kind, listed),
            Topic::Owners => index.keep_controlled(self.kind, listed),
            Topic::Namespaces => index.keep_namespaces(listed),
            Topic::Events => {}
        }
    }
}

impl Health {
    /// The resources whose first list is not complete.
    pub(crate) fn awaited(&self) -> Vec<&'static str> {
        let mut awaited: Vec<_> = self.0.lock().iter().filter(|it| !it.listed).map(|it| it.feed.plural).collect();
        awaited.dedup();
        awaited
    }

    /// For each topic with a broken watch, one of them: its resource and why it fails.
    pub(crate) fn failures(&self) -> Vec<(Topic, &'static str, String)> {
        let mut failures = Vec::<(Topic, _, _)>::new();
        for State { feed, failure, .. } in self.0.lock().iter() {
            if let Some((_, message)) = failure.as_ref().filter(|(when, _)| when.elapsed() < FAILURE_LASTS)
                && failures.iter().all(|other| other.0 != feed.topic)
            {
                failures.push((feed.topic, feed.plural, message.clone()));
            }
        }
        failures
    }

    fn note(&self, feed: Feed, listed: bool, failure: Option<String>) {
        let mut states = self.0.lock();
        if let Some(state) = states.iter_mut().find(|it| (it.feed.group, it.feed.kind) == (feed.group, feed.kind)) {
            state.listed |= listed;
            state.failure = failure.map(|message| (Instant::now(), message));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn after_a_passing_404_it_lists_again_and_only_what_is_new_is_fresh() {
        let list = |names: &[&str]| {
            let report = |name| json!({"metadata": {"namespace": "a", "name": name}, "results": [{"result": "fail"}]});
            (200, json!({"metadata": {"resourceVersion": "1"}, "items": names.iter().map(report).collect::<Vec<_>>()}))
        };
        let missing = || (404, json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}));
        let answers = [list(&["old"]), missing(), missing(), list(&["old", "new"])];
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", server.local_addr().unwrap());
        std::thread::spawn(move || {
            for (code, body) in answers {
                let (mut stream, _) = server.accept().unwrap();
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .for_each(drop);
                write!(stream, "HTTP/1.1 {code} -\r\nconnection: close\r\n\r\n{body}").unwrap();
            }
        });
        let client = Client::try_from(kube::Config::new(address.parse().unwrap())).unwrap();
        let (sender, mut fresh) = mpsc::channel(4);
        tokio::spawn(REPORTS[0].follow(Arc::new(crate::testing::app("", "")), client, sender, oneshot::channel().0));
        for expected in [("old", true), ("new", false)] {
            let next = tokio::time::timeout(Duration::from_secs(60), fresh.recv()).await.unwrap().unwrap();
            assert_eq!((&*next.report.name, next.existing), expected);
        }
    }
}
