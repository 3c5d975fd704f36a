//! Registries, and the signatures and attestations of images.
//!
//! [`Images::answer`] answers the lookups of `ephor_lookup::image`. The crate knows no policy and opens no socket: each
//! request goes through the caller's [`Transport`].
//!
//! Nothing that a registry says is trusted. Content is checked against its digest, and a signature counts only for the
//! digest that its signed payload names.

mod cache;
mod certificate;
mod cloud;
mod cosign;
mod error;
mod key;
mod notary;
mod read;
mod reference;
mod registry;
mod sigstore;
#[cfg(test)]
mod tests;
mod timestamp;
mod web;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ephor_lookup::image::{Attestor, Provider, TrustedRoot, Verification};
use ephor_lookup::{Failure, Lookup};
use serde_json::{Value, json};

use crate::cache::{Cache, fingerprint};
pub use crate::error::Error;
use crate::error::{Result, first_success};
use crate::read::{clip, list_at, read_base64, read_json, read_signed_json, text_at};
use crate::reference::Reference;
pub use crate::registry::Layer;
use crate::registry::{Registries, Repository};
use crate::sigstore::Roots;
use crate::web::Web;
pub use crate::web::{Limits, Transport};

pub struct Images {
    web: Web,
    registries: Registries,
    roots: Roots,
    /// The statements of each success, as JSON text.
    verdicts: Cache<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// How many successes are remembered, and for how long.
    pub cache_size: usize,
    pub cache_ttl: Duration,
    /// What [`TrustedRoot::Process`] stands for. Left at that, it is Sigstore's public TUF repository.
    pub trusted_root: TrustedRoot,
}

/// How to sign in to registries. It holds secrets, so it is not `Debug`.
#[derive(Clone, Default, Hash)]
pub struct Login {
    /// The text of each pull Secret. They are tried in order, before the providers.
    pub docker_configs: Vec<String>,
    pub providers: Vec<Provider>,
    /// Plain HTTP, and TLS that is not verified, are allowed.
    pub insecure: bool,
}

/// The process's variables, read once.
type Environment = BTreeMap<String, String>;

impl Images {
    pub fn new(transport: Arc<dyn Transport>, settings: Settings) -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::in_environment(transport, settings, std::env::vars_os().filter_map(text).collect())
    }

    fn in_environment(transport: Arc<dyn Transport>, settings: Settings, environment: Environment) -> Self {
        let web = Web::new(transport);
        Images {
            registries: Registries::new(web.clone(), environment),
            roots: Roots::new(web.clone(), settings.trusted_root),
            verdicts: Cache::new(settings.cache_size, settings.cache_ttl),
            web,
        }
    }

    /// Answers a lookup about images, in the shape that its variant describes. The caller bounds the time.
    pub async fn answer(&self, lookup: &Lookup, login: &Login) -> Result<Value, Failure> {
        match self.try_answer(lookup, login).await {
            Ok(answer) => answer.ok_or(Failure::NoSource),
            Err(Error::Refused(reason)) if matches!(lookup, Lookup::Verify(_) | Lookup::BlobSignature(_)) => {
                Ok(json!({"verified": false, "reason": reason}))
            }
            Err(error) => Err(Failure::Other(error.to_string())),
        }
    }

    /// Uploads `layers` as one OCI artifact, and returns its digest.
    pub async fn push(&self, reference: &str, config_type: &str, layers: &[Layer], login: &Login) -> Result<String> {
        self.open(reference, login)?.push(config_type, layers).await
    }

    pub async fn pull(&self, reference: &str, login: &Login) -> Result<Vec<Layer>> {
        let repository = self.open(reference, login)?;
        repository.layers(&repository.image().await?).await
    }

    async fn try_answer(&self, lookup: &Lookup, login: &Login) -> Result<Option<Value>> {
        Ok(Some(match lookup {
            Lookup::Digest(image) => self.open(&image.reference, login)?.digest().await?.into(),
            Lookup::Image(image) => self.open(&image.reference, login)?.metadata(&image.reference).await?,
            Lookup::Verify(verification) => self.verify(verification, login).await?,
            Lookup::Referrer { image, artifact_type } => {
                let repository = self.open(&image.reference, login)?;
                let digest = repository.reference.pinned()?;
                match repository.referrers(digest, |found| found == artifact_type).await?.first() {
                    Some(manifest) => read_json("the referrer's layer", &repository.only_layer(manifest).await?.data)?,
                    None => Value::Null,
                }
            }
            Lookup::Layers(image) => {
                self.pull(&image.reference, login).await?.iter().map(|it| BASE64_STANDARD.encode(&it.data)).collect()
            }
            Lookup::BlobSignature(blob) => json!({"verified": true, "signer": cosign::verify_blob(self, blob).await?}),
            _ => return Ok(None),
        }))
    }

    async fn verify(&self, verification: &Verification, login: &Login) -> Result<Value> {
        let Verification { image, claim, attestor, use_cache } = verification;
        let key = fingerprint(&(verification, login));
        if let Some(statements) = self.verdicts.get(&key) {
            let statements: Value = read_signed_json("a cached verdict", statements.as_bytes())?;
            return Ok(json!({"verified": true, "cached": true, "statements": statements}));
        }
        let image = self.open(&image.reference, login)?;
        let statements = Value::from(match attestor {
            Attestor::Cosign(attestor) => cosign::verify(self, &image, claim, attestor).await?,
            Attestor::Notary(attestor) => notary::verify(&self.web, &image, claim, attestor).await?,
        });
        if *use_cache {
            let text = statements.to_string();
            self.verdicts.insert(key, text.len(), text.into());
        }
        Ok(json!({"verified": true, "cached": false, "statements": statements}))
    }

    fn open<'a>(&'a self, reference: &str, login: &'a Login) -> Result<Repository<'a>> {
        Ok(self.registries.open(Reference::parse(reference)?, login))
    }
}
