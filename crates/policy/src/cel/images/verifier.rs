//! One policy's images in one request. It answers the image functions of the policy's expressions.

use std::cell::{Cell, RefCell};

use ephor_api::cel::image::Attestation;
use ephor_cel::{Evaluation, ImageName, Images, Inputs, Variables};
use ephor_formats::glob;
use ephor_jmespath::image::{DefaultRegistry, Image};
use ephor_json::Json;
use ephor_lookup::image::{Access, Attestor, Claim};
use ephor_lookup::{Failure, Miss};

use super::ImagePolicy;
use super::attestors::Built;
use crate::evaluate::{Halt, Scene};
use crate::images::{Keyring, NO_SUCH_TAG, Registry};
use crate::{Needed, Policy};

const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// Computed on first use, and borrowed meanwhile.
type Lazy<T> = RefCell<Option<Result<T, String>>>;

pub(in crate::cel) struct Verifier<'a> {
    pub(super) spec: &'a ImagePolicy,
    pub(super) policy: &'a Policy,
    pub(super) scene: Scene<'a>,
    variables: &'a Variables,
    inputs: Inputs<'a>,
    filtering: RefCell<Evaluation<'a>>,
    groups: Lazy<Json<'a>>,
    attestors: Vec<Lazy<Built>>,
    /// An attestor's or an extractor's expression is running.
    nested: Cell<bool>,
    pub(super) checks: RefCell<Vec<Check<'a>>>,
}

/// One attestor's word on one image.
pub(super) struct Check<'a> {
    pub(super) image: &'a str,
    attestation: Option<&'a str>,
    /// The first statement, or why the image is not verified.
    pub(super) verdict: Result<Json<'a>, String>,
}

impl<'a> Verifier<'a> {
    pub(in crate::cel) fn new(
        spec: &'a ImagePolicy,
        policy: &'a Policy,
        variables: &'a Variables,
        inputs: Inputs<'a>,
        scene: Scene<'a>,
    ) -> Self {
        Verifier {
            spec,
            policy,
            scene,
            variables,
            inputs,
            filtering: RefCell::new(Evaluation::new(scene.arena, scene.answers, variables, Inputs::default())),
            groups: Lazy::default(),
            attestors: spec.attestors.iter().map(|_| Lazy::default()).collect(),
            nested: Cell::new(false),
            checks: RefCell::default(),
        }
    }

    pub(super) fn registry(&self) -> Result<Registry<'a>, Halt> {
        let access = Keyring::of(self.policy).access(self.spec.credentials.as_ref()).map_err(Halt::Failed)?;
        Ok(Registry { answers: self.scene.answers, access, use_cache: true })
    }

    /// The list, the JSON pointer and the text of each container's image.
    pub(super) fn containers(&self) -> Vec<(&'static str, String, &'a str)> {
        let (path, mut found) = (self.pod_spec().unwrap_or_default(), Vec::new());
        for list in CONTAINER_LISTS.into_iter().filter(|_| !path.is_empty()) {
            let containers = self.inputs.object.at(path).and_then(|spec| spec.get(list)?.as_array());
            for (index, container) in containers.unwrap_or_default().iter().enumerate() {
                let (pointer, image) =
                    (format!("/{}/{list}/{index}/image", path.join("/")), container.text_at(&["image"]));
                found.extend((!image.trim().is_empty()).then_some((list, pointer, image)));
            }
        }
        found
    }

    fn pod_spec(&self) -> Option<&'static [&'static str]> {
        // A payload has no request.
        let resource = Some(self.scene.request.resource).filter(|_| !self.inputs.request.is_null())?;
        match (resource.group, resource.plural) {
            ("", "pods") => Some(&["spec"]),
            ("apps", "deployments" | "statefulsets" | "daemonsets" | "replicasets") | ("batch", "jobs") => {
                Some(&["spec", "template", "spec"])
            }
            ("batch", "cronjobs") => Some(&["spec", "jobTemplate", "spec", "template", "spec"]),
            _ => None,
        }
    }

    /// Whether `matchImageReferences` has this image, and no exception does.
    pub(super) fn covers(&self, image: &'a str) -> Result<bool, Halt> {
        Ok(!self.is_exempt(image) && self.spec.references.include(image, &mut self.filtering.borrow_mut())?)
    }

    pub(super) fn is_exempt(&self, image: &str) -> bool {
        self.inputs.allowed_images.iter().filter_map(|it| it.as_str()).any(|pattern| glob::matches(pattern, image))
    }

    /// The value of `images`: each extractor's images, as far as the policy covers them.
    pub(super) fn groups(&self) -> Result<Json<'a>, Halt> {
        once(&self.groups, || {
            let (arena, containers) = (self.scene.arena, self.containers());
            let built_in = CONTAINER_LISTS.into_iter().filter(|_| self.pod_spec().is_some());
            let of_list = |list| containers.iter().filter(|it| it.0 == list).map(|it| Json::Str(it.2)).collect();
            let mut groups: Vec<(&str, Vec<Json<'a>>)> = built_in.map(|list| (list, of_list(list))).collect();
            for (name, program) in &self.spec.extractors {
                let value = self.nest(|evaluation| Ok(evaluation.json(program)?.copy_into(arena)))?;
                let images = value.as_array().filter(|images| images.iter().all(|image| image.as_str().is_some()));
                let images = images.ok_or_else(|| Halt::Failed(format!("images.{name} must be a list of strings")))?;
                groups.retain(|(other, _)| other != name);
                groups.push((name, images.into()));
            }
            let mut members = Vec::new();
            for (name, images) in groups {
                let mut kept = Vec::new();
                for image in images {
                    kept.extend(self.covers(image.as_str().unwrap_or_default())?.then_some(image));
                }
                members.push((name, Json::array(arena, kept)));
            }
            Ok(Json::object(arena, members))
        })
    }

    fn nest<'s, T>(&'s self, run: impl FnOnce(&mut Evaluation<'s>) -> Result<T, Halt>) -> Result<T, Halt> {
        let evaluation = Evaluation::new(self.scene.arena, self.scene.answers, self.variables, self.inputs);
        let outer = self.nested.replace(true);
        let outcome = run(&mut evaluation.with_images(self));
        self.nested.set(outer);
        outcome
    }

    fn attestor(&self, name: &str) -> Result<Built, Halt> {
        let found = self.spec.attestors.iter().zip(&self.attestors).find(|(attestor, _)| attestor.source.name == name);
        let (attestor, built) = found.ok_or_else(|| Halt::Failed(format!("attestor not found in policy: {name}")))?;
        let build = || self.nest(|evaluation| attestor.build(evaluation, Keyring::of(self.policy), self.scene.answers));
        once(built, build).map_err(|halt| halt.within(format_args!("failed to build attestor {name}")))
    }

    fn attestation(&self, name: &str) -> Result<&'a Attestation, Halt> {
        let found = self.spec.attestations.iter().find(|attestation| attestation.name == name);
        found.ok_or_else(|| Halt::Failed(format!("attestation not found in policy: {name}")))
    }

    /// The image as the kubelet reads it, with its digest.
    pub(super) fn resolve(&self, image: &'a str) -> Result<Option<Image<'a>>, Halt> {
        let parsed = Image::parse(image, DefaultRegistry::DOCKER).map_err(|error| Halt::Failed(error.to_string()))?;
        self.registry()?.pin(parsed)
    }

    /// An attestor that could not be checked is an error unless another has verified the image.
    fn count(&self, image: &'a str, attestation: Option<&str>, attestors: &[&str]) -> Result<usize, Halt> {
        if self.nested.get() {
            return Err(Halt::Failed("the expression of an attestor or an extractor cannot verify images".into()));
        }
        let attestation = attestation.map(|name| self.attestation(name)).transpose()?;
        if !self.covers(image)? {
            return Ok(if self.is_exempt(image) { attestors.len() } else { 0 });
        }
        let (mut count, mut unchecked) = (0, None);
        for name in attestors {
            match Halt::split(self.check(image, attestation, name))? {
                Ok(verdict) => {
                    count += usize::from(verdict.is_ok());
                    let verdict = verdict.map_err(|reason| format!("{image}: {name}: {reason}"));
                    let attestation = attestation.map(|attestation| attestation.name.as_str());
                    self.checks.borrow_mut().push(Check { image, attestation, verdict });
                }
                Err(cause) => unchecked = unchecked.or(Some(cause)),
            }
        }
        match unchecked.filter(|_| count == 0) {
            Some(cause) => Err(Halt::Failed(format!("failed to verify image {image}: {cause}"))),
            None => Ok(count),
        }
    }

    fn check(
        &self,
        image: &'a str,
        attestation: Option<&Attestation>,
        attestor: &str,
    ) -> Result<Result<Json<'a>, String>, Halt> {
        let Built { attestor, secrets } = self.attestor(attestor)?;
        let claim = match (attestation, &attestor) {
            (None, _) => Claim::Signature,
            (Some(Attestation { intoto: Some(kind), .. }), Attestor::Cosign(_))
            | (Some(Attestation { referrer: Some(kind), .. }), Attestor::Notary(_)) => {
                Claim::Attestation(kind.r#type.clone())
            }
            (_, Attestor::Cosign(_)) => return Ok(Err("a Cosign attestor verifies only intoto attestations".into())),
            (_, Attestor::Notary(_)) => {
                return Err(Halt::Failed("notary verifier only supports oci 1.1 referrers as attestations".into()));
            }
        };
        let Some(pinned) = self.resolve(image)? else { return Ok(Err(NO_SUCH_TAG.into())) };
        let mut registry = self.registry()?;
        registry.access.secrets.extend(secrets);
        Ok(registry.verify(pinned, claim.clone(), attestor)?.and_then(|statements| match claim {
            Claim::Signature => Ok(Json::Null),
            Claim::Attestation(kind) => statements.first().copied().ok_or(format!("no attestation of type {kind}")),
        }))
    }

    fn extract(&self, image: &'a str, name: &str) -> Result<Json<'a>, Halt> {
        let attestation = self.attestation(name)?;
        let is_it = |check: &&Check<'a>| check.image == image && check.attestation == Some(name);
        let statement = self.checks.borrow().iter().filter(is_it).find_map(|check| check.verdict.clone().ok());
        let failed = |cause: &str| Halt::Failed(format!("failed to get payload: {cause}"));
        match (statement, &attestation.referrer) {
            (Some(statement), Some(_)) if attestation.intoto.is_none() => {
                Ok(statement.get("predicate").unwrap_or_default())
            }
            (Some(statement), _) => Ok(statement),
            (None, None) => {
                Err(failed("intoto attestation payload cannot be fetch before verifying intoto attestation"))
            }
            (None, Some(kind)) => {
                let fetch = || self.resolve(image)?.map(|it| self.registry()?.referrer(it, &kind.r#type)).transpose();
                let found = fetch().map_err(|halt| halt.within(format_args!("failed to get payload of {image}")))?;
                let missing = || failed(&format!("artifact of type {} not found", kind.r#type));
                found.filter(|payload| !payload.is_null()).ok_or_else(missing)
            }
        }
    }

    fn by_name(&self, names: impl Iterator<Item = &'a String>) -> Json<'a> {
        Json::object(self.scene.arena, names.map(|name| (name.as_str(), Json::Str(name))))
    }
}

impl Images for Verifier<'_> {
    fn named(&self, name: ImageName) -> Result<Json<'_>, Miss> {
        match name {
            ImageName::Images => self.groups().map_err(miss),
            ImageName::Attestors => Ok(self.by_name(self.spec.attestors.iter().map(|it| &it.source.name))),
            ImageName::Attestations => Ok(self.by_name(self.spec.attestations.iter().map(|it| &it.name))),
        }
    }

    /// Credentials that the policy may not use are replaced by none.
    fn access(&self) -> Access {
        self.registry().map_or(Access { own: true, ..Access::default() }, |registry| registry.access)
    }

    fn verify(&self, image: &str, attestation: Option<&str>, attestors: &[&str]) -> Result<usize, Miss> {
        self.count(self.scene.arena.alloc_str(image), attestation, attestors).map_err(miss)
    }

    fn payload(&self, image: &str, attestation: &str) -> Result<Json<'_>, Miss> {
        self.extract(self.scene.arena.alloc_str(image), attestation).map_err(miss)
    }
}

fn once<T: Clone>(cell: &Lazy<T>, compute: impl FnOnce() -> Result<T, Halt>) -> Result<T, Halt> {
    let mut known = cell.try_borrow_mut().map_err(|_| Halt::Failed("an extractor cannot read images".into()))?;
    let value = match known.take() {
        Some(value) => value,
        None => Halt::split(compute())?,
    };
    known.insert(value).clone().map_err(Halt::Failed)
}

fn miss(halt: Halt) -> Miss {
    match halt {
        Halt::Needed(Needed(lookup)) => Miss::Needed(lookup),
        Halt::Failed(cause) => Miss::Failed(Failure::Other(cause)),
    }
}
