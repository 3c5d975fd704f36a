//! `math.*`

use std::cmp::Ordering;

use super::conversions::to_double;
use super::lists::extreme;
use super::operators::int;
use super::{Function, NUMBERS, function};
use crate::eval::{Fault, Machine, Outcome, fail};
use crate::value::Value::{self, *};

/// An operation on two ints or two uints.
macro_rules! bitwise {
    ($name:literal, $operator:tt) => {
        Function::new(concat!($name, "(int, int) int;", $name, "(uint, uint) uint"), |_, args| match *args {
            [Int(left), Int(right)] => Ok(Int(left $operator right)),
            [Uint(left), Uint(right)] => Ok(Uint(left $operator right)),
            _ => Err(Fault::MISMATCH),
        })
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    function!("math.@max($) $; math.@max(list($)) $", |m, [value]| extremum(m, value, Ordering::Greater, "math.@max"))
        .for_each(NUMBERS),
    function!("math.@min($) $; math.@min(list($)) $", |m, [value]| extremum(m, value, Ordering::Less, "math.@min"))
        .for_each(NUMBERS),
    function!("math.ceil(double) double", |_, [Double(value)]| Ok(Double(value.ceil()))),
    function!("math.floor(double) double", |_, [Double(value)]| Ok(Double(value.floor()))),
    function!("math.trunc(double) double", |_, [Double(value)]| Ok(Double(value.trunc()))),
    function!("math.round(double) double", |_, [Double(value)]| Ok(Double(value.round()))),
    function!("math.round(double, int) double", |_, [Double(value), Int(digits)]| {
        let scale = 10f64.powf(digits as f64);
        Ok(Double((value * scale).round() / scale))
    }),
    function!("math.isNaN(double) bool", |_, [Double(value)]| Ok(Bool(value.is_nan()))),
    function!("math.isInf(double) bool", |_, [Double(value)]| Ok(Bool(value.is_infinite()))),
    function!("math.isFinite(double) bool", |_, [Double(value)]| Ok(Bool(value.is_finite()))),
    function!("math.abs($) $", |_, [value]| match value {
        Int(value) => int(value.checked_abs()),
        Uint(_) => Ok(value),
        Double(value) => Ok(Double(value.abs())),
        _ => Err(Fault::MISMATCH),
    })
    .for_each(NUMBERS),
    function!("math.sign($) $", |_, [value]| match value {
        Int(value) => Ok(Int(value.signum())),
        Uint(value) => Ok(Uint(value.min(1))),
        Double(value) => Ok(Double(if value == 0.0 { 0.0 } else { value.signum() })),
        _ => Err(Fault::MISMATCH),
    })
    .for_each(NUMBERS),
    function!("math.sqrt($) double", |m, [value @ (Int(_) | Uint(_) | Double(_))]| match to_double(m, &[value])? {
        Double(value) => Ok(Double(value.sqrt())),
        _ => Err(Fault::MISMATCH),
    })
    .for_each(NUMBERS),
    bitwise!("math.bitAnd", &),
    bitwise!("math.bitOr", |),
    bitwise!("math.bitXor", ^),
    function!("math.bitNot(int) int", |_, [Int(value)]| Ok(Int(!value))),
    function!("math.bitNot(uint) uint", |_, [Uint(value)]| Ok(Uint(!value))),
    function!("math.bitShiftLeft($, int) $", |m, [value, Int(by)]| shift(m, value, by, "Left", u64::checked_shl))
        .for_each(&["int", "uint"]),
    function!("math.bitShiftRight($, int) $", |m, [value, Int(by)]| shift(m, value, by, "Right", u64::checked_shr))
        .for_each(&["int", "uint"]),
];

fn extremum<'a>(machine: &Machine<'a>, value: Value<'a>, direction: Ordering, name: &str) -> Outcome<'a> {
    let found = match value {
        List(list) if list.len() == 0 => return fail!(machine, "{name}(list) argument must not be empty"),
        List(list) => extreme(machine, list, direction, name),
        single => Ok(single),
    };
    match found {
        Ok(Int(_) | Uint(_) | Double(_)) => found,
        Err(fault) if !fault.is_mismatch() => found,
        _ => fail!(machine, "no such overload: {name}"),
    }
}

/// Both directions fill with zeros, whatever the sign.
fn shift<'a>(
    machine: &Machine<'a>,
    value: Value,
    by: i64,
    side: &str,
    apply: fn(u64, u32) -> Option<u64>,
) -> Outcome<'a> {
    let shifted = |bits| u32::try_from(by).ok().and_then(|by| apply(bits, by)).unwrap_or(0);
    match value {
        _ if by < 0 => fail!(machine, "math.bitShift{side}() negative offset: {by}"),
        Int(value) => Ok(Int(shifted(value.cast_unsigned()).cast_signed())),
        Uint(value) => Ok(Uint(shifted(value))),
        _ => Err(Fault::MISMATCH),
    }
}
