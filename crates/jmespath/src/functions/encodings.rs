//! Functions that encode, decode and hash.

use base64::engine::{GeneralPurpose, general_purpose};
use base64::{DecodeError, Engine, alphabet};
use ephor_formats::{x509, yaml};
use ephor_json::Json;
use sha2::Digest;

use super::{Call, Function, STRING, function};
use crate::error::Stop;
use crate::interpreter::Outcome;

/// Go ignores stray bits in the last character.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, general_purpose::PAD.with_decode_allow_trailing_bits(true));
const STEPS_PER_YAML_BYTE: usize = 8;

pub(super) const FUNCTIONS: &[Function] = &[
    function("base64_encode", &[STRING], "string", "Encodes as base64", |call| {
        call.text(BASE64.encode(call.string(0)))
    }),
    function("base64_decode", &[STRING], "string", "Decodes padded base64", base64_decode),
    function("md5", &[STRING], "string", "Gives the MD5 hash in hexadecimal", hash::<md5::Md5>),
    function("sha1", &[STRING], "string", "Gives the SHA-1 hash in hexadecimal", hash::<sha1::Sha1>),
    function("sha256", &[STRING], "string", "Gives the SHA-256 hash in hexadecimal", hash::<sha2::Sha256>),
    function("parse_json", &[STRING], "any", "Reads a JSON text", |call| {
        decoded(call, str::len, |text| Json::parse(call.env.arena, text).map_err(|error| call.fail(error)))
    }),
    function("parse_yaml", &[STRING], "any", "Reads the first document of a YAML 1.1 text", |call| {
        decoded(
            call,
            |text| yaml::cost(text) * STEPS_PER_YAML_BYTE,
            |text| Ok(yaml::first_document(text).map_err(|error| call.fail(error))?.root().copy_into(call.env.arena)),
        )
    }),
    function("x509_decode", &[STRING], "object", "Reads an RSA certificate or certificate request from PEM", |call| {
        decoded(call, str::len, |text| x509::decode(call.env.arena, text).map(Json::Object).map_err(Stop::invalid))
    }),
];

fn hash<'a, D: Digest>(call: &Call<'_, 'a>) -> Outcome<'a> {
    call.text(hex::encode(D::digest(call.string(0))))
}

/// Bytes that are not UTF-8 become U+FFFD, as they do when Kyverno writes the result as JSON.
fn base64_decode<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.string(0).replace(['\r', '\n'], "");
    let bytes = BASE64.decode(&text).map_err(|error| {
        let foreign = text.find(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
        let offset = foreign.unwrap_or(match error {
            DecodeError::InvalidByte(offset, _) => offset,
            _ => text.len() - text.len() % 4,
        });
        Stop::invalid(format_args!("illegal base64 data at input byte {offset}"))
    })?;
    call.text(String::from_utf8_lossy(&bytes))
}

/// Pays for the text before it is decoded, and for the memory that this took afterwards.
fn decoded<'a>(
    call: &Call<'_, 'a>,
    steps: fn(&str) -> usize,
    decode: impl FnOnce(&'a str) -> Outcome<'a>,
) -> Outcome<'a> {
    call.env.step(steps(call.string(0)))?;
    call.env.allocating(|| decode(call.string(0)))?
}
