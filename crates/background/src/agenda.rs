//! Which synchronized triggers are to be checked again and when, and which objects each of them depends on.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use ephor_json::Json;
use ephor_runtime::Throttle;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::address::{Address, version};
use crate::fault::{Outlook, pause};
use crate::job::JobId;

/// A running job that has missed more changes than this simply runs again.
const MOST_MISSED: usize = 3000;
/// Another controller may undo every mend. This keeps such a fight slow.
const MENDS_A_SECOND: f64 = 0.2;
const MENDS_AT_ONCE: u32 = 20;

#[derive(Default)]
pub(crate) struct Agenda {
    state: Mutex<State>,
    scheduled: Notify,
    /// Tells that [`Agenda::types`] has changed.
    pub(crate) retyped: Notify,
}

/// An object whose changes call for a job, or all objects of a type that have these labels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interest {
    pub(crate) address: Address,
    /// The version that the job has taken into account.
    pub(crate) seen: u64,
    pub(crate) labels: BTreeMap<String, String>,
}

#[derive(Default)]
struct State {
    due: BTreeSet<(Instant, JobId)>,
    jobs: HashMap<JobId, Standing>,
    /// By [`Address::id`].
    interests: BTreeMap<(u64, JobId), (u64, BTreeMap<String, String>)>,
    /// The objects that have changed while each job ran, with their versions; `None` if there may be others.
    running: HashMap<JobId, Option<Vec<(u64, u64)>>>,
    types: HashMap<u64, BTreeSet<Address>>,
}

#[derive(Default)]
struct Standing {
    due: Option<Instant>,
    failures: u32,
    objects: Vec<u64>,
    mends: Option<Throttle>,
}

/// A job that runs.
pub(crate) struct Attendance<'a> {
    agenda: &'a Agenda,
    job: JobId,
}

impl Agenda {
    pub(crate) fn schedule(&self, jobs: impl IntoIterator<Item = JobId>, after: Duration) {
        let (mut state, time) = (self.state.lock(), Instant::now() + after);
        jobs.into_iter().for_each(|job| state.schedule(job, time));
        self.scheduled.notify_one();
    }

    /// Schedules a job that has failed, later each time.
    pub(crate) fn retry(&self, job: JobId, outlook: Outlook) {
        let failures = {
            let mut state = self.state.lock();
            let failures = &mut state.jobs.entry(job).or_default().failures;
            std::mem::replace(failures, failures.saturating_add(1))
        };
        self.schedule([job], pause(outlook, failures));
    }

    pub(crate) async fn next(&self) -> JobId {
        loop {
            let time = match self.state.lock().take_due(Instant::now()) {
                Ok(job) => return job,
                Err(time) => time,
            };
            tokio::select! { () = self.scheduled.notified() => {}, () = sleep_until(time) => {} }
        }
    }

    /// Schedules the jobs that depend on an object. Without `object`, nothing is known of the change.
    pub(crate) fn notice(&self, address: &Address, object: Option<Json<'_>>) {
        let ids = [address.id(), address.all_in(&address.namespace).id(), address.all_in("").id()];
        let (mut state, now) = (self.state.lock(), Instant::now());
        let version = object.and_then(version).unwrap_or(u64::MAX);
        let selects = |labels: &BTreeMap<String, String>| {
            let has = |object: Json<'_>, (key, value): (&String, &String)| {
                object.at(&["metadata", "labels", key]) == Some(Json::Str(value))
            };
            object.is_none_or(|object| labels.iter().all(|label| has(object, label)))
        };
        let concerned = ids.iter().flat_map(|id| state.interested(*id));
        let concerned = concerned.filter(|(_, (seen, labels))| version > *seen && selects(labels)).map(|(job, _)| job);
        for job in concerned.filter(|job| !state.running.contains_key(job)).collect::<Vec<_>>() {
            state.schedule(job, now);
            self.scheduled.notify_one();
        }
        for missed in state.running.values_mut() {
            missed.take_if(|missed| missed.len() > MOST_MISSED);
            missed.iter_mut().for_each(|missed| missed.extend(ids.map(|id| (id, version))));
        }
    }

    /// Schedules all that depends on a type, some of whose changes may have gone unseen.
    pub(crate) fn doubt(&self, object_type: &Address, after: Duration) {
        let mut state = self.state.lock();
        state.running.values_mut().for_each(|missed| *missed = None);
        let depends = |job: &&JobId| state.types.get(&job.rule).is_some_and(|types| types.contains(object_type));
        let jobs: Vec<JobId> = state.jobs.keys().filter(depends).copied().collect();
        drop(state);
        self.schedule(jobs, after);
    }

    pub(crate) fn interested(&self, address: &Address) -> Vec<JobId> {
        self.state.lock().interested(address.id()).map(|(job, _)| job).collect()
    }

    /// The types of all objects that some job depends on.
    pub(crate) fn types(&self) -> BTreeSet<Address> {
        self.state.lock().types.values().flatten().cloned().collect()
    }

    /// For a job that has left the ledger while it was due.
    pub(crate) fn forget(&self, job: JobId) {
        let mut state = self.state.lock();
        if state.jobs.get(&job).is_some_and(|standing| standing.objects.is_empty() && standing.due.is_none()) {
            state.jobs.remove(&job);
        }
    }

    pub(crate) fn forget_rule(&self, rule: u64) {
        if self.state.lock().types.remove(&rule).is_some() {
            self.retyped.notify_one();
        }
    }

    pub(crate) fn has_work(&self, concerns: impl Fn(JobId) -> bool) -> bool {
        let state = self.state.lock();
        state.due.iter().map(|(_, job)| job).chain(state.running.keys()).any(|job| concerns(*job))
    }

    /// Whether a job may undo someone's edit now. If not, it is scheduled for when it may.
    pub(crate) fn may_mend(&self, job: JobId) -> bool {
        let mut state = self.state.lock();
        let mends = &mut state.jobs.entry(job).or_default().mends;
        let turn = mends.get_or_insert_with(|| Throttle::new(MENDS_A_SECOND, MENDS_AT_ONCE)).take(Instant::now());
        drop(state);
        turn.inspect_err(|wait| self.schedule([job], *wait)).is_ok()
    }

    /// The caller has the job to itself, and reads nothing before this.
    pub(crate) fn attend(&self, job: JobId) -> Attendance<'_> {
        self.state.lock().running.insert(job, Some(Vec::new()));
        Attendance { agenda: self, job }
    }
}

impl Attendance<'_> {
    /// Replaces what the job depends on. With no interests, the job is forgotten.
    pub(crate) fn depend_on(&self, interests: Vec<Interest>) {
        let (mut state, job) = (self.agenda.state.lock(), self.job);
        let mut standing = state.jobs.remove(&job).unwrap_or_default();
        standing.objects.drain(..).for_each(|id| drop(state.interests.remove(&(id, job))));
        for Interest { address, seen, labels } in interests {
            standing.objects.push(address.id());
            // Of two interests in one object, the wider one counts.
            let known = state.interests.entry((address.id(), job)).or_insert_with(|| (seen, labels.clone()));
            known.0 = known.0.min(seen);
            known.1.retain(|key, value| labels.get(key) == Some(value));
            if state.types.entry(job.rule).or_default().insert(address.all_in("")) {
                self.agenda.retyped.notify_one();
            }
        }
        if !standing.objects.is_empty() || standing.due.is_some() {
            state.jobs.insert(job, standing);
        }
    }

    pub(crate) fn succeeded(&self) {
        self.agenda.state.lock().jobs.entry(self.job).and_modify(|standing| standing.failures = 0);
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        let (mut state, job) = (self.agenda.state.lock(), self.job);
        let missed = state.running.remove(&job).flatten();
        let is_news = |(id, version): &(u64, u64)| state.interests.get(&(*id, job)).is_some_and(|it| *version > it.0);
        if state.jobs.contains_key(&job) && missed.is_none_or(|missed| missed.iter().any(is_news)) {
            state.schedule(job, Instant::now());
            self.agenda.scheduled.notify_one();
        }
    }
}

impl State {
    fn schedule(&mut self, job: JobId, time: Instant) {
        let due = &mut self.jobs.entry(job).or_default().due;
        if due.is_none_or(|due| time < due) {
            if let Some(later) = due.replace(time) {
                self.due.remove(&(later, job));
            }
            self.due.insert((time, job));
        }
    }

    /// A job that is due, or the time to ask again.
    fn take_due(&mut self, now: Instant) -> Result<JobId, Instant> {
        match self.due.first().copied() {
            Some((time, job)) if time <= now => {
                self.due.pop_first();
                self.jobs.entry(job).and_modify(|standing| standing.due = None);
                Ok(job)
            }
            next => Err(next.map_or(now + Duration::from_hours(1), |(time, _)| time)),
        }
    }

    fn interested(&self, id: u64) -> impl Iterator<Item = (JobId, &(u64, BTreeMap<String, String>))> {
        let from = self.interests.range((id, JobId::default())..);
        from.map_while(move |((other, job), interest)| (*other == id).then_some((*job, interest)))
    }
}

#[cfg(test)]
mod tests {
    use ephor_json::Document;
    use serde_json::json;

    use super::*;

    const JOB: JobId = JobId { rule: 1, trigger: 2 };

    /// Whether a change to the Secret `a/b` calls for the job, which must not depend on when the change is noticed.
    fn calls(name: &str, label: Option<&str>, version: u64) -> bool {
        let metadata = json!({"resourceVersion": version.to_string(), "labels": {"shared": "yes"}});
        let (object, changed) = (Document::encode(&json!({"metadata": metadata})).unwrap(), ["v1", "Secret", "a", "b"]);
        let [during, after] = [true, false].map(|during| {
            let agenda = Agenda::default();
            let mut attendance = Some(agenda.attend(JOB));
            let labels = label.map(|value| ("shared".into(), value.into())).into_iter().collect();
            let interest = Interest { address: Address::new(["v1", "Secret", "a", name]), seen: 5, labels };
            let mut finish = || attendance.take().map(|running| running.depend_on(vec![interest.clone()]));
            if !during {
                finish();
            }
            agenda.notice(&Address::new(changed), Some(object.root()));
            finish();
            agenda.has_work(|job| job == JOB)
        });
        assert!(during == after || during && label.is_some());
        after
    }

    #[test]
    fn only_news_of_what_a_job_read_calls_for_it() {
        assert!(calls("b", None, 6) && calls("", None, 6) && calls("", Some("yes"), 6));
        assert!(!calls("b", None, 5) && !calls("c", None, 6) && !calls("", Some("no"), 6));
    }

    #[test]
    fn a_job_is_due_once_at_its_earliest_time() {
        let agenda = Agenda::default();
        [60, 0, 30].into_iter().for_each(|seconds| agenda.schedule([JOB], Duration::from_secs(seconds)));
        assert_eq!(agenda.state.lock().take_due(Instant::now()), Ok(JOB));
        assert!(!agenda.has_work(|_| true));
    }
}
