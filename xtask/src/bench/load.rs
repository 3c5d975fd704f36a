//! Drives `ephor-bench`, which makes the load and is the webhook that does nothing.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use ephor_bench::Tally;
use ephor_e2e::{Binaries, Cluster, Controller, Daemon, Sandbox, build, eventually, free_port, text};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

pub(super) const WEBHOOKS: &str = "ValidatingWebhookConfiguration";
pub(super) const PROGRAM: &str = "ephor-bench";

pub(super) struct Generator {
    pub(super) sandbox: Sandbox,
    program: PathBuf,
}

/// A TLS server on loopback.
pub(super) struct Server {
    port: u16,
    ca: PathBuf,
    token: String,
}

#[derive(Clone, Copy)]
pub(super) enum Length {
    Seconds(u64),
    Requests(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Load<'a> {
    pub(super) server: &'a Server,
    pub(super) path: &'a str,
    /// From [`Generator::save`].
    pub(super) bodies: &'a str,
    pub(super) connections: usize,
    pub(super) length: Length,
}

impl Generator {
    pub(super) fn new(binaries: &Binaries) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let program = build(&sandbox, binaries, &[PROGRAM])?.remove(PROGRAM).context("it was not built")?;
        Ok(Generator { sandbox, program })
    }

    pub(super) fn save(&self, name: &str, bodies: impl IntoIterator<Item = Value>) -> Result<()> {
        self.sandbox.write(name, &bodies.into_iter().map(|body| format!("{body}\n")).collect::<String>()).map(drop)
    }

    pub(super) fn send(&self, Load { server, path, bodies, connections, length }: Load<'_>) -> Result<Tally> {
        let mut command = Command::new(&self.program);
        command.args(["load", "--path", path, "--token", &server.token, "--ca"]).arg(&server.ca);
        command.args([format!("--port={}", server.port), format!("--connections={connections}")]);
        command.arg("--bodies").arg(self.sandbox.path(bodies)).arg(match length {
            Length::Seconds(seconds) => format!("--seconds={seconds}"),
            Length::Requests(count) => format!("--count={count}"),
        });
        Ok(serde_json::from_str(&self.sandbox.output(&mut command)?)?)
    }

    /// Starts the webhook that allows everything, for the Pods of one namespace.
    pub(super) fn allow_all(&self, cluster: &Cluster, namespace: &str, conditions: &Value) -> Result<(Daemon, Server)> {
        let (port, ca) = (free_port()?, self.sandbox.path("allow.crt"));
        let mut command = Command::new(&self.program);
        command.args(["allow", &format!("--port={port}"), "--certificate"]).arg(&ca);
        let daemon = self.sandbox.start("allow", &mut command)?;
        let bundle = eventually("its certificate", || fs::read(&ca).ok().filter(|it| !it.is_empty()).context("none"))?;
        let webhook = json!({
            "name": "allow.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "matchConditions": conditions,
            "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": ByteString(bundle)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        });
        let version = "admissionregistration.k8s.io/v1";
        let object =
            json!({"apiVersion": version, "kind": WEBHOOKS, "metadata": {"name": "allow"}, "webhooks": [webhook]});
        cluster.apply(&object.to_string())?;
        Ok((daemon, Server { port, ca, token: String::new() }))
    }

    /// Starts a replica that the API server calls with no proxy between them.
    pub(super) fn admission<'c>(&self, cluster: &'c Cluster) -> Result<(Controller<'c>, Server)> {
        let port = free_port()?;
        let replica =
            cluster.admission(&[&format!("--webhookServerPort={port}"), &format!("--serverIP=127.0.0.1:{port}")])?;
        let mut configuration = cluster.get(WEBHOOKS, "kyverno-policy-validating-webhook-cfg")?;
        let bundle = configuration.pointer_mut("/webhooks/0/clientConfig/caBundle").map(Value::take);
        let ByteString(bundle) = serde_json::from_value(bundle.unwrap_or_default())?;
        let ca = self.sandbox.write("admission.crt", str::from_utf8(&bundle)?)?;
        Ok((replica, Server { port, ca, token: String::new() }))
    }
}

impl Server {
    /// The API server, as its administrator.
    pub(super) fn of(cluster: &Cluster) -> Result<Self> {
        let config: Value = serde_json::from_str(&fs::read_to_string(cluster.kubeconfig())?)?;
        Ok(Server {
            port: text(&config, "/clusters/0/cluster/server").rsplit(':').next().unwrap_or_default().parse()?,
            ca: text(&config, "/clusters/0/cluster/certificate-authority").into(),
            token: text(&config, "/users/0/user/token").into(),
        })
    }
}
