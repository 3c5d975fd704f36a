//! JMESPath in Kyverno's dialect, and `{{ }}` templates.
//!
//! A [`Query`] or [`Template`] is compiled once and then runs on borrowed JSON in an [`Env`], which holds the arena,
//! the answers from outside, and the budget. Only the policy's own text is ever read as syntax: a value is never
//! scanned for tokens, and one that a nested token puts into a query stays a value.
//!
//! ```
//! use ephor_jmespath::{Env, Query, Template};
//! use ephor_json::{Arena, Json};
//! use ephor_lookup::Answers;
//!
//! let query = Query::parse("request.object.spec.containers[].name")?;
//! let message = Template::text("{{ request.object.metadata.name || 'a Pod' }} needs a label");
//!
//! let (arena, answers) = (Arena::new(), Answers::new(jiff::Timestamp::UNIX_EPOCH, 0));
//! let env = Env::new(&arena, &answers);
//! let context = Json::parse(&arena, r#"{"request": {"object": {"spec": {"containers": [{"name": "web"}]}}}}"#)?;
//! assert_eq!(query.evaluate(&env, &context)?, Json::Array(&[Json::Str("web")]));
//! assert_eq!(message.render(&env, &context)?, Json::Str("a Pod needs a label"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod ast;
mod env;
mod error;
mod functions;
pub mod image;
mod interpreter;
mod lexer;
mod parser;
mod query;
mod reads;
mod template;
mod value;

pub use env::{Env, Scope};
pub use error::{Error, Limit, SyntaxError};
pub use functions::{Function, functions};
pub use query::Query;
pub use template::Template;
pub use value::equal;

#[cfg(test)]
mod tests;
