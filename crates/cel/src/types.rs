//! Static types.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Dyn,
    /// The type of an expression that has been reported already. It fits everywhere.
    Error,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    /// The type of a type.
    Meta,
    List(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Optional(Arc<Type>),
    /// A library's type, or a record with declared fields.
    Named(&'static str),
    /// `Object` or `Object.<path>`, which has any field.
    Object(Arc<str>),
    /// A type that is still to be inferred.
    Param(usize),
}

impl Type {
    pub(crate) const JSON_PATCH: Type = Type::Named("JSONPatch");

    pub(crate) fn list(item: Type) -> Type {
        Type::List(Arc::new(item))
    }

    pub(crate) fn map(key: Type, value: Type) -> Type {
        Type::Map(Arc::new(key), Arc::new(value))
    }

    pub(crate) fn optional(value: Type) -> Type {
        Type::Optional(Arc::new(value))
    }

    /// This type with each of its direct parts replaced.
    pub(crate) fn map_parts(&self, mut replace: impl FnMut(&Type) -> Type) -> Type {
        match self {
            Type::List(item) => Type::list(replace(item)),
            Type::Map(key, value) => Type::map(replace(key), replace(value)),
            Type::Optional(value) => Type::optional(replace(value)),
            plain => plain.clone(),
        }
    }

    /// The name without parameters, as a value of this type reports it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Type::Dyn | Type::Param(_) => "dyn",
            Type::Error => "!error!",
            Type::Null => "null_type",
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Uint => "uint",
            Type::Double => "double",
            Type::String => "string",
            Type::Bytes => "bytes",
            Type::Duration => "google.protobuf.Duration",
            Type::Timestamp => "google.protobuf.Timestamp",
            Type::Meta => "type",
            Type::List(_) => "list",
            Type::Map(..) => "map",
            Type::Optional(_) => "optional_type",
            Type::Named(name) => name,
            Type::Object(name) => name,
        }
    }

    /// Reads the notation of signatures, such as `map(string, list(A))`. `A` and `B` are parameters.
    pub(crate) fn parse(text: &'static str) -> Type {
        let (name, parts) = text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((text, ""));
        match (name, Type::parse_list(parts).as_slice()) {
            ("dyn", _) => Type::Dyn,
            ("bool", _) => Type::Bool,
            ("int", _) => Type::Int,
            ("uint", _) => Type::Uint,
            ("double", _) => Type::Double,
            ("string", _) => Type::String,
            ("bytes", _) => Type::Bytes,
            ("duration", _) => Type::Duration,
            ("timestamp", _) => Type::Timestamp,
            ("type", _) => Type::Meta,
            ("A", _) => Type::Param(0),
            ("B", _) => Type::Param(1),
            ("list", [item]) => Type::list(item.clone()),
            ("map", [key, value]) => Type::map(key.clone(), value.clone()),
            ("optional", [value]) => Type::optional(value.clone()),
            _ => Type::Named(text),
        }
    }

    pub(crate) fn parse_list(text: &'static str) -> Vec<Type> {
        let mut depth = 0;
        let parts = text.split_terminator(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        parts.map(|part| Type::parse(part.trim())).collect()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Null => formatter.write_str("null"),
            Type::Duration => formatter.write_str("duration"),
            Type::Timestamp => formatter.write_str("timestamp"),
            Type::List(part) | Type::Optional(part) => write!(formatter, "{}({part})", self.name()),
            Type::Map(key, value) => write!(formatter, "map({key}, {value})"),
            _ => formatter.write_str(self.name()),
        }
    }
}
