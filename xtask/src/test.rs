//! `cargo xtask test`: the unit tests, and then the end-to-end tests.

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Sandbox, cargo, find_program, on_path};

/// What `--all` needs too.
const EXTRAS: [&str; 9] =
    ["prometheus", "promtool", "docker-registry", "skopeo", "openssl", "chromium", "chromedriver", "strip", "unshare"];

pub(crate) fn run(filter: Option<&str>, all: bool) -> Result<()> {
    let missing: Vec<_> = EXTRAS.into_iter().filter(|program| all && on_path(program).is_none()).collect();
    ensure!(
        missing.is_empty(),
        "--all needs {} on PATH; on Debian, install prometheus, docker-registry, skopeo, openssl, \
         chromium-driver, binutils and util-linux",
        missing.join(", ")
    );
    // The sandbox ends cargo and the tests if this process is stopped.
    let sandbox = Sandbox::new()?;
    // A missing program is reported before the long build.
    for program in ["etcd", "kube-apiserver", "kube-controller-manager", "helm", "kubectl"] {
        find_program(&sandbox, program)?;
    }
    // The stories take turns anyway, and on one thread none seems to hang while it waits.
    for (tier, targets, options) in [("unit", None, None), ("end-to-end", Some("--test=e2e"), Some("--test-threads=1"))]
    {
        let mut cargo = cargo();
        cargo.args(["test", "--workspace"]).args(targets).arg("--").args(options).args(filter);
        cargo.args(all.then_some("--include-ignored"));
        let status = sandbox.adopt(&mut cargo).status().context("failed to run cargo")?;
        ensure!(status.success(), "the {tier} tests failed");
    }
    Ok(())
}
