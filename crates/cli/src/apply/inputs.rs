//! Loads all that the flags of `ephor apply` name.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use ephor_json::Document;

use super::Flags;
use super::listing::Listing;
use crate::input::payloads::{self, Form};
use crate::input::policies::{Invalid, Loaded, Loader, is_exception};
use crate::input::values::{self, Context};
use crate::input::{Checkout, resources};
use crate::terminal;
use crate::world::{Mode, World};

pub(super) struct Inputs {
    pub(super) policies: Vec<Loaded>,
    pub(super) invalid: Vec<Invalid>,
    pub(super) exceptions: usize,
    /// The resources, and then the payloads.
    pub(super) subjects: Vec<(Form, Arc<Document>)>,
    pub(super) world: World,
}

impl Inputs {
    pub(super) fn load(flags: &Flags) -> Result<Self> {
        let mut loader = Loader::default();
        let inputs = Self::load_with(flags, &mut loader);
        terminal::warn(&loader.warnings);
        inputs
    }

    fn load_with(flags: &Flags, loader: &mut Loader) -> Result<Self> {
        let mut world = surroundings(flags, &mut loader.warnings)?;
        add_policies(flags, loader)?;
        loader.add_exception_paths(&flags.exceptions)?;

        let mut objects = Vec::new();
        for manifest in resources::manifests(if flags.cluster.enabled { &[] } else { &flags.resources })? {
            objects.push(resources::admitted(manifest.json(), &world.kinds));
            if flags.exceptions_within_resources && is_exception(manifest.json()) {
                loader.add_exception(manifest)?;
            }
        }
        let (policies, invalid) = (loader.bind()?, std::mem::take(&mut loader.invalid));
        ensure!(policies.len() + invalid.len() > 0, "found no policy to apply");
        if let Some(cluster) = &world.live.cluster {
            let listing = Listing { cluster, flags: &flags.cluster, warnings: &mut loader.warnings };
            objects = world.live.wait(listing.objects(&policies, &flags.resources, &mut world.kinds))??;
        } else if flags.cluster.namespace.is_some() || flags.cluster.cluster_wide_resources {
            loader.warnings.push("--namespace and --cluster-wide-resources count only with --cluster".into());
        }
        let targets = resources::load(&flags.targets, &world.kinds)?;
        let parameters = resources::load(&flags.parameters, &world.kinds)?;
        world.add_objects(objects.iter(), &targets, &parameters);
        let mut subjects: Vec<_> = objects.into_iter().map(|object| (Form::Resource, object)).collect();
        for (form, path) in flags.payloads() {
            subjects.push((form, payloads::load(path, form)?));
        }
        if subjects.is_empty() {
            loader.warnings.push("there is no resource to apply the policies to".into());
        }
        Ok(Inputs { policies, invalid, exceptions: loader.exception_count(), subjects, world })
    }
}

fn surroundings(flags: &Flags, warnings: &mut Vec<String>) -> Result<World> {
    let mut world = World::default();
    world.mode = Mode::Apply;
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
    if flags.cluster.enabled {
        world.live.connect(&flags.cluster.connection)?;
    }
    Ok(world)
}

fn add_policies(flags: &Flags, loader: &mut Loader) -> Result<()> {
    let credentials = flags.username.as_deref().zip(flags.password.as_deref());
    for path in &flags.policies {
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
    for manifest in std::mem::take(&mut loader.stray_exceptions) {
        if flags.exceptions_within_policies {
            loader.add_exception(manifest)?;
        } else if flags.exceptions.is_empty() {
            let place = manifest.place("");
            loader.warnings.push(format!("{place}: this exception counts only with --exceptions-within-policies"));
        }
    }
    Ok(())
}
