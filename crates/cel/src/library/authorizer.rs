//! Kubernetes' `authorizer`. Each check is a SubjectAccessReview.

use ephor_formats::account;
use ephor_json::{Json, Object};
use ephor_lookup::{Collection, Lookup};

use super::{Function, function};
use crate::eval::{Machine, Outcome};
use crate::value::Opaque::{Check, Decision};
use crate::value::Value::{Bool, Opaque, Str};

/// A review in the making. Which of its parts may be set next is left to the static types.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct AccessCheck<'a> {
    /// In the shape of a request's `userInfo`.
    user: Json<'a>,
    attributes: Object<'a>,
}

/// A function that sets one attribute to its argument.
macro_rules! setter {
    ($from:literal, $name:literal, $to:literal) => {
        function!(
            concat!("kubernetes.authorization.", $from, ":", $name, "(string) kubernetes.authorization.", $to),
            |m, [Opaque(Check(check)), Str(text)]| set(m, *check, $name, text)
        )
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    setter!("Authorizer", "path", "PathCheck"),
    setter!("Authorizer", "group", "GroupCheck"),
    setter!("GroupCheck", "resource", "ResourceCheck"),
    setter!("ResourceCheck", "subresource", "ResourceCheck"),
    setter!("ResourceCheck", "namespace", "ResourceCheck"),
    setter!("ResourceCheck", "name", "ResourceCheck"),
    setter!("ResourceCheck", "fieldSelector", "ResourceCheck"),
    setter!("ResourceCheck", "labelSelector", "ResourceCheck"),
    function!(
        "kubernetes.authorization.Authorizer:serviceAccount(string, string) kubernetes.authorization.Authorizer",
        |m, [Opaque(Check(check)), Str(namespace), Str(name)]| {
            let username = m.print(account::username(namespace, name))?;
            let groups = ["system:serviceaccounts", m.print(format_args!("system:serviceaccounts:{namespace}"))?];
            let user = [("username", Json::Str(username)), ("groups", Json::array(m.arena, groups.map(Json::Str)))];
            m.opaque(Check(AccessCheck { user: Json::object(m.arena, user), ..*check }))
        }
    ),
    function!("kubernetes.authorization.$:check(string) kubernetes.authorization.Decision", |m,
                                                                                             [
        Opaque(Check(check)),
        Str(verb),
    ]| review(
        m, *check, verb
    ))
    .for_each(&["PathCheck", "ResourceCheck"]),
    function!("kubernetes.authorization.Decision:allowed() bool", |_, [Opaque(&Decision { allowed, .. })]| {
        Ok(Bool(allowed))
    }),
    function!("kubernetes.authorization.Decision:reason() string", |_, [Opaque(&Decision { reason, .. })]| {
        Ok(Str(reason))
    }),
    function!("kubernetes.authorization.Decision:errored() bool", |_, [Opaque(&Decision { error, .. })]| {
        Ok(Bool(!error.is_empty()))
    }),
    function!("kubernetes.authorization.Decision:error() string", |_, [Opaque(&Decision { error, .. })]| Ok(Str(
        error
    ))),
];

impl<'a> Machine<'a> {
    /// `authorizer`, or `authorizer.requestResource`.
    #[inline(never)]
    pub(crate) fn authorizer(&self, about_request: bool) -> Outcome<'a> {
        let request = self.inputs.request;
        let known = [
            ("group", request.text_at(&["resource", "group"])),
            ("resource", request.text_at(&["resource", "resource"])),
            ("subresource", request.text_at(&["subResource"])),
            ("namespace", request.text_at(&["namespace"])),
            ("name", request.text_at(&["name"])),
        ];
        self.reserve(size_of_val(&known))?;
        let attributes = known.into_iter().filter(|(_, text)| about_request && !text.is_empty());
        let attributes = Object::new(self.arena, attributes.map(|(name, text)| (name, Json::Str(text))));
        self.opaque(Check(AccessCheck { user: request.get("userInfo").unwrap_or_default(), attributes }))
    }
}

fn set<'a>(machine: &Machine<'a>, check: AccessCheck<'a>, name: &'static str, text: &'a str) -> Outcome<'a> {
    let value = match name {
        "path" | "resource" if text.trim().is_empty() => {
            return Err(machine.fault(format_args!("{name} must not be empty")));
        }
        "fieldSelector" | "labelSelector" => Json::object(machine.arena, [("rawSelector", Json::Str(text))]),
        _ => Json::Str(text),
    };
    machine.reserve(size_of_val(check.attributes.members()))?;
    machine.opaque(Check(AccessCheck { attributes: check.attributes.with(machine.arena, name, value), ..check }))
}

fn review<'a>(machine: &Machine<'a>, check: AccessCheck<'a>, verb: &'a str) -> Outcome<'a> {
    if verb.trim().is_empty() {
        return Err(machine.fault("must specify verb"));
    }
    let arena = machine.arena;
    let subject = [("user", "username"), ("uid", "uid"), ("groups", "groups"), ("extra", "extra")];
    let subject = subject.into_iter().filter_map(|(name, field)| Some((name, check.user.get(field)?)));
    let kind = if check.attributes.get("path").is_some() { "nonResourceAttributes" } else { "resourceAttributes" };
    let attributes = Json::Object(check.attributes.with(arena, "verb", Json::Str(verb)));
    let api_version = "authorization.k8s.io/v1";
    let spec = Json::object(arena, subject.chain([(kind, attributes)]));
    let body = [("apiVersion", Json::Str(api_version)), ("kind", Json::Str("SubjectAccessReview")), ("spec", spec)];
    let body = machine.print(Json::object(arena, body))?.to_owned();
    let collection = Collection {
        api_version: api_version.into(),
        resource: "subjectaccessreviews".into(),
        namespace: String::new(),
    };
    machine.opaque(match machine.ask(Lookup::Create { collection, body })? {
        Ok(reply) => Decision {
            allowed: reply.at(&["status", "allowed"]) == Some(Json::Bool(true)),
            reason: reply.text_at(&["status", "reason"]),
            error: reply.text_at(&["status", "evaluationError"]),
        },
        Err(failure) => Decision { allowed: false, reason: "", error: machine.print(failure)? },
    })
}
