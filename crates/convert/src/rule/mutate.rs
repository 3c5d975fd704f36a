//! Mutate rules, and their loops.

use ephor_json::Json;

use super::merge::{Merge, Turn};
use super::steps::{self, Each, Step};
use super::{Body, conditions, configuration, json_patch};
use crate::cel::{self, EMPTY_LIST, Expr, TRUE, and, text};
use crate::output::Yaml;
use crate::query::Scope;
use crate::source::{given, items, only};
use crate::{Result, Style, refuse};

pub(super) fn translate(scope: &Scope, rule: Json<'_>, body: &mut Body) -> Result<()> {
    let source = rule.get("mutate").unwrap_or_default();
    only(source, "foreach mutateExistingOnPolicyUpdate patchStrategicMerge patchesJson6902")?;
    let is_simple =
        scope.survey().style == Style::Plain && body.guard.holds == TRUE && !scope.draft.reach.has_autogen();
    let patch = source.get("patchStrategicMerge").filter(|_| is_simple && given(source, "foreach").is_none());
    if let Some(object) = patch.and_then(|patch| configuration::translate(scope, patch, &scope.pod(), "Object")) {
        add(body, "ApplyConfiguration", "applyConfiguration", object);
        return Ok(());
    }
    let entries = Some(items(source, "foreach")).filter(|entries| !entries.is_empty());
    // Kyverno 1.17 works a variable out anew after each mutation, and 1.19 keeps its first value.
    if items(source, "foreach").len() > 1 && (given(rule, "context").is_some() || body.guard.holds != TRUE) {
        return refuse("several loops that share a variable have no translation");
    }
    for (stage, &entry) in entries.unwrap_or(&[source]).iter().enumerate() {
        let mut scope = scope.clone();
        scope.stage = stage;
        let steps = if entries.is_some() {
            each(&scope, &[], entry)?
        } else {
            patches(&scope, &[], entry).map(|(when, steps)| Step::when(when, steps))?
        };
        match steps::expression(Step::when(body.applies().holds, steps)) {
            patch if patch == EMPTY_LIST => return refuse("the patch changes nothing"),
            patch => add(body, "JSONPatch", "jsonPatch", patch),
        }
    }
    // Only the parts of `images` are bound like this.
    if body.draft.variables(body.used.iter()).iter().any(|variable| variable.1.mentions("cel.bind")) {
        return refuse("in a MutatingPolicy, Kyverno 1.17 cannot evaluate the translation of `images`");
    }
    Ok(())
}

fn add(body: &mut Body, patch_type: &str, field: &str, expression: Expr) {
    let patch = Yaml::map([("expression", body.code(expression))]);
    body.entries.push(Yaml::map([("patchType", Yaml::text(patch_type)), (field, patch)]));
}

/// The steps of a rule or a loop's body, and their condition.
fn patches(scope: &Scope, turns: &[Turn], source: Json<'_>) -> Result<(Expr, Vec<Step>)> {
    if let Some(patch) = given(source, "patchStrategicMerge") {
        return Merge::translate(scope, turns, patch, &root(scope));
    }
    let steps = match items(source, "foreach") {
        [] => json_patch::translate(scope, turns, source.text_at(&["patchesJson6902"]))?,
        [only] => each(scope, turns, *only)?,
        _ => return refuse("a loop with several loops inside has no translation"),
    };
    Ok((TRUE, steps))
}

/// The path of the Pod in the object.
fn root(scope: &Scope) -> Expr {
    if !scope.draft.reach.has_autogen() {
        return text("");
    }
    let path = |template: &[&str]| Expr::Str(template.iter().map(|field| format!("/{field}")).collect());
    scope.draft.define("podPath", scope.draft.reach.by_layout(cel::name("object").dot("kind"), path))
}

fn each(scope: &Scope, turns: &[Turn], entry: Json<'_>) -> Result<Vec<Step>> {
    only(entry, "context foreach list order patchStrategicMerge patchesJson6902 preconditions")?;
    let list = scope.bare_query(entry.text_at(&["list"]))?.strict().as_loop();
    let ((item, element), index) = (list.item(), cel::fresh("i"));
    let inner = scope.enter(&element, Some(&index)).with_context(entry)?;
    let turns = [turns, &[Turn { list: list.get.clone(), index: index.clone(), element }]].concat();
    let (condition, steps) = patches(&inner, &turns, entry)?;
    let keep = and([conditions::preconditions(&inner, entry)?.holds, condition]);
    let is_merge = given(entry, "patchStrategicMerge").is_some();
    let backwards = !is_merge && entry.text_at(&["order"]) == "Descending";
    let each = Each { list: list.get, index, item, keep, backwards, steps };
    Ok(each.into_steps(|step| is_merge || step.is_preparation()))
}
