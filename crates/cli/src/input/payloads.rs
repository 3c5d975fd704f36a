//! Documents that are no Kubernetes objects, for the ValidatingPolicies whose `evaluation.mode` asks for them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use ephor_json::{Arena, Document, Json};

use super::{Source, Syntax, has_extension};

/// Check requests are typed, so a field that a file leaves out reads as empty and is no error.
const ENVOY: &str = r#"{"attributes": {
    "source": {"address": {"socket_address": {"address": "", "port_value": 0}},
        "service": "", "labels": {}, "principal": "", "certificate": ""},
    "destination": {"address": {"socket_address": {"address": "", "port_value": 0}},
        "service": "", "labels": {}, "principal": "", "certificate": ""},
    "request": {"http": {"id": "", "method": "", "headers": {}, "path": "", "host": "", "scheme": "", "query": "",
        "fragment": "", "size": 0, "protocol": "", "body": ""}},
    "context_extensions": {}, "metadata_context": {"filter_metadata": {}},
    "route_metadata_context": {"filter_metadata": {}}, "tls_session": {"sni": ""}
}}"#;
const HTTP: &str = r#"{"attributes": {
    "method": "", "header": {}, "host": "", "protocol": "", "contentLength": 0, "body": "", "scheme": "", "path": "",
    "query": {}, "fragment": ""
}}"#;

/// What a policy judges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Resource,
    Json,
    Envoy,
    Http,
}

impl Form {
    pub(crate) fn of_mode(mode: &str) -> Self {
        [Form::Json, Form::Envoy, Form::Http].into_iter().find(|form| form.mode() == mode).unwrap_or(Form::Resource)
    }

    /// As `evaluation.mode` spells it.
    pub(crate) fn mode(self) -> &'static str {
        match self {
            Form::Resource => "Kubernetes",
            Form::Json => "JSON",
            Form::Envoy => "Envoy",
            Form::Http => "HTTP",
        }
    }
}

pub(crate) fn load(path: &Path, form: Form) -> Result<Arc<Document>> {
    ensure!(has_extension(path, &["json", "yaml", "yml"]), "{}: a payload must be JSON or YAML", path.display());
    let manifest = Source::read(path)?.only_document(Syntax::Payload)?;
    let (payload, arena) = (manifest.json(), Arena::new());
    ensure!(payload.as_object().is_some(), manifest.error("", "a payload must be an object"));
    let payload = match form {
        Form::Envoy => completed(&arena, payload, Json::parse(&arena, ENVOY)?),
        Form::Http => completed(&arena, payload, Json::parse(&arena, HTTP)?),
        _ if has_extension(path, &["json"]) => with_doubles(&arena, payload),
        _ => payload,
    };
    Ok(Arc::new(payload.into()))
}

/// `value` with every field of `empty`, and under that spelling: files have both `portValue` and `port_value`.
fn completed<'a>(arena: &'a Arena, value: Json<'a>, empty: Json<'a>) -> Json<'a> {
    let (Json::Object(given), Json::Object(fields)) = (value, empty) else {
        return if value.is_null() { empty } else { value };
    };
    let plain = |name: &str| name.replace('_', "").to_ascii_lowercase();
    let member = |(key, value): (&'a str, Json<'a>)| match fields.iter().find(|(name, _)| plain(name) == plain(key)) {
        Some((name, empty)) => (name, completed(arena, value, empty)),
        None => (key, value),
    };
    Json::object(arena, fields.iter().chain(given.iter().map(member)))
}

/// Go decodes every JSON number as a double, and the arithmetic of policies relies on that.
fn with_doubles<'a>(arena: &'a Arena, value: Json<'a>) -> Json<'a> {
    match value {
        Json::Int(number) => Json::Float(number as f64),
        Json::Array(items) => Json::array(arena, items.iter().map(|item| with_doubles(arena, *item))),
        Json::Object(object) => {
            Json::object(arena, object.iter().map(|(key, value)| (key, with_doubles(arena, value))))
        }
        _ => value,
    }
}
