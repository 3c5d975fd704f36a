//! The text that Go gives to numbers, strings and JSON values, which policies compare and messages show.
//!
//! Each function returns a [`Display`], so a caller can write into its own buffer and stop at its own limit.

use std::fmt::{self, Display, Formatter, Write};

use ephor_json::Json;

/// `%v`, which is the shortest `%g`: `2`, `100000`, `1e+06`, `1e-05`.
pub fn float(value: f64) -> impl Display {
    fmt::from_fn(move |out| {
        if value == 0.0 || (1e-4..1e6).contains(&value.abs()) {
            write!(out, "{value}")
        } else {
            write_scientific(out, value, 'e', 2)
        }
    })
}

/// `FormatFloat(value, 'f', -1, 32)`: the shortest digits that identify the nearest 32-bit float.
pub fn float32(value: f64) -> impl Display {
    fmt::from_fn(move |out| match value as f32 {
        narrow if narrow.is_finite() => write!(out, "{narrow}"),
        narrow => float(narrow.into()).fmt(out),
    })
}

/// `FormatFloat(value, 'E', -1, 64)`: `3E+00`.
pub fn float_exponent(value: f64) -> impl Display {
    fmt::from_fn(move |out| write_scientific(out, value, 'E', 2))
}

fn write_scientific(out: &mut Formatter, value: f64, mark: char, width: usize) -> fmt::Result {
    match format!("{value:e}").split_once('e') {
        Some((digits, exponent)) => {
            let (sign, size) = exponent.strip_prefix('-').map_or(('+', exponent), |size| ('-', size));
            write!(out, "{digits}{mark}{sign}{size:0>width$}")
        }
        None if value.is_nan() => out.write_str("NaN"),
        None => out.write_str(if value > 0.0 { "+Inf" } else { "-Inf" }),
    }
}

/// `%v` of a decoded JSON value: `<nil>`, `[a b]`, `map[a:1]`. A [`Json::Int`] prints as an integer.
pub fn value(value: Json<'_>) -> impl Display {
    fmt::from_fn(move |out| write_value(out, value))
}

fn write_value(out: &mut Formatter, value: Json) -> fmt::Result {
    match value {
        Json::Null => out.write_str("<nil>"),
        Json::Bool(value) => write!(out, "{value}"),
        Json::Int(value) => write!(out, "{value}"),
        Json::Float(value) => float(value).fmt(out),
        Json::Str(text) => out.write_str(text),
        Json::Array(items) => write_list(out, ["[", " ", "]"], items.iter().copied(), write_value),
        Json::Object(object) => write_list(out, ["map[", " ", "]"], object.iter(), |out, (key, member)| {
            write!(out, "{key}:")?;
            write_value(out, member)
        }),
    }
}

/// `json.Marshal`: compact, with sorted keys, and with `<`, `>` and `&` escaped. A float that is not finite is `null`.
pub fn json(value: Json<'_>) -> impl Display {
    fmt::from_fn(move |out| write_json(out, value))
}

fn write_json(out: &mut Formatter, value: Json) -> fmt::Result {
    match value {
        Json::Bool(_) | Json::Int(_) => write_value(out, value),
        Json::Float(value) if value == 0.0 || (1e-6..1e21).contains(&value.abs()) => write!(out, "{value}"),
        Json::Float(value) if value.is_finite() => write_scientific(out, value, 'e', 1),
        Json::Null | Json::Float(_) => out.write_str("null"),
        Json::Str(text) => write_json_string(out, text),
        Json::Array(items) => write_list(out, ["[", ",", "]"], items.iter().copied(), write_json),
        Json::Object(object) => write_list(out, ["{", ",", "}"], object.iter(), |out, (key, member)| {
            write_json_string(out, key)?;
            out.write_char(':')?;
            write_json(out, member)
        }),
    }
}

fn write_json_string(out: &mut Formatter, text: &str) -> fmt::Result {
    let escaped = |c| matches!(c, ..' ' | '"' | '\\' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}');
    out.write_char('"')?;
    for run in text.split_inclusive(escaped) {
        let last = run.chars().next_back().filter(|&c| escaped(c));
        out.write_str(run.strip_suffix(escaped).unwrap_or(run))?;
        match last.map(|c| (c, short_escape(c))) {
            Some((_, Some(letter))) => write!(out, "\\{letter}")?,
            Some((c, None)) => write!(out, "\\u{:04x}", u32::from(c))?,
            None => {}
        }
    }
    out.write_char('"')
}

/// `%q`: a string in double quotes, with Go's escapes.
pub fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |out| {
        out.write_char('"')?;
        for c in text.chars() {
            match (c, short_escape(c)) {
                (_, Some(letter)) => write!(out, "\\{letter}"),
                ('\x07', _) => out.write_str("\\a"),
                ('\x0b', _) => out.write_str("\\v"),
                (..' ' | '\x7f', _) => write!(out, "\\x{:02x}", u32::from(c)),
                ('\u{80}'.., _) if c.is_control() || c.is_whitespace() => write!(out, "\\u{:04x}", u32::from(c)),
                _ => out.write_char(c),
            }?;
        }
        out.write_char('"')
    })
}

fn short_escape(c: char) -> Option<char> {
    match c {
        '"' | '\\' => Some(c),
        '\x08' => Some('b'),
        '\x0c' => Some('f'),
        '\n' => Some('n'),
        '\r' => Some('r'),
        '\t' => Some('t'),
        _ => None,
    }
}

fn write_list<T>(
    out: &mut Formatter,
    [open, separator, close]: [&str; 3],
    items: impl Iterator<Item = T>,
    write: impl Fn(&mut Formatter, T) -> fmt::Result,
) -> fmt::Result {
    out.write_str(open)?;
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.write_str(separator)?;
        }
        write(out, item)?;
    }
    out.write_str(close)
}
