//! `cargo xtask images`: an OCI image for each binary, made without a container engine.

mod layout;
mod root;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Binaries, CONTROLLERS, Sandbox, build, on_path, project_root};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Push to <REGISTRY>/ephor/<binary> with skopeo, which uses the login of `skopeo login` or `docker login`
    #[arg(long)]
    registry: Option<String>,
    /// Reach the registry without checking its certificate, or over plain HTTP
    #[arg(long, requires = "registry")]
    insecure: bool,
    #[arg(long, default_value = env!("CARGO_PKG_VERSION"))]
    tag: String,
    /// Take the binaries from this folder, and build nothing
    #[arg(long)]
    binaries: Option<PathBuf>,
    /// The PEM roots that the images trust
    #[arg(long, default_value = "/etc/ssl/certs/ca-certificates.crt")]
    ca_certificates: PathBuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "an image holds this machine's binaries, so use Linux or the Dockerfile");
    let binaries = options.binaries.clone().map_or(Binaries::ReleaseBuild, Binaries::Folder);
    make(options, &binaries, &project_root().join("target/images"))
}

pub(crate) fn names() -> Vec<&'static str> {
    [CONTROLLERS, &["ephor-ui", "ephor"]].concat()
}

fn make(options: &Options, binaries: &Binaries, folder: &Path) -> Result<()> {
    ensure!(options.registry.is_none() || on_path("skopeo").is_some(), "--registry needs skopeo, which is not on PATH");
    let (sandbox, tag) = (Sandbox::new()?, &options.tag);
    for (name, binary) in build(&sandbox, binaries, &names())? {
        let layout = folder.join(&name);
        let layer = root::archive(&name, &binary, &options.ca_certificates);
        let written = layer.and_then(|layer| layout::write(&layout, &name, tag, &layer));
        written.with_context(|| format!("failed to make the image {name}"))?;
        let source = format!("oci:{}:{tag}", layout.display());
        let Some(registry) = &options.registry else {
            println!("{source}");
            continue;
        };
        let reference = format!("{}/ephor/{name}:{tag}", registry.trim_end_matches('/'));
        let mut skopeo = Command::new("skopeo");
        skopeo.args(["copy", "--quiet"]).args(options.insecure.then_some("--dest-tls-verify=false"));
        let pushed = sandbox.output(skopeo.args([source, format!("docker://{reference}")]));
        pushed.with_context(|| format!("failed to push {reference}"))?;
        println!("{reference}");
    }
    Ok(())
}
