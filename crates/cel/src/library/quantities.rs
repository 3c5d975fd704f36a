//! Kubernetes' quantities.

use ephor_formats::Quantity as Amount;

use super::{Function, function};
use crate::eval::{Fault, Machine, Outcome};
use crate::value::Opaque::Quantity;
use crate::value::Value::{self, Bool, Double, Int, Opaque, Str};

pub(super) const FUNCTIONS: &[Function] = &[
    function!("isQuantity(string) bool", |_, [Str(text)]| Ok(Bool(Amount::parse(text).is_ok()))),
    function!("quantity(string) kubernetes.Quantity", |m, [Str(text)]| {
        m.opaque(Quantity(Amount::parse(text).map_err(|error| m.fault(error))?))
    }),
    function!("sign(kubernetes.Quantity) int", |_, [Opaque(Quantity(amount))]| Ok(Int(amount.sign()))),
    function!("kubernetes.Quantity:isInteger() bool", |_, [Opaque(Quantity(amount))]| {
        Ok(Bool(amount.as_integer().is_some()))
    }),
    function!("kubernetes.Quantity:asInteger() int", |m, [Opaque(Quantity(amount))]| {
        amount.as_integer().map(Int).ok_or_else(|| m.fault("cannot convert value to integer"))
    }),
    function!("kubernetes.Quantity:asApproximateFloat() double", |_, [Opaque(Quantity(amount))]| {
        Ok(Double(amount.as_approximate_float()))
    }),
    function!("$:isGreaterThan($) bool", |_, [Opaque(Quantity(left)), Opaque(Quantity(right))]| Ok(Bool(left > right)))
        .for_each(QUANTITY),
    function!("$:isLessThan($) bool", |_, [Opaque(Quantity(left)), Opaque(Quantity(right))]| Ok(Bool(left < right)))
        .for_each(QUANTITY),
    function!("$:compareTo($) int", |_, [Opaque(Quantity(left)), Opaque(Quantity(right))]| Ok(Int(
        left.cmp(right) as i64
    )))
    .for_each(QUANTITY),
    Function::new("$:add($) $; $:add(int) $", |m, args| combine(m, args, std::ops::Add::add)).for_each(QUANTITY),
    Function::new("$:sub($) $; $:sub(int) $", |m, args| combine(m, args, std::ops::Sub::sub)).for_each(QUANTITY),
];

const QUANTITY: &[&str] = &["kubernetes.Quantity"];

fn combine<'a>(machine: &Machine<'a>, args: &[Value<'a>], operation: fn(Amount, Amount) -> Amount) -> Outcome<'a> {
    match *args {
        [Opaque(Quantity(left)), Opaque(Quantity(right))] => machine.opaque(Quantity(operation(*left, *right))),
        [Opaque(Quantity(left)), Int(right)] => machine.opaque(Quantity(operation(*left, right.into()))),
        _ => Err(Fault::MISMATCH),
    }
}
