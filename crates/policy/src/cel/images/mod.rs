//! ImageValidatingPolicy and NamespacedImageValidatingPolicy. One rule pins digests, and another validates.

mod actions;
mod attestors;
mod references;
mod verifier;

use ephor_api::cel::image::{Attestation, ImageValidatingPolicySpec, ValidationConfigurations};
use ephor_cel::{Expect, Program};
use ephor_json::Json;

use self::attestors::Attestor;
use self::references::References;
pub(super) use self::verifier::Verifier;
use super::autogen::Derived;
use super::compiler::Compiler;
use super::parts::{self, Parts, Variant};
use super::rule::{Action, Subject};
use super::validation::Validation;
use crate::cel::parts::parts_of;
use crate::images::Keyring;
use crate::matcher::Matcher;
use crate::problem::read_spec;
use crate::rule::Enforcement;
use crate::{Phase, Policy, Problem, Severity, Stage, Webhook};

/// The rule name of the only results that pinning gives, which are errors.
pub(super) const PINNING: &str = "mutateDigest";

/// What a policy says about images.
#[derive(Debug)]
pub(super) struct ImagePolicy {
    /// `None` in the rule that pins.
    validation: Option<Validation>,
    references: References,
    extractors: Vec<(String, Program)>,
    attestors: Vec<Attestor>,
    attestations: Vec<Attestation>,
    credentials: Option<ephor_api::cel::image::RegistryCredentials>,
    configurations: ValidationConfigurations,
}

pub(crate) fn compile_images(policy: &mut Policy, object: Json<'_>) -> Result<(), Problem> {
    let spec: ImageValidatingPolicySpec = read_spec(object)?;
    let evaluation = spec.evaluation.clone().unwrap_or_default();
    parts::configure(policy, &evaluation, spec.failure_policy);
    let keyring = Keyring::of(policy);
    let foreign = keyring.access(spec.credentials.as_ref()).err();
    let mut problems =
        Vec::from_iter(foreign.map(|it| Problem::new(Severity::Refusal, "spec.credentials.secrets", it)));
    problems.extend(attestors::check(&spec.attestors, keyring));
    policy.problems.extend(problems);
    if evaluation.mode == "JSON" {
        spec.parts().add_rule(policy, Matcher::Payload, |compiler| (Subject::Payload, spec.action(compiler)));
        return Ok(());
    }
    policy.problems.extend(parts::unknown_mode(&evaluation.mode));
    let controllers = spec.autogen.as_ref().and_then(|autogen| autogen.pod_controllers.as_ref());
    let copies = parts::add_variants_with_copies(policy, &spec, controllers)?;
    if !spec.validation_configurations.mutate_digest {
        return Ok(());
    }
    let pinning =
        policy.webhooks.first().map(|webhook| Webhook { phase: Phase::Mutating, exact: false, ..webhook.clone() });
    policy.webhooks.extend(pinning);
    // A broken policy says so once, when it validates.
    let is_sound = policy.problems.iter().all(|problem| problem.severity < Severity::Fault);
    for variant in [&spec].into_iter().chain(&copies).filter(|_| is_sound) {
        let (parts, matcher) =
            (Parts { stage: Stage::VerifyImages, ..variant.parts() }, variant.matcher(&mut Vec::new()));
        parts.add_rule(policy, matcher, |compiler| (Subject::Resource, ImagePolicy::action(compiler, variant, None)));
    }
    Ok(())
}

impl ImagePolicy {
    fn action(compiler: &mut Compiler, spec: &ImageValidatingPolicySpec, validation: Option<Validation>) -> Action {
        let mut extractors = Vec::new();
        for (index, source) in spec.images.iter().enumerate() {
            let program =
                compiler.program(|| format!("spec.images[{index}].expression"), &source.expression, Expect::Any);
            extractors.extend(program.map(|program| (source.name.clone(), program)));
        }
        let attestors = spec.attestors.iter().enumerate().filter(|_| validation.is_some());
        Action::Images(Box::new(ImagePolicy {
            attestors: attestors.map(|(index, source)| Attestor::compile(compiler, index, source)).collect(),
            validation,
            references: References::compile(compiler, &spec.match_image_references),
            extractors,
            attestations: spec.attestations.clone(),
            credentials: spec.credentials.clone(),
            configurations: spec.validation_configurations.clone(),
        }))
    }

    pub(super) fn pins(&self) -> bool {
        self.validation.is_none()
    }
}

impl Variant for ImageValidatingPolicySpec {
    fn parts(&self) -> Parts<'_> {
        parts_of!(self, Stage::Validate, Enforcement::of_actions(&self.validation_actions))
    }

    fn action(&self, compiler: &mut Compiler) -> Action {
        let validation = Validation::compile(compiler, &self.validations);
        ImagePolicy::action(compiler, self, Some(validation))
    }

    fn expressions(&self) -> impl Iterator<Item = &str> {
        let extractors = self.images.iter().map(|extractor| extractor.expression.as_str());
        self.validations.iter().map(|check| check.expression.as_str()).chain(extractors)
    }

    fn copy_for(&self, derived: &Derived) -> Result<Self, serde_json::Error> {
        Ok(Self { match_constraints: Some(derived.constraints.clone()), ..derived.layout.rewrite_spec(self)? })
    }
}
