//! Go's and Kubernetes' scalar formats. A duration that is printed must read back as the same value.

use std::hint::black_box;

use ephor_formats::{Glob, Quantity, Time, duration, glob, re2};
use ephor_policy::Schedule;

/// The input is one scalar, or a pattern and a text parted by a tab.
pub(crate) fn scalars(input: &str) -> bool {
    if let Some((pattern, text)) = input.split_once('\t') {
        assert_eq!(Glob::new(pattern).matches(text), glob::matches(pattern, text));
        black_box(re2::random_string(pattern, 0).ok());
        return re2::compile(pattern).map(|regex| black_box(regex.is_match(text))).is_ok();
    }
    let quantity = Quantity::parse(input).inspect(|quantity| {
        black_box((quantity.to_string(), quantity.as_integer(), quantity.checked_div(*quantity)));
    });
    let nanos = duration::parse(input).inspect(|&nanos| {
        assert_eq!(duration::parse(&duration::display(nanos).to_string()).ok(), Some(nanos));
    });
    let time = Time::parse(input).inspect(|time| drop(black_box((time.to_string(), time.cron(), time.truncate(7)))));
    quantity.is_ok() | nanos.is_ok() | time.is_ok() | Schedule::parse(input).is_ok()
}
