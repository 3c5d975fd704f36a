//! When a TTL label runs out.

use ephor_formats::duration;
use ephor_json::Json;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::LABEL;

const SECOND: i64 = 1_000_000_000;
/// The spellings of each unit, and its length in nanoseconds. The last spelling may go on, as in `days`.
const UNITS: [(&[&str], i64); 8] = [
    (&["ns", "nano"], 1),
    (&["us", "micro"], 1000),
    (&["ms", "milli"], 1_000_000),
    (&["s", "sec"], SECOND),
    (&["m", "min"], 60 * SECOND),
    (&["h", "hr", "hour"], 3600 * SECOND),
    (&["d", "day"], 86_400 * SECOND),
    (&["w", "wk", "week"], 7 * 86_400 * SECOND),
];

/// `None` if the object has no label, or one that cannot be read.
pub(super) fn expiry(object: Json<'_>) -> Option<Timestamp> {
    let created = object.text_at(&["metadata", "creationTimestamp"]).parse().ok()?;
    parse(object.text_at(&["metadata", "labels", LABEL]), created)
}

/// The warning for a label that cannot be read.
pub(crate) fn complaint(object: Json<'_>) -> Option<String> {
    let value = object.at(&["metadata", "labels", LABEL])?.as_str()?;
    parse(value, Timestamp::UNIX_EPOCH).is_none().then(|| {
        format!(
            "{LABEL} label value cannot be parsed as any recognizable format ({value:?} is not a duration such as 2d12h, \
             a date such as 2030-01-31, or a time such as 2030-01-31T183000Z)"
        )
    })
}

fn parse(text: &str, created: Timestamp) -> Option<Timestamp> {
    if let Some(nanos) = duration::recognize(text).or_else(|| long_duration(text)) {
        return created.checked_add(SignedDuration::from_nanos(nanos)).ok();
    }
    // The parser would take fewer digits than the format has, and `30-1-2` would be long ago.
    let time = match text.len() {
        10 => Date::strptime("%Y-%m-%d", text).map(DateTime::from),
        18 => DateTime::strptime("%Y-%m-%dT%H%M%SZ", text),
        _ => return None,
    };
    Offset::UTC.to_timestamp(time.ok()?).ok()
}

/// Whole numbers with units up to weeks. Kyverno passes over what it does not know, and so ends `1y2d` after two days.
fn long_duration(mut text: &str) -> Option<i64> {
    let mut total = 0i64;
    loop {
        let (number, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (unit, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_alphabetic).count());
        let unit = unit.to_ascii_lowercase();
        let (_, nanos) = UNITS.iter().find(|(spellings, _)| {
            spellings.contains(&unit.as_str()) || spellings.last().is_some_and(|stem| unit.starts_with(stem))
        })?;
        total = total.checked_add(number.parse::<i64>().ok()?.checked_mul(*nanos)?)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_read_whole_or_not_at_all() {
        let read = |text| parse(text, "2026-01-01T00:00:00Z".parse().unwrap()).map(|time| time.to_string());
        for (text, expiry) in [
            ("10s", "2026-01-01T00:00:10Z"),
            ("1.5h", "2026-01-01T01:30:00Z"),
            ("720h0m0s", "2026-01-31T00:00:00Z"),
            ("1w2d3h", "2026-01-10T03:00:00Z"),
            ("2Days", "2026-01-03T00:00:00Z"),
            ("2023-07-19", "2023-07-19T00:00:00Z"),
            ("2023-07-19T120501Z", "2023-07-19T12:05:01Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expiry), "{text}");
        }
        for text in
            ["", "5", "d", "never", "1y2d", "1.5d", "1month", "99999w", "30-1-2", "2023-02-30", "2023-07-19T12Z"]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
