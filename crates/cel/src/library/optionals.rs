//! Optional values.

use super::{Function, function};
use crate::eval::fail;
use crate::value::Value::{self, *};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::declared("optional(A):or(optional(A)) optional(A); optional(A):orValue(A) A"),
    function!("optional.none() optional(A)", |_, []| Ok(Optional(None))),
    function!("optional.of(A) optional(A)", |m, [value]| m.optional(Some(value))),
    function!("optional.ofNonZeroValue(A) optional(A)", |m, [value]| m.optional((!is_zero(value)).then_some(value))),
    function!("optional(A):hasValue() bool", |_, [Optional(value)]| Ok(Bool(value.is_some()))),
    function!("optional(A):value() A", |m, [Optional(value)]| {
        value.copied().ok_or_else(|| m.fault("optional.none() dereference"))
    }),
    function!("list(A):first() optional(A)", |m, [List(list)]| m.optional(list.iter().next())),
    function!("list(A):last() optional(A)", |m, [List(list)]| m.optional(list.iter().next_back())),
    function!(
        "optional.unwrap(list(optional(A))) list(A); list(optional(A)):unwrapOpt() list(A)",
        |m, [List(list)]| {
            m.step(list.len())?;
            if let Some(item) = list.iter().find(|item| !matches!(item, Optional(_))) {
                return fail!(m, "a list of optionals holds a value of type '{}'", item.type_name());
            }
            m.list(list.iter().filter_map(|item| if let Optional(value) = item { value.copied() } else { None }))
        }
    ),
];

fn is_zero(value: Value) -> bool {
    match value {
        Null | Bool(false) | Int(0) | Uint(0) | Double(0.0) | Duration(0) | Str("") | Bytes([]) => true,
        Timestamp(time) => time.unix_nanos() == *super::time::RANGE.start(),
        List(list) => list.len() == 0,
        Map(map) => map.len() == 0,
        _ => false,
    }
}
