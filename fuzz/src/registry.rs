//! Image references and signature envelopes, against a registry that lives in memory.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use ephor_images::{Images, Limits, Login, Settings, Transport};
use ephor_jmespath::image::{DefaultRegistry, Image};
use ephor_lookup::Lookup;
use ephor_lookup::image::{Attestor, Claim, Cosign, Keyless, Layout, Notary, Signer, Trust, Verification};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::runtime::{Builder, Runtime};

use crate::seeds;

/// Each is well signed and logged, but under a certificate that [`ROOT`] did not issue.
pub(crate) const SIGNATURES: &[&[u8]] = &[
    include_bytes!("../seeds/signatures/sig"),
    include_bytes!("../seeds/signatures/att"),
    include_bytes!("../seeds/signatures/bundle"),
    include_bytes!("../seeds/signatures/jws"),
    include_bytes!("../seeds/signatures/cose"),
];
const ROOT: &str = seeds!("root.pem");

/// Holds content by path, for any host.
#[derive(Default)]
struct Registry(BTreeMap<String, Bytes>);

impl Transport for Registry {
    fn send(&self, request: http::Request<Bytes>, _: Limits) -> BoxFuture<'_, Result<http::Response<Bytes>, String>> {
        let content = request.uri().path().strip_prefix("/v2/app/").and_then(|path| self.0.get(path));
        let reply = http::Response::builder().status(if content.is_some() { 200 } else { 404 });
        Box::pin(std::future::ready(
            reply.body(content.cloned().unwrap_or_default()).map_err(|error| error.to_string()),
        ))
    }
}

impl Registry {
    /// Returns `descriptor` with the content's digest and size.
    fn add(&mut self, kind: &str, content: Bytes, mut descriptor: serde_json::Map<String, Value>) -> Value {
        let digest = digest(&content);
        descriptor.extend([("digest".into(), json!(digest)), ("size".into(), json!(content.len()))]);
        self.0.insert(format!("{kind}/{digest}"), content);
        descriptor.into()
    }

    fn ask(self, lookups: impl IntoIterator<Item = Lookup>) -> Vec<Value> {
        static RUNTIME: LazyLock<Option<Runtime>> =
            LazyLock::new(|| Builder::new_current_thread().enable_time().build().ok());
        let (images, login) = (Images::new(Arc::new(self), Settings::default()), Login::default());
        let ask = |lookup| RUNTIME.as_ref()?.block_on(images.answer(&lookup, &login)).ok();
        lookups.into_iter().filter_map(ask).collect()
    }
}

pub(crate) fn reference(input: &str) -> bool {
    let parsed = Image::parse(input, DefaultRegistry::DOCKER).map(|image| black_box(image.with_tag().to_string()));
    let answered = !Registry::default().ask([Lookup::Digest(input.into())]).is_empty();
    parsed.is_ok() && answered
}

/// The input is a layer: its descriptor on one line, and then its content. It is offered in every layout, and no
/// attestor may accept it.
pub(crate) fn signature(input: &[u8]) -> bool {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (Some(Ok(descriptor)), Some(content)) = (parts.next().map(serde_json::from_slice), parts.next()) else {
        return false;
    };
    let (mut registry, image) = (Registry::default(), digest(b"image"));
    let layers = [registry.add("blobs", Bytes::copy_from_slice(content), descriptor)];
    for suffix in ["sig", "att"] {
        let tag = format!("manifests/{}.{suffix}", image.replace(':', "-"));
        registry.0.insert(tag, json!({"layers": layers}).to_string().into());
    }
    let referrers =
        ["application/vnd.dev.sigstore.bundle.v0.3+json", "application/vnd.cncf.notary.signature"].map(|kind| {
            let manifest = json!({"artifactType": kind, "subject": {"digest": image}, "layers": layers});
            registry.add("manifests", manifest.to_string().into(), serde_json::Map::new())
        });
    registry.0.insert(format!("referrers/{image}"), json!({"manifests": referrers}).to_string().into());

    let answers = registry.ask(questions().map(|(claim, attestor)| {
        let image = format!("registry.test/app@{image}").as_str().into();
        Lookup::Verify(Box::new(Verification { image, claim, attestor, use_cache: false }))
    }));
    assert!(answers.iter().all(|answer| answer.get("verified") == Some(&Value::Bool(false))), "{answers:?}");
    answers.iter().any(|answer| answer.to_string().contains("unknown authority"))
}

fn questions() -> [(Claim, Attestor); 5] {
    let cosign = |layout, tsa_chain: &str| {
        Attestor::Cosign(Box::new(Cosign {
            signer: Signer::Keyless(Keyless { roots: ROOT.into(), ..Keyless::default() }),
            layout,
            annotations: BTreeMap::new(),
            repository: String::new(),
            tag_prefix: String::new(),
            trust: Trust { rekor_key: seeds!("log.pem").into(), tsa_chain: tsa_chain.into(), ..Trust::default() },
        }))
    };
    let statement = || Claim::Attestation("scan".into());
    [
        (Claim::Signature, cosign(Layout::Tags, "")),
        (Claim::Signature, cosign(Layout::Tags, ROOT)),
        (statement(), cosign(Layout::Tags, "")),
        (statement(), cosign(Layout::Bundles, "")),
        (Claim::Signature, Attestor::Notary(Notary { certificates: ROOT.into(), ..Notary::default() })),
    ]
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}
