//! Finds, installs or builds the programs that a cluster runs.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::Sandbox;

const PACKAGES: &[&str] =
    &["etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "kubernetes-helm=4.2.0"];
/// Few runs need these, so each is installed apart.
const RARE: [(&str, &str); 2] = [("cosign", "cosign=3.0.4"), ("cargo-deny", "cargo-deny=0.19.0")];

pub const CONTROLLERS: &[&str] = &["ephor-admission", "ephor-background", "ephor-cleanup", "ephor-reports"];

pub fn project_root() -> &'static Path {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.parent().unwrap_or(tests)
}

/// The text of a file in `examples/`.
pub fn example(path: &str) -> Result<String> {
    fs::read_to_string(project_root().join("examples").join(path))
        .with_context(|| format!("failed to read examples/{path}"))
}

/// Cargo, run in the project.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(project_root());
    // These describe the package that is running. Build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Where a cluster takes Ephor's programs from.
#[derive(Clone, Debug)]
pub enum Binaries {
    DebugBuild,
    ReleaseBuild,
    /// They have been built already.
    Folder(PathBuf),
}

impl Binaries {
    /// A debug build, unless `EPHOR_BINARIES` names a folder.
    pub fn for_tests() -> Self {
        env::var_os("EPHOR_BINARIES").map_or(Binaries::DebugBuild, |folder| Binaries::Folder(folder.into()))
    }
}

/// Builds binaries of the workspace if need be, and says where each is.
pub fn build(sandbox: &Sandbox, binaries: &Binaries, names: &[&str]) -> Result<BTreeMap<String, PathBuf>> {
    let profile = match binaries {
        Binaries::DebugBuild => "dev",
        Binaries::ReleaseBuild => "release",
        Binaries::Folder(folder) => {
            let folder = folder.canonicalize().with_context(|| format!("failed to open {}", folder.display()))?;
            return Ok(names.iter().map(|name| (name.to_string(), folder.join(name))).collect());
        }
    };
    build_with(cargo(), sandbox, profile, names)
}

/// As [`build`], with a [`cargo`] that has settings of its own.
pub fn build_with(
    mut cargo: Command,
    sandbox: &Sandbox,
    profile: &str,
    names: &[&str],
) -> Result<BTreeMap<String, PathBuf>> {
    // With `--workspace`, dependencies get the same features as under `cargo test`, and are built once.
    cargo.args(["build", "--workspace", "--profile", profile, "--message-format=json-render-diagnostics"]);
    let messages = sandbox.output(cargo.args(names.iter().map(|name| format!("--bin={name}"))))?;
    let binary = |message: Value| {
        Some((message.pointer("/target/name")?.as_str()?.into(), message.get("executable")?.as_str()?.into()))
    };
    Ok(messages.lines().filter_map(|line| binary(serde_json::from_str(line).ok()?)).collect())
}

/// Looks in `KUBEBUILDER_ASSETS` and on `PATH`, and otherwise installs the pinned packages in the user's cache.
pub fn find_program(sandbox: &Sandbox, name: &str) -> Result<PathBuf> {
    if let Some(path) = search("KUBEBUILDER_ASSETS", name).or_else(|| search("PATH", name)) {
        return Ok(path);
    }
    let prefix = match RARE.iter().find(|(program, _)| *program == name) {
        Some((_, package)) => install(sandbox, name, &[package]),
        None => install(sandbox, "tools", PACKAGES),
    };
    let prefix = prefix.with_context(|| format!("{name} is neither in KUBEBUILDER_ASSETS nor on PATH"))?;
    Ok(prefix.join("bin").join(name))
}

/// For a program that is not installed for the user.
pub fn on_path(name: &str) -> Option<PathBuf> {
    search("PATH", name)
}

fn search(variable: &str, name: &str) -> Option<PathBuf> {
    let found = env::split_paths(&env::var_os(variable)?).map(|folder| folder.join(name)).find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

fn install(sandbox: &Sandbox, folder: &str, packages: &[&str]) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache =
        cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("there is no home folder")?.join("ephor");
    fs::create_dir_all(&cache).with_context(|| format!("failed to create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;

    // The receipt is written last, so an install that was interrupted is done again.
    let (prefix, pins) = (cache.join(folder), packages.join(" "));
    let receipt = prefix.join("pins");
    if fs::read_to_string(&receipt).is_ok_and(|installed| installed == pins) {
        return Ok(prefix);
    }
    let Some(micromamba) = search("PATH", "micromamba") else {
        bail!(
            "micromamba, which would install it, is not on PATH either. Install micromamba \
             (https://mamba.readthedocs.io), or provide etcd, kube-apiserver, kube-controller-manager, helm and cosign"
        );
    };
    eprintln!("Installing {pins} from conda-forge in {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(&prefix).with_context(|| format!("failed to remove {}", prefix.display()))?;
    }
    let mut create = Command::new(micromamba);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix"]);
    sandbox.output(create.arg(&prefix).args(packages))?;
    fs::write(receipt, pins)?;
    Ok(prefix)
}
