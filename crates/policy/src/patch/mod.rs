//! Changes to JSON values. Each copies only the path that it changes, and shares the rest with its input.

pub(crate) mod apply_configuration;
pub(crate) mod budget;
mod diff;
pub(crate) mod json_patch;
mod merge;
mod merge_keys;
pub(crate) mod strategic;
pub(crate) mod text;

pub use diff::diff;
pub(crate) use diff::same;
pub(crate) use json_patch::PatchError;

#[cfg(test)]
mod tests;
