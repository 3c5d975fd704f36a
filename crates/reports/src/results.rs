//! What a report should hold: plain functions of results.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use ephor_api::report::PolicyResult;
use ephor_policy::PolicyKind;
use ephor_runtime::ephemeral::is_retraction;
use foldhash::quality::RandomState;

/// Equal for the same results in any order and at any time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Digest(u64);

impl Digest {
    pub(crate) const EMPTY: Digest = Digest(0);
    /// Of a report that has to be mended whatever its results.
    pub(crate) const DAMAGED: Digest = Digest(1);

    pub(crate) fn of<'a>(results: impl IntoIterator<Item = &'a PolicyResult>) -> Self {
        // No digest leaves the process.
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        let one = |result: &PolicyResult| {
            let PolicyResult { message, category, severity, scored, properties, .. } = result;
            HASHER.hash_one((key(result), result.result, message, category, severity, scored, properties))
        };
        Digest(results.into_iter().map(one).fold(0, u64::wrapping_add))
    }
}

/// The results of a report, in order. `keeps` tells those from admission that still count.
///
/// A result that has not changed keeps its time, so an unchanged report equals what is stored.
pub(crate) fn merge(
    stored: &[PolicyResult],
    scanned: &[PolicyResult],
    admitted: &[PolicyResult],
    keeps: impl Fn(&PolicyResult) -> bool,
) -> Vec<PolicyResult> {
    let seconds = |result: &PolicyResult| result.timestamp.map(|time| time.seconds);
    let rivals = |list: &'_ [PolicyResult], result: &PolicyResult| {
        list.iter().filter(|other| place(other) == place(result)).map(seconds).max()
    };
    let old = stored.iter().filter(|old| keeps(old) && rivals(admitted, old).is_none_or(|new| new < seconds(old)));
    let new = admitted
        .iter()
        .filter(|new| keeps(new) && !is_retraction(new) && rivals(stored, new).is_none_or(|old| old <= seconds(new)));
    let mut merged: Vec<PolicyResult> = scanned.iter().chain(old).chain(new).cloned().collect();
    for result in &mut merged {
        if let Some(same) = find_same(stored, result) {
            result.timestamp = same.timestamp;
        }
    }
    sort(&mut merged);
    merged
}

/// Into the order of a report.
pub(crate) fn sort(results: &mut [PolicyResult]) {
    results.sort_by(|a, b| key(a).cmp(&key(b)));
}

/// The result in `list` that differs from this one at most in its time.
pub(crate) fn find_same<'a>(list: &'a [PolicyResult], result: &PolicyResult) -> Option<&'a PolicyResult> {
    list.iter().find(|other| key(other) == key(result) && Digest::of([*other]) == Digest::of([result]))
}

fn key(result: &PolicyResult) -> (&str, &str, &str) {
    (&result.policy, &result.rule, &result.source)
}

/// What a later result replaces. The `rule` of a CEL policy's result only says which step decided.
pub(crate) fn place(result: &PolicyResult) -> (&str, &str, &str) {
    let is_classic = result.source == PolicyKind::ClusterPolicy.report_source();
    (&result.policy, if is_classic { &result.rule } else { "" }, &result.source)
}

#[cfg(test)]
pub(crate) mod tests {
    use ephor_api::report::{Outcome, Timestamp};

    use super::*;

    /// Words of the form `<policy>:<message>@<second>`. Policies in capitals report from admission, and
    /// no message makes a retraction.
    pub(crate) fn results(words: &str) -> Vec<PolicyResult> {
        let result = |word: &str| {
            let [policy, message, seconds] = word.split([':', '@']).collect::<Vec<_>>()[..] else { panic!("{word}") };
            let timestamp = Some(Timestamp { seconds: seconds.parse().unwrap(), nanos: 0 });
            let result = (!message.is_empty()).then_some(Outcome::Fail);
            PolicyResult {
                policy: policy.into(),
                message: message.into(),
                result,
                timestamp,
                ..PolicyResult::default()
            }
        };
        words.split_whitespace().map(result).collect()
    }

    #[test]
    fn scans_replace_their_own_results_and_leave_those_of_admission() {
        for (stored, scanned, admitted, expected) in [
            ("", "b:x@2 a:x@2", "", "a:x@2 b:x@2"),
            ("a:x@1 b:x@1", "a:x@2 b:y@2", "", "a:x@1 b:y@2"),
            ("A:x@1 gone:x@1", "", "", "A:x@1"),
            ("A:x@1 a:x@1", "a:x@2", "A:y@1", "A:y@1 a:x@1"),
            ("A:x@1", "", "A:x@3 gone:x@3", "A:x@1"),
            ("A:x@5", "", "A:late@3", "A:x@5"),
            ("A:x@1 a:x@1", "a:x@2", "A:@2", "a:x@1"),
            ("A:x@5", "", "A:@3", "A:x@5"),
        ] {
            let keeps = |result: &PolicyResult| result.policy == "A";
            assert_eq!(
                merge(&results(stored), &results(scanned), &results(admitted), keeps),
                results(expected),
                "{expected}"
            );
        }
    }

    #[test]
    fn a_digest_ignores_order_and_time_and_nothing_else() {
        let digest = |words| Digest::of(&results(words));
        assert_eq!(digest("a:x@1 b:y@1"), digest("b:y@2 a:x@3"));
        assert_ne!(digest("a:x@1 b:y@1"), digest("a:y@1 b:x@1"));
        assert_eq!(digest(""), Digest::EMPTY);
    }
}
