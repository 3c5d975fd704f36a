//! The chart, rendered as the release `kyverno` with PolicyExceptions turned on and the CRDs of openreports.io.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::objects::{parse, text};
use crate::{Sandbox, find_program, project_root};

pub(crate) const NAMESPACE: &str = "kyverno";

pub(crate) struct Chart(Vec<Value>);

/// How the chart runs a controller.
pub(crate) struct Container {
    pub(crate) account: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
}

impl Chart {
    pub(crate) fn render(sandbox: &Sandbox) -> Result<Self> {
        let mut helm = Command::new(find_program(sandbox, "helm")?);
        helm.args(["template", "kyverno", "--namespace", NAMESPACE, "--kube-version=1.34.0"]);
        helm.arg("--set=features.policyExceptions.enabled=true,features.policyExceptions.namespace=*");
        helm.arg("--set=openreports.installCrds=true");
        helm.arg(project_root().join("deploy/charts/ephor")).env("KUBECONFIG", "/dev/null");
        Ok(Self(parse(&sandbox.output(&mut helm)?).context("failed to read the rendered chart")?))
    }

    pub(crate) fn objects(&self, kinds: &'static [&str]) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|object| kinds.contains(&text(object, "/kind")))
    }

    /// The container of a controller such as `admission`, as it would run in a Pod called `pod`.
    pub(crate) fn container(&self, controller: &str, pod: &str) -> Result<Container> {
        let name = format!("kyverno-{controller}-controller");
        let deployment = self.objects(&["Deployment"]).find(|object| text(object, "/metadata/name") == name);
        let spec = deployment.and_then(|object| object.pointer("/spec/template/spec"));
        let spec = spec.with_context(|| format!("the chart has no Deployment {name}"))?;
        let list = |pointer| spec.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        let variable = |entry| {
            let value = match text(entry, "/valueFrom/fieldRef/fieldPath") {
                "metadata.namespace" => NAMESPACE,
                "metadata.name" => pod,
                _ => text(entry, "/value"),
            };
            (text(entry, "/name").into(), value.into())
        };
        Ok(Container {
            account: text(spec, "/serviceAccountName").into(),
            args: list("/containers/0/args").map(|arg| text(arg, "").into()).collect(),
            env: list("/containers/0/env").map(variable).collect(),
        })
    }
}
