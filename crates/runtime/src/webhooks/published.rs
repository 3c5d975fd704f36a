//! The webhook configurations that the API server holds.

use std::sync::Arc;

use ephor_json::Json;
use ephor_policy::Phase;
use futures::FutureExt;
use futures::future::select_all;
use kube::Client;

use super::{managed, remove};
use crate::{Mirror, Process};

/// What the API server has been told, as every replica sees it.
#[derive(Clone)]
pub struct Published {
    names: Arc<[&'static str]>,
    phases: Vec<(Phase, Mirror<Seen>)>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Seen {
    pub(super) resource_version: String,
    /// The distinct CA bundles of its webhooks, in base64.
    bundles: Vec<String>,
}

impl Published {
    /// `names` are this controller's configurations.
    pub fn start(process: &Process, names: impl IntoIterator<Item = &'static str>) -> Self {
        Self::of(process, &[Phase::Mutating, Phase::Validating], names)
    }

    /// For a controller that has no mutating webhook, and no right to see any.
    pub fn start_validating(process: &Process, names: impl IntoIterator<Item = &'static str>) -> Self {
        Self::of(process, &[Phase::Validating], names)
    }

    fn of(process: &Process, phases: &[Phase], names: impl IntoIterator<Item = &'static str>) -> Self {
        let mirror = |phase: &Phase| (*phase, Mirror::start(process, &managed(*phase), |object, _| Seen::of(object)));
        Published { names: names.into_iter().collect(), phases: phases.iter().map(mirror).collect() }
    }

    pub async fn changed(&mut self) {
        select_all(self.phases.iter_mut().map(|(_, mirror)| mirror.changed().boxed())).await;
    }

    /// Deletes this controller's configurations.
    pub async fn remove(&self, client: &Client) -> kube::Result<()> {
        for (phase, mirror) in &self.phases {
            for name in self.names.iter().filter(|name| mirror.get(name).is_some()) {
                remove(client, *phase, name).await?;
            }
        }
        Ok(())
    }

    /// The distinct CA bundles in this controller's configurations, and whether all of those exist.
    pub(crate) fn bundles(&self) -> (Vec<Vec<u8>>, bool) {
        let seen: Vec<Seen> = self.names.iter().filter_map(|name| self.seen(name)).collect();
        let mut bundles: Vec<&String> = seen.iter().flat_map(|seen| &seen.bundles).collect();
        bundles.sort_unstable();
        bundles.dedup();
        (
            bundles.into_iter().map(|bundle| crate::certificates::decode(bundle)).collect(),
            seen.len() == self.names.len(),
        )
    }

    pub(super) fn seen(&self, name: &str) -> Option<Seen> {
        self.phases.iter().find_map(|(_, mirror)| mirror.get(name))
    }
}

impl Seen {
    fn of(object: Json<'_>) -> Self {
        let webhooks = object.get("webhooks").and_then(Json::as_array).unwrap_or_default();
        let mut bundles: Vec<&str> =
            webhooks.iter().map(|webhook| webhook.text_at(&["clientConfig", "caBundle"])).collect();
        bundles.dedup();
        let resource_version = object.text_at(&["metadata", "resourceVersion"]).into();
        Seen { resource_version, bundles: bundles.into_iter().map(String::from).collect() }
    }
}
