//! The one JSON value that every part of the engine borrows.
//!
//! A [`Json`] is a `Copy` view into an [`Arena`] and the text it was parsed from. Objects keep their keys sorted and
//! unique, so equal values look alike and print alike, and a change shares everything that it does not touch.
//!
//! ```
//! use ephor_json::{Arena, Json};
//!
//! let arena = Arena::new();
//! let pod = Json::parse(&arena, r#"{"metadata": {"name": "web"}}"#)?;
//! assert_eq!(pod.at(&["metadata", "name"]), Some(Json::Str("web")));
//! # Ok::<(), serde_json::Error>(())
//! ```

mod deferred;
mod document;
mod footprint;
mod object;
mod parse;
mod read;
mod value;
mod write;

pub use bumpalo::Bump as Arena;
pub use deferred::Deferred;
pub use document::Document;
pub use footprint::Footprint;
pub use object::Object;
pub use read::MAX_DEPTH;
pub use value::Json;

#[cfg(test)]
mod tests;
