//! What JSON values mean to a query. Integers and floats are both just numbers.

use std::cmp::Ordering;
use std::convert::Infallible;
use std::fmt::Display;

use ephor_formats::go;
use ephor_json::Json;

/// Up to here a float holds every integer.
const EXACT_LIMIT: f64 = (1u64 << 53) as f64;

/// Deep equality in which `1` equals `1.0`.
pub fn equal(left: Json, right: Json) -> bool {
    let Ok(equal) = equal_paying::<Infallible>(left, right, 0, &|_, _| Ok(()));
    equal
}

/// `pay` sees the left value and the depth of each pair before it is compared.
pub(crate) fn equal_paying<E>(
    left: Json,
    right: Json,
    depth: usize,
    pay: &impl Fn(Json, usize) -> Result<(), E>,
) -> Result<bool, E> {
    pay(left, depth)?;
    let same = |left, right| equal_paying(left, right, depth + 1, pay);
    match (left, right) {
        (Json::Str(left), Json::Str(right)) => return Ok(left == right),
        (Json::Bool(left), Json::Bool(right)) => return Ok(left == right),
        (Json::Null, Json::Null) => {}
        (Json::Array(left), Json::Array(right)) if left.len() == right.len() => {
            for (&left, &right) in left.iter().zip(right) {
                if !same(left, right)? {
                    return Ok(false);
                }
            }
        }
        (Json::Object(left), Json::Object(right)) if left.len() == right.len() => {
            for (left, right) in left.iter().zip(right.iter()) {
                if !same(Json::Str(left.0), Json::Str(right.0))? || !same(left.1, right.1)? {
                    return Ok(false);
                }
            }
        }
        _ => return Ok(compare_numbers(left, right) == Some(Ordering::Equal)),
    }
    Ok(true)
}

pub(crate) fn compare_numbers(left: Json, right: Json) -> Option<Ordering> {
    as_number(left)?.partial_cmp(&as_number(right)?).map(|order| match (left, right) {
        (Json::Int(left), Json::Int(right)) => left.cmp(&right),
        _ => order,
    })
}

pub(crate) fn as_number(value: Json) -> Option<f64> {
    match value {
        Json::Int(value) => Some(value as f64),
        Json::Float(value) => Some(value),
        _ => None,
    }
}

/// A computed number. JSON has no infinity, so that becomes null.
pub(crate) fn number(value: f64) -> Json<'static> {
    match value {
        _ if !value.is_finite() => Json::Null,
        _ if value.fract() == 0.0 && value.abs() <= EXACT_LIMIT => Json::Int(value as i64),
        _ => Json::Float(value),
    }
}

pub(crate) fn is_true(value: Json) -> bool {
    match value {
        Json::Null | Json::Bool(false) | Json::Str("") | Json::Array([]) => false,
        Json::Object(object) => !object.is_empty(),
        _ => true,
    }
}

/// A value inside text: a string as it is, anything else as JSON.
pub(crate) fn as_text(value: Json<'_>) -> impl Display {
    std::fmt::from_fn(move |out| match value {
        Json::Str(text) => out.write_str(text),
        other => go::json(other).fmt(out),
    })
}
