//! What workers are told, and the bounded queues that carry it. A full queue slows the watches down.

use std::collections::HashSet;
use std::num::NonZeroU8;
use std::sync::Arc;

use ephor_api::report::PolicyResult;
use ephor_formats::api::group_and_version;
use ephor_json::{Document, Json};
use tokio::sync::{mpsc, oneshot};
use xxhash_rust::xxh3::xxh3_64;

use crate::backlog::Ticket;
use crate::dependencies::Dependency;
use crate::plan::ObjectType;

const INBOX_SIZE: usize = 8;

pub(crate) enum Work {
    /// An object as it now is. One from a list is evaluated even if it has not changed.
    Object {
        object: Document,
        listed: bool,
        waiting: Ticket,
    },
    /// Objects that a list had no time for. They are read again when their turn comes.
    Postponed(Vec<Subject>),
    ObjectGone {
        uid: Box<str>,
    },
    /// A report as it now is.
    Report {
        report: Document,
        first_list: bool,
    },
    /// A report has been written, by us or by somebody else.
    ReportChanged {
        metadata: Document,
    },
    ReportGone {
        report: Document,
    },
    /// Results from admission. The reply says whether they are stored.
    Merge {
        subject: Subject,
        results: Vec<PolicyResult>,
        stored: oneshot::Sender<bool>,
    },
    Notice(Notice),
}

/// What every worker has to hear.
#[derive(Clone)]
pub(crate) enum Notice {
    ListBegins(Listed),
    /// Whatever was known before the list and was not in it is gone.
    ListEnds(Listed),
    PlanChanged,
    Changed(Arc<HashSet<Dependency>>),
}

#[derive(Clone)]
pub(crate) enum Listed {
    Objects(Arc<ObjectType>),
    Reports { namespaced: bool },
}

/// The object that a report is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub(crate) api_version: Box<str>,
    pub(crate) kind: Box<str>,
    pub(crate) namespace: Box<str>,
    pub(crate) name: Box<str>,
    pub(crate) uid: Box<str>,
}

impl Subject {
    /// `typed` holds `apiVersion` and `kind`, and `named` holds `name` and `uid`.
    pub(crate) fn new(typed: Json<'_>, named: Json<'_>, namespace: &str) -> Self {
        Subject {
            api_version: typed.text_at(&["apiVersion"]).into(),
            kind: typed.text_at(&["kind"]).into(),
            namespace: namespace.into(),
            name: named.text_at(&["name"]).into(),
            uid: named.text_at(&["uid"]).into(),
        }
    }

    pub(crate) fn of(object: Json<'_>) -> Self {
        Self::new(object, object.get("metadata").unwrap_or_default(), object.text_at(&["metadata", "namespace"]))
    }

    pub(crate) fn group(&self) -> &str {
        group_and_version(&self.api_version).0
    }
}

/// The resource version. Zero if it is no number, which makes every event count as news.
pub(crate) fn version(object: Json<'_>) -> u64 {
    object.text_at(&["metadata", "resourceVersion"]).parse().unwrap_or(0)
}

#[derive(Clone)]
pub(crate) struct Inboxes(Arc<[mpsc::Sender<Work>]>);

impl Inboxes {
    pub(crate) fn new(workers: NonZeroU8) -> (Self, Vec<mpsc::Receiver<Work>>) {
        let (senders, receivers): (Vec<_>, _) = (0..workers.get()).map(|_| mpsc::channel(INBOX_SIZE)).unzip();
        (Inboxes(senders.into()), receivers)
    }

    /// The inbox of the worker that owns this UID.
    pub(crate) fn of(&self, uid: &str) -> Inbox<'_> {
        Inbox(self.0.get(self.position(uid)))
    }

    fn position(&self, uid: &str) -> usize {
        xxh3_64(uid.as_bytes()) as usize % self.0.len()
    }

    pub(crate) async fn postpone(&self, mut subjects: Vec<Subject>) {
        for (position, inbox) in self.0.iter().enumerate() {
            let share: Vec<Subject> =
                subjects.extract_if(.., |subject| self.position(&subject.uid) == position).collect();
            if !share.is_empty() {
                Inbox(Some(inbox)).send(Work::Postponed(share)).await;
            }
        }
    }

    pub(crate) async fn announce(&self, notice: Notice) {
        for inbox in self.0.iter() {
            Inbox(Some(inbox)).send(Work::Notice(notice.clone())).await;
        }
    }
}

pub(crate) struct Inbox<'a>(Option<&'a mpsc::Sender<Work>>);

impl Inbox<'_> {
    pub(crate) async fn send(self, work: Work) {
        if let Some(inbox) = self.0 {
            // Workers end only with the term, and then so does the sender.
            inbox.send(work).await.ok();
        }
    }
}
