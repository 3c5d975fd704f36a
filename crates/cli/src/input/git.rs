//! A git URL in place of a path, fetched by the `git` program.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

/// Reads the credentials from the environment, so that no process list or URL shows them.
const HELPER: &str =
    r#"credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$EPHOR_GIT_USER" "$EPHOR_GIT_PASSWORD"; }; f"#;

/// A local path. If it was cloned, it is removed when this is dropped.
pub(crate) struct Checkout {
    pub(crate) path: PathBuf,
    clone: Option<TempDir>,
}

impl Checkout {
    /// A URL is `<host>/<owner>/<repository>[/<rest>]`. The rest is a folder if `branch` is given, else the branch.
    pub(crate) fn of(path: &Path, branch: Option<&str>, credentials: Option<(&str, &str)>) -> Result<Self> {
        let Some(url) = path.to_str().filter(|text| text.starts_with("https://") || text.starts_with("http://")) else {
            return Ok(Checkout { path: path.to_owned(), clone: None });
        };
        let parts: Vec<&str> = url.trim_end_matches('/').split('/').collect();
        let Some((repository, rest)) = parts.split_at_checked(5) else {
            bail!("a git URL must look like https://<host>/<owner>/<repository>[/<branch>]");
        };
        let (repository, rest) = (repository.join("/"), rest.join("/"));
        let (branch, folder) = match branch {
            Some(branch) => (branch, rest.as_str()),
            None if rest.is_empty() => ("main", ""),
            None => (rest.as_str(), ""),
        };
        let clone = tempfile::Builder::new().prefix("ephor-").tempdir().context("failed to make a folder for git")?;
        let mut git = Command::new("git");
        if let Some((user, password)) = credentials {
            git.args(["-c", "credential.helper=", "-c", HELPER]);
            git.env("EPHOR_GIT_USER", user).env("EPHOR_GIT_PASSWORD", password);
        }
        // Without links, a repository cannot make this read the machine's own files.
        git.args(["clone", "--quiet", "--depth=1", "--config=core.symlinks=false", "--branch", branch, "--"]);
        let done = git.arg(&repository).arg(clone.path()).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null()).output();
        let done = done.context("failed to run git, which a URL needs")?;
        let shown = repository.rsplit('@').next().unwrap_or_default();
        ensure!(done.status.success(), "failed to clone {shown}: {}", String::from_utf8_lossy(&done.stderr).trim());
        let path = clone.path().join(folder);
        ensure!(path.exists(), "branch {branch} of {shown} has no {folder}");
        Ok(Checkout { path, clone: Some(clone) })
    }

    pub(crate) fn is_clone(&self) -> bool {
        self.clone.is_some()
    }
}
