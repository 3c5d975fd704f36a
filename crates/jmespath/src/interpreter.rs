//! Evaluates a syntax tree.
//!
//! Kyverno's dialect differs from the standard in one main way: a key that an object lacks is an error, which most
//! operators then turn into null. `eval` lets it through, `or_null` absorbs it, and `source` absorbs more.

use std::cell::Cell;

use ephor_formats::re2::Regex;
use ephor_json::{Json, MAX_DEPTH};

use crate::ast::{Comparison, Kind, Node};
use crate::error::Stop;
use crate::value::{compare_numbers, equal_paying, is_true};
use crate::{Env, Error, Limit, Scope};

pub(crate) type Outcome<'a> = Result<Json<'a>, Stop<'a>>;

/// The value of `@`. `None` is the scope, which is not built unless it is needed whole.
pub(crate) type Current<'a> = Option<Json<'a>>;

pub(crate) struct Interpreter<'r, 'a> {
    pub(crate) env: &'r Env<'a>,
    pub(crate) scope: &'r dyn Scope<'a>,
    /// The patterns that the query's text holds.
    pub(crate) regexes: &'r [(Box<str>, Regex)],
    /// Whether the result may be larger or deeper than the input.
    pub(crate) grown: Cell<bool>,
}

impl<'a> Interpreter<'_, 'a> {
    pub(crate) fn eval(&self, node: &Node<'a>, current: Current<'a>) -> Outcome<'a> {
        self.env.step(1)?;
        match node.kind {
            Kind::Field(name) => self.field(name, current),
            Kind::Literal(value) => Ok(value),
            Kind::Current | Kind::Identity => self.whole(current),
            Kind::Subexpression([left, right]) | Kind::Indexed([left, right]) => {
                self.eval(right, if is_current(left) { current } else { Some(self.eval(left, current)?) })
            }
            Kind::Pipe([left, right]) => {
                self.or_null(right, if is_current(left) { current } else { Some(self.or_null(left, current)?) })
            }
            Kind::Or([left, right]) => self
                .or_null(left, current)
                .and_then(|left| if is_true(left) { Ok(left) } else { self.or_null(right, current) }),
            Kind::And([left, right]) => self
                .or_null(left, current)
                .and_then(|left| if is_true(left) { self.eval(right, current) } else { Ok(left) }),
            Kind::Not(operand) => self.or_null(operand, current).map(|value| Json::Bool(!is_true(value))),
            Kind::Compare(comparison, operands) => self.compare(comparison, operands, current),
            Kind::Index(index) => Ok(current.and_then(|list| item(list.as_array()?, index)).unwrap_or_default()),
            Kind::Slice(parts) => self.slice(*parts, current),
            Kind::Flatten(list) => self.flatten(list, current),
            Kind::Projection([list, body]) => {
                self.or_null(list, current).and_then(|list| self.project(list, None, body))
            }
            Kind::Filter([list, body, condition]) => {
                self.source(list, current).and_then(|list| self.project(list, Some(condition), body))
            }
            Kind::ValueProjection([object, body]) => self.project_values(object, body, current),
            Kind::List(_) | Kind::Hash(..) if matches!(current, Some(Json::Null)) => Ok(Json::Null),
            Kind::List(items) => self.select(items, current),
            Kind::Hash(keys, values) => self.select_members(keys, values, current),
            Kind::Call(Ok(function), arguments) => function.call(self, arguments, current),
            Kind::Call(Err(name), _) => Err(Stop::invalid(format_args!("unknown function: {name}"))),
            // A function that takes one looks at the node instead.
            Kind::Reference(_) => Ok(Json::Null),
        }
    }

    #[inline]
    pub(crate) fn or_null(&self, node: &Node<'a>, current: Current<'a>) -> Outcome<'a> {
        match self.eval(node, current) {
            Err(Stop::Missing(_)) => Ok(Json::Null),
            outcome => outcome,
        }
    }

    /// What stands before `[]`, `[?…]` or `.*`, where Kyverno also swallows the errors of functions.
    fn source(&self, node: &Node<'a>, current: Current<'a>) -> Outcome<'a> {
        match self.or_null(node, current) {
            Err(Stop::Failed(error)) if error.is_recoverable() => Ok(Json::Null),
            outcome => outcome,
        }
    }

    #[inline]
    fn field(&self, name: &'a str, current: Current<'a>) -> Outcome<'a> {
        self.env.scan(name.len())?;
        match current {
            Some(Json::Object(object)) => object.get(name),
            Some(_) => Some(Json::Null),
            None => self.scope.get(name).map_err(load_failure)?,
        }
        .ok_or(Stop::Missing(name))
    }

    fn whole(&self, current: Current<'a>) -> Outcome<'a> {
        current.map_or_else(|| Ok(self.scope.all().map_err(load_failure)?), Ok)
    }

    fn compare(&self, comparison: Comparison, [left, right]: &[Node<'a>; 2], current: Current<'a>) -> Outcome<'a> {
        let (left, right) = (self.or_null(left, current)?, self.or_null(right, current)?);
        let order = || compare_numbers(left, right);
        let holds = match comparison {
            Comparison::Equal => Some(self.equal(left, right)?),
            Comparison::NotEqual => Some(!self.equal(left, right)?),
            Comparison::Less => order().map(|order| order.is_lt()),
            Comparison::LessOrEqual => order().map(|order| order.is_le()),
            Comparison::Greater => order().map(|order| order.is_gt()),
            Comparison::GreaterOrEqual => order().map(|order| order.is_ge()),
        };
        Ok(holds.map_or(Json::Null, Json::Bool))
    }

    pub(crate) fn equal(&self, left: Json, right: Json) -> Result<bool, Limit> {
        equal_paying(left, right, 0, &|value, depth| {
            self.env.step(1)?;
            if depth > MAX_DEPTH { Err(Limit::Depth) } else { self.env.scan(value.as_str().map_or(0, str::len)) }
        })
    }

    fn slice(&self, [start, stop, step]: [Option<i64>; 3], current: Current<'a>) -> Outcome<'a> {
        let Some(Json::Array(items)) = current else { return Ok(Json::Null) };
        let (length, step) = (items.len() as i64, step.unwrap_or(1));
        let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
        // Going backwards, a bound names the item before the cut.
        let cut = |bound: i64| {
            let position = if bound < 0 { bound + length } else { bound };
            position.saturating_add((step < 0).into()).clamp(0, length) as usize
        };
        let between = |low: Option<i64>, high: Option<i64>| {
            items.get(low.map_or(0, cut)..high.map_or(items.len(), cut)).unwrap_or_default().iter().copied().map(Ok)
        };
        match step {
            0 => Err(Stop::invalid("Invalid slice, step cannot be 0")),
            1.. => self.env.list(between(start, stop).step_by(stride)),
            _ => self.env.list(between(stop, start).rev().step_by(stride)),
        }
    }

    fn flatten(&self, list: &Node<'a>, current: Current<'a>) -> Outcome<'a> {
        let Json::Array(items) = self.source(list, current)? else { return Ok(Json::Null) };
        self.env.step(items.len())?;
        if !items.iter().any(|item| matches!(item, Json::Array(_))) {
            return Ok(Json::Array(items));
        }
        self.env
            .list(items.iter().flat_map(|item| item.as_array().unwrap_or(std::slice::from_ref(item))).copied().map(Ok))
    }

    fn project(&self, list: Json<'a>, condition: Option<&Node<'a>>, body: &Node<'a>) -> Outcome<'a> {
        let Json::Array(items) = list else { return Ok(Json::Null) };
        if condition.is_none() && is_current(body) {
            self.env.step(items.len())?;
            if !items.iter().any(|item| item.is_null()) {
                return Ok(list);
            }
        }
        let mut kept = bumpalo::collections::Vec::new_in(self.env.arena);
        for &item in items {
            if let Some(condition) = condition
                && !is_true(self.or_null(condition, Some(item))?)
            {
                continue;
            }
            let value = self.or_null(body, Some(item))?;
            if !value.is_null() {
                self.env.produce(size_of::<Json>())?;
                kept.push(value);
            }
        }
        Ok(Json::Array(kept.into_bump_slice()))
    }

    fn project_values(&self, object: &Node<'a>, body: &Node<'a>, current: Current<'a>) -> Outcome<'a> {
        let Json::Object(object) = self.source(object, current)? else { return Ok(Json::Null) };
        self.project(self.env.list(object.iter().map(|member| Ok(member.1)))?, None, body)
    }

    fn select(&self, items: &[Node<'a>], current: Current<'a>) -> Outcome<'a> {
        if !matches!(current, Some(Json::Object(_))) || !are_distinct_fields(items) {
            self.grown.set(true);
        }
        self.env.produce(items.len() * size_of::<Json>())?;
        let values = self.env.arena.alloc_slice_fill_copy(items.len(), Json::Null);
        for (value, item) in values.iter_mut().zip(items) {
            *value = self.or_null(item, current)?;
        }
        Ok(Json::Array(values))
    }

    fn select_members(&self, keys: &[&'a str], values: &[Node<'a>], current: Current<'a>) -> Outcome<'a> {
        self.grown.set(true);
        let values = self.select(values, current)?.as_array().unwrap_or_default();
        Ok(self.env.object(keys.iter().copied().zip(values.iter().copied()))?)
    }
}

fn is_current(node: &Node) -> bool {
    matches!(node.kind, Kind::Current | Kind::Identity)
}

/// A list of them is a part of their object, as in `spec.[containers, initContainers]`.
fn are_distinct_fields(items: &[Node]) -> bool {
    let is_new = |(index, item): (usize, &Node)| {
        let Kind::Field(name) = item.kind else { return false };
        !items.iter().take(index).any(|earlier| matches!(earlier.kind, Kind::Field(other) if other == name))
    };
    items.len() <= 8 && items.iter().enumerate().all(is_new)
}

fn item<'a>(items: &[Json<'a>], index: i64) -> Option<Json<'a>> {
    items.get(usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()?).copied()
}

/// Keeps a query from absorbing what went wrong inside a context entry.
pub(crate) fn load_failure(error: Error) -> Error {
    match error {
        Error::Needed(_) | Error::Limit(_) | Error::Load(_) => error,
        other => Error::Load(other.to_string()),
    }
}
