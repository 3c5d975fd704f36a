//! Reads policies, resources and the command line's own files. Every error says where in which file.

mod git;
mod locate;
mod manifest;
mod native;
pub(crate) mod payloads;
pub(crate) mod policies;
pub(crate) mod resources;
mod schema;
mod simple;
pub(crate) mod values;
mod walk;
mod written;

pub(crate) use git::Checkout;
pub(crate) use manifest::{Manifest, STDIN, Source, Syntax};
pub(crate) use walk::{Hidden, files_under, has_extension, manifest_files};
pub(crate) use written::{IN_CLUSTER, Position, Written};
