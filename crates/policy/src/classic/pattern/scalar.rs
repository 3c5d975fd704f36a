//! The leaves of a pattern, such as `true`, `"?*"`, `">=1Gi"` or `"!root & !0 | 1000-2000"`.

use std::borrow::Cow;
use std::cmp::Ordering;

use compact_str::CompactString;
use ephor_formats::{Quantity, duration, go};
use ephor_json::{Footprint, Json};

use crate::classic::budget::Budget;
use crate::classic::operator::number;

#[derive(Debug)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Number(f64),
    /// Alternatives, each of terms that must all hold.
    Text(CompactString, Vec<Vec<Term>>),
}

#[derive(Debug)]
pub(super) enum Term {
    Is(Operand),
    IsNot(Operand),
    Order(fn(Ordering) -> bool, Operand),
    Inside(Box<Range>),
    Outside(Box<Range>),
}

#[derive(Debug)]
pub(in crate::classic) struct Range([Operand; 2]);

#[derive(Debug)]
pub(super) struct Operand {
    pattern: CompactString,
    duration: Option<i64>,
    quantity: Option<Box<Quantity>>,
}

impl Scalar {
    pub(super) fn compile(pattern: Json<'_>) -> Self {
        let terms =
            |alternative: &str| alternative.split('&').map(|term| Term::parse(term.trim_matches(' '))).collect();
        match pattern {
            Json::Bool(value) => Scalar::Bool(value),
            Json::Str(text) => Scalar::Text(text.into(), text.split('|').map(terms).collect()),
            _ => number(pattern).map_or(Scalar::Null, Scalar::Number),
        }
    }

    /// The first alternative is the one that is always tested.
    pub(super) fn mark(&self, footprint: &mut Footprint) {
        if let Scalar::Text(_, alternatives) = self
            && let Some(terms) = alternatives.first()
        {
            footprint.add(terms);
            footprint.add(terms.as_slice());
        }
    }

    pub(super) fn written(&self) -> Json<'_> {
        match self {
            Scalar::Null => Json::Null,
            Scalar::Bool(value) => Json::Bool(*value),
            Scalar::Number(value) => Json::Float(*value),
            Scalar::Text(text, _) => Json::Str(text),
        }
    }

    pub(super) fn matches(&self, value: Json<'_>, budget: &Budget) -> bool {
        match self {
            Scalar::Null => {
                matches!(value, Json::Null | Json::Bool(false) | Json::Str("")) || number(value) == Some(0.0)
            }
            Scalar::Bool(wanted) => value.as_bool() == Some(*wanted),
            Scalar::Number(wanted) => number(value).or_else(|| value.as_str()?.parse().ok()) == Some(*wanted),
            Scalar::Text(text, alternatives) => {
                value.as_str() == Some(text)
                    || budget.spend(alternatives.len())
                        && alternatives.iter().any(|terms| terms.iter().all(|term| term.holds(value, budget)))
            }
        }
    }
}

impl Term {
    fn parse(text: &str) -> Self {
        let after = |operator| text.strip_prefix(operator).filter(|_| text.len() >= 2).map(Operand::parse);
        let order = |operator, test| after(operator).map(|operand| Term::Order(test, operand));
        (order(">=", Ordering::is_ge).or_else(|| order("<=", Ordering::is_le)))
            .or_else(|| order(">", Ordering::is_gt))
            .or_else(|| order("<", Ordering::is_lt))
            .or_else(|| after("!").map(Term::IsNot))
            .or_else(|| Range::parse(text, "!-").map(|range| Term::Outside(Box::new(range))))
            .or_else(|| Range::parse(text, "-").map(|range| Term::Inside(Box::new(range))))
            .unwrap_or_else(|| Term::Is(Operand::parse(text)))
    }

    fn holds(&self, value: Json<'_>, budget: &Budget) -> bool {
        if !budget.scan(value.as_str().map_or(0, str::len)) {
            return false;
        }
        match self {
            Term::Is(operand) => operand.equals(value, budget) == Some(true),
            Term::IsNot(operand) => operand.equals(value, budget) == Some(false),
            Term::Order(test, operand) => operand.compare(value).is_some_and(test),
            Term::Inside(range) => range.contains(value),
            Term::Outside(range) => range.excludes(value),
        }
    }
}

impl Range {
    /// Two bounds around `separator`, each a signed decimal number with an optional unit.
    pub(in crate::classic) fn parse(text: &str, separator: &str) -> Option<Self> {
        let high = after_bound(text)?.strip_prefix(separator)?;
        let low = text.get(..text.len() - high.len() - separator.len())?;
        after_bound(high)?.is_empty().then(|| Range([low, high].map(Operand::parse)))
    }

    pub(in crate::classic) fn contains(&self, value: Json<'_>) -> bool {
        let [low, high] = &self.0;
        low.compare(value).is_some_and(Ordering::is_ge) && high.compare(value).is_some_and(Ordering::is_le)
    }

    /// A value that cannot be compared with the bounds is neither inside nor outside.
    pub(in crate::classic) fn excludes(&self, value: Json<'_>) -> bool {
        let [low, high] = &self.0;
        low.compare(value).is_some_and(Ordering::is_lt) || high.compare(value).is_some_and(Ordering::is_gt)
    }
}

fn after_bound(text: &str) -> Option<&str> {
    fn after_digits(text: &str) -> Option<&str> {
        Some(text.trim_start_matches(|c: char| c.is_ascii_digit())).filter(|rest| rest.len() < text.len())
    }
    let rest = after_digits(text.strip_prefix(['-', '+']).unwrap_or(text))?;
    let rest = rest.strip_prefix('.').and_then(after_digits).unwrap_or(rest);
    Some(rest.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
}

impl Operand {
    fn parse(text: &str) -> Self {
        let text = text.trim();
        let quantity = Quantity::parse(text).ok().map(Box::new);
        Operand { pattern: text.into(), duration: duration::recognize(text), quantity }
    }

    /// How the value compares with this, as a duration or else as a quantity. A missing value counts as zero.
    fn compare(&self, value: Json<'_>) -> Option<Ordering> {
        let value = if value.is_null() { Json::Int(0) } else { value };
        let as_duration = |own: i64| match value {
            Json::Int(0) => Some(0.cmp(&own)),
            _ => Some(duration::recognize(value.as_str()?)?.cmp(&own)),
        };
        let as_quantity = |own: &Quantity| match value {
            Json::Int(value) => Some(Quantity::from(value).cmp(own)),
            Json::Float(value) => Some(Quantity::from_f64(value)?.cmp(own)),
            _ => Some(Quantity::parse(value.as_str()?).ok()?.cmp(own)),
        };
        self.duration.and_then(as_duration).or_else(|| as_quantity(self.quantity.as_deref()?))
    }

    /// `None` for a value without a text, which neither equals nor differs.
    fn equals(&self, value: Json<'_>, budget: &Budget) -> Option<bool> {
        if let Some(order) = self.compare(value) {
            return Some(order.is_eq());
        }
        let text: Cow<'_, str> = match value {
            Json::Str(text) => text.into(),
            Json::Bool(value) => if value { "true" } else { "false" }.into(),
            Json::Int(value) => value.to_string().into(),
            Json::Float(value) => go::float_exponent(value).to_string().into(),
            Json::Null | Json::Array(_) | Json::Object(_) => return None,
        };
        Some(budget.glob(&self.pattern, &text))
    }
}
