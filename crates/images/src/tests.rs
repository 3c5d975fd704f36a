//! The client against scripted servers. Signatures are tested end to end, with the real Cosign.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use bytes::Bytes;
use ephor_lookup::image::{BlobSignature, Claim, Cosign, Hash, Layout, Signer, Trust};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::*;

type Request = http::Request<Bytes>;
pub(crate) type Response = http::Response<Bytes>;
type Answer = dyn Fn(&Request) -> Option<Response> + Send + Sync;

/// Answers each request with a function, and notes it as `<method> <url> <authorization>`.
pub(crate) struct Script {
    answer: Box<Answer>,
    pub(crate) seen: Mutex<Vec<String>>,
}

impl Transport for Script {
    fn send(&self, request: Request, limits: Limits) -> BoxFuture<'_, Result<Response, String>> {
        self.seen
            .lock()
            .push(format!("{} {} {}", request.method(), request.uri(), authorization(&request)).trim().into());
        let reply = (self.answer)(&request).ok_or("connection refused");
        let reply =
            reply.and_then(|reply| if reply.body().len() > limits.max_bytes { Err("too large") } else { Ok(reply) });
        Box::pin(std::future::ready(reply.map_err(String::from)))
    }
}

pub(crate) fn scripted(
    environment: &[(&str, &str)],
    answer: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static,
) -> (Images, Arc<Script>) {
    let script = Arc::new(Script { answer: Box::new(answer), seen: Mutex::default() });
    let settings = Settings { cache_size: 10, cache_ttl: Duration::MAX, ..Settings::default() };
    let environment = environment.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    (Images::in_environment(script.clone(), settings, environment), script)
}

pub(crate) fn reply(status: u16, headers: &[(&str, &str)], body: impl ToString) -> Option<Response> {
    let head = headers.iter().fold(http::Response::builder(), |head, (name, value)| head.header(*name, *value));
    Some(head.status(status).body(body.to_string().into()).unwrap())
}

pub(crate) fn authorization(request: &Request) -> &str {
    request.headers().get("authorization").map_or("", |value| value.to_str().unwrap())
}

pub(crate) fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

fn digest(content: impl ToString) -> String {
    format!("sha256:{}", hex::encode(key::hash(Hash::Sha256, content.to_string().as_bytes())))
}

/// The answer as text, or the failure.
pub(crate) async fn ask(images: &Images, lookup: Lookup, login: &Login) -> String {
    images.answer(&lookup, login).await.map_or_else(|failure| format!("error: {failure}"), |answer| answer.to_string())
}

#[track_caller]
pub(crate) fn assert_holds(found: &str, expected: &str) {
    assert!(found.contains(expected), "{expected:?} is not in {found:?}");
}

/// A repository's content by path, such as `manifests/v1`.
#[derive(Clone, Default)]
pub(crate) struct Content(HashMap<String, String>);

impl Content {
    fn add(&mut self, kind: &str, content: Value) -> Value {
        self.0.insert(format!("{kind}/{}", digest(&content)), content.to_string());
        json!({"digest": digest(&content), "size": content.to_string().len()})
    }

    fn tag(&mut self, tag: &str, manifest: Value) -> Value {
        self.0.insert(format!("manifests/{tag}"), manifest.to_string());
        self.add("manifests", manifest)
    }

    pub(crate) fn serve(&self, request: &Request) -> Option<Response> {
        match request.uri().path().strip_prefix("/v2/app/").and_then(|path| self.0.get(path)) {
            Some(content) => reply(200, &[], content),
            None => reply(404, &[], json!({"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]})),
        }
    }

    /// Returns the image's reference by digest, after signing it with `key` in the `.sig` layout.
    pub(crate) fn signed(&mut self, key: &TestKey) -> String {
        let image = digest("image");
        let payload = json!({"critical": {"image": {"docker-manifest-digest": image}}, "optional": {"team": "a"}});
        let mut layer = self.add("blobs", payload.clone());
        layer["annotations"] = json!({"dev.cosignproject.cosign/signature": key.sign(&payload.to_string())});
        self.tag(&format!("{}.sig", image.replace(':', "-")), json!({"layers": [layer]}));
        format!("r.test/app@{image}")
    }
}

pub(crate) struct TestKey(EcdsaKeyPair);

impl TestKey {
    pub(crate) fn new() -> Self {
        TestKey(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap())
    }

    fn sign(&self, message: &str) -> String {
        BASE64_STANDARD.encode(self.0.sign(&SystemRandom::new(), message.as_bytes()).unwrap())
    }

    pub(crate) fn base64(&self) -> String {
        BASE64_STANDARD.encode(self.0.public_key().as_der().unwrap().as_ref())
    }

    pub(crate) fn pem(&self) -> String {
        format!("-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n", self.base64())
    }

    pub(crate) fn attestor(&self) -> Cosign {
        Cosign {
            signer: Signer::Key { pem: self.pem(), hash: Hash::Sha256 },
            layout: Layout::Any,
            annotations: BTreeMap::new(),
            repository: String::new(),
            tag_prefix: String::new(),
            trust: Trust { ignore_tlog: true, ..Trust::default() },
        }
    }
}

pub(crate) fn verification(image: &str, attestor: Cosign, use_cache: bool) -> Lookup {
    let attestor = Attestor::Cosign(Box::new(attestor));
    Lookup::Verify(Box::new(Verification { image: image.into(), claim: Claim::Signature, attestor, use_cache }))
}

#[tokio::test]
async fn an_index_resolves_to_its_own_digest_and_to_the_linux_image() {
    let mut content = Content::default();
    let children = ["arm64", "amd64"].map(|architecture| {
        let config = content.add("blobs", json!({"architecture": architecture}));
        let mut child = content.add("manifests", json!({"config": config}));
        child["platform"] = json!({"os": "linux", "architecture": architecture});
        child
    });
    let index = content.tag("v1", json!({"manifests": children}))["digest"].clone();
    content.tag("arm", json!({"manifests": [children[0]]}));
    let ((images, _), login) = (scripted(&[], move |request| content.serve(request)), Login::default());

    let found = images.answer(&Lookup::Image("r.test/app:v1".into()), &login).await.unwrap();
    assert_eq!((&found["digest"], &found["config"]["architecture"]), (&index, &json!("amd64")));
    assert_eq!(found["resolvedImage"], format!("r.test/app:v1@{}", index.as_str().unwrap()));
    assert_eq!(found["imageIndex"]["manifests"], json!(children));
    assert_eq!(ask(&images, Lookup::Digest("r.test/app:v1".into()), &login).await, index.to_string());
    assert_eq!(ask(&images, Lookup::Digest("r.test/app:v2".into()), &login).await, "null");
    assert_holds(&ask(&images, Lookup::Image("r.test/app:arm".into()), &login).await, "no child with platform");
    assert_eq!(
        ask(&images, Lookup::Image("r.test/app:v2".into()), &login).await,
        "error: GET https://r.test/v2/app/manifests/v2: MANIFEST_UNKNOWN: manifest unknown"
    );
}

#[tokio::test]
async fn a_registry_that_lies_or_floods_is_named_with_the_cause() {
    let mut content = Content::default();
    let config = content.add("blobs", json!({}));
    content.0.insert(format!("blobs/{}", digest("{}")), "[]".into());
    content.0.insert(format!("manifests/{}", digest("promised")), "{}".into());
    content.0.insert("manifests/deep".into(), format!("{{\"config\": {{\"platform\": {}", "[".repeat(100_000)));
    content.0.insert("manifests/long".into(), " ".repeat(5 << 20));
    content.0.insert("manifests/dense".into(), format!("{{\"layers\": [{}{{}}]}}", "{},".repeat(100_000)));
    content.tag("blob", json!({"config": config}));
    content.tag("path", json!({"config": {"digest": "../../other"}}));
    content.tag("huge", json!({"config": {"digest": digest(""), "size": 1_u64 << 40}}));
    content.tag("many", json!({"layers": vec![config; 101]}));
    let ((images, _), login) = (scripted(&[], move |request| content.serve(request)), Login::default());
    for (identifier, expected) in [
        (":blob", format!("blobs/{}: the content has digest {}", digest("{}"), digest("[]"))),
        (&format!("@{}", digest("promised")), format!("the content has digest {}", digest("{}"))),
        (":path", "which is no digest".into()),
        (":huge", "exceeds the limit of 33554432 bytes".into()),
        (":deep", "manifests/deep: the reply is malformed: recursion limit".into()),
        (":dense", "exceeds the limit of 1000000 JSON values".into()),
        (":long", "manifests/long: too large".into()),
    ] {
        assert_holds(
            &ask(&images, Lookup::Image((&*format!("r.test/app{identifier}")).into()), &login).await,
            &expected,
        );
    }
    assert_eq!(images.pull("r.test/app:many", &login).await, Err("101 layers exceed the limit of 100".into()));
}

#[tokio::test]
async fn retries_are_few_and_follow_retry_after() {
    for (statuses, retry_after, requests, expected) in [
        (vec![429, 503, 200], "0", 3, "ok"),
        (vec![503; 9], "0", 4, "unexpected status code 503"),
        (vec![429, 200], "3600", 1, "429 Too Many Requests, retry after 3600s"),
        (vec![429, 200], "Fri, 01 Jan 2100 00:00:00 GMT", 1, "retry after"),
        (vec![400, 200], "0", 1, "unexpected status code 400"),
        (vec![], "0", 2, "connection refused"),
    ] {
        let statuses = Mutex::new(statuses.into_iter());
        let (images, script) =
            scripted(&[], move |_| reply(statuses.lock().next()?, &[("retry-after", retry_after)], "{}"));
        let pulled = images.pull("r.test/app", &Login::default()).await;
        assert_holds(&pulled.map_or_else(|error| error.to_string(), |_| "ok".into()), expected);
        assert_eq!(script.seen.lock().len(), requests, "{expected}");
    }
}

#[tokio::test]
async fn plain_http_needs_the_flag_or_a_private_address() {
    for (registry, insecure, reached) in
        [("r.test", false, false), ("r.test", true, true), ("10.0.0.1:5000", false, true), ("localhost:1", false, true)]
    {
        let (images, _) =
            scripted(&[], |request| reply(200, &[], "{}").filter(|_| request.uri().scheme_str() == Some("http")));
        let login = Login { insecure, ..Login::default() };
        assert_eq!(images.pull(&format!("{registry}/app"), &login).await.is_ok(), reached, "{registry}");
    }
}

/// `r.test` wants a token from `auth.test`, which knows one user and one refresh token. Content is on `store.test`.
fn private_registry(request: &Request) -> Option<Response> {
    let challenge = r#"Bearer realm="https://auth.test/token",service="r.test",scope="repository:app:pull,push""#;
    let is_known = authorization(request) == basic("ann:secret") || request.body().ends_with(b"=again&client_id=ephor");
    match (request.uri().host()?, authorization(request)) {
        ("auth.test", _) if is_known => reply(200, &[], json!({"access_token": "pass"})),
        ("r.test", "Bearer pass") => reply(307, &[("location", "https://store.test/object?signature=x")], ""),
        ("store.test", _) => reply(200, &[], "{}"),
        _ => reply(
            401,
            &[("www-authenticate", challenge)],
            json!({"errors": [{"code": "UNAUTHORIZED", "message": "no"}]}),
        ),
    }
}

#[tokio::test]
async fn credentials_are_tried_in_order_and_go_only_where_they_belong() {
    let secret = |registry: &str, entry: Value| json!({"auths": {registry: entry}}).to_string();
    let ann = json!({"auth": BASE64_STANDARD.encode("ann:secret")});
    let stale = secret("r.test", json!({"username": "ann", "password": "old"}));
    let login = |docker_configs| Login { docker_configs, ..Login::default() };
    let (images, script) = scripted(&[], private_registry);
    let known = login(vec!["not JSON".into(), secret("other.test", ann.clone()), stale, secret("r.test", ann.clone())]);
    for _ in 0..2 {
        images.pull("r.test/app", &known).await.unwrap();
    }
    let (manifest, token) = (
        "GET https://r.test/v2/app/manifests/latest",
        "GET https://auth.test/token?service=r.test&scope=repository%3Aapp%3Apull",
    );
    let signed_in = [format!("{manifest} Bearer pass"), "GET https://store.test/object?signature=x".into()];
    let first = [manifest.into(), format!("{token} {}", basic("ann:old")), format!("{token} {}", basic("ann:secret"))];
    assert_eq!(*script.seen.lock(), [&first[..], &signed_in, &signed_in].concat());

    // The token that one login earned is not lent to another.
    for (config, expected) in [
        (secret("r.test", json!({"identitytoken": "again"})), Ok(())),
        (secret("r.test", json!({"registrytoken": "pass"})), Ok(())),
        (json!({"r.test": ann}).to_string(), Ok(())),
        (secret("other.test", ann), Err("manifests/latest: UNAUTHORIZED: no")),
        ("{\"auths\": hunter2".into(), Err("a pull Secret is not JSON at line 1: GET")),
    ] {
        match (images.pull("r.test/app", &login(vec![config])).await, expected) {
            (Err(error), Err(expected)) => assert_holds(&error.to_string(), expected),
            (found, expected) => assert_eq!(found.is_ok(), expected.is_ok(), "{found:?}"),
        }
    }
}

#[tokio::test]
async fn only_the_processes_own_configuration_runs_a_helper() {
    let folder = tempfile::tempdir().unwrap();
    let (helper, config) = (folder.path().join("docker-credential-test"), json!({"credHelpers": {"r.test": "test"}}));
    let program =
        r#"read -r server; [ "$1 $server" = "get r.test" ] && echo '{"Username": "ann", "Secret": "secret"}'"#;
    std::fs::write(&helper, format!("#!/bin/sh\n{program}\n")).unwrap();
    std::fs::set_permissions(&helper, PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    let folder = folder.path().to_str().unwrap();
    let (images, _) = scripted(&[("PATH", folder), ("DOCKER_CONFIG", folder)], private_registry);
    images.pull("r.test/app", &Login { providers: vec![Provider::Default], ..Login::default() }).await.unwrap();
    images
        .pull("r.test/app", &Login { docker_configs: vec![config.to_string()], ..Login::default() })
        .await
        .unwrap_err();
}

#[tokio::test]
async fn a_registry_cannot_send_a_request_or_a_password_over_plain_http() {
    for (status, header, expected) in [
        (307, ("location", "http://r.test/x"), "redirects to a URL without TLS"),
        (307, ("location", "/again"), "stopped after 10 redirects"),
        (401, ("www-authenticate", r#"Bearer realm="http://auth.test""#), "token service without TLS"),
    ] {
        let (images, script) = scripted(&[], move |_| reply(status, &[header], ""));
        assert_holds(&images.pull("r.test/app", &Login::default()).await.unwrap_err().to_string(), expected);
        assert!(script.seen.lock().iter().all(|request| request.starts_with("GET https://r.test/")));
    }
}

#[tokio::test]
async fn referrers_are_paged_and_must_name_the_image_themselves() {
    let (mut content, image) = (Content::default(), digest("image"));
    let pages = [digest("other"), image.clone()].map(|subject| {
        let layers = [content.add("blobs", json!({"about": subject}))];
        let manifest = json!({"artifactType": "sbom", "subject": {"digest": subject}, "layers": layers});
        json!({"manifests": [content.add("manifests", manifest)]})
    });
    let (images, _) = scripted(&[], move |request| match (request.uri().path(), request.uri().query()) {
        (_, Some("page=2")) => reply(200, &[], &pages[1]),
        (path, _) if path.contains("/referrers/") => reply(200, &[("link", r#"<?page=2>; rel="next""#)], &pages[0]),
        _ => content.serve(request),
    });
    for (artifact_type, expected) in [("sbom", json!({"about": image})), ("scan", Value::Null)] {
        let lookup =
            Lookup::Referrer { image: (&*format!("r.test/app@{image}")).into(), artifact_type: artifact_type.into() };
        assert_eq!(images.answer(&lookup, &Login::default()).await, Ok(expected));
    }
}

#[tokio::test]
async fn a_cached_success_answers_only_the_very_same_question() {
    let (mut content, key, login) = (Content::default(), TestKey::new(), Login::default());
    let image = content.signed(&key);
    let (images, script) = scripted(&[], move |request| content.serve(request));
    let with = |change: fn(&mut Cosign)| {
        let mut attestor = key.attestor();
        change(&mut attestor);
        verification(&image, attestor, true)
    };
    assert_holds(&ask(&images, with(|_| ()), &login).await, r#""cached":false"#);
    script.seen.lock().clear();
    assert_holds(&ask(&images, with(|_| ()), &login).await, r#""cached":true"#);
    assert_eq!(*script.seen.lock(), [""; 0]);
    for (lookup, expected) in [
        (verification(&image, key.attestor(), false), r#""cached":false"#),
        (verification(&image, key.attestor(), false), r#""cached":false"#),
        (verification(&format!("r.test/app@{}", digest("other")), key.attestor(), true), "no signatures found"),
        (verification("r.test/app:v1", key.attestor(), true), "has no digest"),
        (with(|by| by.signer = TestKey::new().attestor().signer), "no matching signatures: invalid signature"),
        (with(|by| by.annotations = [("team".into(), "a".into())].into()), r#""cached":false"#),
        (with(|by| by.annotations = [("team".into(), "b".into())].into()), "required annotations"),
        (with(|by| by.trust.ignore_tlog = false), "not found in transparency log"),
        (with(|by| by.repository = "r.test/elsewhere".into()), "no signatures found"),
        (with(|by| by.tag_prefix = "x-".into()), "no signatures found"),
        (with(|by| by.layout = Layout::Bundles), "no matching signatures found"),
    ] {
        assert_holds(&ask(&images, lookup, &login).await, expected);
    }
}

#[tokio::test]
async fn a_blob_is_verified_without_a_registry() {
    let ((images, script), key) = (scripted(&[], |_| None), TestKey::new());
    for (blob, verified) in [("signed", true), ("altered", false)] {
        let (signature, attestor) = (key.sign("signed"), key.attestor());
        let blob = BlobSignature { blob: blob.into(), signature, certificate: None, bundle: None, attestor };
        let answer = images.answer(&Lookup::BlobSignature(Box::new(blob)), &Login::default()).await.unwrap();
        assert_eq!(answer["verified"], verified);
    }
    assert_eq!(*script.seen.lock(), [""; 0]);
}
