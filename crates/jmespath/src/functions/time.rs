//! Functions on RFC 3339 times. The clock is the request's, and the local zone is UTC.

use ephor_formats::{Time, duration};
use ephor_json::Json;

use super::{Call, Function, STRING, Type, function, layout};
use crate::error::Stop;
use crate::interpreter::Outcome;

const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";
const TWO: &[&[Type]] = &[STRING, STRING];
const THREE: &[&[Type]] = &[STRING, STRING, STRING];

pub(super) const FUNCTIONS: &[Function] = &[
    function("time_now", &[], "string", "Gives the time of the request", |call| write(call, Some(now(call)))),
    function("time_now_utc", &[], "string", "Gives the time of the request in UTC", |call| {
        write(call, Some(now(call)))
    }),
    function("time_utc", &[STRING], "string", "Converts a time to UTC", |call| {
        write(call, Time::from_unix_nanos(instant(call, 0)?, 0))
    }),
    function("time_add", TWO, "string", "Adds a duration to a time", |call| {
        write(call, time(call, 0)?.checked_add(span(call)?))
    }),
    function("time_truncate", TWO, "string", "Rounds a time down to a multiple of a duration", |call| {
        write(call, time(call, 0)?.truncate(span(call)?))
    }),
    function("time_diff", TWO, "string", "Gives the duration from the first time to the second", |call| {
        between(call, time(call, 0)?, time(call, 1)?)
    }),
    function(
        "time_since",
        THREE,
        "string",
        "Gives the duration between two times in a Go layout; an empty layout is RFC 3339, and an empty end is now",
        since,
    ),
    function(
        "time_parse",
        TWO,
        "string",
        "Reads a time in a Go layout, or Unix seconds if the layout is a number",
        parse,
    ),
    function("time_before", TWO, "bool", "Tells whether the first time is before the second", |call| {
        Ok(Json::Bool(instant(call, 0)? < instant(call, 1)?))
    }),
    function("time_after", TWO, "bool", "Tells whether the first time is after the second", |call| {
        Ok(Json::Bool(instant(call, 0)? > instant(call, 1)?))
    }),
    function("time_between", THREE, "bool", "Tells whether a time is strictly between two others", |call| {
        let (time, start, end) = (instant(call, 0)?, instant(call, 1)?, instant(call, 2)?);
        Ok(Json::Bool(start < time && time < end))
    }),
    function("time_to_cron", &[STRING], "string", "Writes a time as a cron schedule", |call| {
        call.text(time(call, 0)?.cron())
    }),
];

fn now(call: &Call) -> Time {
    call.env.answers.now().into()
}

fn read<'a>(call: &Call<'_, 'a>, layout: &str, index: usize) -> Result<Time, Stop<'a>> {
    call.env.step(layout.len())?;
    layout::parse(layout, call.string(index)).map_err(Stop::invalid)
}

/// Go's layout allows a little more than the strict form does, and words the errors.
fn time<'a>(call: &Call<'_, 'a>, index: usize) -> Result<Time, Stop<'a>> {
    Time::parse(call.string(index)).or_else(|_| read(call, RFC_3339, index))
}

fn instant<'a>(call: &Call<'_, 'a>, index: usize) -> Result<i128, Stop<'a>> {
    time(call, index).map(Time::unix_nanos)
}

fn span<'a>(call: &Call<'_, 'a>) -> Result<i64, Stop<'a>> {
    duration::parse(call.string(1)).map_err(Stop::invalid)
}

fn write<'a>(call: &Call<'_, 'a>, time: Option<Time>) -> Outcome<'a> {
    let whole = time.and_then(|time| time.truncate(duration::SECOND)).filter(|time| time.local.year() >= 0);
    call.text(whole.ok_or_else(|| call.fail("the year is out of range"))?)
}

/// Saturates at about 292 years, as Go does.
fn between<'a>(call: &Call<'_, 'a>, start: Time, end: Time) -> Outcome<'a> {
    call.text(duration::display((end.unix_nanos() - start.unix_nanos()).clamp(i64::MIN.into(), i64::MAX.into()) as i64))
}

fn since<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let layout = if call.string(0).is_empty() { RFC_3339 } else { call.string(0) };
    between(call, read(call, layout, 1)?, if call.string(2).is_empty() { now(call) } else { read(call, layout, 2)? })
}

fn parse<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    if call.string(0).parse::<i64>().is_err() {
        return write(call, Some(read(call, call.string(0), 1)?));
    }
    let invalid = |_| {
        Stop::invalid(format_args!(
            "strconv.ParseInt: parsing {}: invalid syntax",
            ephor_formats::go::quoted(call.string(1))
        ))
    };
    let seconds: i64 = call.string(1).parse().map_err(invalid)?;
    write(call, Time::from_unix_nanos(i128::from(seconds) * i128::from(duration::SECOND), 0))
}
