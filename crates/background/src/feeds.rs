//! Watches the types of triggers, sources and generated objects. Only metadata is read, and no object is kept.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ephor_json::Json;
use ephor_policy::rerun_token;
use ephor_runtime::discovery::Resource;
use ephor_runtime::watch::Change;
use futures::StreamExt;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep};

use crate::address::{Address, digest, uid};
use crate::controller::Term;
use crate::generate::marks;
use crate::job::Cause;
use crate::pass;

/// A watch that is refused fails within this time of its list.
const PROBATION: Duration = Duration::from_secs(1);
/// Admission needs a moment to learn that it has to stand in for a watch.
const HANDOVER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Feeds {
    /// The types of each rule's triggers.
    triggers: Mutex<HashMap<u64, BTreeSet<Address>>>,
    /// The types whose watch works, and since when.
    live: Mutex<BTreeMap<Address, Instant>>,
    changed: tokio::sync::Notify,
}

impl Feeds {
    pub(crate) fn watch_triggers(&self, rule: u64, types: BTreeSet<Address>) {
        let mut triggers = self.triggers.lock();
        triggers.insert(rule, types);
        triggers.retain(|_, types| !types.is_empty());
        self.changed.notify_one();
    }

    /// The types whose changes admission need not pass on.
    pub(crate) fn watched(&self) -> BTreeSet<String> {
        let live = self.live.lock();
        let proven = live.iter().filter(|(_, since)| since.elapsed() > PROBATION).map(|(address, _)| address);
        proven.map(|it| ephor_runtime::background::type_name(it.group_and_version().0, &it.kind)).collect()
    }
}

pub(crate) async fn run(term: Arc<Term>) -> Infallible {
    let (mut tasks, mut running) = (JoinSet::new(), BTreeMap::<Address, AbortHandle>::new());
    loop {
        let mut wanted = term.agenda.types();
        wanted.extend(term.feeds.triggers.lock().values().flatten().cloned());
        for (object_type, task) in running.extract_if(.., |object_type, _| !wanted.contains(object_type)) {
            task.abort();
            Tokens::of(&term, &object_type).retain(|_| false);
        }
        term.feeds.live.lock().retain(|object_type, _| wanted.contains(object_type));
        for object_type in wanted {
            running.entry(object_type.clone()).or_insert_with(|| tasks.spawn(follow(Arc::clone(&term), object_type)));
        }
        tokio::select! {
            () = term.agenda.retyped.notified() => {}
            () = term.feeds.changed.notified() => {}
            Some(_) = tasks.join_next() => {}
        }
    }
}

async fn follow(term: Arc<Term>, object_type: Address) {
    let resource = loop {
        match term.cluster.resource(&object_type).await {
            Ok(resource) => break resource,
            Err(_) => sleep(HANDOVER).await,
        }
    };
    let mut changes = resource.source().metadata_only().watch(term.process.client());
    let (tokens, mut reruns) = (Tokens::of(&term, &object_type), JoinSet::new());
    // While a list runs: the objects in it that have the annotation.
    let mut listed = None::<HashSet<String>>;
    let revive = || {
        term.feeds.live.lock().entry(object_type.clone()).or_insert_with(Instant::now);
    };
    while let Some(change) = changes.next().await {
        while reruns.try_join_next().is_some() {}
        match &change {
            Change::Listing => listed = Some(HashSet::new()),
            Change::Applied(object) | Change::Deleted(object) => {
                let (object, address) = (object.root(), Address::of(object.root()));
                let token = if matches!(change, Change::Applied(_)) { rerun_token(object) } else { "" };
                if let Some(listed) = &mut listed {
                    listed.extend((!token.is_empty()).then(|| uid(object).to_owned()));
                } else {
                    revive();
                    term.agenda.notice(&address, Some(object));
                }
                if let Some(receipt) = tokens.take_note(object, token) {
                    reruns.spawn(rerun(Arc::clone(&term), resource.clone(), address, receipt));
                }
            }
            Change::Listed => {
                let listed = listed.take().unwrap_or_default();
                tokens.retain(|uid| uid.is_empty() || listed.contains(uid));
                tokens.open();
                revive();
                term.agenda.doubt(&object_type, Duration::ZERO);
            }
            Change::Failed { code: 403..=405, .. } => {
                let since = term.feeds.live.lock().remove(&object_type);
                if since.is_some() {
                    term.agenda.doubt(&object_type, HANDOVER);
                }
            }
            Change::Failed { .. } => {}
        }
    }
}

/// Runs every rule that applies to an object, as a pass would.
pub(crate) async fn run_rules_for(term: &Term, resource: &Resource, trigger: &Address) {
    let rules = term.rules.borrow().clone();
    let rules = rules.values().filter(|rule| rule.runs_unasked() && rule.may_be_triggered_by(resource));
    let runs: Vec<_> = rules.map(|rule| pass::run_all(term, rule.id, vec![(trigger, Cause::Asked)])).collect();
    join_all(runs).await;
}

async fn rerun(term: Arc<Term>, resource: Resource, trigger: Address, (key, value): (String, String)) {
    run_rules_for(&term, &resource, &trigger).await;
    if term.ledger.pages.get(&key).is_some_and(|noted| noted.strip_prefix(OWED) == Some(&value)) {
        term.ledger.pages.set(&key, Some(&value));
    }
}

/// Marks a value whose rules have not finished.
const OWED: &str = "owed-";

/// The values of `kyverno.io/reconcile` on the objects of one type, as far as they have been acted on.
struct Tokens<'a> {
    term: &'a Term,
    /// A line with just this key says that the type has been listed before.
    prefix: String,
    /// The objects that this process has run the rules for.
    started: Mutex<HashSet<String>>,
}

impl<'a> Tokens<'a> {
    fn of(term: &'a Term, object_type: &Address) -> Self {
        Tokens { term, prefix: format!("token.{:x}.", object_type.id()), started: Mutex::default() }
    }

    /// If the value is new, the line to store once the rules have run.
    fn take_note(&self, object: Json<'_>, token: &str) -> Option<(String, String)> {
        let (pages, key) = (&self.term.ledger.pages, format!("{}{}", self.prefix, uid(object)));
        if uid(object).is_empty() {
            return None;
        } else if token.is_empty() {
            self.started.lock().remove(&key);
            pages.set(&key, None);
            return None;
        }
        let (value, noted) = (format!("{:x}", digest(&[token])), pages.get(&key));
        let owed = format!("{OWED}{value}");
        let is_new = match noted.as_deref() {
            Some(noted) if noted == owed => return self.started.lock().insert(key.clone()).then_some((key, value)),
            Some(noted) => noted != value,
            // It was there before any rule cared, or came along with a copy.
            None => pages.get(&self.prefix).is_some() && !marks::is_generated(object),
        };
        pages.set(&key, Some(if is_new { &owed } else { &value }));
        is_new.then(|| self.started.lock().insert(key.clone())).map(|_| (key, value))
    }

    fn open(&self) {
        self.term.ledger.pages.set(&self.prefix, Some("listed"));
    }

    fn retain(&self, keeps: impl Fn(&str) -> bool) {
        let gone = self.term.ledger.pages.under(&self.prefix, |uid, _| (!keeps(uid)).then(|| uid.to_owned()));
        gone.into_iter().for_each(|uid| self.term.ledger.pages.set(&format!("{}{uid}", self.prefix), None));
    }
}
