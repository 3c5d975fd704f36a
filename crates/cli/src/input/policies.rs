//! Policies and their exceptions, from files to a compiled set.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result, ensure};
use ephor_api::{cel, classic};
use ephor_json::{Arena, Json};
use ephor_policy::annotations::PAUSED;
use ephor_policy::{ActivePolicy, Exception, Mode, Options, Policy, PolicyKind, PolicySet, Problem, Severity};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;

use super::native::{self, Natives};
use super::payloads::Form;
use super::resources::Key;
use super::schema::{Misfit, Schemas, Spelling};
use super::walk::manifest_files;
use super::{Manifest, Source, Syntax};

const TOP_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// The policy kinds that Kyverno's command line treats alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Classic,
    Cleanup,
    Validating,
    Mutating,
    Generating,
    Deleting,
    Images,
    /// Kubernetes' own admission policies.
    Native,
}

/// A policy that can run.
pub(crate) struct Loaded {
    pub(crate) active: Arc<ActivePolicy>,
    pub(crate) family: Family,
    pub(crate) form: Form,
    pub(crate) manifest: Manifest,
    /// The exceptions that name it.
    pub(crate) exceptions: Vec<(Arc<Exception>, Manifest)>,
}

/// A classic policy that admission would refuse. It is not run.
pub(crate) struct Invalid {
    pub(crate) name: String,
    pub(crate) error: String,
}

/// Collects policies and exceptions, and what was wrong on the way.
#[derive(Default)]
pub(crate) struct Loader {
    schemas: Schemas,
    policies: Vec<(Arc<Policy>, Family, Form, Manifest)>,
    natives: Natives,
    exceptions: Vec<(Arc<Exception>, Manifest)>,
    /// The exceptions that lay among the policies, and count only if asked for.
    pub(crate) stray_exceptions: Vec<Manifest>,
    pub(crate) invalid: Vec<Invalid>,
    /// Documents that are no YAML, or do not fit their kind's schema.
    pub(crate) malformed: Vec<Error>,
    pub(crate) warnings: Vec<String>,
}

impl Family {
    /// Whether its rules read variables and context entries.
    pub(crate) fn is_classic(self) -> bool {
        matches!(self, Family::Classic | Family::Cleanup)
    }
}

impl Loaded {
    pub(crate) fn policy(&self) -> &Policy {
        self.active.policy()
    }
}

impl Loader {
    /// Adds the policies of a file, or of all the files in a folder.
    pub(crate) fn add_path(&mut self, path: &Path) -> Result<()> {
        manifest_files(path)?.iter().try_for_each(|file| self.add_file(file))
    }

    /// As [`Loader::add_path`], for a repository, which holds all sorts of files. What does not load is a warning.
    pub(crate) fn add_what_loads(&mut self, path: &Path) -> Result<()> {
        for file in manifest_files(path)? {
            let failure = self.add_file(&file).err();
            self.warnings.extend(self.malformed.drain(..).chain(failure).map(|error| format!("skipped {error:#}")));
        }
        Ok(())
    }

    fn objects_in(&mut self, file: &Path) -> Result<Vec<Result<Manifest>>> {
        let source = Source::read(file)?;
        let objects = source.objects(Syntax::Strict);
        if objects.is_empty() {
            self.warnings.push(format!("{}: the file is empty", source.name));
        }
        Ok(objects)
    }

    fn add_file(&mut self, file: &Path) -> Result<()> {
        let mut others = Vec::new();
        for manifest in self.objects_in(file)? {
            match manifest {
                Ok(manifest) => match PolicyKind::of(manifest.json()).or_else(|| native::kind_of(manifest.json())) {
                    Some(kind) => self.add_policy(kind, manifest)?,
                    None if is_exception(manifest.json()) => self.stray_exceptions.push(manifest),
                    None => others.extend(self.unless_meant_as_policy(manifest)),
                },
                Err(error) => self.malformed.push(error),
            }
        }
        if let Some((first, rest)) = others.split_first() {
            let more =
                if rest.is_empty() { String::new() } else { format!(", nor are {} more in the file", rest.len()) };
            self.warnings.push(format!("{}: skipped, because this is no policy{more}", first.place("kind")));
        }
        Ok(())
    }

    /// Skipping a policy with a slip in its type would let everything pass.
    fn unless_meant_as_policy(&mut self, manifest: Manifest) -> Option<Manifest> {
        let object = manifest.json();
        let (api_version, kind) = (object.text_at(&["apiVersion"]), object.text_at(&["kind"]));
        let group = api_version.split('/').next().unwrap_or_default();
        let is_ours = PolicyKind::ALL.iter().any(|known| known.group() == group) && kind != "GlobalContextEntry";
        let error = match PolicyKind::ALL.iter().chain(&PolicyKind::NATIVE).find(|known| known.name() == kind) {
            Some(known) if kind != "Policy" || is_ours || group.is_empty() => {
                manifest.error("apiVersion", format!("must be {}/{}", known.group(), known.stored_version()))
            }
            None if is_ours => manifest.error("kind", format!("{kind:?} is no kind of policy")),
            _ => return Some(manifest),
        };
        self.malformed.push(error);
        None
    }

    fn add_policy(&mut self, kind: PolicyKind, manifest: Manifest) -> Result<()> {
        use PolicyKind::*;
        let (object, schemas) = (manifest.json(), &mut self.schemas);
        let (family, fit) = match kind {
            ClusterPolicy | Policy => (Family::Classic, fit::<classic::PolicySpec>(schemas, object)),
            ClusterCleanupPolicy | CleanupPolicy => {
                (Family::Cleanup, fit::<classic::CleanupPolicySpec>(schemas, object))
            }
            ValidatingPolicy | NamespacedValidatingPolicy => {
                (Family::Validating, fit::<cel::ValidatingPolicySpec>(schemas, object))
            }
            MutatingPolicy | NamespacedMutatingPolicy => {
                (Family::Mutating, fit::<cel::MutatingPolicySpec>(schemas, object))
            }
            GeneratingPolicy | NamespacedGeneratingPolicy => {
                (Family::Generating, fit::<cel::GeneratingPolicySpec>(schemas, object))
            }
            DeletingPolicy | NamespacedDeletingPolicy => {
                (Family::Deleting, fit::<cel::DeletingPolicySpec>(schemas, object))
            }
            ValidatingAdmissionPolicy | MutatingAdmissionPolicy => {
                (Family::Native, native::check(kind, object, schemas))
            }
            ImageValidatingPolicy | NamespacedImageValidatingPolicy => {
                (Family::Images, fit::<cel::image::ImageValidatingPolicySpec>(schemas, object))
            }
        };
        match fit {
            Ok(()) if family == Family::Native => self.natives.add(kind, manifest),
            Ok(()) => {
                self.keep(ephor_policy::Policy::compile_as(kind, object, &Options::default()), family, &manifest)?
            }
            Err(misfit) if misfit.is_unknown_field => return Err(manifest.error(&misfit.field, misfit.cause)),
            Err(misfit) => self.malformed.push(manifest.error(&misfit.field, misfit.cause)),
        }
        Ok(())
    }

    fn keep(&mut self, policy: Policy, family: Family, manifest: &Manifest) -> Result<()> {
        let fatal = if family == Family::Classic { Severity::Refusal } else { Severity::Fault };
        let (faults, doubts): (Vec<_>, Vec<_>) =
            policy.problems().iter().partition(|problem| problem.severity >= fatal);
        if faults.is_empty() {
            let refusals = doubts.into_iter().filter(|problem| problem.is_refused());
            let refused = |problem| format!("{}; a cluster would refuse this policy", describe(manifest, [problem]));
            self.warnings.extend(refusals.map(refused));
            if policy.mode() == Mode::Paused {
                self.warnings.push(format!("{} is paused by {PAUSED}, and matches nothing", policy.identity().key));
            }
            let mode = manifest.json().text_at(&["spec", "evaluation", "mode"]);
            let has_modes = family == Family::Validating || family == Family::Images && mode == "JSON";
            let form = if has_modes { Form::of_mode(mode) } else { Form::Resource };
            self.policies.push((Arc::new(policy), family, form, manifest.clone()));
        } else if family == Family::Classic {
            self.invalid.push(Invalid { name: policy.identity().name.clone(), error: describe(manifest, faults) });
        } else {
            return Err(Error::msg(describe(manifest, faults)));
        }
        Ok(())
    }

    /// Adds the exceptions of files that hold nothing else.
    pub(crate) fn add_exception_paths(&mut self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            for file in manifest_files(path)? {
                for manifest in self.objects_in(&file)? {
                    self.add_exception(manifest?)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn add_exception(&mut self, manifest: Manifest) -> Result<()> {
        let object = manifest.json();
        let exception = Exception::compile(object).ok_or_else(|| manifest.error("kind", "must be PolicyException"))?;
        let fit = match object.text_at(&["apiVersion"]).starts_with("kyverno.io/") {
            true => fit::<classic::PolicyExceptionSpec>(&mut self.schemas, object),
            false => fit::<cel::PolicyExceptionSpec>(&mut self.schemas, object),
        };
        fit.map_err(|misfit| manifest.error(&misfit.field, misfit.cause))?;
        let (faults, doubts): (Vec<_>, Vec<_>) =
            exception.problems().iter().partition(|problem| problem.severity == Severity::Fault);
        if !faults.is_empty() {
            return Err(Error::msg(describe(&manifest, faults)));
        }
        self.warnings
            .extend(doubts.into_iter().filter(|doubt| doubt.is_refused()).map(|doubt| describe(&manifest, [doubt])));
        self.warnings.extend(exception.notice(jiff::Timestamp::now()));
        self.exceptions.push((Arc::new(exception), manifest));
        Ok(())
    }

    /// Adds a policy or an exception of a cluster, unless one of the same name has been added.
    pub(crate) fn add_installed(&mut self, manifest: Manifest) {
        let is_same = |other: &Manifest| {
            let [own, other] = [&manifest, other].map(|it| Key::of(it.json()));
            (own.group_and_version().0, own.kind, own.name) == (other.group_and_version().0, other.kind, other.name)
                && (own.namespace == other.namespace
                    || [own.namespace, other.namespace] == ["default", ""]
                    || own.namespace.is_empty())
        };
        if self.policies.iter().map(|policy| &policy.3).chain(self.exceptions.iter().map(|it| &it.1)).any(is_same) {
            return;
        }
        let added = match PolicyKind::of(manifest.json()) {
            Some(kind) => self.add_policy(kind, manifest),
            None => self.add_exception(manifest),
        };
        self.warnings.extend(self.malformed.drain(..).chain(added.err()).map(|error| format!("skipped {error:#}")));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.exceptions.is_empty() && self.natives.is_empty()
    }

    pub(crate) fn exception_count(&self) -> usize {
        self.exceptions.len()
    }

    /// Binds the policies to their exceptions, in the order in which they were added.
    pub(crate) fn bind(&mut self) -> Result<Vec<Loaded>> {
        for (policy, manifest) in std::mem::take(&mut self.natives).compile(&mut self.warnings) {
            self.keep(policy, Family::Native, &manifest)?;
        }
        let policies = self.policies.iter().map(|(policy, ..)| Arc::clone(policy));
        let set = PolicySet::new(policies, self.exceptions.iter().map(|(exception, _)| Arc::clone(exception)));
        for (unusable, problems) in set.policies().iter().flat_map(|active| active.unusable_exceptions()) {
            if let Some((_, manifest)) = self.exceptions.iter().find(|(exception, _)| Arc::ptr_eq(exception, unusable))
            {
                // A cluster goes on without such an exception.
                ensure!(manifest.written().is_in_cluster(), describe(manifest, problems));
                self.warnings.push(format!("skipped {}", describe(manifest, problems)));
            }
        }
        let load = |(active, (_, family, form, manifest)): (&Arc<ActivePolicy>, _)| {
            let is_own = |(exception, _): &&_| active.exceptions().any(|own| Arc::ptr_eq(own, exception));
            let exceptions = self.exceptions.iter().filter(is_own).cloned().collect();
            Loaded { active: Arc::clone(active), family, form, manifest, exceptions }
        };
        Ok(set.policies().iter().zip(std::mem::take(&mut self.policies)).map(load).collect())
    }
}

pub(crate) fn is_exception(object: Json<'_>) -> bool {
    let group = object.text_at(&["apiVersion"]).split('/').next();
    object.text_at(&["kind"]) == "PolicyException" && matches!(group, Some("kyverno.io" | "policies.kyverno.io"))
}

/// Whether an API server would take the object, whose `spec` is a `Spec`.
pub(super) fn fit<Spec: JsonSchema>(schemas: &mut Schemas, object: Json<'_>) -> Result<(), Misfit> {
    let (arena, fields) = (Arena::new(), object.as_object().unwrap_or_default());
    if let Some((key, _)) = fields.iter().find(|(key, _)| !TOP_FIELDS.contains(key)) {
        return Err(Misfit::unknown_field(key, TOP_FIELDS.into_iter()));
    }
    schemas.conform::<ObjectMeta>(&arena, fields.get("metadata").unwrap_or_default(), "metadata", Spelling::Exact)?;
    schemas.conform::<Spec>(&arena, fields.get("spec").unwrap_or_default(), "spec", Spelling::Exact).map(drop)
}

pub(crate) fn check_schema<Spec: JsonSchema>(manifest: &Manifest) -> Result<()> {
    fit::<Spec>(&mut Schemas::default(), manifest.json()).map_err(|misfit| manifest.error(&misfit.field, misfit.cause))
}

fn describe<'a>(manifest: &Manifest, problems: impl IntoIterator<Item = &'a Problem>) -> String {
    let lines = problems.into_iter().map(|problem| format!("{}: {problem}", manifest.place(&problem.field)));
    lines.collect::<Vec<_>>().join("\n")
}
