//! Changes to JSON values. Each copies only the path that it changes, and shares the rest with its input.

pub(crate) mod budget;
mod diff;
#[allow(dead_code)]
pub(crate) mod json_patch;

pub use diff::diff;

#[cfg(test)]
mod tests;
