//! The two things that an ImageValidatingPolicy does: it pins digests, and it validates.

use ephor_cel::Evaluation;
use ephor_jmespath::image::Image;
use ephor_json::Json;

use super::{ImagePolicy, PINNING, Verifier};
use crate::cel::annotations::Annotations;
use crate::cel::validation::{ERROR_PREFIX, INDEX_PROPERTY, Validation};
use crate::evaluate::Halt;
use crate::images::{NO_SUCH_TAG, Tally, unpinned, write_pinned};
use crate::{Origin, Outcome, Policy, RuleResult};

/// Says why attestors did not verify, since a validation's own message cannot.
const REASONS_PROPERTY: &str = "ephor.dev/unverified";
const MOST_REASONS: usize = 8;

impl ImagePolicy {
    pub(in crate::cel) fn run<'p: 'a, 'a>(
        &'p self,
        policy: &'p Policy,
        annotations: &'p Annotations,
        verifier: &Verifier<'_>,
        evaluation: &mut Evaluation<'a>,
    ) -> Result<RuleResult<'p>, Halt> {
        match &self.validation {
            Some(validation) => self.validate(validation, policy, annotations, verifier, evaluation),
            None => pin(verifier),
        }
    }

    fn validate<'p: 'a, 'a>(
        &'p self,
        validation: &'p Validation,
        policy: &'p Policy,
        annotations: &'p Annotations,
        verifier: &Verifier<'_>,
        evaluation: &mut Evaluation<'a>,
    ) -> Result<RuleResult<'p>, Halt> {
        let (name, groups) = (policy.identity().name.as_str(), verifier.groups()?.as_object().unwrap_or_default());
        let lists = groups.iter().filter_map(|(_, images)| images.as_array());
        let images: Vec<&str> = lists.flatten().filter_map(|image| image.as_str()).collect();

        // An image that a registry's absence has left without a digest must not hide another's failure.
        let mut unresolved = None;
        for image in images.iter().filter(|image| self.configurations.verify_digest && !image.contains('@')) {
            let was_tried = self.configurations.mutate_digest && verifier.scene.request.origin == Origin::Admission;
            match was_tried.then(|| Halt::split(verifier.resolve(image))).transpose()? {
                Some(Err(cause)) => unresolved = unresolved.or(Some(unpinned(image, &cause))),
                _ => return Ok(RuleResult::new(name, Outcome::Fail, format!("image {image} does not have a digest"))),
            }
        }
        let mut result = RuleResult { rule: name, ..validation.run(annotations, policy.failure_policy(), evaluation)? };
        result.properties.retain(|(key, _)| *key != INDEX_PROPERTY);
        match (result.outcome, unresolved) {
            (Outcome::Pass | Outcome::Error, Some(cause)) => return Err(Halt::Failed(cause)),
            (Outcome::Error, None) => return Err(Halt::Failed(result.message.replacen(ERROR_PREFIX, "", 1))),
            _ => {}
        }

        let checks = verifier.checks.borrow();
        let verified: Vec<String> = checks.iter().filter(|it| it.verdict.is_ok()).map(|it| it.image.into()).collect();
        let is_required = self.configurations.required && result.outcome == Outcome::Pass;
        let lacking = images.iter().filter(|image| is_required && !verified.iter().any(|it| it == *image));
        let lacking: Vec<String> = lacking.map(|image| (*image).into()).collect();
        if let Some(image) = lacking.first() {
            let cause = match checks.iter().any(|check| check.image == image) {
                true => "failed signature or attestation verification",
                false => "is not verified: no policy performed a signature or attestation check on it",
            };
            (result.outcome, result.message) = (Outcome::Fail, format!("image {image} {cause}").into());
        }
        let reasons: Vec<&str> = checks.iter().filter_map(|it| it.verdict.as_ref().err()).map(String::as_str).collect();
        if result.outcome == Outcome::Fail && !reasons.is_empty() {
            result
                .properties
                .push((REASONS_PROPERTY, reasons.into_iter().take(MOST_REASONS).collect::<Vec<_>>().join("; ")));
        }
        result.images = Some(Box::new(Tally { namespaced: policy.kind().is_namespaced(), verified, lacking }));
        Ok(result)
    }
}

/// The result holds the changed object, also after an error for some of its images.
fn pin<'p>(verifier: &Verifier<'_>) -> Result<RuleResult<'p>, Halt> {
    let (arena, request, registry) = (verifier.scene.arena, verifier.scene.request, verifier.registry()?);
    let (mut patched, mut errors) = (None::<Json<'_>>, Vec::new());
    for (_, pointer, text) in verifier.containers() {
        // Validation tells of a reference that cannot be read, if it is one that the policy covers.
        let Ok(image) = Image::parse(text, request.settings.default_registry) else { continue };
        if !image.digest.is_empty()
            || verifier.is_exempt(text)
            || !verifier.covers(arena.alloc_str(&image.to_string()))?
        {
            continue;
        }
        match Halt::split(registry.pin(image))? {
            Ok(Some(pinned)) => {
                patched = Some(write_pinned(arena, patched.unwrap_or(request.object), &pointer, pinned))
            }
            Ok(None) => errors.push(unpinned(image, NO_SUCH_TAG)),
            Err(cause) => errors.push(unpinned(image, &cause)),
        }
    }
    let outcome = if errors.is_empty() { Outcome::Pass } else { Outcome::Error };
    let objects = patched.into_iter().map(Into::into).collect();
    Ok(RuleResult { objects, ..RuleResult::new(PINNING, outcome, errors.join("; ")) })
}
