//! GlobalContextEntries. Every replica of every controller keeps its own copy of each, with its own rights.
//!
//! An entry is loaded by a task that lives as long as its spec does. A read waits only for an entry's first outcome.

mod load;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ephor_api::classic::GlobalContextEntry;
use ephor_json::{Document, Json};
use ephor_lookup::{Answer, Failure};
use jiff::Timestamp;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use self::load::Loader;
use super::sources::Remote;
use crate::discovery::Discovery;
use crate::policies::digest;
use crate::watch::Source;
use crate::{Mirror, Process};

/// A slow source holds readiness back no longer than this, or it could keep the engine from restarting.
const WARM_UP: Duration = Duration::from_secs(10);

pub(super) struct GlobalContext {
    entries: Mirror<Stored>,
    /// Signals when any entry has a new outcome.
    news: watch::Sender<()>,
}

#[derive(Clone)]
struct Stored {
    entry: Arc<Entry>,
    status: Arc<Document>,
}

struct Entry {
    uid: String,
    generation: i64,
    inputs: u64,
    /// `None` until the first attempt has ended.
    outcome: watch::Receiver<Option<Outcome>>,
    seat: Seat,
    _task: AbortOnDropHandle<()>,
}

/// A place within `--maxGlobalContextEntries`, which an entry keeps when its spec changes.
type Seat = Arc<OnceCell<OwnedSemaphorePermit>>;

#[derive(Clone)]
enum Outcome {
    Loaded(Arc<Views>),
    CallFailed(String),
    /// Readers learn only that there is no such data, as in Kyverno. The status says why.
    Unavailable(String),
}

struct Views {
    /// The whole value is under the empty name.
    by_projection: HashMap<String, Answer>,
    /// When a call first gave this data.
    fetched: Option<Timestamp>,
}

impl GlobalContext {
    pub(super) fn start(process: &Process, remote: Arc<Remote>, discovery: Discovery) -> Self {
        let news = watch::Sender::new(());
        let limit = Some(process.flags().max_global_context_entries.into()).filter(|limit| *limit > 0);
        let seats = Arc::new(Semaphore::new(limit.unwrap_or(Semaphore::MAX_PERMITS)));
        let loader = Loader { remote, discovery, seats, news: news.clone() };
        let entries =
            Mirror::start(process, &Source::of::<GlobalContextEntry>(), move |object, last: Option<&Stored>| {
                let inputs = [&["metadata", "uid"][..], &["spec"]].map(|path| object.at(path).unwrap_or_default());
                let inputs = digest(Json::Array(&inputs));
                let entry = match last.map(|last| &last.entry) {
                    Some(entry) if entry.inputs == inputs => Arc::clone(entry),
                    last => Arc::new(Entry::start(&loader, object, inputs, last.map(|last| Arc::clone(&last.seat)))),
                };
                Stored { entry, status: Arc::new(object.get("status").unwrap_or_default().into()) }
            });
        let (mut listed, gate) = (entries.clone(), process.gate("global context"));
        tokio::spawn(async move {
            listed.listed().await;
            let all: Vec<_> = listed.read(|all| all.values().map(|it| it.entry.outcome.clone()).collect());
            tokio::time::timeout(WARM_UP, futures::future::join_all(all.into_iter().map(first_outcome))).await.ok();
            drop(gate);
        });
        GlobalContext { entries, news }
    }

    pub(super) fn at_hand(&self, name: &str, projection: &str) -> Option<Arc<Document>> {
        self.entries.read(|all| all.get(name)?.entry.outcome.borrow().as_ref()?.answer(name, projection).ok())
    }

    pub(super) async fn answer(&self, name: &str, projection: &str) -> Answer {
        let mut entries = self.entries.clone();
        entries.listed().await;
        while let Some(outcome) = entries.read(|all| Some(all.get(name)?.entry.outcome.clone())) {
            // Without an outcome, the entry was changed or deleted meanwhile.
            if let Some(outcome) = first_outcome(outcome).await {
                return outcome.answer(name, projection);
            }
            entries.changed().await;
        }
        Ok(Arc::default())
    }
}

async fn first_outcome(mut outcome: watch::Receiver<Option<Outcome>>) -> Option<Outcome> {
    outcome.wait_for(Option::is_some).await.ok()?.clone()
}

impl Entry {
    fn start(loader: &Loader, object: Json<'_>, inputs: u64, seat: Option<Seat>) -> Self {
        let (sender, outcome) = watch::channel(None);
        let (name, seat) = (object.text_at(&["metadata", "name"]).to_owned(), seat.unwrap_or_default());
        let spec = object.get("spec").unwrap_or_default().to_typed().map_err(|error| format!("spec: {error}"));
        let task = tokio::spawn(loader.clone().run(name, spec, Arc::clone(&seat), sender));
        let generation = match object.at(&["metadata", "generation"]) {
            Some(Json::Int(generation)) => generation,
            _ => 0,
        };
        let uid = object.text_at(&["metadata", "uid"]).into();
        Entry { uid, generation, inputs, outcome, seat, _task: AbortOnDropHandle::new(task) }
    }
}

impl Outcome {
    fn answer(&self, name: &str, projection: &str) -> Answer {
        let cause = match self {
            Outcome::Loaded(views) => match views.by_projection.get(projection) {
                Some(answer) => return answer.clone(),
                None => format!("projection {projection:?} not found in global context entry {name:?}"),
            },
            Outcome::CallFailed(cause) => cause.clone(),
            Outcome::Unavailable(_) => format!("failed to fetch entry key={name}"),
        };
        Err(Failure::Other(cause))
    }

    fn problem(&self) -> Option<String> {
        match self {
            Outcome::Loaded(views) => {
                views.by_projection.values().filter_map(|view| Some(view.as_ref().err()?.to_string())).min()
            }
            Outcome::CallFailed(cause) | Outcome::Unavailable(cause) => Some(cause.clone()),
        }
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.entry, &other.entry) && self.status == other.status
    }
}
