//! Mutate rules: one patch, or loops of them, on the request's object or on a target.

use std::borrow::Cow;

use ephor_api::classic as api;
use ephor_jmespath::Scope as _;
use ephor_json::{Document, Json};

use super::foreach::Loop;
use super::patch::Patch;
use super::scope::Scope;
use crate::evaluate::Halt;
use crate::patch::budget::Budget;
use crate::patch::same;
use crate::stored::keeps_its_place;
use crate::{Needed, Outcome, SkipReason};

#[derive(Debug)]
pub(super) struct Mutation {
    change: Change,
    on_target: bool,
}

#[derive(Debug)]
enum Change {
    Patch(Patch),
    ForEach(Vec<ForEach>),
    /// Autogen leaves this behind in place of a nested loop.
    Nothing,
}

#[derive(Debug)]
struct ForEach {
    each: Loop,
    descending: bool,
    change: Change,
}

/// The outcome, its message, and the object if it changed.
pub(super) type Mutated<'a> = (Outcome, Cow<'static, str>, Option<Json<'a>>);

impl Mutation {
    pub(super) fn compile(rule: &api::Rule, source: &api::Mutation) -> Result<Self, String> {
        let change = if source.foreach.is_empty() {
            let rule = Document::encode(rule).map_err(|error| error.to_string())?;
            let patch = Patch::compile(rule.root(), &["mutate"])?;
            patch.iter().try_for_each(Patch::check)?;
            patch.map_or(Change::Nothing, Change::Patch)
        } else {
            Change::loops(&source.foreach)?
        };
        Ok(Mutation { change, on_target: !source.targets.is_empty() })
    }

    pub(super) fn run<'a>(&'a self, scope: Scope<'_, 'a>, object: Json<'a>) -> Result<Mutated<'a>, Needed> {
        let skip = Outcome::Skip(SkipReason::Conditions);
        Ok(match (Halt::split(self.patched(scope, object))?, &self.change) {
            (Err(cause), _) => (Outcome::Error, cause.into(), None),
            (Ok(_), Change::Nothing) => (Outcome::Error, "empty mutate rule".into(), None),
            (Ok(patched), _) if !same(patched, object) => (Outcome::Pass, success(patched).into(), Some(patched)),
            (Ok(_), Change::Patch(_)) => (skip, "no patches applied".into(), None),
            (Ok(_), Change::ForEach(_)) => (skip, "0 elements processed".into(), None),
        })
    }

    fn patched<'a>(&'a self, scope: Scope<'_, 'a>, object: Json<'a>) -> Result<Json<'a>, Halt> {
        let patched =
            Budget::within(scope.run.scene.answers, |budget| self.apply(&self.change, scope, object, budget))?;
        keeps_its_place(object, patched, self.on_target, scope.run.policy.identity())?;
        scope.trace().changed(object, patched);
        Ok(patched)
    }

    fn apply<'a>(
        &self,
        change: &'a Change,
        mut scope: Scope<'_, 'a>,
        mut object: Json<'a>,
        budget: &mut Budget,
    ) -> Result<Json<'a>, Halt> {
        let entries = match change {
            Change::Patch(patch) => return patch.apply(scope, object, budget),
            Change::Nothing => return Ok(object),
            Change::ForEach(entries) => entries,
        };
        let mut seen = object;
        for (number, entry) in entries.iter().enumerate() {
            let _entry = scope.trace().enter(format_args!("foreach[{number}]"));
            if !same(object, seen) {
                (scope, seen) = (self.refreshed(scope, object)?, object);
            }
            let elements = entry.each.elements(scope).map_err(|error| {
                scope.halt(error).within(format_args!("failed to evaluate list {}", entry.each.list.text))
            })?;
            let mut elements: Vec<_> = elements.collect();
            if entry.descending {
                elements.reverse();
            }
            let step = |object, (index, element)| match entry.each.enter(scope, index, element) {
                Ok(Some(scope)) => self.apply(&entry.change, scope, object, budget),
                Ok(None) => Ok(object),
                Err(halt) => Err(halt.within(format_args!("failed to evaluate mutate.foreach[{index}].preconditions"))),
            };
            let patched = elements.into_iter().try_fold(object, step);
            object = patched.map_err(|halt| halt.within("failed to mutate elements"))?;
        }
        scope.trace().settle("foreach");
        Ok(object)
    }

    /// Lets a loop's queries see what the loops before it have done.
    fn refreshed<'r, 'a>(&self, scope: Scope<'r, 'a>, object: Json<'a>) -> Result<Scope<'r, 'a>, Halt> {
        if self.on_target {
            return Ok(scope.bind("target", object));
        }
        let request = scope.get("request").map_err(|error| scope.halt(error))?.and_then(Json::as_object);
        let request = request.unwrap_or_default().with(scope.run.scene.arena, "object", object);
        Ok(scope.bind("request", Json::Object(request)))
    }
}

impl Change {
    fn loops(entries: &[api::ForEachMutation]) -> Result<Self, String> {
        let compile =
            |(index, entry)| ForEach::compile(entry).map_err(|cause: String| format!("foreach[{index}].{cause}"));
        entries.iter().enumerate().map(compile).collect::<Result<_, _>>().map(Change::ForEach)
    }
}

impl ForEach {
    fn compile(source: &api::ForEachMutation) -> Result<Self, String> {
        let nested: Option<Vec<_>> =
            serde_path_to_error::deserialize(&source.foreach).map_err(|cause| format!("foreach: {cause}"))?;
        let change = match nested.filter(|entries| !entries.is_empty()) {
            Some(entries) => Change::loops(&entries)?,
            None => {
                let entry = Document::encode(source).map_err(|error| error.to_string())?;
                Patch::compile(entry.root(), &[])?.map_or(Change::Nothing, Change::Patch)
            }
        };
        // A merge moves the item that it patches to the front, so going backwards keeps a list in its order.
        let merges = matches!(&change, Change::Patch(patch) if patch.is_merge());
        Ok(ForEach {
            each: Loop::compile(&source.list, &source.context, source.preconditions.as_ref()),
            descending: source.order.map_or(merges, |order| order == api::Order::Descending),
            change,
        })
    }
}

fn success(object: Json<'_>) -> String {
    let (kind, name) = (object.text_at(&["kind"]), object.text_at(&["metadata", "name"]));
    match object.text_at(&["metadata", "namespace"]) {
        "" => format!("mutated {kind}/{name}"),
        namespace => format!("mutated {kind}/{name} in namespace {namespace}"),
    }
}
