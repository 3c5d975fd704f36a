//! Rekor's entries: that a log has one, and that it is about this signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use ephor_lookup::image::Hash;
use jiff::Timestamp;
use serde_json::{Value, json};
use sigstore_types::bundle::InclusionProof;
use x509_cert::der::pem::{self, LineEnding};

use super::Log;
use crate::certificate::Certificate;
use crate::cosign::Signed;
use crate::key::{Key, hash};
use crate::web::{Request, Web};
use crate::{Result, clip, list_at, read_base64, read_json, text_at};

#[derive(Clone)]
pub(crate) struct Entry {
    log: Vec<u8>,
    index: u64,
    body: Vec<u8>,
    /// The signed entry timestamp, and the time that it covers.
    promise: Option<(Vec<u8>, i64)>,
    proof: Option<InclusionProof>,
}

/// Who must have made a logged signature.
pub(crate) struct Author<'a> {
    pub(crate) key: &'a Key,
    /// Set if the identity in it matters.
    pub(crate) certificate: Option<&'a Certificate>,
}

impl Entry {
    /// As Cosign puts it beside a signature.
    pub(crate) fn from_annotation(text: &str) -> Result<Self> {
        let bundle: Value = read_json("the log entry", text.as_bytes())?;
        Entry::promised(bundle.get("Payload").unwrap_or_default(), text_at(&bundle, "/SignedEntryTimestamp"))
    }

    /// As a Sigstore bundle has it.
    pub(crate) fn from_bundle(entry: &Value, needs_proof: bool) -> Result<Self> {
        let proof =
            entry.get("inclusionProof").map(|proof| read_json("the inclusion proof", proof.to_string().as_bytes()));
        if needs_proof && proof.is_none() {
            return Err("the bundle's log entry has no inclusion proof".into());
        }
        let promise = read_base64("the log's promise", text_at(entry, "/inclusionPromise/signedEntryTimestamp"))?;
        Ok(Entry {
            log: read_base64("the log's ID", text_at(entry, "/logId/keyId"))?,
            index: number(entry, "logIndex"),
            body: read_base64("the log entry", text_at(entry, "/canonicalizedBody"))?,
            promise: (!promise.is_empty()).then(|| (promise, number(entry, "integratedTime").cast_signed())),
            proof: proof.transpose()?,
        })
    }

    /// Asks a Rekor server for the entries of a signature that came without one. They are checked like any other.
    pub(crate) async fn search(web: &Web, url: &str, signed: &Signed, key: &Key) -> Result<Vec<Self>> {
        let (label, der) =
            signed.certificates.first().map_or(("PUBLIC KEY", &key.info[..]), |own| ("CERTIFICATE", &own.der));
        let author = pem::encode_string(label, LineEnding::LF, der).map_err(|error| error.to_string())?;
        let author = BASE64_STANDARD.encode(author);
        let hashed = |content: &[u8]| json!({"algorithm": "sha256", "value": hex::encode(hash(Hash::Sha256, content))});
        let proposed = |kind: &str, spec: Value| json!({"apiVersion": "0.0.1", "kind": kind, "spec": spec});
        let entries = match signed.envelope.as_deref().map(String::from_utf8_lossy) {
            Some(envelope) => vec![
                proposed("dsse", json!({"proposedContent": {"envelope": envelope, "verifiers": [author]}})),
                proposed(
                    "intoto",
                    json!({"content": {"envelope": envelope, "hash": hashed(envelope.as_bytes())}, "publicKey": author}),
                ),
            ],
            None => {
                let content = BASE64_STANDARD.encode(&signed.signature);
                let signature = json!({"content": content, "publicKey": {"content": author}});
                vec![proposed(
                    "hashedrekord",
                    json!({"data": {"hash": hashed(&signed.payload)}, "signature": signature}),
                )]
            }
        };
        let url = format!("{}/api/v1/log/entries/retrieve", url.trim_end_matches('/'));
        let request = Request::post(&url, "application/json", json!({"entries": entries}).to_string())?;
        let found: Value = web.fetch(request).await?.json()?;
        let found = list_at(&found, "").iter().filter_map(Value::as_object).flat_map(|by_id| by_id.values());
        found.map(|entry| Entry::promised(entry, text_at(entry, "/verification/signedEntryTimestamp"))).collect()
    }

    fn promised(entry: &Value, promise: &str) -> Result<Self> {
        Ok(Entry {
            log: hex::decode(text_at(entry, "/logID")).map_err(|_| "the log's ID is not hexadecimal")?,
            index: number(entry, "logIndex"),
            body: read_base64("the log entry", text_at(entry, "/body"))?,
            promise: Some((read_base64("the log's promise", promise)?, number(entry, "integratedTime").cast_signed())),
            proof: None,
        })
    }

    /// Returns when the log took the entry, if it signed that. A proof alone tells no time.
    pub(crate) fn verify(&self, signed: &Signed, author: &Author, logs: &[Log]) -> Result<Option<Timestamp>> {
        let time = self.promise.as_ref().map(|(_, time)| Timestamp::from_second(*time).unwrap_or(Timestamp::MAX));
        let log = logs.iter().find(|log| log.id == self.log && time.is_none_or(|time| log.period.holds(time)));
        let key = &log.ok_or("rekor log public key not found for payload")?.key;
        if self.promise.is_none() && self.proof.is_none() {
            return Err("the log entry has neither a promise nor a proof".into());
        }
        if let Some((promise, time)) = &self.promise {
            let (body, log, index) = (BASE64_STANDARD.encode(&self.body), hex::encode(&self.log), self.index);
            let canonical =
                format!(r#"{{"body":"{body}","integratedTime":{time},"logID":"{log}","logIndex":{index}}}"#);
            key.verify_usual(canonical.as_bytes(), promise).map_err(|_| "unable to verify SET")?;
        }
        if let Some(proof) = &self.proof {
            self.check_proof(proof, key)?;
        }
        check_body(&read_json("the log entry", &self.body)?, signed, author)?;
        Ok(time)
    }

    /// The tree's size and root come from the signed checkpoint, not from the proof's own copies.
    fn check_proof(&self, proof: &InclusionProof, key: &Key) -> Result<()> {
        let checkpoint = proof.checkpoint.checkpoint().ok_or("the inclusion proof has no checkpoint")?;
        let mut notes = checkpoint.signatures().iter().take(20);
        if !notes.any(|note| key.verify_usual(checkpoint.signed_data(), note.signature.as_bytes()).is_ok()) {
            return Err("the checkpoint is not signed by the log".into());
        }
        let (leaf, index) = (sigstore_merkle::hash_leaf(&self.body), proof.log_index.get());
        sigstore_merkle::verify_inclusion_proof(
            &leaf,
            index,
            checkpoint.tree_size(),
            &proof.hashes,
            checkpoint.root_hash(),
        )
        .map_err(|error| format!("the inclusion proof is invalid: {error}").into())
    }
}

/// Each kind of entry has the same three things in other places: a hash, a signature and its author.
fn check_body(body: &Value, signed: &Signed, author: &Author) -> Result<()> {
    let spec = body.get("spec").unwrap_or_default();
    let at = |pointer| spec.pointer(pointer).unwrap_or_default();
    let bytes = |value: &Value, pointer| read_base64("the log entry", text_at(value, pointer)).unwrap_or_default();
    let is_author = |value: &Value, pointer| author.is_in_pem(&String::from_utf8_lossy(&bytes(value, pointer)));
    let is_ours_v2 = |signature: &Value| {
        let key = Key::from_der(&bytes(signature, "/verifier/publicKey/rawBytes")).ok();
        let certificate = Certificate::from_der(bytes(signature, "/verifier/x509Certificate/rawBytes")).ok();
        bytes(signature, "/content") == signed.signature && author.is(key, certificate.as_ref())
    };
    let is_ours = |entry: &Value, signature, by| bytes(entry, signature) == signed.signature && is_author(entry, by);
    let matches = match (text_at(body, "/kind"), text_at(body, "/apiVersion")) {
        ("hashedrekord" | "rekord", "0.0.1") => {
            is_hash_of(at("/data/hash"), &signed.message())
                && is_ours(at("/signature"), "/content", "/publicKey/content")
        }
        ("hashedrekord", "0.0.2") => {
            is_hash_of(at("/hashedRekordV002/data"), &signed.message()) && is_ours_v2(at("/hashedRekordV002/signature"))
        }
        ("dsse", "0.0.1") => {
            is_hash_of(at("/payloadHash"), &signed.payload)
                && list_at(spec, "/signatures").iter().any(|entry| is_ours(entry, "/signature", "/verifier"))
        }
        ("dsse", "0.0.2") => {
            is_hash_of(at("/dsseV002/payloadHash"), &signed.payload)
                && list_at(spec, "/dsseV002/signatures").iter().any(is_ours_v2)
        }
        ("intoto", "0.0.1") => {
            signed.envelope.as_ref().is_some_and(|envelope| is_hash_of(at("/content/hash"), envelope))
                && is_author(spec, "/publicKey")
        }
        ("intoto", "0.0.2") => {
            // This kind encodes a signature twice.
            let twice = BASE64_STANDARD.encode(&signed.signature).into_bytes();
            let is_ours = |entry: &Value| bytes(entry, "/sig") == twice && is_author(entry, "/publicKey");
            is_hash_of(at("/content/payloadHash"), &signed.payload)
                && list_at(spec, "/content/envelope/signatures").iter().any(is_ours)
        }
        (kind, version) => return Err(clip(&format!("log entries of kind {kind} {version} are not supported")).into()),
    };
    if matches { Ok(()) } else { Err("the log entry is for another signature".into()) }
}

fn is_hash_of(logged: &Value, content: &[u8]) -> bool {
    let found = match text_at(logged, "/algorithm") {
        "sha256" | "SHA2_256" => hash(Hash::Sha256, content),
        "sha384" | "SHA2_384" => hash(Hash::Sha384, content),
        "sha512" | "SHA2_512" => hash(Hash::Sha512, content),
        _ => return false,
    };
    text_at(logged, "/value") == hex::encode(&found) || text_at(logged, "/digest") == BASE64_STANDARD.encode(&found)
}

impl Author<'_> {
    fn is_in_pem(&self, pem: &str) -> bool {
        self.is(Key::from_pem(pem).ok(), Certificate::all_in(pem).unwrap_or_default().first())
    }

    fn is(&self, key: Option<Key>, certificate: Option<&Certificate>) -> bool {
        match self.certificate {
            Some(wanted) => certificate.is_some_and(|found| found.der == wanted.der),
            None => key.or_else(|| certificate?.key().ok()).as_ref() == Some(self.key),
        }
    }
}

/// Protocol Buffers write a long number as a string, and leave out zero.
fn number(object: &Value, name: &str) -> u64 {
    object.get(name).and_then(|value| value.as_u64().or_else(|| value.as_str()?.parse().ok())).unwrap_or(0)
}
