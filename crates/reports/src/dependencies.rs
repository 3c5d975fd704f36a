//! The Namespaces and ConfigMaps that results were made from, and news of their changes.
//!
//! Other lookups are left to the periodic scan: following every Pod that a policy lists would cost more than it saves.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ephor_lookup::{Collection, Lookup};
use ephor_runtime::watch::Source;
use ephor_runtime::{Mirror, Namespaces, Process};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::watch;
use xxhash_rust::xxh3::Xxh3Default;

use crate::work::{Inboxes, Notice};

/// Changes within this time are announced together, since each announcement makes workers go through all they know.
const BURST: Duration = Duration::from_millis(500);

/// A digest of what was looked up. A collision only costs an evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Dependency(u64);

pub(crate) struct Dependencies {
    process: Process,
    namespaces: Namespaces,
    /// Resource versions, watched from the first time that a policy reads a ConfigMap.
    config_maps: OnceLock<Mirror<Arc<str>>>,
    config_maps_wanted: watch::Sender<bool>,
}

impl Dependency {
    fn new(plural: &str, key: &str) -> Self {
        let mut hasher = Xxh3Default::new();
        (plural, key).hash(&mut hasher);
        Dependency(hasher.finish())
    }
}

impl Dependencies {
    pub(crate) fn new(process: &Process, namespaces: Namespaces) -> Self {
        let config_maps_wanted = watch::Sender::new(false);
        Dependencies { process: process.clone(), namespaces, config_maps: OnceLock::new(), config_maps_wanted }
    }

    /// What to wait for in order to learn that this lookup's answer has changed, if that can be known.
    pub(crate) fn of(&self, lookup: &Lookup) -> Option<Dependency> {
        let (plural, namespace, name) = match lookup {
            Lookup::Namespace { name } => ("namespaces", "", name.as_str()),
            Lookup::ConfigMap { namespace, name } => ("configmaps", namespace.as_str(), name.as_str()),
            Lookup::Get { collection: Collection { api_version, resource, namespace }, name }
                if api_version == "v1" =>
            {
                (resource.as_str(), namespace.as_str(), name.as_str())
            }
            Lookup::Api { path, .. } => match path.strip_prefix("/api/v1/")?.split('/').collect::<Vec<_>>()[..] {
                [plural, name] => (plural, "", name),
                ["namespaces", namespace, plural, name] => (plural, namespace, name),
                _ => return None,
            },
            _ => return None,
        };
        match plural {
            "namespaces" => Some(Dependency::new(plural, name)),
            "configmaps" => {
                self.config_maps_wanted.send_if_modified(|wanted| !std::mem::replace(wanted, true));
                Some(Dependency::new(plural, &format!("{namespace}/{name}")))
            }
            _ => None,
        }
    }

    pub(crate) async fn follow(&self, inboxes: &Inboxes) -> Infallible {
        let namespaces = self.namespaces.0.clone();
        let seen = namespaces.read(BTreeMap::clone);
        let config_maps = async {
            self.config_maps_wanted.subscribe().wait_for(|wanted| *wanted).await.ok();
            let mirror = self.config_maps.get_or_init(|| {
                Mirror::start_late(&self.process, &Source::of::<ConfigMap>().metadata_only(), |object, _| {
                    Arc::from(object.text_at(&["metadata", "resourceVersion"]))
                })
            });
            // The first lookups came before the watch, so each ConfigMap counts as changed once.
            announce_changes("configmaps", mirror.clone(), BTreeMap::new(), inboxes).await
        };
        tokio::select! {
            never = announce_changes("namespaces", namespaces, seen, inboxes) => never,
            never = config_maps => never,
        }
    }
}

async fn announce_changes<T: ?Sized>(
    plural: &str,
    mut mirror: Mirror<Arc<T>>,
    mut seen: BTreeMap<String, Arc<T>>,
    inboxes: &Inboxes,
) -> Infallible {
    loop {
        mirror.changed().await;
        tokio::time::sleep(BURST).await;
        let mut changed = HashSet::new();
        mirror.read(|now| {
            for (key, _) in seen.extract_if(.., |key, _| !now.contains_key(key)) {
                changed.insert(Dependency::new(plural, &key));
            }
            for (key, value) in now {
                if !seen.get(key).is_some_and(|old| Arc::ptr_eq(old, value)) {
                    seen.insert(key.clone(), Arc::clone(value));
                    changed.insert(Dependency::new(plural, key));
                }
            }
        });
        if !changed.is_empty() {
            inboxes.announce(Notice::Changed(Arc::new(changed))).await;
        }
    }
}
