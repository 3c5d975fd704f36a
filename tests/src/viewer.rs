//! The report viewer, installed from its chart and run as a local process under the chart's ServiceAccount.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use anyhow::{Context, Result};
use http::Method;
use serde_json::Value;

use crate::chart::Container;
use crate::control_plane::kubeconfig;
use crate::endpoint::{Endpoint, Reply};
use crate::objects::parse;
use crate::{Cluster, Controller, build, eventually, free_port, helm_template, text};

const NAMESPACE: &str = "policy-reporter";

/// It is also the [`Controller`] of its process.
#[must_use = "the viewer is killed when this is dropped"]
pub struct Viewer<'a> {
    process: Controller<'a>,
    /// What the chart rendered.
    pub objects: Vec<Value>,
}

impl Cluster {
    /// Installs the viewer's chart in the namespace `policy-reporter`, starts one more replica, and waits until it is
    /// ready. `values` are YAML.
    pub fn viewer(&self, values: &str) -> Result<Viewer<'_>> {
        let mut values: Value = serde_saphyr::from_str(values)?;
        if let Some(proxy) = values.pointer_mut("/ui/proxy").and_then(Value::as_object_mut) {
            proxy.entry("metricsPort").or_insert(free_port()?.into());
        }
        let objects = parse(&helm_template(&self.sandbox, "ephor-ui", NAMESPACE, &values.to_string())?)?;
        let namespace = self.lasting_namespace(NAMESPACE)?;
        // This cluster has no Prometheus operator.
        for object in objects.iter().filter(|object| text(object, "/kind") != "ServiceMonitor") {
            self.apply_object(object)?;
        }
        let deployment = objects.iter().find(|object| text(object, "/kind") == "Deployment");
        let (name, port) = (format!("viewer-{:04x}", rand::random::<u16>()), free_port()?);
        let container = Container::of(deployment.context("the chart has no Deployment")?, &name)?;
        let token = namespace.token(&container.account)?;
        let account = Endpoint::new("https", self.plane.port, Some(&token))?;
        eventually("the chart's RBAC", || {
            account
                .get(&format!("/api/v1/namespaces/{NAMESPACE}/secrets/policy-reporter-config"))?
                .assert_accepted()?;
            account.get("/api/v1/namespaces?limit=1")?.assert_accepted()
        })?;

        let binary = build(&self.sandbox, &self.origin, &["ephor-ui"])?.remove("ephor-ui");
        let mut command = Command::new(binary.context("ephor-ui was not built")?);
        let is_address = |flag: &String| flag.starts_with("--host=") || flag.starts_with("--port=");
        command.env_clear().env("HOSTNAME", &name).envs(container.env);
        command.args(container.args.into_iter().filter(|flag| !is_address(flag)));
        command.args(["--host=127.0.0.1".into(), format!("--port={port}"), "--kubeconfig".into()]);
        command.arg(kubeconfig(&self.sandbox, self.plane.port, &name, &token, NAMESPACE)?);
        let process = self.start_replica(name, command, Endpoint::new("http", port, None)?, port)?;
        let mut viewer = Viewer { process: Controller { readiness: "/ready", ..process }, objects };
        viewer.wait_until_ready()?;
        Ok(viewer)
    }
}

impl Viewer<'_> {
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}", self.metrics_port)
    }

    pub fn get(&self, path: &str) -> Result<Reply> {
        self.ask(&[], path, "")
    }

    /// A POST if there is a body, and otherwise a GET.
    pub fn ask(&self, headers: &[(&str, &str)], path: &str, body: &str) -> Result<Reply> {
        let method = if body.is_empty() { Method::GET } else { Method::POST };
        self.probes.send_with(method, path, headers, body.into())
    }
}

impl<'a> Deref for Viewer<'a> {
    type Target = Controller<'a>;

    fn deref(&self) -> &Self::Target {
        &self.process
    }
}

impl DerefMut for Viewer<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.process
    }
}
