//! Text formats of Go and Kubernetes that several crates need.
//!
//! Everything here is pure: it reads no clock, never panics, and does bounded work on any input. Error texts are Go's
//! wherever they can reach a policy's result.

pub mod account;
pub mod api;
pub mod duration;
pub mod glob;
pub mod go;
pub mod image;
pub mod names;
pub mod pointer;
pub mod quantity;
pub mod re2;
pub mod text;
pub mod time;
pub mod workload;
pub mod x509;
pub mod yaml;

pub use glob::Glob;
pub use quantity::Quantity;
pub use time::Time;

#[cfg(test)]
mod tests;
