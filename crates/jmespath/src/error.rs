//! Why a query or template has no value. The texts are Kyverno's, since they end up in results.

use ephor_lookup::Lookup;

use crate::env::{MAX_BYTES, MAX_NESTING, MAX_STEPS};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// No failure: fetch this and run again. It is never absorbed or wrapped.
    #[error("a lookup has not been answered")]
    Needed(Box<Lookup>),
    /// A [`Scope`](crate::Scope) could not load a name. Nothing in a query absorbs it.
    #[error("{0}")]
    Load(String),
    /// Nothing in a query absorbs it, and it is never wrapped.
    #[error(transparent)]
    Limit(#[from] Limit),
    #[error("Unknown key \"{0}\" in path")]
    MissingKey(String),
    /// A function, key or reference was given something that it cannot use.
    #[error("{0}")]
    Invalid(String),
    /// A query does not parse, as written or with the values of its nested tokens.
    #[error("incorrect query {query}: {cause}")]
    Syntax { query: String, cause: Box<SyntaxError> },
    /// The whole of a query is one hole, whose value is no string. For a context entry, Kyverno goes on with
    /// ` <entry name> <query as written>: <nil>`.
    #[error("jmespath value must be a string")]
    NotAString,
    /// A `{{ }}` token failed. `path` is its place in the template's document.
    #[error("failed to resolve {query} at path {path}: {}", .cause.in_context())]
    Token { query: String, path: String, cause: Box<Error> },
}

impl Error {
    /// The text that Kyverno gives when the query ran on a rule's context rather than on a value.
    pub fn in_context(&self) -> String {
        match self {
            Error::MissingKey(_) | Error::Invalid(_) => format!("JMESPath query failed: {self}"),
            Error::Syntax { query, .. } if query.is_empty() => "invalid query (nil)".into(),
            _ => self.to_string(),
        }
    }

    /// Whether a default value may stand in for the result. It may not for a lookup, a load or a limit.
    pub fn is_recoverable(&self) -> bool {
        matches!(self, Error::MissingKey(_) | Error::Invalid(_) | Error::Syntax { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("JMESPath evaluation exceeds the limit of {MAX_STEPS} steps")]
    Steps,
    #[error("JMESPath evaluation exceeds the limit of {MAX_BYTES} produced bytes")]
    Bytes,
    #[error("JMESPath queries and the variables that they load exceed the limit of {MAX_NESTING} levels")]
    Nesting,
    #[error("a JMESPath result exceeds the limit of {} levels", ephor_json::MAX_DEPTH)]
    Depth,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("SyntaxError: {message}")]
pub struct SyntaxError {
    pub message: String,
    /// In bytes from the start of the query.
    pub offset: usize,
}

impl SyntaxError {
    pub(crate) fn new(message: impl Into<String>, offset: usize) -> Self {
        SyntaxError { message: message.into(), offset }
    }
}

/// [`Error`] inside the interpreter, where a missing key is routine and must not allocate.
pub(crate) enum Stop<'a> {
    Missing(&'a str),
    Failed(Box<Error>),
}

impl Stop<'_> {
    pub(crate) fn invalid(message: impl ToString) -> Self {
        Error::Invalid(message.to_string()).into()
    }
}

impl From<Error> for Stop<'_> {
    fn from(error: Error) -> Self {
        Stop::Failed(Box::new(error))
    }
}

impl From<Limit> for Stop<'_> {
    #[cold]
    fn from(limit: Limit) -> Self {
        Error::Limit(limit).into()
    }
}

impl From<Stop<'_>> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Missing(key) => Error::MissingKey(key.into()),
            Stop::Failed(error) => *error,
        }
    }
}
