//! `resource` and `generator`. A namespaced policy's receiver carries its namespace, and no argument can replace it.

use std::collections::BTreeMap;

use ephor_formats::go;
use ephor_json::Json;
use ephor_lookup::{Collection, Lookup};

use super::{Function, function};
use crate::eval::{Fallible, Fault, Machine, Outcome, fail};
use crate::program::Receiver::{Generator, Resource};
use crate::value::Numbers;
use crate::value::Opaque::{Receiver, ResourceType};
use crate::value::Value::{self, Bool, List, Map, Opaque, Str};

/// How a call names a type of resource, and then the namespace.
const ANYWHERE: &[&str] = &["string, string, string", "resource.GVR, string"];
const CONFINED: &[&str] = &["string, string", "resource.GVR"];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("resource.Context:Get|get($, string) map(string, dyn)", get).for_each(ANYWHERE),
    Function::new("resource.NamespacedContext:Get|get($, string) map(string, dyn)", get).for_each(CONFINED),
    Function::new("resource.Context:List|list($) map(string, dyn)", list).for_each(ANYWHERE),
    Function::new("resource.Context:List|list($, map(string, string)) map(string, dyn)", list).for_each(ANYWHERE),
    Function::new("resource.NamespacedContext:List|list($) map(string, dyn)", list).for_each(CONFINED),
    Function::new("resource.NamespacedContext:List|list($, map(string, string)) map(string, dyn)", list)
        .for_each(CONFINED),
    Function::new("resource.Context:Post|post(string, string, string, map(string, dyn)) map(string, dyn)", post),
    Function::new("$:Post|post(string, string, map(string, dyn)) map(string, dyn)", post).for_each(RECEIVERS),
    function!("$:ToGVR|toGVR(string, string) resource.GVR", |m, [_, Str(api_version), Str(kind)]| {
        let lookup = Lookup::Resource { api_version: api_version.into(), kind: kind.into() };
        let plural = m.look_up(lookup, "failed to map kind to resource")?.text_at(&["resource"]);
        m.opaque(ResourceType { api_version, plural })
    })
    .for_each(RECEIVERS),
];

const RECEIVERS: &[&str] = &["resource.Context", "resource.NamespacedContext"];

pub(super) const GENERATOR: &[Function] = &[
    Function::new("generator.Context:Apply|apply(string, list(map(string, dyn))) bool", apply),
    Function::new("generator.NamespacedContext:Apply|apply(list(map(string, dyn))) bool", apply),
];

/// The collection that a call's first arguments name, and the arguments after them.
fn collection<'v, 'a>(machine: &Machine<'a>, args: &'v [Value<'a>]) -> Fallible<'a, (Collection, &'v [Value<'a>])> {
    let [Opaque(Receiver(Resource, confined)), rest @ ..] = args else { return Err(Fault::MISMATCH) };
    let ([Opaque(ResourceType { api_version, plural }), rest @ ..] | [Str(api_version), Str(plural), rest @ ..]) = rest
    else {
        return Err(Fault::MISMATCH);
    };
    let (namespace, rest) = match (*confined, rest) {
        (Some(own), _) => (segment(machine, "namespace", own)?, rest),
        (None, [Str(""), rest @ ..]) => ("", rest),
        (None, [Str(namespace), rest @ ..]) => (segment(machine, "namespace", namespace)?, rest),
        (None, _) => ("", rest),
    };
    for (what, path) in [("API version", api_version), ("resource", plural)] {
        path.splitn(2, '/').try_for_each(|part| segment(machine, what, part).map(drop))?;
    }
    Ok((
        Collection { api_version: (*api_version).into(), resource: (*plural).into(), namespace: namespace.into() },
        rest,
    ))
}

/// Refuses what would lead elsewhere as part of a path.
fn segment<'a>(machine: &Machine<'a>, what: &str, text: &'a str) -> Fallible<'a, &'a str> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) {
        return fail!(
            machine,
            "invalid {what} {}: may not be empty, '.' or '..', or contain '/' or '%'",
            go::quoted(text)
        );
    }
    Ok(text)
}

fn get<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    let (collection, [Str(name)]) = collection(machine, args)? else { return Err(Fault::MISMATCH) };
    let name = segment(machine, "resource name", name)?.into();
    machine.look_up(Lookup::Get { collection, name }, "failed to get resource").map(Value::from)
}

fn list<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    let (collection, rest) = collection(machine, args)?;
    let labels = string_map(machine, rest)?;
    machine.look_up(Lookup::List { collection, labels }, "failed to list resource").map(Value::from)
}

fn post<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    let (collection, &[body @ Map(_)]) = collection(machine, args)? else { return Err(Fault::MISMATCH) };
    let body = machine.print(machine.to_json(body, Numbers::Exact)?)?.into();
    machine.look_up(Lookup::Create { collection, body }, "failed to create resource").map(Value::from)
}

/// Labels or headers, which are an optional last argument.
pub(super) fn string_map<'a>(machine: &Machine<'a>, rest: &[Value<'a>]) -> Fallible<'a, BTreeMap<String, String>> {
    let entry = |entry| match entry {
        (Str(key), Str(value)) => {
            machine.reserve(size_of::<[String; 2]>() + key.len() + value.len()).map(|()| (key.into(), value.into()))
        }
        _ => Err(Fault::MISMATCH),
    };
    match rest {
        [] => Ok(BTreeMap::new()),
        [Map(map)] => map.iter().map(entry).collect(),
        _ => Err(Fault::MISMATCH),
    }
}

fn apply<'a>(machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    let ([Opaque(&Receiver(Generator, Some(namespace))), List(objects)]
    | [Opaque(&Receiver(Generator, None)), Str(namespace), List(objects)]) = *args
    else {
        return Err(Fault::MISMATCH);
    };
    let objects = machine.to_json(List(objects), Numbers::Exact)?.as_array().unwrap_or_default();
    if let Some((index, other)) = objects.iter().enumerate().find(|(_, object)| !matches!(object, Json::Object(_))) {
        return fail!(
            machine,
            "failed to generate resources: item {index} is {}, not a map",
            Value::from(*other).type_name()
        );
    }
    machine.generated.borrow_mut().extend(objects.iter().map(|object| (namespace, *object)));
    Ok(Bool(true))
}
