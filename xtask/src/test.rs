//! `cargo xtask test`: the unit tests, and then the end-to-end tests.

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Sandbox, cargo, find_program};

pub(crate) fn run(filter: Option<&str>) -> Result<()> {
    // The sandbox ends cargo and the tests if this process is stopped.
    let sandbox = Sandbox::new()?;
    // A missing program is reported before the long build.
    for program in ["etcd", "kube-apiserver", "kube-controller-manager", "helm"] {
        find_program(&sandbox, program)?;
    }
    // The stories take turns anyway, and on one thread none seems to hang while it waits.
    for (tier, targets, options) in [("unit", None, None), ("end-to-end", Some("--test=e2e"), Some("--test-threads=1"))]
    {
        let mut cargo = cargo();
        cargo.args(["test", "--workspace"]).args(targets).arg("--").args(options).args(filter);
        let status = sandbox.adopt(&mut cargo).status().context("failed to run cargo")?;
        ensure!(status.success(), "the {tier} tests failed");
    }
    Ok(())
}
