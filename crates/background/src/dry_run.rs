//! Runs a rule of a dry-run policy for one trigger, and reports what it would write.

use ephor_policy::{Focus, Outcome, RuleResult, SkipReason};

use crate::address::Address;
use crate::fault::Fault;
use crate::job::Job;
use crate::results::Teller;
use crate::rules::Rule;

pub(crate) async fn run(job: Job<'_>, rule: &Rule) -> Result<(), Fault> {
    let teller = Teller { term: job.term, rule };
    let Some(occasion) = job.occasion(rule).await? else { return Ok(()) };
    let finding = occasion.evaluate(job.term, rule, Focus { itself: job.is_its_own_target(rule), ..Focus::default() });
    // The trigger's report has one result for the rule: the first error, or else all that it would do.
    let mut summary = None::<RuleResult<'_>>;
    for mut result in finding.await?.results {
        if matches!(result.outcome, Outcome::Pass | Outcome::Skip(SkipReason::Conditions)) {
            continue;
        }
        teller.would(&occasion, job.trigger, &result);
        match (result.target.take().filter(|_| !rule.key.is_classic()), &mut summary) {
            (Some(it), _) => {
                let target = Address::new([&it.api_version, &it.kind, &it.namespace, &it.name]).reference("");
                teller.report(&occasion, Some(target), result, None).await;
            }
            (None, Some(first)) if first.outcome == result.outcome => {
                first.message.to_mut().extend(["; ", &result.message]);
            }
            (None, Some(first)) if first.outcome == Outcome::Error => {}
            (None, _) => summary = Some(result),
        }
    }
    if let Some(result) = summary {
        teller.report(&occasion, None, result, None).await;
    }
    Ok(())
}
