//! The index as one person may see it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::model::{Counts, Facet, Hit, Report, Subject, Text};
use super::shelves::{Offender, by_name, equal_range};
use super::{Blocked, Exception, Filter, Index, Policy, Selection};

/// A search looks at this many resources for each that it may find, since the other filters may refuse them all.
const LOOKS_A_FIND: usize = 5;

/// The namespaces that a person may see. The empty name stands for cluster reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Everything,
    Only(Arc<BTreeSet<Text>>),
}

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    index: &'a Index,
    scope: &'a Scope,
}

impl Scope {
    pub(crate) fn is_everything(&self) -> bool {
        *self == Scope::Everything
    }

    pub(crate) fn includes(&self, namespace: &str) -> bool {
        match self {
            Scope::Everything => true,
            Scope::Only(namespaces) => namespaces.contains(namespace),
        }
    }
}

impl<'a> View<'a> {
    pub(super) fn new(index: &'a Index, scope: &'a Scope) -> Self {
        View { index, scope }
    }

    pub(crate) fn scope(self) -> &'a Scope {
        self.scope
    }

    /// The cost follows the number of facets, not of results.
    pub(crate) fn select(self, filter: &Filter) -> Selection<'a> {
        let (search, mut selection) = (filter.search.trim().to_lowercase(), Selection::default());
        let mut by_resource = self.by_resource(filter, &search, &mut selection.is_cut);
        let places = self.places(filter);
        for (facet, hits) in self.index.shelves.by_facet.iter().filter(|(facet, _)| filter.admits_facet(facet)) {
            if filter.resource_id.is_some() || !facet.mentions(&search) {
                selection.add_own(facet, by_resource.remove(facet).unwrap_or_default());
                continue;
            }
            for range in places.ranges(hits, |hit| hit.namespace()) {
                if filter.tests_each_result() {
                    let run = hits.get(range).into_iter().flatten();
                    selection.add_own(facet, run.filter(|hit| filter.admits_result(hit)).cloned().collect());
                } else {
                    selection.add(facet, hits, range);
                }
            }
        }
        selection
    }

    /// The admitted results of the resource that the filter names, or else of those whose names the search finds.
    fn by_resource(self, filter: &Filter, search: &str, is_cut: &mut bool) -> BTreeMap<Arc<Facet>, Vec<Hit>> {
        let chosen = filter.resource_id.and_then(|id| self.subject(id));
        let named = (filter.resource_id.is_none() && !search.is_empty()).then(|| self.index.shelves.named(search));
        let (mut found, mut seen, mut finds) = (BTreeMap::<_, Vec<Hit>>::new(), HashSet::new(), 0);
        for subject in chosen.into_iter().chain(named.into_iter().flatten()) {
            // Those out of scope never count, or a cut would tell of them.
            let is_in_place = self.scope.includes(&subject.namespace) && filter.admits_namespace(&subject.namespace);
            if !is_in_place || !seen.insert(subject.resource.id) {
                continue;
            }
            let is_found = |hit: &Hit| subject.search_text.contains(search) || hit.facet().mentions(search);
            let wanted = |hit: &Hit| filter.admits_facet(hit.facet()) && filter.admits_result(hit) && is_found(hit);
            let mut hits = subject.hits().filter(wanted).peekable();
            finds += usize::from(hits.peek().is_some());
            if filter.search_limit.is_some_and(|limit| finds > limit || seen.len() > limit * LOOKS_A_FIND) {
                *is_cut = true;
                break;
            }
            hits.for_each(|hit| found.entry(Arc::clone(&hit.finding().facet)).or_default().push(hit));
        }
        found.values_mut().for_each(|hits| hits.sort_by(|a, b| by_name(a.subject(), b.subject())));
        found
    }

    fn places<'f>(self, filter: &'f Filter) -> Places<'f>
    where
        'a: 'f,
    {
        let candidates: BTreeSet<&str> = match (self.scope, filter.namespaced) {
            _ if !filter.namespaces.is_empty() => filter.namespaces.iter().map(String::as_str).collect(),
            (Scope::Only(namespaces), _) => namespaces.iter().map(|name| &**name).collect(),
            (Scope::Everything, Some(false)) => [""].into(),
            (Scope::Everything, Some(true)) => return Places::Namespaces,
            (Scope::Everything, None) => return Places::All,
        };
        let allowed = |name: &&str| self.scope.includes(name) && filter.admits_namespace(name);
        Places::These(candidates.into_iter().filter(allowed).collect())
    }

    pub(crate) fn subject(self, id: u64) -> Option<&'a Arc<Subject>> {
        self.index.subjects.get(&id).filter(|subject| self.scope.includes(&subject.namespace))
    }

    /// Those with the most problems first, then by name.
    pub(crate) fn subjects(self, namespace: &str) -> &'a [Arc<Subject>] {
        let shelf = self.index.shelves.by_namespace.get(namespace).filter(|_| self.scope.includes(namespace));
        shelf.map_or(&[], |shelf| &shelf.subjects)
    }

    /// Those that have results.
    pub(crate) fn namespaces(self) -> impl Iterator<Item = (&'a Text, Counts)> {
        let all = self.index.shelves.by_namespace.iter();
        all.filter(|(name, _)| self.scope.includes(name)).map(|(name, shelf)| (name, shelf.counts))
    }

    /// Every namespace of the cluster.
    pub(crate) fn namespace_labels(self) -> impl Iterator<Item = (&'a Text, &'a [(Text, Text)])> {
        let all = self.index.namespace_labels.iter();
        all.filter(|(name, _)| self.scope.includes(name)).map(|(name, labels)| (name, &**labels))
    }

    /// By namespace and name. One whose results are all hidden is left out.
    pub(crate) fn reports(self) -> impl Iterator<Item = (&'a Arc<Report>, Counts)> {
        let visible = self.index.reports.values().filter(|filed| self.scope.includes(&filed.report.namespace));
        visible.filter_map(move |filed| {
            let counts: Counts =
                self.index.hits_of(filed).filter(Hit::is_shown).map(|hit| hit.facet().status).collect();
            (counts.total() > 0 || filed.subjects.is_empty()).then_some((&filed.report, counts))
        })
    }

    /// The workloads that a policy finds problems with, by namespace and name, in slices.
    pub(crate) fn offenders(self, source: &str, policy: &str, filter: &Filter) -> Vec<&'a [Offender]> {
        let all = self.index.shelves.offenders.get(&(source.into(), policy.into())).map_or(&[][..], Vec::as_slice);
        let ranges = self.places(filter).ranges(all, |offender| offender.first.namespace());
        ranges.into_iter().filter_map(|range| all.get(range)).collect()
    }

    pub(crate) fn policies(self) -> impl Iterator<Item = &'a Policy> {
        self.index.catalog.policies.values().filter(move |policy| self.knows(policy))
    }

    pub(crate) fn policy(self, source: &str, key: &str) -> Option<&'a Policy> {
        self.index.catalog.policy(source, key).filter(|policy| self.knows(policy))
    }

    /// A cluster's policies bind everyone, so everyone may know of them.
    fn knows(self, policy: &Policy) -> bool {
        policy.namespace.is_empty() || self.scope.includes(&policy.namespace)
    }

    /// Its YAML. That of a cluster's policy may name any namespace.
    pub(crate) fn definition(self, policy: &'a Policy) -> Option<&'a str> {
        let may_read =
            self.scope.is_everything() || !policy.namespace.is_empty() && self.scope.includes(&policy.namespace);
        may_read.then_some(&policy.definition)
    }

    pub(crate) fn exceptions(self) -> impl Iterator<Item = &'a Exception> {
        self.index.catalog.exceptions.values().filter(|exception| self.scope.includes(&exception.namespace))
    }

    pub(crate) fn blocked(self) -> impl Iterator<Item = &'a Blocked> {
        self.index.blocked.values().filter(|blocked| self.scope.includes(&blocked.namespace))
    }
}

enum Places<'a> {
    All,
    Namespaces,
    /// In order.
    These(Vec<&'a str>),
}

impl Places<'_> {
    fn ranges<T>(&self, sorted: &[T], namespace: impl Fn(&T) -> &str) -> Vec<Range<usize>> {
        let range = |name: &str| equal_range(sorted, |item| namespace(item).cmp(name));
        let from = |start| std::iter::once(start..sorted.len()).collect();
        match self {
            Places::All => from(0),
            Places::Namespaces => from(range("").end),
            Places::These(names) => names.iter().map(|name| range(name)).collect(),
        }
    }
}
