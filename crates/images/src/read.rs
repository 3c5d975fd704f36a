//! Reads what a stranger has sent.

use base64::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

const MOST_VALUES: usize = 1_000_000;
/// An object takes as much memory as this many other values.
const OBJECT_WEIGHT: usize = 16;

/// For a stranger's JSON, which could take a hundred times its size in memory.
pub(crate) fn read_json<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    let weight = |byte: &u8| match byte {
        b'{' => OBJECT_WEIGHT,
        b'[' | b',' => 1,
        _ => 0,
    };
    if bytes.iter().map(weight).sum::<usize>() > MOST_VALUES {
        return Err(format!("{what} exceeds the limit of {MOST_VALUES} JSON values").into());
    }
    read_signed_json(what, bytes)
}

pub(crate) fn read_signed_json<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| format!("{what} is malformed: {}", clip(&error.to_string())).into())
}

pub(crate) fn read_base64(what: &str, text: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(text).map_err(|error| format!("{what} is not base64: {error}").into())
}

/// The string at a JSON pointer, or an empty one.
pub(crate) fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The list at a JSON pointer, or an empty one.
pub(crate) fn list_at<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// As much of a stranger's text as a message should quote.
pub(crate) fn clip(text: &str) -> String {
    text.chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
