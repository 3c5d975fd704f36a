//! `string.format`, in the early dialect that Kubernetes pins.

use std::fmt::Display;
use std::iter;

use ephor_formats::go;

use super::{Function, function};
use crate::eval::{Fallible, Machine, Outcome, Writer, fail};
use crate::value::Value::{self, *};

const MAX_PRECISION: usize = 100;

pub(super) const FUNCTIONS: &[Function] =
    &[function!("string:format(list(dyn)) string", |m, [Str(template), List(args)]| format(m, template, args))];

enum Piece<'t> {
    Text(&'t str),
    Clause { verb: char, precision: usize },
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Result<Piece<'_>, String>> {
    iter::from_fn(move || {
        let (text, clause) = rest.split_at(rest.find('%').unwrap_or(rest.len()));
        let (piece, after) = match clause.strip_prefix('%') {
            _ if !text.is_empty() => (Ok(Piece::Text(text)), clause),
            None => return None,
            Some(clause) => {
                read_clause(clause).map_or_else(|error| (Err(error), ""), |(piece, after)| (Ok(piece), after))
            }
        };
        rest = after;
        Some(piece)
    })
}

fn read_clause(clause: &str) -> Result<(Piece<'_>, &str), String> {
    if let Some(rest) = clause.strip_prefix('%') {
        return Ok((Piece::Text("%"), rest));
    }
    let (digits, rest) = match clause.strip_prefix('.') {
        Some(rest) => rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())),
        None => ("6", clause),
    };
    let mut rest = rest.chars();
    let cause = match (rest.next(), digits.parse()) {
        (None, _) => return Err("unexpected end of string".into()),
        (Some(verb @ ('s' | 'd' | 'f' | 'e' | 'b' | 'o' | 'x' | 'X')), Ok(precision @ ..=MAX_PRECISION)) => {
            return Ok((Piece::Clause { verb, precision }, rest.as_str()));
        }
        (Some(verb), Ok(..=MAX_PRECISION)) => format!("unrecognized formatting clause \"{verb}\""),
        _ => format!("error while parsing precision: it must be a number of at most {MAX_PRECISION}"),
    };
    Err(format!("could not parse formatting clause: {cause}"))
}

/// Checks a literal template against the length of a literal list.
pub(crate) fn check_format(template: &str, given: usize) -> Result<(), String> {
    let mut used = 0;
    for piece in pieces(template) {
        used += usize::from(matches!(piece?, Piece::Clause { .. }));
        if used > given {
            return Err(format!("index {given} out of range"));
        }
    }
    if used < given {
        return Err(format!("too many arguments supplied to string.format (expected {used}, got {given})"));
    }
    Ok(())
}

fn format<'a>(machine: &Machine<'a>, template: &str, args: crate::value::List<'a>) -> Outcome<'a> {
    let (mut out, mut index) = (machine.writer(), 0);
    for piece in pieces(template) {
        match piece.map_err(|text| machine.fault(text))? {
            Piece::Text(text) => out.add(text)?,
            Piece::Clause { verb, precision } => {
                let Some(arg) = args.get(index) else { return fail!(machine, "index {index} out of range") };
                clause(machine, &mut out, verb, precision, arg)?;
                index += 1;
            }
        }
    }
    Ok(Str(out.finish()))
}

fn clause<'a>(
    machine: &Machine<'a>,
    out: &mut Writer<'_, 'a>,
    verb: char,
    precision: usize,
    arg: Value<'a>,
) -> Fallible<'a, ()> {
    let whole = match arg {
        Int(value) => Some(i128::from(value)),
        Uint(value) => Some(i128::from(value)),
        Bool(value) if verb == 'b' => Some(i128::from(value)),
        _ => None,
    };
    let whole = whole.map(|value| (if value < 0 { "-" } else { "" }, value.unsigned_abs()));
    match (verb, arg, whole) {
        ('s', Null | Type(_) | List(_) | Map(_), _) => nested(machine, out, arg, 0),
        ('s', Optional(_) | Opaque(_), _) => unfit(machine, verb, arg),
        ('s', ..) => out.add(machine.text_of(arg)?),
        ('d', _, Some((sign, value))) => out.show(format_args!("{sign}{value}")),
        ('b', _, Some((sign, value))) => out.show(format_args!("{sign}{value:b}")),
        ('o', _, Some((sign, value))) => out.show(format_args!("{sign}{value:o}")),
        ('x', _, Some((sign, value))) => out.show(format_args!("{sign}{value:x}")),
        ('X', _, Some((sign, value))) => out.show(format_args!("{sign}{value:X}")),
        ('x' | 'X', Str(text), _) => clause(machine, out, verb, precision, Bytes(text.as_bytes())),
        ('x', Bytes(bytes), _) => out.add(&hex::encode(bytes)),
        ('X', Bytes(bytes), _) => out.add(&hex::encode_upper(bytes)),
        ('f' | 'e', Str("NaN"), _) => out.add("NaN"),
        ('f' | 'e', Str("Infinity") | Double(f64::INFINITY), _) => out.add("∞"),
        ('f' | 'e', Str("-Infinity") | Double(f64::NEG_INFINITY), _) => out.add("-∞"),
        ('f', Double(value), _) => out.add(&grouped(value, precision)),
        ('e', Double(value), _) => out.add(&scientific(value)),
        _ => unfit(machine, verb, arg),
    }
}

fn unfit<'a>(machine: &Machine<'a>, verb: char, arg: Value) -> Fallible<'a, ()> {
    let rule = match verb {
        'd' => "decimal clause can only be used on integers",
        'f' => "fixed-point clause can only be used on doubles",
        'e' => "scientific clause can only be used on doubles",
        'b' => "only integers and bools can be formatted as binary",
        'o' => "octal clause can only be used on integers",
        'x' | 'X' => "only integers, byte buffers, and strings can be formatted as hex",
        _ => {
            "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, types, durations, \
             and timestamps"
        }
    };
    fail!(machine, "error during formatting: {rule}, was given {}", arg.type_name())
}

fn grouped(value: f64, precision: usize) -> String {
    let mut text = format!("{value:.precision$}");
    let (first, mut end) = (usize::from(text.starts_with('-')), text.find('.').unwrap_or(text.len()));
    while end > first + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

/// The precision of `%e` never reaches the number in cel-go.
fn scientific(value: f64) -> String {
    let text = format!("{value:.6e}");
    let Some((mantissa, exponent)) = text.split_once('e') else { return text };
    let sign = if exponent.starts_with('-') { "⁻" } else { "" };
    let raised = |digit: char| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10)? as usize);
    let exponent: String = format!("{:0>2}", exponent.trim_start_matches('-')).chars().filter_map(raised).collect();
    format!("{mantissa}×10{sign}{exponent}")
}

/// A value as it appears within a list or a map.
fn nested<'a>(machine: &Machine<'a>, out: &mut Writer<'_, 'a>, value: Value<'a>, depth: usize) -> Fallible<'a, ()> {
    machine.visit(depth, 0)?;
    match value {
        List(list) => {
            out.add("[")?;
            for (index, item) in list.iter().enumerate() {
                out.add(if index > 0 { ", " } else { "" })?;
                nested(machine, out, item, depth + 1)?;
            }
            out.add("]")
        }
        Map(map) => {
            out.add("{")?;
            for (index, (key, item)) in map.iter().enumerate() {
                out.add(if index > 0 { ", " } else { "" })?;
                nested_scalar(machine, out, key).and_then(|()| out.add(":"))?;
                nested(machine, out, item, depth + 1)?;
            }
            out.add("}")
        }
        _ => nested_scalar(machine, out, value),
    }
}

fn nested_scalar<'a>(machine: &Machine<'a>, out: &mut Writer<'_, 'a>, value: Value<'a>) -> Fallible<'a, ()> {
    let mut show = |text: &dyn Display| out.show(text);
    match value {
        Null => show(&"null"),
        Type(name) => show(&name),
        Str(text) => show(&go::quoted(text)),
        Bytes(_) => show(&format_args!("b{}", go::quoted(machine.text_of(value)?))),
        Double(number) if number.is_finite() => show(&format_args!("{number:.6}")),
        Double(number) => show(&format_args!("\"{}\"", go::float(number))),
        Duration(_) => show(&format_args!("duration(\"{}\")", machine.text_of(value)?)),
        Timestamp(time) => show(&format_args!("timestamp(\"{time}\")")),
        Bool(_) | Int(_) | Uint(_) => show(&machine.text_of(value)?),
        _ => fail!(machine, "error during formatting: no formatting function for {}", value.type_name()),
    }
}
