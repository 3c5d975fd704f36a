//! One `patchStrategicMerge` or `patchesJson6902`, with its variables.

use ephor_jmespath::Template;
use ephor_json::{Document, Json};

use super::context::size;
use super::pattern::Pattern;
use super::scope::Scope;
use super::validate::STEPS_PER_PATTERN_BYTE;
use crate::evaluate::Halt;
use crate::patch::budget::Budget;
use crate::patch::json_patch::{self, Dialect};
use crate::patch::text::PatchText;
use crate::patch::{PatchError, strategic};

const MERGE: &str = "patchStrategicMerge";
const OPERATIONS: &str = "patchesJson6902";

#[derive(Debug)]
pub(super) struct Patch {
    template: Template,
    form: Form,
}

#[derive(Debug)]
enum Form {
    /// With the patch as it is written, if it has variables.
    Merge(Option<Document>),
    Operations(PatchText),
}

impl Patch {
    /// The patch of the part of `document` at `path`, if it has one. References and `{{@}}` count from `document`.
    pub(super) fn compile(document: Json<'_>, path: &[&str]) -> Result<Option<Self>, String> {
        let holder = document.at(path).unwrap_or_default();
        let template = |field| Template::within(document, &[path, &[field]].concat());
        if let Some(written) = holder.get(MERGE).filter(|patch| !patch.is_null()) {
            let template = template(MERGE);
            let form = Form::Merge(template.constant().is_none().then(|| written.into()));
            return Ok(Some(Patch { template, form }));
        }
        let template = match holder.text_at(&[OPERATIONS]) {
            "" => return Ok(None),
            text => without_to_string(text).map_or_else(|| template(OPERATIONS), |query| Template::text(&query)),
        };
        let text = PatchText::parse(&template.outline()).map_err(|cause| format!("{OPERATIONS}: {cause}"))?;
        Ok(Some(Patch { template, form: Form::Operations(text) }))
    }

    pub(super) fn is_merge(&self) -> bool {
        matches!(self.form, Form::Merge(_))
    }

    /// The first operation that could never be applied.
    pub(super) fn check(&self) -> Result<(), String> {
        let Form::Operations(text) = &self.form else { return Ok(()) };
        text.check().map_err(|cause| format!("{OPERATIONS}: {cause}"))
    }

    pub(super) fn apply<'a>(
        &'a self,
        scope: Scope<'_, 'a>,
        object: Json<'a>,
        budget: &mut Budget,
    ) -> Result<Json<'a>, Halt> {
        let (run, arena) = (scope.run, scope.run.scene.arena);
        scope.trace().settle(if self.is_merge() { MERGE } else { OPERATIONS });
        let unsubstituted = |error| scope.halt(error).within("variable substitution failed");
        let patched = match &self.form {
            Form::Merge(written) => {
                let patch = self.template.render(&run.env, &scope).map_err(unsubstituted)?;
                merge(scope, object, patch, written.as_ref(), budget)
            }
            Form::Operations(text) => {
                let values = self.template.values(&run.env, &scope).map_err(unsubstituted)?;
                let operations = text.fill(arena, &values, budget);
                operations.and_then(|operations| json_patch::apply(arena, object, operations, Dialect::Classic, budget))
            }
        };
        match patched {
            Ok(patched @ Json::Object(_)) => Ok(patched),
            Ok(_) => Err(Halt::Failed("failed to patch resource: the result is not an object".into())),
            Err(cause) => Err(Halt::Failed(format!("failed to patch resource: {cause}"))),
        }
    }
}

/// A query that builds the whole patch has to end in `to_string` for Kyverno. Here its list is used as it is, because
/// text that a query has built could not be told from text that a resource has brought.
fn without_to_string(patch: &str) -> Option<String> {
    let patch = patch.trim();
    let query = patch.strip_prefix("{{")?.strip_suffix("}}").filter(|_| Template::tokens(patch) == [patch])?.trim();
    let piped = query.strip_suffix("to_string(@)").and_then(|rest| rest.trim_end().strip_suffix('|'));
    let called = || query.strip_prefix("to_string").filter(|argument| argument.starts_with('('));
    piped.or_else(called).map(|list| format!("{{{{ {list} }}}}"))
}

fn merge<'a>(
    scope: Scope<'_, 'a>,
    object: Json<'a>,
    patch: Json<'a>,
    written: Option<&Document>,
    budget: &mut Budget,
) -> Result<Json<'a>, PatchError> {
    let steps = &scope.run.budget;
    if let Some(key) = written.and_then(|written| strategic::smuggled_key(written.root(), patch)) {
        return Err(PatchError::Inapplicable(format!("a variable may not bring in the anchor or directive {key:?}")));
    }
    let passes = |pattern: Json<'a>, value: Json<'a>| {
        let affordable = steps.spend(size(pattern).saturating_mul(STEPS_PER_PATTERN_BYTE));
        Ok(affordable && Pattern::compile(pattern).holds(value, steps))
    };
    strategic::apply(scope.run.scene.arena, object, patch, &passes, budget)
}
