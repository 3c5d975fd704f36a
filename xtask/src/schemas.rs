//! `cargo xtask schemas`: writes the merge schemas of the built-in kinds, from the OpenAPI of a running API server.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ephor_json::{Document, Json};
use ephor_policy::Schemas;

const FILE: &str = "crates/policy/src/schema/built_in.json";

pub(crate) fn write(root: &Path) -> Result<()> {
    let definitions = fetch("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?limit=1")?;
    ensure!(
        definitions.root().get("items") == Some(Json::Array(&[])),
        "the cluster has custom resources, which would be taken for built-in kinds; use a new one"
    );
    let index = fetch("/openapi/v3")?;
    let paths = index.root().get("paths").and_then(Json::as_object).context("/openapi/v3 lists no paths")?;
    let documents = paths.iter().map(|(path, _)| fetch(&format!("/openapi/v3/{path}"))).collect::<Result<Vec<_>>>()?;
    let schemas = Schemas::from_openapi(&documents.iter().map(Document::root).collect::<Vec<_>>());
    // One entry a line keeps the diff of a new Kubernetes version readable.
    let section = |(name, entries): (&str, Json<'_>)| {
        let entries = entries.as_object().unwrap_or_default().iter();
        let lines: Vec<String> = entries.map(|(key, value)| format!("{}:{value}", Json::Str(key))).collect();
        format!("{}:{{\n{}\n}}", Json::Str(name), lines.join(",\n"))
    };
    let sections: Vec<String> = schemas.table().as_object().unwrap_or_default().iter().map(section).collect();
    fs::write(root.join(FILE), format!("{{{}}}\n", sections.join(",")))
        .with_context(|| format!("failed to write {FILE}"))
}

fn fetch(path: &str) -> Result<Document> {
    let mut kubectl = Command::new("kubectl");
    let output =
        kubectl.args(["get", "--raw", path]).stderr(Stdio::inherit()).output().context("failed to run kubectl")?;
    ensure!(output.status.success(), "kubectl could not get {path}");
    serde_json::from_slice(&output.stdout).with_context(|| format!("{path} is not JSON"))
}
