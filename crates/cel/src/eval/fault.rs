//! Errors in flight. Policies raise and absorb them routinely, so one is a pointer, and is put in words last.

use std::fmt;

use ephor_formats::go;

use crate::limits;
use crate::value::Value;

pub(crate) type Fallible<'a, T> = Result<T, Fault<'a>>;
pub(crate) type Outcome<'a> = Fallible<'a, Value<'a>>;

#[derive(Clone, Copy)]
pub(crate) struct Fault<'a>(pub(super) &'a Cause<'a>);

#[derive(Clone, Copy)]
pub(super) enum Cause<'a> {
    Text(&'a str),
    NoSuchKey(Value<'a>),
    OutOfBounds(i64),
    /// The arguments are not this implementation's. Another overload may take them.
    Mismatch,
    /// The machine holds a lookup that has no answer yet.
    Needed,
    Steps,
    Bytes,
    Depth,
}

impl<'a> Fault<'a> {
    pub(crate) const MISMATCH: Self = Fault(&Cause::Mismatch);
    pub(crate) const NO_OVERLOAD: Self = Fault(&Cause::Text("no such overload"));
    pub(crate) const OVERFLOW: Self = Fault(&Cause::Text("integer overflow"));
    pub(crate) const BYTES: Self = Fault(&Cause::Bytes);

    /// Whether it ends the evaluation, so that nothing may absorb or remember it.
    #[inline]
    pub(crate) fn is_fatal(self) -> bool {
        matches!(self.0, Cause::Needed | Cause::Steps | Cause::Bytes | Cause::Depth)
    }

    #[inline]
    pub(crate) fn is_mismatch(self) -> bool {
        matches!(self.0, Cause::Mismatch)
    }
}

impl fmt::Display for Fault<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self.0 {
            Cause::Text(text) => out.write_str(text),
            Cause::NoSuchKey(Value::Str(key)) => write!(out, "no such key: {key}"),
            Cause::NoSuchKey(Value::Bool(key)) => write!(out, "no such key: {key}"),
            Cause::NoSuchKey(Value::Int(key)) => write!(out, "no such key: {key}"),
            Cause::NoSuchKey(Value::Uint(key)) => write!(out, "no such key: {key}"),
            Cause::NoSuchKey(Value::Double(key)) => write!(out, "no such key: {}", go::float(key)),
            Cause::NoSuchKey(key) => write!(out, "invalid qualifier type: {}", key.type_name()),
            Cause::OutOfBounds(index) => write!(out, "index out of bounds: {index}"),
            Cause::Mismatch => out.write_str("no such overload"),
            Cause::Needed => out.write_str("a lookup has no answer"),
            Cause::Steps => out.write_str("operation cancelled: actual cost limit exceeded"),
            Cause::Bytes => {
                write!(out, "operation cancelled: values exceed the limit of {} MiB", limits::PRODUCED_BYTES >> 20)
            }
            Cause::Depth => {
                write!(out, "operation cancelled: a value nests deeper than {} levels", limits::VALUE_DEPTH)
            }
        }
    }
}

/// An `Err` with a formatted text.
macro_rules! fail {
    ($machine:expr, $($text:tt)+) => {
        Err($machine.fault(format_args!($($text)+)))
    };
}

pub(crate) use fail;
