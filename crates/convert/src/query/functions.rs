//! The JMESPath functions that have an exact counterpart in CEL.

use ephor_formats::re2;

use super::jmespath::same;
use super::{Parts, Value};
use crate::cel::{self, EMPTY_MAP, Expr, TRUE, and, choose, name, text};
use crate::data::{Field, Kind};
use crate::{Result, refuse};

pub(crate) const NUMBER: &str = r"^[-+]?[0-9]*\.?[0-9]+$";

/// Null is a type error in any argument, but for the functions that are dealt with first.
pub(super) fn call(function: &str, arguments: &[Value]) -> Result<Value> {
    let valid = and(arguments.iter().map(|argument| argument.valid.clone()));
    let value = match (function, arguments) {
        ("to_string", [value]) => Value::of(Kind::Text, value.text_or("null")?),
        ("to_array", [value]) if value.kind() == Kind::List => {
            let get = choose(value.has.clone(), cel::call("dyn", [value.get.clone()]), cel::list([Expr::Null]));
            Value::sure(get, value.field.clone())
        }
        ("to_number", [value]) => to_number(value)?,
        ("not_null", [value, default]) if default.has == TRUE => {
            Value::sure(value.or(default.get.clone()), Field::union([value.field.clone(), default.field.clone()]))
        }
        _ => {
            let present = and(arguments.iter().map(|argument| argument.has.clone()));
            let value = of_present(function, arguments)?;
            Value { has: TRUE, expected: TRUE, valid: and([present, value.valid.clone()]), ..value }
        }
    };
    Ok(Value { valid: and([valid, value.valid.clone()]), ..value })
}

fn of_present(function: &str, arguments: &[Value]) -> Result<Value> {
    let get = |value: &Value| value.get.clone();
    let (truth, string) = (|get| Value::of(Kind::Bool, get), |get| Value::of(Kind::Text, get));
    // The result of a string function, which has a wildcard only if its argument has.
    let like = |source: &Value, get| Value::sure(get, source.field.clone());
    let holds = |subject: &Value, part: &Value, form: &str, method| {
        if let Some(part) = part.get.as_str() {
            subject.field.sample(form.replace("{}", part));
        }
        truth(get(subject).method(method, [get(part)]))
    };
    Ok(match (function, arguments) {
        ("length", [value]) => Value::of(Kind::Number, length(value)),
        ("keys", [map]) => {
            let key = cel::fresh("key");
            as_map(map).derive(|map| cel::map(map, &key, TRUE, name(&key)), map.field.key())
        }
        ("values", [map]) => values(map),
        ("contains", [list, item]) if list.kind() == Kind::List => {
            if let Some(item) = item.get.as_str() {
                list.field.item().sample(item);
            }
            truth(list.assumed().any_item(|own| same(own, &item.assumed()))?)
        }
        ("contains", [subject, part]) if subject.kind() == Kind::Text => holds(subject, part, "{}", "contains"),
        ("contains", [subject, part]) => {
            let is_text = cel::call("type", [get(subject)]).equals(name("string"));
            let in_text = holds(subject, part, "{}", "contains").get;
            truth(choose(is_text, in_text, cel::is_in(get(part), get(subject))))
        }
        ("starts_with", [subject, part]) => holds(subject, part, "{}x", "startsWith"),
        ("ends_with", [subject, part]) => holds(subject, part, "x{}", "endsWith"),
        ("to_upper", [value]) => like(value, get(value).method("upperAscii", [])),
        ("to_lower", [value]) => like(value, get(value).method("lowerAscii", [])),
        ("equal_fold", [a, b]) => truth(get(a).method("lowerAscii", []).equals(get(b).method("lowerAscii", []))),
        ("replace_all", [value, old, new]) => {
            value.sample(&old.get);
            string(get(value).method("replace", [get(old), get(new)]))
        }
        ("split", [value, separator]) => {
            value.sample(&cel::join([text("1"), get(separator), text("2")]));
            let parts = if value.field.is_word() { Field::word("part") } else { Field::of(Kind::Text) };
            Value::sure(get(value).method("split", [get(separator)]), Field::holding(Kind::List, parts))
        }
        ("join", [separator, list]) => string(get(list).method("join", [get(separator)])),
        // Without `dyn`, a list of unknown items would take the type of the first overload.
        ("sort", [list]) => Value::sure(cel::call("dyn", [get(list).method("sort", [])]), list.field.clone()),
        ("sum", [list]) if list.field.item().kind() == Kind::Number => {
            // An empty list is an error, as `min` makes it.
            let total = choose(list.get.is_filled(), get(list).method("sum", []), get(list).method("min", []));
            Value { valid: list.get.is_filled(), ..Value::of(Kind::Number, total) }
        }
        ("regex_match", [pattern, subject]) => {
            let samples = (0..4).filter_map(|seed| re2::random_string(pattern.get.as_str()?, seed).ok());
            samples.filter(|sample| sample.is_ascii()).for_each(|sample| subject.field.sample(sample));
            truth(subject.as_text()?.method("matches", [get(pattern)]))
        }
        ("pattern_match", [pattern, subject]) if let Some(glob) = pattern.get.as_str() => {
            subject.sample(&pattern.get);
            truth(cel::matches_glob(subject.as_text()?, glob))
        }
        ("label_match", [wanted, labels]) => {
            let key = cel::fresh("key");
            let is_there = same(&labels.assumed().member(name(&key)), &wanted.assumed().member(name(&key)).assumed())?;
            truth(cel::all(get(wanted), &key, is_there))
        }
        ("base64_decode", [value]) => {
            value.field.sample("YQ==");
            string(cel::call("string", [name("base64").method("decode", [get(value)])]))
        }
        ("base64_encode", [value]) => string(name("base64").method("encode", [cel::call("bytes", [get(value)])])),
        _ => return refuse(format!("this use of the function `{function}` has no translation")),
    })
}

pub(super) fn values(map: &Value) -> Value {
    let (map, key) = (as_map(map), cel::fresh("key"));
    map.derive(|map| cel::map(map.clone(), &key, TRUE, map.at(name(&key))), map.field.member("*"))
}

/// For a value without a schema.
fn as_map(map: &Value) -> Value {
    Value { padded: Some(map.or(EMPTY_MAP)), ..map.clone() }
}

fn length(value: &Value) -> Expr {
    match &value.parts {
        Parts::Fallback(choice)
            if let [filled, default] = &**choice
                && default.get == text("") =>
        {
            filled.get.clone().size()
        }
        _ => {
            if value.kind() == Kind::List {
                value.field.item();
            }
            value.get.clone().size()
        }
    }
}

fn to_number(value: &Value) -> Result<Value> {
    if value.kind() == Kind::Number {
        return Ok(value.clone());
    }
    value.field.sample("1");
    let is_number = value.test(false, |value| Ok(value.as_text()?.method("matches", [text(NUMBER)])))?;
    Ok(Value { has: is_number, ..Value::of(Kind::Number, cel::call("double", [value.get.clone()])) }.absorbed())
}
