//! Field selection and indexing. Once a step has been optional, all later ones are.

use super::fault::Cause;
use super::nodes::Scope;
use super::{Fallible, Machine, Outcome, fail};
use crate::program::{Access, Node};
use crate::value::{Map, Value};

impl<'a> Machine<'a> {
    #[inline]
    pub(super) fn select(
        &self,
        operand: &'a Node,
        field: &'a str,
        access: Access,
        scope: Scope<'_, 'a>,
    ) -> Outcome<'a> {
        // All but the last arm are short cuts.
        match (self.eval(operand, scope)?, access) {
            (Value::Optional(None), Access::Required | Access::Optional) => Ok(Value::Optional(None)),
            (Value::Map(Map::Json(object)), Access::Optional)
            | (Value::Optional(Some(&Value::Map(Map::Json(object)))), Access::Required | Access::Optional) => {
                self.optional(object.get(field).map(Value::from))
            }
            (Value::Map(Map::Json(object)), Access::Required) => match object.get(field) {
                Some(member) => Ok(member.into()),
                None => Err(self.raise(Cause::NoSuchKey(Value::Str(field)))),
            },
            (other, _) => self.qualify(other, Value::Str(field), access),
        }
    }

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
