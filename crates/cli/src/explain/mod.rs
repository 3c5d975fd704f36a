//! `ephor explain`: why each rule passed, failed, was skipped or did not match.

mod account;
mod changes;
mod lookups;
mod secrecy;
mod silent;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use ephor_formats::api::api_version;
use ephor_policy::{Operation, PolicyKind, Stage};
use ephor_runtime::discovery::Resource;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::account::{Account, Depth, explain, gist, rule_name};
pub(crate) use self::changes::Change;
pub(crate) use self::secrecy::{Secrecy, Veil};
use crate::input::STDIN;
use crate::input::payloads::Form;
use crate::input::policies::Loader;
use crate::input::resources::Key;
use crate::pipeline::Pipeline;
use crate::sources::{self, Inputs, Sources, Standing, Subject, installed};
use crate::terminal;
use crate::world::World;

#[derive(Args)]
#[command(mut_arg("policies", |it| it.help("Policies: files, folders or git URLs. Without any, those of the cluster")))]
#[command(mut_arg("resources", |it| it.help("The resource: a file, - for standard input, or KIND/NAME in the cluster")))]
#[command(mut_arg("enabled", |it| it.help("Let the cluster answer lookups. Nothing is written")))]
#[command(mut_arg("namespace", |it| it.help("The resource's namespace, unless its file names one")))]
pub(crate) struct Flags {
    /// The format
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    /// Also explain the rules that pass or are for other kinds
    #[arg(short, long)]
    detailed: bool,
    /// What is done to the resource. An UPDATE changes nothing
    #[arg(long, value_name = "VERB", ignore_case = true, value_parser = ["CREATE", "UPDATE", "DELETE"])]
    operation: Option<String>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    standing: Standing,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Explanation {
    resource: Value,
    #[serde(skip)]
    title: String,
    verdict: Fate,
    /// Why it is unseen.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    rules: Vec<Account>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Fate {
    Allowed,
    Changed,
    Denied,
    Unseen,
}

pub(crate) fn run(mut flags: Flags, out: &mut impl Write) -> Result<()> {
    // `ephor explain pod/web`, as one would say it to kubectl.
    let is_object = |path: &PathBuf| path.components().count() == 2 && !path.exists();
    if flags.sources.resources.is_empty() && flags.sources.policies.iter().all(is_object) {
        flags.sources.resources = std::mem::take(&mut flags.sources.policies);
    }
    let inputs = sources::with_loader(|loader| load(&flags, loader))?;
    terminal::warn(inputs.invalid.iter().map(|invalid| format!("{}; the policy is not run", invalid.error)));
    let pipeline = Pipeline { policies: &inputs.policies, world: &inputs.world, now: jiff::Timestamp::now() };
    let operation = flags.operation.as_ref().and_then(|verb| Operation::parse(&verb.to_ascii_uppercase()));
    let explanations = inputs.subjects.iter().map(|subject| Explanation::of(subject, &pipeline, operation));
    if let Format::Json = flags.output {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&explanations.collect::<Vec<_>>())?)?);
    }
    let layout = text::Layout { is_detailed: flags.detailed, colour: terminal::has_colour() };
    for (number, explanation) in explanations.enumerate() {
        write!(out, "{}", if number > 0 { "\n" } else { "" })?;
        layout.write(&explanation, out)?;
    }
    Ok(())
}

impl Explanation {
    fn of(subject: &Subject, pipeline: &Pipeline<'_>, operation: Option<Operation>) -> Self {
        let (key, rules) = (subject.key(), explain(pipeline, subject, operation, Depth::All).1);
        let is_resource = subject.form == Form::Resource;
        // The API server enforces its own policies, whatever the webhooks leave out.
        let denies_itself = |it: &Account| it.denies && PolicyKind::NATIVE.iter().any(|kind| kind.name() == it.kind);
        let is_barred = is_resource && !rules.iter().any(denies_itself);
        let reason = is_barred.then(|| pipeline.world.barrier(subject.document.root())).flatten();
        let changes =
            |it: &Account| it.stage != Stage::MutateExisting && it.skipped_for.is_none() && !it.changes.is_empty();
        let verdict = match reason {
            Some(_) => Fate::Unseen,
            None if rules.iter().any(|account| account.denies) => Fate::Denied,
            None if rules.iter().any(changes) => Fate::Changed,
            None => Fate::Allowed,
        };
        let title = if is_resource { key.title() } else { format!("The {} payload", subject.form.mode()) };
        let resource =
            json!({"apiVersion": key.api_version, "kind": key.kind, "namespace": key.namespace, "name": key.name});
        Explanation { resource, title, verdict, reason, rules }
    }
}

fn load(flags: &Flags, loader: &mut Loader) -> Result<Inputs> {
    let given = &flags.sources;
    given.check()?;
    let has_subject = !given.resources.is_empty() || given.payloads().next().is_some();
    ensure!(has_subject, "name a resource: --resource FILE, or --resource KIND/NAME for one in the cluster");
    let is_live = given.cluster.enabled || given.policies.is_empty();
    let mut world = sources::surroundings(given, is_live, &mut loader.warnings)?;
    (world.as_in_cluster, world.labels_namespaces) = (is_live, true);
    let served = if is_live { installed::kinds(&mut world)? } else { Vec::new() };
    flags.standing.set_up(
        &mut world,
        |world| is_live.then(|| Standing::own_user(world)).flatten(),
        &mut loader.warnings,
    )?;
    sources::add_policies(given, &given.policies, loader)?;
    sources::add_exceptions(given, false, loader)?;
    if given.policies.is_empty() {
        installed::policies(&world, &served, &mut loader.warnings)?.into_iter().for_each(|it| loader.add_installed(it));
    }
    let usual = world.live.cluster.as_ref().map_or("default", |cluster| cluster.client().default_namespace());
    let namespace = given.cluster.namespace.as_deref().unwrap_or(usual);
    let is_file = |path: &PathBuf| !is_live || path.exists() || path == Path::new(STDIN);
    let (files, names): (Vec<_>, Vec<_>) = given.resources.iter().cloned().partition(is_file);
    let mut subjects = sources::read(given, &files, namespace, &world, loader)?;
    for name in names {
        subjects.push(stored(&name.to_string_lossy(), namespace, &served, &world)?);
    }
    Inputs::assemble(given, sources::bind(loader)?, subjects, world, loader)
}

/// `text` is `deployment/web`, `deployments/web` or `deployments.apps/web`.
fn stored(text: &str, namespace: &str, served: &[Resource], world: &World) -> Result<Subject> {
    let (kind, name) = text.split_once('/').with_context(|| format!("{text} is no file, and no KIND/NAME"))?;
    let (kind, group) = kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
    let is_meant = |it: &&Resource| {
        [&it.kind, &it.plural].iter().any(|own| own.eq_ignore_ascii_case(kind))
            && group.is_none_or(|named| named == it.group)
    };
    let resource = served.iter().find(is_meant);
    let resource = resource.with_context(|| format!("{text} is no file, and the cluster has no kind {kind:?}"))?;
    let api_version = api_version(&resource.group, &resource.version);
    let namespace = if resource.namespaced { namespace } else { "" };
    let key = Key { api_version: &api_version, kind: &resource.kind, namespace, name };
    let object = world.find(key).with_context(|| format!("failed to read {}", key.title()))?;
    ensure!(!object.root().is_null(), "{} is not in the cluster", key.title());
    Ok(Subject::stored(object))
}
