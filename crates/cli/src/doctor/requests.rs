//! UpdateRequests that nothing finishes.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use ephor_json::{Document, Json};
use ephor_runtime::watch::Source;
use jiff::Timestamp;

use super::install::BACKGROUND;
use super::report::{Findings, Severity};
use super::survey::Survey;
use super::tree::{name, title};

pub(super) fn check(survey: &Survey, stuck_after: Duration, found: &mut Findings) -> Result<()> {
    let install = survey.install()?;
    let Some(engine) = &install.engine else { return Ok(()) };
    let source = Source::new("kyverno.io", "v2", "UpdateRequest", "updaterequests").within(&engine.namespace);
    let requests = survey.reader.list(&[source])?;
    let mut stuck = BTreeMap::<&str, Vec<(Timestamp, Json<'_>)>>::new();
    for request in requests.iter().map(Document::root) {
        let created: Timestamp = request.text_at(&["metadata", "creationTimestamp"]).parse().unwrap_or_default();
        if Duration::try_from(survey.now.duration_since(created)).unwrap_or_default() >= stuck_after {
            stuck.entry(request.text_at(&["spec", "policy"])).or_default().push((created, request));
        }
    }
    for (key, requests) in stuck {
        let Some(&(since, oldest)) = requests.iter().min_by_key(|(created, _)| *created) else { continue };
        let cause = requests.iter().map(|(_, it)| it.text_at(&["status", "message"])).find(|it| !it.is_empty());
        let problem = format!(
            "it has waited since {since}, the longest of {} for the policy {key}{}",
            requests.len(),
            cause.map(|cause| format!(": {cause}")).unwrap_or_default()
        );
        let mend = match install.controller(BACKGROUND) {
            _ if !survey.policies()?.any(|(_, policy)| policy.identity().key == key) => {
                format!(
                    "the policy is gone, so delete each: `kubectl delete updaterequest -n {} {}`",
                    engine.namespace,
                    name(oldest)
                )
            }
            Some(controller) => format!("remove the cause, which is in {}", controller.logs()),
            None => "set backgroundController.enabled to true in the chart".into(),
        };
        found.add((Severity::Error, "stuck-update-requests"), &title(oldest), problem, mend);
    }
    Ok(())
}
