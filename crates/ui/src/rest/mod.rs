//! Policy Reporter's REST API, under `/v1` and `/v2`. Every route reads through the caller's view.

mod counts;
mod lists;
mod paging;
mod question;
mod targets;
#[cfg(test)]
mod tests;

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use self::counts::Axis;
use self::question::Question;
use crate::App;
use crate::index::Status;
use crate::server::{Call, Reply};

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("there is no such route")]
    NoRoute,
    /// Also for one that the caller may not see.
    #[error("there is no resource with this ID")]
    NoResource,
    #[error("this route takes only {0}")]
    Method(Method),
    #[error("{0}: {1}")]
    Parameter(&'static str, String),
}

pub(crate) fn answer(app: &App, call: &Call) -> Option<Reply> {
    let parts: Vec<_> = call.path.split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
    let parts: Vec<&str> = parts.iter().map(|part| &**part).collect();
    let (version, path) =
        parts.split_first().filter(|(it, _)| matches!(**it, "v1" | "v2") && !app.config.disable_rest)?;
    let method = if path == ["namespaces", "resolve-selector"] { Method::POST } else { Method::GET };
    let routed = match Question::read(app, call) {
        _ if call.method != method => Err(Refusal::Method(method)),
        Ok(question) if *version == "v1" => first_version(question, path),
        Ok(question) => second_version(question, path),
        Err(refusal) => Err(refusal),
    };
    Some(routed.unwrap_or_else(|refusal| {
        let status = match refusal {
            Refusal::NoRoute | Refusal::NoResource => StatusCode::NOT_FOUND,
            Refusal::Method(_) => StatusCode::METHOD_NOT_ALLOWED,
            Refusal::Parameter(..) => StatusCode::BAD_REQUEST,
        };
        Reply { status, ..Reply::json(&json!({"error": refusal.to_string()})) }
    }))
}

fn first_version(mut question: Question<'_>, path: &[&str]) -> Result<Reply, Refusal> {
    let value = match path {
        ["targets"] => targets::list(&question),
        ["namespaces"] => lists::namespaces(&question),
        ["policy-reports"] => return lists::reports(&question.scoped(true)),
        ["cluster-policy-reports"] => return lists::reports(&question.scoped(false)),
        ["rule-status-count"] => {
            let named = |name| question.call.query.all(name).map(String::from).collect();
            (question.filter.policies, question.filter.rules) = (named("policy"), named("rule"));
            counts::status_list(&question)
        }
        ["html-report", "violations"] => {
            if question.filter.statuses.is_empty() {
                question.filter.statuses = Status::PROBLEMS.into();
            }
            return Ok(crate::export::html(question.app, &question.call.scope, &question.filter));
        }
        [scope @ ("namespaced-resources" | "cluster-resources"), route] => {
            let namespaced = *scope == "namespaced-resources";
            let question = question.scoped(namespaced);
            match *route {
                "results" => return lists::results(&question, |_| true),
                "resources" => return Ok(lists::resources(&question)),
                "status-counts" if namespaced => counts::status_list_by_namespace(&question),
                "status-counts" => counts::status_list(&question),
                "policies" => lists::distinct(&question, |facet| &facet.policy),
                "kinds" => lists::distinct(&question, |facet| &facet.kind),
                "categories" => lists::distinct(&question, |facet| &facet.category),
                "sources" => lists::distinct(&question, |facet| &facet.source),
                _ => return Err(Refusal::NoRoute),
            }
        }
        _ => return Err(Refusal::NoRoute),
    };
    Ok(Reply::json(&value))
}

fn second_version(question: Question<'_>, path: &[&str]) -> Result<Reply, Refusal> {
    let value = match path {
        ["targets"] => targets::by_type(&question),
        ["namespaces"] => lists::namespaces(&question),
        ["namespaces", "resolve-selector"] => lists::selected_namespaces(&question)?,
        ["sources"] => lists::distinct(&question, |facet| &facet.source),
        ["sources", "categories"] => counts::categories(&question),
        ["sources", source, "use-resources"] => lists::uses_resources(&question.of_source(source)),
        ["sources", source, axis] => counts::total(&question.of_source(source), Axis::named(axis)?),
        ["policies"] => counts::policies(&question),
        ["findings"] => counts::findings(&question, Axis::Status),
        ["severity-findings"] => counts::findings(&question, Axis::Severity),
        ["total-results"] => {
            let items =
                counts::by_source(&question, json!({"id": "", "uid": "", "name": "", "kind": "", "apiVersion": ""}));
            json!({"count": items.len(), "items": items})
        }
        ["results-without-resources"] => return lists::results(&question, |hit| hit.resource().name.is_empty()),
        ["properties", name] => lists::property(&question, name),
        [scope @ ("namespace-scoped" | "cluster-scoped"), route @ ..] => {
            let namespaced = *scope == "namespace-scoped";
            let question = question.scoped(namespaced);
            match route {
                ["results"] => return lists::results(&question, |_| true),
                ["resource-results"] => return lists::resource_results(&question),
                ["kinds"] => lists::distinct(&question, |facet| &facet.kind),
                [source, axis] if namespaced => counts::by_namespace(&question.of_source(source), Axis::named(axis)?),
                [source, axis] => counts::total(&question.of_source(source), Axis::named(axis)?),
                _ => return Err(Refusal::NoRoute),
            }
        }
        ["resource", id, route @ ..] => {
            let (question, subject) = question.of_resource(id)?;
            match route {
                [] => lists::resource(&subject.resource),
                ["results"] => return lists::results(&question, |_| true),
                ["resource-results"] => counts::by_source(&question, lists::resource(&subject.resource)).into(),
                ["source-categories"] => counts::categories(&question),
                [axis] => counts::flat_by_source(&question, Axis::named(axis)?),
                _ => return Err(Refusal::NoRoute),
            }
        }
        _ => return Err(Refusal::NoRoute),
    };
    Ok(Reply::json(&value))
}

/// An object with the members of another that are not empty, like Go's `omitempty`.
fn with(mut object: Value, optional: Value) -> Value {
    if let (Value::Object(members), Value::Object(optional)) = (&mut object, optional) {
        let is_empty = |value: &Value| value == "" || *value == json!({}) || *value == json!([]);
        members.extend(optional.into_iter().filter(|(_, value)| !is_empty(value)));
    }
    object
}
