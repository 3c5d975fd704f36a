//! The checks on verifyImages rules.

use ephor_api::classic::image::{Attestor, AttestorSet, SignatureType};
use ephor_api::classic::{FailureAction, PolicySpec, Rule};
use serde::Deserialize;

use super::{Findings, count, indexed};
use crate::classic::failure_action;

pub(super) fn check(found: &mut Findings, field: &str, rule: &Rule, spec: &PolicySpec) {
    let transforms = rule.image_extractors.values().flatten().any(|extractor| !extractor.jmes_path.is_empty());
    if transforms && rule.verify_images.iter().any(|entry| entry.mutate_digest) {
        let cause = "jmespath may not be used in an image extractor when mutating digests with verify images";
        found.refuse(format_args!("{field}.imageExtractors"), cause);
    }
    let mut enforces = failure_action::enforces(spec.validation_failure_action);
    for (field, entry) in indexed(format_args!("{field}.verifyImages"), &rule.verify_images) {
        // For this check, Kyverno lets an entry without an action take that of the one before.
        enforces = entry.failure_action.map_or(enforces, |action| action == FailureAction::Enforce);
        if entry.mutate_digest && !enforces {
            let detail = "mutateDigest must be set to false for ‘Audit’ failure action";
            found.invalid(format_args!("{field}.mutateDigest"), true, detail);
        }
        if entry.image_references.is_empty() && entry.image.is_empty() {
            found.require(format_args!("{field}.imageReferences"), "An image reference is required");
        }
        let notary = entry.r#type == Some(SignatureType::Notary);
        indexed(format_args!("{field}.attestors"), &entry.attestors)
            .for_each(|(field, it)| set(found, &field, it, notary));
        for (field, attestation) in indexed(format_args!("{field}.attestations"), &entry.attestations) {
            let sets = indexed(format!("{field}.attestors"), &attestation.attestors);
            sets.for_each(|(field, it)| set(found, &field, it, false));
            let name = &attestation.predicate_type;
            if !name.is_empty() {
                let cause =
                    format!("predicateType has been deprecated use 'type: {name}' instead of 'predicateType: {name}'");
                found.warn(format_args!("{field}.predicateType"), cause);
            }
        }
    }
}

pub(super) fn set(found: &mut Findings, field: &str, set: &AttestorSet, notary: bool) {
    if let Some(count) = set.count.filter(|count| *count > set.entries.len()) {
        found.invalid(format_args!("{field}.count"), count, "Count cannot exceed length of entries");
    }
    if set.entries.is_empty() {
        found.require(format_args!("{field}.entries"), "An entry is required");
    }
    indexed(format_args!("{field}.entries"), &set.entries).for_each(|(field, it)| entry(found, &field, it, notary));
}

fn entry(found: &mut Findings, field: &str, entry: &Attestor, notary: bool) {
    let Attestor { keys, certificates, keyless, attestor, .. } = entry;
    if count([keys.is_some(), certificates.is_some(), keyless.is_some(), !attestor.is_null()]) != 1 {
        return found
            .refuse(field, "keys, certificates, keyless, or a nested attestor is required, and only one of them");
    }
    let no_key = keys.as_ref().is_some_and(|it| it.public_keys.is_empty() && it.kms.is_empty() && it.secret.is_none());
    let no_certificate = certificates.as_ref().is_some_and(|it| it.cert.is_empty() && it.cert_chain.is_empty());
    let no_trust = keyless.as_ref().is_some_and(|it| it.rekor.is_none() && it.roots.is_empty());
    for (is_refused, key, cause) in [
        (notary && keys.is_some(), "keys", "Keys field is not allowed for type notary"),
        (notary && keyless.is_some(), "keyless", "Keyless field is not allowed for type notary"),
        (no_key, "keys", "A public key, kms key or secret is required"),
        (no_certificate, "certificates", "cert or certChain required"),
        (no_trust, "keyless", "Either Rekor URL or roots are required"),
    ] {
        if is_refused {
            found.refuse(format_args!("{field}.{key}"), cause);
        }
    }
    let field = format!("{field}.attestor");
    match Option::<AttestorSet>::deserialize(attestor) {
        Ok(inner) => inner.iter().for_each(|inner| set(found, &field, inner, false)),
        Err(error) => found.refuse(field, error.to_string()),
    }
}
