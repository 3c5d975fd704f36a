//! Runs a mutate-existing rule for one trigger, and writes the targets that it changes.

use std::collections::HashSet;

use ephor_policy::{Focus, Outcome, RuleResult, SkipReason};

use crate::address::{Address, uid, version};
use crate::fault::{Fault, Outlook};
use crate::job::Job;
use crate::results::Teller;
use crate::rules::Rule;

/// Targets are often busy just when their trigger changes.
const MOST_ROUNDS: usize = 8;

pub(crate) async fn run(job: Job<'_>, rule: &Rule) -> Result<(), Fault> {
    let (term, teller) = (job.term, Teller { term: job.term, rule });
    let itself = job.is_its_own_target(rule);
    // A patch need not be idempotent, so a later round leaves out the targets that are done.
    let (mut done, mut faults) = (HashSet::new(), Vec::new());
    for round in 1..=MOST_ROUNDS {
        let Some(occasion) = job.occasion(rule).await? else { break };
        let mut finding = occasion.evaluate(term, rule, Focus { itself, ..Focus::default() }).await?;
        let (mut conflicted, mut told, earlier) = (false, None, done.clone());
        for mut result in std::mem::take(&mut finding.results) {
            let target = result
                .target
                .take()
                .map(|it| (Address::new([&it.api_version, &it.kind, &it.namespace, &it.name]), it.subresource));
            if earlier.contains(&target.as_ref().map(|(address, _)| address.id())) {
                continue;
            }
            let written = match (&target, result.objects.pop(), finding.fault(&result)) {
                (_, _, Some(fault)) => Err(fault),
                (Some((address, subresource)), Some(changed), None) => {
                    let stored = term.cluster.update(address, subresource, changed.root()).await;
                    stored.map(|stored| Some(stored).filter(|stored| version(stored.root()) != version(changed.root())))
                }
                _ => Ok(None),
            };
            let address = target.map(|(address, _)| address);
            if written.as_ref().is_err_and(|fault| fault.code == 409 && round < MOST_ROUNDS) {
                conflicted = true;
                continue;
            }
            done.insert(address.as_ref().map(Address::id));
            let (subject, fault) = match written {
                Err(fault) if fault.code == 404 => continue,
                Err(fault) => (None, Some(teller.redacted(&occasion, fault))),
                Ok(stored) => {
                    let stored = stored.zip(address.as_ref());
                    stored.iter().for_each(|(stored, address)| term.agenda.notice(address, Some(stored.root())));
                    (stored.map(|(stored, address)| address.reference(uid(stored.root()))), None)
                }
            };
            subject.iter().for_each(|subject| teller.wrote(subject.clone(), false));
            faults.extend(fault.clone());
            if fault.as_ref().is_some_and(|fault| fault.outlook == Outlook::Passing) {
                continue;
            }
            fault.iter().for_each(|fault| teller.failed(address.as_ref().or(Some(job.trigger)), fault));
            let is_exempt = result.outcome == Outcome::Skip(SkipReason::Exception) && job.cause.is_deliberate();
            if !rule.key.is_classic() {
                let failed = address.filter(|_| fault.is_some() || is_exempt).map(|address| address.reference(""));
                if let Some(subject) = subject.or(failed) {
                    teller.report(&occasion, Some(subject), result, fault.as_ref()).await;
                }
            } else if (subject.is_some() || fault.is_some() || is_exempt) && !matches!(told, Some((_, Some(_)))) {
                result.properties.extend(address.map(|address| ("patched-target", address.for_reports())));
                told = Some::<(RuleResult<'_>, _)>((result, fault));
            }
        }
        // The trigger's report has one result for the rule: the first error, or else the last change.
        if let Some((result, fault)) = told {
            teller.report(&occasion, None, result, fault.as_ref()).await;
        }
        if !conflicted {
            break;
        }
    }
    Fault::of_all(faults)
}
