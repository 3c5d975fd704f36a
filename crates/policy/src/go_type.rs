//! Go's names for the types of JSON values, which some of Kyverno's messages quote.

use ephor_json::Json;

pub(crate) fn go_type(value: Json<'_>) -> &'static str {
    match value {
        Json::Null => "<nil>",
        Json::Bool(_) => "bool",
        Json::Int(_) => "int64",
        Json::Float(_) => "float64",
        Json::Str(_) => "string",
        Json::Array(_) => "[]interface {}",
        Json::Object(_) => "map[string]interface {}",
    }
}
