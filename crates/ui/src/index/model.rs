//! What the index holds. All of it is immutable and shared, so a [`Hit`] stays usable after the lock is released.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use aws_lc_rs::digest;
use xxhash_rust::xxh3::Xxh3Default;

pub(crate) type Text = Arc<str>;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Status {
    Fail,
    Error,
    Warn,
    Skip,
    Pass,
}

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Severity {
    Critical,
    High,
    Medium,
    Low,
    Info,
    Unset,
}

/// How many results have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts([usize; 5]);

/// What results are filed under. The number of facets follows policies and kinds, not resources.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Facet {
    pub(crate) status: Status,
    pub(crate) severity: Severity,
    pub(crate) policy: Text,
    pub(crate) rule: Text,
    pub(crate) source: Text,
    pub(crate) category: Text,
    pub(crate) kind: Text,
    pub(crate) api_version: Text,
    /// Each as `namespace/name`, or as `name` where the result does not tell the namespace.
    pub(crate) exceptions: Box<[Text]>,
}

/// A result without its resource and its time. Equal ones are stored once.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Finding {
    pub(crate) facet: Arc<Facet>,
    pub(crate) message: Box<str>,
    pub(crate) properties: Arc<[(Text, Text)]>,
    pub(crate) scored: bool,
}

/// `kind` and `name` are empty for the results of a report that name no resource.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resource {
    pub(crate) id: u64,
    pub(crate) api_version: Text,
    pub(crate) kind: Text,
    pub(crate) namespace: Text,
    pub(crate) name: Box<str>,
    pub(crate) uid: Box<str>,
}

#[derive(Debug)]
pub(crate) struct Report {
    /// Empty for a cluster report.
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) source: Text,
    pub(crate) labels: Arc<[(Text, Text)]>,
    pub(crate) created: i64,
    pub(crate) scoped: bool,
}

/// The controller of a Pod, a ReplicaSet or a Job.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub(crate) id: u64,
    pub(crate) kind: Text,
    pub(crate) name: Box<str>,
}

/// A resource and its results from every report.
#[derive(Debug, Default)]
pub(crate) struct Subject {
    pub(crate) resource: Resource,
    /// The namespace of its reports, which decides who may see it. A report can claim any for its resource.
    pub(crate) namespace: Text,
    /// The last of its chain of controllers.
    pub(crate) owner: Option<Arc<Owner>>,
    /// Of the results that no filter hides.
    pub(crate) counts: Counts,
    /// `namespace/name` in lower case.
    pub(super) search_text: Box<str>,
    /// Each with whether its results are shown.
    pub(super) reports: Box<[(Arc<Report>, bool)]>,
    pub(super) results: Box<[Stored]>,
}

#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub(super) finding: Arc<Finding>,
    pub(super) timestamp: u32,
    pub(super) report: u32,
}

/// One result.
#[derive(Clone, Debug)]
pub(crate) struct Hit {
    subject: Arc<Subject>,
    position: usize,
}

impl Status {
    pub(crate) const ALL: [Status; 5] = [Self::Fail, Self::Error, Self::Warn, Self::Skip, Self::Pass];
    pub(crate) const PROBLEMS: [Status; 3] = [Self::Fail, Self::Error, Self::Warn];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Error => "error",
            Self::Warn => "warn",
            Self::Skip => "skip",
            Self::Pass => "pass",
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(text))
    }

    pub(crate) fn is_problem(self) -> bool {
        Self::PROBLEMS.contains(&self)
    }
}

impl Severity {
    pub(crate) const ALL: [Severity; 6] =
        [Self::Critical, Self::High, Self::Medium, Self::Low, Self::Info, Self::Unset];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
            Self::Info => "info",
            Self::Unset => "",
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|severity| severity.as_str().eq_ignore_ascii_case(text))
    }
}

impl Counts {
    pub(crate) fn get(self, status: Status) -> usize {
        self.0.get(status as usize).copied().unwrap_or_default()
    }

    pub(crate) fn add(&mut self, status: Status, results: usize) {
        if let Some(count) = self.0.get_mut(status as usize) {
            *count += results;
        }
    }

    pub(crate) fn total(self) -> usize {
        self.0.iter().sum()
    }

    /// Failures, errors and warnings.
    pub(crate) fn problems(self) -> usize {
        Status::PROBLEMS.iter().map(|status| self.get(*status)).sum()
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, other)| *count += other);
    }
}

impl std::ops::SubAssign for Counts {
    fn sub_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, other)| *count -= other);
    }
}

impl FromIterator<Status> for Counts {
    fn from_iter<I: IntoIterator<Item = Status>>(statuses: I) -> Self {
        let mut counts = Counts::default();
        statuses.into_iter().for_each(|status| counts.add(status, 1));
        counts
    }
}

impl Finding {
    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| **key == *name).map(|(_, value)| &**value)
    }
}

impl Resource {
    /// The same after a restart. The hash is a strong one, so that no tenant can forge the ID of another's resource.
    pub(super) fn id(report_namespace: &str, [namespace, kind, name, uid]: [&str; 4]) -> u64 {
        let mut hash = digest::Context::new(&digest::SHA256);
        for part in [report_namespace, namespace, kind, name, uid] {
            hash.update(part.as_bytes());
            hash.update(&[0xff]);
        }
        hash.finish().as_ref().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }
}

impl Subject {
    /// The results that no filter hides.
    pub(crate) fn hits(self: &Arc<Self>) -> impl Iterator<Item = Hit> {
        self.all_hits().filter(Hit::is_shown)
    }

    /// Also those that `uncontrolledOnly` hides.
    pub(crate) fn all_hits(self: &Arc<Self>) -> impl Iterator<Item = Hit> {
        (0..self.results.len()).map(|position| Hit { subject: Arc::clone(self), position })
    }

    /// The name and the kind of its owner, or its own.
    pub(crate) fn workload(&self) -> (&str, &str) {
        match &self.owner {
            Some(owner) => (&owner.name, &owner.kind),
            None => (&self.resource.name, &self.resource.kind),
        }
    }
}

#[expect(clippy::indexing_slicing, reason = "a subject is immutable, and its positions come from its own lists")]
impl Hit {
    fn stored(&self) -> &Stored {
        &self.subject.results[self.position]
    }

    fn origin(&self) -> &(Arc<Report>, bool) {
        &self.subject.reports[self.stored().report as usize]
    }
}

impl Hit {
    /// Policy Reporter's notion of the same result: a changed message or a new UID makes another.
    pub(crate) fn id(&self) -> u64 {
        let (mut hasher, finding) = (Xxh3Default::new(), self.finding());
        let Facet { policy, rule, status, category, .. } = self.facet();
        match finding.property("resultID") {
            Some(id) => (self.resource().id, id).hash(&mut hasher),
            None => (self.resource().id, policy, rule, status, category, &finding.message).hash(&mut hasher),
        }
        hasher.finish()
    }

    pub(crate) fn finding(&self) -> &Finding {
        &self.stored().finding
    }

    pub(crate) fn facet(&self) -> &Facet {
        &self.finding().facet
    }

    pub(crate) fn subject(&self) -> &Arc<Subject> {
        &self.subject
    }

    pub(crate) fn resource(&self) -> &Resource {
        &self.subject.resource
    }

    pub(crate) fn report(&self) -> &Arc<Report> {
        &self.origin().0
    }

    /// Its report's.
    pub(crate) fn namespace(&self) -> &Text {
        &self.subject.namespace
    }

    /// In seconds since the Unix epoch.
    pub(crate) fn timestamp(&self) -> i64 {
        self.stored().timestamp.into()
    }

    pub(super) fn is_shown(&self) -> bool {
        self.origin().1
    }
}
