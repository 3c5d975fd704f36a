//! JMESPath queries and `{{ }}` templates as CEL.

mod context;
mod functions;
mod jmespath;
mod request;
mod scope;
mod template;
mod value;

pub(crate) use self::functions::NUMBER;
pub(crate) use self::scope::{Draft, Scope};
pub(crate) use self::template::{Marked, document};
pub(crate) use self::value::{Parts, Value};
