//! The chart, rendered as the release `kyverno` with PolicyExceptions turned on and the CRDs of openreports.io.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::objects::{parse, text};
use crate::{Sandbox, find_program, project_root};

pub(crate) const NAMESPACE: &str = "kyverno";

#[derive(Default)]
pub(crate) struct Chart(Vec<Value>);

/// How the chart runs a controller.
pub(crate) struct Container {
    pub(crate) account: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
}

/// What Helm makes of `deploy/charts/<chart>` as the release `kyverno`. The error holds Helm's own words.
pub fn helm_template(sandbox: &Sandbox, chart: &str, namespace: &str, values: &str) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, values)?;
    let mut helm = Command::new(find_program(sandbox, "helm")?);
    helm.args(["template", "kyverno", "--kube-version=1.34.0", "--namespace", namespace, "--values"]).arg(file.path());
    let output = helm.arg(project_root().join("deploy/charts").join(chart)).env("KUBECONFIG", "/dev/null").output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

impl Chart {
    pub(crate) fn render(sandbox: &Sandbox) -> Result<Self> {
        let values =
            "{features: {policyExceptions: {enabled: true, namespace: '*'}}, openreports: {installCrds: true}}";
        let text = helm_template(sandbox, "ephor", NAMESPACE, values)?;
        Ok(Self(parse(&text).context("failed to read the rendered chart")?))
    }

    pub(crate) fn objects(&self, kinds: &'static [&str]) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|object| kinds.contains(&text(object, "/kind")))
    }

    /// The Deployment of a controller such as `admission`.
    pub(crate) fn deployment(&self, controller: &str) -> Result<&Value> {
        let name = format!("kyverno-{controller}-controller");
        let deployment = self.objects(&["Deployment"]).find(|object| text(object, "/metadata/name") == name);
        deployment.with_context(|| format!("the chart has no Deployment {name}"))
    }

    /// The container of a controller, as it would run in a Pod called `pod`.
    pub(crate) fn container(&self, controller: &str, pod: &str) -> Result<Container> {
        Container::of(self.deployment(controller)?, pod)
    }
}

impl Container {
    /// `workload` is a Deployment or a Job.
    pub(crate) fn of(workload: &Value, pod: &str) -> Result<Self> {
        let spec = workload.pointer("/spec/template/spec").context("it has no Pod template")?;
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
