//! Lists, and lists as sets.

use std::cmp::Ordering;
use std::mem::discriminant;

use bumpalo::collections::Vec as ArenaVec;

use super::operators::add;
use super::{Function, ORDERED, function};
use crate::eval::{Fallible, Fault, Machine, Outcome, fail};
use crate::value::Value::{self, Bool, Double, Int};
use crate::value::{List, order};

const MAX_RANGE: i64 = 1_000_000;

pub(super) const FUNCTIONS: &[Function] = &[
    function!("list(A):slice(int, int) list(A)", |m, [Value::List(list), Int(start), Int(end)]| {
        slice(m, list, start, end)
    }),
    function!("list(list(A)):flatten() list(A)", |m, [Value::List(list)]| flatten(m, list, 1)),
    function!("list(dyn):flatten(int) list(dyn)", |m, [Value::List(list), Int(levels)]| flatten(m, list, levels)),
    function!("list(A):distinct() list(A)", |m, [Value::List(list)]| {
        let mut kept = m.vector(list.len())?;
        for item in list.iter() {
            if m.position(kept.iter().copied(), item)?.is_none() {
                kept.push(item);
            }
        }
        Ok(Value::List(List::Built(kept.into_bump_slice())))
    }),
    function!("list(A):reverse() list(A)", |m, [Value::List(list)]| m.list(list.iter().rev())),
    function!("list($):sort() list($)", |m, [Value::List(list)]| {
        let mut entries = m.vector(list.len())?;
        entries.extend(list.iter().map(|item| (item, item)));
        m.sorted_by_key(&mut entries)
    })
    .for_each(ORDERED),
    function!("lists.range(int) list(int)", |m, [Int(length)]| match length {
        ..0 => fail!(m, "lists.range: size must be non-negative, got {length}"),
        0..=MAX_RANGE => m.list((0..length).map(Int)),
        _ => fail!(m, "lists.range: size {length} exceeds maximum allowed ({MAX_RANGE})"),
    }),
    function!("list($):isSorted() bool", |m, [Value::List(list)]| {
        let mut pairs = list.iter().zip(list.iter().skip(1));
        pairs.try_fold(true, |sorted, (left, right)| Ok(sorted && compare(m, left, right)?.is_le())).map(Bool)
    })
    .for_each(ORDERED),
    function!("list($):min() $", |m, [Value::List(list)]| extreme(m, list, Ordering::Less, "min")).for_each(ORDERED),
    function!("list($):max() $", |m, [Value::List(list)]| extreme(m, list, Ordering::Greater, "max")).for_each(ORDERED),
    function!("list(int):sum() int", |m, [Value::List(list)]| sum(m, list, Int(0))),
    function!("list(uint):sum() uint", |m, [Value::List(list)]| sum(m, list, Value::Uint(0))),
    function!("list(double):sum() double", |m, [Value::List(list)]| sum(m, list, Double(0.0))),
    function!("list(duration):sum() duration", |m, [Value::List(list)]| sum(m, list, Value::Duration(0))),
    function!("list(A):indexOf(A) int", |m, [Value::List(list), value]| {
        Ok(Int(m.position(list.iter(), value)?.map_or(-1, |index| index as i64)))
    }),
    function!("list(A):lastIndexOf(A) int", |m, [Value::List(list), value]| {
        Ok(Int(m.position(list.iter().rev(), value)?.map_or(-1, |index| (list.len() - 1 - index) as i64)))
    }),
    function!("sets.contains(list(A), list(A)) bool", |m, [Value::List(all), Value::List(some)]| {
        Ok(Bool(!any_item(m, some, all, false)?))
    }),
    function!("sets.equivalent(list(A), list(A)) bool", |m, [Value::List(left), Value::List(right)]| {
        Ok(Bool(!any_item(m, left, right, false)? && !any_item(m, right, left, false)?))
    }),
    function!("sets.intersects(list(A), list(A)) bool", |m, [Value::List(left), Value::List(right)]| {
        any_item(m, left, right, true).map(Bool)
    }),
];

fn slice<'a>(machine: &Machine<'a>, list: List<'a>, start: i64, end: i64) -> Outcome<'a> {
    let cause = match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), Ok(end)) if let Some(part) = list.slice(start..end) => return Ok(Value::List(part)),
        (Ok(start), Ok(end)) if start > end => format_args!("start index must be less than or equal to end index"),
        (Ok(_), Ok(_)) => format_args!("list is length {}", list.len()),
        _ => format_args!("negative indexes not supported"),
    };
    fail!(machine, "cannot slice({start}, {end}), {cause}")
}

fn flatten<'a>(machine: &Machine<'a>, list: List<'a>, levels: i64) -> Outcome<'a> {
    let Ok(levels) = usize::try_from(levels) else { return fail!(machine, "level must be non-negative") };
    let mut items = machine.vector(0)?;
    flatten_into(machine, &mut items, list, 0, levels)?;
    Ok(Value::List(List::Built(items.into_bump_slice())))
}

fn flatten_into<'a>(
    machine: &Machine<'a>,
    items: &mut ArenaVec<'a, Value<'a>>,
    list: List<'a>,
    depth: usize,
    levels: usize,
) -> Fallible<'a, ()> {
    for item in list.iter() {
        machine.visit(depth, 0)?;
        match item {
            Value::List(inner) if depth < levels => flatten_into(machine, items, inner, depth + 1, levels)?,
            _ => machine.push(items, item)?,
        }
    }
    Ok(())
}

fn compare<'a>(machine: &Machine<'a>, left: Value, right: Value) -> Fallible<'a, Ordering> {
    machine.visit(0, left.byte_length().min(right.byte_length()))?;
    machine.compare(left, right)
}

/// The first item that no other lies beyond, in the given direction.
pub(super) fn extreme<'a>(machine: &Machine<'a>, list: List<'a>, direction: Ordering, name: &str) -> Outcome<'a> {
    let Some(first) = list.get(0) else { return fail!(machine, "{name} called on empty list") };
    list.iter().try_fold(first, |best, item| Ok(if compare(machine, item, best)? == direction { item } else { best }))
}

fn sum<'a>(machine: &Machine<'a>, list: List<'a>, zero: Value<'a>) -> Outcome<'a> {
    if list.get(0).is_some_and(|first| discriminant(&first) != discriminant(&zero)) {
        return Err(Fault::MISMATCH);
    }
    machine.step(list.len())?;
    let total = list.iter().try_fold(zero, |total, item| add(machine, &[total, item]));
    total.map_err(|fault| if fault.is_mismatch() { Fault::NO_OVERLOAD } else { fault })
}

/// Whether any of the items is present in the other list, or absent from it.
fn any_item<'a>(machine: &Machine<'a>, items: List<'a>, other: List<'a>, present: bool) -> Fallible<'a, bool> {
    for item in items.iter() {
        machine.step(1)?;
        if machine.position(other.iter(), item)?.is_some() == present {
            return Ok(true);
        }
    }
    Ok(false)
}

impl<'a> Machine<'a> {
    /// The second values, in the order of the first.
    pub(crate) fn sorted_by_key(&self, entries: &mut [(Value<'a>, Value<'a>)]) -> Outcome<'a> {
        self.pay_for_sorting(entries.iter().map(|entry| entry.0))?;
        for pair in entries.windows(2) {
            if let [(left, _), (right, _)] = pair {
                if discriminant(left) != discriminant(right) {
                    return fail!(self, "list elements must have the same type");
                }
                if order(*left, *right).is_none() {
                    return fail!(self, "list elements must be comparable");
                }
            }
        }
        entries.sort_by(|left, right| order(left.0, right.0).unwrap_or(Ordering::Equal));
        self.list(entries.iter().map(|entry| entry.1))
    }
}
