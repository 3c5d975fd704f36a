//! Stored policies that are not in force.

use anyhow::Result;
use ephor_policy::annotations::PAUSED;
use ephor_policy::{Mode, Problem};

use super::report::{Findings, Severity};
use super::survey::Survey;
use super::tree::{items, title};

pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    // To Kyverno these problems and annotations mean nothing; the check of switching has them.
    let is_ours = !survey.install()?.is_kyverno();
    for (object, policy) in survey.policies()? {
        if is_ours && refuse("policy-invalid", "admission would refuse it", &title(object), policy.problems(), found) {
            continue;
        } else if is_ours && policy.mode() == Mode::Paused {
            let mend = format!("remove the annotation {PAUSED} to resume it");
            found.add((Severity::Note, "policy-paused"), &title(object), "it is paused, and matches nothing", mend);
            continue;
        }
        let status = object.get("status").unwrap_or_default();
        let conditions = items(status.get("conditionStatus").unwrap_or(status), &["conditions"]);
        // The check of rights says more about this one.
        let unmet = conditions
            .filter(|it| it.text_at(&["status"]) == "False" && it.text_at(&["type"]) != "RBACPermissionsGranted");
        for condition in unmet {
            let problem = format!("{} is false: {}", condition.text_at(&["type"]), condition.text_at(&["message"]));
            let mend = "do what the message says; the policy's events and the controller's log tell more";
            found.add((Severity::Warning, "policy-not-ready"), &title(object), problem, mend);
        }
    }
    Ok(())
}

/// Adds a finding if Ephor refuses an object for any of these problems, and says whether it does.
pub(super) fn refuse(id: &'static str, effect: &str, title: &str, problems: &[Problem], found: &mut Findings) -> bool {
    let refusals: Vec<&Problem> = problems.iter().filter(|problem| problem.is_refused()).collect();
    if !refusals.is_empty() {
        let problem = format!("{effect}: {}", Problem::join(refusals.iter().copied()));
        found.add((Severity::Error, id), title, problem, "correct that field; `ephor apply` checks the file");
    }
    !refusals.is_empty()
}
