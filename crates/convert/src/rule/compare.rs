//! What patterns and operators share: globs that come from a variable, and quantities and durations.

use ephor_formats::{Quantity, duration, glob};

use crate::cel::{self, Expr, FALSE, Op, and, call, choose, not, or, text};
use crate::data::Kind;
use crate::query::{Scope, Value};
use crate::{Result, Style};

const DURATION: &str = r"^[-+]?([0-9]*\.?[0-9]+(ns|us|ms|s|m|h))+$";

/// Whether a scalar matches a glob.
pub(super) fn like(scope: &Scope, subject: &Value, pattern: &Value) -> Result<Expr> {
    subject.sample(&pattern.get);
    pattern.sample(&subject.get);
    let (own, other) = (subject.as_text()?, pattern.as_text()?);
    Ok(match other.as_str() {
        Some(known) => cel::matches_glob(own, known),
        None if has_written_wildcard(&other) => by_wildcard(scope, subject, pattern)?,
        None => or([own.equals(other), by_wildcard(scope, subject, pattern)?]),
    })
}

/// Whether a glob matches by its wildcards. It may or may not hold for an equal string.
pub(super) fn by_wildcard(scope: &Scope, subject: &Value, pattern: &Value) -> Result<Expr> {
    let (own, other) = (subject.as_text()?, pattern.as_text()?);
    let pieces = other.clone().operands(&Op::Plus);
    Ok(match (other.as_str(), pieces.split_last()) {
        (Some(known), _) if glob::has_wildcards(known) => {
            subject.field.sample_glob(known);
            cel::matches_glob(own, known)
        }
        (Some(_), _) => FALSE,
        (_, Some((Expr::Str(last), start)))
            if let Some(rest) = last.strip_suffix('*').filter(|rest| !glob::has_wildcards(rest))
                && pattern.field.is_word()
                && !start.iter().any(has_written_wildcard) =>
        {
            own.method("startsWith", [cel::join(start.iter().cloned().chain([text(rest)]))])
        }
        _ if pattern.field.is_word() && !has_written_wildcard(&other) => FALSE,
        _ if scope.survey().style == Style::Exact || has_written_wildcard(&other) => {
            let quoted =
                other.method("replace", [text("*"), text(r"\E.*\Q")]).method("replace", [text("?"), text(r"\E.\Q")]);
            own.method("matches", [cel::join([text(r"(?s)^\Q"), quoted, text(r"\E$")])])
        }
        _ => {
            scope.survey().note(
                "a value in a resource counts as a wildcard only if it is `*` alone, and no longer as in `a*`; \
                 --exact keeps that",
            );
            pattern.field.sample("*");
            other.equals(text("*"))
        }
    })
}

fn has_written_wildcard(expr: &Expr) -> bool {
    expr.clone().operands(&Op::Plus).iter().any(|piece| piece.as_str().is_some_and(glob::has_wildcards))
}

/// Whether the text is a quantity or a duration.
pub(super) fn is_amount(operand: &str) -> bool {
    Quantity::parse(operand).is_ok() || duration::recognize(operand).is_some()
}

/// Compares as durations, or else as quantities. It is false if the two are neither.
pub(super) fn amount(value: &Value, sign: &'static str, operand: &str) -> Result<Expr> {
    let (quantity, span) = (Quantity::parse(operand).ok(), duration::recognize(operand));
    match (value.kind(), operand.parse::<f64>(), quantity) {
        (Kind::Number, _, Some(quantity)) => {
            let number = Expr::Number(quantity.as_approximate_float());
            value.sample(&number);
            return Ok(value.get.clone().compare(sign, number));
        }
        (Kind::Number | Kind::Bool | Kind::List | Kind::Map, ..) => return Ok(FALSE),
        (Kind::Amount, Ok(number), _) => value.field.sample(number),
        _ => {
            [operand, &format!("1{operand}"), &format!("0.{operand}")].into_iter().for_each(|it| value.field.sample(it))
        }
    }
    let own = value.as_text()?;
    if let Some(known) = own.as_str() {
        let order = duration::recognize(known).zip(span).map(|(own, other)| own.cmp(&other));
        let order = order.or_else(|| Some(Quantity::parse(known).ok()?.cmp(&quantity?)));
        return Ok(Expr::Bool(order.is_some_and(|order| cel::holds(sign, order))));
    }
    let as_quantity = quantity.map_or(FALSE, |_| quantities(own.clone(), sign, text(operand)));
    let as_duration = call("duration", [own.clone()]).compare(sign, call("duration", [text(operand)]));
    Ok(match (span, quantity) {
        (Some(_), None) => and([is_duration(own), as_duration]),
        (Some(_), Some(_)) if value.kind() != Kind::Amount && operand != "0" => {
            choose(is_duration(own), as_duration, as_quantity)
        }
        _ => as_quantity,
    })
}

pub(super) fn is_duration(own: Expr) -> Expr {
    own.method("matches", [text(DURATION)])
}

pub(super) fn quantities(left: Expr, sign: &str, right: Expr) -> Expr {
    let readable =
        [&left, &right].map(|side| if side.is_constant() { cel::TRUE } else { call("isQuantity", [side.clone()]) });
    let (left, right) = (call("quantity", [left]), call("quantity", [right]));
    let test = match sign {
        ">" => left.method("isGreaterThan", [right]),
        "<" => left.method("isLessThan", [right]),
        ">=" => not(left.method("isLessThan", [right])),
        "<=" => not(left.method("isGreaterThan", [right])),
        _ => left.equals(right),
    };
    and(readable.into_iter().chain([test]))
}

/// The bounds of `1-5`, or with the separator `!-` of `1!-5`.
pub(super) fn range<'t>(written: &'t str, separator: &str) -> Option<(&'t str, &'t str)> {
    let is_bound = |bound: &str| {
        let number =
            bound.strip_prefix(['-', '+']).unwrap_or(bound).trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        number.splitn(2, '.').all(is_digits)
    };
    let mut splits = written
        .match_indices(separator)
        .filter_map(|(at, _)| Some((written.get(..at)?, written.get(at + separator.len()..)?)));
    splits.find(|(low, high)| is_bound(low) && is_bound(high))
}

pub(super) fn inside(value: &Value, (low, high): (&str, &str)) -> Result<Expr> {
    Ok(and([amount(value, ">=", low)?, amount(value, "<=", high)?]))
}

pub(super) fn outside(value: &Value, (low, high): (&str, &str)) -> Result<Expr> {
    Ok(or([amount(value, "<", low)?, amount(value, ">", high)?]))
}
