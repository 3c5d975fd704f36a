//! `cargo xtask bench optimize`: builds the admission controller twice, the second time for what the first did.
//!
//! A profile names functions by hashes that change with every version and dependency, so none is kept.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Binaries, Cluster, Sandbox, build, build_with, cargo, project_root};

use super::load::Generator;
use super::training;

const PROGRAM: &str = "ephor-admission";

/// `others` is where the remaining programs come from.
pub(super) fn run(others: &Binaries) -> Result<()> {
    let generator = Generator::new(others)?;
    let (sandbox, folder) = (&generator.sandbox, project_root().join("target/optimized"));
    let (host, counts) = (rustc(sandbox, "host-tuple")?, folder.join("profile"));
    let merger = Path::new(&rustc(sandbox, "sysroot")?).join(format!("lib/rustlib/{host}/bin/llvm-profdata"));
    ensure!(merger.exists(), "there is no {}; run `rustup component add llvm-tools`", merger.display());
    if folder.exists() {
        fs::remove_dir_all(&folder).with_context(|| format!("failed to remove {}", folder.display()))?;
    }
    fs::create_dir_all(&counts)?;

    copy(&compile(sandbox, "generate", &counts)?, &sandbox.path(PROGRAM))?;
    training::admit(&generator, &Cluster::start_with(&Binaries::Folder(sandbox.path("")))?)?.stop()?;
    let profile = folder.join("merged.profdata");
    sandbox.output(Command::new(merger).args(["merge", "-o"]).arg(&profile).arg(&counts))?;
    copy(&compile(sandbox, "use", &profile)?, &folder.join(PROGRAM))?;

    let mut names = [crate::images::names(), vec![super::load::PROGRAM]].concat();
    names.retain(|name| *name != PROGRAM);
    for (name, program) in build(sandbox, others, &names)? {
        copy(&program, &folder.join(name))?;
    }
    println!("{}", folder.display());
    Ok(())
}

fn rustc(sandbox: &Sandbox, question: &str) -> Result<String> {
    Ok(sandbox.output(Command::new("rustc").current_dir(project_root()).args(["--print", question]))?.trim().into())
}

fn compile(sandbox: &Sandbox, pass: &str, profile: &Path) -> Result<PathBuf> {
    eprintln!("Building {PROGRAM} to {pass} a profile");
    let mut cargo = cargo();
    cargo.env("CARGO_ENCODED_RUSTFLAGS", format!("-Cprofile-{pass}={}", profile.display()));
    // With a target, build scripts and macros do not get that flag.
    cargo.env("CARGO_BUILD_TARGET", "host-tuple");
    build_with(cargo, sandbox, "release", &[PROGRAM])?.remove(PROGRAM).context("it was not built")
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to).map(drop).with_context(|| format!("failed to copy {} to {}", from.display(), to.display()))
}
