//! Writes values out, to serde and as text.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use crate::Json;

/// Every whole double below this magnitude is an `i64`.
const WHOLE_LIMIT: f64 = i64::MAX as f64;

impl Json<'_> {
    /// Converts to a typed value. This goes through text, so keep it off hot paths.
    pub fn to_typed<T: DeserializeOwned>(self) -> Result<T, serde_json::Error> {
        serde_json::from_slice(&serde_json::to_vec(&self)?)
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Json::Null => out.serialize_unit(),
            Json::Bool(value) => out.serialize_bool(value),
            Json::Int(value) => out.serialize_i64(value),
            // The API server refuses `2.0` in an integer field, and Go never writes it.
            Json::Float(value) if value.fract() == 0.0 && value.abs() < WHOLE_LIMIT => out.serialize_i64(value as i64),
            Json::Float(value) => out.serialize_f64(value),
            Json::Str(text) => out.serialize_str(text),
            Json::Array(items) => out.collect_seq(items),
            Json::Object(object) => out.collect_map(object.iter()),
        }
    }
}

/// Compact JSON with sorted keys.
impl fmt::Display for Json<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
