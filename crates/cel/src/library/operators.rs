//! Arithmetic, order, membership and size.

use std::cmp::Ordering;

use ephor_formats::Time;

use super::time::checked_timestamp;
use super::{Function, NUMBERS, function};
use crate::eval::{Fault, Machine, Outcome, fail};
use crate::value::Value::{self, *};
use crate::value::{List as Items, order};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::declared("_==_|_!=_(A, A) bool; _?_:_(bool, A, A) A"),
    Function::declared("_[_](list(A), int) A; _[_](map(A, B), A) B"),
    Function::declared(
        "_[_]|_[?_](optional(list(A)), int) optional(A); _[_]|_[?_](optional(map(A, B)), A) optional(B)",
    ),
    Function::declared("_[?_](list(A), int) optional(A); _[?_](map(A, B), A) optional(B)"),
    function!("!_(bool) bool", |_, [Bool(value)]| Ok(Bool(!value))),
    Function::new("-_(int) int; -_(double) double", |_, args| match *args {
        [Int(value)] => int(value.checked_neg()),
        [Double(value)] => Ok(Double(-value)),
        _ => Err(Fault::MISMATCH),
    }),
    Function::new("_+_($, $) $", add).for_each(&["int", "uint", "double", "string", "bytes", "list(A)", "duration"]),
    Function::new("_+_(timestamp, duration) timestamp; _+_(duration, timestamp) timestamp", |m, args| match *args {
        [Timestamp(time), Duration(nanos)] | [Duration(nanos), Timestamp(time)] => shift(m, time, nanos.into()),
        _ => Err(Fault::MISMATCH),
    }),
    Function::new("_-_($, $) $", subtract).for_each(&["int", "uint", "double", "duration"]),
    Function::new("_-_(timestamp, duration) timestamp; _-_(timestamp, timestamp) duration", |m, args| match *args {
        [Timestamp(time), Duration(nanos)] => shift(m, time, -i128::from(nanos)),
        [Timestamp(left), Timestamp(right)] => duration((left.unix_nanos() - right.unix_nanos()).try_into().ok()),
        _ => Err(Fault::MISMATCH),
    }),
    Function::new("_*_($, $) $", multiply).for_each(NUMBERS),
    Function::new("_/_($, $) $", divide).for_each(NUMBERS),
    Function::new("_%_($, $) $", remainder).for_each(&["int", "uint"]),
    Function::new("_<_($) bool", |m, args| compare(m, args, Ordering::is_lt)).for_each(COMPARABLE),
    Function::new("_<=_($) bool", |m, args| compare(m, args, Ordering::is_le)).for_each(COMPARABLE),
    Function::new("_>_($) bool", |m, args| compare(m, args, Ordering::is_gt)).for_each(COMPARABLE),
    Function::new("_>=_($) bool", |m, args| compare(m, args, Ordering::is_ge)).for_each(COMPARABLE),
    Function::new("@in(A, list(A)) bool; @in(A, map(A, B)) bool", |m, args| match *args {
        [value, List(list)] => Ok(Bool(m.position(list.iter(), value)?.is_some())),
        [key, Map(map)] => Ok(Bool(map.get(key).is_some())),
        _ => Err(Fault::MISMATCH),
    }),
    Function::new("size($) int; $:size() int", size).for_each(&["string", "bytes", "list(A)", "map(A, B)"]),
];

const COMPARABLE: &[&str] = &[
    "bool, bool",
    "string, string",
    "bytes, bytes",
    "duration, duration",
    "timestamp, timestamp",
    "int, int",
    "int, uint",
    "int, double",
    "uint, int",
    "uint, uint",
    "uint, double",
    "double, int",
    "double, uint",
    "double, double",
];

pub(super) fn int<'a>(value: Option<i64>) -> Outcome<'a> {
    value.map(Int).ok_or(Fault::OVERFLOW)
}

pub(super) fn uint<'a>(machine: &Machine<'a>, value: Option<u64>) -> Outcome<'a> {
    value.map(Uint).ok_or_else(|| machine.fault("unsigned integer overflow"))
}

fn duration<'a>(nanos: Option<i64>) -> Outcome<'a> {
    nanos.map(Duration).ok_or(Fault::OVERFLOW)
}

fn shift<'a>(machine: &Machine<'a>, time: Time, nanos: i128) -> Outcome<'a> {
    checked_timestamp(machine, Time::from_unix_nanos(time.unix_nanos() + nanos, time.offset))
}

pub(super) fn add<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    match *args {
        [Int(left), Int(right)] => int(left.checked_add(right)),
        [Uint(left), Uint(right)] => uint(machine, left.checked_add(right)),
        [Double(left), Double(right)] => Ok(Double(left + right)),
        [Duration(left), Duration(right)] => duration(left.checked_add(right)),
        [Str(left), Str(right)] => {
            machine.reserve(left.len() + right.len())?;
            let mut text = bumpalo::collections::String::with_capacity_in(left.len() + right.len(), machine.arena);
            text.push_str(left);
            text.push_str(right);
            Ok(Str(text.into_bump_str()))
        }
        [Bytes(left), Bytes(right)] => machine.bytes(&[left, right].concat()),
        [List(list), List(empty)] | [List(empty), List(list)] if empty.len() == 0 => Ok(List(list)),
        [List(Items::Json(left)), List(Items::Json(right))] => {
            let mut items = machine.vector(left.len() + right.len())?;
            items.extend_from_slices_copy(&[left, right]);
            Ok(List(Items::Json(items.into_bump_slice())))
        }
        [List(left), List(right)] => machine.list(left.iter().chain(right.iter())),
        _ => Err(Fault::MISMATCH),
    }
}

fn subtract<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    match *args {
        [Int(left), Int(right)] => int(left.checked_sub(right)),
        [Uint(left), Uint(right)] => uint(machine, left.checked_sub(right)),
        [Double(left), Double(right)] => Ok(Double(left - right)),
        [Duration(left), Duration(right)] => duration(left.checked_sub(right)),
        _ => Err(Fault::MISMATCH),
    }
}

fn multiply<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    match *args {
        [Int(left), Int(right)] => int(left.checked_mul(right)),
        [Uint(left), Uint(right)] => uint(machine, left.checked_mul(right)),
        [Double(left), Double(right)] => Ok(Double(left * right)),
        _ => Err(Fault::MISMATCH),
    }
}

fn divide<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    match *args {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => fail!(machine, "division by zero"),
        [Int(left), Int(right)] => int(left.checked_div(right)),
        [Uint(left), Uint(right)] => Ok(Uint(left / right)),
        [Double(left), Double(right)] => Ok(Double(left / right)),
        _ => Err(Fault::MISMATCH),
    }
}

fn remainder<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    match *args {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => fail!(machine, "modulus by zero"),
        [Int(left), Int(right)] => int(left.checked_rem(right)),
        [Uint(left), Uint(right)] => Ok(Uint(left % right)),
        _ => Err(Fault::MISMATCH),
    }
}

fn compare<'a>(machine: &Machine<'a>, args: &[Value<'a>], holds: fn(Ordering) -> bool) -> Outcome<'a> {
    let [left, right] = *args else { return Err(Fault::MISMATCH) };
    Ok(Bool(holds(machine.compare(left, right)?)))
}

impl<'a> Machine<'a> {
    pub(super) fn compare(&self, left: Value, right: Value) -> Result<Ordering, Fault<'a>> {
        order(left, right).ok_or_else(|| match (left, right) {
            (Double(_), Int(_) | Uint(_) | Double(_)) | (Int(_) | Uint(_), Double(_)) => {
                self.fault("NaN values cannot be ordered")
            }
            _ => Fault::MISMATCH,
        })
    }
}

fn size<'a>(_: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    let size = match *args {
        [List(list)] => list.len(),
        [Str(text)] => text.chars().count(),
        [Map(map)] => map.len(),
        [Bytes(bytes)] => bytes.len(),
        _ => return Err(Fault::MISMATCH),
    };
    Ok(Int(size as i64))
}
