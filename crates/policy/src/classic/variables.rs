//! The built-in variables, and those that the command line supplies.

use ephor_formats::account;
use ephor_formats::workload::RULE_PREFIXES;
use ephor_jmespath::{Error, Query, Template};
use ephor_json::{Arena, Json, Object};
use serde_json::Value;

use super::scope::Run;
use crate::evaluate::Halt;
use crate::matcher::Requester;
use crate::{Given, Needed, Origin, Request};

const BUILT_IN: [&str; 4] = ["request", "images", "serviceAccountName", "serviceAccountNamespace"];
const ROLE_LISTS: [&str; 2] = ["roles", "clusterRoles"];

#[inline]
pub(super) fn get<'a>(run: &Run<'a>, name: &str) -> Result<Option<Json<'a>>, Error> {
    if let Some(request) = run.request.get().filter(|_| name == "request") {
        return Ok(Some(request));
    }
    let given = given(run).into_iter().filter_map(|all| all.get(name));
    let value = built_in(run, name)?.into_iter().chain(given).reduce(|old, new| merge(run.scene.arena, old, new));
    if name == "request" {
        run.request.set(value);
    }
    Ok(value)
}

pub(super) fn names<'a>(run: &Run<'a>) -> Vec<&'a str> {
    let given =
        given(run).into_iter().flat_map(|all| all.as_object().unwrap_or_default().iter().map(|member| member.0));
    BUILT_IN.into_iter().chain(given).collect()
}

pub(super) fn is_given(run: &Run<'_>, name: &str) -> bool {
    given(run).iter().any(|all| all.get(name).is_some())
}

fn given<'a>(run: &Run<'a>) -> [Json<'a>; 2] {
    [run.scene.request.given.variables, given_to_rule(run)]
}

/// A rule's values also serve its copies for Pod controllers.
pub(super) fn given_to_rule<'a>(run: &Run<'a>) -> Json<'a> {
    let (Json::Object(rules), name) = (run.scene.request.given.rule_variables, &*run.traits.rule) else {
        return Json::Null;
    };
    let mut sources = RULE_PREFIXES.into_iter().filter_map(|prefix| name.strip_prefix(prefix));
    sources.find_map(|source| rules.get(source)).unwrap_or_default()
}

fn built_in<'a>(run: &Run<'a>, name: &str) -> Result<Option<Json<'a>>, Error> {
    let service_account = || Some(account::parse(Requester::of(run.scene.request)?.username()).unwrap_or_default());
    Ok(match name {
        "request" => Some(request(run, run.traits.reads_roles).map_err(|halt| load_error(run, halt))?),
        "images" => {
            if run.images.get().is_none() {
                run.images.set(Some(run.traits.extractors.images(run)?));
            }
            run.images.get().filter(|images| !images.is_null())
        }
        "serviceAccountNamespace" => service_account().map(|(namespace, _)| Json::Str(namespace)),
        "serviceAccountName" => service_account().map(|(_, name)| Json::Str(name)),
        _ => None,
    })
}

fn load_error(run: &Run<'_>, halt: Halt) -> Error {
    match halt {
        Halt::Needed(Needed(lookup)) => Error::Needed(lookup),
        Halt::Failed(cause) => {
            run.impaired.set(true);
            Error::Load(cause)
        }
    }
}

/// Outside admission `request` has only the members that Kyverno gives it there, so that reading another is an error.
pub(super) fn request<'a>(run: &Run<'a>, with_roles: bool) -> Result<Json<'a>, Halt> {
    let (request, arena) = (run.scene.request, run.scene.arena);
    let requester = || Requester::of(request);
    let mut value = match request.origin {
        Origin::Admission | Origin::Background => request.review.as_object().unwrap_or_default(),
        Origin::Scan | Origin::CommandLine => {
            let members = [
                ("namespace", Json::Str(request.namespace)),
                ("object", request.object),
                ("oldObject", request.old_object),
                ("operation", Json::Str(request.operation.as_str())),
                ("userInfo", requester().map_or(Json::Null, |requester| requester.user_info)),
            ];
            Object::new(arena, members.into_iter().filter(|member| !member.1.is_null()))
        }
    };
    if let Some(requester) = with_roles.then(requester).flatten() {
        let roles = requester.roles(run.scene)?;
        for key in ROLE_LISTS {
            if let Some(list @ Json::Array([_, ..])) = roles.get(key) {
                value = value.with(arena, key, list);
            }
        }
    }
    Ok(Json::Object(value))
}

/// Whether some query in a part of a spec may read the requester's roles.
pub(super) fn reads_roles(value: &Value) -> bool {
    let is_roles = |path: &Vec<&str>| match path.as_slice() {
        ["request"] => true,
        ["request", list, ..] => ROLE_LISTS.contains(list),
        _ => false,
    };
    let in_text = |text: &str| text.contains("request") && Template::text(text).reads().iter().any(is_roles);
    let in_query = |text: &str| Query::with_holes(text).is_ok_and(|query| query.reads().iter().any(is_roles));
    match value {
        Value::String(text) => in_text(text),
        Value::Array(items) => items.iter().any(reads_roles),
        Value::Object(members) => members.iter().any(|(key, member)| match (key.as_str(), member) {
            ("jmesPath" | "list", Value::String(text)) => in_query(text),
            _ => in_text(key) || reads_roles(member),
        }),
        _ => false,
    }
}

/// The request with the given variables under `request.object` and `request.oldObject` moved into its objects.
pub(crate) fn with_given_objects<'a>(arena: &'a Arena, request: &'a Request<'a>) -> &'a Request<'a> {
    let Json::Object(variables) = request.given.variables else { return request };
    let Some(Json::Object(given)) = variables.get("request") else { return request };
    let changed = |key, object| given.get(key).map_or(object, |changes| merge(arena, object, changes));
    let (object, old_object) = (changed("object", request.object), changed("oldObject", request.old_object));
    let rest = Json::Object(given.without(arena, "object").without(arena, "oldObject"));
    let given = Given { variables: Json::Object(variables.with(arena, "request", rest)), ..request.given };
    arena.alloc(Request { given, ..request.with_object(arena, object).with_old_object(arena, old_object) })
}

/// Maps are merged member by member; anything else is replaced.
pub(super) fn merge<'a>(arena: &'a Arena, old: Json<'a>, new: Json<'a>) -> Json<'a> {
    let (Json::Object(old), Json::Object(new)) = (old, new) else { return new };
    let changed = new.iter().map(|(key, value)| (key, old.get(key).map_or(value, |old| merge(arena, old, value))));
    Json::object(arena, old.iter().chain(changed))
}
