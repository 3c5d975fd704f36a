//! Base64, JSON, YAML, gzip, certificates and hashes.

use std::io::Read;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{DecodeError, Engine};
use ephor_formats::{go, x509, yaml};
use ephor_json::{Arena, Document, Json};
use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Function, function};
use crate::eval::{Fallible, Machine, Outcome};
use crate::limits;
use crate::value::Numbers;
use crate::value::Value::{self, Bytes, Str};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// A parser's working memory, in bytes for each byte of text. It is paid for before the parser starts.
const PARSING_BYTES: usize = 8;

/// What setting up a parser or a compressor costs.
const SETUP_STEPS: usize = 200;

pub(super) const FUNCTIONS: &[Function] = &[
    function!("base64.encode(bytes) string", |m, [Bytes(bytes)]| m.string(BASE64.encode(bytes))),
    function!("base64.decode(string) bytes", |m, [Str(text)]| m.bytes(&decode_base64(text).map_err(|e| m.fault(e))?)),
    function!("json.encode(dyn) string", |m, [value]| m.string(go::json(m.to_json(value, Numbers::Portable)?))),
    function!("json.Json:marshal(dyn) string", |m, [_, value]| m.string(go::json(m.to_json(value, Numbers::Exact)?))),
    function!("json.Json:unmarshal(dyn) dyn", |m, [_, Str(text)]| {
        m.parse_json(text)?.map(Value::from).map_err(|error| m.fault(go_words(&error, text)))
    }),
    function!("yaml.Yaml:parse(string) dyn", |m, [_, Str(text)]| {
        m.step(SETUP_STEPS + yaml::cost(text))?;
        m.reserve(text.len() * PARSING_BYTES)?;
        let document = yaml::first_document_within(text, limits::YAML_DEPTH)
            .map_err(|error| m.fault(format_args!("error converting YAML to JSON: yaml: {error}")))?;
        m.decoded(document.root()).map(Value::from)
    }),
    function!("x509.decode(dyn) dyn", |m, [Str(pem)]| {
        m.step(SETUP_STEPS + pem.len())?;
        let scratch = Arena::new();
        m.decoded(Json::Object(x509::decode(&scratch, pem).map_err(|error| m.fault(error))?)).map(Value::from)
    }),
    function!("gzip.compress(dyn) bytes", |m, [Str(text)]| {
        m.step(10 * SETUP_STEPS + text.len())?;
        m.bytes(&read_all(m, GzEncoder::new(text.as_bytes(), Compression::default()))?)
    }),
    function!("gzip.decompress(bytes) string", |m, [Bytes(bytes)]| {
        m.step(SETUP_STEPS + bytes.len() / 4)?;
        m.string(String::from_utf8_lossy(&read_all(m, MultiGzDecoder::new(bytes))?))
    }),
    function!("md5|hash.md5(string) string", |m, [Str(text)]| hash::<Md5>(m, text)),
    function!("sha1|hash.sha1(string) string", |m, [Str(text)]| hash::<Sha1>(m, text)),
    function!("sha256|hash.sha256(string) string", |m, [Str(text)]| hash::<Sha256>(m, text)),
];

/// As in Go, line breaks are skipped.
pub(super) fn decode_base64(text: &str) -> Result<Vec<u8>, String> {
    BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|error| {
        let at = match error {
            DecodeError::InvalidByte(at, _) | DecodeError::InvalidLastSymbol(at, _) => at,
            DecodeError::InvalidLength(_) | DecodeError::InvalidPadding => text.len().saturating_sub(1),
        };
        let stray = text.find(|c: char| !c.is_ascii_alphanumeric() && !"+/\r\n".contains(c));
        format!("illegal base64 data at input byte {}", stray.unwrap_or(at))
    })
}

fn hash<'a, D: Digest>(machine: &Machine<'a>, text: &str) -> Outcome<'a> {
    machine.step(text.len() / 8)?;
    machine.string(hex::encode(D::digest(text)))
}

/// Stops at the first byte that there is no room for.
fn read_all<'a>(machine: &Machine<'a>, source: impl Read) -> Fallible<'a, Vec<u8>> {
    let mut bytes = Vec::new();
    let result = source.take(machine.room() as u64 / 2 + 1).read_to_end(&mut bytes);
    machine.reserve(bytes.len())?;
    result.map(|_| bytes).map_err(|error| machine.fault(format_args!("gzip: {error}")))
}

/// The two commonest errors in Go's words, and the others in the parser's own.
fn go_words(error: &serde_json::Error, text: &str) -> String {
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    match line.get(error.column().saturating_sub(1)..).and_then(|rest| rest.chars().next()) {
        _ if error.is_eof() => "unexpected end of JSON input".into(),
        Some(found) if error.to_string().starts_with("expected value") => {
            format!("invalid character {found:?} looking for beginning of value")
        }
        _ => format!("invalid JSON: {error}"),
    }
}

impl<'a> Machine<'a> {
    pub(super) fn parse_json(&self, text: &str) -> Fallible<'a, Result<Json<'a>, serde_json::Error>> {
        self.reserve(text.len() * PARSING_BYTES)?;
        match Document::parse(text) {
            Ok(document) => self.decoded(document.root()).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    /// A copy in which every number is a double, as Go decodes JSON. Policies rely on that in their arithmetic.
    pub(super) fn decoded(&self, json: Json) -> Fallible<'a, Json<'a>> {
        self.step(1)?;
        Ok(match json {
            Json::Null => Json::Null,
            Json::Bool(value) => Json::Bool(value),
            Json::Int(value) => Json::Float(value as f64),
            Json::Float(value) => Json::Float(value),
            Json::Str(text) => Json::Str(self.print(text)?),
            Json::Array(items) => {
                let mut copy = self.vector(items.len())?;
                for item in items {
                    copy.push(self.decoded(*item)?);
                }
                Json::Array(copy.into_bump_slice())
            }
            Json::Object(object) => {
                let mut copy = self.vector(object.len())?;
                for (key, value) in object.iter() {
                    copy.push((self.print(key)?, self.decoded(value)?));
                }
                Json::object(self.arena, copy.iter().copied())
            }
        })
    }
}
