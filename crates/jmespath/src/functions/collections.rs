//! Functions on lists and objects, and on values of any type.

use std::cmp::Ordering;

use ephor_json::Json;

use super::{ANY, ARRAY, Call, Function, OBJECT, STRING, STRING_OR_NUMBER, Type, function};
use crate::error::Stop;
use crate::interpreter::Outcome;
use crate::value::as_number;

const REFERENCE: &[Type] = &[Type::Reference];
const CONTAINER: &[Type] = &[Type::Object, Type::Array];
const SEQUENCE: &[Type] = &[Type::Array, Type::String];
const ORDERED: &[Type] = &[Type::Numbers, Type::Strings];

pub(super) const FUNCTIONS: &[Function] = &[
    function(
        "length",
        &[&[Type::String, Type::Array, Type::Object]],
        "number",
        "Counts characters, items or keys",
        length,
    ),
    function(
        "contains",
        &[SEQUENCE, ANY],
        "bool",
        "Tells whether a list has an item, or a string a substring",
        contains,
    ),
    function("keys", &[OBJECT], "array[string]", "Lists an object's keys in order", |call| {
        call.env.list(call.object(0).iter().map(|member| Ok(Json::Str(member.0))))
    }),
    function("values", &[OBJECT], "array", "Lists an object's values in the order of their keys", |call| {
        call.env.list(call.object(0).iter().map(|member| Ok(member.1)))
    }),
    function(
        "items",
        &[CONTAINER, STRING, STRING],
        "array",
        "Lists each key or index with its value, under the two given names",
        items,
    ),
    function(
        "lookup",
        &[CONTAINER, STRING_OR_NUMBER],
        "any",
        "Gives the value at a computed key or index, or null",
        lookup,
    ),
    function("map", &[REFERENCE, ARRAY], "array", "Applies an expression to each item, and keeps nulls", |call| {
        call.env.list(call.array(1).iter().map(|&item| call.apply(0, item)))
    }),
    function("merge", &[OBJECT], "object", "Joins objects; a later key replaces an earlier one", |call| {
        Ok(call
            .env
            .object(call.arguments.iter().filter_map(|value| value.as_object()).flat_map(|object| object.iter()))?)
    })
    .variadic(),
    function(
        "object_from_lists",
        &[ARRAY, ARRAY],
        "object",
        "Pairs a list of keys with a list of values",
        object_from_lists,
    ),
    function(
        "label_match",
        &[OBJECT, OBJECT],
        "bool",
        "Tells whether the second object has every pair of the first",
        label_match,
    ),
    function("reverse", &[SEQUENCE], "array|string", "Reverses a list or a string", |call| match call.value(0) {
        Json::Str(text) => call.text(text.chars().rev().collect::<String>()),
        _ => call.env.list(call.array(0).iter().rev().copied().map(Ok)),
    }),
    function("sort", &[&[Type::Strings, Type::Numbers]], "array", "Sorts strings or numbers", |call| {
        sort(call, call.array(0))
    }),
    function(
        "sort_by",
        &[ARRAY, REFERENCE],
        "array",
        "Sorts items by the string or number that an expression gives",
        |call| sort(call, keys_of(call)?),
    ),
    function("max", &[ORDERED], "number|string", "Gives the greatest item, or null", |call| {
        extreme(call, call.array(0), Ordering::Greater)
    }),
    function("min", &[ORDERED], "number|string", "Gives the least item, or null", |call| {
        extreme(call, call.array(0), Ordering::Less)
    }),
    function("max_by", &[ARRAY, REFERENCE], "any", "Gives the item for which an expression is greatest", |call| {
        extreme(call, keys_of(call)?, Ordering::Greater)
    }),
    function("min_by", &[ARRAY, REFERENCE], "any", "Gives the item for which an expression is least", |call| {
        extreme(call, keys_of(call)?, Ordering::Less)
    }),
    function("not_null", &[ANY], "any", "Gives the first argument that is not null", |call| {
        Ok(call.arguments.iter().copied().find(|value| !value.is_null()).unwrap_or_default())
    })
    .variadic(),
    function("to_array", &[ANY], "array", "Wraps anything but a list in a list", |call| match call.value(0) {
        list @ Json::Array(_) => Ok(list),
        other => call.env.list([Ok(other)]),
    }),
    function("type", &[ANY], "string", "Names a value's type", |call| Ok(Json::Str(type_name(call.value(0))))),
];

fn type_name(value: Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Int(_) | Json::Float(_) => "number",
        Json::Str(_) => "string",
        Json::Array(_) => "array",
        Json::Object(_) => "object",
    }
}

fn length<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let length = match call.value(0) {
        Json::Str(text) => text.chars().count(),
        Json::Object(object) => object.len(),
        _ => call.array(0).len(),
    };
    Ok(Json::Int(length as i64))
}

fn contains<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    if let (Json::Str(text), Json::Str(part)) = (call.value(0), call.value(1)) {
        return Ok(Json::Bool(text.contains(part)));
    }
    for &item in call.array(0) {
        if call.interpreter.equal(item, call.value(1))? {
            return Ok(Json::Bool(true));
        }
    }
    Ok(Json::Bool(false))
}

fn items<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let keyed = call.object(0).iter().map(|(key, value)| (Json::Str(key), value));
    let indexed = (0..).map(Json::Int).zip(call.array(0).iter().copied());
    let pair = |(key, value)| Ok(call.env.object([(call.string(1), key), (call.string(2), value)].into_iter())?);
    call.env.list(keyed.chain(indexed).map(pair))
}

fn lookup<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let found = match (call.value(0), call.value(1), call.number(1)) {
        (Json::Object(object), Json::Str(key), _) => object.get(key),
        (Json::Object(_), ..) => return Err(call.wrong_type(2, "String")),
        (_, Json::Str(_), _) => return Err(call.wrong_type(2, "Number")),
        (.., index) if index.fract() != 0.0 => {
            return Err(call.fail(format_args!("argument #2: expected an integer number but got: {index}")));
        }
        (.., index) => call.array(0).get(index as usize).copied().filter(|_| index >= 0.0),
    };
    Ok(found.unwrap_or_default())
}

fn object_from_lists<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let keys = call.array(0).iter().map(|&key| call.spelled(key)).collect::<Result<Vec<_>, _>>();
    call.env.step(call.array(0).len())?;
    let values = call.array(1).iter().copied().chain(std::iter::repeat(Json::Null));
    Ok(call.env.object(keys?.iter().copied().zip(values))?)
}

fn label_match<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    for (key, wanted) in call.object(0).iter() {
        call.env.scan(key.len())?;
        let Some(found) = call.object(1).get(key) else { return Ok(Json::Bool(false)) };
        if !call.interpreter.equal(wanted, found)? {
            return Ok(Json::Bool(false));
        }
    }
    Ok(Json::Bool(true))
}

/// What the expression gives for each item: all numbers, or all strings. A lone item is never looked at.
fn keys_of<'a>(call: &Call<'_, 'a>) -> Result<&'a [Json<'a>], Stop<'a>> {
    let items = call.array(0);
    if items.len() < 2 {
        return Ok(items);
    }
    let mut first = None;
    let keys = call.env.list(items.iter().map(|&item| {
        let key = call.apply(1, item)?;
        match (first, type_name(key)) {
            (None, kind @ ("number" | "string")) => first = Some(kind),
            (None, _) => return Err(Stop::invalid("invalid type, must be number of string")),
            (Some(kind), found) if kind == found => {}
            (Some(_), _) if call.name == "sort_by" => return Err(Stop::invalid("error in sort_by comparison")),
            (Some(kind), _) => return Err(Stop::invalid(format_args!("invalid type, must be {kind}"))),
        }
        Ok(key)
    }))?;
    Ok(keys.as_array().unwrap_or_default())
}

/// A total order, which sorting needs: numbers compare as floats.
fn order(left: Json, right: Json) -> Ordering {
    let number = |value| as_number(value).unwrap_or_default() + 0.0;
    left.as_str().cmp(&right.as_str()).then_with(|| number(left).total_cmp(&number(right)))
}

/// Pays for comparing each key a number of times.
fn pay<'a>(call: &Call<'_, 'a>, keys: &[Json], rounds: usize) -> Result<(), Stop<'a>> {
    call.env.step(keys.len() * rounds)?;
    Ok(call.env.scan(keys.iter().filter_map(|key| key.as_str()).map(str::len).sum::<usize>() * rounds)?)
}

fn sort<'a>(call: &Call<'_, 'a>, keys: &[Json<'a>]) -> Outcome<'a> {
    pay(call, keys, keys.len().max(1).ilog2() as usize)?;
    let mut pairs: Vec<_> = keys.iter().zip(call.array(0)).collect();
    pairs.sort_by(|left, right| order(*left.0, *right.0));
    call.env.list(pairs.into_iter().map(|pair| Ok(*pair.1)))
}

/// Of equal items the first wins.
fn extreme<'a>(call: &Call<'_, 'a>, keys: &[Json<'a>], better: Ordering) -> Outcome<'a> {
    pay(call, keys, 1)?;
    let best =
        keys.iter().zip(call.array(0)).reduce(|best, next| if order(*next.0, *best.0) == better { next } else { best });
    Ok(best.map_or(Json::Null, |pair| *pair.1))
}
