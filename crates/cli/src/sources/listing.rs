//! `--cluster`: lists the objects that the policies may match.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ephor_json::{Arena, Document, Json};
use ephor_runtime::discovery::Resource;
use ephor_runtime::lookups::ClusterSource;
use futures::future::join_all;
use futures::{StreamExt, stream};
use kube::api::ListParams;

use super::flags::ClusterFlags;
use crate::input::policies::Loaded;
use crate::input::resources::Key;
use crate::kinds::Kinds;

pub(super) struct Listing<'a> {
    pub(super) cluster: &'a ClusterSource,
    pub(super) flags: &'a ClusterFlags,
    pub(super) strict: bool,
    pub(super) warnings: &'a mut Vec<String>,
}

impl Listing<'_> {
    /// With `names`, only the objects that have one of them.
    pub(super) async fn objects(
        mut self,
        policies: &[&Loaded],
        names: &[PathBuf],
        kinds: &mut Kinds,
    ) -> Result<Vec<Arc<Document>>> {
        let types = self.types(policies).await?;
        let (cluster, flags) = (self.cluster, self.flags);
        let lists = stream::iter(&types).map(|resource| list(cluster, flags, resource));
        let lists: Vec<_> = lists.buffered(flags.concurrent.into()).collect().await;
        let mut objects = Vec::new();
        for (resource, list) in types.iter().zip(lists) {
            kinds.add(&resource.group, &resource.kind, &resource.plural, resource.namespaced);
            let list = list.with_context(|| format!("failed to list {}", resource.plural));
            objects.extend(if self.strict { list? } else { self.tolerate(list)? });
        }
        let is_called = |object: &Document, name: &PathBuf| name.as_os_str() == Key::of(object.root()).name;
        if let Some(name) = names.iter().find(|name| !objects.iter().any(|object| is_called(object, name))) {
            bail!("{} not found in cluster", name.display());
        }
        objects.retain(|object| names.is_empty() || names.iter().any(|name| is_called(object, name)));
        Ok(objects)
    }

    /// Each kind once, in the first of its versions that a policy matches.
    async fn types(&mut self, policies: &[&Loaded]) -> Result<Vec<Resource>> {
        let discovery = self.cluster.discovery();
        let versions = discovery.api_versions().await.context("failed to read the cluster's API groups")?;
        let served = join_all(versions.iter().map(|version| discovery.resources(version))).await;
        let (mut types, mut seen) = (Vec::new(), HashSet::new());
        for (version, resources) in versions.iter().zip(served) {
            for resource in
                self.tolerate(resources.with_context(|| format!("failed to read the API {version}")))?.iter()
            {
                let Resource { group, kind, namespaced, watchable, .. } = resource;
                let in_scope = match (self.flags.namespace.is_some(), self.flags.cluster_wide_resources) {
                    (true, false) => *namespaced,
                    (false, true) => !namespaced,
                    _ => true,
                };
                let is_matched = |loaded: &&Loaded| loaded.policy().may_match(resource.as_type());
                if *watchable
                    && in_scope
                    && policies.iter().any(is_matched)
                    && seen.insert((group.clone(), kind.clone()))
                {
                    types.push(resource.clone());
                }
            }
        }
        Ok(types)
    }

    fn tolerate<T: Default>(&mut self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if self.flags.continue_on_error => {
                self.warnings.push(format!("{error:#}"));
                Ok(T::default())
            }
            outcome => outcome,
        }
    }
}

async fn list(cluster: &ClusterSource, flags: &ClusterFlags, resource: &Resource) -> Result<Vec<Arc<Document>>> {
    let source = match &flags.namespace {
        Some(namespace) if resource.namespaced => resource.source().within(namespace),
        _ => resource.source(),
    };
    let (mut query, mut objects) = (ListParams::default().limit(flags.batch_size), Vec::new());
    loop {
        let page = Document::parse(&cluster.client().request_text(source.requests().list(&query)?).await?)?;
        let (page, arena) = (page.root(), Arena::new());
        // The items of a built-in type do not name it.
        for item in page.get("items").and_then(Json::as_array).unwrap_or_default() {
            let item = item.as_object().unwrap_or_default().with(&arena, "kind", Json::Str(&resource.kind));
            let item = item.with(&arena, "apiVersion", page.get("apiVersion").unwrap_or_default());
            objects.push(Arc::new(Json::Object(item).into()));
        }
        match page.text_at(&["metadata", "continue"]) {
            "" => return Ok(objects),
            token => query.continue_token = Some(token.into()),
        }
    }
}
