//! Run-time values. They are `Copy`, and borrow from the resource's JSON, from the program, or from the arena.
//!
//! Values may share parts, so one can be far larger than the memory it takes. Whatever walks one pays for each part.

mod collections;
mod compare;
mod json;

pub(crate) use collections::{Entries, List, Map};
pub(crate) use compare::order;
pub(crate) use json::Numbers;

use std::net::IpAddr;

use ephor_formats::re2::Regex;
use ephor_formats::{Quantity, Time};
use ephor_json::Json;
use ipnet::IpNet;

use crate::library::{AccessCheck, Reference};
use crate::program::{Constant, Receiver};

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    /// Nanoseconds.
    Duration(i64),
    Timestamp(Time),
    Type(&'a str),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<&'a Value<'a>>),
    /// A string argument that was compiled ahead of time.
    Pattern(&'a Regex),
    Opaque(&'a Opaque<'a>),
}

/// A value of a library's own type.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Opaque<'a> {
    /// With the namespace that it is confined to.
    Receiver(Receiver, Option<&'a str>),
    Quantity(Quantity),
    Ip(IpAddr),
    Cidr(IpNet),
    Url(&'a str),
    Semver(&'a str),
    Format(&'a str),
    Image(&'a Reference<'a>),
    ResourceType {
        api_version: &'a str,
        plural: &'a str,
    },
    HttpClient {
        ca_bundle: &'a str,
    },
    Check(AccessCheck<'a>),
    Decision {
        allowed: bool,
        reason: &'a str,
        error: &'a str,
    },
}

impl<'a> Value<'a> {
    pub(crate) fn type_name(self) -> &'a str {
        match self {
            Value::Null => "null_type",
            Value::Bool(_) => "bool",
            Value::Int(_) => "int",
            Value::Uint(_) => "uint",
            Value::Double(_) => "double",
            Value::Str(_) | Value::Pattern(_) => "string",
            Value::Bytes(_) => "bytes",
            Value::Duration(_) => "google.protobuf.Duration",
            Value::Timestamp(_) => "google.protobuf.Timestamp",
            Value::Type(_) => "type",
            Value::List(_) => "list",
            Value::Map(map) => map.type_name().unwrap_or("map"),
            Value::Optional(_) => "optional_type",
            Value::Opaque(opaque) => opaque.type_name(),
        }
    }

    /// The size of the text or bytes that it consists of, if any.
    #[inline]
    pub(crate) fn byte_length(self) -> usize {
        match self {
            Value::Str(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Opaque(Opaque::Url(text) | Opaque::Semver(text)) => text.len(),
            _ => 0,
        }
    }
}

impl Opaque<'_> {
    fn type_name(&self) -> &'static str {
        match self {
            Opaque::Receiver(receiver, namespace) => receiver.type_name(namespace.is_some()),
            Opaque::Quantity(_) => "kubernetes.Quantity",
            Opaque::Ip(_) => "net.IP",
            Opaque::Cidr(_) => "net.CIDR",
            Opaque::Url(_) => "kubernetes.URL",
            Opaque::Semver(_) => "kubernetes.Semver",
            Opaque::Format(_) => "kubernetes.NamedFormat",
            Opaque::Image(_) => "kyverno.image",
            Opaque::ResourceType { .. } => "resource.GVR",
            Opaque::HttpClient { .. } => Receiver::Http.type_name(false),
            Opaque::Check(_) => "kubernetes.authorization.Authorizer",
            Opaque::Decision { .. } => "kubernetes.authorization.Decision",
        }
    }
}

impl Receiver {
    /// A confined receiver has a type of its own, whose functions take no namespace.
    pub(crate) fn type_name(self, confined: bool) -> &'static str {
        match self {
            Receiver::Resource if confined => "resource.NamespacedContext",
            Receiver::Resource => "resource.Context",
            Receiver::Generator if confined => "generator.NamespacedContext",
            Receiver::Generator => "generator.Context",
            Receiver::Http => "http.Context",
            Receiver::Image => "imagedata.Context",
            Receiver::GlobalContext => "globalcontext.Context",
            Receiver::Json => "json.Json",
            Receiver::Yaml => "yaml.Yaml",
        }
    }
}

impl<'a> From<Json<'a>> for Value<'a> {
    #[inline]
    fn from(json: Json<'a>) -> Self {
        match json {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(value),
            Json::Int(value) => Value::Int(value),
            Json::Float(value) => Value::Double(value),
            Json::Str(text) => Value::Str(text),
            Json::Array(items) => Value::List(List::Json(items)),
            Json::Object(object) => Value::Map(Map::Json(object.members())),
        }
    }
}

impl<'a> From<&'a Constant> for Value<'a> {
    #[inline]
    fn from(constant: &'a Constant) -> Self {
        match constant {
            Constant::Null => Value::Null,
            Constant::Bool(value) => Value::Bool(*value),
            Constant::Int(value) => Value::Int(*value),
            Constant::Uint(value) => Value::Uint(*value),
            Constant::Double(value) => Value::Double(*value),
            Constant::Str(text) => Value::Str(text),
            Constant::Bytes(bytes) => Value::Bytes(bytes),
            Constant::Duration(nanos) => Value::Duration(*nanos),
            Constant::Timestamp(time) => Value::Timestamp(*time),
            Constant::Type(name) => Value::Type(name),
            Constant::List(items) => Value::List(List::Constant(items)),
            Constant::EmptyMap => Value::Map(Map::Json(&[])),
            Constant::Pattern(regex) => Value::Pattern(regex),
        }
    }
}
