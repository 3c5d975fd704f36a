//! What policies see of the world: the invented request, and the answer to each lookup.

mod engine;
mod global;
mod live;
pub(crate) mod mocks;
mod request;
mod store;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use ephor_json::{Document, Json};
use ephor_lookup::{Answer, Collection, Failure, Lookup};
use ephor_policy::{Operation, Stage};
use serde::Serialize;
use serde_json::json;

pub(crate) use self::engine::Engine;
use self::live::Live;
use self::mocks::Mocks;
pub(crate) use self::store::Store;
use crate::input::policies::Family;
use crate::input::resources::{Key, NAME_LABEL};
use crate::input::values::{self, ContextSpec, Image, OPERATION, Requester, Values, Variables};
use crate::kinds::Kinds;

#[derive(Default)]
pub(crate) struct World {
    pub(crate) mode: Mode,
    pub(crate) kinds: Kinds,
    values: Values,
    /// The one that `globalValues` names.
    operation: Option<Operation>,
    /// From `--set`; these outrank the values.
    pub(crate) overrides: Variables,
    pub(crate) requester: Option<Requester>,
    pub(crate) mocks: Mocks,
    /// The resources, targets and parameters, and the objects of ClusterResource files.
    pub(crate) stand_in: Store,
    /// What rules on existing objects may change.
    targets: Store,
    /// What the bindings of Kubernetes' own policies may refer to, in the order given.
    parameters: Vec<Arc<Document>>,
    /// What classic generate rules may copy.
    pub(crate) clone_sources: Store,
    context: Store,
    images: Vec<Image>,
    /// `--registry`. Digests and signatures are read from registries without it too.
    pub(crate) reads_registries: bool,
    pub(crate) live: Live,
    pub(crate) engine: Engine,
    /// Policies run as the controllers run them, and not as Kyverno's command line does.
    pub(crate) as_in_cluster: bool,
    /// A Namespace in a file gets the label that the API server gives it, and Kyverno's command line does not.
    pub(crate) labels_namespaces: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Test,
    /// The stand-in is a whole cluster: a test with ClusterResource files, or a preview of files.
    TestWithCluster,
    Apply,
}

impl World {
    pub(crate) fn load_values(&mut self, path: &Path, warnings: &mut Vec<String>) -> Result<()> {
        self.set_values(values::load(path, warnings)?).with_context(|| path.display().to_string())
    }

    pub(crate) fn set_values(&mut self, values: Values) -> Result<()> {
        if let Some(given) = values.global_values.get(OPERATION) {
            let unknown =
                || anyhow!("globalValues: {OPERATION} must be CREATE, UPDATE, DELETE or CONNECT, not {given}");
            self.operation = Some(given.as_str().and_then(Operation::parse).ok_or_else(unknown)?);
        }
        self.values = values;
        Ok(())
    }

    /// Fills the stand-in cluster.
    pub(crate) fn add_objects<'a>(
        &mut self,
        objects: impl Iterator<Item = &'a Arc<Document>>,
        targets: &'a [Arc<Document>],
        parameters: &'a [Arc<Document>],
    ) {
        self.parameters = parameters.into();
        targets.iter().for_each(|target| self.targets.add(target, &self.kinds));
        targets.iter().chain(objects).chain(parameters).for_each(|object| self.stand_in.add(object, &self.kinds));
    }

    /// Whether a MutatingPolicy has existing objects to change.
    pub(crate) fn offers_targets(&self) -> bool {
        self.as_in_cluster || !self.targets.is_empty()
    }

    pub(crate) fn set_context(&mut self, context: ContextSpec) -> Result<()> {
        for object in &context.resources {
            self.context.add(&Arc::new(Document::encode(object)?), &self.kinds);
        }
        self.images = context.images;
        Ok(())
    }

    pub(crate) fn answer(&self, lookup: &Lookup, family: Family, stage: Stage) -> Answer {
        let is_classic = family.is_classic();
        match lookup {
            Lookup::Namespace { name } => self.namespace(name, is_classic || family == Family::Native),
            Lookup::Http(call) => self.mocks.http(call, family).unwrap_or_else(|| match self.mode {
                Mode::Test if is_classic => Err(Failure::NoSource),
                _ => self.live.answer(lookup),
            }),
            Lookup::Addresses { .. } => self.live.answer(lookup),
            Lookup::GlobalContext { name, projection } => self.global(name, projection, family, stage),
            Lookup::Roles { .. } => Err(Failure::NoSource),
            Lookup::Image(_) if is_classic && !self.reads_registries => Err(Failure::NoSource),
            Lookup::Image(wanted) if !is_classic => self.image(&wanted.reference, lookup),
            Lookup::Image(_)
            | Lookup::Digest(_)
            | Lookup::Verify(_)
            | Lookup::Referrer { .. }
            | Lookup::Layers(_)
            | Lookup::BlobSignature(_) => self.live.answer(lookup),
            _ if self.live.cluster.is_some() => self.live.answer(lookup),

            Lookup::Get { .. } | Lookup::List { .. } | Lookup::ResourceTypes { .. } => {
                self.objects(lookup, family, stage)
            }
            Lookup::ConfigMap { namespace, name } if self.mode == Mode::TestWithCluster => {
                Ok(self.stand_in.core("configmaps", namespace, name))
            }
            Lookup::ConfigMap { .. } => Err(Failure::NoSource),
            Lookup::Api { method, path, .. } => self.mocks.api(*method, path).unwrap_or_else(|| match self.mode {
                Mode::Test => Err(Failure::NoSource),
                Mode::TestWithCluster | Mode::Apply => self.stand_in.api(*method, path),
            }),
            Lookup::Create { .. } => Err(Failure::Other("only a cluster can answer a POST; use --cluster".into())),
            Lookup::Resource { api_version, kind } => {
                let (plural, namespaced) =
                    (self.kinds.plural(api_version, kind), self.kinds.is_namespaced(api_version, kind));
                encode(&json!({"resource": plural, "namespaced": namespaced}))
            }
            Lookup::Schema { api_version, kind } => Ok(self.kinds.schema(api_version, kind).unwrap_or_default()),
        }
    }

    /// An object of the cluster or of its stand-in, or null.
    pub(crate) fn find(&self, key: Key<'_>) -> Answer {
        let namespace = if self.kinds.is_namespaced(key.api_version, key.kind) { key.namespace } else { "" }.into();
        let (api_version, resource) = (key.api_version.into(), self.kinds.plural(key.api_version, key.kind));
        let lookup = Lookup::Get { collection: Collection { api_version, resource, namespace }, name: key.name.into() };
        if self.live.cluster.is_some() { self.live.answer(&lookup) } else { self.stand_in.answer(&lookup) }
    }

    fn image(&self, reference: &str, lookup: &Lookup) -> Answer {
        let is_online = self.reads_registries || self.mode == Mode::TestWithCluster || self.live.cluster.is_some();
        match self.images.iter().find(|image| image.image == reference) {
            Some(image) => encode(image),
            None if is_online => self.live.answer(lookup),
            None => Err(Failure::Other(format!("image data for {reference} not found in the context"))),
        }
    }

    /// Offline, a classic context entry that names no known entry defines nothing, so that values can stand in.
    fn global(&self, name: &str, projection: &str, family: Family, stage: Stage) -> Answer {
        let is_live = self.live.cluster.is_some();
        if self.mocks.has_entries() || !is_live && !family.is_classic() {
            return self.mocks.global(name, projection);
        }
        if !is_live && self.mode != Mode::Apply {
            return Err(Failure::NoSource);
        }
        let value = global::read(name, projection, |lookup| match lookup {
            Lookup::Get { collection, name } if !is_live => Ok(self.stand_in.in_any_namespace(collection, name)),
            Lookup::List { .. } if !is_live => self.stand_in.answer(lookup),
            _ => self.answer(lookup, family, stage),
        })?;
        if value.root().is_null() && !is_live { Err(Failure::NoSource) } else { Ok(value) }
    }

    fn namespace(&self, name: &str, always_exists: bool) -> Answer {
        let is_named =
            |namespace: &&Variables| namespace.get("metadata").and_then(|meta| meta.get("name")) == Some(&json!(name));
        if let Some(namespace) = self.values.namespaces.iter().find(is_named) {
            return encode(namespace);
        }
        if let Some(given) = self.values.namespace_selector.iter().find(|given| given.name == name) {
            return encode(&json!({"metadata": {"name": name, "labels": given.labels}}));
        }
        let stored = self.stand_in.core("namespaces", "", name);
        match self.mode {
            _ if self.live.cluster.is_some() => self.live.answer(&Lookup::Namespace { name: name.into() }),
            Mode::TestWithCluster => Ok(stored),
            // Its other labels come from the values alone, as in `apply`.
            Mode::Apply if always_exists && self.labels_namespaces && !stored.root().is_null() => {
                encode(&json!({"metadata": {"name": name, "labels": {NAME_LABEL: name}}}))
            }
            Mode::Test | Mode::Apply if always_exists => encode(&json!({"metadata": {"name": name}})),
            Mode::Test | Mode::Apply => Ok(Arc::default()),
        }
    }

    fn objects(&self, lookup: &Lookup, family: Family, stage: Stage) -> Answer {
        match (family, stage) {
            _ if self.as_in_cluster && self.context.can_answer(lookup) => self.context.answer(lookup),
            _ if self.as_in_cluster => self.stand_in.answer(lookup),
            (Family::Classic, Stage::Generate) => self.clone_sources.answer(lookup),
            (Family::Classic | Family::Cleanup, _) => self.stand_in.answer(lookup),
            _ if self.mode == Mode::TestWithCluster => self.stand_in.answer(lookup),
            (Family::Native, _) => self.parameters(lookup),
            (Family::Mutating, _) if self.targets.can_answer(lookup) => self.targets.answer(lookup),
            (Family::Mutating, Stage::MutateExisting) => self.context.answer(lookup),
            _ => self.context.answer_as_context_file(lookup),
        }
    }

    /// Kyverno looks at neither kind nor namespace here, and files of parameters are written accordingly.
    fn parameters(&self, lookup: &Lookup) -> Answer {
        let Lookup::Get { name, .. } = lookup else { return encode(&json!({"items": self.parameters})) };
        let is_named = |object: &&Arc<Document>| object.root().text_at(&["metadata", "name"]) == name;
        Ok(self.parameters.iter().find(is_named).cloned().unwrap_or_default())
    }
}

fn encode(value: &impl Serialize) -> Answer {
    Document::encode(value).map(Arc::new).map_err(|error| Failure::Other(error.to_string()))
}

fn shared(value: Json<'_>) -> Arc<Document> {
    Arc::new(value.into())
}
