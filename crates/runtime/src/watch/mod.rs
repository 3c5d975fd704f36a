//! Endless watches of raw JSON. No object is read into a typed struct, so none can break a watch.

mod raw;

use std::time::Duration;

use ephor_json::Document;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListMeta, ListParams};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use percent_encoding::utf8_percent_encode;

use self::raw::Raw;
use crate::Causes;
use crate::lookups::ESCAPED;

const PAGE_SIZE: u32 = 200;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The objects to watch.
#[derive(Clone, Debug)]
pub struct Source {
    resource: ApiResource,
    namespace: Option<String>,
    selection: watcher::Config,
    metadata_only: bool,
}

#[derive(Debug)]
pub enum Change {
    /// A full list begins. Whatever it leaves out by [`Change::Listed`] is gone.
    Listing,
    /// An object as it now is, with `apiVersion` and `kind` even if it came from a list.
    Applied(Document),
    Deleted(Document),
    Listed,
    /// The watch has logged this and will try again. The code is the API server's, or 0 if it did not answer.
    Failed {
        code: u16,
        message: String,
    },
}

impl Source {
    pub fn new(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        Self::of_resource(ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural))
    }

    pub fn of<K: Resource<DynamicType = ()>>() -> Self {
        Self::of_resource(ApiResource::erase::<K>(&()))
    }

    fn of_resource(resource: ApiResource) -> Self {
        let selection = watcher::Config::default().page_size(PAGE_SIZE);
        Source { resource, namespace: None, selection, metadata_only: false }
    }

    /// An empty name means the whole cluster.
    #[must_use]
    pub fn within(self, namespace: &str) -> Self {
        Source { namespace: (!namespace.is_empty()).then(|| namespace.into()), ..self }
    }

    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Source { selection: self.selection.fields(&format!("metadata.name={name}")), ..self }
    }

    #[must_use]
    pub fn with_fields(self, selector: &str) -> Self {
        Source { selection: self.selection.fields(selector), ..self }
    }

    #[must_use]
    pub fn labelled(self, selector: &str) -> Self {
        Source { selection: self.selection.labels(selector), ..self }
    }

    /// A whole page is held in memory, so large objects call for small pages.
    #[must_use]
    pub fn in_pages_of(self, objects: u32) -> Self {
        Source { selection: self.selection.page_size(objects), ..self }
    }

    /// The API server leaves out all but `metadata`.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        Source { metadata_only: true, ..self }
    }

    pub fn plural(&self) -> &str {
        &self.resource.plural
    }

    /// For single reads and writes of these objects.
    pub fn api(&self, client: &Client) -> Api<DynamicObject> {
        self.api_of(client)
    }

    /// Builds requests on these objects, for a caller that has its own use for the body or the reply.
    pub fn requests(&self) -> kube::core::Request {
        kube::core::Request::new(DynamicObject::url_path(&self.resource, self.namespace.as_deref()))
    }

    /// One object as it now is, in the form that a watch would give it.
    pub async fn get(&self, client: &Client, name: &str) -> kube::Result<Option<Document>> {
        let name = utf8_percent_encode(name, ESCAPED).to_string();
        Ok(if self.metadata_only {
            self.api_of::<Raw<true>>(client).get_opt(&name).await?.map(|raw| raw.document(&self.resource))
        } else {
            self.api_of::<Raw<false>>(client).get_opt(&name).await?.map(|raw| raw.document(&self.resource))
        })
    }

    /// An empty object of this type, to be filled and created.
    pub fn new_object(&self, name: &str) -> DynamicObject {
        DynamicObject::new(name, &self.resource)
    }

    /// Lists in pages, then follows changes, for ever. The next page is fetched only when this one has been consumed.
    pub fn watch(&self, client: &Client) -> BoxStream<'static, Change> {
        let events = if self.metadata_only { self.events::<true>(client) } else { self.events::<false>(client) };
        let watch = Watch { events, resource: self.resource.clone(), pause: Duration::ZERO, last_error: String::new() };
        stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) }).boxed()
    }

    /// Lists the objects that exist now, a page at a time.
    pub fn pages(&self, client: &Client) -> Pages {
        let (label_selector, field_selector) =
            (self.selection.label_selector.clone(), self.selection.field_selector.clone());
        let query = ListParams { label_selector, field_selector, limit: Some(PAGE_SIZE), ..ListParams::default() };
        Pages { source: self.clone(), client: client.clone(), query: Some(query) }
    }

    /// The names of the objects that exist now.
    pub async fn names(&self, client: &Client) -> kube::Result<Vec<String>> {
        let (mut pages, mut names) = (self.clone().metadata_only().pages(client), Vec::new());
        while let Some(page) = pages.next().await? {
            names.extend(page.iter().map(|object| object.root().text_at(&["metadata", "name"]).to_owned()));
        }
        Ok(names)
    }

    fn api_of<K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(&self, client: &Client) -> Api<K> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }

    fn events<const METADATA_ONLY: bool>(&self, client: &Client) -> BoxStream<'static, watcher::Result<Change>> {
        let resource = self.resource.clone();
        let change = move |event: Event<Raw<METADATA_ONLY>>| match event {
            Event::Init => Change::Listing,
            Event::InitApply(raw) | Event::Apply(raw) => Change::Applied(raw.document(&resource)),
            Event::Delete(raw) => Change::Deleted(raw.document(&resource)),
            Event::InitDone => Change::Listed,
        };
        watcher::watcher(self.api_of(client), self.selection.clone()).map(move |event| event.map(&change)).boxed()
    }
}

/// A list that is under way.
pub struct Pages {
    source: Source,
    client: Client,
    /// `None` after the last page.
    query: Option<ListParams>,
}

impl Pages {
    /// A list that outlasts the API server's history goes on from the same name, in the cluster as it is by then.
    pub async fn next(&mut self) -> kube::Result<Option<Vec<Document>>> {
        let Some(mut query) = self.query.take() else { return Ok(None) };
        let page =
            if self.source.metadata_only { self.page::<true>(&query).await } else { self.page::<false>(&query).await };
        let (objects, metadata) = match page {
            Err(kube::Error::Api(status)) if status.metadata.as_ref().is_some_and(|it| it.continue_.is_some()) => {
                (Vec::new(), status.metadata.unwrap_or_default())
            }
            page => page?,
        };
        query.continue_token = metadata.continue_.filter(|token| !token.is_empty());
        self.query = query.continue_token.is_some().then_some(query);
        Ok(Some(objects))
    }

    async fn page<const METADATA_ONLY: bool>(&self, query: &ListParams) -> kube::Result<(Vec<Document>, ListMeta)> {
        let page = self.source.api_of::<Raw<METADATA_ONLY>>(&self.client).list(query).await?;
        Ok((page.items.into_iter().map(|raw| raw.document(&self.source.resource)).collect(), page.metadata))
    }
}

struct Watch {
    events: BoxStream<'static, watcher::Result<Change>>,
    resource: ApiResource,
    pause: Duration,
    last_error: String,
}

impl Watch {
    async fn next(&mut self) -> Option<Change> {
        loop {
            if !self.pause.is_zero() {
                tokio::time::sleep(self.pause.mul_f64(0.25 + fastrand::f64() / 2.0)).await;
            }
            let error = match self.events.next().await? {
                Ok(Change::Listing) => return Some(Change::Listing),
                Ok(change) => {
                    self.pause = Duration::ZERO;
                    self.last_error.clear();
                    return Some(change);
                }
                Err(error) => error,
            };
            let code = status_code(&error);
            // The history has moved on, which is routine: the watcher lists again.
            if code == 410 {
                self.pause = FIRST_PAUSE;
                continue;
            }
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            let message =
                std::error::Error::source(&error).map_or_else(|| error.to_string(), |cause| Causes(cause).to_string());
            if message != self.last_error {
                tracing::warn!(resource = self.resource.plural, error = message, "failed to watch; trying again");
                self.last_error.clone_from(&message);
            }
            return Some(Change::Failed { code, message });
        }
    }
}

fn status_code(error: &watcher::Error) -> u16 {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        WatchError(status)
        | InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status)) => status.code,
        _ => 0,
    }
}
