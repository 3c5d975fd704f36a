//! `int()`, `string()` and the other conversions between the scalar types.

use ephor_formats::duration::SECOND;
use ephor_formats::go;

use super::operators::{int, uint};
use super::{Function, ORDERED, function};
use crate::eval::{Fallible, Fault, Machine, Outcome, fail};
use crate::value::Opaque::{Cidr, Ip};
use crate::value::Value::{self, *};

pub(super) const FUNCTIONS: &[Function] = &[
    function!("dyn(A) dyn", |_, [value]| Ok(value)),
    function!("type(A) type", |_, [value]| Ok(Type(value.type_name()))),
    Function::new("int($) int", to_int).for_each(&["int", "uint", "double", "string", "duration", "timestamp"]),
    Function::new("uint($) uint", to_uint).for_each(&["int", "uint", "double", "string"]),
    Function::new("double($) double", to_double).for_each(&["int", "uint", "double", "string"]),
    function!("string($) string; string(net.IP) string; string(net.CIDR) string", |m, [value]| m
        .text_of(value)
        .map(Str))
    .for_each(ORDERED),
    Function::new("bool(bool) bool; bool(string) bool", |m, args| match *args {
        [Bool(true) | Str("1" | "t" | "T" | "true" | "True" | "TRUE")] => Ok(Bool(true)),
        [Bool(false) | Str("0" | "f" | "F" | "false" | "False" | "FALSE")] => Ok(Bool(false)),
        [Str(_)] => unreadable(m, "bool"),
        _ => Err(Fault::MISMATCH),
    }),
    Function::new("bytes(bytes) bytes; bytes(string) bytes", |_, args| match *args {
        [Bytes(bytes)] => Ok(Bytes(bytes)),
        [Str(text)] => Ok(Bytes(text.as_bytes())),
        _ => Err(Fault::MISMATCH),
    }),
];

pub(super) fn unreadable<'a>(machine: &Machine<'a>, target: &str) -> Outcome<'a> {
    fail!(machine, "type conversion error from 'string' to '{target}'")
}

fn to_int<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    match *args {
        [Int(value) | Duration(value)] => Ok(Int(value)),
        [Uint(value)] => int(value.try_into().ok()),
        [Double(value)] => int((value.abs() < i64::MAX as f64).then_some(value as i64)),
        [Str(text)] => text.parse().map(Int).or_else(|_| unreadable(machine, "int")),
        [Timestamp(time)] => int(time.unix_nanos().div_euclid(SECOND.into()).try_into().ok()),
        _ => Err(Fault::MISMATCH),
    }
}

fn to_uint<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    match *args {
        [Uint(value)] => Ok(Uint(value)),
        [Int(value)] => uint(machine, value.try_into().ok()),
        [Double(value)] => uint(machine, (0.0..u64::MAX as f64).contains(&value).then_some(value as u64)),
        [Str(text)]
            if !text.starts_with('+')
                && let Ok(value) = text.parse() =>
        {
            Ok(Uint(value))
        }
        [Str(_)] => unreadable(machine, "uint"),
        _ => Err(Fault::MISMATCH),
    }
}

pub(super) fn to_double<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    match *args {
        [Double(value)] => Ok(Double(value)),
        [Int(value)] => Ok(Double(value as f64)),
        [Uint(value)] => Ok(Double(value as f64)),
        [Str(text)] => match text.parse::<f64>() {
            // Digits that overflow are an error, unlike the word for infinity.
            Ok(value) if value.is_finite() || !text.contains(|c: char| c.is_ascii_digit()) => Ok(Double(value)),
            _ => unreadable(machine, "double"),
        },
        _ => Err(Fault::MISMATCH),
    }
}

impl<'a> Machine<'a> {
    /// What `string()` gives.
    pub(crate) fn text_of(&self, value: Value<'a>) -> Fallible<'a, &'a str> {
        match value {
            Str(text) => Ok(text),
            Bool(value) => self.print(value),
            Int(value) => self.print(value),
            Uint(value) => self.print(value),
            Double(value) => self.print(go::float(value)),
            Bytes(bytes) => {
                str::from_utf8(bytes).map_err(|_| self.fault("invalid UTF-8 in bytes, cannot convert to string"))
            }
            Duration(nanos) => self.print(format_args!("{}s", (nanos / SECOND) as f64 + (nanos % SECOND) as f64 / 1e9)),
            Timestamp(time) => self.print(time),
            Opaque(Ip(address)) => self.print(address),
            Opaque(Cidr(network)) => self.print(network),
            _ => Err(Fault::MISMATCH),
        }
    }
}
