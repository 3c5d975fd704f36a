//! The OCI image layout, which is a folder. The layer is compressed by whatever pushes it.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub(super) fn write(folder: &Path, name: &str, tag: &str, layer: &[u8]) -> Result<()> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => bail!("images are made for x86_64 and aarch64, and this is {other}"),
    };
    let blobs = folder.join("blobs/sha256");
    if blobs.exists() {
        fs::remove_dir_all(&blobs)?;
    }
    fs::create_dir_all(&blobs)?;
    let store = |media_type: &str, content: &[u8]| -> Result<Value> {
        let digest = hex::encode(Sha256::digest(content));
        fs::write(blobs.join(&digest), content)?;
        Ok(json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": content.len()}))
    };
    let layer = store("application/vnd.oci.image.layer.v1.tar", layer)?;
    let labels = json!({
        "org.opencontainers.image.title": name,
        "org.opencontainers.image.version": env!("CARGO_PKG_VERSION"),
        "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
    });
    let config = json!({
        "os": "linux",
        "architecture": architecture,
        "config": {"User": "65534:65534", "Entrypoint": [format!("/{name}")], "Labels": labels},
        "rootfs": {"type": "layers", "diff_ids": [layer.get("digest")]},
    });
    let config = store("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
    let mut manifest = store(MANIFEST, manifest.to_string().as_bytes())?;
    if let Some(fields) = manifest.as_object_mut() {
        fields.insert("annotations".into(), json!({"org.opencontainers.image.ref.name": tag}));
    }
    fs::write(folder.join("index.json"), json!({"schemaVersion": 2, "manifests": [manifest]}).to_string())?;
    Ok(fs::write(folder.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?)
}
