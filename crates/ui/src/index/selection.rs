//! The answer to a query: runs of results, each a slice of one of the index's lists.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::model::{Counts, Facet, Hit};

/// Results in order: the worst status first, then by severity, policy, rule, kind, namespace and name.
#[derive(Default)]
pub(crate) struct Selection<'a> {
    runs: Vec<Run<'a>>,
    /// A search stopped at its limit.
    pub(crate) is_cut: bool,
}

struct Run<'a> {
    facet: &'a Facet,
    list: Arc<Vec<Hit>>,
    range: Range<usize>,
}

impl<'a> Selection<'a> {
    pub(super) fn add(&mut self, facet: &'a Facet, list: &Arc<Vec<Hit>>, range: Range<usize>) {
        self.runs.extend((!range.is_empty()).then(|| Run { facet, list: Arc::clone(list), range }));
    }

    pub(super) fn add_own(&mut self, facet: &'a Facet, hits: Vec<Hit>) {
        self.runs.extend((!hits.is_empty()).then(|| Run { facet, range: 0..hits.len(), list: Arc::new(hits) }));
    }

    pub(crate) fn len(&self) -> usize {
        self.runs.iter().map(|run| run.range.len()).sum()
    }

    /// A facet may have several runs, and no run is empty.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (&'a Facet, &[Hit])> {
        self.runs.iter().map(|run| (run.facet, run.list.get(run.range.clone()).unwrap_or_default()))
    }

    pub(crate) fn hits(&self) -> impl Iterator<Item = &Hit> {
        self.hits_from(0)
    }

    pub(crate) fn hits_from(&self, offset: usize) -> impl Iterator<Item = &Hit> {
        items_from(self.runs().map(|(_, run)| run), offset)
    }

    /// The results as they are now, for use after the index has been released. It copies no list.
    pub(crate) fn snapshot(&self) -> impl Iterator<Item = Hit> + Send + use<> {
        let runs: Vec<_> = self.runs.iter().map(|run| (Arc::clone(&run.list), run.range.clone())).collect();
        runs.into_iter().flat_map(|(list, range)| range.filter_map(move |position| list.get(position).cloned()))
    }

    pub(crate) fn counts(&self) -> Counts {
        self.count_by(|_| ()).into_values().next().unwrap_or_default()
    }

    pub(crate) fn count_by<K: Ord>(&self, key: impl Fn(&'a Facet) -> K) -> BTreeMap<K, Counts> {
        let mut groups = BTreeMap::<K, Counts>::new();
        self.runs().for_each(|(facet, run)| groups.entry(key(facet)).or_default().add(facet.status, run.len()));
        groups
    }

    pub(crate) fn by_namespace(&self) -> BTreeMap<&str, Counts> {
        let mut groups = BTreeMap::<&str, Counts>::new();
        for (facet, mut run) in self.runs() {
            while let Some(first) = run.first() {
                let (same, rest) = run.split_at(run.partition_point(|hit| hit.namespace() == first.namespace()));
                groups.entry(first.namespace()).or_default().add(facet.status, same.len());
                run = rest;
            }
        }
        groups
    }
}

/// The items of several slices, without a visit to those before `offset`.
pub(crate) fn items_from<'a, T: 'a>(
    slices: impl Iterator<Item = &'a [T]>,
    mut offset: usize,
) -> impl Iterator<Item = &'a T> {
    slices.flat_map(move |slice| {
        let (skipped, rest) = slice.split_at(offset.min(slice.len()));
        offset -= skipped.len();
        rest
    })
}
