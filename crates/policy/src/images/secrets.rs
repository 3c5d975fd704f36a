//! The Secrets and identities that a policy may use. A namespaced one has only its own namespace's Secrets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ephor_api::cel::image::{CredentialProvider, RegistryCredentials};
use ephor_json::Json;
use ephor_lookup::image::{Access, Hash, Provider, SecretName, Signer};
use ephor_lookup::{Answers, Collection, Lookup};

use crate::evaluate::Halt;
use crate::{Policy, Request};

const KEY_FILE: &str = "cosign.pub";
const POD_SPECS: [&[&str]; 3] =
    [&["spec"], &["spec", "template", "spec"], &["spec", "jobTemplate", "spec", "template", "spec"]];

#[derive(Clone, Copy)]
pub(crate) struct Keyring<'a> {
    /// The namespace of a namespaced policy.
    home: Option<&'a str>,
}

impl<'a> Keyring<'a> {
    pub(crate) fn of(policy: &'a Policy) -> Self {
        Keyring { home: policy.kind().is_namespaced().then_some(policy.identity().namespace.as_str()) }
    }

    pub(crate) fn is_confined(self) -> bool {
        self.home.is_some()
    }

    pub(crate) fn access(self, credentials: Option<&RegistryCredentials>) -> Result<Access, String> {
        let Some(credentials) = credentials else { return Ok(Access::default()) };
        let provider = |provider: &CredentialProvider| match provider {
            CredentialProvider::Default => Provider::Default,
            CredentialProvider::Amazon => Provider::Amazon,
            CredentialProvider::Azure => Provider::Azure,
            CredentialProvider::Google => Provider::Google,
            CredentialProvider::Github => Provider::Github,
        };
        let mut providers: Vec<Provider> = credentials.providers.iter().map(provider).collect();
        providers.sort_unstable();
        if self.is_confined() && credentials.allow_insecure_registry && !providers.is_empty() {
            return Err("a namespaced policy cannot send the controller's own logins to an insecure registry".into());
        }
        let secrets = credentials.secrets.iter().map(|name| self.secret(name)).collect::<Result<_, _>>()?;
        Ok(Access { own: true, insecure: credentials.allow_insecure_registry, providers, secrets })
    }

    /// As [`Keyring::access`], and with the pull Secrets of the Pod that the request is about.
    pub(crate) fn access_for(
        self,
        credentials: Option<&RegistryCredentials>,
        request: &Request<'_>,
    ) -> Result<Access, String> {
        let mut access = self.access(credentials)?;
        let lists = POD_SPECS.into_iter().filter_map(|spec| request.object.at(spec)?.get("imagePullSecrets"));
        let names = lists.filter_map(Json::as_array).flatten().map(|secret| secret.text_at(&["name"]));
        // An empty namespace would mean the engine's.
        let names = names.filter(|name| !name.is_empty() && !request.namespace.is_empty());
        access.secrets.extend(names.map(|name| SecretName { namespace: request.namespace.into(), name: name.into() }));
        Ok(access)
    }

    /// Reads `<name>` or `<namespace>/<name>`.
    pub(crate) fn secret(self, written: &str) -> Result<SecretName, String> {
        let (namespace, name) = written.split_once('/').unwrap_or((self.home.unwrap_or_default(), written));
        match self.home {
            Some(home) if home != namespace => {
                Err(format!("a policy in namespace {home} cannot read the Secret {namespace}/{name}"))
            }
            _ => Ok(SecretName { namespace: namespace.into(), name: name.into() }),
        }
    }

    /// Reads a key as PEM, as `k8s://<namespace>/<name>`, or as the URI of a key management service.
    pub(crate) fn key(self, written: &str, hash: Hash, answers: &Answers) -> Result<Signer, Halt> {
        let written = written.trim();
        match written.split_once("://").filter(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
            None => Ok(Signer::Key { pem: written.into(), hash }),
            Some(("k8s", name)) => Ok(Signer::Key { pem: self.stored_key(name, answers)?, hash }),
            Some(_) if self.is_confined() => {
                Err(Halt::Failed(format!("a namespaced policy cannot use the engine's identity to read {written}")))
            }
            Some(_) => Ok(Signer::Kms { uri: written.into(), hash }),
        }
    }

    fn stored_key(self, written: &str, answers: &Answers) -> Result<String, Halt> {
        let SecretName { namespace, name } = self.secret(written).map_err(Halt::Failed)?;
        let step = format!("failed to read the key in Secret {written}");
        if namespace.is_empty() {
            return Err(Halt::Failed(format!("{step}: a namespace is required")));
        }
        let collection = Collection { api_version: "v1".into(), resource: "secrets".into(), namespace };
        let secret = super::ask(answers, Lookup::Get { collection, name }).map_err(|halt| halt.within(&step))?;
        let stored =
            STANDARD.decode(secret.text_at(&["data", KEY_FILE])).ok().and_then(|it| String::from_utf8(it).ok());
        stored.filter(|pem| !pem.is_empty()).ok_or_else(|| match secret {
            Json::Null => Halt::Failed(format!("{step}: it does not exist")),
            _ => Halt::Failed(format!("{step}: it has no text under {KEY_FILE}")),
        })
    }
}
