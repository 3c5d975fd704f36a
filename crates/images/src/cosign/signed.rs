//! One signature with its evidence, read from any of Cosign's layouts. Nothing in it has been checked.

use std::borrow::Cow;

use bytes::Bytes;
use ephor_lookup::image::BlobSignature;
use serde_json::Value;

use crate::certificate::Certificate;
use crate::sigstore::read_certificates;
use crate::sigstore::tlog::Entry;
use crate::{Layer, Result, clip, list_at, read_base64, read_json, text_at};

/// Of each: signatures in an envelope, certificates, log entries and timestamps.
const MOST: usize = 10;

#[derive(Clone, Default)]
pub(crate) struct Signed {
    pub(crate) payload: Bytes,
    /// Set if the payload came in a DSSE envelope.
    pub(crate) payload_type: Option<String>,
    /// That envelope's text, which the `.att` layout logs and timestamps.
    pub(crate) envelope: Option<Bytes>,
    /// The payload is the image's manifest, which the caller supplies.
    pub(super) is_detached: bool,
    /// A bundle holds all its evidence, so no log is asked for more.
    pub(super) is_bundle: bool,
    pub(crate) signature: Vec<u8>,
    /// The signer's own first.
    pub(crate) certificates: Vec<Certificate>,
    pub(super) entries: Vec<Entry>,
    pub(super) timestamps: Vec<Vec<u8>>,
}

impl Signed {
    /// A layer under a `.sig` or `.att` tag.
    pub(super) fn from_layer(layer: &Layer, is_envelope: bool) -> Result<Vec<Self>> {
        let annotation = |name: &str| layer.annotations.get(name).map(String::as_str).filter(|text| !text.is_empty());
        let evidence = |name: &str| annotation(&format!("dev.sigstore.cosign/{name}"));
        let mut signed = Signed::with_evidence(evidence("certificate"), evidence("bundle"))?;
        if let Some(chain) = evidence("chain").filter(|_| !signed.certificates.is_empty()) {
            signed.certificates.extend(Certificate::all_in(chain)?);
        }
        if let Some(stamp) = evidence("rfc3161timestamp") {
            let stamp: Value = read_json("the timestamp", stamp.as_bytes())?;
            signed.timestamps.push(read_base64("the timestamp", text_at(&stamp, "/SignedRFC3161Timestamp"))?);
        }
        if is_envelope {
            signed.envelope = Some(layer.data.clone());
            return signed.open(&read_json("the attestation", &layer.data)?);
        }
        let signature = annotation("dev.cosignproject.cosign/signature").ok_or("a signature layer has no signature")?;
        Ok(vec![Signed { payload: layer.data.clone(), signature: read_base64("the signature", signature)?, ..signed }])
    }

    pub(super) fn from_bundle(text: &[u8]) -> Result<Vec<Self>> {
        let bundle: Value = read_json("the bundle", text)?;
        let version = text_at(&bundle, "/mediaType").strip_prefix(super::BUNDLE);
        let needs_proof = match version.unwrap_or_default() {
            "+json;version=0.1" => false,
            "+json;version=0.2" | "+json;version=0.3" | ".v0.3+json" => true,
            _ => {
                return Err(
                    format!("bundles of type {:?} are not supported", clip(text_at(&bundle, "/mediaType"))).into()
                );
            }
        };
        let material = bundle.get("verificationMaterial").unwrap_or_default();
        let chain = few(material, "/x509CertificateChain/certificates")?;
        let entries = few(material, "/tlogEntries")?.iter().map(|entry| Entry::from_bundle(entry, needs_proof));
        let stamps = few(material, "/timestampVerificationData/rfc3161Timestamps")?.iter();
        let stamps = stamps.map(|stamp| read_base64("the timestamp", text_at(stamp, "/signedTimestamp")));
        let signed = Signed {
            certificates: read_certificates(material.get("certificate").map_or(chain, std::slice::from_ref))?,
            entries: entries.collect::<Result<_>>()?,
            timestamps: stamps.collect::<Result<_>>()?,
            is_bundle: true,
            ..Signed::default()
        };
        if let Some(envelope) = bundle.get("dsseEnvelope") {
            let is_single = list_at(envelope, "/signatures").len() == 1;
            return if is_single { signed.open(envelope) } else { Err("a bundle must have one signature".into()) };
        }
        let signature = read_base64("the signature", text_at(&bundle, "/messageSignature/signature"))?;
        Ok(vec![Signed { signature, is_detached: true, ..signed }])
    }

    pub(super) fn from_blob(blob: &BlobSignature) -> Result<Self> {
        Ok(Signed {
            payload: blob.blob.clone().into(),
            signature: read_base64("the signature", blob.signature.trim())?,
            ..Signed::with_evidence(blob.certificate.as_deref(), blob.bundle.as_deref())?
        })
    }

    /// The bytes that the key signed.
    pub(crate) fn message(&self) -> Cow<'_, [u8]> {
        let Some(kind) = &self.payload_type else { return Cow::Borrowed(&self.payload) };
        let head = format!("DSSEv1 {} {kind} {} ", kind.len(), self.payload.len());
        Cow::Owned([head.as_bytes(), &self.payload].concat())
    }

    fn with_evidence(certificate: Option<&str>, entry: Option<&str>) -> Result<Self> {
        Ok(Signed {
            certificates: certificate.map(Certificate::all_in).transpose()?.unwrap_or_default(),
            entries: entry.map(Entry::from_annotation).transpose()?.into_iter().collect(),
            ..Signed::default()
        })
    }

    /// A copy for each signature in a DSSE envelope.
    fn open(mut self, envelope: &Value) -> Result<Vec<Self>> {
        self.payload = read_base64("the envelope's payload", text_at(envelope, "/payload"))?.into();
        self.payload_type = Some(text_at(envelope, "/payloadType").into());
        let with =
            |entry| Ok(Signed { signature: read_base64("the signature", text_at(entry, "/sig"))?, ..self.clone() });
        match few(envelope, "/signatures")? {
            [] => Err("the envelope has no signature".into()),
            signatures => signatures.iter().map(with).collect(),
        }
    }
}

fn few<'a>(value: &'a Value, pointer: &str) -> Result<&'a [Value]> {
    let list = Some(list_at(value, pointer)).filter(|list| list.len() <= MOST);
    list.ok_or_else(|| format!("the list at {pointer} exceeds the limit of {MOST}").into())
}
