//! The test file.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::input::values::{File, Values, file_types};
use crate::input::{Hidden, Manifest, Source, Syntax, files_under};
use crate::world::mocks::{CallMock, EntryMock};

pub(crate) const DEFAULT_NAME: &str = "kyverno-test.yaml";

pub(super) struct Test {
    pub(super) path: PathBuf,
    pub(super) manifest: Manifest,
    pub(super) spec: Spec,
    /// It has a top-level `name`, or lacks its type.
    pub(super) is_outdated: bool,
}

file_types! {
    struct Spec {
        name: String,
        policies: Vec<PathBuf>,
        resources: Vec<PathBuf>,
        target_resources: Vec<PathBuf>,
        param_resources: Vec<PathBuf>,
        exceptions: Vec<PathBuf>,
        variables: String,
        values: Option<Values>,
        userinfo: String,
        context: String,
        cluster_resources: Vec<PathBuf>,
        json_payload: String,
        json_payloads: Vec<PathBuf>,
        http_payloads: Vec<PathBuf>,
        envoy_payloads: Vec<PathBuf>,
        api_call_responses: Vec<CallMock>,
        global_context_entries: Vec<EntryMock>,
        results: Vec<Expectation>,
    }

    // Kyverno accepts the kind and the `is…` switches, and matches on none of them.
    struct Expectation {
        #[serde(skip)]
        index: usize,
        policy: String,
        rule: String,
        result: String,
        resources: Option<Vec<String>>,
        resource_specs: Vec<ResourceSpec>,
        operation: String,
        patched_resources: String,
        generated_resource: String,
        generated_resources: Vec<String>,
        clone_source_resource: String,
        fail_on_missing_resources: bool,
        is_deleting_policy: bool,
        kind: String,
        is_validating_policy: bool,
        is_mutating_policy: bool,
        is_generating_policy: bool,
        is_image_validating_policy: bool,
        is_validating_admission_policy: bool,
        is_mutating_admission_policy: bool,
    }

    // The kind and the subresource are not matched on either.
    struct ResourceSpec {
        group: String,
        version: String,
        namespace: String,
        name: String,
        kind: String,
        subresource: String,
    }
}

/// The test files in a folder, or the file itself.
pub(crate) fn find(path: &Path, name: &str) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    files_under(path, Hidden::Read, |file| file.file_name().is_some_and(|found| found == name))
}

impl Test {
    /// Each document is one test.
    pub(super) fn read(path: &Path) -> Result<Vec<Test>> {
        let test = |manifest: Result<Manifest>| {
            let manifest = manifest?;
            let file: File<Spec> = manifest.decode()?;
            let is_outdated = !file.names_its_type() || !file.body.name.is_empty();
            let mut spec = file.body;
            spec.results.iter_mut().enumerate().for_each(|(index, expectation)| expectation.index = index);
            Ok(Test { path: path.to_owned(), manifest, spec, is_outdated })
        };
        let documents = Source::read(path)?.documents(Syntax::Strict);
        ensure!(!documents.is_empty(), "{}: the file is empty", path.display());
        documents.into_iter().map(test).collect()
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The paths as the working directory sees them, each once.
    pub(super) fn resolve(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let mut resolved = Vec::new();
        for path in paths.iter().map(|path| self.folder().join(path)) {
            if !resolved.contains(&path) {
                resolved.push(path);
            }
        }
        resolved
    }
}

impl Expectation {
    pub(super) fn policy_name(&self) -> &str {
        self.policy.rsplit('/').next().unwrap_or_default()
    }

    /// The path of one of its fields in the test file.
    pub(super) fn field(&self, name: &str) -> String {
        format!("results[{}].{name}", self.index)
    }
}
