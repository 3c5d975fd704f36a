//! Turns values into JSON, and checks the type names in a patch.

use base64::prelude::{BASE64_STANDARD, Engine};
use ephor_json::Json;

use super::{List, Map, Value};
use crate::eval::{Fallible, Machine, fail};

/// The largest integer that a double holds together with its neighbours.
const SAFE_INTEGER: u64 = (1 << 53) - 1;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numbers {
    Exact,
    /// As in protobuf's JSON, an integer that a double cannot hold becomes a string.
    Portable,
}

impl<'a> Machine<'a> {
    /// Every part is paid for each time it appears, so the result is safe to print.
    pub(crate) fn to_json(&self, value: Value<'a>, numbers: Numbers) -> Fallible<'a, Json<'a>> {
        self.json_at(value, numbers, 0)
    }

    fn json_at(&self, value: Value<'a>, numbers: Numbers, depth: usize) -> Fallible<'a, Json<'a>> {
        self.visit(depth, 0)?;
        match value {
            Value::List(list) => self.json_array(list, numbers, depth + 1),
            Value::Map(map) => self.json_object(map, numbers, depth + 1),
            Value::Optional(Some(inner)) => self.json_at(*inner, numbers, depth + 1),
            _ => self.json_scalar(value, numbers),
        }
    }

    fn json_array(&self, list: List<'a>, numbers: Numbers, depth: usize) -> Fallible<'a, Json<'a>> {
        let mut items = self.vector(list.len())?;
        for item in list.iter() {
            items.push(self.json_at(item, numbers, depth)?);
        }
        Ok(Json::Array(items.into_bump_slice()))
    }

    fn json_object(&self, map: Map<'a>, numbers: Numbers, depth: usize) -> Fallible<'a, Json<'a>> {
        let mut members = self.vector(map.len())?;
        for (key, value) in map.iter() {
            let Value::Str(key) = key else {
                return fail!(self, "unsupported type conversion from '{}' to string", key.type_name());
            };
            self.reserve(key.len())?;
            members.push((key, self.json_at(value, numbers, depth)?));
        }
        Ok(Json::object(self.arena, members.iter().copied()))
    }

    fn json_scalar(&self, value: Value<'a>, numbers: Numbers) -> Fallible<'a, Json<'a>> {
        self.reserve(value.byte_length())?;
        let fits = |magnitude| numbers == Numbers::Exact || magnitude <= SAFE_INTEGER;
        Ok(match value {
            Value::Null => Json::Null,
            Value::Bool(value) => Json::Bool(value),
            Value::Str(text) => Json::Str(text),
            Value::Int(number) if fits(number.unsigned_abs()) => Json::Int(number),
            Value::Uint(number) if fits(number) => i64::try_from(number).map_or(Json::Float(number as f64), Json::Int),
            Value::Double(number) if number.is_finite() => Json::Float(number),
            Value::Double(number) => {
                return fail!(self, "json: unsupported value: {}", ephor_formats::go::float(number));
            }
            Value::Bytes(bytes) => Json::Str(self.print(BASE64_STANDARD.encode(bytes))?),
            Value::Int(_) | Value::Uint(_) | Value::Duration(_) | Value::Timestamp(_) => {
                Json::Str(self.text_of(value)?)
            }
            Value::Optional(_) => return fail!(self, "optional.none() dereference"),
            _ => return fail!(self, "type conversion error from '{}' to JSON", value.type_name()),
        })
    }

    /// Within an `Object{…}`, each type name must spell the path of fields that leads to it.
    pub(crate) fn check_type_names(&self, value: Value<'a>) -> Fallible<'a, ()> {
        match value {
            Value::Map(map) if let Some(name) = map.type_name() => self.check_names_at(value, &mut name.to_owned(), 0),
            _ => Ok(()),
        }
    }

    fn check_names_at(&self, value: Value<'a>, path: &mut String, depth: usize) -> Fallible<'a, ()> {
        self.visit(depth, 0)?;
        match value {
            Value::List(List::Built(items)) => {
                items.iter().try_for_each(|item| self.check_names_at(*item, path, depth + 1))
            }
            Value::Map(Map::Built(entries)) => {
                if let Some(name) = entries.type_name.filter(|name| name != path) {
                    return fail!(
                        self,
                        "type mismatch: unexpected type name \"{name}\", expected \"{path}\", which matches field name \
                         path from root Object type"
                    );
                }
                let length = path.len();
                for (key, value) in entries.sorted {
                    if let (Some(_), Value::Str(field)) = (entries.type_name, key) {
                        path.extend([".", field]);
                    }
                    self.read(path.len())?;
                    self.check_names_at(*value, path, depth + 1)?;
                    path.truncate(length);
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
