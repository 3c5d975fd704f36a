//! The custom resource types: their fields, defaults and schemas, and no logic.
//!
//! - A type reads every served version of its kind. Where an older version has fewer fields,
//!   `cargo xtask crds` narrows the schema.
//! - An absent field is `None`, an empty string, list or map, or `Value::Null`. An explicit `null`
//!   reads as absent, and what is absent is not written.
//! - A schema's defaults also apply when deserializing, because files have met no API server.
//! - Doc comments become the descriptions that `kubectl explain` prints.

#[macro_use]
mod define;

pub mod cel;
pub mod classic;
pub mod report;
#[cfg(test)]
mod tests;
