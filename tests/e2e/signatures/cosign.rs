//! What the real Cosign signs and attests, in both of its layouts.

use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use ephor_e2e::{Story, eventually, text};
use rcgen::KeyPair;
use serde_json::{Value, json};

use super::pki::{Authority, Clock, base64, for_code, from_base64, new_key};
use super::registry::{Image, Layer, Place};
use super::sigstore::{ISSUER, Sigstore, token};
use super::{ADMITTED, Cases, Factory, pod, signed_by, verdict, with};

const BUNDLE: Place = Place::Referrer("application/vnd.dev.sigstore.bundle.v0.3+json");
const LOG_ENTRY: &str = "dev.sigstore.cosign/bundle";
const SCAN: &str = "https://scans.test/v1";
const INVALID: &str = "invalid signature";

/// A layout: its name, Cosign's flag, the policy's `type`, and where signatures and attestations go.
struct Layout(&'static str, &'static str, &'static str, Place, Place);

const LAYOUTS: [Layout; 2] = [
    Layout("tags", "--new-bundle-format=false", "Cosign", Place::Tag(".sig"), Place::Tag(".att")),
    Layout("bundles", "--new-bundle-format=true", "SigstoreBundle", BUNDLE, BUNDLE),
];

/// The images and the cases of one layout.
struct Line<'a> {
    factory: &'a Factory,
    layout: &'a Layout,
    cases: &'a mut Cases,
}

impl Line<'_> {
    fn push(&self, name: &str, content: &str) -> Result<Image> {
        self.factory.registry.push(&format!("{}/{name}", self.layout.0), content)
    }

    /// All such images have one digest.
    fn made(&self, name: &str, words: &str) -> Result<Image> {
        let image = self.push(name, "good")?;
        self.factory.cosign(&format!("{words} {}", self.layout.1), &image).map(|()| image)
    }

    fn expect(&mut self, check: &Value, image: &Image, expected: &str) {
        self.cases.add(&with(check, "", json!({"type": self.layout.2})), self.factory.registry.tagged(image), expected);
    }

    /// Expects of a new image with `content`, which gets `layer` for a signature.
    fn expect_copy(&mut self, check: &Value, content: &str, place: Place, layer: &Layer, expected: &str) -> Result<()> {
        let image = self.push(&format!("copy-{}", self.cases.0.len()), content)?;
        self.factory.registry.attach(&image, place, layer)?;
        self.expect(check, &image, expected);
        Ok(())
    }

    /// What holds for any attestor, given an image that it has signed or attested.
    fn expect_only(&mut self, check: &Value, genuine: &Image, place: Place) -> Result<()> {
        self.expect(check, genuine, ADMITTED);
        let (none, moved) = match place {
            Place::Tag(".sig") => ("no signatures found", "invalid or missing digest in claim"),
            Place::Tag(_) => ("no matching attestations: none found", "no matching subject digest found"),
            Place::Referrer(_) => ("no matching signatures found", "no matching subject digest found"),
        };
        self.expect(check, &self.push("unsigned", "good")?, none);
        let layer = self.factory.registry.attached(genuine, place)?;
        self.expect_copy(check, "good", place, &layer, ADMITTED)?;
        self.expect_copy(check, "other", place, &layer, moved)?;
        let other = self.push("unsigned-other", "other")?;
        let aim = |payload: &[u8]| String::from_utf8_lossy(payload).replace(genuine.hash(), other.hash());
        let altered = match place {
            Place::Tag(".sig") => Layer(layer.0.clone(), aim(&layer.1).into()),
            _ => layer.edited(|content| {
                let envelope = if place == BUNDLE { &mut content["dsseEnvelope"] } else { content };
                envelope["payload"] = base64(aim(&from_base64(text(envelope, "/payload"))?)).into();
                Ok(())
            })?,
        };
        self.expect_copy(check, "other", place, &altered, INVALID)
    }
}

fn keys(public: &str, sigstore: &Sigstore) -> Value {
    json!({"keys": {"publicKeys": public, "rekor": {"url": sigstore.url}}})
}

fn keyless(sigstore: &Sigstore) -> Value {
    json!({"keyless": {"subject": "ann@acme.test", "issuer": ISSUER, "rekor": {"url": sigstore.url}}})
}

fn attested_by(attestor: &Value, verdict: &str) -> Value {
    let conditions = json!([{"all": [{"key": "{{ verdict }}", "operator": "Equals", "value": verdict}]}]);
    json!({"attestations": [{"type": SCAN, "attestors": [{"entries": [attestor]}], "conditions": conditions}]})
}

fn attest(factory: &Factory) -> Result<String> {
    factory.sandbox.write("scan.json", r#"{"verdict": "clean"}"#)?;
    Ok(format!("attest --predicate=scan.json --type={SCAN}"))
}

fn assert_at_admission(factory: &Factory, cases: &Cases) -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = factory.admission(&cluster)?;
    cases.assert_all(&cluster.scratch_namespace()?)
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn a_key_admits_only_what_it_signed_or_attested() -> Result<()> {
    let (factory, mut cases) = (Factory::start()?, Cases::default());
    let (sigstore, stranger) = (&factory.sigstore, new_key()?.public_key_pem());
    let key = keys(&factory.import("ec", &new_key()?)?, sigstore);
    let rsa = keys(&factory.import("rsa", &KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?)?, sigstore);
    let key_with = |more| signed_by(&with(&key, "/keys", more));
    for layout in &LAYOUTS {
        let mut line = Line { factory: &factory, layout, cases: &mut cases };
        let signed = line.made("signed", "sign --key=ec.key --annotations=team=a")?;
        line.expect_only(&signed_by(&key), &signed, layout.3)?;
        line.expect(&signed_by(&keys(&stranger, sigstore)), &signed, INVALID);
        line.expect(&key_with(json!({"signatureAlgorithm": "sha512"})), &signed, INVALID);
        for (team, expected) in [("a", ADMITTED), ("b", "no signature matched the required annotations")] {
            line.expect(&signed_by(&with(&key, "", json!({"annotations": {"team": team}}))), &signed, expected);
        }
        let elsewhere = format!("{}/{}", factory.registry.address, signed.repository);
        line.expect(
            &with(&signed_by(&key), "", json!({"repository": elsewhere})),
            &line.push("bare", "good")?,
            ADMITTED,
        );
        for (log, expected) in
            [(sigstore.rekor_key.public_key_pem(), ADMITTED), (stranger.clone(), "log public key not found")]
        {
            line.expect(&key_with(json!({"rekor": {"url": sigstore.url, "pubkey": log}})), &signed, expected);
        }

        let unlogged = line.push("unlogged", "good")?;
        if layout.3 == BUNDLE {
            factory.sandbox.write("services.json", &sigstore.only_timestamps())?;
            let image = factory.registry.pinned(&unlogged);
            factory.run(&format!(
                "sign --yes --key=rsa.key --signing-config=services.json --trusted-root=trusted-root.json {image}"
            ))?;
        } else {
            let stamp = format!("--tlog-upload=false --timestamp-server-url={}/timestamp", sigstore.url);
            factory.cosign(&format!("sign --key=rsa.key {stamp} {}", layout.1), &unlogged)?;
        }
        line.expect(&signed_by(&rsa), &unlogged, "signature not found in transparency log");
        let stamped = |chain: String| json!({"rekor": {"url": sigstore.url, "ignoreTlog": true}, "ctlog": {"tsaCertChain": chain}});
        for (chain, expected) in [
            (String::new(), ADMITTED),
            (sigstore.clock.chain(), ADMITTED),
            (Clock::new()?.chain(), "unable to verify RFC3161 timestamp"),
        ] {
            line.expect(&signed_by(&with(&rsa, "/keys", stamped(chain))), &unlogged, expected);
        }
        line.expect(&key_with(stamped(sigstore.clock.chain())), &signed, "the signature has no timestamp");

        let attested = line.made("attested", &format!("{} --key=ec.key", attest(&factory)?))?;
        line.expect_only(&attested_by(&key, "clean"), &attested, layout.4)?;
        line.expect(&attested_by(&key, "spotless"), &attested, "attestation checks failed");
        line.expect(&attested_by(&keys(&stranger, sigstore), "clean"), &attested, INVALID);
        let of_another_type =
            with(&attested_by(&key, "clean"), "/attestations/0", json!({"type": "https://other.test"}));
        line.expect(&of_another_type, &attested, "not found for predicate type");
    }

    // A log entry counts only as the log signed it, and for its own signature.
    let mut line = Line { factory: &factory, layout: &LAYOUTS[0], cases: &mut cases };
    let (place, check) = (line.layout.3, signed_by(&key));
    let old = line.made("intoto", &format!("{} --key=ec.key --rekor-entry-type=intoto", attest(&factory)?))?;
    line.expect(&attested_by(&key, "clean"), &old, ADMITTED);
    let layer = factory.registry.attached(&line.push("signed", "good")?, place)?;
    let entry = layer.0["annotations"][LOG_ENTRY].as_str().unwrap_or_default();
    for (entry, expected) in [
        (json!(""), ADMITTED), // Rekor is asked for it.
        (entry.replace(r#""logIndex":1"#, r#""logIndex":2"#).into(), "unable to verify SET"),
        (
            factory.registry.attached(&old, line.layout.4)?.0["annotations"][LOG_ENTRY].clone(),
            "is for another signature",
        ),
    ] {
        let layer = Layer(with(&layer.0, "/annotations", json!({LOG_ENTRY: entry})), layer.1.clone());
        line.expect_copy(&check, "good", place, &layer, expected)?;
    }
    line.layout = &LAYOUTS[1];
    let bundle = factory.registry.attached(&line.push("signed", "good")?, BUNDLE)?;
    let proof = "/verificationMaterial/tlogEntries/0/inclusionProof";
    let checkpoint =
        text(&serde_json::from_slice(&bundle.1)?, &format!("{proof}/checkpoint/envelope")).replace(" - 1", " - 2");
    for (more, expected) in [
        (json!({"hashes": [base64([0; 32])]}), "the inclusion proof is invalid"),
        (json!({"checkpoint": {"envelope": checkpoint}}), "the checkpoint is not signed by the log"),
    ] {
        let forged = Layer(bundle.0.clone(), with(&serde_json::from_slice(&bundle.1)?, proof, more).to_string().into());
        line.expect_copy(&check, "good", BUNDLE, &forged, expected)?;
    }
    assert_at_admission(&factory, &cases)
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn an_identity_admits_only_what_it_signed_while_its_certificate_was_valid() -> Result<()> {
    let (factory, mut cases) = (Factory::start()?, Cases::default());
    let (sigstore, stranger) = (&factory.sigstore, new_key()?.public_key_pem());
    let (ann, login) = (keyless(sigstore), format!("--identity-token={}", token("ann@acme.test")));
    let ann_with = |more| signed_by(&with(&ann, "/keyless", more));
    let unlogged = json!({"rekor": {"url": sigstore.url, "ignoreTlog": true}});
    let lag = |fulcio, rekor| {
        sigstore.fulcio_lag.store(fulcio, Ordering::Relaxed);
        sigstore.rekor_lag.store(rekor, Ordering::Relaxed);
    };
    for layout in &LAYOUTS {
        let mut line = Line { factory: &factory, layout, cases: &mut cases };
        // These certificates have expired since, and only the log says when they were used.
        lag(60, 60);
        let signed = line.made("signed", &format!("sign {login}"))?;
        line.expect_only(&signed_by(&ann), &signed, layout.3)?;
        let attested = line.made("attested", &format!("{} {login}", attest(&factory)?))?;
        line.expect_only(&attested_by(&ann, "clean"), &attested, layout.4)?;
        for (more, expected) in [
            (json!({"subject": "bob@acme.test"}), "subject mismatch: expected bob@acme.test, received ann@acme.test"),
            (json!({"subject": "", "subjectRegExp": "^ann@"}), ADMITTED),
            (json!({"subject": "", "subjectRegExp": "^bob@"}), "subject mismatch"),
            (json!({"issuer": "https://other.test"}), "issuer mismatch"),
            (json!({"issuer": "", "issuerRegExp": "other"}), "issuer mismatch"),
            (json!({"additionalExtensions": {"githubWorkflowRepository": "acme/*"}}), ADMITTED),
            (json!({"additionalExtensions": {"githubWorkflowRepository": "other/*"}}), "extension mismatch"),
            (json!({"roots": sigstore.fulcio.chain()}), ADMITTED),
            (json!({"roots": Authority::new("fulcio")?.chain()}), "signed by unknown authority"),
            (json!({"ctlog": {"pubkey": sigstore.ct_key.public_key_pem()}}), ADMITTED),
            (json!({"ctlog": {"pubkey": stranger}}), "ctfe public key not found"),
            (unlogged.clone(), "certificate has expired"),
        ] {
            line.expect(&ann_with(more), &signed, expected);
        }
        lag(60, 0);
        line.expect(&signed_by(&ann), &line.made("late", &format!("sign {login}"))?, "certificate has expired");
    }

    // A company's own authority has no certificate log.
    let mut line = Line { factory: &factory, layout: &LAYOUTS[0], cases: &mut cases };
    let (authority, key) = (Authority::new("acme")?, new_key()?);
    let certificate = for_code(-5, 60).signed_by(&key, &authority.issuer)?.pem();
    let expired = for_code(-60, -5).signed_by(&key, &authority.issuer)?.pem();
    factory.import("own", &key)?;
    factory.sandbox.write("own.crt", &certificate)?;
    factory.sandbox.write("chain.crt", &authority.chain())?;
    let signed = line.made("certified", "sign --key=own.key --certificate=own.crt --certificate-chain=chain.crt")?;
    let base = json!({"rekor": {"url": sigstore.url}, "ctlog": {"ignoreSCT": true}});
    for (more, expected) in [
        (json!({"cert": certificate}), ADMITTED),
        (json!({"cert": authority.root.pem()}), INVALID),
        (json!({"certChain": authority.root.pem()}), ADMITTED),
        (json!({"certChain": sigstore.fulcio.chain()}), "signed by unknown authority"),
        (json!({"certChain": authority.chain(), "ctlog": {}}), "does not include required embedded SCT"),
        (json!({"cert": certificate, "certChain": authority.chain()}), ADMITTED),
        (json!({"cert": expired, "certChain": authority.chain()}), "certificate has expired"),
    ] {
        line.expect(&signed_by(&json!({"certificates": with(&base, "", more)})), &signed, expected);
    }
    assert_at_admission(&factory, &cases)
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn a_cel_policy_reads_either_layout_under_the_root_that_it_names() -> Result<()> {
    let (factory, mut cases) = (Factory::start()?, Cases::default());
    let (sigstore, other) = (&factory.sigstore, Sigstore::start()?);
    let mut images = Vec::new();
    for layout in &LAYOUTS {
        let line = Line { factory: &factory, layout, cases: &mut cases };
        let login = format!("--identity-token={}", token("ann@acme.test"));
        let signed = factory.registry.pinned(&line.made("app", &format!("sign {login}"))?);
        // Cosign itself accepts what this Sigstore makes.
        let identity = format!("--certificate-identity=ann@acme.test --certificate-oidc-issuer={ISSUER}");
        factory.run(&format!("verify --trusted-root=trusted-root.json {identity} {} {signed}", layout.1))?;
        images.push(factory.registry.tagged(&line.made("app", &format!("{} {login}", attest(&factory)?))?));
    }
    // This mirror serves a root that its metadata does not vouch for.
    other.files.lock().insert("/targets/trusted_root.json".into(), other.trusted_root().replace("2020", "2019"));
    let tuf = |mirror: &Sigstore, root: &Sigstore| json!({"tuf": {"mirror": mirror.url, "root": {"data": base64(root.tuf_root())}}});
    let roots = [
        ("process", json!({}), ADMITTED),
        ("tuf", tuf(sigstore, sigstore), ADMITTED),
        ("inline", json!({"trustedRoot": {"value": sigstore.trusted_root()}}), ADMITTED),
        ("foreign", json!({"trustedRoot": {"value": other.trusted_root()}}), "is not vouched for"),
        ("impostor", tuf(sigstore, &other), "signature threshold not met"),
        ("altered", tuf(&other, &other), "integrity check failed"),
    ];
    let cluster = Story::begin()?;
    let _admission = factory.admission(&cluster)?;
    let namespace = cluster.scratch_namespace()?;
    for (name, root, _) in &roots {
        let cosign =
            with(root, "", json!({"keyless": {"identities": [{"subject": "ann@acme.test", "issuer": ISSUER}]}}));
        let expression = "images.containers.all(i, verifyImageSignatures(i, [attestors.ann]) > 0 \
            && verifyAttestationSignatures(i, attestations.scan, [attestors.ann]) > 0 \
            && extractPayload(i, attestations.scan).predicate.verdict == 'clean')";
        let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
        let spec = json!({
            "matchConstraints": {"resourceRules": [with(&pods, "", json!({"resourceNames": [name]}))]},
            "validationActions": ["Deny"], "attestors": [{"name": "ann", "cosign": cosign}],
            "attestations": [{"name": "scan", "intoto": {"type": SCAN}}],
            "validations": [{"expression": expression, "message": "it is not vouched for"}],
        });
        let (version, metadata) = ("policies.kyverno.io/v1", json!({"name": name}));
        let policy =
            json!({"apiVersion": version, "kind": "ImageValidatingPolicy", "metadata": metadata, "spec": spec});
        namespace.install(&policy.to_string())?;
    }
    let unsigned = factory.registry.tagged(&factory.registry.push("unsigned", "other")?);
    let expect = |name, image: &str, expected| {
        eventually(&format!("{name} to judge {image}"), || {
            let found = verdict(&namespace, &pod(name, image))?;
            ensure!(found.contains(expected), "expected {expected:?}, but {found}");
            Ok(())
        })
    };
    for (name, _, expected) in &roots {
        expect(name, &unsigned, "is not vouched for")?;
        images.iter().try_for_each(|image| expect(name, image, expected))?;
    }
    Ok(())
}
