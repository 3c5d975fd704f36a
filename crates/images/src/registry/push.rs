//! Uploading an artifact.

use bytes::Bytes;
use http::Method;
use serde_json::{Value, json};

use super::{IMAGE_MANIFEST, Layer, Repository, digest_of};
use crate::Result;
use crate::web::Request;

const BYTES: &str = "application/octet-stream";

impl Repository<'_> {
    pub(crate) async fn push(&self, config_type: &str, layers: &[Layer]) -> Result<String> {
        let config = Layer { media_type: config_type.into(), data: "{}".into(), ..Layer::default() };
        let config = self.upload(&config).await?;
        let mut uploaded = Vec::new();
        for layer in layers {
            uploaded.push(self.upload(layer).await?);
        }
        let manifest = json!({"schemaVersion": 2, "mediaType": IMAGE_MANIFEST, "config": config, "layers": uploaded});
        let manifest = Bytes::from(manifest.to_string());
        let url = self.url(&format!("manifests/{}", self.reference.identifier));
        self.put(&url, IMAGE_MANIFEST, &manifest).await?;
        Ok(digest_of(&manifest))
    }

    /// Returns the layer's descriptor.
    async fn upload(&self, Layer { media_type, annotations, data }: &Layer) -> Result<Value> {
        let digest = digest_of(data);
        let opened = self.send(Request::post(&self.url("blobs/uploads/"), BYTES, Bytes::new())?).await?.success()?;
        let mut place = opened.location().ok_or_else(|| opened.failed("the reply names no place for the upload"))?;
        place.query_pairs_mut().append_pair("digest", &digest);
        self.put(place.as_str(), BYTES, data).await?;
        let mut descriptor = json!({"mediaType": media_type, "digest": digest, "size": data.len()});
        if let Some(fields) = descriptor.as_object_mut().filter(|_| !annotations.is_empty()) {
            fields.insert("annotations".into(), json!(annotations));
        }
        Ok(descriptor)
    }

    async fn put(&self, url: &str, content_type: &str, content: &Bytes) -> Result<()> {
        let request = Request { method: Method::PUT, ..Request::post(url, content_type, content.clone())? };
        self.send(request).await?.success().map(drop)
    }
}
