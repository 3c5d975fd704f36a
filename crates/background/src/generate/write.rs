//! Creates or updates one object that a rule wants.

use ephor_json::{Document, Json};
use ephor_policy::Desired;
use ephor_runtime::background::CLONE_SOURCE;

use super::plan::{Existing, Step};
use super::{content, marks};
use crate::address::{Address, is_terminating, uid, version};
use crate::fault::{Fault, Outlook};
use crate::job::{Job, JobId};
use crate::ledger::{Entry, Seal};
use crate::results::Teller;
use crate::rules::Rule;

pub(super) struct Writer<'a> {
    pub(super) job: Job<'a>,
    pub(super) rule: &'a Rule,
    pub(super) trigger: Json<'a>,
    /// What earlier runs have left.
    pub(super) before: &'a Entry,
    pub(super) is_unrepeatable: bool,
}

#[derive(Default)]
pub(super) struct Written {
    pub(super) seal: Option<Seal>,
    /// The object's version after this; 0 if there is no object.
    pub(super) version: u64,
    pub(super) changed: bool,
    /// The object there is someone else's.
    pub(super) yielded: bool,
}

impl Writer<'_> {
    pub(super) async fn write(&self, desired: &Desired, before: Option<Seal>) -> Result<Written, Fault> {
        let (term, rule) = (self.job.term, self.rule);
        let wanted = marks::marked(desired, &rule.key, self.trigger);
        let (wanted, address, by_apply) = (wanted.root(), Address::of(wanted.root()), rule.upkeep.server_side_apply);
        let found = match term.cluster.get(&address).await? {
            None => None,
            Some(live) => {
                let is_unrepeatable = self.is_unrepeatable && desired.source.is_none();
                Some((self.existing(wanted, live.root(), before, is_unrepeatable).step(), live))
            }
        };
        let outcome = |live: &Document, seal, changed| Written {
            seal,
            version: version(live.root()).unwrap_or_default(),
            changed,
            yielded: false,
        };
        let sealed = |live: &Document| Some(content::seal(wanted, live.root()));
        let stored = match &found {
            Some((Step::Yield, live)) => return Ok(Written { yielded: true, ..outcome(live, None, false) }),
            Some((Step::Keep, live)) => return Ok(outcome(live, sealed(live), false)),
            Some((_, live)) if is_terminating(live.root()) => {
                return Err(Fault::new(Outlook::Doubtful, format!("{address} is being deleted")));
            }
            Some((step, live)) => match content::update(wanted, live.root(), by_apply) {
                None => return Ok(outcome(live, sealed(live), false)),
                Some(_) if *step == Step::Mend && !term.agenda.may_mend(self.job.id) => {
                    return Ok(outcome(live, before, false));
                }
                Some(update) if by_apply => term.cluster.apply(&address, update.root()).await?,
                Some(update) => term.cluster.update(&address, "", update.root()).await?,
            },
            None if before.is_some() && !term.agenda.may_mend(self.job.id) => {
                return Ok(Written { seal: before, ..Written::default() });
            }
            None => {
                self.announce_type(&address).await;
                let Some(created) = term.cluster.create(wanted, by_apply).await? else { return Ok(Written::default()) };
                created
            }
        };
        let changed = found.as_ref().is_none_or(|(_, live)| version(live.root()) != version(stored.root()));
        if changed {
            Teller { term, rule }.wrote(address.reference(uid(stored.root())), found.is_none());
            term.agenda.notice(&address, Some(stored.root()));
        }
        Ok(outcome(&stored, sealed(&stored), changed))
    }

    /// Only a rule that synchronizes has any use for the label. Without the right to set it, a watch has to do.
    pub(super) async fn label_source(&self, desired: &Desired) {
        let is_wanted = self.rule.key.is_classic() && self.rule.upkeep.synchronize;
        let lacks_label = |object: Json<'_>| marks::map(object, "labels").get(CLONE_SOURCE).is_none();
        let Some(source) = marks::source_of(desired).filter(|_| is_wanted && lacks_label(desired.root())) else {
            return;
        };
        let term = self.job.term;
        if term.labelled_sources.lock().replace(source.id()).is_some() {
            return;
        }
        let labelling = async {
            let Some(live) = term.cluster.get(&source).await?.filter(|live| lacks_label(live.root())) else {
                return Ok(());
            };
            term.cluster.update(&source, "", marks::as_source(live.root()).root()).await.map(drop)
        };
        match labelling.await {
            // Not tried again before the next pass.
            Err(fault) if fault.outlook != Outlook::Passing => {
                tracing::warn!(error = fault.message, "failed to label a source")
            }
            _ => {
                term.labelled_sources.lock().remove(&source.id());
            }
        }
    }

    fn existing(&self, wanted: Json<'_>, live: Json<'_>, before: Option<Seal>, is_unrepeatable: bool) -> Existing {
        let (term, key) = (self.job.term, &self.rule.key);
        let is_labelled = marks::belongs_to(live, key, self.job.trigger, &[uid(self.trigger), &self.before.uid]);
        let keeps_it = |other: JobId| {
            let (record, entry) = (term.ledger.record(other.rule)?, term.ledger.entry(other)?);
            (other != self.job.id && marks::belongs_to(live, &record.key, &entry.trigger, &[&entry.uid])).then_some(())
        };
        let rivals = if is_labelled { Vec::new() } else { term.agenda.interested(&Address::of(live)) };
        Existing {
            is_classic: key.is_classic(),
            synchronize: self.rule.upkeep.synchronize,
            is_deliberate: self.job.cause.is_deliberate(),
            is_unrepeatable,
            is_labelled,
            has_rival: rivals.into_iter().any(|other| keeps_it(other).is_some()),
            before,
            now: Some(content::seal(wanted, live)),
        }
    }

    /// After a crash, an object can be found by its labels only if its type is known.
    async fn announce_type(&self, address: &Address) {
        let ledger = &self.job.term.ledger;
        if self.rule.upkeep.synchronize && ledger.amend(self.rule, |record| record.types.insert(address.all_in(""))) {
            ledger.pages.stored().await;
        }
    }
}
