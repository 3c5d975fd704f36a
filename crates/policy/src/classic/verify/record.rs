//! The annotations that tell what was verified. They are for people and tools, and no decision reads them.

use ephor_json::{Arena, Json, Object};

use crate::Outcome;
use crate::classic::images::Found;
use crate::classic::scope::Run;

const BY_IMAGE: &str = "kyverno.io/verify-images";
const BY_RULE: &str = "kyverno.io/verify-images-scoped";

/// Replaces this rule's record, and drops the images that the object no longer has.
pub(super) fn write<'a>(
    run: &Run<'a>,
    object: Json<'a>,
    images: &[Found<'a>],
    records: &[(String, Outcome)],
) -> Json<'a> {
    let arena = run.scene.arena;
    let read = |key| Json::parse(arena, object.text_at(&["metadata", "annotations", key])).unwrap_or_default();
    let word = |outcome: Outcome| if outcome == Outcome::Error { "fail" } else { outcome.as_str() };
    let own = records.iter().map(|(image, outcome)| (&*arena.alloc_str(image), Json::Str(word(*outcome))));
    let own = Object::new(arena, own);

    let present: Vec<String> = images.iter().map(|found| found.image.to_string()).collect();
    let others = read(BY_IMAGE).as_object().unwrap_or_default().iter();
    let others = others.filter(|(image, _)| own.get(image).is_none() && present.iter().any(|it| it == image));
    let by_image = Json::object(arena, others.chain(own.iter()));

    let identity = run.policy.identity();
    let policy = &*arena.alloc_str(&format!("{}/{}", identity.namespace, identity.name));
    let policies = set(arena, read(BY_RULE).get("policies"), &[policy, &run.traits.rule], Json::Object(own));
    let by_rule = format!(r#"{{"version":1,"policies":{policies}}}"#);

    [(BY_IMAGE, by_image.to_string()), (BY_RULE, by_rule)].into_iter().fold(object, |object, (key, text)| {
        set(arena, Some(object), &["metadata", "annotations", key], Json::Str(arena.alloc_str(&text)))
    })
}

/// Makes the objects on the way as they are needed.
fn set<'a>(arena: &'a Arena, old: Option<Json<'a>>, path: &[&'a str], value: Json<'a>) -> Json<'a> {
    let Some((&key, rest)) = path.split_first() else { return value };
    let members = old.and_then(Json::as_object).unwrap_or_default();
    Json::Object(members.with(arena, key, set(arena, members.get(key), rest, value)))
}
