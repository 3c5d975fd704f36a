//! Notary signatures in both envelopes, made by the specification.

use std::sync::Arc;

use anyhow::Result;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use coset::cbor::Value as Cbor;
use coset::{CoseSign1Builder, HeaderBuilder, RegisteredLabelWithPrivate, TaggedCborSerializable, iana};
use ephor_e2e::{Story, eventually};
use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, CrlDistributionPoint, CustomExtension, ExtendedKeyUsagePurpose};
use serde_json::{Value, json};

use super::http::{Message, listen, serve};
use super::pki::{Authority, Clock, base64, der, for_code, new_key, openssl};
use super::registry::{Image, Layer, Place};
use super::{ADMITTED, Cases, Factory, pod, signed_by, verdict};

const SIGNATURE: Place = Place::Referrer("application/vnd.cncf.notary.signature");
const PAYLOAD: &str = "application/vnd.cncf.notary.payload.v1+json";
const SCHEME: &str = "io.cncf.notary.signingScheme";
const EXPIRY: &str = "io.cncf.notary.expiry";
const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";
const SBOM: &str = "application/spdx+json";
const REVOKED: u64 = 0x66;

struct Signer<'a> {
    key: EcdsaKeyPair,
    chain: Vec<Vec<u8>>,
    expiry: Timestamp,
    clock: Option<&'a Clock>,
}

impl Signer<'_> {
    fn new(params: &CertificateParams, authority: &Authority) -> Result<Self> {
        let key = new_key()?;
        let own = params.signed_by(&key, &authority.issuer)?;
        Ok(Signer {
            key: EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.serialized_der())?,
            chain: [own.der(), authority.issuer.der(), authority.root.der()].map(|der| der.to_vec()).into(),
            expiry: Timestamp::now() + SignedDuration::from_hours(1),
            clock: None,
        })
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.key.sign(&SystemRandom::new(), message).unwrap().as_ref().into()
    }

    /// Signs a payload for `signed`, and then puts one for `claimed` in the envelope.
    fn envelope(&self, is_cose: bool, signed: &Image, claimed: &Image) -> Result<Layer> {
        let [signed, claimed] =
            [signed, claimed].map(|image| json!({"targetArtifact": image.descriptor()}).to_string());
        if is_cose {
            let time = Cbor::Tag(1, Box::new(self.expiry.as_second().into()));
            let mut protected = HeaderBuilder::new().algorithm(iana::Algorithm::ES256).content_type(PAYLOAD.into());
            for (name, value) in [(SCHEME, "notary.x509".into()), (EXPIRY, time)] {
                protected = protected.add_critical_label(RegisteredLabelWithPrivate::Text(name.into()));
                protected = protected.text_value(name.into(), value);
            }
            let cose = CoseSign1Builder::new().protected(protected.build()).payload(signed.into());
            let mut cose = cose.create_signature(&[], |message| self.sign(message)).build();
            let chain = Cbor::Array(self.chain.iter().cloned().map(Cbor::Bytes).collect());
            let mut unprotected = HeaderBuilder::new().value(33, chain);
            if let Some(clock) = self.clock {
                unprotected = unprotected.text_value(TIMESTAMP.into(), clock.token_for(&cose.signature)?.into());
            }
            (cose.unprotected, cose.payload) = (unprotected.build(), Some(claimed.into()));
            return Ok(Layer(json!({"mediaType": "application/cose"}), cose.to_tagged_vec().unwrap()));
        }
        let protected = json!({"alg": "ES256", "cty": PAYLOAD, "crit": [SCHEME, EXPIRY], SCHEME: "notary.x509", EXPIRY: self.expiry});
        let [protected, signed, claimed] =
            [protected.to_string(), signed, claimed].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
        let signature = self.sign(format!("{protected}.{signed}").as_bytes());
        let mut header = json!({"x5c": self.chain.iter().map(base64).collect::<Vec<_>>()});
        if let Some(clock) = self.clock {
            header[TIMESTAMP] = base64(clock.token_for(&signature)?).into();
        }
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signature);
        let jws = json!({"protected": protected, "payload": claimed, "header": header, "signature": signature});
        Ok(Layer(json!({"mediaType": "application/jose+json"}), jws.to_string().into()))
    }
}

/// OpenSSL as the authority's OCSP responder and as the source of its CRL. Returns their URL.
fn revocation_service(authority: Arc<Authority>) -> Result<String> {
    let (listener, address) = listen()?;
    serve(listener, move |request| {
        let index = format!(
            "V\t400101000000Z\t\t55\tunknown\t/CN=a\nR\t400101000000Z\t200101000000Z\t{REVOKED:X}\tunknown\t/CN=b\n"
        );
        let (certificate, key) = (authority.issuer.pem(), authority.issuer.key().serialize_pem());
        let settings = "[ca]\ndefault_ca = it\n[it]\ndatabase = index\ncrlnumber = number\ndefault_md = sha256\n";
        let files =
            [("index", &*index), ("cert", &certificate), ("key", &key), ("settings", settings), ("number", "01")];
        let body = if request.body.is_empty() {
            let list = openssl("ca -gencrl -config settings -cert cert -keyfile key -crldays 1 -out out", &files, &[])?;
            openssl("crl -in in -outform DER -out out", &[], &list)?
        } else {
            openssl(
                "ocsp -index index -CA cert -rsigner cert -rkey key -ndays 1 -reqin in -respout out",
                &files,
                &request.body,
            )?
        };
        Ok(Message::new("200", "application/octet-stream", body))
    });
    Ok(format!("http://{address}/"))
}

fn revocable(serial: u64, url: &str, by_ocsp: bool) -> CertificateParams {
    let mut params = for_code(-5, 60);
    params.serial_number = Some(serial.into());
    if by_ocsp {
        let access = der(0x30, &der(0x30, &[der(6, &[43, 6, 1, 5, 5, 7, 48, 1]), der(0x86, url.as_bytes())].concat()));
        params.custom_extensions.push(CustomExtension::from_oid_content(&[1, 3, 6, 1, 5, 5, 7, 1, 1], access));
    } else {
        params.crl_distribution_points.push(CrlDistributionPoint { uris: vec![url.into()] });
    }
    params
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn an_authority_admits_only_what_its_valid_certificates_signed() -> Result<()> {
    let (factory, mut cases) = (Factory::start()?, Cases::default());
    let (registry, authority) = (&factory.registry, Arc::new(Authority::new("acme")?));
    let attestor = json!({"certificates": {"cert": authority.root.pem()}});
    let notary = |check: Value| super::with(&check, "", json!({"type": "Notary"}));
    let check = notary(signed_by(&attestor));
    let (good, other) = (registry.push("unsigned", "good")?, registry.push("other", "other")?);
    cases.add(&check, registry.tagged(&good), "no signature is associated");

    let signer = |params| Signer::new(&params, &authority);
    let (valid, url) = (signer(for_code(-5, 60))?, revocation_service(Arc::clone(&authority))?);
    let mut for_servers = for_code(-5, 60);
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    for is_cose in [false, true] {
        for (signer, signed, claimed, expected) in [
            (&valid, &good, &good, ADMITTED),
            (&valid, &other, &other, "content descriptor mismatch"),
            (&valid, &other, &good, "signature is invalid"),
            (&Signer { chain: valid.chain.clone(), ..signer(for_code(-5, 60))? }, &good, &good, "signature is invalid"),
            (&Signer::new(&for_code(-5, 60), &Authority::new("acme")?)?, &good, &good, "signed by unknown authority"),
            (&signer(for_code(-60, -5))?, &good, &good, "certificate has expired"),
            (&Signer { expiry: Timestamp::now(), ..signer(for_code(-5, 60))? }, &good, &good, "signature has expired"),
            (&signer(for_servers.clone())?, &good, &good, "RequiredEkuNotFound"),
            (&signer(revocable(0x55, &url, is_cose))?, &good, &good, ADMITTED),
            (&signer(revocable(REVOKED, &url, is_cose))?, &good, &good, "is revoked"),
            (&signer(revocable(0x55, &factory.sigstore.url, is_cose))?, &good, &good, "revocation status"),
        ] {
            let image = registry.push(&format!("app-{}", cases.0.len()), "good")?;
            registry.attach(&image, SIGNATURE, &signer.envelope(is_cose, signed, claimed)?)?;
            cases.add(&check, registry.tagged(&image), expected);
        }
    }

    let sbom = Layer(json!({"mediaType": SBOM}), r#"{"licence": "MIT"}"#.into());
    let attested = |licence: &str| {
        let conditions = json!([{"all": [{"key": "{{ licence }}", "operator": "Equals", "value": licence}]}]);
        notary(
            json!({"attestations": [{"type": SBOM, "attestors": [{"entries": [attestor]}], "conditions": conditions}]}),
        )
    };
    let (image, moved) = (registry.push("attested", "good")?, registry.push("moved", "other")?);
    let referrer = registry.attach(&image, Place::Referrer(SBOM), &sbom)?;
    let envelope = valid.envelope(false, &referrer, &referrer)?;
    registry.attach(&referrer, SIGNATURE, &envelope)?;
    registry.attach(&registry.attach(&moved, Place::Referrer(SBOM), &sbom)?, SIGNATURE, &envelope)?;
    cases.add(&attested("MIT"), registry.tagged(&image), ADMITTED);
    cases.add(&attested("GPL"), registry.tagged(&image), "attestation checks failed");
    cases.add(&attested("MIT"), registry.tagged(&moved), "content descriptor mismatch");
    cases.add(&attested("MIT"), registry.tagged(&good), "has no referrer of type");

    let cluster = Story::begin()?;
    let _admission = factory.admission(&cluster)?;
    let namespace = cluster.scratch_namespace()?;
    cases.assert_all(&namespace)?;

    // A policy that names a timestamp authority wants its timestamp.
    let (clock, stranger) = (&factory.sigstore.clock, Clock::new()?);
    let trust = json!({"certs": {"value": authority.root.pem()}, "tsaCerts": {"value": clock.authority.root.pem()}});
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let expression = "images.containers.all(i, verifyImageSignatures(i, [attestors.acme]) > 0)";
    let spec = json!({
        "matchConstraints": {"resourceRules": [pods]}, "validationActions": ["Deny"],
        "attestors": [{"name": "acme", "notary": trust}], "validations": [{"expression": expression, "message": "undated"}],
    });
    let (version, metadata) = ("policies.kyverno.io/v1", json!({"name": "dated"}));
    namespace.install(
        &json!({"apiVersion": version, "kind": "ImageValidatingPolicy", "metadata": metadata, "spec": spec})
            .to_string(),
    )?;
    for is_cose in [false, true] {
        for (clock, expected) in [(None, "undated"), (Some(&stranger), "undated"), (Some(clock), ADMITTED)] {
            let image = registry.push(&format!("dated-{:x}", rand::random::<u32>()), "good")?;
            let envelope = Signer { clock, ..signer(for_code(-5, 60))? }.envelope(is_cose, &good, &good)?;
            registry.attach(&image, SIGNATURE, &envelope)?;
            eventually(expected, || {
                let found = verdict(&namespace, &pod("dated", &registry.tagged(&image)))?;
                anyhow::ensure!(found.contains(expected), "{found}");
                Ok(())
            })?;
        }
    }
    Ok(())
}
