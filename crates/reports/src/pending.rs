//! The results that wait to be merged. Those on one object are merged together, in the order in which they were written:
//! their times, in whole seconds, cannot tell which of two quick edits was the last.

use std::collections::{BTreeMap, HashMap};

use ephor_api::report::PolicyResult;
use ephor_json::Json;
use parking_lot::Mutex;

use crate::results::place;
use crate::work::{Subject, version};

#[derive(Default)]
pub(crate) struct Pending(Mutex<HashMap<Subject, BTreeMap<Arrival, Vec<PolicyResult>>>>);

/// An ephemeral report's resource version and name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arrival(u64, Box<str>);

impl Arrival {
    pub(crate) fn of(report: Json<'_>) -> Self {
        Arrival(version(report), report.text_at(&["metadata", "name"]).into())
    }
}

impl Pending {
    pub(crate) fn add(&self, subject: &Subject, arrival: &Arrival, results: Vec<PolicyResult>) {
        self.0.lock().entry(subject.clone()).or_default().insert(arrival.clone(), results);
    }

    pub(crate) fn get(&self, subject: &Subject, arrival: &Arrival) -> Option<Vec<PolicyResult>> {
        self.0.lock().get(subject)?.get(arrival).cloned()
    }

    /// All that waits for this object, and each rule's last word in it.
    pub(crate) fn latest(&self, subject: &Subject) -> Option<(Vec<Arrival>, Vec<PolicyResult>)> {
        let all = self.0.lock();
        let (waiting, mut latest) = (all.get(subject)?, Vec::new());
        for earlier in waiting.values().rev() {
            let is_replaced = |result| latest.iter().any(|later| place(later) == place(result));
            let standing: Vec<_> = earlier.iter().filter(|result| !is_replaced(result)).cloned().collect();
            latest.extend(standing);
        }
        Some((waiting.keys().cloned().collect(), latest))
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
            pending.add(&subject, &Arrival(version, "".into()), results(words));
        }
        let (arrivals, latest) = pending.latest(&subject).unwrap();
        assert_eq!(latest, results("a:new@1 b:only@1"));
        pending.remove(&subject, &arrivals);
        assert!(pending.latest(&subject).is_none());
    }
}
