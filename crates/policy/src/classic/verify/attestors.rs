//! Sets of attestors: what each entry demands, and how many have to be met.

use ephor_api::classic::image::{self as api, AttestorSet, ImageVerification, SignatureType};
use ephor_jmespath::image::Image;
use ephor_json::Json;
use ephor_lookup::Answers;
use ephor_lookup::image::{Attestor, Claim, Cosign, Identity, Keyless, Layout, Notary, Signer, Trust};
use serde::Deserialize;

use crate::evaluate::Halt;
use crate::images::{Checked, Keyring, Registry, hash};

const KEY_END: &str = "-----END PUBLIC KEY-----";

/// Checks signers of one image, which has its digest.
pub(super) struct Signers<'s, 'a> {
    pub(super) source: &'s ImageVerification,
    pub(super) registry: Registry<'a>,
    pub(super) keyring: Keyring<'a>,
    pub(super) image: Image<'a>,
}

/// Why a set is not met.
pub(in crate::classic) struct Shortfall {
    pub(in crate::classic) verified: usize,
    pub(in crate::classic) required: usize,
    pub(in crate::classic) reasons: String,
}

/// Judges the statements that one signer has made.
type Accept<'f, 'a> = &'f mut dyn FnMut(&'a [Json<'a>]) -> Checked<()>;

/// Whether one signer, who is no nested set, vouches for what is being checked.
type Check<'f> = &'f mut dyn FnMut(&api::Attestor) -> Checked<()>;

/// Turns entries into what a lookup asks.
pub(in crate::classic) struct Demands<'s> {
    pub(in crate::classic) source: &'s ImageVerification,
    pub(in crate::classic) keyring: Keyring<'s>,
    pub(in crate::classic) answers: &'s Answers,
}

impl<'a> Signers<'_, 'a> {
    pub(super) fn all_of(
        &self,
        set: &AttestorSet,
        path: &str,
        claim: &Claim,
        accept: Accept<'_, 'a>,
    ) -> Result<Result<(), Shortfall>, Halt> {
        let demands = Demands { source: self.source, keyring: self.keyring, answers: self.registry.answers };
        meet(set, path, self.source.r#type != Some(SignatureType::Notary), &mut |entry| match self.registry.verify(
            self.image,
            claim.clone(),
            demands.attestor(entry)?,
        )? {
            Ok(statements) => accept(statements),
            Err(reason) => Ok(Err(reason)),
        })
    }
}

/// A set is an error only if the entries that could not be checked would have decided it.
///
/// With `by_field`, a reason's path ends in the entry's form, such as `.keys`.
pub(in crate::classic) fn meet(
    set: &AttestorSet,
    path: &str,
    by_field: bool,
    check: Check<'_>,
) -> Result<Result<(), Shortfall>, Halt> {
    let entries: Vec<api::Attestor> = set.entries.iter().flat_map(one_for_each_key).collect();
    let required = set.count.filter(|count| *count > 0).unwrap_or(entries.len()).max(1);
    let (mut verified, mut unchecked, mut reasons) = (0, 0, Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        match Halt::split(one(entry, &format!("{path}.entries[{index}]"), by_field, check))? {
            Ok(Ok(())) => verified += 1,
            Ok(Err(reason)) => reasons.push(reason),
            Err(cause) => {
                unchecked += 1;
                reasons.push(cause);
            }
        }
        if verified == required {
            return Ok(Ok(()));
        }
    }
    let reasons = if reasons.is_empty() { format!("{path}: it has too few entries") } else { reasons.join("; ") };
    if verified + unchecked >= required {
        return Err(Halt::Failed(reasons));
    }
    Ok(Err(Shortfall { verified, required, reasons }))
}

fn one(entry: &api::Attestor, path: &str, by_field: bool, check: Check<'_>) -> Checked<()> {
    if !entry.attestor.is_null() {
        let path = format!("{path}.attestor");
        let set = AttestorSet::deserialize(&entry.attestor).map_err(|it| Halt::Failed(format!("{path}: {it}")))?;
        return Ok(meet(&set, &path, by_field, check)?.map_err(|shortfall| shortfall.reasons));
    }
    let field = match entry {
        _ if !by_field => "",
        api::Attestor { keys: Some(_), .. } => ".keys",
        api::Attestor { certificates: Some(_), .. } => ".certificates",
        api::Attestor { keyless: Some(_), .. } => ".keyless",
        _ => "",
    };
    let checked = check(entry).map_err(|halt| halt.within(format_args!("{path}{field}")))?;
    Ok(checked.map_err(|reason| format!("{path}{field}: {reason}")))
}

impl Demands<'_> {
    pub(in crate::classic) fn attestor(&self, entry: &api::Attestor) -> Result<Attestor, Halt> {
        let source = self.source;
        let repository = if entry.repository.is_empty() { &source.repository } else { &entry.repository }.clone();
        let layout = match source.r#type {
            Some(SignatureType::Notary) => {
                let api::Certificates { cert, cert_chain, ctlog, .. } = entry.certificates.clone().unwrap_or_default();
                let certificates = format!("{cert}\n{cert_chain}");
                let tsa_certificates = ctlog.unwrap_or_default().tsa_cert_chain;
                return Ok(Attestor::Notary(Notary { certificates, tsa_certificates, repository }));
            }
            Some(SignatureType::SigstoreBundle) => Layout::Bundles,
            _ if source.cosign_oci11 => Layout::Referrers,
            _ => Layout::Tags,
        };
        let (signer, trust) = self.signer(entry, layout)?;
        // Only a signature's payload has annotations.
        let common = source.annotations.iter().filter(|_| !source.attestors.is_empty());
        let annotations = common.chain(&entry.annotations).map(|(key, value)| (key.clone(), value.clone())).collect();
        let cosign = Cosign { signer, layout, annotations, repository, tag_prefix: String::new(), trust };
        Ok(Attestor::Cosign(Box::new(cosign)))
    }

    fn signer(&self, entry: &api::Attestor, layout: Layout) -> Result<(Signer, Trust), Halt> {
        let algorithm = |name: &str| hash(name).map_err(Halt::Failed);
        let hash = algorithm(&entry.signature_algorithm.0)?;
        if let Some(keys) = &entry.keys {
            let written = match &keys.secret {
                _ if !keys.public_keys.is_empty() => keys.public_keys.clone(),
                Some(secret) => format!("k8s://{}/{}", secret.namespace, secret.name),
                None => keys.kms.clone(),
            };
            // Both fields are always stored, so the one that is not at its default is the one that was meant.
            let hash =
                Some(algorithm(&keys.signature_algorithm.0)?).filter(|own| *own != Default::default()).unwrap_or(hash);
            let signer = self.keyring.key(&written, hash, self.answers)?;
            return Ok((signer, trust(keys.rekor.clone(), keys.ctlog.clone())));
        }
        if let Some(api::Certificates { cert, cert_chain, rekor, ctlog }) = entry.certificates.clone() {
            return Ok((Signer::Certificate { certificate: cert, chain: cert_chain, hash }, trust(rekor, ctlog)));
        }
        let keyless = entry.keyless.clone().unwrap_or_default();
        let issued = Identity { issuer: keyless.issuer, issuer_regexp: keyless.issuer_reg_exp, ..Identity::default() };
        // Either form of the subject will do, and both forms of the issuer must.
        let subjects = [
            Identity { subject: keyless.subject, ..issued.clone() },
            Identity { subject_regexp: keyless.subject_reg_exp, ..issued.clone() },
        ];
        let mut identities: Vec<Identity> = subjects.into_iter().filter(|identity| *identity != issued).collect();
        if identities.is_empty() && issued != Identity::default() {
            identities.push(issued);
        }
        let (globs, roots, extensions) = (layout != Layout::Bundles, keyless.roots, keyless.additional_extensions);
        Ok((Signer::Keyless(Keyless { identities, globs, roots, extensions }), trust(keyless.rekor, keyless.ctlog)))
    }
}

fn trust(rekor: Option<api::Rekor>, certificates: Option<api::CertificateLog>) -> Trust {
    let (rekor, certificates) = (rekor.unwrap_or_default(), certificates.unwrap_or_default());
    Trust {
        ignore_tlog: rekor.ignore_tlog,
        rekor_url: rekor.url,
        rekor_key: rekor.pubkey,
        ignore_sct: certificates.ignore_sct,
        ct_log_key: certificates.pubkey,
        tsa_chain: certificates.tsa_cert_chain,
        ..Trust::default()
    }
}

fn one_for_each_key(entry: &api::Attestor) -> Vec<api::Attestor> {
    let Some(keys) = entry.keys.as_ref().filter(|keys| keys.public_keys.matches(KEY_END).count() > 1) else {
        return vec![entry.clone()];
    };
    let with_key = |key: &str| api::Attestor {
        keys: Some(api::Keys { public_keys: key.into(), ..keys.clone() }),
        ..entry.clone()
    };
    keys.public_keys.split_inclusive(KEY_END).filter(|key| !key.trim().is_empty()).map(with_key).collect()
}
