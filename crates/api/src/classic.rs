//! The `kyverno.io` group: policies written with patterns and JMESPath, and the kinds around them.

mod cleanup;
mod condition;
mod context;
mod exception;
mod generate;
mod global_context;
pub mod image;
mod matching;
mod mutate;
mod policy;
pub mod update_request;
mod validate;

pub use cleanup::*;
pub use condition::*;
pub use context::*;
pub use exception::*;
pub use generate::*;
pub use global_context::*;
pub use matching::*;
pub use mutate::*;
pub use policy::*;
pub use validate::*;
