//! The sorted lists that queries read. Each is ordered by namespace first, so a namespace is a slice of it: counting is
//! a binary search and paging an offset, however many results there are.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::model::{Counts, Facet, Hit, Resource, Subject, Text};

/// Bounds what one odd name can cost.
const MOST_WORDS: usize = 16;

#[derive(Default)]
pub(super) struct Shelves {
    /// A download shares these lists. One is copied only if it changes meanwhile.
    pub(super) by_facet: BTreeMap<Arc<Facet>, Arc<Vec<Hit>>>,
    pub(super) by_namespace: BTreeMap<Text, Namespace>,
    /// By source and policy: the problems of each workload, also those that `uncontrolledOnly` hides.
    pub(super) offenders: BTreeMap<(Text, Text), Vec<Offender>>,
    words: BTreeSet<Word>,
}

#[derive(Default)]
pub(super) struct Namespace {
    pub(super) counts: Counts,
    /// Those with problems come first.
    pub(super) subjects: Vec<Arc<Subject>>,
}

/// The problems that one policy finds with a workload and with what it has created.
#[derive(Debug)]
pub(crate) struct Offender {
    pub(crate) first: Hit,
    rest: Vec<Hit>,
}

/// A subject's search text, from the start of one of its words.
struct Word {
    subject: Arc<Subject>,
    start: usize,
}

impl Shelves {
    pub(super) fn add(&mut self, subject: &Arc<Subject>) {
        for hit in subject.all_hits() {
            if hit.facet().status.is_problem() {
                let offenders = self.offenders.entry(policy_of(&hit)).or_default();
                match offenders.binary_search_by(|other| by_workload(other.first.subject(), subject)) {
                    Ok(found) => offenders.get_mut(found).into_iter().for_each(|it| it.rest.push(hit.clone())),
                    Err(place) => insert(offenders, place, Offender { first: hit.clone(), rest: Vec::new() }),
                }
            }
            if hit.is_shown() {
                let hits = Arc::make_mut(self.by_facet.entry(Arc::clone(&hit.finding().facet)).or_default());
                let place = hits.partition_point(|other| by_name(other.subject(), subject).is_le());
                insert(hits, place, hit);
            }
        }
        if subject.counts.total() > 0 {
            let namespace = self.by_namespace.entry(Arc::clone(&subject.namespace)).or_default();
            let place = namespace.subjects.partition_point(|other| problems_first(other, subject).is_lt());
            namespace.subjects.insert(place, Arc::clone(subject));
            namespace.counts += subject.counts;
            self.words.extend(words(subject));
        }
    }

    pub(super) fn remove(&mut self, subject: &Arc<Subject>) {
        for hit in subject.all_hits() {
            if hit.facet().status.is_problem() {
                self.remove_offences(&policy_of(&hit), subject);
            }
            if let Some(hits) = self.by_facet.get_mut(hit.facet()).map(Arc::make_mut) {
                hits.drain(equal_range(hits, |other| by_name(other.subject(), subject)));
                if hits.is_empty() {
                    self.by_facet.remove(hit.facet());
                }
            }
        }
        if let Some(Namespace { counts, subjects }) = self.by_namespace.get_mut(&subject.namespace) {
            subjects.drain(equal_range(subjects, |other| problems_first(other, subject)));
            *counts -= subject.counts;
            if subjects.is_empty() {
                self.by_namespace.remove(&subject.namespace);
            }
        }
        for word in words(subject) {
            self.words.remove(&word);
        }
    }

    fn remove_offences(&mut self, policy: &(Text, Text), subject: &Arc<Subject>) {
        let Some(offenders) = self.offenders.get_mut(policy) else { return };
        let Ok(found) = offenders.binary_search_by(|other| by_workload(other.first.subject(), subject)) else { return };
        let Some(Offender { first, rest }) = offenders.get_mut(found) else { return };
        rest.retain(|hit| !Arc::ptr_eq(hit.subject(), subject));
        if Arc::ptr_eq(first.subject(), subject) {
            match rest.pop() {
                Some(other) => *first = other,
                None => drop(offenders.remove(found)),
            }
        }
        if offenders.is_empty() {
            self.offenders.remove(policy);
        }
    }

    /// The subjects with a word in `namespace/name` at which `text` starts. One may come more than once.
    pub(super) fn named<'a>(&'a self, text: &str) -> impl Iterator<Item = &'a Arc<Subject>> {
        let probe = Subject { search_text: text.into(), resource: Resource::default(), ..Subject::default() };
        let from_there = self.words.range(Word { subject: Arc::new(probe), start: 0 }..);
        from_there.take_while(move |word| word.key().0.starts_with(text)).map(|word| &word.subject)
    }
}

impl Offender {
    pub(crate) fn hits(&self) -> impl Iterator<Item = &Hit> {
        std::iter::once(&self.first).chain(&self.rest)
    }
}

pub(super) fn equal_range<T>(sorted: &[T], order: impl Fn(&T) -> Ordering) -> Range<usize> {
    sorted.partition_point(|item| order(item).is_lt())..sorted.partition_point(|item| order(item).is_le())
}

/// Doubling would leave up to half of the largest lists unused.
fn insert<T>(list: &mut Vec<T>, place: usize, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(list.len() / 8 + 1);
    }
    list.insert(place, item);
}

fn policy_of(hit: &Hit) -> (Text, Text) {
    (Arc::clone(&hit.facet().source), Arc::clone(&hit.facet().policy))
}

pub(super) fn by_name(a: &Subject, b: &Subject) -> Ordering {
    (&a.namespace, &a.resource.name, a.resource.id).cmp(&(&b.namespace, &b.resource.name, b.resource.id))
}

fn by_workload(a: &Subject, b: &Subject) -> Ordering {
    (&a.namespace, a.workload()).cmp(&(&b.namespace, b.workload()))
}

fn problems_first(a: &Subject, b: &Subject) -> Ordering {
    b.counts.problems().cmp(&a.counts.problems()).then_with(|| by_name(a, b))
}

fn words(subject: &Arc<Subject>) -> impl Iterator<Item = Word> {
    let after_signs = subject.search_text.match_indices(['/', '-', '.', ':', '_']).map(|(sign, _)| sign + 1);
    [0].into_iter().chain(after_signs).take(MOST_WORDS).map(|start| Word { subject: Arc::clone(subject), start })
}

impl Word {
    fn key(&self) -> (&str, u64) {
        (self.subject.search_text.get(self.start..).unwrap_or_default(), self.subject.resource.id)
    }
}

impl Ord for Word {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Word {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Word {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Word {}
