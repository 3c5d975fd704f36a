//! Walks a query's syntax tree as the interpreter does, and builds CEL in place of values.

use ephor_jmespath::ast::{Comparison, Kind as Syntax, Node};
use ephor_json::Json;

use super::template::Marked;
use super::value::Projection;
use super::{Parts, Scope, Value, functions};
use crate::cel::{self, EMPTY_LIST, EMPTY_MAP, Expr, FALSE, TRUE, and, choose, not, or, text};
use crate::data::{Field, Kind};
use crate::{Refusal, Result, refuse};

pub(super) struct Query<'q> {
    pub(super) scope: &'q Scope,
    holes: Marked,
    /// In a `{{ }}` token, `request.object` is the old object on DELETE.
    in_token: bool,
}

/// The value of `@`. `None` is the whole context.
type Current<'v> = Option<&'v Value>;

impl Scope {
    /// A query whose missing keys are not yet raised.
    pub(super) fn query(&self, source: &str, current: Current<'_>, in_token: bool) -> Result<Value> {
        let holes = Marked::new(self, &self.on_template(source), Value::strict)?;
        let parsed = ephor_jmespath::Query::parse(&holes.query());
        let parsed =
            parsed.map_err(|cause| Refusal::new(format!("the query `{}` cannot be read: {cause}", source.trim())))?;
        let query = Query { scope: self, holes, in_token };
        let value = query.eval(parsed.syntax(), current)?;
        Ok(Value { valid: and([query.holes.valid(), value.valid.clone()]), ..value })
    }

    /// The `list` of a `foreach`.
    pub(crate) fn bare_query(&self, source: &str) -> Result<Value> {
        self.query(source, None, false)
    }
}

impl Query<'_> {
    fn eval(&self, node: &Node<'_>, current: Current<'_>) -> Result<Value> {
        let value = self.translate(node, current)?;
        self.scope.survey().charge([&value.get, &value.has, &value.expected, &value.valid])?;
        Ok(value)
    }

    pub(super) fn or_null(&self, node: &Node<'_>, current: Current<'_>) -> Result<Value> {
        self.eval(node, current).map(Value::absorbed)
    }

    fn translate(&self, node: &Node<'_>, current: Current<'_>) -> Result<Value> {
        let whole =
            || current.cloned().ok_or_else(|| Refusal::new("`@` stands for the whole context, which CEL lacks"));
        match node.kind {
            Syntax::Field(name) => self.field(name, current),
            Syntax::Literal(value) => self.literal(value),
            Syntax::Current | Syntax::Identity => whole(),
            Syntax::Subexpression([left, right]) | Syntax::Indexed([left, right]) => match left.kind {
                Syntax::Current | Syntax::Identity => self.eval(right, current),
                _ => self.after(self.eval(left, current)?, right),
            },
            Syntax::Pipe([left, right]) => self.or_null(right, Some(&self.or_null(left, current)?)),
            Syntax::Or([left, right]) => either(self.or_null(left, current)?, self.or_null(right, current)?),
            Syntax::And([left, right]) => both(self.or_null(left, current)?, self.eval(right, current)?),
            Syntax::Not(operand) => {
                let operand = self.or_null(operand, current)?;
                Ok(Value { valid: operand.valid.clone(), ..Value::of(Kind::Bool, not(operand.is_truthy()?)) })
            }
            Syntax::Compare(sign, [left, right]) => {
                compare(sign, self.or_null(left, current)?, self.or_null(right, current)?)
            }
            Syntax::Index(index) => Ok(whole()?.index(index)),
            Syntax::Flatten(list) => Ok(flatten(self.eval(list, current)?)),
            Syntax::Projection([list, body]) => self.project(self.or_null(list, current)?, None, body),
            Syntax::Filter([list, body, keep]) => self.project(self.eval(list, current)?.forgiven(), Some(keep), body),
            Syntax::ValueProjection([map, body]) => {
                self.project(functions::values(&self.eval(map, current)?.forgiven()), None, body)
            }
            Syntax::List(items) => {
                Ok(Value::tuple(items.iter().map(|it| self.or_null(it, current)).collect::<Result<_>>()?))
            }
            Syntax::Hash(keys, values) => {
                let member = |(key, value): (&&str, _)| Ok((text(key), self.or_null(value, current)?));
                Ok(Value::record(keys.iter().zip(values).map(member).collect::<Result<_>>()?))
            }
            Syntax::Call(function, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|it| self.or_null(it, current)).collect::<Result<_>>()?;
                functions::call(function.map_or_else(|name| *name, |known| known.name()), &arguments)
            }
            Syntax::Slice(_) => refuse("slices have no translation"),
            Syntax::Reference(_) => refuse("functions that take an `&expression` have no translation"),
        }
    }

    fn field(&self, name: &str, current: Current<'_>) -> Result<Value> {
        let Some(map) = current else { return self.scope.variable(name) };
        let key = self.holes.text(name)?.get;
        let unknown = || Refusal::new(format!("it reads `{name}`, which has no counterpart there in CEL"));
        match (&map.parts, key.as_str()) {
            (Parts::Request, _) => self.scope.request(name, self.in_token),
            (Parts::Record(members), Some(_)) => {
                members.iter().find(|member| member.0 == name).map(|member| member.1.clone()).ok_or_else(unknown)
            }
            _ => Some(map.member(key.clone())).filter(|member| !member.field.is_unmodelled()).ok_or_else(unknown),
        }
    }

    fn literal(&self, value: Json<'_>) -> Result<Value> {
        super::template::document(value, &|written| self.holes.literal(written))
    }

    /// `left.right`. If `left` is missing, so is the result, whatever `right` would make of null.
    fn after(&self, left: Value, right: &Node<'_>) -> Result<Value> {
        if left.has == TRUE || !matches!(right.kind, Syntax::Call(..) | Syntax::List(_) | Syntax::Hash(..)) {
            let value = self.eval(right, Some(&left))?;
            return Ok(Value { valid: and([left.valid, value.valid.clone()]), ..value });
        }
        let (present, anyway) = (self.eval(right, Some(&left.assumed()))?, self.eval(right, Some(&left))?);
        Ok(Value {
            has: and([left.has.clone(), present.has.clone()]),
            expected: left.expected,
            valid: and([left.valid, or([not(left.has), present.valid.clone()])]),
            optional: None,
            padded: anyway.padded,
            parts: if matches!(anyway.parts, Parts::Tuple(_)) { anyway.parts } else { Parts::None },
            ..present
        })
    }

    fn project(&self, source: Value, condition: Option<&Node<'_>>, body: &Node<'_>) -> Result<Value> {
        if !matches!(source.kind(), Kind::List | Kind::Unknown) {
            return Ok(Value::null());
        }
        if condition.is_none() && matches!(body.kind, Syntax::Identity) && source.kind() == Kind::List {
            return Ok(source);
        }
        let (variable, item) = source.item();
        let condition = condition.map(|condition| self.or_null(condition, Some(&item))).transpose()?;
        let keep = condition.as_ref().map_or(Ok(TRUE), Value::is_truthy)?;
        let body = self.or_null(body, Some(&item))?;
        let each_valid = and([condition.map_or(TRUE, |it| it.valid), or([not(keep.clone()), body.valid.clone()])]);
        let valid = and([source.valid.clone(), cel::all(source.or(EMPTY_LIST), &variable, each_valid)]);
        let build = |list| cel::map(list, &variable, and([keep.clone(), body.has.clone()]), body.get.clone());
        let list = source.derive(build, body.field.clone());
        Ok(Value { valid, parts: Parts::Projection(Box::new(Projection { source, variable, keep, body })), ..list })
    }
}

impl Value {
    /// A list made from this list or map, and null if that is.
    pub(super) fn derive(&self, build: impl Fn(Expr) -> Expr, items: Field) -> Value {
        let empty = if self.kind() == Kind::Map { EMPTY_MAP } else { EMPTY_LIST };
        Value {
            has: self.has.clone(),
            expected: self.has.clone(),
            valid: self.valid.clone(),
            padded: (self.has != TRUE).then(|| build(self.or(empty))),
            ..Value::sure(build(self.get.clone()), Field::holding(Kind::List, items))
        }
    }
}

fn flatten(list: Value) -> Value {
    // What stands before `[]` and has no schema may be anything, and is a list in samples.
    let items = |value: &Value| match value.kind() {
        Kind::Unknown if value.has != FALSE => {
            Value { field: Field::holding(Kind::List, value.field.item()), ..value.as_list() }
        }
        _ => value.as_list(),
    };
    let flat = match &list.parts {
        Parts::Tuple(parts) => {
            let lists: Vec<_> = parts.iter().map(items).collect();
            let field = Field::holding(Kind::List, Field::union(lists.iter().map(|list| list.field.item())));
            let joined = cel::join(lists.into_iter().map(|list| list.get));
            let whole =
                Value { has: list.has.clone(), valid: list.valid.clone(), ..Value::sure(joined.clone(), field) };
            Value { padded: (list.has != TRUE).then_some(joined), ..whole }
        }
        Parts::Projection(projection) if matches!(projection.body.kind(), Kind::List | Kind::Unknown) => {
            let Projection { source, variable, keep, body } = &**projection;
            let inner = items(body);
            let build = |list| cel::map(list, variable, keep.clone(), inner.get.clone()).method("flatten", []);
            Value { valid: list.valid.clone(), ..source.derive(build, inner.field.item()) }
        }
        _ if list.has == FALSE || !matches!(list.kind(), Kind::List | Kind::Unknown) => Value::null(),
        _ if list.field.item().kind() == Kind::List => {
            list.derive(|it| it.method("flatten", []), list.field.item().item())
        }
        _ => Value { field: Field::holding(Kind::List, list.field.item()), parts: Parts::None, ..list },
    };
    flat.forgiven()
}

/// `left || right`, which also replaces `false` and what is empty.
fn either(left: Value, right: Value) -> Result<Value> {
    let (kind, is_constant) = (left.kind(), right.has == TRUE && right.get.is_constant());
    let is_empty = is_constant && right.is_truthy()? == FALSE;
    // A field without a schema is taken to have the type of its default.
    let truthy = match (kind, right.kind()) {
        (Kind::Unknown, Kind::Text | Kind::Number) => {
            Value { field: Field::of(Kind::Amount), ..left.clone() }.is_truthy()?
        }
        _ => left.is_truthy()?,
    };
    let valid = and([left.valid.clone(), or([truthy.clone(), right.valid.clone()])]);
    let mixed = Field::union([left.field.clone(), right.field.clone()]);
    let value = match (kind, right.kind()) {
        _ if truthy == TRUE => left,
        _ if truthy == FALSE => right,
        (_, _) if right.has == FALSE => Value { has: truthy, ..left.assumed() },
        (Kind::Bool, Kind::Bool) if right.has == TRUE => Value::of(Kind::Bool, or([truthy, right.is_true()])),
        (Kind::Unknown, Kind::List) if is_empty => {
            Value::sure(left.or(right.get), Field::holding(Kind::List, left.field.item()))
        }
        (own, other) if is_empty && (own == other || matches!(own, Kind::Unknown | Kind::Amount)) => {
            Value::sure(left.or(right.get), left.field)
        }
        (Kind::Number, _) if right.has == TRUE => Value::sure(left.or(right.get), mixed),
        (Kind::List | Kind::Map, other) if is_constant && other != kind => {
            let filled = if kind == Kind::List { left.as_list() } else { Value::sure(left.or(EMPTY_MAP), left.field) };
            let get = choose(truthy, cel::call("dyn", [filled.get.clone()]), right.get.clone());
            Value { parts: Parts::Fallback(Box::new([filled, right])), ..Value::of(Kind::Unknown, get) }
        }
        _ => Value { has: or([truthy.clone(), right.has]), ..Value::sure(choose(truthy, left.get, right.get), mixed) },
    };
    Ok(Value { valid, ..value }.absorbed())
}

/// `left && right`, for truth values alone: otherwise the result is an operand, of either's type.
fn both(left: Value, right: Value) -> Result<Value> {
    if [&left, &right].iter().any(|side| side.kind() != Kind::Bool) {
        return refuse("`&&` has a translation only between truth values");
    }
    let (first, right) = (left.is_truthy()?, right.strict());
    let valid = and([left.valid, or([not(first.clone()), right.valid.clone()])]);
    let has = and([left.has, or([not(first.clone()), right.has.clone()])]);
    Ok(Value { valid, has, ..Value::of(Kind::Bool, and([first, right.is_truthy()?])) }.absorbed())
}

fn compare(comparison: Comparison, left: Value, right: Value) -> Result<Value> {
    let valid = and([left.valid.clone(), right.valid.clone()]);
    for (side, other) in [(&left, &right), (&right, &left)] {
        side.sample(&other.get);
    }
    let sign = match comparison {
        Comparison::Equal | Comparison::NotEqual => {
            let same = same(&left, &right)?;
            let holds = if comparison == Comparison::Equal { same } else { not(same) };
            return Ok(Value { valid, ..Value::of(Kind::Bool, holds) });
        }
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
    };
    if [&left, &right].iter().any(|side| !matches!(side.kind(), Kind::Number | Kind::Unknown)) {
        return refuse("`<` and `>` in a query have a translation only between numbers");
    }
    let (has, holds) = (and([left.has, right.has]), left.get.compare(sign, right.get));
    Ok(Value { valid, has, ..Value::of(Kind::Bool, holds) }.absorbed())
}

/// Two nulls are equal.
pub(super) fn same(left: &Value, right: &Value) -> Result<Expr> {
    let equal = |side: &Value, other: &Value| side.test(false, |side| Ok(side.get.clone().equals(other.get.clone())));
    match (&left.parts, &right.parts, &left.optional, &right.optional) {
        (Parts::Tuple(ours), Parts::Tuple(theirs), ..) if ours.len() == theirs.len() => {
            Ok(and(ours.iter().zip(theirs).map(|(a, b)| same(a, b)).collect::<Result<Vec<_>>>()?))
        }
        _ if right.has == TRUE => equal(left, right),
        _ if left.has == TRUE => equal(right, left),
        (.., Some(ours), Some(theirs)) => Ok(ours.clone().equals(theirs.clone())),
        _ => Ok(choose(right.has.clone(), equal(left, right)?, not(left.has.clone()))),
    }
}
