//! The request that a resource in a file stands for.

use ephor_json::{Arena, Json};
use ephor_policy::{Given, Operation, Origin, Request, ResourceType, Stage};
use serde::Serialize;
use serde_json::Value;

use super::World;
use crate::input::payloads::Form;
use crate::input::policies::{Family, Loaded};
use crate::input::values::{Requester, RuleValues, Subresource};

/// Who Kyverno says is asking when it tries one of Kubernetes' own policies.
const STAND_IN_USER: &str = "system:kyverno:background-scan";

impl World {
    /// Without an operation, the values name it.
    pub(crate) fn request<'a>(
        &'a self,
        arena: &'a Arena,
        loaded: &Loaded,
        object: Json<'a>,
        operation: Option<Operation>,
    ) -> Request<'a> {
        let is_classic = loaded.family.is_classic();
        let mut given =
            if is_classic { self.given(arena, &loaded.policy().identity().name, object) } else { Given::default() };
        let named = Operation::parse(given.variables.text_at(&["request", "operation"])).or(self.operation);
        if let Some(operation) = operation.filter(|_| named.is_some()) {
            given.variables = set(arena, given.variables, &["request", "operation"], Json::Str(operation.as_str()));
        }
        // Only the variable says CONNECT.
        let operation = operation.or(named).filter(|given| *given != Operation::Connect).unwrap_or(Operation::Create);
        let is_native = loaded.family == Family::Native;
        let operation = if is_native { Operation::Create } else { operation };

        let plural = self.kinds.plural(object.text_at(&["apiVersion"]), object.text_at(&["kind"]));
        let mut request = Request::simulate(arena, object, arena.alloc_str(&plural), operation, Origin::CommandLine);
        if let Some(Subresource { subresource, parent_resource: parent }) = self.subresource(request.resource) {
            let (plural, name) = subresource.name.split_once('/').unwrap_or((&parent.name, ""));
            request.resource =
                ResourceType { group: &parent.group, version: &parent.version, plural, kind: &parent.kind };
            request.subresource = if is_classic { name } else { "" };
        }
        let stand_in = is_native.then(|| with_user(self.requester.clone().unwrap_or_default()));
        if let Some(requester) = stand_in.as_ref().or(self.requester.as_ref()) {
            given.requester = json(arena, requester);
            let (review, user) = (request.review.as_object(), given.requester.get("userInfo"));
            request.review = Json::Object(review.unwrap_or_default().with(arena, "userInfo", user.unwrap_or_default()));
        }
        Request { given, ..request }
    }

    /// With [`World::as_in_cluster`], the request as it reaches the controller that runs this stage.
    pub(crate) fn as_controllers_see<'a>(&'a self, request: Request<'a>, loaded: &Loaded, stage: Stage) -> Request<'a> {
        let origin = match stage {
            _ if !self.as_in_cluster || loaded.form != Form::Resource => return request,
            Stage::MutateExisting | Stage::Generate | Stage::Delete => Origin::Background,
            _ if loaded.policy().runs_at_admission() => Origin::Admission,
            _ => Origin::Scan,
        };
        Request { origin, settings: self.engine.settings.context(), ..request }
    }

    fn subresource(&self, of: ResourceType<'_>) -> Option<&Subresource> {
        self.values.subresources.iter().find(|Subresource { subresource: own, .. }| {
            own.group == of.group && own.version == of.version && own.kind == of.kind
        })
    }

    /// The values for one policy and one object.
    fn given<'a>(&'a self, arena: &'a Arena, policy: &str, object: Json<'_>) -> Given<'a> {
        let (values, name) = (&self.values, object.text_at(&["metadata", "name"]));
        let own = values.policies.iter().filter(|values| values.name == policy);
        let for_object = own.clone().flat_map(|values| &values.resources).filter(|values| values.name == name);
        let variables = values.global_values.iter().chain(for_object.flat_map(|values| &values.values));
        let of_rule = |rule: &'a RuleValues| {
            // Kyverno uses a list's first element in every turn of the loop.
            let firsts = rule.foreach_values.iter().filter_map(|(key, list)| Some((key, list.first()?)));
            (rule.name.as_str(), nested(arena, rule.values.iter().chain(firsts)))
        };
        let rules: Vec<_> = own.flat_map(|values| &values.rules).map(of_rule).collect();
        Given {
            variables: nested(arena, variables.chain(&self.overrides)),
            rule_variables: if rules.is_empty() { Json::Null } else { Json::object(arena, rules) },
            requester: Json::Null,
        }
    }
}

fn with_user(mut requester: Requester) -> Requester {
    let user = &mut requester.user_info;
    for name in [&mut user.username, &mut user.uid].into_iter().filter(|name| name.is_empty()) {
        *name = STAND_IN_USER.into();
    }
    if user.groups.is_empty() {
        user.groups.push(STAND_IN_USER.into());
    }
    requester
}

/// One object from values by dotted path; null if there are none.
fn nested<'a>(arena: &'a Arena, variables: impl Iterator<Item = (&'a String, &'a Value)>) -> Json<'a> {
    variables.fold(Json::Null, |all, (path, value)| set(arena, all, &segments(path), json(arena, value)))
}

/// Splits at the dots that are not between double quotes.
fn segments(path: &str) -> Vec<&str> {
    let mut quoted = false;
    let is_separator = |c| {
        quoted ^= c == '"';
        c == '.' && !quoted
    };
    path.splitn(ephor_json::MAX_DEPTH / 8, is_separator).map(|segment| segment.trim_matches('"')).collect()
}

/// `target` with `value` at the path. Maps are merged.
fn set<'a>(arena: &'a Arena, target: Json<'a>, path: &[&'a str], value: Json<'a>) -> Json<'a> {
    match (path, target, value) {
        ([key, rest @ ..], ..) => {
            let member = set(arena, target.get(key).unwrap_or_default(), rest, value);
            Json::Object(target.as_object().unwrap_or_default().with(arena, key, member))
        }
        ([], Json::Object(_), Json::Object(members)) => {
            members.iter().fold(target, |target, (key, member)| set(arena, target, &[key], member))
        }
        _ => value,
    }
}

fn json<'a>(arena: &'a Arena, value: &impl Serialize) -> Json<'a> {
    serde_json::to_value(value).and_then(|value| Json::read(arena, &value)).unwrap_or_default()
}
