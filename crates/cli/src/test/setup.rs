//! Loads all that one test names.

use std::collections::HashSet;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use ephor_json::Document;
use ephor_policy::Operation;

use super::file::{Expectation, Test};
use crate::input::payloads::{self, Form};
use crate::input::policies::{Family, Invalid, Loaded, Loader};
use crate::input::resources::{self, Key};
use crate::input::values::{self, ClusterResource, Context};
use crate::world::{Mode, World};

/// What a test prints before its rows. Tests run side by side, so it is kept until their turn.
#[derive(Default)]
pub(super) struct Log {
    pub(super) lines: Vec<String>,
    pub(super) warnings: Vec<String>,
}

pub(super) struct Setup {
    pub(super) policies: Vec<Loaded>,
    pub(super) invalid: Vec<Invalid>,
    pub(super) resources: Vec<Arc<Document>>,
    pub(super) targets: Vec<Arc<Document>>,
    pub(super) payloads: Vec<Payload>,
    pub(super) world: World,
}

pub(super) struct Payload {
    /// Its path, as the test wrote it.
    pub(super) name: String,
    pub(super) form: Form,
    pub(super) document: Arc<Document>,
}

impl Log {
    pub(super) fn say(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }
}

pub(super) fn prepare(test: &Test, log: &mut Log) -> Result<Setup> {
    let spec = &test.spec;
    log.say(format!("Loading test  ( {} ) ...", test.path.display()));
    check(test)?;
    let mut world = surroundings(test, log)?;

    log.say("  Loading policies ...");
    let mut loader = Loader::default();
    test.resolve(&spec.policies).iter().try_for_each(|path| loader.add_path(path))?;
    // The expectations that name such a policy fail as Not found.
    log.lines.extend(loader.malformed.iter().map(|error| format!("  ERROR: {error:#}")));
    let unused = |manifest: &crate::input::Manifest| {
        format!("{}: an exception counts only in a file under `exceptions`", manifest.place(""))
    };
    if spec.exceptions.is_empty() {
        log.warnings.extend(loader.stray_exceptions.iter().map(unused));
    }

    log.say("  Loading resources ...");
    let resources = distinct(resources::load(&test.resolve(&spec.resources), &world.kinds)?, log);
    let targets = distinct(resources::load(&test.resolve(&spec.target_resources), &world.kinds)?, log);
    let parameters = resources::load(&test.resolve(&spec.param_resources), &world.kinds)?;
    let payloads = payloads(test, log)?;
    world.add_objects(resources.iter(), &targets, &parameters);
    for file in
        spec.results.iter().map(|expectation| &expectation.clone_source_resource).filter(|file| !file.is_empty())
    {
        for source in resources::load(&[test.folder().join(file)], &world.kinds)? {
            world.clone_sources.add(&source, &world.kinds);
        }
    }
    if !spec.cluster_resources.is_empty() {
        log.say("Loading Kubernetes resources ...");
        add_cluster(test, &mut world, log)?;
    }
    if !spec.context.is_empty() {
        world.set_context(values::load::<Context>(&test.folder().join(&spec.context), &mut log.warnings)?.spec)?;
    }

    log.say("  Loading exceptions ...");
    loader.add_exception_paths(&test.resolve(&spec.exceptions))?;
    let mut policies = loader.bind()?;
    // Kyverno's `test` leaves cleanup policies out too, but whoever names one in a result means it to run.
    let is_named =
        |loaded: &Loaded| spec.results.iter().any(|wanted| wanted.policy_name() == loaded.policy().identity().name);
    policies.retain(|loaded| loaded.family != Family::Cleanup || is_named(loaded));
    log.say(format!(
        "  Applying {} to {} with {} ...",
        counted(policies.len() + loader.invalid.len(), "policy", "policies"),
        counted(resources.len(), "resource", "resources"),
        counted(loader.exception_count(), "exception", "exceptions"),
    ));
    log.warnings.append(&mut loader.warnings);
    log.warnings.extend(loader.invalid.iter().map(|invalid| format!("{}; the policy is not run", invalid.error)));
    Ok(Setup { policies, invalid: loader.invalid, resources, targets, payloads, world })
}

fn check(test: &Test) -> Result<()> {
    if test.is_outdated {
        let cause =
            "a test needs an apiVersion and a kind, and its name belongs in metadata; `ephor fix test` mends this";
        return Err(test.manifest.error("", cause));
    }
    for expectation in &test.spec.results {
        operation(expectation).map_err(|cause| test.manifest.error(&expectation.field("operation"), cause))?;
    }
    Ok(())
}

pub(super) fn operation(expectation: &Expectation) -> Result<Option<Operation>> {
    match Operation::parse(&expectation.operation) {
        None if expectation.operation.is_empty() => Ok(None),
        None | Some(Operation::Connect) => bail!("must be CREATE, UPDATE or DELETE"),
        Some(_) if expectation.is_deleting_policy => bail!("a DeletingPolicy sees no operation"),
        operation => Ok(operation),
    }
}

fn surroundings(test: &Test, log: &mut Log) -> Result<World> {
    let (spec, mut world) = (&test.spec, World::default());
    log.say("  Loading values/variables ...");
    match &spec.values {
        Some(inline) => world.set_values(inline.clone()).map_err(|cause| test.manifest.error("values", cause))?,
        None if spec.variables.is_empty() => {}
        None => world.load_values(&test.folder().join(&spec.variables), &mut log.warnings)?,
    }
    if !spec.userinfo.is_empty() {
        log.say("  Loading user infos ...");
        world.requester = Some(values::load(&test.folder().join(&spec.userinfo), &mut log.warnings)?);
    }
    let at = |field: &str, index: usize, cause: anyhow::Error| {
        test.manifest.error(&format!("{field}[{index}]"), format!("{cause:#}"))
    };
    for (index, mock) in spec.api_call_responses.iter().enumerate() {
        world.mocks.add_call(mock).map_err(|cause| at("apiCallResponses", index, cause))?;
    }
    for (index, mock) in spec.global_context_entries.iter().enumerate() {
        world.mocks.add_entry(mock, test.folder()).map_err(|cause| at("globalContextEntries", index, cause))?;
    }
    Ok(world)
}

fn add_cluster(test: &Test, world: &mut World, log: &mut Log) -> Result<()> {
    world.mode = Mode::TestWithCluster;
    for path in test.resolve(&test.spec.cluster_resources) {
        let cluster = values::load::<ClusterResource>(&path, &mut log.warnings)?.spec;
        for definition in resources::manifests(&test.resolve(&cluster.crds))? {
            world.kinds.add_definition(&definition)?;
        }
        for object in &cluster.resources {
            world.stand_in.add(&Arc::new(Document::encode(object)?), &world.kinds);
        }
    }
    Ok(())
}

fn payloads(test: &Test, log: &mut Log) -> Result<Vec<Payload>> {
    let spec = &test.spec;
    let single = Vec::from_iter(Some(&spec.json_payload).filter(|path| !path.is_empty()).map(PathBuf::from));
    let json = if spec.json_payloads.is_empty() { &single } else { &spec.json_payloads };
    let mut all = Vec::<Payload>::new();
    for (form, paths) in [(Form::Json, json), (Form::Http, &spec.http_payloads), (Form::Envoy, &spec.envoy_payloads)] {
        if !paths.is_empty() {
            log.say(format!("  Loading {} payloads ...", form.mode()));
        }
        for path in paths {
            let name = path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>();
            let name = name.display().to_string();
            if all.iter().all(|earlier| earlier.name != name) {
                all.push(Payload { name, form, document: payloads::load(&test.folder().join(path), form)? });
            }
        }
    }
    Ok(all)
}

/// Of objects with the same group, kind, namespace and name, the first.
fn distinct(objects: Vec<Arc<Document>>, log: &mut Log) -> Vec<Arc<Document>> {
    let mut seen = HashSet::new();
    let is_new = |object: &Arc<Document>| {
        let key = Key::of(object.root());
        let is_new = seen.insert([key.group_and_version().0, key.kind, key.namespace, key.name].map(String::from));
        if !is_new {
            log.say(format!("  warning: found duplicated resource {} {} {}", key.kind, key.name, key.namespace));
        }
        is_new
    };
    objects.into_iter().filter(is_new).collect()
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
