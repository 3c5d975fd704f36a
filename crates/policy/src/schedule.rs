//! When a policy that deletes runs.

use std::cmp::Ordering;

use croner::errors::CronError;
use croner::parser::CronParser;
use croner::{CivilDateTime, Cron, CronDateTime, Resolution, Weekday};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::{Problem, Severity};

/// A cron expression, in UTC.
#[derive(Clone, Debug)]
pub struct Schedule(Cron);

impl Schedule {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        // For Kyverno a sixth field is the year. The parser would take the first of six for seconds.
        let seconds = if text.split_whitespace().count() == 6 { "0 " } else { "" };
        CronParser::builder().sloppy_ranges(true).build().parse(&format!("{seconds}{text}")).map(Self).map_err(
            |cause| {
                let detail = format!("schedule spec in the cleanupPolicy is not in proper cron format: {cause}");
                Problem::invalid(Severity::Refusal, "spec.schedule", text, detail)
            },
        )
    }

    /// The first scheduled time that is later than `time`, if there is one.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole_seconds = Offset::UTC.to_datetime(Timestamp::from_second(time.as_second()).ok()?);
        Offset::UTC.to_timestamp(self.0.find_next_occurrence(&Utc(whole_seconds), false).ok()?.0).ok()
    }
}

/// What is wrong with the cron expression in `spec.schedule`.
pub(crate) fn problem(text: &str) -> Option<Problem> {
    Schedule::parse(text).err()
}

/// The parser knows another major version of `jiff` than the Kubernetes types do.
#[derive(Clone)]
struct Utc(DateTime);

impl CronDateTime for Utc {
    fn to_civil(&self) -> CivilDateTime {
        let Self(it) = self;
        let [month, day, hour, minute, second] =
            [it.month(), it.day(), it.hour(), it.minute(), it.second()].map(|part| part.unsigned_abs().into());
        let date = croner::CivilDate::from_parts_unchecked(it.year().into(), month, day);
        CivilDateTime::new(date, croner::CivilTime::from_parts_unchecked(hour, minute, second))
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset().unsigned_abs().into())
    }

    fn resolve_civil(&self, it: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [it.month(), it.day(), it.hour(), it.minute(), it.second()].map(|part| part as i8);
        let year = it.year().try_into().map_err(|_| CronError::InvalidDate)?;
        let time = DateTime::new(year, month, day, hour, minute, second, 0).map_err(|_| CronError::InvalidDate)?;
        Ok(Resolution::Single(Self(time)))
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_time_is_strictly_later() {
        // A Friday.
        let now = "2026-12-25T21:45:00.5Z".parse().unwrap();
        for (schedule, next) in [
            ("* * * * *", Some("2026-12-25T21:46:00Z")),
            ("*/10 * * * *", Some("2026-12-25T21:50:00Z")),
            ("@daily", Some("2026-12-26T00:00:00Z")),
            ("0 3 * * MON", Some("2026-12-28T03:00:00Z")),
            ("0 0 1 * 0", Some("2026-12-27T00:00:00Z")),
            ("0 0 29 2 *", Some("2028-02-29T00:00:00Z")),
            ("5 4 * * * 2030", Some("2030-01-01T04:05:00Z")),
            ("*/2 * * * * * *", Some("2026-12-25T21:45:02Z")),
            ("0 0 1 1 * 2020", None),
            ("0 0 31 2 *", None),
        ] {
            let found = Schedule::parse(schedule).unwrap().after(now);
            assert_eq!(found.map(|time| time.to_string()).as_deref(), next, "{schedule}");
        }
    }
}
