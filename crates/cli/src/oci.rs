//! `ephor oci`: policies as the layers of an artifact in a registry, in the layout of Kyverno's CLI.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ephor_formats::names::is_dns_subdomain;
use ephor_formats::yaml;
use ephor_images::{Images, Layer, Login};
use ephor_lookup::image::Provider;
use ephor_policy::PolicyKind;
use ephor_runtime::lookups::RegistrySource;

use crate::input::policies::Loader;
use crate::input::{Source, Syntax, manifest_files};
use crate::{cluster, terminal};

const CONFIG_TYPE: &str = "application/vnd.cncf.kyverno.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.cncf.kyverno.policy.layer.v1+yaml";
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Upload the policies of a file or folder
    Push {
        path: PathBuf,
        #[command(flatten)]
        artifact: Artifact,
    },
    /// Write an artifact's policies to a folder, each to <name>.yaml
    Pull {
        folder: PathBuf,
        #[command(flatten)]
        artifact: Artifact,
    },
}

#[derive(clap::Args)]
pub(crate) struct Artifact {
    /// The artifact, as <registry>/<repository>:<tag>
    #[arg(short, long, value_name = "REFERENCE")]
    image: String,
}

pub(crate) fn run(command: &Command, out: &mut impl Write) -> Result<()> {
    match command {
        Command::Push { path, artifact: Artifact { image } } => {
            let layers = layers(path)?;
            let pushed = call(async |images, login| images.push(image, CONFIG_TYPE, &layers, login).await);
            let digest = pushed.with_context(|| format!("failed to push {image}"))?;
            Ok(writeln!(out, "Pushed {} policies to {image} as {digest}", layers.len())?)
        }
        Command::Pull { folder, artifact: Artifact { image } } => {
            let layers = call(async |images, login| images.pull(image, login).await);
            let files = layers.and_then(|layers| files(&layers)).with_context(|| format!("failed to pull {image}"))?;
            fs::create_dir_all(folder).with_context(|| format!("failed to create {}", folder.display()))?;
            for (name, documents) in files {
                let path = folder.join(format!("{name}.yaml"));
                fs::write(&path, documents.join("---\n"))
                    .with_context(|| format!("failed to write {}", path.display()))?;
                writeln!(out, "Saved {}", path.display())?;
            }
            Ok(())
        }
    }
}

/// Signs in as Docker does.
fn call<T>(work: impl AsyncFnOnce(&Images, &Login) -> Result<T, ephor_images::Error>) -> Result<T> {
    let blocked = std::env::var("FLAG_HTTP_BLOCKLIST").ok();
    let registries = RegistrySource::for_user(blocked.as_deref()).map_err(|cause| anyhow!(cause))?;
    let login = Login { providers: vec![Provider::Default], ..Login::default() };
    let in_time = async { tokio::time::timeout(TIMEOUT, work(registries.images(), &login)).await };
    Ok(cluster::threads()?.block_on(in_time).context("the registry did not answer in time")??)
}

/// Nothing is pushed unless every policy is valid.
fn layers(path: &Path) -> Result<Vec<Layer>> {
    let mut loader = Loader::default();
    loader.add_path(path)?;
    loader.warnings.iter().for_each(|warning| terminal::complain(format_args!("Warning: {warning}")));
    if let Some(error) = loader.malformed.into_iter().next() {
        return Err(error);
    }
    if let Some(invalid) = loader.invalid.first() {
        bail!("the policy {} is invalid: {}", invalid.name, invalid.error);
    }
    let mut layers = Vec::new();
    for file in manifest_files(path)? {
        for manifest in Source::read(&file)?.objects(Syntax::Strict) {
            let manifest = manifest?;
            let object = manifest.json();
            if PolicyKind::of(object).is_none() {
                continue;
            }
            let facts = [("kind", &["kind"][..]), ("name", &["metadata", "name"]), ("apiVersion", &["apiVersion"])];
            let annotations = facts.map(|(key, at)| (format!("io.kyverno.image.{key}"), object.text_at(at).to_owned()));
            let data = yaml::text(&object)?.into();
            layers.push(Layer { media_type: LAYER_TYPE.into(), annotations: annotations.into(), data });
        }
    }
    ensure!(!layers.is_empty(), "{} holds no policy", path.display());
    Ok(layers)
}

/// The documents by name. Policies of one name, in different namespaces or of different kinds, share a file.
fn files(layers: &[Layer]) -> Result<BTreeMap<String, Vec<String>>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (index, layer) in layers.iter().enumerate().filter(|(_, layer)| layer.media_type == LAYER_TYPE) {
        let documents = ephor_formats::yaml::documents(&String::from_utf8_lossy(&layer.data));
        for document in documents.with_context(|| format!("layer {index} is no YAML"))? {
            let name = document.root().text_at(&["metadata", "name"]);
            // Any other name could lead out of the folder.
            ensure!(is_dns_subdomain(name), "layer {index}: {name:?} is no name for a policy");
            files.entry(name.to_owned()).or_default().push(yaml::text(&document)?);
        }
    }
    ensure!(!files.is_empty(), "it holds no policy");
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_out_of_the_folder() {
        let layer = Layer { media_type: LAYER_TYPE.into(), data: "metadata: {name: ../a}".into(), ..Layer::default() };
        assert_eq!(files(&[layer]).unwrap_err().to_string(), r#"layer 0: "../a" is no name for a policy"#);
    }
}
