//! The `policies.kyverno.io` group: policies written in CEL, and their exceptions.

mod exception;
mod parts;
mod status;
mod validating;

pub use exception::*;
pub use parts::*;
pub use status::*;
pub use validating::*;
