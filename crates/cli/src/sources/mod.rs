//! Loads what `apply`, `explain` and `preview` work on: policies, resources, and the world around them.

mod flags;
pub(crate) mod installed;
mod listing;
mod standing;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use ephor_json::Document;

pub(crate) use self::flags::Sources;
use self::listing::Listing;
pub(crate) use self::standing::Standing;
use crate::input::payloads::{self, Form};
use crate::input::policies::{Invalid, Loaded, Loader, is_exception};
use crate::input::resources::Key;
use crate::input::values::{self, Context};
use crate::input::{Checkout, Written, resources};
use crate::terminal;
use crate::world::{Mode, World};

pub(crate) struct Inputs {
    pub(crate) policies: Vec<Loaded>,
    pub(crate) invalid: Vec<Invalid>,
    pub(crate) exceptions: usize,
    /// The resources, and then the payloads.
    pub(crate) subjects: Vec<Subject>,
    pub(crate) world: World,
}

/// A resource or a payload.
pub(crate) struct Subject {
    pub(crate) form: Form,
    pub(crate) document: Arc<Document>,
    /// `None` unless it is a resource from a file.
    pub(crate) written: Option<Written>,
}

impl Subject {
    pub(crate) fn stored(document: Arc<Document>) -> Self {
        Subject { form: Form::Resource, document, written: None }
    }

    pub(crate) fn key(&self) -> Key<'_> {
        Key::of(self.document.root())
    }
}

impl Inputs {
    /// As Kyverno's `apply` reads these flags.
    pub(crate) fn load(flags: &Sources) -> Result<Self> {
        with_loader(|loader| {
            let is_live = flags.cluster.enabled;
            let mut world = surroundings(flags, is_live, &mut loader.warnings)?;
            add_policies(flags, &flags.policies, loader)?;
            add_exceptions(flags, false, loader)?;
            let mut subjects = read(flags, if is_live { &[] } else { &flags.resources }, "default", &world, loader)?;
            let policies = bind(loader)?;
            if is_live {
                let all: Vec<_> = policies.iter().collect();
                subjects = list(flags, &all, &flags.resources, false, &mut world, &mut loader.warnings)?;
            } else if flags.cluster.namespace.is_some() || flags.cluster.cluster_wide_resources {
                loader.warnings.push("--namespace and --cluster-wide-resources count only with --cluster".into());
            }
            Inputs::assemble(flags, policies, subjects, world, loader)
        })
    }

    /// Adds the payloads, and the objects that policies may read.
    pub(crate) fn assemble(
        flags: &Sources,
        policies: Vec<Loaded>,
        mut subjects: Vec<Subject>,
        mut world: World,
        loader: &mut Loader,
    ) -> Result<Self> {
        let targets = resources::load(&flags.targets, &world.kinds)?;
        let parameters = resources::load(&flags.parameters, &world.kinds)?;
        world.add_objects(subjects.iter().map(|subject| &subject.document), &targets, &parameters);
        for (form, path) in flags.payloads() {
            subjects.push(Subject { form, document: payloads::load(path, form)?, written: None });
        }
        if subjects.is_empty() {
            loader.warnings.push("there is no resource to apply the policies to".into());
        }
        let (invalid, exceptions) = (std::mem::take(&mut loader.invalid), loader.exception_count());
        Ok(Inputs { policies, invalid, exceptions, subjects, world })
    }
}

/// The loader's warnings are printed even if loading fails.
pub(crate) fn with_loader<T>(load: impl FnOnce(&mut Loader) -> Result<T>) -> Result<T> {
    let mut loader = Loader::default();
    let loaded = load(&mut loader);
    terminal::warn(&loader.warnings);
    loaded
}

pub(crate) fn bind(loader: &mut Loader) -> Result<Vec<Loaded>> {
    let policies = loader.bind()?;
    ensure!(policies.len() + loader.invalid.len() > 0, "found no policy to apply");
    Ok(policies)
}

/// The resources in files. Those that name no namespace are put in `namespace`.
pub(crate) fn read(
    flags: &Sources,
    paths: &[PathBuf],
    namespace: &str,
    world: &World,
    loader: &mut Loader,
) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    for manifest in resources::manifests(paths)? {
        let document = resources::admitted_to(namespace, manifest.json(), &world.kinds);
        let labelled = world.labels_namespaces.then(|| resources::labelled_namespace(document.root())).flatten();
        let document = labelled.unwrap_or(document);
        subjects.push(Subject { form: Form::Resource, document, written: Some(manifest.written().clone()) });
        if flags.exceptions_within_resources && is_exception(manifest.json()) {
            loader.add_exception(manifest)?;
        }
    }
    Ok(subjects)
}

/// The cluster's objects that the policies may match. If `strict`, a kind that cannot be listed is always an error.
pub(crate) fn list(
    flags: &Sources,
    policies: &[&Loaded],
    names: &[PathBuf],
    strict: bool,
    world: &mut World,
    warnings: &mut Vec<String>,
) -> Result<Vec<Subject>> {
    let cluster = world.live.cluster.as_ref().context("there is no cluster to list")?;
    let listing = Listing { cluster, flags: &flags.cluster, strict, warnings };
    let objects = world.live.wait(listing.objects(policies, names, &mut world.kinds))??;
    Ok(objects.into_iter().map(Subject::stored).collect())
}

pub(crate) fn surroundings(flags: &Sources, is_live: bool, warnings: &mut Vec<String>) -> Result<World> {
    let mut world = World::default();
    (world.mode, world.reads_registries) = (Mode::Apply, flags.registry);
    for definition in resources::manifests(&flags.crd_paths)? {
        world.kinds.add_definition(&definition)?;
    }
    if let Some(path) = &flags.values_file {
        world.load_values(path, warnings)?;
    }
    for pair in &flags.set {
        let (key, value) = values::assignment(pair).context("--set")?;
        world.overrides.entry(key.into()).or_insert_with(|| value.into());
    }
    world.requester = flags.userinfo.as_ref().map(|path| values::load(path, warnings)).transpose()?;
    if let Some(path) = &flags.context_file {
        world.set_context(values::load::<Context>(path, warnings)?.spec)?;
    }
    if is_live {
        world.live.connect(&flags.cluster.connection)?;
    }
    Ok(world)
}

pub(crate) fn add_policies(flags: &Sources, paths: &[PathBuf], loader: &mut Loader) -> Result<()> {
    let credentials = flags.username.as_deref().zip(flags.password.as_deref());
    for path in paths {
        let checkout = Checkout::of(path, flags.git_branch.as_deref(), credentials)?;
        if checkout.is_clone() {
            loader.add_what_loads(&checkout.path)?;
        } else {
            loader.add_path(&checkout.path)?;
        }
        if !loader.malformed.is_empty() {
            bail!(loader.malformed.iter().map(|error| format!("{error:#}")).collect::<Vec<_>>().join("\n"));
        }
    }
    Ok(())
}

/// Adds the exceptions of `--exception`, and those among the policies if they are wanted.
pub(crate) fn add_exceptions(flags: &Sources, among_policies: bool, loader: &mut Loader) -> Result<()> {
    for manifest in std::mem::take(&mut loader.stray_exceptions) {
        if among_policies || flags.exceptions_within_policies {
            loader.add_exception(manifest)?;
        } else if flags.exceptions.is_empty() {
            let place = manifest.place("");
            loader.warnings.push(format!("{place}: this exception counts only with --exceptions-within-policies"));
        }
    }
    loader.add_exception_paths(&flags.exceptions)
}
