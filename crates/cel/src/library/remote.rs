//! `http`, `globalContext` and `image`.

use ephor_formats::go;
use ephor_json::Json;
use ephor_lookup::{HttpCall, Lookup, Method};

use super::resources::string_map;
use super::{Function, function};
use crate::eval::{Fault, Machine, Outcome};
use crate::program::Receiver::{GlobalContext, Http};
use crate::value::Numbers;
use crate::value::Opaque::{HttpClient, Receiver};
use crate::value::Value::{self, Opaque, Str};

const HEADERS: &[&str] = &["", ", map(string, string)"];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("http.Context:Get|get(string$) dyn", |m, args| request(m, Method::Get, args)).for_each(HEADERS),
    Function::new("http.Context:Post|post(string, dyn$) dyn", |m, args| request(m, Method::Post, args))
        .for_each(HEADERS),
    function!("http.Context:Client|client(string) http.Context", |m, [client, Str(ca_bundle)]| match client {
        Opaque(Receiver(Http, _) | HttpClient { .. }) if ca_bundle.is_empty() => Ok(client),
        Opaque(Receiver(Http, _) | HttpClient { .. }) => m.opaque(HttpClient { ca_bundle }),
        _ => Err(Fault::MISMATCH),
    }),
    function!("globalcontext.Context:Get|get(string) dyn", |m, [receiver, Str(name)]| global(m, receiver, name, "")),
    function!("globalcontext.Context:Get|get(string, string) dyn", |m, [receiver, Str(name), Str(projection)]| {
        global(m, receiver, name, projection)
    }),
    function!("imagedata.Context:GetMetadata|getMetadata(string) dyn", |m, [_, Str(reference)]| {
        super::signatures::metadata(m, reference)
    }),
];

fn global<'a>(machine: &Machine<'a>, receiver: Value, name: &str, projection: &str) -> Outcome<'a> {
    let Opaque(Receiver(GlobalContext, None)) = receiver else { return Err(Fault::MISMATCH) };
    let lookup = Lookup::GlobalContext { name: name.into(), projection: projection.into() };
    machine.look_up(lookup, "failed to get global reference").map(Value::from)
}

fn request<'a>(machine: &Machine<'a>, method: Method, args: &[Value<'a>]) -> Outcome<'a> {
    let (ca_bundle, url, rest) = match args {
        [Opaque(Receiver(Http, _)), Str(url), rest @ ..] => (None, *url, rest),
        [Opaque(HttpClient { ca_bundle }), Str(url), rest @ ..] => (Some(machine.print(ca_bundle)?.into()), *url, rest),
        _ => return Err(Fault::MISMATCH),
    };
    let (body, rest) = match (method, rest) {
        (Method::Post, [body, rest @ ..]) => {
            let body = go::json(machine.to_json(*body, Numbers::Exact)?);
            (Some(machine.print(format_args!("{body}\n"))?.into()), rest)
        }
        _ => (None, rest),
    };
    let call = HttpCall { method, url: url.into(), headers: string_map(machine, rest)?, body, ca_bundle };
    let reply = machine.look_up(Lookup::Http(call), "request failed")?;
    let status = reply.get("status").unwrap_or_default();
    match machine.parse_json(reply.text_at(&["body"]))?.unwrap_or_default() {
        Json::Object(body) => Ok(Json::Object(body.with(machine.arena, "statusCode", status)).into()),
        body => machine.record([("body", body), ("statusCode", status)]),
    }
}
