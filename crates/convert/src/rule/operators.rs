//! The operators of conditions. What each does depends on the types of its sides.

use ephor_formats::{Quantity, duration, glob};

use super::compare::{amount, by_wildcard, inside, is_amount, is_duration, like, outside, quantities, range};
use crate::cel::{self, Expr, FALSE, TRUE, and, call, choose, name, not, or, text};
use crate::data::{Field, Kind};
use crate::query::{NUMBER, Parts, Scope, Value};
use crate::{Result, refuse};

const ORDERINGS: [(&str, &str, &str); 4] = [
    ("GreaterThan", ">", "<"),
    ("GreaterThanOrEquals", ">=", "<="),
    ("LessThan", "<", ">"),
    ("LessThanOrEquals", "<=", ">="),
];

pub(super) fn holds(scope: &Scope, operator: &str, key: &Value, value: &Value) -> Result<Expr> {
    if let Some(split) = by_cases(scope, key, |key| holds(scope, operator, key, value))? {
        return Ok(split);
    }
    if let Some(split) = by_cases(scope, value, |value| holds(scope, operator, key, value))? {
        return Ok(split);
    }
    // A null key makes every operator false.
    let with = |absent, test: &dyn Fn(&Value, &Value) -> Result<Expr>| {
        key.test(false, |key| value.test(absent, |value| test(key, value)))
    };
    let set = |every, negated| with(false, &|key, value| Set { scope, every, negated }.holds(key, value));
    let is_scalar = !matches!(key.kind(), Kind::List | Kind::Unknown) && value.kind() == Kind::List;
    match operator.to_ascii_lowercase().as_str() {
        "equals" | "equal" => with(false, &|key, value| equal(scope, key, value)),
        "notequals" | "notequal" => with(true, &|key, value| equal(scope, key, value).map(not)),
        "anyin" => set(false, false),
        "allin" => set(true, false),
        "anynotin" => set(false, true),
        "allnotin" => set(true, true),
        "in" if is_scalar => set(false, false),
        "notin" if is_scalar => set(false, true),
        _ => match ORDERINGS.iter().find(|known| known.0 == operator) {
            Some(&(_, sign, mirrored)) => {
                with(false, &|key, value| match key.get.is_constant() && !value.get.is_constant() {
                    true => order(value, mirrored, key),
                    false => order(key, sign, value),
                })
            }
            None => refuse(format!("this use of the operator `{operator}` has no translation")),
        },
    }
}

/// Tests a value that is one of a few, for each in turn.
fn by_cases(scope: &Scope, side: &Value, test: impl Fn(&Value) -> Result<Expr>) -> Result<Option<Expr>> {
    Ok(match &side.parts {
        Parts::OneOf(operations) => {
            let results = operations.iter().map(|own| test(&Value::word(own))).collect::<Result<Vec<_>>>()?;
            let met: Vec<_> =
                operations.iter().zip(&results).filter(|case| *case.1 == TRUE).map(|case| *case.0).collect();
            results.iter().all(Expr::is_constant).then(|| scope.is_operation(&met))
        }
        Parts::Fallback(choice) => {
            let [list, default] = &**choice;
            let (filled, otherwise) = (test(list)?, test(default)?);
            let is_needless = list.kind() == Kind::List && test(&Value::tuple(Vec::new()))? == otherwise;
            Some(if is_needless { filled } else { choose(list.get.is_filled(), filled, otherwise) })
        }
        _ => None,
    })
}

fn equal(scope: &Scope, key: &Value, value: &Value) -> Result<Expr> {
    let plainly = || {
        key.sample(&value.get);
        value.sample(&key.get);
        Ok(key.get.clone().equals(value.get.clone()))
    };
    match (key.kind(), value.kind(), value.get.as_str()) {
        (Kind::Bool, Kind::Bool, _) if value.get.is_constant() => {
            key.sample(&value.get);
            Ok(if value.get == TRUE { key.is_true() } else { not(key.is_true()) })
        }
        (Kind::Number, _, Some(known)) => {
            known.parse().map_or(Ok(FALSE), |number| equal(scope, key, &number_value(number)))
        }
        (Kind::Text | Kind::Amount | Kind::Unknown, _, Some(known)) if is_amount(known) => amount(key, "==", known),
        (Kind::Text | Kind::Amount | Kind::Unknown, _, Some(known)) if glob::has_wildcards(known) => {
            // Kyverno compares a key that is a quantity with nothing but a quantity.
            let takes_quantities = known.chars().all(|c| "*?0123456789.+-eEinumkKMGTP".contains(c));
            if takes_quantities && key.get.as_str().is_none() {
                key.field.sample("a");
                key.field.sample("1");
            }
            let is_quantity = match key.get.as_str() {
                Some(own) => Expr::Bool(Quantity::parse(own).is_ok()),
                None if takes_quantities => call("isQuantity", [key.as_text()?]),
                None => FALSE,
            };
            Ok(and([like(scope, key, value)?, not(is_quantity)]))
        }
        (Kind::Text, Kind::Text, None) => like(scope, key, value),
        (Kind::Amount, Kind::Amount, _) => Ok(or([plainly()?, quantities(key.as_text()?, "==", value.as_text()?)])),
        (Kind::Unknown, Kind::Unknown | Kind::Text, None) | (Kind::Text, Kind::Unknown, _) => {
            let as_text = |side: &Value| Value::sure(side.get.clone(), Field::of(Kind::Text));
            Ok(or([plainly()?, by_wildcard(scope, &as_text(key), &as_text(value))?]))
        }
        (own, other, _) if own == other || [own, other].iter().any(|it| matches!(it, Kind::Unknown | Kind::Amount)) => {
            plainly()
        }
        _ => Ok(FALSE),
    }
}

fn number_value(number: f64) -> Value {
    Value::of(Kind::Number, Expr::Number(number))
}

fn order(key: &Value, sign: &'static str, value: &Value) -> Result<Expr> {
    // A number, or a string that is one.
    let numeric = |side: &Value| -> Result<(Expr, Expr)> {
        Ok(match (side.kind(), side.get.as_str()) {
            (_, Some(known)) => known.parse().map_or((FALSE, Expr::Number(0.0)), |number| (TRUE, Expr::Number(number))),
            (Kind::Number | Kind::Unknown, _) => (TRUE, side.get.clone()),
            _ => (side.as_text()?.method("matches", [text(NUMBER)]), call("double", [side.get.clone()])),
        })
    };
    let numbers = |value: &Value| {
        key.sample(&numeric(value)?.1);
        let ((is_left, left), (is_right, right)) = (numeric(key)?, numeric(value)?);
        Ok(and([is_left, is_right, left.compare(sign, right)]))
    };
    let seconds = |known: &str| duration::recognize(known).map(|nanos| number_value(nanos as f64 / 1e9));
    match (key.kind(), value.kind(), value.get.as_str()) {
        (Kind::Bool | Kind::List | Kind::Map, ..) | (_, Kind::Bool | Kind::List | Kind::Map, _) => Ok(FALSE),
        (Kind::Number, _, Some(known)) => numbers(&seconds(known).unwrap_or_else(|| value.clone())),
        (_, _, Some(known)) if Quantity::parse(known).is_ok() => amount(key, sign, known),
        (_, _, Some(known)) if let Some(seconds) = seconds(known) => {
            let as_text = Value::sure(key.as_text()?, Field::of(Kind::Text));
            Ok(or([amount(key, sign, known)?, order_of_number(&as_text, sign, &seconds)?]))
        }
        (Kind::Text | Kind::Amount, Kind::Number, _) if value.get.is_constant() && key.get.as_str().is_none() => {
            let span = call("duration", [Expr::Str(format!("{}s", value.get.print()))]);
            let as_duration = call("duration", [key.as_text()?]).compare(sign, span);
            Ok(or([numbers(value)?, and([is_duration(key.as_text()?), as_duration])]))
        }
        (Kind::Number, ..) | (_, Kind::Number, _) | (Kind::Unknown, Kind::Unknown, _) => numbers(value),
        (Kind::Amount, Kind::Amount, _) => Ok(quantities(key.as_text()?, sign, value.as_text()?)),
        _ => refuse("ordering has a translation only for numbers, quantities and durations"),
    }
}

fn order_of_number(key: &Value, sign: &'static str, number: &Value) -> Result<Expr> {
    Ok(match key.get.as_str() {
        Some(known) => known.parse().map_or(FALSE, |own| Expr::Number(own).compare(sign, number.get.clone())),
        None => and([
            key.as_text()?.method("matches", [text(NUMBER)]),
            call("double", [key.get.clone()]).compare(sign, number.get.clone()),
        ]),
    })
}

/// Whether some or every item of the key is, or is not, among the values.
struct Set<'s> {
    scope: &'s Scope,
    every: bool,
    negated: bool,
}

impl Set<'_> {
    fn holds(&self, key: &Value, value: &Value) -> Result<Expr> {
        let is_list = matches!(key.kind(), Kind::List | Kind::Unknown);
        let keys = key.as_list();
        // `exists` alone is enough: every item passes if none fails.
        let decide = |is_in: &dyn Fn(&Value) -> Result<Expr>| {
            let found =
                keys.any_item(|item| is_in(item).map(|it| if self.every == self.negated { it } else { not(it) }))?;
            Ok(if self.every { not(found) } else { found })
        };
        let among = |values: &Value| match (&keys.parts, &values.parts) {
            (Parts::Tuple(_), Parts::None) if self.every == self.negated => {
                let found = values.any_item(|own| keys.any_item(|item| self.alike(own, item)))?;
                Ok(if self.negated { not(found) } else { found })
            }
            _ => decide(&|item| values.any_item(|own| self.alike(item, own))),
        };
        match (value.kind(), value.get.as_str()) {
            _ if key.kind() == Kind::Map => Ok(FALSE),
            (Kind::Map, _) => Ok(FALSE),
            (Kind::Number | Kind::Bool, _) if !is_list || self.every => Ok(FALSE),
            (_, Some(known)) if let Some(bounds) = range(known, "-") => match is_list && self.negated && !self.every {
                true => keys.any_item(|item| outside(item, bounds)),
                false => decide(&|item| inside(item, bounds)),
            },
            (_, Some(known)) if let Ok(json) = serde_json::from_str::<serde_json::Value>(known) => {
                match serde_json::from_value::<Vec<String>>(json) {
                    Ok(listed) => among(&Value::tuple(listed.iter().map(|own| Value::word(own)).collect())),
                    Err(_) if self.negated => Ok(FALSE),
                    Err(_) => decide(&|item| like(self.scope, item, value)),
                }
            }
            (Kind::Text, known) => {
                let one = |item: &Value| if is_list { self.alike(item, value) } else { like(self.scope, item, value) };
                if known.is_some() || value.field.is_word() {
                    return decide(&one);
                }
                // A ConfigMap holds a list as JSON text.
                value.field.sample(r#"["a", "b1"]"#);
                let is_json = value.get.clone().method("startsWith", [text("[")]);
                let listed = name("json").method("unmarshal", [value.get.clone()]);
                decide(&|item| Ok(choose(is_json.clone(), cel::is_in(item.as_text()?, listed.clone()), one(item)?)))
            }
            _ => among(&value.as_list()),
        }
    }

    /// Whether either side, as a glob, matches the other.
    fn alike(&self, left: &Value, right: &Value) -> Result<Expr> {
        let (left, right) = if left.get.is_constant() { (right, left) } else { (left, right) };
        let converted = |known: &str| match left.kind() {
            Kind::Bool => known.parse().ok().map(Expr::Bool),
            _ => known.parse().ok().map(Expr::Number),
        };
        match (left.kind(), right.kind(), right.get.as_str()) {
            (Kind::List | Kind::Map, ..) | (_, Kind::List | Kind::Map, _) => Ok(FALSE),
            (Kind::Bool, Kind::Bool, _) | (Kind::Number, Kind::Number, _) => equal(self.scope, left, right),
            (kind @ (Kind::Bool | Kind::Number), _, Some(known)) if !glob::has_wildcards(known) => {
                converted(known).map_or(Ok(FALSE), |known| equal(self.scope, left, &Value::of(kind, known)))
            }
            _ => Ok(or([like(self.scope, left, right)?, by_wildcard(self.scope, right, left)?])),
        }
    }
}
