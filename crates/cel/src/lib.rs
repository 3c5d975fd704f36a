//! CEL with the Kubernetes and Kyverno libraries.
//!
//! An [`Env`] parses an expression, checks its types and compiles it to a [`Program`], once. An [`Evaluation`] runs
//! programs on one resource. It borrows the resource's JSON, builds values in the caller's arena, and reads the outside
//! world, the clock and randomness only from its `Answers`. The `limits` module bounds all of this work.
//!
//! ```
//! use ephor_cel::{Dialect, Env, Evaluation, Expect, Inputs};
//! use ephor_json::{Arena, Json};
//! use ephor_lookup::Answers;
//!
//! let mut env = Env::new(Dialect::Validating);
//! env.add_variable("replicas", "object.spec.?replicas.orValue(1)")?;
//! let program = env.compile("variables.replicas <= 5", Expect::Bool)?;
//! let variables = env.into_variables();
//!
//! let (arena, answers) = (Arena::new(), Answers::new(jiff::Timestamp::UNIX_EPOCH, 0));
//! let inputs = Inputs { object: Json::parse(&arena, r#"{"spec": {"replicas": 7}}"#)?, ..Inputs::default() };
//! assert_eq!(Evaluation::new(&arena, &answers, &variables, inputs).bool(&program), Ok(false));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod check;
mod dialect;
mod env;
mod error;
mod eval;
mod footprint;
mod library;
mod limits;
mod program;
mod syntax;
mod types;
mod value;

pub use dialect::Dialect;
pub use env::{Env, Expect};
pub use error::{CompileError, EvalError, Stop};
pub use eval::{Evaluation, Inputs};
pub use library::{ImageName, Images};
pub use program::{Program, Reads, Variables};

#[cfg(test)]
mod tests;
