//! What the controller knows and the cluster's objects cannot tell: which triggers a synchronized rule has served, what
//! it made for them, and what a rule that is now gone had asked for.
//!
//! The ledger says where to look. It is never the proof on which something is deleted.

use std::collections::{BTreeSet, HashMap};

use ephor_json::Document;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::job::JobId;
use crate::pages::{LONGEST_VALUE, Pages};
use crate::rules::{Rule, RuleKey};

pub(crate) struct Ledger {
    pub(crate) pages: Pages,
    /// How many targets each rule has. The lock also makes changes to a record one step.
    counts: Mutex<HashMap<u64, usize>>,
}

/// A rule, as it last was.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Record {
    pub(crate) key: RuleKey,
    pub(crate) synchronize: bool,
    pub(crate) orphan: bool,
    pub(crate) keeps_copies: bool,
    pub(crate) on_delete: bool,
    /// The value of `kyverno.io/reconcile` that has been acted on.
    pub(crate) token: String,
    /// A type is stored here before its first object is created, so that all of them can be found by their labels.
    pub(crate) types: BTreeSet<Address>,
}

/// A trigger of a synchronized rule.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub(crate) trigger: Address,
    pub(crate) uid: String,
    /// The request that last ran the rule was an UPDATE.
    pub(crate) updated: bool,
    /// Who made that request, if the rule depends on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) requester: Option<Document>,
    /// The UID of the trigger, once a requester whom the rule matches has deleted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dismissed: Option<String>,
    /// Digests of the rule, of the names in it, and of the result, when it last ran; 0 if it has not run here.
    pub(crate) rule: u64,
    pub(crate) aim: u64,
    pub(crate) told: u64,
    pub(crate) targets: Vec<Target>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Target {
    pub(crate) address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<Address>,
    /// The rule is known to have wanted it. Otherwise it only has the rule's labels, which anyone can copy.
    pub(crate) made: bool,
    /// The object as the controller left it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) seal: Option<Seal>,
}

/// Digests of an object's UID, of what the rule wanted, and of what the API server made of that. The last two are
/// salted with the UID, so that they tell a reader of the ledger nothing about a Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Seal {
    pub(crate) uid: u64,
    pub(crate) wanted: u64,
    pub(crate) stored: u64,
}

impl Ledger {
    pub(crate) fn new(pages: Pages) -> Self {
        let mut counts = HashMap::new();
        let sizes = pages.under("entry.", |key, text| {
            Some((u64::from_str_radix(key.split_once('.')?.0, 16).ok()?, read::<Entry>(text)?.targets.len()))
        });
        sizes.into_iter().for_each(|(rule, size)| *counts.entry(rule).or_default() += size);
        Ledger { pages, counts: Mutex::new(counts) }
    }

    pub(crate) fn record(&self, rule: u64) -> Option<Record> {
        read(&self.pages.get(&record_key(rule))?)
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        self.pages.under("rule.", |_, text| read(text))
    }

    /// Changes a rule's record, which is made first if there is none.
    pub(crate) fn amend<T>(&self, rule: &Rule, change: impl FnOnce(&mut Record) -> T) -> T {
        let _step = self.counts.lock();
        let mut record = self.record(rule.id).unwrap_or_else(|| Record::of(rule));
        let outcome = change(&mut record);
        self.pages.set(&record_key(rule.id), serde_json::to_string(&record).ok().as_deref());
        outcome
    }

    /// Drops the record of a rule that has no entries left.
    pub(crate) fn close(&self, rule: u64) -> bool {
        let mut counts = self.counts.lock();
        let is_empty = self.jobs(rule).is_empty();
        if is_empty {
            counts.remove(&rule);
            self.pages.set(&record_key(rule), None);
        }
        is_empty
    }

    pub(crate) fn jobs(&self, rule: u64) -> Vec<JobId> {
        let job = |key: &str, _: &str| Some(JobId { rule, trigger: u64::from_str_radix(key, 16).ok()? });
        self.pages.under(&format!("entry.{rule:x}."), job)
    }

    pub(crate) fn entry(&self, job: JobId) -> Option<Entry> {
        read(&self.pages.get(&entry_key(job))?)
    }

    pub(crate) fn set_entry(&self, job: JobId, entry: Option<&Entry>) {
        let mut text = entry.and_then(|entry| serde_json::to_string(entry).ok());
        // Thousands of targets fit no page. Each pass finds them again by their labels.
        if text.as_ref().is_some_and(|text| text.len() > LONGEST_VALUE) {
            text = entry.and_then(|it| serde_json::to_string(&Entry { targets: Vec::new(), ..it.clone() }).ok());
        }
        let (mut counts, size) = (self.counts.lock(), |entry: Option<Entry>| entry.map_or(0, |it| it.targets.len()));
        let count = counts.entry(job.rule).or_default();
        *count = count.saturating_sub(size(self.entry(job))) + size(text.as_deref().and_then(read));
        self.pages.set(&entry_key(job), text.as_deref());
    }

    /// How many objects all the rules of this rule's policy keep.
    pub(crate) fn targets_of_policy(&self, key: &RuleKey) -> usize {
        let counts = self.counts.lock();
        let is_sibling = |rule: u64| self.record(rule).is_some_and(|record| record.key.policy == key.policy);
        counts.iter().filter(|(rule, count)| **count > 0 && is_sibling(**rule)).map(|(_, count)| count).sum()
    }
}

impl Record {
    pub(crate) fn of(rule: &Rule) -> Self {
        let upkeep = &rule.upkeep;
        Record {
            key: rule.key.clone(),
            synchronize: upkeep.synchronize,
            orphan: upkeep.orphan,
            keeps_copies: upkeep.nature.keeps_copies,
            on_delete: upkeep.nature.on_delete,
            token: rule.policy().rerun_token().into(),
            types: BTreeSet::new(),
        }
    }
}

fn record_key(rule: u64) -> String {
    format!("rule.{rule:x}")
}

fn entry_key(job: JobId) -> String {
    format!("entry.{:x}.{:x}", job.rule, job.trigger)
}

fn read<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).inspect_err(|error| tracing::warn!(%error, "a line of the ledger is unreadable")).ok()
}
