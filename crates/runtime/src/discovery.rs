//! Which resources the API server has. Each API version is read when it is first asked for, so a broken API service
//! affects only questions about itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ephor_formats::api::group_and_version;
use ephor_formats::glob;
use ephor_policy::ResourceType;
use futures::StreamExt;
use futures::future::join_all;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};

use crate::Process;
use crate::lookups::is_api_version;
use crate::watch::{Change, Source};

/// A miss reads the version again, but no more often than this.
const MISS_INTERVAL: Duration = Duration::from_millis(500);

/// Each read that overlaps another opens a connection, which then stays. One that hangs holds others up only so long.
const MOST_READS: usize = 2;
const LONGEST_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Discovery {
    client: Client,
    trusted_for: Duration,
    versions: Arc<Mutex<HashMap<String, (Instant, Resources)>>>,
    changes: watch::Sender<()>,
    reads: Arc<Semaphore>,
}

type Resources = Arc<[Resource]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// `pods`, or for a subresource `pods/status`.
    pub plural: String,
    pub namespaced: bool,
    /// It can be listed and watched.
    pub watchable: bool,
}

impl Resource {
    pub fn source(&self) -> Source {
        Source::new(&self.group, &self.version, &self.kind, &self.plural)
    }

    pub fn as_type(&self) -> ResourceType<'_> {
        ResourceType { group: &self.group, version: &self.version, plural: &self.plural, kind: &self.kind }
    }

    /// Whether both hold the same objects, if in different versions.
    pub fn is_same_type(&self, other: &Resource) -> bool {
        self.group == other.group && self.plural == other.plural
    }
}

impl Discovery {
    pub fn start(process: &Process) -> Self {
        let discovery = Self::new(process.client().clone(), process.flags().resync_period);
        if process.flags().crd_watcher {
            tokio::spawn(discovery.clone().follow_definitions());
        }
        discovery
    }

    pub(crate) fn new(client: Client, trusted_for: Duration) -> Self {
        let reads = Arc::new(Semaphore::new(MOST_READS));
        Discovery { client, trusted_for, versions: Arc::default(), changes: watch::Sender::new(()), reads }
    }

    /// Signals when a CRD has changed, with `--crdWatcher`.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Every API version, each group's preferred one first.
    pub async fn api_versions(&self) -> kube::Result<Vec<String>> {
        let groups = self.client.list_api_groups().await?.groups;
        let named = groups.into_iter().flat_map(|mut group| {
            group.versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
            group.versions.into_iter().map(|version| version.group_version)
        });
        Ok(["v1".to_owned()].into_iter().chain(named).collect())
    }

    /// The resources and subresources of an API version; none if it is not served.
    pub async fn resources(&self, api_version: &str) -> kube::Result<Arc<[Resource]>> {
        self.no_older_than(self.trusted_for, api_version).await
    }

    pub async fn by_kind(&self, api_version: &str, kind: &str) -> kube::Result<Option<Resource>> {
        self.find(api_version, |resource| resource.kind == kind && !resource.plural.contains('/')).await
    }

    pub async fn by_plural(&self, api_version: &str, plural: &str) -> kube::Result<Option<Resource>> {
        self.find(api_version, |resource| resource.plural == plural).await
    }

    /// The types that globs on group, version, kind and subresource match. A broken API service has none.
    pub async fn matching(&self, [group, version, kind, subresource]: [&str; 4]) -> kube::Result<Vec<Resource>> {
        let mut api_versions = self.api_versions().await?;
        api_versions.retain(|api_version| {
            let (its_group, its_version) = group_and_version(api_version);
            glob::matches(group, its_group) && glob::matches(version, its_version)
        });
        let mut found = Vec::new();
        for age in [self.trusted_for, MISS_INTERVAL] {
            let lists = join_all(api_versions.iter().map(|api_version| self.no_older_than(age, api_version))).await;
            found.extend(lists.iter().flatten().flat_map(|list| named(list, kind, subresource)).cloned());
            if !found.is_empty() {
                break;
            }
        }
        Ok(found)
    }

    async fn find(&self, api_version: &str, wanted: impl Fn(&Resource) -> bool) -> kube::Result<Option<Resource>> {
        for age in [self.trusted_for, MISS_INTERVAL] {
            if let Some(found) = self.no_older_than(age, api_version).await?.iter().find(|resource| wanted(resource)) {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    /// As [`Discovery::resources`], for a caller that has reason to expect a change.
    pub async fn no_older_than(&self, age: Duration, api_version: &str) -> kube::Result<Arc<[Resource]>> {
        if let Some((_, resources)) = self.versions.lock().get(api_version).filter(|(read, _)| read.elapsed() < age) {
            return Ok(Arc::clone(resources));
        }
        let (group, version) = group_and_version(api_version);
        let _turn = timeout(LONGEST_WAIT, self.reads.acquire()).await;
        let listed = match group {
            _ if !is_api_version(api_version) => return Ok(Arc::default()),
            "" => self.client.list_core_api_resources(version).await,
            _ => self.client.list_api_group_resources(api_version).await,
        };
        let listed = match listed {
            // Not remembered, since a policy can ask for any number of names.
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Arc::default()),
            Err(error) => return self.versions.lock().get(api_version).map(|(_, last)| Arc::clone(last)).ok_or(error),
            Ok(listed) => listed.resources,
        };
        let resources = listed.into_iter().map(|resource| Resource {
            group: group.into(),
            version: version.into(),
            watchable: ["list", "watch"].iter().all(|verb| resource.verbs.iter().any(|offered| offered == verb)),
            kind: resource.kind,
            plural: resource.name,
            namespaced: resource.namespaced,
        });
        let resources: Resources = resources.collect();
        self.versions.lock().insert(api_version.into(), (Instant::now(), Arc::clone(&resources)));
        Ok(resources)
    }

    async fn follow_definitions(self) {
        let definitions =
            Source::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions");
        let mut changes = definitions.metadata_only().watch(&self.client).ready_chunks(64);
        while let Some(batch) = changes.next().await {
            if batch.iter().any(|change| matches!(change, Change::Applied(_) | Change::Deleted(_) | Change::Listed)) {
                drop(batch);
                // Discovery follows a definition a moment later.
                tokio::time::sleep(MISS_INTERVAL).await;
                self.versions.lock().clear();
                self.changes.send_replace(());
            }
        }
    }
}

/// A subresource goes by its parent's kind and its own name, or by a kind that only it has, such as `Scale`.
pub fn named<'a>(list: &'a [Resource], kind: &str, subresource: &str) -> impl Iterator<Item = &'a Resource> {
    list.iter().filter(move |resource| {
        let (plural, name) = resource.plural.split_once('/').unwrap_or((&resource.plural, ""));
        let parent = list.iter().find(|parent| parent.plural == plural).unwrap_or(resource);
        let by_own_kind = subresource.is_empty() && resource.kind == kind && parent.kind != kind;
        by_own_kind || glob::matches(kind, &parent.kind) && glob::matches(subresource, name)
    })
}
