//! One entry of `verifyImages` on one image: signatures, then attestations and their conditions, then `validate`.

use ephor_api::classic::image::{Attestation, Attestor, AttestorSet, ImageVerification, Keyless, Keys};
use ephor_formats::{Glob, glob};
use ephor_jmespath::Template;
use ephor_jmespath::image::Image;
use ephor_json::Json;
use ephor_lookup::image::Claim;

use super::SKIP;
use super::attestors::Signers;
use crate::classic::conditions::{Conditions, Message};
use crate::classic::images::parts;
use crate::classic::scope::Scope;
use crate::classic::{as_text, template};
use crate::evaluate::Halt;
use crate::images::{Checked, Keyring, NO_SUCH_TAG, Registry};
use crate::{Needed, Outcome};

pub(in crate::classic) type Finding = (Outcome, String);

#[derive(Debug)]
pub(super) struct Entry {
    references: Vec<Glob>,
    pub(super) mutate_digest: bool,
    pub(super) verify_digest: bool,
    pub(super) required: bool,
    /// `imageRegistryCredentials`, which pinning needs even where the rest cannot be substituted.
    credentials: Template,
    /// The entry without its conditions; `None` if there is nothing to verify.
    demands: Option<Template>,
    /// Those of each attestation.
    conditions: Vec<Vec<Conditions>>,
    deny: Option<(Conditions, Option<Message>)>,
}

impl Entry {
    pub(super) fn compile(written: &ImageVerification) -> Self {
        let mut source = in_new_syntax(written.clone());
        let typed = |attestation: &mut Attestation| {
            attestation.conditions.drain(..).map(|block| Conditions::typed(Some(&block))).collect()
        };
        let conditions = source.attestations.iter_mut().map(typed).collect();
        let deny = source.validate.take().and_then(|validation| {
            Some((Conditions::compile(&validation.deny?.conditions), Message::compile(&validation.message)))
        });
        let credentials = source.image_registry_credentials.take();
        let verifies = !source.attestors.is_empty() || !source.attestations.is_empty();
        Entry {
            references: source.image_references.iter().map(|pattern| Glob::new(pattern)).collect(),
            mutate_digest: source.mutate_digest,
            verify_digest: source.verify_digest,
            required: source.required,
            credentials: template(&serde_json::json!(credentials)),
            demands: verifies.then(|| template(&serde_json::json!(source))),
            conditions,
            deny,
        }
    }

    pub(super) fn verifies(&self) -> bool {
        self.demands.is_some()
    }

    /// A digest does not hide an image from a pattern for its tag.
    pub(super) fn covers(&self, image: Image<'_>) -> bool {
        let spellings = [Some(image.to_string()), (!image.tag.is_empty()).then(|| image.with_tag().to_string())];
        spellings.iter().flatten().any(|text| self.references.iter().any(|pattern| pattern.matches(text)))
    }

    pub(super) fn pin<'a>(&'a self, image: Image<'a>, scope: Scope<'_, 'a>) -> Checked<Image<'a>> {
        Ok(self.registry(scope)?.pin(image)?.ok_or_else(|| NO_SUCH_TAG.into()))
    }

    pub(super) fn verify<'a>(&'a self, image: Image<'a>, scope: Scope<'_, 'a>) -> Result<Finding, Needed> {
        Ok(Halt::split(self.judge(image, scope))?.unwrap_or_else(|cause| (Outcome::Error, cause)))
    }

    fn registry<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<Registry<'a>, Halt> {
        let (run, credentials) = (scope.run, substituted::<Option<_>>(&self.credentials, scope)?);
        let access = Keyring::of(run.policy).access_for(credentials.as_ref(), run.scene.request);
        Ok(Registry { answers: run.scene.answers, access: access.map_err(Halt::Failed)?, use_cache: true })
    }

    fn judge<'a>(&'a self, image: Image<'a>, scope: Scope<'_, 'a>) -> Result<Finding, Halt> {
        let Some(demands) = &self.demands else { return Ok((SKIP, String::new())) };
        let source: ImageVerification = substituted(demands, scope)?;
        let registry = Registry { use_cache: source.use_cache, ..self.registry(scope)? };
        let (run, failed) = (scope.run, format!("failed to verify image {image}"));
        if is_skipped(&source, image, &registry).map_err(|halt| halt.within(&failed))? {
            let (policy, rule) = (&run.policy.identity().name, &run.traits.rule);
            return Ok((SKIP, format!("skipping image reference image {image}, policy {policy} ruleName {rule}")));
        }
        let Some(pinned) = registry.pin(image).map_err(|halt| halt.within(&failed))? else {
            return Ok((Outcome::Fail, format!("{failed}: {NO_SUCH_TAG}")));
        };
        let signers = Signers { source: &source, registry, keyring: Keyring::of(run.policy), image: pinned };
        for (index, set) in source.attestors.iter().enumerate() {
            let signed = signers.all_of(set, &format!(".attestors[{index}]"), &Claim::Signature, &mut |_| Ok(Ok(())));
            if let Err(shortfall) = signed.map_err(|halt| halt.within(&failed))? {
                return Ok((Outcome::Fail, format!("{failed}: {}", shortfall.reasons)));
            }
        }
        if source.attestations.is_empty() {
            return Ok((Outcome::Pass, format!("verified image signatures for {image}")));
        }
        let scope = scope.bind("image", Json::object(run.scene.arena, parts(run.scene.arena, image)));
        match self.attest(&signers, image, scope).map_err(|halt| halt.within(&failed))? {
            Ok(scope) => self.validate(image, scope),
            Err(reason) => Ok((Outcome::Fail, reason)),
        }
    }

    /// The scope with the predicate of each attestation that has a name.
    fn attest<'r, 'a>(
        &'a self,
        signers: &Signers<'_, 'a>,
        image: Image<'a>,
        scope: Scope<'r, 'a>,
    ) -> Checked<Scope<'r, 'a>> {
        let (mut named, anyone) = (scope, [AttestorSet { count: None, entries: vec![Attestor::default()] }]);
        for (index, (attestation, blocks)) in signers.source.attestations.iter().zip(&self.conditions).enumerate() {
            let kind = if attestation.r#type.is_empty() { &attestation.predicate_type } else { &attestation.r#type };
            if kind.is_empty() {
                return Ok(Err(format!(".attestations[{index}]: missing type")));
            }
            let mut predicate = None;
            let mut accept = |statements: &'a [Json<'a>]| {
                let predicates = || statements.iter().map(|statement| statement.get("predicate").unwrap_or_default());
                for predicate in predicates() {
                    if let Err(reason) = meets(blocks, predicate, scope)? {
                        return Ok(Err(reason.worded(image, kind)));
                    }
                }
                let first = predicates().next();
                predicate = predicate.or(first);
                // Kyverno's spelling, which tests of policies compare.
                Ok(first.map(drop).ok_or_else(|| format!("attestions not found for predicate type {kind}")))
            };
            let sets = if attestation.attestors.is_empty() { &anyone[..] } else { &attestation.attestors };
            for (position, set) in sets.iter().enumerate() {
                let path = format!(".attestations[{index}].attestors[{position}]");
                if let Err(short) = signers.all_of(set, &path, &Claim::Attestation(kind.clone()), &mut accept)? {
                    let counts = format!("verifiedCount: {}, requiredCount: {}", short.verified, short.required);
                    let reasons = short.reasons;
                    return Ok(Err(format!("image attestations verification failed, {counts}, error: {reasons}")));
                }
            }
            if !attestation.name.is_empty() {
                named = named.bind(scope.run.scene.arena.alloc_str(&attestation.name), predicate.unwrap_or_default());
            }
        }
        Ok(Ok(named))
    }

    fn validate<'a>(&'a self, image: Image<'a>, scope: Scope<'_, 'a>) -> Result<Finding, Halt> {
        let Some((deny, message)) = &self.deny else {
            return Ok((Outcome::Pass, format!("verified image attestations for {image}")));
        };
        let failed = "validation in verifyImages failed";
        let reason = match Halt::split(deny.test(scope))? {
            Ok(verdict) if !verdict.holds => {
                let rule = &scope.run.traits.rule;
                return Ok((Outcome::Pass, format!("verifyImages validation is passed in {rule} rule")));
            }
            Ok(verdict) => verdict.written(),
            Err(cause) if scope.run.impaired.get() => return Err(Halt::Failed(format!("{failed}: {cause}"))),
            Err(cause) => format!("failed to check deny conditions: {cause}"),
        };
        let message = match message {
            Some(Message { template, written }) => {
                Halt::split(scope.render(template))?.map_or_else(|_| (**written).into(), as_text)
            }
            None => String::new(),
        };
        let texts: Vec<String> = [message, reason].into_iter().filter(|text| !text.is_empty()).collect();
        Ok((Outcome::Fail, format!("{failed}: {}", texts.join("; "))))
    }
}

enum Unmet {
    False(String),
    /// The predicate lacks what a condition reads, which is its maker's fault and no reason to let the image in.
    Unreadable(String),
}

impl Unmet {
    fn worded(self, image: Image<'_>, kind: &str) -> String {
        match self {
            Unmet::False(messages) => format!("attestation checks failed for {image} and predicate {kind}: {messages}"),
            Unmet::Unreadable(cause) => format!("failed to check attestations: {cause}"),
        }
    }
}

/// The predicate's members are variables, but none takes the place of what the engine knows itself.
fn meets<'a>(blocks: &'a [Conditions], predicate: Json<'a>, scope: Scope<'_, 'a>) -> Result<Result<(), Unmet>, Halt> {
    let members = predicate.as_object().filter(|_| !blocks.is_empty()).unwrap_or_default().iter();
    let members = members.filter(|(name, _)| !matches!(*name, "request" | "image" | "images"));
    let scope = members.fold(scope, |scope, (name, value)| scope.bind(name, value));
    for block in blocks {
        match Halt::split(block.test(scope))? {
            Ok(verdict) if verdict.holds => {}
            Ok(verdict) => return Ok(Err(Unmet::False(verdict.written()))),
            Err(cause) if scope.run.impaired.get() => return Err(Halt::Failed(cause)),
            Err(cause) => return Ok(Err(Unmet::Unreadable(cause))),
        }
    }
    Ok(Ok(()))
}

/// Beside a digest a tag is only a claim, so it earns a skip only if the registry bears it out.
fn is_skipped(source: &ImageVerification, image: Image<'_>, registry: &Registry<'_>) -> Result<bool, Halt> {
    let listed = |image: Image<'_>| source.skip_image_references.iter().any(|it| glob::matches(it, &image.to_string()));
    let tagged = Image { digest: "", ..image };
    Ok(listed(image) || !image.tag.is_empty() && listed(tagged) && registry.pin(tagged)? == Some(image))
}

fn substituted<'a, T: serde::de::DeserializeOwned>(template: &'a Template, scope: Scope<'_, 'a>) -> Result<T, Halt> {
    let typed = |value: Json<'_>| value.to_typed().map_err(|error| Halt::Failed(error.to_string()));
    scope.render(template).and_then(typed).map_err(|halt| halt.within("failed to substitute variables"))
}

/// The deprecated fields make one more reference and one more attestor: of each attestation, or else of the image.
fn in_new_syntax(mut entry: ImageVerification) -> ImageVerification {
    use std::mem::take;
    entry.image_references.extend(Some(take(&mut entry.image)).filter(|image| !image.is_empty()));
    let keyless = Keyless {
        issuer: take(&mut entry.issuer),
        subject: take(&mut entry.subject),
        roots: take(&mut entry.roots),
        additional_extensions: take(&mut entry.additional_extensions),
        ..Keyless::default()
    };
    let attestor = match take(&mut entry.key) {
        key if !key.is_empty() => {
            Attestor { keys: Some(Keys { public_keys: key, ..Keys::default() }), ..Attestor::default() }
        }
        _ if keyless != Keyless::default() => Attestor { keyless: Some(keyless), ..Attestor::default() },
        _ => return entry,
    };
    let set = AttestorSet { count: None, entries: vec![attestor] };
    entry.attestations.iter_mut().for_each(|attestation| attestation.attestors.push(set.clone()));
    entry.attestors.extend(entry.attestations.is_empty().then_some(set));
    entry
}
