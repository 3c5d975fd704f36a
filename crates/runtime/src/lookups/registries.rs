//! Answers the lookups about images: the flags, the pull Secrets, and the way out to registries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use clap::{ArgAction, Args};
use ephor_images::{Images, Limits, Login, Settings, Transport};
use ephor_lookup::image::{Access, Provider, SecretName, TrustedRoot};
use ephor_lookup::{Answer, Collection, Lookup};
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;

use super::direct::encode;
use super::{ClusterSource, Writes};
use crate::Causes;
use crate::flags::duration;
use crate::outbound::{Allowed, Blocked, Outbound};

/// A requester chooses how many pull Secrets a Pod names.
const MOST_SECRETS: usize = 32;
/// A request makes several lookups with the same Secrets, and a rollout many requests.
const SECRETS_KEPT_FOR: Duration = Duration::from_secs(5);
const MOST_SECRETS_KEPT: usize = 256;

#[derive(Args, Clone, Debug)]
#[command(rename_all = "camelCase", about = None, long_about = None)]
pub(crate) struct RegistryFlags {
    /// Allow registries without TLS, or with a certificate that cannot be verified
    #[arg(long)]
    allow_insecure_registry: bool,
    /// Where registry logins come from, after pull Secrets: default (Docker's file), google, amazon, azure, github
    #[arg(long, value_delimiter = ',', action = ArgAction::Set, value_parser = provider)]
    registry_credential_helpers: Vec<Option<Provider>>,
    /// Pull Secrets for policies without credentials of their own, as `name` or `namespace/name`
    #[arg(long, value_delimiter = ',', action = ArgAction::Set)]
    image_pull_secrets: Vec<String>,
    /// Take Sigstore's trusted root from --tufMirror, and not from the public repository
    #[arg(long)]
    enable_tuf: bool,
    /// The address of a TUF repository
    #[arg(long, default_value = "")]
    tuf_mirror: String,
    /// The URL or path of that repository's first root.json
    #[arg(long, default_value = "")]
    tuf_root: String,
    /// The same file in base64, which outranks --tufRoot
    #[arg(long, default_value = "", value_parser = from_base64)]
    tuf_root_raw: String,
    /// Log each image that is verified, and not only those that are not
    #[arg(long)]
    enable_cosign_logging: bool,
    /// Remember which digests an attestor has verified
    #[arg(long, default_value = "true")]
    image_verify_cache_enabled: bool,
    /// How many of those are remembered
    #[arg(long, default_value_t = 1000)]
    image_verify_cache_max_size: usize,
    /// For how long
    #[arg(long = "imageVerifyCacheTTLDuration", default_value = "60m", value_parser = duration)]
    image_verify_cache_ttl: Duration,
}

/// What registries answer.
pub struct RegistrySource {
    images: Images,
    /// For a policy without credentials of its own.
    usual: Access,
    /// Where a Secret without a namespace is.
    namespace: String,
    logs_successes: bool,
    docker_configs: Mutex<HashMap<SecretName, (Instant, Option<String>)>>,
}

impl RegistrySource {
    /// For the command line, which signs in as Docker does. `blocked` is the list of `--httpBlocklist`.
    pub fn for_user(blocked: Option<&str>) -> Result<Self, String> {
        let settings = Settings { cache_size: 0, ..Settings::default() };
        let usual = Access { providers: vec![Provider::Default], ..Access::default() };
        Ok(Self::with(&blocked.unwrap_or(Blocked::DEFAULT).parse()?, settings, usual, "kyverno"))
    }

    pub(super) fn new(flags: &RegistryFlags, blocked: &Blocked, namespace: &str) -> Self {
        let (mirror, root, root_location) =
            (flags.tuf_mirror.clone(), flags.tuf_root_raw.clone(), flags.tuf_root.clone());
        let settings = Settings {
            cache_size: if flags.image_verify_cache_enabled { flags.image_verify_cache_max_size } else { 0 },
            cache_ttl: flags.image_verify_cache_ttl,
            trusted_root: match flags.enable_tuf {
                true => TrustedRoot::Tuf { mirror, root, root_location },
                false => TrustedRoot::Process,
            },
        };
        let secret = |written: &String| {
            let (namespace, name) = written.split_once('/').unwrap_or(("", written));
            SecretName { namespace: namespace.into(), name: name.into() }
        };
        let usual = Access {
            own: false,
            insecure: flags.allow_insecure_registry,
            providers: flags.registry_credential_helpers.iter().flatten().copied().collect(),
            secrets: flags.image_pull_secrets.iter().filter(|name| !name.is_empty()).map(secret).collect(),
        };
        RegistrySource {
            logs_successes: flags.enable_cosign_logging,
            ..Self::with(blocked, settings, usual, namespace)
        }
    }

    fn with(blocked: &Blocked, settings: Settings, usual: Access, namespace: &str) -> Self {
        let client = |blocked| Outbound::new(blocked, Allowed::default(), usize::MAX);
        let way_out = WayOut { usual: client(blocked.for_registries()), identity: client(blocked.for_own_identity()) };
        let images = Images::new(Arc::new(way_out), settings);
        RegistrySource {
            images,
            usual,
            namespace: namespace.into(),
            logs_successes: false,
            docker_configs: Mutex::default(),
        }
    }

    pub fn images(&self) -> &Images {
        &self.images
    }

    /// Pull Secrets are read from `cluster`. The caller bounds the time.
    pub async fn ask(&self, lookup: &Lookup, cluster: Option<&ClusterSource>) -> Answer {
        let access = match lookup {
            Lookup::Image(image) | Lookup::Digest(image) | Lookup::Referrer { image, .. } => &image.access,
            Lookup::Verify(verification) => &verification.image.access,
            _ => &Access::default(),
        };
        let answer = encode(&self.images.answer(lookup, &self.login(access, cluster).await).await?)?;
        if let Lookup::Verify(verification) = lookup {
            let (image, root) = (&verification.image.reference, answer.root());
            match root.text_at(&["reason"]) {
                "" if self.logs_successes => tracing::info!(image, "image verified"),
                "" => {}
                reason => tracing::info!(image, reason, "image not verified"),
            }
        }
        Ok(Arc::new(answer))
    }

    async fn login(&self, access: &Access, cluster: Option<&ClusterSource>) -> Login {
        let Access { insecure, providers, .. } = if access.own { access } else { &self.usual };
        let usual = self.usual.secrets.iter().filter(|_| !access.own);
        let names: Vec<&SecretName> = access.secrets.iter().take(MOST_SECRETS).chain(usual).collect();
        // A policy that gives up TLS gets no login that it has not named.
        let falls_back = providers.is_empty() && names.is_empty() && !(access.own && *insecure);
        let providers = if falls_back { vec![Provider::Default] } else { providers.clone() };
        let mut reads = Vec::new();
        if let Some(cluster) = cluster {
            for name in names {
                reads.push(self.docker_config(name, cluster));
            }
        }
        Login { docker_configs: join_all(reads).await.into_iter().flatten().collect(), providers, insecure: *insecure }
    }

    /// As for the kubelet, a Secret that cannot be read is passed over: the image may not need it.
    async fn docker_config(&self, secret: &SecretName, cluster: &ClusterSource) -> Option<String> {
        let is_fresh = |read: &Instant| read.elapsed() < SECRETS_KEPT_FOR;
        if let Some((_, config)) = self.docker_configs.lock().get(secret).filter(|(read, _)| is_fresh(read)) {
            return config.clone();
        }
        let namespace = if secret.namespace.is_empty() { &self.namespace } else { &secret.namespace };
        let collection =
            Collection { api_version: "v1".into(), resource: "secrets".into(), namespace: namespace.clone() };
        let stored = cluster.ask(&Lookup::Get { collection, name: secret.name.clone() }, Writes::DryRun).await;
        let stored =
            stored.inspect_err(|error| tracing::debug!(namespace, name = secret.name, %error, "no pull Secret"));
        let config = stored.ok().and_then(|stored| {
            let text = |key| from_base64(stored.root().text_at(&["data", key])).ok().filter(|text| !text.is_empty());
            text(".dockerconfigjson").or_else(|| Some(format!(r#"{{"auths":{}}}"#, text(".dockercfg")?)))
        });
        let mut kept = self.docker_configs.lock();
        kept.retain(|_, (read, _)| is_fresh(read));
        if kept.len() < MOST_SECRETS_KEPT {
            kept.insert(secret.clone(), (Instant::now(), config.clone()));
        }
        config
    }
}

struct WayOut {
    usual: Outbound,
    identity: Outbound,
}

impl Transport for WayOut {
    fn send(
        &self,
        request: http::Request<Bytes>,
        limits: Limits,
    ) -> BoxFuture<'_, Result<http::Response<Bytes>, String>> {
        let client = if limits.own_identity { &self.identity } else { &self.usual };
        let sending = client.send_once(request, limits.max_bytes, limits.insecure);
        sending.map(|reply| reply.map_err(|error| Causes(&error).to_string())).boxed()
    }
}

/// An empty name is none, so that the flag may be empty.
fn provider(name: &str) -> Result<Option<Provider>, &'static str> {
    Ok(Some(match name {
        "" => return Ok(None),
        "default" => Provider::Default,
        "google" => Provider::Google,
        "amazon" => Provider::Amazon,
        "azure" => Provider::Azure,
        "github" => Provider::Github,
        _ => return Err("it must be default, google, amazon, azure or github"),
    }))
}

fn from_base64(encoded: &str) -> Result<String, &'static str> {
    let bytes = STANDARD.decode(encoded.replace(char::is_whitespace, "")).ok();
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or("it must be text in base64")
}
