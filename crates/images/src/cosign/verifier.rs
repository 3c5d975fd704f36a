//! Whether one signature meets all that an attestor demands of its signer.
//!
//! The signature itself is checked first, and the trusted root is fetched only for what the attestor does not supply.
//! So a wrong key is refused, and a self-contained attestor works, with no server but the registry.

use std::sync::Arc;

use ephor_lookup::image::{Cosign, Hash, Keyless, Signer, Trust};
use jiff::Timestamp;
use tokio::sync::OnceCell;
use x509_cert::der::oid::db::rfc5280::ID_KP_CODE_SIGNING;

use super::Signed;
use crate::certificate::{Authority, Certificate};
use crate::key::Key;
use crate::sigstore::tlog::{Author, Entry};
use crate::sigstore::{Log, Root, identity, sct};
use crate::{Images, Result, first_success, timestamp};

pub(super) struct Verifier<'a> {
    images: &'a Images,
    trust: &'a Trust,
    signer: Expected,
    hash: Hash,
    /// What the signer's certificate must lead to, if not Fulcio.
    authority: Option<Authority>,
    keyless: Option<&'a Keyless>,
    root: OnceCell<Result<Arc<Root>>>,
}

enum Expected {
    Key(Key),
    Certificate(Box<Certificate>),
    /// The certificate that comes with the signature.
    Certified,
}

impl<'a> Verifier<'a> {
    pub(super) async fn new(images: &'a Images, attestor: &'a Cosign) -> Result<Self> {
        let authority = |pem: &str| (!pem.is_empty()).then(|| Authority::from_pem(pem)).transpose();
        let (signer, hash, authority, keyless) = match &attestor.signer {
            Signer::Key { pem, hash } => (Expected::Key(Key::from_pem(pem)?), *hash, None, None),
            Signer::Kms { uri, hash } => (Expected::Key(images.registries.clouds.key(uri).await?), *hash, None, None),
            Signer::Certificate { certificate, chain, hash } => {
                let own = (!certificate.is_empty()).then(|| Certificate::all_in(certificate)).transpose()?;
                let signer = match (own.into_iter().flatten().next(), chain.is_empty()) {
                    (None, true) => return Err("the attestor has neither a certificate nor a chain".into()),
                    (None, false) => Expected::Certified,
                    (Some(own), true) => Expected::Key(own.key()?),
                    (Some(own), false) => Expected::Certificate(Box::new(own)),
                };
                (signer, *hash, authority(chain)?, None)
            }
            Signer::Keyless(keyless) => (Expected::Certified, Hash::Sha256, authority(&keyless.roots)?, Some(keyless)),
        };
        Ok(Verifier { images, trust: &attestor.trust, signer, hash, authority, keyless, root: OnceCell::new() })
    }

    pub(super) async fn check(&self, signed: &Signed) -> Result<()> {
        let certificate = self.certificate(signed)?;
        let key = match (&self.signer, certificate) {
            (Expected::Key(key), _) => key.clone(),
            (_, certificate) => certificate.ok_or("no certificate found on signature")?.key()?,
        };
        match self.hash {
            Hash::Sha256 => key.verify_usual(&signed.message(), &signed.signature)?,
            other => key.verify(other, &signed.message(), &signed.signature)?,
        }
        if let Some((wanted, certificate)) = self.keyless.zip(certificate) {
            identity::check(certificate, wanted)?;
        }
        let author =
            Author { key: &key, certificate: certificate.filter(|_| matches!(self.signer, Expected::Certified)) };
        let logged = if self.trust.ignore_tlog { None } else { self.check_log(signed, &author).await? };
        let stamped = self.check_timestamps(signed).await?;
        let Some(certificate) = certificate else { return Ok(()) };
        // Without a witness to when it was made, a signature lasts only as long as its certificate.
        let times: Vec<_> = logged.into_iter().chain(stamped).collect();
        self.check_certificate(certificate, signed, if times.is_empty() { vec![Timestamp::now()] } else { times }).await
    }

    /// The certificate that vouches for the key, unless the attestor names the key itself.
    pub(super) fn certificate<'s>(&'s self, signed: &'s Signed) -> Result<Option<&'s Certificate>> {
        Ok(match &self.signer {
            Expected::Key(_) => None,
            Expected::Certificate(certificate) => Some(certificate),
            Expected::Certified => Some(signed.certificates.first().ok_or("no certificate found on signature")?),
        })
    }

    async fn check_log(&self, signed: &Signed, author: &Author<'_>) -> Result<Option<Timestamp>> {
        const ABSENT: &str = "signature not found in transparency log";
        let Trust { rekor_url, rekor_key, .. } = self.trust;
        let mut entries = signed.entries.clone();
        if entries.is_empty() && !signed.is_bundle && !rekor_url.is_empty() {
            entries = Entry::search(&self.images.web, rekor_url, signed, author.key).await?;
        }
        if entries.is_empty() {
            return Err(ABSENT.into());
        }
        let logs = if rekor_key.is_empty() { self.root().await?.rekor.clone() } else { Log::from_pem(rekor_key)? };
        first_success(entries.iter().map(|entry| entry.verify(signed, author, &logs)), ABSENT)
    }

    /// One is required if the attestor names an authority. Otherwise the trusted root's may date a Fulcio certificate.
    async fn check_timestamps(&self, signed: &Signed) -> Result<Option<Timestamp>> {
        let verify = |authorities: &[Authority]| {
            let attempts = signed.timestamps.iter().map(|stamp| {
                let over = |content: &[u8]| timestamp::verify(stamp, content, authorities);
                over(&signed.signature).or_else(|error| signed.envelope.as_deref().map_or(Err(error), over))
            });
            first_success(attempts, "the signature has no timestamp")
        };
        if !self.trust.tsa_chain.is_empty() {
            let time = verify(&[Authority::from_pem(&self.trust.tsa_chain)?]);
            return time.map(Some).map_err(|error| error.within("unable to verify RFC3161 timestamp bundle"));
        }
        if signed.timestamps.is_empty() || self.keyless.is_none() || self.authority.is_some() {
            return Ok(None);
        }
        Ok(verify(&self.root().await?.timestamps).ok())
    }

    async fn check_certificate(&self, certificate: &Certificate, signed: &Signed, times: Vec<Timestamp>) -> Result<()> {
        let authorities = match &self.authority {
            Some(authority) => std::slice::from_ref(authority),
            None => &self.root().await?.fulcio,
        };
        let mut path = Vec::new();
        for time in times {
            let found = certificate.path(&signed.certificates, authorities, ID_KP_CODE_SIGNING, time);
            path = found.map_err(|error| error.within("cert verification failed"))?;
        }
        if self.trust.ignore_sct {
            return Ok(());
        }
        sct::embedded(certificate)?;
        let given = &self.trust.ct_log_key;
        let logs = if given.is_empty() { self.root().await?.ct.clone() } else { Log::from_pem(given)? };
        sct::verify(certificate, path.first().unwrap_or(certificate), &logs)
    }

    async fn root(&self) -> Result<&Root> {
        self.root.get_or_init(|| self.images.roots.get(&self.trust.root)).await.as_deref().map_err(Clone::clone)
    }
}
