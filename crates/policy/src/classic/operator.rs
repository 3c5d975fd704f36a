//! The operators of conditions. Sides of the wrong type make one false, never an error.

use std::borrow::Cow;
use std::cmp::Ordering;

use ephor_formats::{Quantity, duration, go};
use ephor_json::Json;

use super::budget::Budget;
use super::pattern::Range;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Equals {
        negated: bool,
    },
    Order(Test),
    Duration(Test),
    /// Whether some or every key item is, or is not, among the values.
    Set {
        every: bool,
        negated: bool,
    },
    /// The deprecated `In` and `NotIn`.
    In {
        negated: bool,
    },
}

type Test = fn(Ordering) -> bool;

#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub(super) value: Json<'a>,
    /// It stands in the policy as it is, without variables.
    pub(super) written: bool,
}

const OPERATORS: [(&str, Operator); 18] = [
    ("Equals", Operator::Equals { negated: false }),
    ("Equal", Operator::Equals { negated: false }),
    ("NotEquals", Operator::Equals { negated: true }),
    ("NotEqual", Operator::Equals { negated: true }),
    ("AnyIn", Operator::Set { every: false, negated: false }),
    ("AllIn", Operator::Set { every: true, negated: false }),
    ("AnyNotIn", Operator::Set { every: false, negated: true }),
    ("AllNotIn", Operator::Set { every: true, negated: true }),
    ("In", Operator::In { negated: false }),
    ("NotIn", Operator::In { negated: true }),
    ("GreaterThan", Operator::Order(Ordering::is_gt)),
    ("GreaterThanOrEquals", Operator::Order(Ordering::is_ge)),
    ("LessThan", Operator::Order(Ordering::is_lt)),
    ("LessThanOrEquals", Operator::Order(Ordering::is_le)),
    ("DurationGreaterThan", Operator::Duration(Ordering::is_gt)),
    ("DurationGreaterThanOrEquals", Operator::Duration(Ordering::is_ge)),
    ("DurationLessThan", Operator::Duration(Ordering::is_lt)),
    ("DurationLessThanOrEquals", Operator::Duration(Ordering::is_le)),
];

impl Operator {
    /// Kyverno finds a name in any case, but an ordering that is spelled otherwise never holds.
    pub(super) fn parse(name: &str) -> Option<Self> {
        let (spelling, operator) = OPERATORS.into_iter().find(|known| known.0.eq_ignore_ascii_case(name))?;
        Some(match operator {
            Operator::Order(_) | Operator::Duration(_) if spelling != name => Operator::Order(|_| false),
            _ => operator,
        })
    }

    pub(super) fn holds(self, key: Side<'_>, value: Side<'_>, budget: &Budget) -> bool {
        let length = |side: Side<'_>| side.value.as_str().map_or(0, str::len);
        if key.value.is_null() || !budget.scan(length(key) + length(value)) {
            return false;
        }
        match self {
            Operator::Equals { negated } => equal(key.value, value.value, budget) != negated,
            Operator::Order(test) => order(key.value, value.value).is_some_and(test),
            Operator::Duration(test) => {
                let nanos = |side: Json<'_>| side.as_str().map_or_else(|| seconds(side), duration::recognize);
                nanos(key.value).zip(nanos(value.value)).is_some_and(|(key, value)| test(key.cmp(&value)))
            }
            Operator::Set { every, negated } => match key.value {
                Json::Array(_) => list_in(key, value, every, negated, budget),
                _ => scalar_in(key.value, value, true, budget) == Some(!negated),
            },
            Operator::In { negated } => match (key.value, value.value) {
                // Kyverno answers yes to both questions.
                (Json::Array([only @ Json::Str(_)]), value) if *only == value => true,
                (Json::Array(keys), value) => is_subset(keys, value, budget) == Some(!negated),
                _ => scalar_in(key.value, value, false, budget) == Some(!negated),
            },
        }
    }
}

fn equal(key: Json<'_>, value: Json<'_>, budget: &Budget) -> bool {
    match (key, value) {
        (Json::Str(text), _) => match (durations(key, value), value) {
            (Some(order), _) => order.is_eq(),
            (None, Json::Str(other)) => match Quantity::parse(text) {
                Ok(quantity) => Quantity::parse(other) == Ok(quantity),
                Err(_) => budget.glob(other, text),
            },
            _ => false,
        },
        (Json::Int(_) | Json::Float(_), Json::Str(text)) => text.parse().ok() == number(key),
        _ => budget.spend(weight(key)) && ephor_jmespath::equal(key, value),
    }
}

/// The number of values in a value.
fn weight(value: Json<'_>) -> usize {
    match value {
        Json::Array(items) => 1 + items.iter().map(|&item| weight(item)).sum::<usize>(),
        Json::Object(object) => 1 + object.iter().map(|member| weight(member.1)).sum::<usize>(),
        _ => 1,
    }
}

fn order(key: Json<'_>, value: Json<'_>) -> Option<Ordering> {
    let numbers = |key: f64| {
        let other = || number(value).or_else(|| value.as_str()?.parse().ok());
        durations(Json::Float(key), value).or_else(|| key.partial_cmp(&other()?))
    };
    let Json::Str(text) = key else { return numbers(number(key)?) };
    let quantities = || Some(Quantity::parse(text).ok()?.cmp(&Quantity::parse(value.as_str()?).ok()?));
    let versions = || {
        let parse = |text| semver::Version::parse(text).ok();
        Some(parse(text)?.cmp_precedence(&parse(value.as_str()?)?))
    };
    durations(key, value).or_else(quantities).or_else(|| text.parse().map_or_else(|_| versions(), numbers))
}

/// One side must be a duration; the other may be a number of seconds.
fn durations(key: Json<'_>, value: Json<'_>) -> Option<Ordering> {
    let written = |side: Json<'_>| side.as_str().filter(|text| *text != "0").and_then(duration::recognize);
    match (written(key), written(value)) {
        (None, None) => None,
        (left, right) => Some(left.or_else(|| seconds(key))?.cmp(&right.or_else(|| seconds(value))?)),
    }
}

fn seconds(value: Json<'_>) -> Option<i64> {
    number(value).map(|seconds| (seconds as i64).saturating_mul(duration::SECOND))
}

pub(super) fn number(value: Json<'_>) -> Option<f64> {
    match value {
        Json::Int(value) => Some(value as f64),
        Json::Float(value) => Some(value),
        _ => None,
    }
}

/// Go's text for a value. Only an integer that is written in a list is one to Kyverno; others print as `1e+06`.
fn text(value: Json<'_>, written: bool) -> Cow<'_, str> {
    match value {
        Json::Str(text) => text.into(),
        Json::Int(value) if !written => go::float(value as f64).to_string().into(),
        _ => go::value(value).to_string().into(),
    }
}

fn items(side: Side<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    side.value.as_array().unwrap_or_default().iter().map(move |&item| text(item, side.written))
}

fn alike(left: &str, right: &str, budget: &Budget) -> bool {
    budget.glob(left, right) || budget.glob(right, left)
}

/// What a string stands for: the items of a JSON array of strings, or itself. `None` for any other JSON.
fn listed(text: &str) -> Option<Vec<Cow<'_, str>>> {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => serde_json::from_str::<Option<_>>(text).ok().map(Option::unwrap_or_default),
        Err(_) => Some(vec![text.into()]),
    }
}

/// `None` if the sides cannot be compared. The deprecated operators know no ranges, and take no plain string as a list.
fn scalar_in(key: Json<'_>, value: Side<'_>, modern: bool, budget: &Budget) -> Option<bool> {
    let key = Some(key).filter(|key| key.as_object().is_none()).map(|key| text(key, false))?;
    match value.value {
        Json::Array(all) => Some(budget.spend(all.len()) && items(value).any(|item| alike(&item, &key, budget))),
        Json::Str(text) if budget.glob(text, &key) => Some(true),
        Json::Str(text) if !modern => Some(serde_json::from_str::<Vec<Cow<'_, str>>>(text).ok()?.contains(&key)),
        Json::Str(text) => match Range::parse(text, "-") {
            Some(range) => Some(range.contains(Json::Str(&key))),
            None => Some(listed(text)?.contains(&key)),
        },
        _ => None,
    }
}

fn list_in(keys: Side<'_>, value: Side<'_>, every: bool, negated: bool, budget: &Budget) -> bool {
    let count = keys.value.as_array().map_or(0, <[_]>::len);
    let decide = |cost: usize, is_in: &dyn Fn(&str) -> bool| {
        let fits = |key: Cow<'_, str>| is_in(&key) != negated;
        budget.spend(count.saturating_mul(cost)) && if every { items(keys).all(fits) } else { items(keys).any(fits) }
    };
    let values = match value.value {
        // The most common case by far: nothing of the kind is in the resource.
        Json::Array(_) if count == 0 => return every,
        Json::Array(_) => items(value).collect(),
        Json::Str(text) if count == 1 && items(keys).all(|key| key == text) => return !negated,
        Json::Str(text) => match (Range::parse(text, "-"), listed(text)) {
            // `AnyNotIn` alone looks for an item outside the range, which one that is no number never is.
            (Some(range), _) if negated && !every => return decide(1, &|key| !range.excludes(Json::Str(key))),
            (Some(range), _) => return decide(1, &|key| range.contains(Json::Str(key))),
            (None, Some(values)) => values,
            (None, None) => return false,
        },
        Json::Bool(_) | Json::Int(_) | Json::Float(_) if !every => vec![text(value.value, false)],
        _ => return false,
    };
    budget.spend(values.len()) && decide(values.len(), &|key| values.iter().any(|item| alike(item, key, budget)))
}

/// `None` unless both sides hold only strings.
fn is_subset(keys: &[Json<'_>], value: Json<'_>, budget: &Budget) -> Option<bool> {
    let values: Vec<Cow<'_, str>> = match value {
        Json::Array(items) => items.iter().map(|item| item.as_str().map(Cow::from)).collect::<Option<_>>()?,
        _ => serde_json::from_str(value.as_str()?).ok()?,
    };
    let keys: Vec<&str> = keys.iter().map(|key| key.as_str()).collect::<Option<_>>()?;
    let affordable = budget.spend((keys.len() + 1).saturating_mul(values.len() + 1));
    affordable.then(|| keys.iter().all(|key| values.iter().any(|value| value == key)))
}
