//! The process's own identity in a cloud, which opens that cloud's registries and gives the public keys in its KMS.
//!
//! A token goes only to hosts of the cloud that issued it, whatever a policy or an image names.

mod amazon;
mod azure;
mod context;
mod google;
#[cfg(test)]
mod tests;
mod vault;

use std::time::Duration;

use ephor_lookup::image::Provider;

use crate::cache::{Cache, fingerprint};
use crate::key::Key;
use crate::registry::Credential;
use crate::web::Web;
use crate::{Environment, Result};

pub(crate) struct Clouds {
    web: Web,
    environment: Environment,
    keys: Cache<Key>,
}

impl Clouds {
    pub(crate) fn new(web: Web, environment: Environment) -> Self {
        Clouds { web, environment, keys: Cache::new(100, Duration::from_mins(5)) }
    }

    /// None if the registry is not that provider's.
    pub(crate) async fn sign_in(&self, provider: Provider, registry: &str) -> Result<Option<Credential>> {
        match provider {
            Provider::Amazon => amazon::sign_in(self, registry).await,
            Provider::Azure => azure::sign_in(self, registry).await,
            Provider::Google => google::sign_in(self, registry).await,
            Provider::Github => {
                let token = self.variable("GITHUB_TOKEN").filter(|_| registry == "ghcr.io");
                Ok(token.map(|token| Credential::new(self.variable("GITHUB_ACTOR").unwrap_or("unset"), token)))
            }
            Provider::Default => Ok(None),
        }
    }

    /// Only the public key is fetched. Signatures are checked here.
    pub(crate) async fn key(&self, uri: &str) -> Result<Key> {
        if let Some(key) = self.keys.get(&fingerprint(&uri)) {
            return Ok(key);
        }
        let key = match uri.split_once("://") {
            Some(("awskms", rest)) => amazon::key(self, rest).await,
            Some(("azurekms", rest)) => azure::key(self, rest).await,
            Some(("gcpkms", rest)) => google::key(self, rest).await,
            Some(("hashivault" | "openbao", rest)) => vault::key(self, rest).await,
            _ => Err("the scheme must be awskms, azurekms, gcpkms, hashivault or openbao".into()),
        };
        let key = key.map_err(|error| error.within(format_args!("failed to load public key from {uri}")))?;
        self.keys.insert(fingerprint(&uri), key.info.len(), key.clone());
        Ok(key)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// Whether `host` is a name under one of `domains`.
fn is_under(host: &str, domains: &[&str]) -> bool {
    let is_below = |domain: &&str| host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
    host.split('.').all(is_word) && domains.iter().any(is_below)
}

/// Whether it is safe as a label of a host or a segment of a path.
fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
