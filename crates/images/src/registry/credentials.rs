//! Where credentials come from: pull Secrets, Docker's configuration and its helpers, and providers.
//!
//! No error quotes a configuration or a helper's output.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;

use ephor_formats::glob;
use ephor_formats::image::DOCKER_HUB;
use ephor_lookup::image::Provider;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::Registries;
use crate::reference::Reference;
use crate::{Environment, Error, Login, Result, read_base64, text_at};

pub(crate) enum Credential {
    Anonymous,
    Password {
        user: String,
        password: String,
    },
    /// For the registry itself.
    Bearer(String),
    /// For its token service.
    Refresh(String),
}

pub(super) enum Source<'a> {
    Secret(&'a str),
    Provider(Provider),
    Nobody,
}

impl<'a> Source<'a> {
    /// Ends with no credential, so that a stale one does not hide a public image.
    pub(super) fn all(login: &'a Login) -> Vec<Self> {
        let secrets = login.docker_configs.iter().map(|text| Source::Secret(text));
        secrets.chain(login.providers.iter().copied().map(Source::Provider)).chain([Source::Nobody]).collect()
    }

    pub(super) async fn credentials(&self, registries: &Registries, image: &Reference) -> Result<Vec<Credential>> {
        Ok(match self {
            // Whoever writes a Secret must not choose a program to run, so its helpers are not read.
            Source::Secret(text) => listed(&read_config("a pull Secret", text)?, image),
            Source::Provider(Provider::Default) => from_docker(&registries.environment, image).await?,
            Source::Provider(cloud) => registries.clouds.sign_in(*cloud, &image.registry).await?.into_iter().collect(),
            Source::Nobody => vec![Credential::Anonymous],
        })
    }
}

impl Credential {
    pub(crate) fn new(user: &str, secret: &str) -> Self {
        match user {
            "<token>" => Credential::Refresh(secret.into()),
            _ => Credential::Password { user: user.into(), password: secret.into() },
        }
    }

    fn of_entry(entry: &Value) -> Option<Self> {
        let field = |pointer| Some(text_at(entry, pointer)).filter(|text| !text.is_empty());
        if let Some(token) = field("/registrytoken") {
            return Some(Credential::Bearer(token.into()));
        }
        if let Some(token) = field("/identitytoken") {
            return Some(Credential::Refresh(token.into()));
        }
        match field("/auth") {
            Some(pair) => Credential::from_base64(pair),
            None => Some(Credential::new(field("/username")?, field("/password")?)),
        }
    }

    /// From `<user>:<password>`.
    pub(crate) fn from_base64(pair: &str) -> Option<Self> {
        let pair = String::from_utf8(read_base64("auth", pair).ok()?).ok()?;
        pair.split_once(':').map(|(user, password)| Credential::new(user, password))
    }
}

async fn from_docker(environment: &Environment, image: &Reference) -> Result<Vec<Credential>> {
    let under = |variable: &str, rest: &str| environment.get(variable).map(|folder| PathBuf::from(folder).join(rest));
    let docker = under("DOCKER_CONFIG", "config.json").or_else(|| under("HOME", ".docker/config.json"));
    let podman = environment.get("REGISTRY_AUTH_FILE").map(PathBuf::from);
    for path in [docker, podman, under("XDG_RUNTIME_DIR", "containers/auth.json")].into_iter().flatten() {
        let config = match tokio::fs::read_to_string(&path).await {
            Ok(text) => read_config(&path.display().to_string(), &text)?,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => return Err(Error::Unavailable(format!("failed to read {}: {error}", path.display()))),
        };
        let server = if image.registry == DOCKER_HUB { "https://index.docker.io/v1/" } else { &image.registry };
        let helper = config.get("credHelpers").and_then(|helpers| helpers.get(server)).or(config.get("credsStore"));
        return match helper.and_then(Value::as_str).filter(|helper| !helper.is_empty()) {
            Some(helper) => Ok(ask_helper(environment, helper, server).await?.into_iter().collect()),
            None => Ok(listed(&config, image)),
        };
    }
    Ok(Vec::new())
}

async fn ask_helper(environment: &Environment, helper: &str, server: &str) -> Result<Option<Credential>> {
    let program = format!("docker-credential-{helper}");
    let failed = |cause: String| Error::Unavailable(format!("{program} failed: {cause}"));
    let mut command = Command::new(&program);
    command.arg("get").envs(environment).kill_on_drop(true);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = child.map_err(|error| failed(error.to_string()))?;
    if let Some(mut input) = child.stdin.take() {
        // A helper may answer without reading. Its status says whether it did.
        let _ = input.write_all(server.as_bytes()).await;
    }
    let output = child.wait_with_output().await.map_err(|error| failed(error.to_string()))?;
    let text = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        return if text.contains("credentials not found") { Ok(None) } else { Err(failed(output.status.to_string())) };
    }
    let answer = read_config(&format!("the output of {program}"), &text)?;
    Ok(Some(Credential::new(text_at(&answer, "/Username"), text_at(&answer, "/Secret"))))
}

fn read_config(what: &str, text: &str) -> Result<Value> {
    let place = |error: serde_json::Error| format!("{what} is not JSON at line {}", error.line());
    serde_json::from_str(text).map_err(|error| Error::Unavailable(place(error)))
}

/// The entries for an image, the most particular first. The older `.dockercfg` has them at its top.
fn listed(config: &Value, image: &Reference) -> Vec<Credential> {
    let entries = config.get("auths").unwrap_or(config).as_object().into_iter().flatten();
    let mut entries: Vec<_> = entries.filter(|(key, _)| covers(key, image)).collect();
    entries.sort_by_key(|(key, _)| std::cmp::Reverse(key.len()));
    entries.into_iter().filter_map(|(_, entry)| Credential::of_entry(entry)).collect()
}

/// The kubelet's rule: a glob for each label of the host, the same port, and a prefix of the path.
fn covers(key: &str, image: &Reference) -> bool {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let host = if matches!(host, "docker.io" | "registry-1.docker.io") { DOCKER_HUB } else { host };
    let (wanted, found): (Vec<_>, Vec<_>) =
        (host.split(['.', ':']).collect(), image.registry.split(['.', ':']).collect());
    let same_host =
        wanted.len() == found.len() && wanted.iter().zip(found).all(|(glob, label)| glob::matches(glob, label));
    same_host && (matches!(path, "" | "v1" | "v2") || format!("{}/", image.repository).starts_with(&format!("{path}/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_only_its_own_registry_and_path() {
        for (key, image, expected) in [
            ("https://index.docker.io/v1/", "nginx", true),
            ("docker.io", "team/app", true),
            ("a.test", "a.test/app", true),
            ("a.test", "a.test:5000/app", false),
            ("a.test", "a.test.other.test/app", false),
            ("*.a.test", "eu.a.test/app", true),
            ("*.a.test", "x.eu.a.test/app", false),
            ("a.test/team", "a.test/team/app", true),
            ("a.test/team", "a.test/teammate/app", false),
        ] {
            assert_eq!(covers(key, &Reference::parse(image).unwrap()), expected, "{key} {image}");
        }
    }
}
