//! The results that wait to be merged. Those on one object are merged together, in the order in which they were written:
//! their times, in whole seconds, cannot tell which of two quick edits was the last.

use std::collections::{BTreeMap, HashMap};

use ephor_api::report::PolicyResult;
use ephor_json::Json;
use parking_lot::Mutex;

use crate::results::place;
use crate::work::{Subject, version};

#[derive(Default)]
pub(crate) struct Pending(Mutex<HashMap<Subject, BTreeMap<Arrival, Waiting>>>);

#[derive(Clone)]
pub(crate) struct Waiting {
    pub(crate) results: Vec<PolicyResult>,
    /// The resource version that their update was to replace; empty for any other request.
    pub(crate) replaces: Box<str>,
}

/// An ephemeral report's resource version and name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arrival(u64, Box<str>);

impl Arrival {
    pub(crate) fn of(report: Json<'_>) -> Self {
        Arrival(version(report), report.text_at(&["metadata", "name"]).into())
    }
}

impl Pending {
    pub(crate) fn add(&self, subject: &Subject, arrival: &Arrival, waiting: Waiting) {
        self.0.lock().entry(subject.clone()).or_default().insert(arrival.clone(), waiting);
    }

    pub(crate) fn get(&self, subject: &Subject, arrival: &Arrival) -> Option<Waiting> {
        self.0.lock().get(subject)?.get(arrival).cloned()
    }

    /// All that waits for this object, and each rule's last word in it. An update to `version`, which the object still
    /// has, was not stored and is left out.
    pub(crate) fn latest(&self, subject: &Subject, version: &str) -> Option<(Vec<Arrival>, Vec<PolicyResult>)> {
        let all = self.0.lock();
        let stored = all
            .get(subject)?
            .iter()
            .filter(|(_, waiting)| waiting.replaces.is_empty() || *waiting.replaces != *version);
        let (stored, mut latest) = (stored.collect::<Vec<_>>(), Vec::new());
        for (_, earlier) in stored.iter().rev() {
            let is_replaced = |result| latest.iter().any(|later| place(later) == place(result));
            let standing: Vec<_> = earlier.results.iter().filter(|result| !is_replaced(result)).cloned().collect();
            latest.extend(standing);
        }
        Some((stored.into_iter().map(|(arrival, _)| arrival.clone()).collect(), latest))
    }

    pub(crate) fn remove(&self, subject: &Subject, arrivals: &[Arrival]) {
        let mut all = self.0.lock();
        let Some(waiting) = all.get_mut(subject) else { return };
        for arrival in arrivals {
            waiting.remove(arrival);
        }
        if waiting.is_empty() {
            all.remove(subject);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::results;

    #[test]
    fn the_last_written_result_of_each_rule_wins_in_whatever_order_they_come() {
        let (pending, subject) = (Pending::default(), Subject::of(Json::default()));
        for (version, words) in [(9, "a:old@1 b:only@1"), (11, "a:new@1"), (10, "a:between@1")] {
            pending.add(
                &subject,
                &Arrival(version, "".into()),
                Waiting { results: results(words), replaces: "".into() },
            );
        }
        let denied = Arrival(12, "".into());
        pending.add(&subject, &denied, Waiting { results: results("a:denied@1"), replaces: "7".into() });
        let (arrivals, latest) = pending.latest(&subject, "7").unwrap();
        assert_eq!(latest, results("a:new@1 b:only@1"));
        pending.remove(&subject, &arrivals);
        pending.remove(&subject, &[denied]);
        assert!(pending.latest(&subject, "7").is_none());
    }
}
