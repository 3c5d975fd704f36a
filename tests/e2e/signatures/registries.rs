//! What a requester or a registry can do to get round a check, and registries that are closed or away.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use ephor_e2e::{Binaries, Story, build, eventually, free_port, text};
use serde_json::{Value, json};

use super::http::{Message, listen, serve};
use super::pki::{Authority, named, new_key};
use super::registry::{Image, Registry};
use super::{ADMITTED, Cases, Factory, enforce, pod, rule, signed_by, verdict, with};

/// Returns `app:v1`, signed, and the check that admits it.
fn signed_app(factory: &Factory) -> Result<(Image, Value)> {
    let key = factory.import("ec", &new_key()?)?;
    let image = factory.registry.push("app", "good")?;
    factory.cosign("sign --key=ec.key --new-bundle-format=false", &image)?;
    Ok((image, signed_by(&json!({"keys": {"publicKeys": key, "rekor": {"url": factory.sigstore.url}}}))))
}

/// A registry in front of the real one, which may answer a request itself. Returns its address.
fn front(factory: &Factory, own: impl Fn(&Message) -> Option<Message> + Send + Sync + 'static) -> Result<String> {
    let ((listener, address), behind) = (listen()?, factory.registry.address.clone());
    serve(listener, move |request| own(&request).map_or_else(|| request.send_to(&behind), Ok));
    Ok(address)
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn neither_an_annotation_nor_a_moved_tag_gets_an_unsigned_image_in() -> Result<()> {
    let factory = Factory::start()?;
    let (registry, (good, check)) = (&factory.registry, signed_app(&factory)?);
    let cluster = Story::begin()?;
    let _admission = factory.admission(&cluster)?;
    let namespace = cluster.scratch_namespace()?;
    enforce(&namespace, &[rule("web", &check)])?;

    let tag = registry.tagged(&good);
    let admitted = namespace.create(&pod("web", &tag).to_string())?.assert_accepted()?;
    assert_eq!(text(&admitted, "/spec/containers/0/image"), format!("{tag}@{}", good.digest));

    // The success is cached, but for the digest, which the tag no longer names.
    let bad = registry.push("app", "bad")?;
    let pinned = format!("{tag}@{}", bad.digest);
    let mut forged = admitted["metadata"]["annotations"].to_string();
    ensure!(forged.contains(&good.digest), "the annotations are {forged}");
    forged = forged.replace(&good.digest, &bad.digest);
    let forged = json!({"annotations": serde_json::from_str::<Value>(&forged)?});
    for image in [&tag, &pinned] {
        let request = with(&pod("web", image), "/metadata", forged.clone());
        let denial = verdict(&namespace, &request)?;
        ensure!(denial.contains("no signatures found"), "{denial}");
        namespace.patch("Pod", "web", &request.to_string())?.assert_refused("failed to verify image")?;
    }
    // Nor does it help to store the annotation first.
    let _ = namespace.patch("Pod", "web", &json!({"metadata": forged}).to_string())?;
    namespace.patch("Pod", "web", &pod("web", &pinned).to_string())?.assert_refused("failed to verify image")?;
    namespace.delete("Pod", "web")?.assert_accepted()?;

    // Here the tag moves each time that it is read.
    for digests in [[&good.digest, &bad.digest], [&bad.digest, &good.digest]] {
        let (reads, turns) = (AtomicUsize::new(0), digests.map(String::clone));
        let address = front(&factory, move |request| {
            let digest = || &turns[reads.fetch_add(1, Ordering::Relaxed) % 2];
            request
                .line
                .ends_with("/manifests/v1")
                .then(|| Message::new("200", "", "").with("docker-content-digest", digest()))
        })?;
        let reply = namespace.dry_run(&pod("web", &format!("{address}/app:v1")).to_string())?;
        if *digests[0] == good.digest {
            assert_eq!(
                text(&reply.assert_accepted()?, "/spec/containers/0/image"),
                format!("{address}/app:v1@{}", good.digest)
            );
        } else {
            reply.assert_refused("failed to verify image")?;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn a_registry_that_is_closed_down_slow_or_lying_gives_an_error_that_follows_the_failure_policy() -> Result<()> {
    let factory = Factory::start()?;
    let (_, check) = signed_app(&factory)?;
    // The password is `secret`.
    let users = factory.sandbox.write("users", "ann:$2y$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW")?;
    let settings =
        [("REGISTRY_AUTH_HTPASSWD_REALM", "test"), ("REGISTRY_AUTH_HTPASSWD_PATH", &*users.to_string_lossy())];
    let closed = Registry::start(&factory.sandbox, &settings)?;
    let lying = front(&factory, |request| request.line.contains("/blobs/").then(|| Message::new("200", "", "{}")))?;
    let (_never_accepts, slow) = listen()?;
    let down = format!("127.0.0.1:{}", free_port()?);

    let cluster = Story::begin()?;
    let _admission = factory.admission(&cluster)?;
    let namespace = cluster.scratch_namespace()?;
    let mut cases = Cases::default();
    let app = |address: &str| format!("{address}/app:v1");
    for (password, expected) in [("secret", ADMITTED), ("wrong", "Unauthorized")] {
        let config = json!({"auths": {&closed.address: {"username": "ann", "password": password}}}).to_string();
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": password},
            "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config},
        });
        cluster.in_namespace("kyverno").apply(&secret.to_string())?;
        let check = with(&check, "", json!({"imageRegistryCredentials": {"secrets": [password]}}));
        cases.add(&check, app(&closed.address), expected);
    }
    cases.add(&check, app(&closed.address), "Unauthorized");
    cases.add(&check, app(&lying), "the content has digest");
    cases.add(&check, app(&down), "Connection refused");
    cases.assert_all(&namespace)?;

    // A denial here is the engine's own: the API server's timeout would not name the image.
    enforce(&namespace, &[rule("web", &check)])?;
    let set = |spec: &str| namespace.patch("ClusterPolicy", "signed", &format!("spec: {spec}"))?.assert_accepted();
    set("{webhookTimeoutSeconds: 3}")?;
    eventually("the slow registry to be named", || {
        let denial = verdict(&namespace, &pod("web", &app(&slow)))?;
        ensure!(denial.contains(&slow) && denial.contains("time"), "{denial}");
        Ok(())
    })?;
    set("{webhookTimeoutSeconds: 30, failurePolicy: Ignore}")?;
    let unsigned = factory.registry.tagged(&factory.registry.push("unsigned", "bad")?);
    eventually("errors to be ignored, but not failures", || {
        for (image, expected) in
            [(app(&down), ADMITTED), (app(&lying), ADMITTED), (unsigned.clone(), "no signatures found")]
        {
            let found = verdict(&namespace, &pod("web", &image))?;
            ensure!(found.contains(expected), "{image}: {found}");
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn the_command_line_trusts_a_private_authority_only_when_told_to() -> Result<()> {
    let factory = Factory::start()?;
    let (sandbox, (_, check)) = (&factory.sandbox, signed_app(&factory)?);
    let (authority, key, mut params) = (Authority::new("acme")?, new_key()?, named("registry", -5, 60));
    params.subject_alt_names = vec![rcgen::SanType::IpAddress([127, 0, 0, 1].into())];
    let chain = params.signed_by(&key, &authority.issuer)?.pem() + &authority.issuer.pem();
    let files = [sandbox.write("tls.crt", &chain)?, sandbox.write("tls.key", &key.serialize_pem())?];
    let [chain, key] = files.map(|path| path.display().to_string());
    let secure =
        Registry::start(sandbox, &[("REGISTRY_HTTP_TLS_CERTIFICATE", &chain), ("REGISTRY_HTTP_TLS_KEY", &key)])?;

    // With the log's key in the policy, no trusted root is needed.
    let log = json!({"pubkey": factory.sigstore.rekor_key.public_key_pem()});
    let spec = json!({"rules": [rule("web", &with(&check, "/attestors/0/entries/0/keys/rekor", log))]});
    let policy =
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "a"}, "spec": spec});
    sandbox.write("policy.yaml", &policy.to_string())?;
    sandbox.write("pod.yaml", &pod("web", &format!("{}/app:v1", secure.address)).to_string())?;
    let ephor = build(sandbox, &Binaries::for_tests(), &["ephor"])?;
    for (roots, expected) in
        [(authority.root.pem(), "fail: 0, warn: 0, error: 0"), (Authority::new("other")?.root.pem(), "UnknownIssuer")]
    {
        let mut command = Command::new(&ephor["ephor"]);
        command.args(["apply", "policy.yaml", "--resource=pod.yaml"]).current_dir(sandbox.path("")).env_clear();
        let done = command.env("SSL_CERT_FILE", sandbox.write("roots.pem", &roots)?).output()?;
        let printed = String::from_utf8([done.stdout, done.stderr].concat())?;
        ensure!(printed.contains(expected), "{printed}");
        ensure!(printed.contains("pass: 0") == (expected == "UnknownIssuer"), "{printed}");
    }
    Ok(())
}
