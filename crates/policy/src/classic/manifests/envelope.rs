//! What `kubectl sigstore sign` leaves in an object's annotations, or in the layers of an OCI artifact.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use ephor_formats::yaml;
use ephor_json::{Document, Json};
use flate2::read::GzDecoder;

/// What may be unpacked: before any signature is checked, of a message and of a certificate or bundle, and afterwards.
const LARGEST_MESSAGE: usize = 1 << 20;
const LARGEST_PROOF: usize = 64 << 10;
const LARGEST_SIGNED: usize = 8 << 20;
const MOST_SIGNATURES: usize = 8;
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Where a tar archive has its mark.
const TAR: (usize, &[u8]) = (257, b"ustar");

/// The signed bytes, and the signatures on them.
pub(super) struct Envelope {
    pub(super) message: Vec<u8>,
    pub(super) signatures: Vec<Signature>,
}

pub(super) struct Signature {
    /// As base64.
    pub(super) value: String,
    pub(super) certificate: Option<String>,
    pub(super) bundle: Option<String>,
}

impl Envelope {
    pub(super) fn of(annotations: Json<'_>, domain: &str) -> Result<Self, String> {
        let get = |name: &str| annotations.get(&format!("{domain}/{name}")).and_then(Json::as_str);
        let unpack = |name: &str, limit| {
            let unpacked = get(name).map(|text| gunzip(&from_base64(text)?, limit));
            unpacked.transpose().map_err(|cause| format!("the annotation {domain}/{name} is malformed: {cause}"))
        };
        let text = |name: &str| {
            unpack(name, LARGEST_PROOF).map(|bytes| bytes.map(|it| String::from_utf8_lossy(&it).into_owned()))
        };
        let missing = |name| format!("`{domain}/{name}` is not found in the annotations");
        let message = unpack("message", LARGEST_MESSAGE)?.ok_or_else(|| missing("message"))?;
        let mut signatures = Vec::new();
        for number in 0..MOST_SIGNATURES {
            let suffix = if number == 0 { String::new() } else { format!("_{number}") };
            let Some(value) = get(&format!("signature{suffix}")) else { break };
            // Cosign writes a certificate as base64, and a log entry inside a bundle of its own.
            let pem = |it: String| from_base64(&it).map_or(it, |bytes| String::from_utf8_lossy(&bytes).into_owned());
            let entry = |it: String| {
                let inner = Document::parse(&it).ok().and_then(|all| Some(all.root().get("rekorBundle")?.to_string()));
                inner.unwrap_or(it)
            };
            let (certificate, bundle) = (text(&format!("certificate{suffix}"))?, text(&format!("bundle{suffix}"))?);
            signatures.push(Signature {
                value: value.into(),
                certificate: certificate.map(pem),
                bundle: bundle.map(entry),
            });
        }
        if signatures.is_empty() {
            return Err(missing("signature"));
        }
        Ok(Envelope { message, signatures })
    }
}

/// The objects in YAML, or in a tar archive of YAML files. Either may be compressed.
pub(super) fn objects(bytes: &[u8]) -> Result<Vec<Document>, String> {
    let bytes = if bytes.starts_with(&GZIP) { gunzip(bytes, LARGEST_SIGNED)? } else { bytes.to_vec() };
    let read = |text: &[u8]| yaml::documents(&String::from_utf8_lossy(text)).map_err(|error| error.to_string());
    if !bytes.get(TAR.0..).is_some_and(|rest| rest.starts_with(TAR.1)) {
        return read(&bytes);
    }
    let (mut archive, mut objects) = (tar::Archive::new(bytes.as_slice()), Vec::new());
    for file in archive.entries().map_err(|error| error.to_string())? {
        let text = read_within(file.map_err(|error| error.to_string())?, LARGEST_SIGNED)?;
        // A signed folder may hold other files too.
        objects.extend(read(&text).unwrap_or_default());
    }
    Ok(objects)
}

pub(super) fn from_base64(text: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(text.trim()).map_err(|error| error.to_string())
}

fn gunzip(bytes: &[u8], limit: usize) -> Result<Vec<u8>, String> {
    read_within(GzDecoder::new(bytes), limit)
}

fn read_within(source: impl Read, limit: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > limit { Err(format!("it unpacks to more than the limit of {limit} bytes")) } else { Ok(bytes) }
}
