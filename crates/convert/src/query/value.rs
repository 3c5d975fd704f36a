//! A JMESPath value in CEL's terms. CEL has no null that flows through, so a value comes with the test of its presence.

use crate::cel::{self, EMPTY_LIST, EMPTY_MAP, Expr, FALSE, Op, TRUE, and, call, choose, not, or, text};
use crate::data::{Field, Kind};
use crate::{Result, refuse};

#[derive(Clone)]
pub(crate) struct Value {
    /// The value. It raises an error unless `has` and `valid` hold.
    pub(crate) get: Expr,
    /// Whether it is neither null nor missing.
    pub(crate) has: Expr,
    /// Where this holds and `has` does not, a key is missing. That is an error, unless an operator absorbs it.
    pub(crate) expected: Expr,
    /// Whether Kyverno computes it without an error.
    pub(crate) valid: Expr,
    /// The same as a CEL optional, if there is a short one.
    pub(crate) optional: Option<Expr>,
    /// The same, or else an empty list or map.
    pub(crate) padded: Option<Expr>,
    pub(crate) field: Field,
    pub(crate) parts: Parts,
}

/// What more is known of a value, and lets a test of it be shorter.
#[derive(Clone)]
pub(crate) enum Parts {
    None,
    /// Kyverno's `request`, whose members are translated one by one.
    Request,
    Record(Vec<(String, Value)>),
    Tuple(Vec<Value>),
    /// A string that is one of these.
    OneOf(Vec<&'static str>),
    /// A list, and the constant that stands for it if it is empty.
    Fallback(Box<[Value; 2]>),
    Projection(Box<Projection>),
}

#[derive(Clone)]
pub(crate) struct Projection {
    pub(crate) source: Value,
    pub(crate) variable: String,
    pub(crate) keep: Expr,
    pub(crate) body: Value,
}

impl Value {
    pub(crate) fn sure(get: Expr, field: Field) -> Value {
        Value { get, has: TRUE, expected: TRUE, valid: TRUE, optional: None, padded: None, field, parts: Parts::None }
    }

    pub(crate) fn of(kind: Kind, get: Expr) -> Value {
        Value::sure(get, Field::of(kind))
    }

    pub(crate) fn null() -> Value {
        Value { has: FALSE, expected: FALSE, ..Value::of(Kind::Unknown, Expr::Null) }
    }

    pub(crate) fn word(word: &str) -> Value {
        let is_plain = !ephor_formats::glob::has_wildcards(word);
        Value::sure(text(word), if is_plain { Field::word("") } else { Field::of(Kind::Text) })
    }

    pub(crate) fn tuple(items: Vec<Value>) -> Value {
        let field = Field::holding(Kind::List, Field::union(items.iter().map(|item| item.field.clone())));
        let (get, valid) = (cel::list(items.iter().map(Value::nullable)), and(items.iter().map(|it| it.valid.clone())));
        Value { valid, parts: Parts::Tuple(items), ..Value::sure(get, field) }
    }

    pub(crate) fn record(members: Vec<(Expr, Value)>) -> Value {
        let field = Field::holding(Kind::Map, Field::union(members.iter().map(|member| member.1.field.clone())));
        let get = cel::object(members.iter().map(|(key, value)| (key.clone(), value.nullable())));
        let valid = and(members.iter().map(|member| member.1.valid.clone()));
        let named = members.into_iter().filter_map(|(key, value)| Some((key.as_str()?.into(), value)));
        Value { valid, parts: Parts::Record(named.collect()), ..Value::sure(get, field) }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.field.kind()
    }

    /// Remembers a constant that it is compared with.
    pub(crate) fn sample(&self, other: &Expr) {
        match other {
            Expr::Bool(value) => self.field.sample(*value),
            Expr::Number(value) => self.field.sample(*value),
            Expr::Str(value) => self.field.sample_glob(value),
            _ => {}
        }
    }

    /// The value for code that runs only if it is there.
    pub(crate) fn assumed(&self) -> Value {
        let parts = if matches!(self.parts, Parts::Projection(_)) { Parts::None } else { self.parts.clone() };
        Value { parts, ..Value::sure(self.get.clone(), self.field.clone()) }
    }

    /// With a missing key read as null.
    pub(crate) fn absorbed(self) -> Value {
        Value { expected: self.has.clone(), ..self }
    }

    /// With a missing key raised as an error.
    pub(crate) fn strict(self) -> Value {
        if self.expected == self.has {
            return self;
        }
        let valid = and([self.valid, or([not(self.expected.clone()), self.has])]);
        Value { has: self.expected.clone(), valid, optional: None, padded: None, ..self }
    }

    /// With null raised as an error.
    pub(crate) fn required(self) -> Value {
        Value { valid: and([self.valid.clone(), self.has.clone()]), ..self.assumed() }
    }

    /// With any error read as null.
    pub(crate) fn forgiven(self) -> Value {
        if self.valid == TRUE {
            return self.absorbed();
        }
        let padded = (self.kind() == Kind::List).then(|| choose(self.valid.clone(), self.or(EMPTY_LIST), EMPTY_LIST));
        Value { has: and([self.valid.clone(), self.has.clone()]), padded, ..self.assumed() }.absorbed()
    }

    pub(crate) fn or(&self, default: Expr) -> Expr {
        match (&self.optional, &self.padded) {
            _ if self.has == TRUE => self.get.clone(),
            (_, Some(padded)) if default == EMPTY_LIST || default == EMPTY_MAP => padded.clone(),
            (Some(optional), _) => optional.clone().method("orValue", [default]),
            _ => choose(self.has.clone(), self.get.clone(), default),
        }
    }

    fn nullable(&self) -> Expr {
        match self.has {
            TRUE | FALSE => self.or(Expr::Null),
            _ => choose(self.has.clone(), call("dyn", [self.get.clone()]), Expr::Null),
        }
    }

    pub(crate) fn member(&self, key: Expr) -> Value {
        let field = self.field.member(key.as_str().unwrap_or("*"));
        let present = |map: Expr| match key.as_str().filter(|key| cel::is_identifier(key)) {
            _ if field.is_required() => TRUE,
            Some(_) => call("has", [map.at(key.clone())]),
            None => Expr::Node(Op::Compare("in"), vec![key.clone(), map]),
        };
        let total = if self.has == TRUE { Some(&self.get) } else { self.padded.as_ref() };
        let optional =
            total.or(self.optional.as_ref()).filter(|_| self.has != FALSE).map(|it| it.clone().maybe(key.clone()));
        let has = match (total, &optional) {
            _ if field.is_required() => self.has.clone(),
            (Some(map), Some(_)) => present(map.clone()),
            (None, Some(optional)) => optional.clone().method("hasValue", []),
            _ => and([self.has.clone(), present(self.get.clone())]),
        };
        let get = self.get.clone().at(key);
        if field.is_nullable() {
            let is_filled = not(get.clone().equals(Expr::Null));
            let expected = and([self.expected.clone(), or([not(has.clone()), is_filled.clone()])]);
            return Value { expected, ..self.inner(get, and([has, is_filled]), None, field) };
        }
        self.inner(get, has, optional, field)
    }

    pub(crate) fn path(&self, names: &[&str]) -> Value {
        names.iter().fold(self.clone(), |value, name| value.member(text(name)))
    }

    /// An index out of range gives null, not an error.
    pub(crate) fn index(&self, index: i64) -> Value {
        let position = |list: &Expr| match index {
            0.. => Expr::Number(index as f64),
            _ => cel::join([list.clone().size(), Expr::Number(index as f64)]),
        };
        let (list, least) = (self.or(EMPTY_LIST), if index < 0 { -(index + 1) } else { index });
        let has = list.clone().size().compare(">", Expr::Number(least as f64));
        let get = self.get.clone().at(position(&self.get));
        let optional = (index >= 0 && has != FALSE).then(|| list.clone().maybe(position(&list)));
        let expected = match self.expected == self.has {
            true => has.clone(),
            false => and([self.expected.clone(), or([not(self.has.clone()), has.clone()])]),
        };
        Value { expected, ..self.inner(get, has, optional, self.field.item()) }
    }

    fn inner(&self, get: Expr, has: Expr, optional: Option<Expr>, field: Field) -> Value {
        Value { has, optional, expected: self.expected.clone(), valid: self.valid.clone(), ..Value::sure(get, field) }
    }

    /// The items of a list, or the value alone, or nothing for null.
    pub(crate) fn as_list(&self) -> Value {
        let holding = |get| Value::sure(get, Field::holding(Kind::List, self.field.clone()));
        match (self.kind(), &self.parts) {
            _ if self.has == FALSE => Value::tuple(Vec::new()),
            (Kind::List, _) if self.has == TRUE => self.assumed(),
            (Kind::List, _) => Value::sure(self.or(EMPTY_LIST), self.field.clone()),
            (Kind::Unknown, _) => holding(cel::list([self.or(EMPTY_LIST)]).method("flatten", [])),
            _ if self.has == TRUE => Value::tuple(vec![self.assumed()]),
            _ => holding(choose(self.has.clone(), cel::list([self.get.clone()]), EMPTY_LIST)),
        }
    }

    /// What a `foreach` runs over. A value without a schema is taken to be a list.
    pub(crate) fn as_loop(&self) -> Value {
        match self.kind() {
            Kind::Unknown if self.has != FALSE => Value::sure(self.or(EMPTY_LIST), self.field.clone()),
            _ => self.as_list(),
        }
    }

    /// Whether some item of a list that is there passes a test.
    pub(crate) fn any_item(&self, test: impl Fn(&Value) -> Result<Expr>) -> Result<Expr> {
        if let Parts::Tuple(items) = &self.parts {
            return Ok(or(items.iter().map(|item| item.test(false, &test)).collect::<Result<Vec<_>>>()?));
        }
        let (variable, item) = self.item();
        Ok(cel::exists(self.get.clone(), &variable, test(&item)?))
    }

    /// A loop variable for the items of a list.
    pub(crate) fn item(&self) -> (String, Value) {
        let field = self.field.item();
        // `key` is kept for loops over maps.
        let variable = cel::fresh(if field.name() == "key" { "name" } else { field.name() });
        (variable.clone(), Value::sure(Expr::Name(variable), field))
    }

    /// A loop variable for a map's keys, whether the key matches a glob, and its value.
    pub(crate) fn members_like(&self, glob: &str) -> (String, Expr, Value) {
        let variable = cel::fresh("key");
        let value = Value::sure(self.get.clone().at(cel::name(&variable)), self.field.member(glob));
        (variable.clone(), cel::matches_glob(Expr::Name(variable), glob), value)
    }

    /// A test of the value, whose result is `absent` if there is none. It uses `orValue` if some default fits.
    pub(crate) fn test(&self, absent: bool, test: impl Fn(&Value) -> Result<Expr>) -> Result<Expr> {
        if self.has == FALSE {
            return Ok(Expr::Bool(absent));
        }
        let body = test(&self.assumed())?;
        let is_short = self.padded.is_some() || self.optional.is_some() && body.count(&|part| *part == self.get) == 1;
        if self.has != TRUE && is_short {
            let with = |get| test(&Value::sure(get, self.field.clone()));
            for default in self.defaults(&body) {
                if with(default.clone())? == Expr::Bool(absent) {
                    return with(self.or(default));
                }
            }
        }
        Ok(if absent { or([not(self.has.clone()), body]) } else { and([self.has.clone(), body]) })
    }

    fn defaults(&self, test: &Expr) -> Vec<Expr> {
        let named = match (test, test.children()) {
            (Expr::Node(Op::Compare("=="), _), [_, only]) => Some(only),
            (Expr::Node(Op::Compare("in"), _), [_, choices]) => choices.children().first(),
            _ => None,
        };
        let usual = match self.kind() {
            Kind::Bool => vec![FALSE, TRUE],
            Kind::Number => vec![Expr::Number(0.0), Expr::Number(1.0)],
            Kind::List => return vec![EMPTY_LIST],
            Kind::Map => return vec![EMPTY_MAP],
            Kind::Text | Kind::Amount | Kind::Unknown => vec![text("")],
        };
        usual.into_iter().chain(named.filter(|named| named.is_constant()).cloned()).collect()
    }

    pub(crate) fn is_truthy(&self) -> Result<Expr> {
        self.test(false, |value| {
            let get = value.get.clone();
            Ok(match value.kind() {
                _ if matches!(value.parts, Parts::OneOf(_)) => TRUE,
                Kind::Bool => value.is_true(),
                Kind::Number => TRUE,
                Kind::Text | Kind::Amount => not(get.equals(text(""))),
                Kind::List | Kind::Map if get.is_constant() => Expr::Bool(!get.children().is_empty()),
                Kind::List | Kind::Map => get.is_filled(),
                Kind::Unknown => not(cel::is_in(get, cel::list([FALSE, text(""), EMPTY_LIST, EMPTY_MAP]))),
            })
        })
    }

    /// A condition must have the static type `bool`, which a field has not.
    pub(crate) fn is_true(&self) -> Expr {
        match &self.get {
            Expr::Name(_) | Expr::Node(Op::Select | Op::Choose | Op::Method("orValue"), _) => {
                self.get.clone().equals(TRUE)
            }
            known if known.is_constant() => Expr::Bool(*known == TRUE),
            computed => computed.clone(),
        }
    }

    /// A scalar that is there, as a string.
    pub(crate) fn as_text(&self) -> Result<Expr> {
        match (&self.get, self.kind()) {
            (Expr::Bool(_) | Expr::Number(_), _) => Ok(Expr::Str(self.get.print())),
            (Expr::Str(_), _) | (_, Kind::Text) => Ok(self.get.clone()),
            (_, Kind::List | Kind::Map) => refuse("it writes a list or a map as JSON text, which CEL cannot do alike"),
            _ => Ok(call("string", [self.get.clone()])),
        }
    }

    /// The same, with `absent` if it is not there.
    pub(crate) fn text_or(&self, absent: &str) -> Result<Expr> {
        match self.has {
            FALSE => Ok(text(absent)),
            _ if self.has == TRUE || self.optional.is_some() => {
                Value::sure(self.or(text(absent)), self.field.clone()).as_text()
            }
            _ => Ok(choose(self.has.clone(), self.as_text()?, text(absent))),
        }
    }
}
