//! The `attestors` of a policy, from their spec to what a lookup demands.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ephor_api::cel::image::{self as api, StringOrExpression};
use ephor_cel::{Evaluation, Expect, Program};
use ephor_lookup::Answers;
use ephor_lookup::image::{self as lookup, Identity, Keyless, Layout, SecretName, Signer, Trust, TrustedRoot};

use crate::cel::compiler::Compiler;
use crate::evaluate::Halt;
use crate::images::{Keyring, hash};
use crate::{Problem, Severity};

const LARGEST_TRUSTED_ROOT: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Attestor {
    pub(super) source: api::Attestor,
    /// One for each `expression` in it.
    programs: Vec<Program>,
}

/// An attestor with its expressions evaluated.
#[derive(Clone)]
pub(super) struct Built {
    pub(super) attestor: lookup::Attestor,
    /// For the repository that holds its signatures.
    pub(super) secrets: Vec<SecretName>,
}

struct Builder<'e, 'a> {
    programs: &'a [Program],
    evaluation: &'e mut Evaluation<'a>,
    keyring: Keyring<'a>,
    answers: &'a Answers,
}

impl Attestor {
    pub(super) fn compile(compiler: &mut Compiler, index: usize, source: &api::Attestor) -> Self {
        let (cosign, notary) = (source.cosign.clone().unwrap_or_default(), source.notary.clone().unwrap_or_default());
        let certificate = cosign.certificate.unwrap_or_default();
        let texts = [
            ("cosign.certificate.cert", certificate.cert),
            ("cosign.certificate.certChain", certificate.cert_chain),
            ("cosign.trustedRoot", cosign.trusted_root),
            ("notary.certs", notary.certs),
            ("notary.tsaCerts", notary.tsa_certs),
        ];
        let texts = texts.into_iter().filter_map(|(key, text)| Some((format!("{key}.expression"), text?.expression)));
        let key = cosign.key.map(|key| ("cosign.key.expression".into(), key.expression));
        let subjects =
            cosign.keyless.unwrap_or_default().identities.into_iter().enumerate().map(|(index, identity)| {
                (format!("cosign.keyless.identities[{index}].subjectExpression"), identity.subject_expression)
            });
        let expressions = texts.chain(key).chain(subjects).filter(|(_, expression)| !expression.is_empty());
        let compile = |(key, expression): (String, String)| {
            compiler.program(|| format!("spec.attestors[{index}].{key}"), &expression, Expect::Any)
        };
        Attestor { source: source.clone(), programs: expressions.filter_map(compile).collect() }
    }

    pub(super) fn build<'a>(
        &'a self,
        evaluation: &mut Evaluation<'a>,
        keyring: Keyring<'a>,
        answers: &'a Answers,
    ) -> Result<Built, Halt> {
        let mut builder = Builder { programs: &self.programs, evaluation, keyring, answers };
        let Some(cosign) = &self.source.cosign else {
            let api::Notary { certs, tsa_certs } = self.source.notary.clone().unwrap_or_default();
            let (certificates, tsa_certificates) = (builder.given(certs)?, builder.given(tsa_certs)?);
            let notary = lookup::Notary { certificates, tsa_certificates, repository: String::new() };
            return Ok(Built { attestor: lookup::Attestor::Notary(notary), secrets: Vec::new() });
        };
        let api::SignatureSource { repository, tag_prefix, .. } = cosign.source.clone().unwrap_or_default();
        let (signer, trust) = (builder.signer(cosign)?, builder.trust(cosign)?);
        let annotations = cosign.annotations.clone();
        let demands = lookup::Cosign { signer, layout: Layout::Any, annotations, repository, tag_prefix, trust };
        let secrets = pull_secrets(cosign, keyring).map_err(Halt::Failed)?;
        Ok(Built { attestor: lookup::Attestor::Cosign(Box::new(demands)), secrets })
    }
}

impl Builder<'_, '_> {
    fn signer(&mut self, cosign: &api::Cosign) -> Result<Signer, Halt> {
        if let Some(api::Keyless { identities, roots, additional_extensions }) = cosign.keyless.clone() {
            let identity = |source: api::Identity| {
                Ok(Identity {
                    subject: self.text(source.subject, &source.subject_expression)?,
                    subject_regexp: source.subject_reg_exp,
                    issuer: source.issuer,
                    issuer_regexp: source.issuer_reg_exp,
                })
            };
            let identities = identities.into_iter().map(identity).collect::<Result<_, Halt>>()?;
            return Ok(Signer::Keyless(Keyless { identities, globs: false, roots, extensions: additional_extensions }));
        }
        if let Some(key) = cosign.key.clone() {
            let written = self.text(if key.data.is_empty() { key.kms } else { key.data }, &key.expression)?;
            return self.keyring.key(&written, hash(&key.hash_algorithm).map_err(Halt::Failed)?, self.answers);
        }
        let api::Certificate { cert, cert_chain } = cosign.certificate.clone().unwrap_or_default();
        let (certificate, chain) = (self.given(cert)?, self.given(cert_chain)?);
        let certificate = decoded(&certificate).unwrap_or(certificate);
        Ok(Signer::Certificate { certificate, chain, hash: lookup::Hash::Sha256 })
    }

    fn trust(&mut self, cosign: &api::Cosign) -> Result<Trust, Halt> {
        let (log, inline) = (cosign.ctlog.clone().unwrap_or_default(), self.given(cosign.trusted_root.clone())?);
        let root = match &cosign.tuf {
            _ if inline.len() > LARGEST_TRUSTED_ROOT => {
                return Err(Halt::Failed(format!("trustedRoot exceeds the limit of {LARGEST_TRUSTED_ROOT} bytes")));
            }
            _ if !inline.is_empty() => TrustedRoot::Inline(inline),
            Some(tuf) => repository(tuf, self.keyring).map_err(Halt::Failed)?,
            None => TrustedRoot::Process,
        };
        Ok(Trust {
            ignore_tlog: log.insecure_ignore_tlog,
            rekor_url: log.url,
            rekor_key: log.rekor_pub_key,
            ignore_sct: log.insecure_ignore_sct,
            ct_log_key: log.ct_log_pub_key,
            tsa_chain: log.tsa_cert_chain,
            root,
        })
    }

    fn given(&mut self, source: Option<StringOrExpression>) -> Result<String, Halt> {
        let StringOrExpression { value, expression } = source.unwrap_or_default();
        self.text(value, &expression)
    }

    /// An empty string sets no constraint, so an expression may not give one.
    fn text(&mut self, literal: String, expression: &str) -> Result<String, Halt> {
        let Some(program) = self.programs.iter().find(|program| program.source() == expression) else {
            return Ok(literal);
        };
        let text = self.evaluation.json(program)?.as_str().filter(|text| !text.is_empty());
        text.map(String::from)
            .ok_or_else(|| Halt::Failed(format!("{expression:?} must give a string that is not empty")))
    }
}

fn repository(tuf: &api::Tuf, keyring: Keyring<'_>) -> Result<TrustedRoot, String> {
    let api::TufRoot { data, path } = tuf.root.clone().unwrap_or_default();
    if keyring.is_confined() && !path.is_empty() && !path.starts_with("https://") {
        return Err(
            "tuf.root.path of a namespaced policy must be an https URL, and not one of the engine's files".into()
        );
    }
    let root = decoded(&data).ok_or("tuf.root.data must be text in base64")?;
    Ok(TrustedRoot::Tuf { mirror: tuf.mirror.clone(), root, root_location: path })
}

fn pull_secrets(cosign: &api::Cosign, keyring: Keyring<'_>) -> Result<Vec<SecretName>, String> {
    cosign.source.iter().flat_map(|source| &source.pull_secrets).map(|secret| keyring.secret(&secret.name)).collect()
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(text.replace(char::is_whitespace, "")).ok()?).ok()
}

/// What can be told of attestors without a request.
pub(super) fn check(attestors: &[api::Attestor], keyring: Keyring<'_>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, cosign) in attestors.iter().enumerate().filter_map(|(index, it)| Some((index, it.cosign.as_ref()?))) {
        let has_signer = cosign.keyless.is_some() || cosign.key.is_some() || cosign.certificate.is_some();
        let trusts_anyone = cosign.keyless.as_ref().is_some_and(|keyless| keyless.identities.is_empty());
        let causes = [
            (!has_signer).then(|| "Required value: one of key, keyless and certificate".into()),
            trusts_anyone.then(|| "Required value: keyless.identities must name a signer".into()),
            cosign.key.as_ref().and_then(|key| hash(&key.hash_algorithm).err()),
            cosign.tuf.as_ref().and_then(|tuf| repository(tuf, keyring).err()),
            pull_secrets(cosign, keyring).err(),
        ];
        let field = format!("spec.attestors[{index}].cosign");
        problems.extend(causes.into_iter().flatten().map(|cause| Problem::new(Severity::Refusal, &field, cause)));
    }
    problems
}
