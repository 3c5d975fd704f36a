//! A real registry, and what anyone with the right to push can do in it.

use std::net::TcpStream;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Daemon, Sandbox, eventually, free_port, text};
use serde_json::{Value, json};

use super::http::Message;
use super::pki::sha256;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

pub(super) struct Registry {
    pub(super) address: String,
    _process: Daemon,
}

/// A manifest in a repository. One made by [`Registry::push`] has the tag `v1`.
#[derive(Clone)]
pub(super) struct Image {
    pub(super) repository: String,
    pub(super) digest: String,
    pub(super) size: usize,
}

/// Where a signature is kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// Under the tag with this ending.
    Tag(&'static str),
    /// In a referrer of this type.
    Referrer(&'static str),
}

/// A layer's descriptor, without its digest and size, and its content.
#[derive(Clone)]
pub(super) struct Layer(pub(super) Value, pub(super) Vec<u8>);

impl Registry {
    /// Registries in one sandbox share their content. `settings` are variables, such as `REGISTRY_AUTH`.
    pub(super) fn start(sandbox: &Sandbox, settings: &[(&str, &str)]) -> Result<Self> {
        let port = free_port()?;
        let address = format!("127.0.0.1:{port}");
        let storage = json!({"filesystem": {"rootdirectory": sandbox.path("storage")}});
        let file = json!({"version": "0.1", "storage": storage, "http": {"addr": address}}).to_string();
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(sandbox.write(&format!("registry-{port}.yaml"), &file)?).envs(settings.to_vec());
        let process = sandbox.start("registry", &mut command)?;
        eventually("the registry", || Ok(TcpStream::connect(&address)?))?;
        Ok(Registry { address, _process: process })
    }

    /// The same content gives the same digest, in any repository.
    pub(super) fn push(&self, repository: &str, content: &str) -> Result<Image> {
        let config = json!({"os": "linux", "architecture": "amd64", "author": content}).to_string();
        let config = Layer(json!({"mediaType": "application/vnd.oci.image.config.v1+json"}), config.into());
        self.put(repository, Some("v1"), json!({"config": self.upload(repository, &config)?, "layers": []}))
    }

    /// An artifact that is one layer.
    pub(super) fn push_layer(&self, repository: &str, layer: &Layer) -> Result<Image> {
        let config = Layer(json!({"mediaType": "application/vnd.oci.image.config.v1+json"}), "{}".into());
        let manifest =
            json!({"config": self.upload(repository, &config)?, "layers": [self.upload(repository, layer)?]});
        self.put(repository, Some("v1"), manifest)
    }

    pub(super) fn tagged(&self, image: &Image) -> String {
        format!("{}/{}:v1", self.address, image.repository)
    }

    pub(super) fn pinned(&self, image: &Image) -> String {
        format!("{}/{}@{}", self.address, image.repository, image.digest)
    }

    /// The first layer that is attached to `image` at `place`.
    pub(super) fn attached(&self, image: &Image, place: Place) -> Result<Layer> {
        let get = |path: &str| self.send(Message::new(&format!("GET /v2/{}/{path}", image.repository), "", ""));
        let mut manifest = get(&format!("manifests/{}", tag(image, place)))?.json()?;
        if let Place::Referrer(_) = place {
            manifest = get(&format!("manifests/{}", text(&manifest, "/manifests/0/digest")))?.json()?;
        }
        let layer = manifest.pointer("/layers/0").context("there is no layer")?;
        Ok(Layer(layer.clone(), get(&format!("blobs/{}", text(layer, "/digest")))?.body))
    }

    /// Replaces what is attached to `image` at `place`. Returns the manifest that holds the layer.
    pub(super) fn attach(&self, image: &Image, place: Place, layer: &Layer) -> Result<Image> {
        let (repository, tag) = (image.repository.as_str(), tag(image, place));
        let empty = Layer(json!({"mediaType": "application/vnd.oci.empty.v1+json"}), "{}".into());
        let mut manifest =
            json!({"config": self.upload(repository, &empty)?, "layers": [self.upload(repository, layer)?]});
        let Place::Referrer(artifact_type) = place else { return self.put(repository, Some(&tag), manifest) };
        manifest["artifactType"] = artifact_type.into();
        manifest["subject"] = image.descriptor();
        let referrer = self.put(repository, None, manifest)?;
        let mut listed = referrer.descriptor();
        listed["artifactType"] = artifact_type.into();
        self.put(repository, Some(&tag), json!({"mediaType": INDEX, "manifests": [listed]}))?;
        Ok(referrer)
    }

    fn put(&self, repository: &str, tag: Option<&str>, mut manifest: Value) -> Result<Image> {
        let media_type = manifest["mediaType"].as_str().unwrap_or(MANIFEST).to_owned();
        (manifest["schemaVersion"], manifest["mediaType"]) = (2.into(), media_type.as_str().into());
        let body = manifest.to_string();
        let image = Image { repository: repository.into(), digest: digest(body.as_bytes()), size: body.len() };
        let line = format!("PUT /v2/{repository}/manifests/{}", tag.unwrap_or(&image.digest));
        self.send(Message::new(&line, &media_type, body)).map(|_| image)
    }

    fn upload(&self, repository: &str, Layer(descriptor, content): &Layer) -> Result<Value> {
        let opened = self.send(Message::new(&format!("POST /v2/{repository}/blobs/uploads/"), "", ""))?;
        let line = format!("PUT {}&digest={}", opened.header("location"), digest(content));
        self.send(Message::new(&line, "application/octet-stream", content.clone()))?;
        let mut descriptor = descriptor.clone();
        (descriptor["digest"], descriptor["size"]) = (digest(content).into(), content.len().into());
        Ok(descriptor)
    }

    fn send(&self, request: Message) -> Result<Message> {
        let reply = request.clone().with("accept", &format!("{MANIFEST}, {INDEX}")).send_to(&self.address)?;
        ensure!(reply.line.starts_with('2'), "{}: {}", request.line, String::from_utf8_lossy(&reply.body));
        Ok(reply)
    }
}

impl Image {
    pub(super) fn hash(&self) -> &str {
        self.digest.trim_start_matches("sha256:")
    }

    pub(super) fn descriptor(&self) -> Value {
        json!({"mediaType": MANIFEST, "digest": self.digest, "size": self.size})
    }
}

impl Layer {
    /// A copy whose JSON content is changed.
    pub(super) fn edited(&self, change: impl FnOnce(&mut Value) -> Result<()>) -> Result<Layer> {
        let mut content = serde_json::from_slice(&self.1)?;
        change(&mut content)?;
        Ok(Layer(self.0.clone(), content.to_string().into()))
    }
}

fn tag(image: &Image, place: Place) -> String {
    image.digest.replace(':', "-") + if let Place::Tag(ending) = place { ending } else { "" }
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(sha256(content)))
}
