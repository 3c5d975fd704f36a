//! What either form of a policy does to one admission request.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use ephor_convert::Case;
use ephor_formats::api::group_and_version;
use ephor_json::{Arena, Document, Json};
use ephor_lookup::Answers;
use ephor_policy::{Operation, Outcome, Request, Stage};
use serde::Deserialize;
use serde_json::Value;

use crate::input::policies::Loaded;
use crate::pipeline::Pipeline;

#[derive(Default)]
pub(super) struct Effect {
    pub(super) results: Vec<Finding>,
    /// The request's object, if it has changed.
    pub(super) patched: Option<Value>,
    pub(super) generated: Vec<Value>,
}

pub(super) struct Finding {
    /// The position of the policy among those that ran.
    pub(super) policy: usize,
    pub(super) rule: String,
    pub(super) stage: Stage,
    pub(super) outcome: Outcome,
    pub(super) denies: bool,
    pub(super) message: String,
}

/// The requests that an API server could send about the case's object.
pub(super) fn requests<'a>(arena: &'a Arena, case: &'a Case) -> Result<Vec<Request<'a>>> {
    let (new, old) = (Json::read(arena, &case.object)?, Json::read(arena, &case.old_object)?);
    let (group, version) = group_and_version(&case.of.api_version);
    let typed = |key, value| {
        Json::object(arena, [("group", Json::Str(group)), (key, Json::Str(value)), ("version", Json::Str(version))])
    };
    let own = |field| Json::Str(new.text_at(&["metadata", field]));
    let shared = [
        ("dryRun", Json::Bool(false)),
        ("kind", typed("kind", case.of.kind.as_str())),
        ("name", own("name")),
        ("namespace", own(if case.of.kind == "Namespace" { "name" } else { "namespace" })),
        ("resource", typed("resource", case.of.plural.as_str())),
        ("subResource", Json::Str(&case.subresource)),
        ("userInfo", Json::read(arena, &case.user)?),
    ];
    let changes = [("CREATE", new, Json::Null), ("UPDATE", new, old), ("DELETE", Json::Null, new)];
    let operations =
        if case.is_connection { vec![(Operation::Connect.as_str(), new, Json::Null)] } else { changes.into() };
    let request = |(operation, object, old_object): (&'a str, Json<'a>, Json<'a>)| {
        let own = [("operation", Json::Str(operation)), ("object", object), ("oldObject", old_object)];
        let review = Json::object(arena, shared.into_iter().filter(|member| member.1 != Json::Str("")).chain(own));
        Request::from_review(arena, review).map_err(|cause| anyhow!("{cause}"))
    };
    operations.into_iter().map(request).collect()
}

/// Runs the stages in admission's order, and the policies in the order given.
pub(super) fn run<'p>(
    pipeline: &Pipeline<'p>,
    policies: &[(usize, &'p Loaded)],
    stages: &[Stage],
    request: &Request<'_>,
) -> Effect {
    let (arena, mut effect) = (Arena::new(), Effect::default());
    let mut request = *request;
    for &stage in stages {
        for &(policy, loaded) in policies.iter().filter(|(_, loaded)| loaded.policy().has_stage(stage)) {
            let response = pipeline.evaluate(loaded, stage, &request, &mut Answers::new(pipeline.now, 0), &arena);
            for result in &response.results {
                let (rule, message, denies) = (result.rule.into(), result.message.to_string(), result.denies());
                effect.results.push(Finding { policy, rule, stage, outcome: result.outcome, denies, message });
                effect.generated.extend(result.objects.iter().map(|object| value(object.root())));
            }
            if let Some(patched) = response.patched {
                request = request.with_object(&arena, patched.root().copy_into(&arena));
                effect.patched = Some(value(request.object));
            }
        }
    }
    effect
}

pub(super) fn value(json: Json<'_>) -> Value {
    serde_json::to_value(json).unwrap_or_default()
}

pub(super) fn document(value: &Value) -> Result<Arc<Document>> {
    Ok(Arc::new(Document::deserialize(value)?))
}
