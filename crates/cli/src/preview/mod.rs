//! `ephor preview`: judges each resource with the policies before a change and after it, and shows the difference.

mod effects;
mod exceptions;
mod output;
mod owners;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use jiff::{SignedDuration, Timestamp};

use self::effects::{Effect, What};
use self::owners::Name;
use crate::input::Manifest;
use crate::input::policies::{Loaded, Loader};
use crate::input::resources::Key;
use crate::pipeline::Pipeline;
use crate::sources::{self, Inputs, Sources, Standing, Subject, installed};
use crate::terminal;
use crate::world::{Mode, World};

/// Someone with no role, whom no policy is likely to favour.
const REQUESTER: &str = "ephor-preview";
/// 1 says that the preview could not be made.
const GATE_STATUS: u8 = 2;
const MANY_RESOURCES: usize = 200;

#[derive(Args)]
#[command(mut_arg("policies", |it| it.required(true).help("The new policies and exceptions: files, folders or git URLs")))]
#[command(mut_arg("resources", |it| it.help("Manifests: files, folders, or - for standard input. Without any, the cluster's objects")))]
#[command(mut_arg("enabled", |it| it.help("With --resource, still take today's policies from the cluster, and let it answer lookups")))]
pub(crate) struct Flags {
    /// Today's policies, in place of the cluster's. The new ones replace them all
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    base: Vec<PathBuf>,
    /// The format
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    /// Exit with status 2 if one of these is new; without a value, never
    #[arg(long, value_name = "EFFECT", value_delimiter = ',', num_args = 0.., require_equals = true, default_value = "denied,deleted,error")]
    fail_on: Vec<What>,
    /// Print an exception for each violation of the new policies, in place of the preview
    #[arg(long, conflicts_with = "output")]
    generate_exceptions: bool,
    /// How long those exceptions last, such as 720h
    #[arg(long, value_name = "DURATION", requires = "generate_exceptions", value_parser = ephor_formats::duration::parse)]
    generated_exception_ttl: Option<i64>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    standing: Standing,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

struct Entry<'p> {
    effect: Effect<'p>,
    owner: Name,
    /// The resource that was judged, if the effect is on another.
    trigger: Option<Name>,
    is_ended: bool,
}

/// `after` holds the new policies first, and then the cluster's that stay.
struct Change {
    before: Vec<Loaded>,
    after: Inputs,
}

pub(crate) fn run(flags: &Flags, out: &mut impl Write) -> Result<ExitCode> {
    let Change { before, after } = sources::with_loader(|loader| load(flags, loader))?;
    let (world, now, checked) = (&after.world, Timestamp::now(), after.subjects.len());
    let [old, new] = [&before, &after.policies].map(|policies| Pipeline { policies, world, now });
    let entries = terminal::map("Previewing", MANY_RESOURCES, &after.subjects, |subject| {
        let mut effects = effects::of(&new, subject);
        let (new, ended) = if flags.generate_exceptions {
            effects.retain(|effect| effect.violation.is_some() && is_proposed(effect.loaded));
            (effects, Vec::new())
        } else {
            effects::compare(&effects::of(&old, subject), &effects, &after.policies, world)
        };
        let all = new.into_iter().map(|effect| (effect, false)).chain(ended.into_iter().map(|effect| (effect, true)));
        all.map(|(effect, is_ended)| Entry::new(effect, is_ended, subject, world)).collect::<Vec<_>>()
    });
    let entries: Vec<_> = entries.into_iter().flatten().collect();
    if flags.generate_exceptions {
        let expiry = flags.generated_exception_ttl.map(|ttl| now.checked_add(SignedDuration::from_nanos(ttl)));
        exceptions::write(&entries, &world.engine, expiry.transpose()?, out)?;
        return Ok(ExitCode::SUCCESS);
    }
    match flags.output {
        Format::Text => output::text(&entries, checked, out)?,
        Format::Markdown => output::markdown(&entries, checked, out)?,
        Format::Json => writeln!(out, "{:#}", output::json(&entries, checked))?,
    }
    let is_stopped = entries.iter().any(|entry| !entry.is_ended && flags.fail_on.contains(&entry.effect.what));
    Ok(if is_stopped { GATE_STATUS.into() } else { ExitCode::SUCCESS })
}

impl<'p> Entry<'p> {
    fn new(mut effect: Effect<'p>, is_ended: bool, subject: &Subject, world: &World) -> Self {
        let (resource, name) = (subject.document.root(), Name::of(subject.document.root()));
        if effect.object == name {
            return Entry { effect, owner: owners::top(resource, world), trigger: None, is_ended };
        }
        if let Some(veiled) = effect.veiled.take() {
            effect.object = veiled.clone();
            return Entry { effect, owner: veiled, trigger: Some(name), is_ended };
        }
        let stored = (effect.what == What::Mutated).then(|| world.find(effect.object.key()).ok()).flatten();
        let stored = stored.filter(|object| !object.root().is_null());
        let owner = stored.map_or_else(|| effect.object.clone(), |object| owners::top(object.root(), world));
        Entry { effect, owner, trigger: Some(name), is_ended }
    }
}

fn load(flags: &Flags, loader: &mut Loader) -> Result<Change> {
    let given = &flags.sources;
    given.check()?;
    ensure!(given.payloads().next().is_none(), "a preview is of resources, and takes no payloads");
    let is_live = given.cluster.enabled || given.resources.is_empty();
    let mut world = sources::surroundings(given, is_live, &mut loader.warnings)?;
    (world.as_in_cluster, world.mode) = (true, if is_live { Mode::Apply } else { Mode::TestWithCluster });
    world.labels_namespaces = true;
    let served = if is_live { installed::kinds(&mut world)? } else { Vec::new() };
    flags.standing.set_up(&mut world, |_| Some(Standing::user(REQUESTER, &[])), &mut loader.warnings)?;

    sources::add_policies(given, &given.policies, loader)?;
    sources::add_exceptions(given, true, loader)?;
    if let Some(invalid) = loader.invalid.first() {
        bail!("{}; a cluster would refuse this policy", invalid.error);
    }
    ensure!(!loader.is_empty() || !flags.base.is_empty(), "found no policy to preview");
    let namespace = given.cluster.namespace.as_deref().unwrap_or("default");
    let mut subjects = sources::read(given, &given.resources, namespace, &world, loader)?;
    let mut today = Loader::default();
    sources::add_policies(given, &flags.base, &mut today)?;
    std::mem::take(&mut today.stray_exceptions).into_iter().try_for_each(|it| today.add_exception(it))?;
    if is_live && flags.base.is_empty() {
        for manifest in installed::policies(&world, &served, &mut loader.warnings)? {
            today.add_installed(manifest.clone());
            loader.add_installed(manifest);
        }
    }
    let (before, policies) = (today.bind()?, loader.bind()?);
    if given.resources.is_empty() {
        let differs = |loaded: &&Loaded, others: &[Loaded]| !others.iter().any(|other| is_same(loaded, other));
        let changed = policies.iter().filter(|it| flags.generate_exceptions && is_proposed(it) || differs(it, &before));
        let changed: Vec<_> = changed.chain(before.iter().filter(|it| differs(it, &policies))).collect();
        subjects = sources::list(given, &changed, &[], true, &mut world, &mut loader.warnings)?;
    }
    Ok(Change { before, after: Inputs::assemble(given, policies, subjects, world, loader)? })
}

fn is_proposed(loaded: &Loaded) -> bool {
    !loaded.manifest.written().is_in_cluster()
}

/// Whether two policies and their exceptions are written alike.
fn is_same(one: &Loaded, other: &Loaded) -> bool {
    let manifests = |loaded: &'_ Loaded| {
        let all = [&loaded.manifest].into_iter().chain(loaded.exceptions.iter().map(|(_, manifest)| manifest));
        all.map(|manifest: &Manifest| manifest.json().to_string()).collect::<Vec<_>>()
    };
    Key::of(one.manifest.json()) == Key::of(other.manifest.json()) && manifests(one) == manifests(other)
}
