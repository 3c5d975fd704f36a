//! `patchStrategicMerge` as a JSON patch.

use std::cell::RefCell;

use ephor_json::{Json, Object};

use super::pattern::Pattern;
use super::steps::{Each, Step, at_index, below};
use crate::cel::{self, EMPTY_LIST, EMPTY_MAP, Expr, FALSE, TRUE, and, choose, not, or, text};
use crate::data::Kind;
use crate::query::{Scope, Value};
use crate::source::{anchor, has_anchor};
use crate::{Result, refuse};

const ANCHORS: [&str; 3] = ["", "<", "+"];

/// An enclosing `foreach`.
#[derive(Clone)]
pub(super) struct Turn {
    pub(super) list: Expr,
    pub(super) index: String,
    pub(super) element: Value,
}

pub(super) struct Merge<'s> {
    scope: &'s Scope,
    turns: &'s [Turn],
    /// Global anchors, which decide the whole patch from anywhere in it.
    global: RefCell<Vec<Expr>>,
}

/// Steps, and the conditional anchors on which they depend.
struct Merged(Expr, Vec<Step>);

impl<'s> Merge<'s> {
    /// The condition of the whole patch, and its steps.
    pub(super) fn translate(
        scope: &'s Scope,
        turns: &'s [Turn],
        patch: Json<'_>,
        root: &Expr,
    ) -> Result<(Expr, Vec<Step>)> {
        let Json::Object(members) = patch else { return refuse("a patch that is no map has no translation") };
        let merge = Merge { scope, turns, global: RefCell::default() };
        let Merged(condition, steps) = merge.map(members, &scope.pod(), root)?;
        Ok((and(merge.global.take().into_iter().chain([condition])), steps))
    }

    fn value(&self, patch: Json<'_>, old: &Value, path: &Expr) -> Result<Merged> {
        match patch {
            Json::Object(members) => {
                let Merged(condition, steps) = self.map(members, old, path)?;
                let fills = members.is_empty() || writes(patch);
                let prepare = Step::when(
                    if fills { not(old.has.clone()) } else { FALSE },
                    vec![Step::add(path.clone(), EMPTY_MAP)],
                );
                Ok(Merged(condition, [prepare, steps].concat()))
            }
            Json::Array(items) => self.list(items, old, path).map(|steps| Merged(TRUE, steps)),
            _ => {
                let new = self.scope.document(patch)?;
                if new.kind() == Kind::Map || new.kind() == Kind::List && old.field.merge_keys().is_some() {
                    return refuse("a variable that stands for a whole part of a patch has no translation");
                }
                let get = match (old.kind(), new.kind()) {
                    // What replaces a string becomes one.
                    (Kind::Text, Kind::Bool | Kind::Number) => {
                        choose(old.has.clone(), cel::call("dyn", [new.as_text()?]), new.get.clone())
                    }
                    (Kind::Amount, Kind::Amount | Kind::Number) => {
                        let is_text = cel::call("type", [old.or(Expr::Number(0.0))]).equals(cel::name("string"));
                        choose(is_text, cel::call("dyn", [new.as_text()?]), new.get.clone())
                    }
                    _ => new.get.clone(),
                };
                old.sample(&new.get);
                let set = Step::when(new.has.clone(), vec![Step::add(path.clone(), get)]);
                let unset = Step::when(and([not(new.has), old.has.clone()]), vec![Step::remove(path.clone())]);
                Ok(Merged(TRUE, [set, unset].concat()))
            }
        }
    }

    fn map(&self, members: Object<'_>, old: &Value, path: &Expr) -> Result<Merged> {
        let (mut conditions, mut steps) = (Vec::new(), Vec::new());
        for (written, patch) in members.iter() {
            let (mark, key) = anchor(written);
            let key = self.key(key)?;
            let (old, path) = (old.member(key.clone()), below(path, &key));
            let adds = patch.as_object().unwrap_or_default().iter().any(|member| anchor(member.0).0 == Some("+"));
            match mark {
                Some("") if adds => {
                    let Merged(condition, own) = self.value(patch, &old.assumed(), &path)?;
                    conditions.extend([old.has, condition]);
                    steps.extend(own);
                }
                Some("") => conditions.push(self.condition(patch, &old)?),
                Some("<") if !adds => self.global.borrow_mut().push(self.condition(patch, &old)?),
                Some("+") => {
                    let new = self.literal(patch)?;
                    old.field.sample(());
                    steps.extend(Step::when(and([not(old.has), new.has]), vec![Step::add(path, new.get)]));
                }
                Some(mark) => return refuse(format!("this use of the anchor `{mark}()` has no translation")),
                None => {
                    let Merged(condition, own) = self.value(patch, &old, &path)?;
                    conditions.push(condition);
                    steps.extend(own);
                }
            }
        }
        Ok(Merged(and(conditions), steps))
    }

    fn key(&self, written: &str) -> Result<Expr> {
        if written.starts_with('$') {
            return refuse(format!("the directive `{written}` has no translation"));
        }
        let marked = self.scope.marked(written)?;
        Ok(marked.text(&marked.source)?.get)
    }

    /// A scalar is compared as text.
    fn condition(&self, pattern: Json<'_>, old: &Value) -> Result<Expr> {
        let written = pattern.to_string();
        let pattern = if matches!(pattern, Json::Bool(_) | Json::Int(_) | Json::Float(_)) {
            Json::Str(&written)
        } else {
            pattern
        };
        Pattern::new(self.scope).condition(pattern, old)
    }

    /// A part of the patch that meets nothing in the object.
    fn literal(&self, patch: Json<'_>) -> Result<Value> {
        if has_anchor(patch, &["", "<"]) {
            return refuse("a condition inside what a patch adds has no translation");
        }
        crate::query::document(patch, &|written| match anchor(written) {
            (Some("+"), key) => self.scope.template(key),
            _ => self.scope.template(written),
        })
    }

    fn list(&self, items: &[Json<'_>], old: &Value, path: &Expr) -> Result<Vec<Step>> {
        let (templates, literals): (Vec<Json<'_>>, Vec<_>) =
            items.iter().partition(|&&item| has_anchor(item, &ANCHORS));
        let mut steps = Vec::new();
        for &template in &templates {
            steps.extend(self.template(template, old, path)?);
        }
        let key = match old.field.merge_keys() {
            _ if literals.is_empty() && !templates.is_empty() => return Ok(steps),
            None if templates.is_empty() => {
                return Ok(vec![Step::add(path.clone(), self.literal(Json::Array(items))?.get)]);
            }
            Some([key]) => key.as_str(),
            _ => return refuse("merging into this list has no translation"),
        };
        let mut additions = Vec::new();
        for item in literals {
            let (Some(own), Json::Object(members)) = (item.get(key), item) else {
                return refuse(format!("an item of a list has no `{key}`"));
            };
            let own = self.scope.document(own)?;
            let (changes, exists) =
                self.for_items(old, path, Some((key, &own)), |old, path| self.item(members, key, old, path))?;
            steps.extend(changes);
            // New items go first, in the patch's order.
            let addition = Step::add(cel::join([path.clone(), text("/0")]), self.literal(item)?.get);
            additions.splice(0..0, Step::when(not(exists), vec![addition]));
        }
        let prepare = Step::when(not(old.has.clone()), vec![Step::add(path.clone(), EMPTY_LIST)]);
        Ok([prepare, steps, additions].concat())
    }

    /// An item with anchors is tried on each existing item.
    fn template(&self, template: Json<'_>, old: &Value, path: &Expr) -> Result<Vec<Step>> {
        let members = template.as_object().unwrap_or_default();
        if !has_anchor(template, &["<"]) {
            let own = members.get("(name)").and_then(Json::as_str).map(|own| self.scope.template(own)).transpose()?;
            let turn = own.as_ref().filter(|own| self.turn(old, "name", own).is_some());
            let ignored = if turn.is_some() { "(name)" } else { "name" };
            let change = |old: &Value, path: &Expr| {
                let Merged(condition, steps) = self.item(members, ignored, old, path)?;
                Ok(Merged(and([old.member(text("name")).has, condition]), steps))
            };
            return Ok(self.for_items(old, path, turn.map(|own| ("name", own)), change)?.0);
        }
        if has_anchor(template, &[""]) {
            return refuse("a global anchor beside a conditional one has no translation");
        }
        let (inner, (variable, item)) = (Merge { global: RefCell::default(), ..*self }, old.item());
        inner.map(members, &item, path)?;
        let is_met = cel::exists(old.or(EMPTY_LIST), &variable, and(inner.global.take()));
        self.global.borrow_mut().push(or([is_met, and([old.has.clone(), not(old.get.is_filled())])]));
        Ok(Vec::new())
    }

    fn item(&self, members: Object<'_>, key: &str, old: &Value, path: &Expr) -> Result<Merged> {
        let arena = ephor_json::Arena::new();
        self.map(members.without(&arena, key), old, path)
    }

    /// The enclosing loop, if it runs over this very list and the key is its element's.
    fn turn(&self, list: &Value, key: &str, own: &Value) -> Option<&Turn> {
        self.turns.iter().find(|turn| turn.list == list.get && turn.element.get.clone().dot(key) == own.get)
    }

    /// Changes the items that have a key, or all. Also gives whether there is one.
    fn for_items(
        &self,
        old: &Value,
        path: &Expr,
        key: Option<(&str, &Value)>,
        change: impl Fn(&Value, &Expr) -> Result<Merged>,
    ) -> Result<(Vec<Step>, Expr)> {
        if let Some(turn) = key.and_then(|(key, own)| self.turn(old, key, own)) {
            let Merged(condition, steps) = change(&turn.element, &at_index(path, &turn.index))?;
            return Ok((Step::when(condition, steps), TRUE));
        }
        let ((item, element), index, list) = (old.item(), cel::fresh("i"), old.or(EMPTY_LIST));
        let is_it = key.map_or(Ok(TRUE), |(key, own)| {
            let member = element.member(text(key));
            member.sample(&own.get);
            member.test(false, |member| Ok(member.get.clone().equals(own.get.clone())))
        })?;
        let Merged(condition, steps) = change(&element, &at_index(path, &index))?;
        let exists = cel::exists(list.clone(), &item, is_it.clone());
        Ok((
            Each { list, index, item, keep: and([is_it, condition]), backwards: false, steps }.into_steps(|_| false),
            exists,
        ))
    }
}

/// Whether a patch writes something where there is nothing yet.
fn writes(patch: Json<'_>) -> bool {
    match patch {
        Json::Object(members) if !members.is_empty() => {
            members.iter().any(|(key, value)| matches!(anchor(key).0, None | Some("+")) && writes(value))
        }
        Json::Array(items) if !items.is_empty() => items.iter().any(|&item| !has_anchor(item, &ANCHORS)),
        _ => true,
    }
}
