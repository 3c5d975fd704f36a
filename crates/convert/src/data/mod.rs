//! What is known of the objects that a policy reads, and samples of them.

mod catalog;
mod field;
mod sample;
mod schema;
mod survey;

pub use self::catalog::{Catalog, KnownKind};
pub(crate) use self::field::Field;
pub use self::sample::{Case, Sampler};
pub(crate) use self::schema::Kind;
pub(crate) use self::survey::{Subject, Survey};
