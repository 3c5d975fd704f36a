//! A private Sigstore on one port: Fulcio with its certificate log, Rekor, a timestamp authority and a TUF repository.
//!
//! The real Cosign signs against it, and accepts what it makes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ephor_e2e::text;
use jiff::Timestamp;
use parking_lot::Mutex;
use rcgen::{CustomExtension, DistinguishedName, KeyPair, PublicKeyData, SanType, SigningKey, SubjectPublicKeyInfo};
use serde_json::{Value, json};

use super::http::{Message, listen, serve};
use super::pki::{Authority, Clock, base64, der, for_code, from_base64, new_key, sha256};

pub(super) const ISSUER: &str = "https://issuer.test";

pub(super) struct Sigstore {
    pub(super) url: String,
    pub(super) fulcio: Authority,
    pub(super) clock: Clock,
    pub(super) rekor_key: KeyPair,
    pub(super) ct_key: KeyPair,
    /// How many minutes ago Fulcio and Rekor believe it to be.
    pub(super) fulcio_lag: AtomicI64,
    pub(super) rekor_lag: AtomicI64,
    /// The TUF repository, by path.
    pub(super) files: Mutex<HashMap<String, String>>,
    /// Rekor's entries, by body.
    entries: Mutex<HashMap<String, Value>>,
}

impl Sigstore {
    pub(super) fn start() -> Result<Arc<Self>> {
        let (listener, address) = listen()?;
        let sigstore = Arc::new(Sigstore {
            url: format!("http://{address}"),
            fulcio: Authority::new("fulcio")?,
            clock: Clock::new()?,
            rekor_key: new_key()?,
            ct_key: new_key()?,
            fulcio_lag: 0.into(),
            rekor_lag: 0.into(),
            files: Mutex::default(),
            entries: Mutex::default(),
        });
        *sigstore.files.lock() = tuf_repository(&sigstore.trusted_root())?;
        let served = Arc::clone(&sigstore);
        serve(listener, move |request| served.answer(&request));
        Ok(sigstore)
    }

    pub(super) fn trusted_root(&self) -> String {
        let always = json!({"start": "2020-01-01T00:00:00Z"});
        let log = |key: &KeyPair| {
            let raw = base64(key.subject_public_key_info());
            let public = json!({"rawBytes": raw, "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": always});
            json!([{"baseUrl": self.url, "hashAlgorithm": "SHA2_256", "publicKey": public, "logId": {"keyId": base64(id(key))}}])
        };
        let authority = |leaf: Option<&[u8]>, above: &Authority| {
            let chain = leaf.into_iter().chain([&**above.issuer.der(), above.root.der()]);
            let chain: Vec<_> = chain.map(|der| json!({"rawBytes": base64(der)})).collect();
            json!([{"uri": self.url, "subject": {}, "certChain": {"certificates": chain}, "validFor": always}])
        };
        let root = json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": log(&self.rekor_key), "ctlogs": log(&self.ct_key),
            "certificateAuthorities": authority(None, &self.fulcio),
            "timestampAuthorities": authority(Some(self.clock.certificate.der()), &self.clock.authority),
        });
        root.to_string()
    }

    /// A signing configuration with no log.
    pub(super) fn only_timestamps(&self) -> String {
        let (url, always) = (format!("{}/timestamp", self.url), json!({"start": "2020-01-01T00:00:00Z"}));
        let service = json!({"url": url, "majorApiVersion": 1, "validFor": always, "operator": "test"});
        let kind = "application/vnd.dev.sigstore.signingconfig.v0.2+json";
        json!({"mediaType": kind, "tsaUrls": [service], "tsaConfig": {"selector": "ANY"}}).to_string()
    }

    pub(super) fn tuf_root(&self) -> String {
        self.files.lock()["/1.root.json"].clone()
    }

    fn answer(&self, request: &Message) -> Result<Message> {
        let json = |status, body: Value| Message::new(status, "application/json", body.to_string());
        Ok(match request.line.as_str() {
            "POST /api/v1/signingCert" => {
                Message::new("201", "application/pem-certificate-chain", self.certify(request)?)
            }
            "POST /api/v1/log/entries" => {
                json("201", self.log(&canonical(request.json()?)?)?).with("location", "/entry").with("etag", "entry")
            }
            "POST /api/v1/log/entries/retrieve" => {
                let proposed: Vec<Value> = serde_json::from_value(request.json()?["entries"].take())?;
                let bodies = proposed.into_iter().map(canonical).collect::<Result<Vec<_>>>()?;
                json("200", bodies.iter().filter_map(|body| self.entries.lock().get(body).cloned()).collect())
            }
            "POST /timestamp" => {
                Message::new("200", "application/timestamp-reply", self.clock.answer(&request.body, false)?)
            }
            line => match line.strip_prefix("GET ").and_then(|path| self.files.lock().get(path).cloned()) {
                Some(file) => Message::new("200", "application/json", file),
                None => Message::new("404", "text/plain", ""),
            },
        })
    }

    /// A certificate of ten minutes for the address in the request's token, with its chain.
    fn certify(&self, request: &Message) -> Result<String> {
        let claims = request.header("authorization").split('.').nth(1).context("there is no token")?;
        let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims)?)?;
        let key = from_base64(text(&request.json()?, "/publicKey/content"))?;
        let key = SubjectPublicKeyInfo::from_pem(str::from_utf8(&key)?)?;
        let lag = self.fulcio_lag.load(Ordering::Relaxed);
        let mut params = for_code(-lag - 1, -lag + 10);
        params.distinguished_name = DistinguishedName::new();
        params.subject_alt_names = vec![SanType::Rfc822Name(text(&claims, "/email").try_into()?)];
        for (number, content) in [(1, ISSUER.into()), (5, "acme/app".into()), (8, der(12, ISSUER.as_bytes()))] {
            params
                .custom_extensions
                .push(CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, number], content));
        }

        let draft = params.signed_by(&key, &self.fulcio.issuer)?;
        let draft = x509_parser::parse_x509_certificate(draft.der())?.1.tbs_certificate.as_ref().to_vec();
        let time = (params.not_before.unix_timestamp() * 1000).to_be_bytes();
        let length = &draft.len().to_be_bytes()[5..];
        let signed = [&[0, 0][..], &time, &[0, 1], &id(self.fulcio.issuer.key()), length, &draft, &[0, 0]].concat();
        let counted = |bytes: Vec<u8>| [&bytes.len().to_be_bytes()[6..], &bytes].concat();
        let promise =
            [&[0][..], &id(&self.ct_key), &time, &[0, 0, 4, 3], &counted(self.ct_key.sign(&signed)?)].concat();
        let list = der(4, &counted(counted(promise)));
        params.custom_extensions.push(CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2], list));
        Ok(params.signed_by(&key, &self.fulcio.issuer)?.pem() + &self.fulcio.chain())
    }

    /// Each entry is the second leaf of a tree of two.
    fn log(&self, body: &str) -> Result<Value> {
        let time = Timestamp::now().as_second() - 60 * self.rekor_lag.load(Ordering::Relaxed);
        let (log, first, leaf) = (id(&self.rekor_key), sha256(b"first"), sha256(&[&[0], body.as_bytes()].concat()));
        let root = sha256(&[&[1][..], &first, &leaf].concat());
        let note = format!("rekor.test - 1\n2\n{}\n", base64(&root));
        let signature = base64([&log[..4], &self.rekor_key.sign(note.as_bytes())?].concat());
        let mut entry = json!({"body": base64(body), "integratedTime": time, "logID": hex::encode(log), "logIndex": 1});
        entry["verification"] = json!({
            "signedEntryTimestamp": base64(self.rekor_key.sign(entry.to_string().as_bytes())?),
            "inclusionProof": {
                "checkpoint": format!("{note}\n\u{2014} rekor.test {signature}\n"), "hashes": [hex::encode(first)],
                "logIndex": 1, "rootHash": hex::encode(root), "treeSize": 2,
            },
        });
        let entry = json!({hex::encode(leaf): entry});
        self.entries.lock().insert(body.into(), entry.clone());
        Ok(entry)
    }
}

/// An unsigned token, which this Fulcio believes.
pub(super) fn token(email: &str) -> String {
    let claims = json!({"iss": ISSUER, "sub": email, "email": email, "email_verified": true});
    [json!({"alg": "RS256"}), claims, json!("none")]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".")
}

/// What Rekor stores of a proposed entry: hashes in place of an envelope.
fn canonical(mut entry: Value) -> Result<String> {
    let hash = |content: &[u8]| json!({"algorithm": "sha256", "value": hex::encode(sha256(content))});
    let open = |pointer| {
        let envelope: Value = serde_json::from_str(text(&entry, pointer))?;
        let payload = from_base64(text(&envelope, "/payload"))?;
        anyhow::Ok((hash(text(&entry, pointer).as_bytes()), hash(&payload), envelope["signatures"][0]["sig"].clone()))
    };
    entry["spec"] = match text(&entry, "/kind") {
        "hashedrekord" => entry["spec"].clone(),
        "dsse" => {
            let (envelope, payload, signature) = open("/spec/proposedContent/envelope")?;
            let signature =
                json!({"signature": signature, "verifier": entry["spec"]["proposedContent"]["verifiers"][0]});
            json!({"envelopeHash": envelope, "payloadHash": payload, "signatures": [signature]})
        }
        "intoto" => {
            let (envelope, payload, _) = open("/spec/content/envelope")?;
            json!({"content": {"hash": envelope, "payloadHash": payload}, "publicKey": entry["spec"]["publicKey"]})
        }
        other => bail!("unknown kind {other}"),
    };
    Ok(entry.to_string())
}

/// One key has every role. Compact JSON with sorted keys is canonical here.
fn tuf_repository(trusted_root: &str) -> Result<HashMap<String, String>> {
    let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
    let public =
        json!({"keytype": "ed25519", "scheme": "ed25519", "keyval": {"public": hex::encode(key.public_key_raw())}});
    let id = hex::encode(sha256(public.to_string().as_bytes()));
    let roles = ["root", "targets", "snapshot", "timestamp"];
    let roles: HashMap<_, _> = roles.map(|role| (role, json!({"keyids": [id], "threshold": 1}))).into();
    let target =
        json!({"length": trusted_root.len(), "hashes": {"sha256": hex::encode(sha256(trusted_root.as_bytes()))}});
    let mut files = HashMap::from([("/targets/trusted_root.json".to_owned(), trusted_root.to_owned())]);
    for (name, mut signed) in [
        ("1.root", json!({"keys": {&id: public}, "roles": roles, "consistent_snapshot": false})),
        ("targets", json!({"targets": {"trusted_root.json": target}})),
        ("snapshot", json!({"meta": {"targets.json": {"version": 1}}})),
        ("timestamp", json!({"meta": {"snapshot.json": {"version": 1}}})),
    ] {
        (signed["_type"], signed["version"]) = (name.trim_start_matches("1.").into(), 1.into());
        (signed["spec_version"], signed["expires"]) = ("1.0.31".into(), "2100-01-01T00:00:00Z".into());
        let signature = json!({"keyid": id, "sig": hex::encode(key.sign(signed.to_string().as_bytes())?)});
        files.insert(format!("/{name}.json"), json!({"signed": signed, "signatures": [signature]}).to_string());
    }
    Ok(files)
}

fn id(key: &KeyPair) -> Vec<u8> {
    sha256(&key.subject_public_key_info())
}
