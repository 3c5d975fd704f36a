//! What a worker remembers of its objects and their reports, and which of them need another look. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::backlog::{Queue, Ticket};
use crate::dependencies::Dependency;
use crate::results::Digest;
use crate::work::{Listed, Subject};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Ledger {
    /// By UID. An object without results, dependencies or report has no entry.
    entries: HashMap<Box<str>, Box<Entry>>,
    due: BTreeSet<(Instant, Box<str>)>,
    /// Holds every entry's dependencies, so that most changes need no pass over the entries.
    dependencies: HashSet<Dependency>,
}

pub(super) struct Entry {
    pub(super) subject: Subject,
    pub(super) scanned: Option<Scanned>,
    pub(super) stored: Option<Stored>,
    /// Attempts in a row that failed, or whose lookups did.
    pub(super) failures: u8,
    due: Option<Instant>,
    /// Held from the first time that another look is due until none is.
    waiting: Option<Ticket>,
}

/// The last evaluation.
pub(super) struct Scanned {
    pub(super) results: Digest,
    pub(super) dependencies: Box<[Dependency]>,
    /// A digest of the object without its status, if evaluating it takes calls to the outside.
    pub(super) costly_content: Option<u64>,
    /// A list is under way, and has not shown the object yet.
    pub(super) unlisted: bool,
}

/// The report in the API server.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    /// Of the results that a scan has to repeat, or else remove.
    pub(super) results: Digest,
    /// If it has results from admission, the [`crate::plan::Plan::epoch`] under which they were found to count.
    pub(super) kept_in: Option<u32>,
    /// Tells the echo of our own write from somebody else's.
    pub(super) version: u64,
    pub(super) unlisted: bool,
}

impl Entry {
    /// Whether the report is known to be right, if a scan gives these results.
    pub(super) fn is_current(&self, results: Digest, epoch: u32) -> bool {
        self.stored.map_or(results == Digest::EMPTY, |stored| {
            stored.results == results && stored.kept_in.is_none_or(|kept_in| kept_in == epoch)
        })
    }

    pub(super) fn scanned_results(&self) -> Digest {
        self.scanned.as_ref().map_or(Digest::EMPTY, |scanned| scanned.results)
    }

    fn dependencies(&self) -> &[Dependency] {
        self.scanned.as_ref().map_or(&[], |scanned| &scanned.dependencies)
    }
}

impl Ledger {
    pub(super) fn get(&mut self, uid: &str) -> Option<&mut Entry> {
        self.entries.get_mut(uid).map(Box::as_mut)
    }

    pub(super) fn entry(&mut self, subject: &Subject) -> &mut Entry {
        let new = || {
            let subject = subject.clone();
            Box::new(Entry { subject, scanned: None, stored: None, failures: 0, due: None, waiting: None })
        };
        self.entries.entry(subject.uid.clone()).or_insert_with(new)
    }

    /// Gives the digest of the scan before this one.
    pub(super) fn record(&mut self, subject: &Subject, scanned: Scanned) -> Digest {
        self.dependencies.extend(&scanned.dependencies);
        self.entry(subject).scanned.replace(scanned).map_or(Digest::EMPTY, |before| before.results)
    }

    /// No further look is needed for whatever has happened so far.
    pub(super) fn cancel_look(&mut self, uid: &str) {
        if let Some(time) = self.get(uid).and_then(|entry| entry.due.take()) {
            self.due.remove(&(time, uid.into()));
        }
    }

    /// Drops what is no longer worth remembering of an entry.
    pub(super) fn tidy(&mut self, uid: &str) {
        match self.get(uid) {
            Some(entry) if is_blank(entry) => drop(self.entries.remove(uid)),
            Some(entry) if entry.due.is_none() => entry.waiting = None,
            _ => {}
        }
    }

    pub(super) fn look_again(&mut self, uid: &str, after: Duration) {
        let Some(entry) = self.entries.get_mut(uid) else { return };
        let time = Instant::now() + after;
        entry.waiting.get_or_insert_with(|| Queue::Objects.join());
        if entry.due.is_none_or(|due| time < due) {
            if let Some(later) = entry.due.replace(time) {
                self.due.remove(&(later, uid.into()));
            }
            self.due.insert((time, uid.into()));
        }
    }

    pub(super) fn retry(&mut self, uid: &str) {
        let Some(entry) = self.get(uid) else { return };
        let pause = FIRST_RETRY.saturating_mul(1 << entry.failures.min(16)).min(LONGEST_RETRY);
        entry.failures = entry.failures.saturating_add(1);
        self.look_again(uid, pause);
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.due.first().map(|(time, _)| *time)
    }

    pub(super) fn take_due(&mut self) -> Option<Subject> {
        let (_, uid) = self.due.pop_first()?;
        let entry = self.get(&uid)?;
        entry.due = None;
        Some(entry.subject.clone())
    }

    /// Goes through every entry, and has another look at those for which `visit` is true.
    pub(super) fn sweep(&mut self, mut visit: impl FnMut(&mut Entry) -> bool) {
        let mut wanted = Vec::new();
        self.dependencies.clear();
        self.entries.retain(|uid, entry| {
            let again = visit(entry);
            self.dependencies.extend(entry.dependencies());
            wanted.extend(again.then(|| uid.clone()));
            again || !is_blank(entry)
        });
        wanted.iter().for_each(|uid| self.look_again(uid, Duration::ZERO));
    }

    pub(super) fn dependencies_changed(&mut self, changed: &HashSet<Dependency>) {
        if !self.dependencies.is_disjoint(changed) {
            self.sweep(|entry| entry.dependencies().iter().any(|one| changed.contains(one)));
        }
    }

    pub(super) fn list_begins(&mut self, listed: &Listed) {
        self.sweep(|entry| {
            match (listed, &mut entry.scanned, &mut entry.stored) {
                (Listed::Objects(object_type), Some(scanned), _) if object_type.is_type_of(&entry.subject) => {
                    scanned.unlisted = true
                }
                (Listed::Reports { namespaced }, _, Some(stored))
                    if *namespaced != entry.subject.namespace.is_empty() =>
                {
                    stored.unlisted = true;
                }
                _ => {}
            }
            false
        });
    }

    pub(super) fn list_ends(&mut self, listed: &Listed) {
        self.sweep(|entry| match listed {
            Listed::Objects(object_type) if object_type.is_type_of(&entry.subject) => {
                entry.scanned.take_if(|scanned| scanned.unlisted);
                entry.scanned.is_none() && entry.stored.is_some()
            }
            Listed::Reports { namespaced } if *namespaced != entry.subject.namespace.is_empty() => {
                entry.stored.take_if(|stored| stored.unlisted).is_some()
            }
            _ => false,
        });
    }
}

/// An entry with a report keeps even an empty scan, as proof that its object exists.
fn is_blank(entry: &Entry) -> bool {
    let remembers = |scanned: &Scanned| {
        scanned.results != Digest::EMPTY || !scanned.dependencies.is_empty() || scanned.costly_content.is_some()
    };
    entry.stored.is_none() && entry.due.is_none() && !entry.scanned.as_ref().is_some_and(remembers)
}
