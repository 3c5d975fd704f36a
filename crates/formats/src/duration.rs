//! Go's durations, such as `1h30m`, as nanoseconds.

use std::fmt;

use crate::go;

pub const SECOND: i64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("time: invalid duration {}", go::quoted(.0))]
    Invalid(String),
    #[error("time: missing unit in duration {}", go::quoted(.0))]
    MissingUnit(String),
    #[error("time: unknown unit {} in duration {}", go::quoted(.unit), go::quoted(.text))]
    UnknownUnit { unit: String, text: String },
}

/// Go's `time.ParseDuration`.
pub fn parse(text: &str) -> Result<i64, Error> {
    read(text).map_err(|unit| match unit {
        None => Error::Invalid(text.into()),
        Some("") => Error::MissingUnit(text.into()),
        Some(unit) => Error::UnknownUnit { unit: unit.into(), text: text.into() },
    })
}

/// [`parse`] for text that is often no duration: a refusal allocates nothing.
pub fn recognize(text: &str) -> Option<i64> {
    read(text).ok()
}

/// Fails with the bad unit, if that is the cause.
fn read(text: &str) -> Result<i64, Option<&str>> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Ok(0);
    }
    let mut total = 0i128;
    loop {
        let (whole, fraction, after) = split_decimal(rest);
        if whole.is_empty() && fraction.is_empty() {
            return Err(None);
        }
        let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().map_err(|_| None)? };
        let (unit, after) = after.split_at(after.find(|c: char| c == '.' || c.is_ascii_digit()).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            unknown => return Err(Some(unknown)),
        };
        let (digits, scale) = fraction
            .bytes()
            .take(18)
            .fold((0u64, 1.0), |(digits, scale), digit| (digits * 10 + u64::from(digit - b'0'), scale * 10.0));
        total += i128::from(whole) * i128::from(unit) + (digits as f64 * (unit as f64 / scale)) as i128;
        if total > 1 << 63 {
            return Err(None);
        }
        if after.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).map_err(|_| None);
        }
        rest = after;
    }
}

/// The digits before and after an optional point, and what follows them.
pub(crate) fn split_decimal(text: &str) -> (&str, &str, &str) {
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    (whole, fraction, rest)
}

pub(crate) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Go's `Duration.String`: `1h0m30s`, `1.5s`, `300ms`, `0s`.
pub fn display(nanos: i64) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        const MINUTE: u64 = 60 * SECOND as u64;
        let size = nanos.unsigned_abs();
        let (places, unit) = match size {
            1..1_000 => (0, "ns"),
            1_000..1_000_000 => (3, "\u{b5}s"),
            1_000_000..1_000_000_000 => (6, "ms"),
            _ => (9, "s"),
        };
        if nanos < 0 {
            out.write_str("-")?;
        }
        match size / MINUTE {
            0 => {}
            minutes @ 1..60 => write!(out, "{minutes}m")?,
            minutes => write!(out, "{}h{}m", minutes / 60, minutes % 60)?,
        }
        let (rest, one) = (size % MINUTE, 10u64.pow(places));
        let fraction = format!(".{:01$}", rest % one, places as usize);
        write!(out, "{}{}{unit}", rest / one, fraction.trim_end_matches('0').trim_end_matches('.'))
    })
}
