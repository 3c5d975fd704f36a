//! The `policies.kyverno.io` group: policies written in CEL, and their exceptions.

mod deleting;
mod exception;
mod generating;
pub mod image;
mod mutating;
mod parts;
mod status;
mod validating;

pub use deleting::*;
pub use exception::*;
pub use generating::*;
pub use mutating::*;
pub use parts::*;
pub use status::*;
pub use validating::*;
