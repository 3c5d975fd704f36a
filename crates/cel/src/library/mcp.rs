//! Requests of the Model Context Protocol, for policies that authorize them. Fields have the names of Go's types.

use ephor_json::Json;

use super::{Function, function};
use crate::eval::{Machine, Outcome, fail};
use crate::value::Value::{self, Bool, Double, Int, List, Map, Str};

/// What `mcp.<name>` stands for.
pub(crate) const METHODS: [(&str, &str); 11] = [
    ("InitializeMethod", "initialize"),
    ("PingMethod", "ping"),
    ("ResourcesListMethod", "resources/list"),
    ("ResourcesTemplatesListMethod", "resources/templates/list"),
    ("ResourcesReadMethod", "resources/read"),
    ("PromptsListMethod", "prompts/list"),
    ("PromptsGetMethod", "prompts/get"),
    ("ToolsListMethod", "tools/list"),
    ("ToolsCallMethod", "tools/call"),
    ("SetLogLevelMethod", "logging/setLevel"),
    ("ElicitationCreateMethod", "elicitation/create"),
];

/// The field that holds the parameters of a method.
const FIELDS: [(&str, &str); 10] = [
    ("initialize", "Initialize"),
    ("tools/call", "ToolCall"),
    ("resources/read", "ResourceRead"),
    ("resources/subscribe", "ResourceSubscribe"),
    ("resources/unsubscribe", "ResourceUnsubscribe"),
    ("prompts/get", "PromptGet"),
    ("sampling/createMessage", "CreateMessage"),
    ("elicitation/create", "Elicitation"),
    ("completion/complete", "Complete"),
    ("logging/setLevel", "SetLogLevel"),
];

/// Reads an argument as one type.
type Reader = for<'a> fn(Value<'a>) -> Option<Value<'a>>;

pub(super) const FUNCTIONS: &[Function] = &[
    function!("mcp.Parse(string) mcp.MCPRequest", |m, [Str(text)]| parse(m, text)),
    Function::new("mcp.MCPRequest:GetStringArgument(string, string) string", |_, args| Ok(one(args, string))),
    Function::new("mcp.MCPRequest:GetIntArgument(string, int) int", |_, args| Ok(one(args, int))),
    Function::new("mcp.MCPRequest:GetFloatArgument(string, double) double", |_, args| Ok(one(args, double))),
    Function::new("mcp.MCPRequest:GetBoolArgument(string, bool) bool", |_, args| Ok(one(args, boolean))),
    Function::new("mcp.MCPRequest:GetStringSliceArgument(string, list(string)) list(string)", |m, args| {
        several(m, args, string)
    }),
    Function::new("mcp.MCPRequest:GetIntSliceArgument(string, list(int)) list(int)", |m, args| several(m, args, int)),
    Function::new("mcp.MCPRequest:GetFloatSliceArgument(string, list(double)) list(double)", |m, args| {
        several(m, args, double)
    }),
    Function::new("mcp.MCPRequest:GetBoolSliceArgument(string, list(bool)) list(bool)", |m, args| {
        several(m, args, boolean)
    }),
];

fn parse<'a>(machine: &Machine<'a>, text: &str) -> Outcome<'a> {
    let message = machine.parse_json(text)?.unwrap_or_default();
    let Some(method) = message.get("method").and_then(Json::as_str) else {
        return fail!(machine, "failed to parse the MCP request: it is no JSON object with a method");
    };
    let exported = |key: &str| match key.split_at_checked(1) {
        _ if key == "uri" => "URI",
        Some((first, rest)) => &*machine.arena.alloc_str(&(first.to_ascii_uppercase() + rest)),
        None => &*machine.arena.alloc_str(key),
    };
    let params = message.get("params").and_then(Json::as_object).unwrap_or_default();
    let params = Json::object(machine.arena, params.iter().map(|(key, value)| (exported(key), value)));
    let if_it_is = |applies| if applies { params } else { Json::Null };
    let common = [
        ("Method", Json::Str(method)),
        ("ID", message.get("id").unwrap_or_default()),
        ("Paginated", if_it_is(method.ends_with("/list"))),
    ];
    let own = FIELDS.map(|(its_method, field)| (field, if_it_is(its_method == method)));
    Ok(Json::object(machine.arena, common.into_iter().chain(own)).into())
}

/// The tool's argument that a call names, and the call's default.
fn argument<'a>(args: &[Value<'a>]) -> (Option<Value<'a>>, Value<'a>) {
    let &[request, name, default] = args else { return (None, Value::Null) };
    let member = |of: Value<'a>, key| if let Map(map) = of { map.get(key) } else { None };
    ([Str("ToolCall"), Str("Arguments"), name].into_iter().try_fold(request, member), default)
}

fn one<'a>(args: &[Value<'a>], read: Reader) -> Value<'a> {
    let (found, default) = argument(args);
    found.and_then(read).unwrap_or(default)
}

/// Items of another type are left out.
fn several<'a>(machine: &Machine<'a>, args: &[Value<'a>], read: Reader) -> Outcome<'a> {
    match argument(args) {
        (Some(List(items)), _) => machine.step(items.len()).and_then(|()| machine.list(items.iter().filter_map(read))),
        (_, default) => Ok(default),
    }
}

fn string(value: Value<'_>) -> Option<Value<'_>> {
    matches!(value, Str(_)).then_some(value)
}

fn int(value: Value<'_>) -> Option<Value<'_>> {
    match value {
        Int(_) => Some(value),
        Double(number) => Some(Int(number as i64)),
        Str(text) => text.parse().ok().map(Int),
        _ => None,
    }
}

fn double(value: Value<'_>) -> Option<Value<'_>> {
    match value {
        Int(number) => Some(Double(number as f64)),
        Double(_) => Some(value),
        Str(text) => text.parse().ok().map(Double),
        _ => None,
    }
}

fn boolean(value: Value<'_>) -> Option<Value<'_>> {
    match value {
        Bool(_) => Some(value),
        Double(number) => Some(Bool(number != 0.0)),
        Str(text) => text.to_ascii_lowercase().parse().ok().map(Bool),
        _ => None,
    }
}
