//! What follows when a rule matches its trigger: the writes, the ledger's entry, and the result.

use std::collections::{HashMap, HashSet};

use ephor_json::{Arena, Document};
use ephor_policy::{MissingSource, Operation, Outcome, RuleResult, SkipReason};

use super::plan::Reason;
use super::prune::{Grounds, prune};
use super::write::Writer;
use super::{Run, interest, marks};
use crate::address::{Address, digest, uid};
use crate::agenda::Interest;
use crate::fault::{Fault, Outlook};
use crate::ledger::{Entry, Target};
use crate::occasion::{Finding, Occasion};
use crate::results::Teller;

/// What came of writing the objects that the rule gave.
struct Made {
    targets: Vec<Target>,
    changed: bool,
    /// The rule ran without error, so it wants no other object.
    is_whole: bool,
    /// The sources that do not exist, by [`Address::id`].
    missing: HashSet<u64>,
}

impl<'a> Run<'a> {
    pub(super) async fn apply(&mut self, occasion: &Occasion, mut finding: Finding<'a>) -> Result<(), Fault> {
        let (job, rule, nature) = (self.job, self.rule, &self.rule.upkeep.nature);
        let teller = Teller { term: job.term, rule };
        let Some(mut result) = finding.results.pop().filter(|it| it.outcome != Outcome::Skip(SkipReason::Conditions))
        else {
            return Ok(());
        };
        if let Outcome::Skip(_) = result.outcome {
            // An exception stops the rule. It takes nothing away.
            if job.cause.is_deliberate() {
                teller.report(occasion, None, result, None).await;
            }
            return Ok(());
        }
        let subject = Document::from(occasion.request(&Arena::new())?.subject());
        let (trigger, before) = (subject.root(), self.entry.clone().unwrap_or_default());
        let is_unrepeatable = (nature.volatile || nature.reads_old_object)
            && self.entry.is_some()
            && !job.cause.is_deliberate()
            && before.uid == uid(trigger)
            && [0, nature.digest].contains(&before.rule);
        let writer = Writer { job, rule, trigger, before: &before, is_unrepeatable };
        let mut faults = Vec::from_iter(finding.fault(&result));
        let is_whole = faults.is_empty();
        let (targets, changed) = self.write_all(&writer, &result, &mut faults).await;

        let names: Vec<String> = targets.iter().map(|target| target.address.for_reports()).collect();
        if rule.upkeep.synchronize && occasion.is_stored() {
            let made = Made { targets, changed, is_whole, missing: self.missing(&result.missing_sources).await };
            self.enter(&writer, occasion, finding, made, &mut faults).await;
        }
        let outcome = Fault::of_all(faults).map_err(|fault| teller.redacted(occasion, fault));
        result.properties.extend((!names.is_empty()).then(|| ("generated-resources", names.join("; "))));
        self.tell(occasion, result, outcome.as_ref().err(), changed).await;
        outcome
    }

    /// Makes the trigger's entry, and deals with the targets that the rule no longer gives.
    async fn enter(
        &mut self,
        writer: &Writer<'_>,
        occasion: &Occasion,
        finding: Finding<'_>,
        made: Made,
        faults: &mut Vec<Fault>,
    ) {
        let Writer { job, rule, trigger, before, is_unrepeatable } = *writer;
        let (Made { mut targets, changed, is_whole, missing }, nature) = (made, &rule.upkeep.nature);
        let wanted: HashSet<u64> = targets.iter().map(|target| target.address.id()).collect();
        let copied: HashSet<u64> = targets.iter().map(|target| target.address.all_in("").id()).collect();
        let is_copied = |list: &Interest| rule.key.is_classic() || copied.contains(&list.address.all_in("").id());
        self.interests.extend(finding.lists.into_iter().filter(is_copied));
        targets.extend(before.targets.iter().filter(|target| !wanted.contains(&target.address.id())).cloned());
        let aim = digest(&[&nature.aim]);
        let left_out = Reason::LeftOut { is_classic: rule.key.is_classic(), reaimed: ![0, aim].contains(&before.aim) };
        let is_replaced = !["", uid(trigger)].contains(&before.uid.as_str());
        let reason = |target: &Target| match is_whole {
            _ if wanted.contains(&target.address.id()) => None,
            true if is_replaced => Some(Reason::TriggerGone),
            true if is_unrepeatable && target.source.is_none() => None,
            true => Some(left_out),
            false => {
                let lacks_its_source = target.source.as_ref().is_some_and(|it| missing.contains(&it.id()));
                Some(Reason::Failed { lacks_its_source })
            }
        };
        let mut entry = Entry {
            trigger: Address::of(trigger),
            updated: occasion.operation() == Some(Operation::Update),
            requester: occasion.requester.clone().filter(|_| !rule.runs_unasked()),
            targets,
            ..before.clone()
        };
        let (namespace, trigger_uids) = (finding.namespace.as_deref(), [uid(trigger), &before.uid]);
        let grounds = Grounds { key: &rule.key, upkeep: Some(&rule.upkeep), namespace, trigger_uids };
        faults.extend(prune(job, &grounds, &mut entry, reason).await.err());
        // Until a run succeeds, objects of the earlier trigger and the earlier rule may be left.
        if faults.is_empty() || before.uid.is_empty() || changed {
            entry.uid = uid(trigger).into();
        }
        if faults.is_empty() {
            (entry.rule, entry.aim) = (nature.digest, aim);
        }
        self.entry = Some(entry);
    }

    /// The targets that the rule wants, and whether any was written.
    async fn write_all(
        &mut self,
        writer: &Writer<'_>,
        result: &RuleResult<'_>,
        faults: &mut Vec<Fault>,
    ) -> (Vec<Target>, bool) {
        let earlier: HashMap<u64, &Target> = writer.before.targets.iter().map(|it| (it.address.id(), it)).collect();
        let (mut targets, mut changed, mut done) = (Vec::new(), false, HashSet::new());
        for desired in &result.objects {
            let (address, source) = (Address::of(desired.root()), marks::source_of(desired));
            let earlier_target = earlier.get(&address.id());
            // With a random name, every check would make one more object.
            let is_extra =
                writer.is_unrepeatable && earlier_target.is_none() && !earlier.is_empty() && source.is_none();
            if is_extra || !done.insert(address.id()) {
                continue;
            }
            let mut seal = earlier_target.and_then(|target| target.seal);
            writer.label_source(desired).await;
            match writer.write(desired, seal).await {
                Err(fault) => faults.push(fault),
                Ok(written) => {
                    if written.version == 0 && !written.yielded {
                        self.interests.push(interest(Address::new(["v1", "Namespace", "", &address.namespace])));
                    }
                    self.seen.insert(address.id(), written.version);
                    (seal, changed) = (written.seal, changed || written.changed);
                }
            }
            targets.push(Target { address, source, made: true, seal });
        }
        (targets, changed)
    }

    /// The sources that do not exist, which the job now waits for.
    async fn missing(&mut self, sources: &[MissingSource]) -> HashSet<u64> {
        let mut missing = HashSet::new();
        for MissingSource { collection, name } in sources {
            let found = self.job.term.cluster.discovery.by_plural(&collection.api_version, &collection.resource).await;
            if let Ok(Some(resource)) = found {
                let address = Address::new([&collection.api_version, &resource.kind, &collection.namespace, name]);
                missing.insert(address.id());
                self.interests.push(interest(address));
            }
        }
        missing
    }

    /// A result that has been told is not told again.
    async fn tell(&mut self, occasion: &Occasion, result: RuleResult<'_>, fault: Option<&Fault>, changed: bool) {
        if fault.is_some_and(|fault| fault.outlook == Outlook::Passing) {
            return;
        }
        let is_news = match &mut self.entry {
            Some(entry) => {
                let properties = result.properties.iter().map(|(_, value)| value.as_str());
                let parts =
                    [entry.uid.as_str(), fault.map_or("", |fault| &fault.message)].into_iter().chain(properties);
                let told = digest(&parts.collect::<Vec<_>>());
                std::mem::replace(&mut entry.told, told) != told
            }
            None => changed || fault.is_some() || self.job.cause.is_deliberate(),
        };
        if is_news {
            let teller = Teller { term: self.job.term, rule: self.rule };
            fault.iter().for_each(|fault| teller.failed(Some(self.job.trigger), fault));
            teller.report(occasion, None, result, fault).await;
        }
    }
}
