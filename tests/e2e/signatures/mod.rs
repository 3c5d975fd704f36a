//! Signed images in a real registry, at admission. Every service is the test's own, on loopback.

mod cosign;
mod http;
mod manifests;
mod notary;
mod pki;
mod registries;
mod registry;
mod sigstore;

use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use ephor_e2e::{Controller, Objects, Sandbox, Story, eventually, find_program};
use rcgen::KeyPair;
use serde_json::{Value, json};

use self::registry::{Image, Registry};
use self::sigstore::Sigstore;

const ADMITTED: &str = "admitted";

/// Where images are built and signed.
struct Factory {
    registry: Registry,
    sigstore: Arc<Sigstore>,
    sandbox: Sandbox,
}

/// Pods, each with an image under a check of its own, and a part of what admission must say to it.
#[derive(Default)]
struct Cases(Vec<(Value, String, String)>);

impl Factory {
    fn start() -> Result<Self> {
        let (sandbox, sigstore) = (Sandbox::new()?, Sigstore::start()?);
        sandbox.write("tuf-root.json", &sigstore.tuf_root())?;
        sandbox.write("trusted-root.json", &sigstore.trusted_root())?;
        Ok(Factory { registry: Registry::start(&sandbox, &[])?, sigstore, sandbox })
    }

    /// A replica that trusts this Sigstore and no other.
    fn admission<'a>(&self, cluster: &'a Story) -> Result<Controller<'a>> {
        let mirror = format!("--tufMirror={}", self.sigstore.url);
        let root = format!("--tufRootRaw={}", pki::base64(self.sigstore.tuf_root()));
        cluster.admission(&["--enableTuf=true", &mirror, &root])
    }

    /// Runs Cosign with words such as `sign --key=a.key`, on `image`.
    fn cosign(&self, words: &str, image: &Image) -> Result<()> {
        let url = &self.sigstore.url;
        let own = format!("--yes --use-signing-config=false --rekor-url={url} --fulcio-url={url}");
        self.run(&format!("{words} {own} {}", self.registry.pinned(image)))
    }

    /// Makes `<name>.key` for Cosign, and returns the public key.
    fn import(&self, name: &str, key: &KeyPair) -> Result<String> {
        self.sandbox.write("import.pem", &key.serialize_pem())?;
        self.run(&format!("import-key-pair --key=import.pem --output-key-prefix={name}"))?;
        Ok(key.public_key_pem())
    }

    fn run(&self, words: &str) -> Result<()> {
        let (home, url) = (self.sandbox.path(""), &self.sigstore.url);
        let mut command = Command::new(find_program(&self.sandbox, "cosign")?);
        command.args(words.split_whitespace()).current_dir(&home).env_clear().env("HOME", &home);
        command.envs([("COSIGN_PASSWORD", ""), ("TUF_MIRROR", url), ("TUF_ROOT_JSON", "tuf-root.json")]);
        // Whatever is not on loopback would go to this proxy, which refuses it.
        command.envs([("HTTP_PROXY", url), ("HTTPS_PROXY", url)]);
        let done = self.sandbox.adopt(&mut command).output()?;
        ensure!(done.status.success(), "cosign {words} failed: {}", String::from_utf8_lossy(&done.stderr));
        Ok(())
    }
}

impl Cases {
    /// `check` is an entry of `verifyImages`.
    fn add(&mut self, check: &Value, image: String, expected: &str) {
        self.0.push((check.clone(), image, expected.into()));
    }

    fn assert_all(&self, namespace: &Objects) -> Result<()> {
        let rules = self.0.iter().enumerate().map(|(number, (check, ..))| rule(&format!("case-{number}"), check));
        enforce(namespace, &rules.collect::<Vec<_>>())?;
        let mut wrong = Vec::new();
        for (number, (_, image, expected)) in self.0.iter().enumerate() {
            let found = verdict(namespace, &pod(&format!("case-{number}"), image))?;
            if !found.contains(expected) {
                wrong.push(format!("case {number}, {image}: expected {expected:?}, but {found}"));
            }
        }
        ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
        Ok(())
    }
}

/// An entry of `verifyImages` that wants this attestor's signature.
fn signed_by(attestor: &Value) -> Value {
    json!({"attestors": [{"entries": [attestor]}]})
}

/// A copy of `value` with more fields at `pointer`.
fn with(value: &Value, pointer: &str, more: Value) -> Value {
    let mut value = value.clone();
    value.pointer_mut(pointer).unwrap().as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    value
}

fn rule(pods: &str, check: &Value) -> Value {
    let check = with(check, "", json!({"imageReferences": ["*"], "failureAction": "Enforce"}));
    json!({"name": pods, "match": {"any": [{"resources": {"kinds": ["Pod"], "names": [pods]}}]}, "verifyImages": [check]})
}

/// Installs the rules, and waits until the API server applies them.
fn enforce(namespace: &Objects, rules: &[Value]) -> Result<()> {
    let name = format!("probe-{:x}", rand::random::<u32>());
    let rules = [rules, &[rule(&name, &json!({"mutateDigest": false}))]].concat();
    let spec = json!({"background": false, "webhookTimeoutSeconds": 30, "rules": rules});
    let policy =
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "signed"}, "spec": spec});
    namespace.install(&policy.to_string())?;
    let probe = pod(&name, "127.0.0.1:1/none").to_string();
    eventually("the policy", || namespace.dry_run(&probe)?.assert_refused("missing digest")).map(drop)
}

fn pod(name: &str, image: &str) -> Value {
    let spec = json!({"containers": [{"name": "app", "image": image}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// [`ADMITTED`], or the denial on one line.
fn verdict(namespace: &Objects, pod: &Value) -> Result<String> {
    let reply = namespace.dry_run(&pod.to_string())?;
    if reply.status == 201 {
        return Ok(ADMITTED.into());
    }
    Ok(reply.assert_refused("denied the request")?.split_whitespace().collect::<Vec<_>>().join(" "))
}
