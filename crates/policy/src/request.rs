//! What is being judged: an admission request, real or invented for a scan or a file.

use ephor_formats::api::group_and_version;
use ephor_jmespath::image::DefaultRegistry;
use ephor_json::{Arena, Json, Object};

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub origin: Origin,
    pub operation: Operation,
    pub resource: ResourceType<'a>,
    pub subresource: &'a str,
    /// Empty for a cluster-scoped object, except that the API server gives a Namespace its own name.
    pub namespace: &'a str,
    /// Empty on a create that uses `generateName`.
    pub name: &'a str,
    /// Null on DELETE.
    pub object: Json<'a>,
    /// Null on CREATE and CONNECT.
    pub old_object: Json<'a>,
    pub dry_run: bool,
    /// The whole AdmissionRequest, which expressions read as `request`.
    pub review: Json<'a>,
    pub settings: ContextSettings<'a>,
    pub given: Given<'a>,
    pub focus: Focus<'a>,
}

/// How much of [`crate::Stage::Generate`] or [`crate::Stage::MutateExisting`] is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Focus<'a> {
    /// This classic rule alone.
    pub rule: Option<&'a str>,
    /// A rule passes if the request triggers it, and works out no object.
    pub triggers_only: bool,
    /// The request's object is a MutatingPolicy's only target.
    pub itself: bool,
}

/// The engine's settings that shape the variables of classic rules.
#[derive(Clone, Copy, Debug)]
pub struct ContextSettings<'a> {
    pub default_registry: DefaultRegistry<'a>,
    /// The bytes of JSON that one rule's context entries may load; 0 is no limit.
    pub max_context_size: usize,
}

/// What the command line tells classic rules in place of a cluster. Each part is an object, or null.
#[derive(Clone, Copy, Debug, Default)]
pub struct Given<'a> {
    /// Merged over the built-in variables, and hidden by a context entry that loads. `request.object` and
    /// `request.oldObject` change the objects that rules see.
    pub variables: Json<'a>,
    /// More of the same for single rules, by rule name. They also serve a rule's copies for Pod controllers, and are
    /// merged over `element`.
    pub rule_variables: Json<'a>,
    /// `userInfo`, `roles` and `clusterRoles`, in place of the review's user and a lookup of its roles.
    pub requester: Json<'a>,
}

impl Default for ContextSettings<'_> {
    fn default() -> Self {
        ContextSettings { default_registry: DefaultRegistry::DOCKER, max_context_size: 2 << 20 }
    }
}

/// Who is asking. Only what Kyverno's users see differ between them depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Admission,
    Scan,
    /// A controller that generates, changes or deletes objects, whatever the policy says of admission and scans.
    Background,
    CommandLine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceType<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub plural: &'a str,
    /// A review of a subresource names that subresource's kind, such as `Scale`, until the caller looks up the parent's.
    pub kind: &'a str,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("request.{field} must be {expected}")]
pub struct MalformedRequest {
    field: &'static str,
    expected: &'static str,
}

impl<'a> Request<'a> {
    /// Reads the `request` member of an AdmissionReview.
    pub fn from_review(arena: &'a Arena, review: Json<'a>) -> Result<Self, MalformedRequest> {
        let malformed = |field, expected| MalformedRequest { field, expected };
        let operation = Operation::parse(review.text_at(&["operation"]))
            .ok_or(malformed("operation", "CREATE, UPDATE, DELETE or CONNECT"))?;
        let resource = ResourceType {
            group: review.text_at(&["resource", "group"]),
            version: review.text_at(&["resource", "version"]),
            plural: review.text_at(&["resource", "resource"]),
            kind: review.text_at(&["kind", "kind"]),
        };
        if resource.plural.is_empty() {
            return Err(malformed("resource.resource", "a name"));
        }
        let namespace = review.text_at(&["namespace"]);
        let object_namespace = if resource.is_namespace() { "" } else { namespace };
        let object = |field| match review.get(field).unwrap_or_default() {
            Json::Null => Ok(Json::Null),
            Json::Object(object) => Ok(Json::Object(identified(arena, object, review, object_namespace))),
            _ => Err(malformed(field, "an object or null")),
        };
        Ok(Request {
            origin: Origin::Admission,
            operation,
            resource,
            subresource: review.text_at(&["subResource"]),
            namespace,
            name: review.text_at(&["name"]),
            object: object("object")?,
            old_object: object("oldObject")?,
            dry_run: review.get("dryRun") == Some(Json::Bool(true)),
            review,
            settings: ContextSettings::default(),
            given: Given::default(),
            focus: Focus::default(),
        })
    }

    /// The request that nobody in particular would make for `object`. An UPDATE changes nothing.
    pub fn simulate(arena: &'a Arena, object: Json<'a>, plural: &'a str, operation: Operation, origin: Origin) -> Self {
        let api_version = object.text_at(&["apiVersion"]);
        let (group, version) = group_and_version(api_version);
        let resource = ResourceType { group, version, plural, kind: object.text_at(&["kind"]) };
        let (name, namespace) = (object.text_at(&["metadata", "name"]), object.text_at(&["metadata", "namespace"]));
        let (object, old_object) = match operation {
            Operation::Create | Operation::Connect => (object, Json::Null),
            Operation::Update => (object, object),
            Operation::Delete => (Json::Null, object),
        };
        let typed = |key, value| {
            Json::object(arena, [("group", Json::Str(group)), (key, Json::Str(value)), ("version", Json::Str(version))])
        };
        let (kind, plural) = (typed("kind", resource.kind), typed("resource", plural));
        let members = [
            ("dryRun", Json::Bool(false)),
            ("kind", kind),
            ("name", Json::Str(name)),
            ("namespace", Json::Str(namespace)),
            ("object", object),
            ("oldObject", old_object),
            ("operation", Json::Str(operation.as_str())),
            ("options", Json::Null),
            ("requestKind", kind),
            ("requestResource", plural),
            ("resource", plural),
            ("userInfo", Json::Object(Object::EMPTY)),
        ];
        let review = Json::object(arena, members.into_iter().filter(|member| member.1 != Json::Str("")));
        let (subresource, dry_run, settings, given) = ("", false, ContextSettings::default(), Given::default());
        Request {
            origin,
            operation,
            resource,
            subresource,
            namespace,
            name,
            object,
            old_object,
            dry_run,
            review,
            settings,
            given,
            focus: Focus::default(),
        }
    }

    /// This request after a mutation.
    #[must_use]
    pub fn with_object(&self, arena: &'a Arena, object: Json<'a>) -> Self {
        Request { object, review: self.review_with(arena, "object", object), ..*self }
    }

    pub(crate) fn with_old_object(&self, arena: &'a Arena, old_object: Json<'a>) -> Self {
        Request { old_object, review: self.review_with(arena, "oldObject", old_object), ..*self }
    }

    pub(crate) fn with_operation(&self, arena: &'a Arena, operation: Operation) -> Self {
        let (mut given, verb) = (self.given, Json::Str(operation.as_str()));
        if let (Json::Object(all), Some(Json::Object(request))) = (given.variables, given.variables.get("request")) {
            given.variables =
                Json::Object(all.with(arena, "request", Json::Object(request.without(arena, "operation"))));
        }
        Request { operation, review: self.review_with(arena, "operation", verb), given, ..*self }
    }

    pub(crate) fn review_with(&self, arena: &'a Arena, key: &'a str, value: Json<'a>) -> Json<'a> {
        Json::Object(self.review.as_object().unwrap_or_default().with(arena, key, value))
    }

    /// The object that the request is about: the new one, or on DELETE the old one.
    pub fn subject(&self) -> Json<'a> {
        if self.object.is_null() { self.old_object } else { self.object }
    }
}

/// The object with the type and namespace that the request gives it. Options such as `PodExecOptions` have neither.
fn identified<'a>(arena: &'a Arena, mut object: Object<'a>, review: Json<'a>, namespace: &'a str) -> Object<'a> {
    let original = Json::Object(object);
    let (group, version) = (review.text_at(&["kind", "group"]), review.text_at(&["kind", "version"]));
    if original.text_at(&["apiVersion"]).is_empty() {
        let api_version = if group.is_empty() { version } else { arena.alloc_str(&format!("{group}/{version}")) };
        object = object.with(arena, "apiVersion", Json::Str(api_version));
    }
    if original.text_at(&["kind"]).is_empty() {
        object = object.with(arena, "kind", Json::Str(review.text_at(&["kind", "kind"])));
    }
    if original.text_at(&["metadata", "namespace"]) != namespace {
        let metadata = object.get("metadata").and_then(Json::as_object).unwrap_or_default();
        let metadata = match namespace {
            "" => metadata.without(arena, "namespace"),
            _ => metadata.with(arena, "namespace", Json::Str(namespace)),
        };
        object = object.with(arena, "metadata", Json::Object(metadata));
    }
    object
}

impl ResourceType<'_> {
    pub fn is_namespace(&self) -> bool {
        self.plural == "namespaces" && self.group.is_empty()
    }
}

impl Operation {
    pub const ALL: [Operation; 4] = [Self::Create, Self::Update, Self::Delete, Self::Connect];

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|operation| operation.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}
