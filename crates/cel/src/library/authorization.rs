//! The replies of a policy that authorizes Envoy's or plain HTTP requests.
//!
//! A reply is the record `{allowed, message}`. Only the command line runs these policies, and it shows no more than
//! that, so the builders for headers and bodies are checked and then change nothing.

use ephor_json::Json;

use super::{Function, function};
use crate::eval::{Fault, Machine, Outcome};
use crate::value::Value::{self, Int, Map, Str};

pub(crate) const RESPONSE: &str = "authz.CheckResponse";

pub(super) const FUNCTIONS: &[Function] =
    &[
        function!("envoy.Allowed() envoy.OkResponse; http.Allowed() http.Response", |m, []| {
            reply(m, true, "request allowed")
        }),
        function!("envoy.Denied(int) envoy.DeniedResponse", |m, [Int(code)]| {
            reply(m, false, m.print(format_args!("request denied with status code {code}"))?)
        }),
        function!("http.Denied(string) http.Response", |m, [Str(reason)]| {
            reply(m, false, m.print(format_args!("request denied, reason: {reason}"))?)
        }),
        function!(
            "envoy.Header(string, string) envoy.Header; envoy.QueryParam(string, string) envoy.QueryParam",
            |m, [Str(key), Str(value)]| m.record([("key", Json::Str(key)), ("value", Json::Str(value))])
        ),
        Function::new("$:Response() authz.CheckResponse", unchanged).for_each(&[
            "envoy.OkResponse",
            "envoy.DeniedResponse",
            "http.Response",
        ]),
        Function::new("$:WithHeader(string, string) $; $:WithHeader(envoy.Header) $", unchanged)
            .for_each(&["envoy.OkResponse", "envoy.DeniedResponse"]),
        Function::new(
            "$:WithResponseHeader|WithQueryParam(string, string) $; $:WithoutHeader|WithoutQueryParam(string) $;
        $:WithResponseHeader(envoy.Header) $; $:WithQueryParam(envoy.QueryParam) $",
            unchanged,
        )
        .for_each(&["envoy.OkResponse"]),
        Function::new("$:WithBody(string) $", unchanged).for_each(&["envoy.DeniedResponse"]),
        Function::new("$:KeepEmptyValue() $; $:KeepEmptyValue(bool) $", unchanged).for_each(&["envoy.Header"]),
        Function::new("$:WithMessage(string) $; $:WithMetadata(map(string, dyn)) $", unchanged).for_each(&[RESPONSE]),
        function!("dyn:Header(string) list(string)", |m, [Map(attributes), Str(name)]| {
            values(m, attributes.get(Str("header")), |key| key.eq_ignore_ascii_case(name))
        }),
        function!("dyn:QueryParam(string) list(string)", |m, [Map(attributes), Str(name)]| {
            values(m, attributes.get(Str("query")), |key| key == name)
        }),
        function!("json.Unmarshal(string) dyn", |m, [Str(text)]| {
            m.parse_json(text)?.map(Value::from).map_err(|error| m.fault(format_args!("invalid JSON: {error}")))
        }),
    ];

fn reply<'a>(machine: &Machine<'a>, allowed: bool, message: &'a str) -> Outcome<'a> {
    machine.record([("allowed", Json::Bool(allowed)), ("message", Json::Str(message))])
}

fn unchanged<'a>(_: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
    args.first().copied().ok_or(Fault::MISMATCH)
}

/// The list under the wanted key of a map of lists.
fn values<'a>(machine: &Machine<'a>, all: Option<Value<'a>>, is_wanted: impl Fn(&str) -> bool) -> Outcome<'a> {
    let Some(Map(all)) = all else { return Err(Fault::MISMATCH) };
    machine.step(all.len())?;
    let found = all.iter().find(|(key, _)| matches!(key, Str(key) if is_wanted(key)));
    Ok(found.map_or(Json::Array(&[]).into(), |(_, list)| list))
}
