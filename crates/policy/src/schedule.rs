//! When a policy that deletes runs.

use croner::parser::CronParser;

use crate::{Problem, Severity};

/// What is wrong with the cron expression in `spec.schedule`.
pub(crate) fn problem(text: &str) -> Option<Problem> {
    // For Kyverno a sixth field is the year. The parser would take the first of six for seconds.
    let seconds = if text.split_whitespace().count() == 6 { "0 " } else { "" };
    let cause = CronParser::builder().sloppy_ranges(true).build().parse(&format!("{seconds}{text}")).err()?;
    let detail = format!("schedule spec in the cleanupPolicy is not in proper cron format: {cause}");
    Some(Problem::invalid(Severity::Refusal, "spec.schedule", text, detail))
}
