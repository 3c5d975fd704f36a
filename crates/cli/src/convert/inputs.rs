//! Loads all that the flags of `ephor convert` name.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use ephor_api::classic::{PolicyExceptionSpec, PolicySpec};
use ephor_convert::{Catalog, KnownKind};
use ephor_json::{Arena, Document, Json};
use ephor_policy::annotations::{DRY_RUN, PAUSED};
use ephor_policy::{ActivePolicy, Exception, Options, Policy, PolicyKind, PolicySet, Problem, Schemas};

use super::Flags;
use crate::input::policies::{check_schema, is_exception};
use crate::input::resources::{self, Key};
use crate::input::{Manifest, Source, Syntax, manifest_files};
use crate::kinds::Kinds;
use crate::terminal;

pub(super) struct Inputs {
    pub(super) policies: Vec<Classic>,
    /// What is classic too, and will not be in the output.
    pub(super) left_out: Vec<Error>,
    pub(super) resources: Vec<(KnownKind, Arc<Document>)>,
    pub(super) catalog: Rc<Catalog>,
}

/// A policy, and the exceptions that name it.
pub(super) struct Classic {
    pub(super) manifest: Manifest,
    pub(super) exceptions: Vec<Rc<Manifest>>,
}

impl Inputs {
    pub(super) fn load(flags: &Flags) -> Result<Self> {
        let (mut policies, mut exceptions, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        let files = flags.paths.iter().map(|path| manifest_files(path)).collect::<Result<Vec<_>>>()?;
        for file in files.concat() {
            let mut skipped = None;
            for manifest in Source::read(&file)?.objects(Syntax::Strict) {
                let manifest = manifest?;
                let (object, kind) = (manifest.json(), manifest.json().text_at(&["kind"]));
                match PolicyKind::of(object) {
                    Some(PolicyKind::ClusterPolicy | PolicyKind::Policy) => {
                        policies.push(Classic { manifest, exceptions: Vec::new() })
                    }
                    _ if !object.text_at(&["apiVersion"]).starts_with("kyverno.io/") && kind != "ClusterPolicy" => {
                        skipped.get_or_insert_with(|| manifest.place("kind"));
                    }
                    _ if is_exception(object) => exceptions.push(Rc::new(manifest)),
                    _ => left_out.push(
                        manifest
                            .error("kind", "only a ClusterPolicy, Policy or PolicyException of kyverno.io converts")
                            .context(name(object).to_owned()),
                    ),
                }
            }
            terminal::warn(skipped.map(|place| format!("{place}: skipped what is no classic policy or exception")));
        }
        ensure!(policies.len() + exceptions.len() + left_out.len() > 0, "found no classic policy to convert");
        for exception in &exceptions {
            check_schema::<PolicyExceptionSpec>(exception)?;
            let entries = exception.json().at(&["spec", "exceptions"]).and_then(Json::as_array).unwrap_or_default();
            for (index, entry) in entries.iter().enumerate() {
                let wanted = entry.text_at(&["policyName"]);
                match policies.iter_mut().find(|policy| policy.key() == wanted) {
                    Some(policy) if policy.exceptions.iter().any(|known| Rc::ptr_eq(known, exception)) => {}
                    Some(policy) => policy.exceptions.push(Rc::clone(exception)),
                    None => {
                        let cause = exception
                            .error(&format!("spec.exceptions[{index}]"), format!("give the policy {wanted} too"));
                        left_out.push(cause.context(format!("the exception {}", name(exception.json()))));
                    }
                }
            }
        }
        let mut kinds = Kinds::default();
        resources::manifests(&flags.crd_paths)?.iter().try_for_each(|definition| kinds.add_definition(definition))?;
        let objects = resources::load(&flags.resources, &kinds)?;
        let resources =
            objects.iter().map(|object| (known(&kinds, Key::of(object.root())), Arc::clone(object))).collect();
        Ok(Inputs { policies, left_out, resources, catalog: Rc::new(catalog(&kinds, &objects)?) })
    }
}

impl Classic {
    /// As exceptions name it.
    pub(super) fn key(&self) -> String {
        let key = Key::of(self.manifest.json());
        if key.kind == "Policy" && !key.namespace.is_empty() {
            format!("{}/{}", key.namespace, key.name)
        } else {
            key.name.into()
        }
    }

    /// For the self-check, so neither paused nor a dry run.
    pub(super) fn compile(&self) -> Result<Arc<ActivePolicy>> {
        check_schema::<PolicySpec>(&self.manifest)?;
        let object = self.manifest.json();
        if object.text_at(&["kind"]) == "Policy" && Key::of(object).namespace.is_empty() {
            return Err(self.manifest.error("metadata.namespace", "a Policy needs one to be checked"));
        }
        let compile = |object: Json<'_>| Policy::compile(object, &Options::default()).context("this is no policy");
        let (written, policy) = (compile(object)?, compile(switched_on(object).root())?);
        if let Some(problem) = refusals(written.problems()).chain(refusals(policy.problems())).next() {
            return Err(Error::msg(format!("{}: {problem}", self.manifest.place(&problem.field))));
        }
        let exceptions = self.exceptions.iter().filter_map(|exception| Exception::compile(exception.json()));
        let set = PolicySet::new([Arc::new(policy)], exceptions.map(Arc::new));
        set.policies().first().cloned().context("this is no policy")
    }
}

/// Two forms that are paused, or dry runs, would agree on doing nothing.
pub(super) fn switched_on(policy: Json<'_>) -> Document {
    let (arena, metadata) = (Arena::new(), policy.get("metadata").and_then(Json::as_object).unwrap_or_default());
    let annotations = metadata.get("annotations").and_then(Json::as_object).unwrap_or_default();
    let annotations = annotations.without(&arena, PAUSED).without(&arena, DRY_RUN);
    let metadata = metadata.with(&arena, "annotations", Json::Object(annotations));
    Json::Object(policy.as_object().unwrap_or_default().with(&arena, "metadata", Json::Object(metadata))).into()
}

/// What a cluster would refuse a policy for.
pub(super) fn refusals(problems: &[Problem]) -> impl Iterator<Item = &Problem> {
    problems.iter().filter(|problem| problem.is_refused())
}

fn name(object: Json<'_>) -> &str {
    Key::of(object).name
}

fn known(kinds: &Kinds, Key { api_version, kind, .. }: Key<'_>) -> KnownKind {
    KnownKind {
        api_version: api_version.into(),
        kind: kind.into(),
        plural: kinds.plural(api_version, kind),
        namespaced: kinds.is_namespaced(api_version, kind),
        table: kinds.schema(api_version, kind),
        examples: Vec::new(),
    }
}

fn catalog(kinds: &Kinds, objects: &[Arc<Document>]) -> Result<Catalog> {
    let typed = |(api_version, kind)| known(kinds, Key { api_version, kind, namespace: "", name: "" });
    let mut all: Vec<_> = kinds.with_schemas().map(typed).collect();
    for object in objects {
        let key = Key::of(object.root());
        match all.iter_mut().find(|own| own.api_version == key.api_version && own.kind == key.kind) {
            Some(own) => own.examples.push(Arc::clone(object)),
            None => all.push(KnownKind { examples: vec![Arc::clone(object)], ..known(kinds, key) }),
        }
    }
    let built_in = Schemas::built_in().answer("v1", "Pod").context("the built-in schemas lack Pods")?;
    Ok(Catalog { kinds: all, built_in, guess_plural: |kind| Kinds::default().plural("", kind) })
}
