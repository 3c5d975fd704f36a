//! Field selection and indexing. Once a step has been optional, all later ones are.

use ephor_json::{Json, Object};

use super::fault::Cause;
use super::nodes::Scope;
use super::{Fallible, Machine, Outcome, fail};
use crate::program::{Access, Field, Node};
use crate::value::{Map, Value};

/// What a chain of selections gives. An optional is not yet in the arena, since most are unwrapped at once.
pub(super) enum Selected<'a> {
    Plain(Json<'a>),
    Optional(Option<Json<'a>>),
}

/// The short cut through JSON objects. `None` leaves all else, errors included, to [`Machine::qualify`].
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn follow<'a>(operand: Value<'a>, chain: &[Field]) -> Option<Selected<'a>> {
    let Value::Map(Map::Json(members)) = operand else { return None };
    let (mut found, mut optional) = (Some(Json::Object(Object::from_sorted(members))), false);
    for Field { name, access } in chain {
        found = match found {
            Some(Json::Object(object)) => object.get(name),
            None if optional => None,
            _ => return None,
        };
        match access {
            Access::Test => return Some(Selected::Plain(Json::Bool(found.is_some()))),
            Access::Optional => optional = true,
            Access::Required => {}
        }
    }
    if optional { Some(Selected::Optional(found)) } else { found.map(Selected::Plain) }
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn select(&self, operand: &'a Node, chain: &'a [Field], scope: Scope<'_, 'a>) -> Outcome<'a> {
        self.step(chain.len().saturating_sub(1))?;
        let operand = self.operand(operand, scope)?;
        match follow(operand, chain) {
            Some(Selected::Plain(found)) => Ok(found.into()),
            Some(Selected::Optional(found)) => self.optional(found.map(Value::from)),
            None => self.select_from(operand, chain),
        }
    }

    #[inline(never)]
    pub(super) fn select_from(&self, operand: Value<'a>, chain: &'a [Field]) -> Outcome<'a> {
        chain.iter().try_fold(operand, |value, field| self.qualify(value, Value::Str(&field.name), field.access))
    }

    #[inline(never)]
    pub(super) fn index(&self, [operand, key]: &'a [Node; 2], access: Access, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let (operand, key) = (self.eval(operand, scope)?, self.eval(key, scope)?);
        self.read(key.byte_length())?;
        self.qualify(operand, key, access)
    }

    #[inline]
    fn qualify(&self, operand: Value<'a>, key: Value<'a>, access: Access) -> Outcome<'a> {
        let (container, optional) = match operand {
            Value::Optional(inner) => (inner.copied().unwrap_or(Value::Null), true),
            plain => (plain, access == Access::Optional),
        };
        let found = match container {
            Value::Map(map) => map.get(key).ok_or(Cause::NoSuchKey(key)),
            Value::List(list) => {
                let index = self.list_index(key)?;
                usize::try_from(index).ok().and_then(|index| list.get(index)).ok_or(Cause::OutOfBounds(index))
            }
            _ => Err(Cause::NoSuchKey(key)),
        };
        match access {
            Access::Test => Ok(Value::Bool(found.is_ok())),
            _ if optional => self.optional(found.ok()),
            _ => found.map_err(|cause| self.raise(cause)),
        }
    }

    fn list_index(&self, key: Value) -> Fallible<'a, i64> {
        match key {
            Value::Int(index) => Ok(index),
            Value::Uint(index) => Ok(index.try_into().unwrap_or(i64::MAX)),
            Value::Double(index) if index.fract() == 0.0 => Ok(index as i64),
            Value::Double(index) => fail!(self, "unsupported index value {index} in list"),
            _ => fail!(self, "unsupported index type '{}' in list", key.type_name()),
        }
    }
}
