//! Equality and order. Numbers compare by value, whatever their types.

use std::cmp::Ordering;

use ephor_formats::glob::is_same;

use super::{Entries, List, Map, Value};
use crate::eval::{Fallible, Machine, Outcome, fail};

/// `None` for values that have no order, and for NaN.
pub(crate) fn order(left: Value, right: Value) -> Option<Ordering> {
    use Value::*;
    match (left, right) {
        (Int(left), Int(right)) | (Duration(left), Duration(right)) => Some(left.cmp(&right)),
        (Str(left), Str(right)) => Some(left.cmp(right)),
        (Double(left), Double(right)) => left.partial_cmp(&right),
        (Uint(left), Uint(right)) => Some(left.cmp(&right)),
        (Int(left), Uint(right)) => Some(i128::from(left).cmp(&right.into())),
        (Int(left), Double(right)) => whole_order(left.into(), right),
        (Uint(left), Double(right)) => whole_order(left.into(), right),
        (Uint(_) | Double(_), Int(_) | Uint(_)) => order(right, left).map(Ordering::reverse),
        (Bool(left), Bool(right)) => Some(left.cmp(&right)),
        (Bytes(left), Bytes(right)) => Some(left.cmp(right)),
        (Timestamp(left), Timestamp(right)) => Some(left.unix_nanos().cmp(&right.unix_nanos())),
        _ => None,
    }
}

/// Exact even where a double cannot hold the integer. Sorting needs that.
fn whole_order(whole: i128, double: f64) -> Option<Ordering> {
    Some((whole as f64).partial_cmp(&double)?.then_with(|| whole.cmp(&(double as i128))))
}

const NOT_A_KEY: u8 = 3;

fn key_class(key: Value) -> u8 {
    match key {
        Value::Bool(_) => 0,
        Value::Int(_) | Value::Uint(_) => 1,
        Value::Double(number) if !number.is_nan() => 1,
        Value::Str(_) => 2,
        _ => NOT_A_KEY,
    }
}

/// A total order of the values that can be map keys.
pub(super) fn key_order(left: Value, right: Value) -> Ordering {
    order(left, right).unwrap_or_else(|| key_class(left).cmp(&key_class(right)))
}

impl<'a> Machine<'a> {
    #[inline]
    pub(crate) fn equal(&self, left: Value<'a>, right: Value<'a>) -> Fallible<'a, bool> {
        match (left, right) {
            (Value::Str(left), Value::Str(right)) => {
                Ok(left.len() == right.len() && self.read(left.len()).map(|()| is_same(left, right))?)
            }
            (Value::Bool(left), Value::Bool(right)) => self.step(1).map(|()| left == right),
            (Value::Int(left), Value::Int(right)) => self.step(1).map(|()| left == right),
            _ => self.equal_at(left, right, 0),
        }
    }

    fn equal_at(&self, left: Value<'a>, right: Value<'a>, depth: usize) -> Fallible<'a, bool> {
        use Value::*;
        self.visit(depth, left.byte_length().min(right.byte_length()))?;
        match (left, right) {
            (Null, Null) | (Optional(None), Optional(None)) => Ok(true),
            (Optional(Some(left)), Optional(Some(right))) => self.equal_at(*left, *right, depth + 1),
            (List(left), List(right)) => self.equal_lists(left, right, depth + 1),
            (Map(left), Map(right)) => self.equal_maps(left, right, depth + 1),
            (Type(left), Type(right)) => Ok(left == right),
            (Opaque(left), Opaque(right)) => Ok(left == right),
            _ => Ok(order(left, right) == Some(Ordering::Equal)),
        }
    }

    fn equal_lists(&self, left: List<'a>, right: List<'a>, depth: usize) -> Fallible<'a, bool> {
        if left.len() != right.len() {
            return Ok(false);
        }
        for (left, right) in left.iter().zip(right.iter()) {
            if !self.equal_at(left, right, depth)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn equal_maps(&self, left: Map<'a>, right: Map<'a>, depth: usize) -> Fallible<'a, bool> {
        if left.len() != right.len() || left.type_name() != right.type_name() {
            return Ok(false);
        }
        for (left, right) in left.iter().zip(right.iter()) {
            if !self.equal(left.0, right.0)? || !self.equal_at(left.1, right.1, depth)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The index of the first item that equals the value.
    pub(crate) fn position(
        &self,
        items: impl Iterator<Item = Value<'a>>,
        value: Value<'a>,
    ) -> Fallible<'a, Option<usize>> {
        for (index, item) in items.enumerate() {
            self.step(1)?;
            if self.equal(item, value)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// A map of these entries; of repeated keys the last stays.
    pub(crate) fn map(&self, type_name: Option<&'a str>, entries: &'a mut [(Value<'a>, Value<'a>)]) -> Outcome<'a> {
        if let Some((key, _)) = entries.iter().find(|(key, _)| key_class(*key) == NOT_A_KEY) {
            return fail!(self, "unsupported key type: {}", key.type_name());
        }
        self.pay_for_sorting(entries.iter().map(|entry| entry.0))?;
        entries.sort_by(|left, right| key_order(left.0, right.0));
        let mut kept = 0;
        for index in 0..entries.len() {
            if !matches!(entries.get(index..), Some([this, next, ..]) if key_order(this.0, next.0).is_eq()) {
                entries.swap(kept, index);
                kept += 1;
            }
        }
        Ok(Value::Map(Map::Built(self.keep(Entries { type_name, sorted: entries.split_at(kept).0 })?)))
    }

    pub(crate) fn pay_for_sorting(&self, keys: impl ExactSizeIterator<Item = Value<'a>>) -> Fallible<'a, ()> {
        let rounds = keys.len().max(1).ilog2() as usize;
        self.read(keys.map(|key| 16 + key.byte_length()).sum::<usize>().saturating_mul(rounds))
    }
}
