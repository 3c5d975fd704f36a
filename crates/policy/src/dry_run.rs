//! Turns what a rule has made into a description of it, so that no caller has anything to write.

use ephor_json::{Arena, Json};

use crate::annotations::DRY_RUN;
use crate::outcome::Effect;
use crate::{Outcome, RuleResult, SkipReason, Stage, Target, diff};

/// `change` is the request's object before and after a mutate rule. With `warn`, the requester is told.
pub(crate) fn withhold<'a>(
    result: &mut RuleResult<'_>,
    stage: Stage,
    change: Option<[Json<'a>; 2]>,
    warn: bool,
    arena: &'a Arena,
) {
    let objects = std::mem::take(&mut result.objects);
    let names = || objects.iter().map(|object| name(object.root())).collect::<Vec<_>>().join(", ");
    let deed = match (stage, change) {
        _ if result.outcome != Outcome::Pass => None,
        (Stage::Mutate, Some([before, after])) => Some(format!("would {}", patch(before, after, arena))),
        _ if objects.is_empty() => None,
        (Stage::Generate, _) => Some(format!("would generate {}", names())),
        _ => Some(format!("would change {}", names())),
    };
    if let Some(deed) = deed {
        (result.outcome, result.message) = (Outcome::Skip(SkipReason::DryRun), format!("dry run: {deed}").into());
    }
    let is_news = matches!(result.outcome, Outcome::Error | Outcome::Skip(SkipReason::DryRun));
    result.effect = if warn && is_news { Effect::WARNING } else { Effect::default() };
    result.properties.push((DRY_RUN, "true".into()));
}

fn name(object: Json<'_>) -> String {
    let Target { kind, namespace, name, .. } = Target::of(object, "");
    format!("{kind} {namespace}{}{name}", if namespace.is_empty() { "" } else { "/" })
}

/// The values that would be put in a Secret are left out.
fn patch<'a>(before: Json<'a>, after: Json<'a>, arena: &'a Arena) -> String {
    let is_secret = before.text_at(&["kind"]) == "Secret";
    let word = |operation: &Json<'_>| {
        let value = operation.get("value").filter(|_| !is_secret).map(|value| format!(" = {value}"));
        format!("{} {}{}", operation.text_at(&["op"]), operation.text_at(&["path"]), value.unwrap_or_default())
    };
    diff(arena, before, after).as_array().unwrap_or_default().iter().map(word).collect::<Vec<_>>().join(", ")
}
