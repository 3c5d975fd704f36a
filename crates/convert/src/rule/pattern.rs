//! Patterns and their anchors. A pattern passes, fails or is skipped, so each gives two tests.

use std::cell::RefCell;

use ephor_formats::glob;
use ephor_json::{Json, Object};

use super::compare::{amount, inside, is_amount, like, outside, quantities, range};
use crate::cel::{self, EMPTY_LIST, EMPTY_MAP, Expr, FALSE, TRUE, and, not, or, text};
use crate::data::Kind;
use crate::query::{Marked, Scope, Value};
use crate::source::{anchor, has_anchor};
use crate::{Result, refuse};

const ANCHORS: [&str; 5] = ["", "<", "=", "^", "X"];

#[derive(Clone, PartialEq)]
pub(super) struct Outcome {
    /// It passes or is skipped.
    pub(super) ok: Expr,
    pub(super) skip: Expr,
    /// The skip comes from a global anchor, with no list in between.
    global: Expr,
}

pub(super) struct Pattern<'s> {
    scope: &'s Scope,
    /// Kyverno substitutes all variables before it matches anything.
    defined: RefCell<Vec<Expr>>,
}

/// Where a map stands, as far as wildcards in its keys are concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Elsewhere,
    Metadata,
    Labels,
}

impl Outcome {
    fn of(ok: Expr) -> Self {
        Outcome { ok, skip: FALSE, global: FALSE }
    }

    pub(super) fn passes(&self) -> Expr {
        // `ok` often starts with the very tests that make a skip.
        let skips = self.skip.clone().operands(&cel::Op::Or);
        let rest = self.ok.clone().operands(&cel::Op::Or).into_iter().filter(|part| !skips.contains(part));
        and([not(self.skip.clone()), or(rest)])
    }
}

impl<'s> Pattern<'s> {
    pub(super) fn new(scope: &'s Scope) -> Self {
        Pattern { scope, defined: RefCell::default() }
    }

    pub(super) fn judge(&self, pattern: Json<'_>, value: &Value) -> Result<Outcome> {
        self.node(pattern, value, None, Place::Elsewhere)
    }

    /// Whether the value is there and passes.
    pub(super) fn condition(&self, pattern: Json<'_>, value: &Value) -> Result<Expr> {
        Ok(self.node(pattern, value, Some(false), Place::Elsewhere)?.passes())
    }

    pub(super) fn defined(&self) -> Expr {
        and(self.defined.take())
    }

    /// `absent` is the result for a missing value. Without it, that is matched as null.
    fn node(&self, pattern: Json<'_>, value: &Value, absent: Option<bool>, place: Place) -> Result<Outcome> {
        let missing = Outcome::of(Expr::Bool(absent == Some(true)));
        let guarded = |inner: Outcome| {
            let present = |test: Expr| and([value.has.clone(), test]);
            let ok = if absent == Some(true) { or([not(value.has.clone()), inner.ok]) } else { present(inner.ok) };
            Outcome { ok, skip: present(inner.skip), global: present(inner.global) }
        };
        let outcome = match pattern {
            Json::Object(_) | Json::Array(_) if value.has == FALSE => missing,
            Json::Object(members) if matches!(value.kind(), Kind::Map | Kind::Unknown) => {
                value.field.sample(serde_json::Map::new());
                // If an empty map gives the same as none, `.?` reaches through it.
                let nothing = Value { field: value.field.clone(), ..Value::null() };
                match value.has != TRUE && self.map(members, &nothing, place)? == missing {
                    true => self.map(members, value, place)?,
                    false => guarded(self.map(members, &value.assumed(), place)?),
                }
            }
            Json::Array([first, ..]) if matches!(value.kind(), Kind::List | Kind::Unknown) => {
                if first.as_array().is_some() {
                    return refuse("a pattern with a list of lists has no translation");
                }
                let (variable, item) = value.item();
                let each = self.node(*first, &item, None, Place::Elsewhere)?;
                let list = if absent == Some(true) { value.or(EMPTY_LIST) } else { value.get.clone() };
                let skip = and([list.is_filled(), cel::all(list.clone(), &variable, each.skip.clone())]);
                let skip = if each.skip == FALSE { FALSE } else { skip };
                let all = Outcome { ok: cel::all(list, &variable, each.ok), skip, global: FALSE };
                if absent == Some(true) { all } else { guarded(all) }
            }
            Json::Object(_) | Json::Array(_) => guarded(Outcome::of(FALSE)),
            _ => Outcome::of(self.leaf(pattern, value, absent)?),
        };
        self.scope.survey().charge([&outcome.ok, &outcome.skip, &outcome.global])?;
        Ok(outcome)
    }

    fn map(&self, members: Object<'_>, value: &Value, place: Place) -> Result<Outcome> {
        let (mut unmet, mut anchors, mut nested, mut plain) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (written, pattern) in members.iter() {
            let (mark, key) = anchor(written);
            let outcome = self.member(mark, key, pattern, value, place)?;
            match mark {
                Some("") => unmet.push(outcome.skip),
                Some("=" | "^" | "X") => anchors.push(outcome),
                _ if mark.is_some() || has_anchor(pattern, &ANCHORS) => nested.insert(0, outcome),
                _ => plain.push(outcome),
            }
        }
        let global = or(anchors.iter().map(|own| own.global.clone()));
        // A skip from deeper inside is forgotten if another anchor passes.
        let all_skip = if unmet.is_empty() && !anchors.is_empty() {
            and(anchors.iter().map(|own| own.skip.clone()))
        } else {
            FALSE
        };
        let first =
            Outcome { ok: and(anchors.into_iter().map(|own| own.ok)), skip: or([global.clone(), all_skip]), global };
        // The first that fails or is skipped ends the map.
        let whole = [first].into_iter().chain(nested).chain(plain).rev().fold(Outcome::of(TRUE), |rest, own| {
            let then = |later: Expr| if later == FALSE { FALSE } else { and([own.ok.clone(), later]) };
            Outcome {
                ok: and([own.ok.clone(), or([own.skip.clone(), rest.ok])]),
                skip: or([own.skip.clone(), then(rest.skip)]),
                global: or([own.global.clone(), and([not(own.skip.clone()), then(rest.global)])]),
            }
        });
        let unmet = or(unmet);
        Ok(Outcome { ok: or([unmet.clone(), whole.ok]), skip: or([unmet, whole.skip]), global: whole.global })
    }

    fn member(&self, mark: Option<&str>, key: &str, pattern: Json<'_>, map: &Value, place: Place) -> Result<Outcome> {
        let inner = match (place, key) {
            (_, "metadata") => Place::Metadata,
            (Place::Metadata, "labels" | "annotations") => Place::Labels,
            _ => Place::Elsewhere,
        };
        if place != Place::Labels || !glob::has_wildcards(key) || key.contains("{{") {
            let marked = self.marked(key)?;
            return self.anchored(mark, pattern, &map.member(marked.text(&marked.source)?.get), inner);
        }
        // One key is enough to meet a condition, and one is enough to fail anything else.
        let (variable, is_key, value) = map.members_like(key);
        let some = |test| cel::exists(map.or(EMPTY_MAP), &variable, and([is_key.clone(), test]));
        let (each, none) =
            (self.anchored(mark, pattern, &value, inner)?, self.anchored(mark, pattern, &Value::null(), inner)?);
        Ok(match mark {
            Some("") => Outcome { skip: not(some(not(each.skip))), ..none },
            Some("<") => {
                let skip = and([some(TRUE), not(some(not(each.skip)))]);
                Outcome { ok: TRUE, skip: skip.clone(), global: skip }
            }
            _ => Outcome::of(and([or([none.ok, some(TRUE)]), not(some(not(each.ok)))])),
        })
    }

    fn anchored(&self, mark: Option<&str>, pattern: Json<'_>, value: &Value, place: Place) -> Result<Outcome> {
        Ok(match (mark, pattern) {
            (Some(""), _) => {
                Outcome { skip: not(self.node(pattern, value, Some(false), place)?.passes()), ..Outcome::of(TRUE) }
            }
            (Some("<"), _) => {
                let skip = not(self.node(pattern, value, Some(true), place)?.passes());
                Outcome { ok: TRUE, skip: skip.clone(), global: skip }
            }
            (Some("="), _) => self.node(pattern, value, Some(true), place)?,
            (Some("X"), _) => {
                value.field.sample(());
                Outcome::of(not(value.has.clone()))
            }
            (Some("^"), Json::Array(patterns)) => {
                let mut tests = Vec::new();
                for &pattern in patterns {
                    let (variable, item) = value.item();
                    let passes =
                        if pattern.as_object().is_some() { self.judge(pattern, &item)?.passes() } else { FALSE };
                    tests.push(cel::exists(value.get.clone(), &variable, passes));
                }
                Outcome::of(or([not(value.has.clone()), and(tests)]))
            }
            (Some(mark), _) => return refuse(format!("this use of the anchor `{mark}()` has no translation")),
            (None, Json::Str("*")) => Outcome::of(value.has.clone()),
            (None, _) => self.node(pattern, value, None, place)?,
        })
    }

    fn marked(&self, written: &str) -> Result<Marked> {
        let marked = self.scope.marked(written)?;
        self.defined.borrow_mut().push(marked.valid());
        Ok(marked)
    }

    fn leaf(&self, pattern: Json<'_>, value: &Value, absent: Option<bool>) -> Result<Expr> {
        let marked = pattern.as_str().map(|written| self.marked(written)).transpose()?;
        let test = |value: &Value| match (&marked, pattern) {
            (Some(marked), _) => self.alternatives(marked, value),
            (_, Json::Bool(wanted)) if matches!(value.kind(), Kind::Bool | Kind::Unknown) => {
                value.field.sample(wanted);
                Ok(value.get.clone().equals(Expr::Bool(wanted)))
            }
            (_, Json::Int(_) | Json::Float(_)) if value.has != FALSE => amount(value, "==", &pattern.to_string()),
            (_, Json::Null) if value.has == FALSE => Ok(TRUE),
            (_, Json::Null) if value.kind() == Kind::Number => Ok(value.get.clone().equals(Expr::Number(0.0))),
            (_, Json::Null) if matches!(value.kind(), Kind::Bool | Kind::Text) => value.is_truthy().map(not),
            (_, Json::Null) => Ok(cel::is_in(value.get.clone(), cel::list([FALSE, text(""), Expr::Number(0.0)]))),
            _ => Ok(FALSE),
        };
        let absent = absent.map_or_else(|| test(&Value::null()).map(|result| result == TRUE), Ok)?;
        value.test(absent, |value| match value.kind() {
            Kind::List => value.any_item(|item| test(item).map(not)).map(not),
            _ => test(value),
        })
    }

    fn alternatives(&self, marked: &Marked, value: &Value) -> Result<Expr> {
        let all = |alternative: &str| -> Result<Expr> {
            Ok(and(alternative
                .split('&')
                .map(|term| self.term(marked, term.trim(), value))
                .collect::<Result<Vec<_>>>()?))
        };
        Ok(or(marked.source.split('|').map(all).collect::<Result<Vec<_>>>()?))
    }

    fn term(&self, marked: &Marked, term: &str, value: &Value) -> Result<Expr> {
        let signs = [">=", "<=", ">", "<", "!"].into_iter().filter(|_| term.len() > 1);
        let (sign, operand) =
            signs.into_iter().find_map(|sign| Some((sign, term.strip_prefix(sign)?.trim()))).unwrap_or(("==", term));
        let operand = marked.value(operand)?;
        let known = operand.get.as_str();
        let bounds = |separator| known.filter(|_| sign == "==").and_then(|known| range(known, separator));
        let is_numeric = known.is_some_and(is_amount) || bounds("!-").or(bounds("-")).is_some();
        // Null counts as zero, and has no text.
        let zero = Value::of(Kind::Amount, Expr::Number(0.0));
        let value = match value.kind() {
            _ if value.has == FALSE && is_numeric => &zero,
            _ if value.has == FALSE => return Ok(FALSE),
            Kind::List | Kind::Map => return Ok(FALSE),
            _ => value,
        };
        if sign == "!" && !is_numeric {
            value.field.sample("a");
        }
        let compared = if sign == "!" { "==" } else { sign };
        let test = match (known, bounds("!-"), bounds("-")) {
            (_, Some(bounds), _) => outside(value, bounds)?,
            (_, _, Some(bounds)) => inside(value, bounds)?,
            (Some(known), ..) if is_numeric => amount(value, compared, known)?,
            (Some(_), ..) if compared != "==" => FALSE,
            (Some(known), ..) if value.kind() == Kind::Bool => {
                let matching = [true, false].into_iter().filter(|own| glob::matches(known, &own.to_string()));
                let matching: Vec<_> = matching.inspect(|own| value.field.sample(*own)).map(Expr::Bool).collect();
                if matching.len() == 2 { TRUE } else { cel::is_in(value.get.clone(), cel::list(matching)) }
            }
            (Some("?*" | "*?"), ..) if value.kind() == Kind::Number => TRUE,
            (Some("?*" | "*?"), ..) => not(value.get.clone().equals(text(""))),
            (Some(_), ..) => like(self.scope, value, &operand)?,
            _ if operand.has != TRUE || matches!(operand.kind(), Kind::List | Kind::Map) => {
                return refuse("a variable that stands for a whole part of a pattern has no translation");
            }
            _ if value.kind() == Kind::Number && operand.kind() == Kind::Number => {
                value.get.clone().compare(compared, operand.get)
            }
            _ if compared != "==" => quantities(value.as_text()?, compared, operand.as_text()?),
            _ if value.kind() == Kind::Amount => {
                or([like(self.scope, value, &operand)?, quantities(value.as_text()?, "==", operand.as_text()?)])
            }
            _ => like(self.scope, value, &operand)?,
        };
        Ok(if sign == "!" { not(test) } else { test })
    }
}
