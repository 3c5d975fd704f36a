//! The OCI distribution protocol: manifests and blobs, each checked against its digest.

mod credentials;
mod push;
mod referrers;
mod session;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use ephor_formats::image::is_digest;
use ephor_lookup::image::Hash;
use futures::future::try_join_all;
use http::header::ACCEPT;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::credentials::Credential;
use crate::cache::Cache;
use crate::cloud::Clouds;
use crate::key::hash;
use crate::reference::Reference;
use crate::web::{Reply, Request, Web};
use crate::{Environment, Error, Login, Result, clip, read_json, text_at};

const IMAGE_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const MOST_BLOB_BYTES: usize = 32 << 20;
/// Of all the replies to one lookup.
const MOST_BYTES: usize = 64 << 20;
/// Layers of one manifest, or referrers of one type.
const MOST_PARTS: usize = 100;
const AT_ONCE: usize = 4;

/// What outlasts a lookup.
pub(crate) struct Registries {
    web: Web,
    environment: Environment,
    pub(crate) clouds: Clouds,
    /// `Authorization` values, by repository and login.
    authorizations: Cache<String>,
    /// The registries that were found to speak only plain HTTP.
    plain: Cache<()>,
}

/// One repository, for the length of one lookup.
pub(crate) struct Repository<'a> {
    registries: &'a Registries,
    login: &'a Login,
    pub(crate) reference: Reference,
    received: AtomicUsize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layer {
    pub media_type: String,
    pub annotations: BTreeMap<String, String>,
    pub data: Bytes,
}

/// An image's manifest or an index.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Manifest {
    #[serde(skip)]
    pub(crate) digest: String,
    #[serde(skip)]
    pub(crate) text: Bytes,
    artifact_type: String,
    config: Descriptor,
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
    subject: Option<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    artifact_type: String,
    digest: String,
    size: usize,
    annotations: Option<BTreeMap<String, String>>,
    platform: Option<Value>,
}

impl Registries {
    pub(crate) fn new(web: Web, environment: Environment) -> Self {
        let minutes = Duration::from_mins(5);
        let clouds = Clouds::new(web.clone(), environment.clone());
        Registries {
            web,
            environment,
            clouds,
            authorizations: Cache::new(1000, minutes),
            plain: Cache::new(100, minutes),
        }
    }

    pub(crate) fn open<'a>(&'a self, reference: Reference, login: &'a Login) -> Repository<'a> {
        Repository { registries: self, login, reference, received: AtomicUsize::new(0) }
    }
}

impl<'a> Repository<'a> {
    /// Where an attestor keeps its signatures: the repository of that name, or this one if the name is empty.
    pub(crate) fn or(&self, name: &str) -> Result<Repository<'a>> {
        let reference = if name.is_empty() { self.reference.clone() } else { Reference::parse(name)? };
        Ok(self.registries.open(reference, self.login))
    }

    /// None if the registry says that there is no such tag.
    pub(crate) async fn digest(&self) -> Result<Option<String>> {
        if let Some(digest) = self.reference.digest() {
            return Ok(Some(digest.into()));
        }
        // Docker Hub counts a GET as a pull, but not a HEAD.
        let request = Request { method: Method::HEAD, ..self.manifest_request(&self.reference.identifier)? };
        let reply = self.send(request).await?;
        match reply.header("docker-content-digest").filter(|digest| reply.status.is_success() && is_digest(digest)) {
            Some(digest) => Ok(Some(digest.into())),
            None => Ok(self.tagged(&self.reference.identifier).await?.map(|manifest| manifest.digest)),
        }
    }

    /// In the shape of CEL's `image.GetMetadata`.
    pub(crate) async fn metadata(&self, as_given: &str) -> Result<Value> {
        let Reference { registry, repository, identifier } = &self.reference;
        let top = self.image().await?;
        let child = match &top.manifests {
            Some(children) => {
                let is_default = |platform: &Value| {
                    (text_at(platform, "/os"), text_at(platform, "/architecture")) == ("linux", "amd64")
                };
                let child = children.iter().find(|child| child.platform.as_ref().is_none_or(is_default));
                let absent = || format!("no child with platform linux/amd64 in index {}", self.reference);
                Some(self.manifest(child.ok_or_else(absent)?.checked_digest()?).await?)
            }
            None => None,
        };
        let image = child.as_ref().unwrap_or(&top);
        let tag = self.reference.digest().is_none().then_some(identifier);
        let name = if tag.is_some() { self.reference.to_string() } else { self.reference.name() };
        let config: Value = read_json("the image's configuration", &self.blob(&image.config).await?)?;
        let mut metadata = json!({
            "image": as_given, "resolvedImage": format!("{name}@{}", top.digest), "registry": registry,
            "repository": repository, "identifier": identifier, "tag": tag, "digest": top.digest,
            "manifest": read_json::<Value>("the manifest", &image.text)?, "config": config,
            "imageIndex": child.as_ref().map(|_| read_json::<Value>("the index", &top.text)).transpose()?,
        });
        metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        Ok(metadata)
    }

    /// The manifest that the reference names.
    pub(crate) async fn image(&self) -> Result<Manifest> {
        self.manifest(&self.reference.identifier).await
    }

    pub(crate) async fn tagged(&self, tag: &str) -> Result<Option<Manifest>> {
        let reply = self.send(self.manifest_request(tag)?).await?;
        (reply.status != StatusCode::NOT_FOUND).then(|| Manifest::read(reply, tag)).transpose()
    }

    pub(crate) async fn layers(&self, manifest: &Manifest) -> Result<Vec<Layer>> {
        let descriptors = manifest.layers.as_deref().unwrap_or_default();
        let blobs = few_at_once("layers", descriptors.iter().map(|layer| self.blob(layer)).collect()).await?;
        let layer = |(descriptor, data): (&Descriptor, Bytes)| Layer {
            media_type: descriptor.media_type.clone(),
            annotations: descriptor.annotations.clone().unwrap_or_default(),
            data,
        };
        Ok(descriptors.iter().zip(blobs).map(layer).collect())
    }

    pub(crate) async fn only_layer(&self, manifest: &Manifest) -> Result<Layer> {
        let count = manifest.layers.as_ref().map_or(0, Vec::len);
        let layer = if count == 1 { self.layers(manifest).await?.pop() } else { None };
        layer.ok_or_else(|| format!("referrer {} has {count} layers, not one", manifest.digest).into())
    }

    async fn manifest(&self, identifier: &str) -> Result<Manifest> {
        Manifest::read(self.send(self.manifest_request(identifier)?).await?, identifier)
    }

    async fn blob(&self, descriptor: &Descriptor) -> Result<Bytes> {
        let digest = descriptor.checked_digest()?;
        if descriptor.size > MOST_BLOB_BYTES {
            return Err(format!("blob {digest} exceeds the limit of {MOST_BLOB_BYTES} bytes").into());
        }
        let mut request = Request::get(&self.url(&format!("blobs/{digest}")))?;
        request.limits.max_bytes = request.limits.max_bytes.max(descriptor.size);
        let reply = self.send(request).await?.success()?;
        check_content(&reply, digest)?;
        Ok(reply.body)
    }

    fn manifest_request(&self, identifier: &str) -> Result<Request> {
        Ok(Request::get(&self.url(&format!("manifests/{identifier}")))?.header(ACCEPT, MANIFESTS))
    }

    fn url(&self, path: &str) -> String {
        format!("https://{}/v2/{}/{path}", self.reference.registry, self.reference.repository)
    }

    fn count(&self, reply: Reply) -> Result<Reply> {
        if self.received.fetch_add(reply.body.len(), Ordering::Relaxed) + reply.body.len() > MOST_BYTES {
            return Err(reply.failed(format_args!("the replies for one image exceed the limit of {MOST_BYTES} bytes")));
        }
        Ok(reply)
    }
}

impl Manifest {
    fn read(reply: Reply, identifier: &str) -> Result<Self> {
        let reply = reply.success()?;
        if is_digest(identifier) {
            check_content(&reply, identifier)?;
        }
        Ok(Manifest { digest: digest_of(&reply.body), text: reply.body.clone(), ..reply.json()? })
    }
}

impl Descriptor {
    fn checked_digest(&self) -> Result<&str> {
        let malformed = || Error::Unavailable(format!("a manifest names {:?}, which is no digest", clip(&self.digest)));
        Some(self.digest.as_str()).filter(|digest| is_digest(digest)).ok_or_else(malformed)
    }
}

fn check_content(reply: &Reply, digest: &str) -> Result<()> {
    let found = digest_of(&reply.body);
    if found == digest { Ok(()) } else { Err(reply.failed(format_args!("the content has digest {found}"))) }
}

fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(hash(Hash::Sha256, content)))
}

async fn few_at_once<T>(what: &str, mut tasks: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    if tasks.len() > MOST_PARTS {
        return Err(format!("{} {what} exceed the limit of {MOST_PARTS}", tasks.len()).into());
    }
    let mut done = Vec::new();
    while !tasks.is_empty() {
        let rest = tasks.split_off(tasks.len().min(AT_ONCE));
        done.extend(try_join_all(std::mem::replace(&mut tasks, rest)).await?);
    }
    Ok(done)
}
