//! Instants that keep the offset they were written in, as Go's `time.Time` does.

use std::fmt;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};

use crate::duration::{SECOND, split_digits};

const UNIX_EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// From the start of year 1 to the Unix epoch.
const YEAR_ONE_NANOS: i128 = 62_135_596_800 * SECOND as i128;

/// A wall-clock time and its offset from UTC. It covers all of year 9999, which a [`Timestamp`] does not.
///
/// `Display` is RFC 3339 with as much of a fraction as is needed. Compare instants through [`Time::unix_nanos`].
#[derive(Clone, Copy, Debug)]
pub struct Time {
    pub local: DateTime,
    /// Seconds east of UTC.
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not in the form of RFC 3339")]
    Form,
    /// The form is right, as in `2023-02-30T00:00:00Z`.
    #[error("the month has no such day")]
    Day,
}

impl Time {
    /// Reads strict RFC 3339: upper-case `T` and `Z`, no leap second, and `.` before a fraction.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut rest = text;
        let year = field(&mut rest, "", 4, 9999)?;
        let mut next = |separator, max| field(&mut rest, separator, 2, max).map(|value| value as i8);
        let (month, day) = (next("-", 12)?, next("-", 31)?);
        let (hour, minute, second) = (next("T", 23)?, next(":", 59)?, next(":", 59)?);
        let (fraction, mut rest) = rest.strip_prefix('.').map_or(("0", rest), split_digits);
        let offset = if rest == "Z" {
            0
        } else {
            let (mark, sign) = if rest.starts_with('-') { ("-", -60) } else { ("+", 60) };
            let minutes = field(&mut rest, mark, 2, 23)? * 60 + field(&mut rest, ":", 2, 59)?;
            rest.is_empty().then_some(i32::from(minutes) * sign).ok_or(Error::Form)?
        };
        if fraction.is_empty() || month == 0 || day == 0 {
            return Err(Error::Form);
        }
        let nanos = fraction.bytes().chain([b'0'; 9]).take(9).fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'));
        let local = DateTime::new(year, month, day, hour, minute, second, nanos).map_err(|_| Error::Day)?;
        Ok(Time { local, offset })
    }

    /// `None` outside the years -9999 to 9999.
    pub fn from_unix_nanos(nanos: i128, offset: i32) -> Option<Self> {
        let second = i128::from(SECOND);
        let seconds = i64::try_from(nanos / second + i128::from(offset)).ok()?;
        let local = UNIX_EPOCH.checked_add(SignedDuration::from_secs(seconds)).ok()?;
        Some(Time { local: local.checked_add(SignedDuration::from_nanos((nanos % second) as i64)).ok()?, offset })
    }

    pub fn unix_nanos(self) -> i128 {
        self.local.duration_since(UNIX_EPOCH).as_nanos() - i128::from(self.offset) * i128::from(SECOND)
    }

    /// This time plus a duration, in the same offset.
    pub fn checked_add(self, nanos: i64) -> Option<Self> {
        Some(Time { local: self.local.checked_add(SignedDuration::from_nanos(nanos)).ok()?, ..self })
    }

    /// Rounds down to a multiple of a duration, counted from year 1 in UTC. A duration below 1 changes nothing.
    pub fn truncate(self, nanos: i64) -> Option<Self> {
        self.checked_add(-((self.unix_nanos() + YEAR_ONE_NANOS).rem_euclid(nanos.max(1).into()) as i64))
    }

    /// `<minute> <hour> <day> <month> <weekday>`, in this time's own offset, with Sunday as 0.
    pub fn cron(self) -> String {
        let (local, weekday) = (self.local, self.local.weekday().to_sunday_zero_offset());
        format!("{} {} {} {} {weekday}", local.minute(), local.hour(), local.day(), local.month())
    }
}

fn field(rest: &mut &str, separator: &str, width: usize, max: i16) -> Result<i16, Error> {
    let (digits, after) = split_digits(rest.strip_prefix(separator).ok_or(Error::Form)?);
    *rest = after;
    digits.parse().ok().filter(|&value| digits.len() == width && value <= max).ok_or(Error::Form)
}

impl From<Timestamp> for Time {
    fn from(instant: Timestamp) -> Self {
        Time { local: jiff::tz::Offset::UTC.to_datetime(instant), offset: 0 }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (local, minutes) = (self.local, self.offset.unsigned_abs() / 60);
        match self.offset {
            0 => write!(out, "{local}Z"),
            offset => {
                write!(out, "{local}{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)
            }
        }
    }
}
