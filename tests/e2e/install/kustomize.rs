//! deploy/install.yaml, as a Kustomize base.

use std::fs;
use std::process::Command;

use anyhow::Result;
use ephor_e2e::{Cluster, Controller, eventually, example, project_root};

use super::{launch_installed, start_installed};

const OVERLAY: &str = "
resources: [base]
replicas: [{name: kyverno-admission-controller, count: 3}]
images: [{name: registry.example.com/ephor/ephor-admission, newName: mine.example/ephor-admission}]";

#[test]
fn the_checksummed_manifest_is_patched_to_three_replicas_and_enforces() -> Result<()> {
    let (deploy, overlay) = (project_root().join("deploy"), tempfile::tempdir()?);
    assert!(
        Command::new("sha256sum").args(["--check", "install.yaml.sha256"]).current_dir(&deploy).status()?.success()
    );
    std::os::unix::fs::symlink(deploy, overlay.path().join("base"))?;
    fs::write(overlay.path().join("kustomization.yaml"), OVERLAY)?;
    let cluster = Cluster::start_empty()?;
    cluster.run("kubectl", &["apply", "--server-side", &format!("--kustomize={}", overlay.path().display())])?;

    let spec = cluster.in_namespace("kyverno").get("Deployment", "kyverno-admission-controller")?["spec"].take();
    assert_eq!(spec["replicas"], 3);
    assert!(spec.to_string().contains("mine.example/ephor-admission:"));
    let mut replicas = start_installed(&cluster)?;
    replicas.extend([launch_installed(&cluster, "admission", &[])?, launch_installed(&cluster, "admission", &[])?]);
    replicas.iter_mut().try_for_each(Controller::wait_until_ready)?;

    cluster.install(&example("pinned-images/policy.yaml")?)?;
    eventually("a denial", || cluster.dry_run(&example("pinned-images/bad.yaml")?)?.assert_denied_by("pinned-images"))?;
    let pod = cluster.create(&example("pinned-images/good.yaml")?)?.assert_accepted()?;
    eventually("a report", || cluster.report_on(&pod)).map(drop)
}
