//! Brings one report up to date: evaluate, compare, and write if it differs.

use std::borrow::Cow;

use ephor_api::report::{PolicyReport, PolicyResult};
use ephor_json::{Arena, Json};
use ephor_runtime::Causes;
use ephor_runtime::client::is_namespace_leaving;
use ephor_runtime::policies::digest;

use super::Worker;
use super::ledger::{Scanned, Stored};
use crate::plan::{ObjectType, Plan};
use crate::results::{Digest, find_same, merge};
use crate::scan::Scan;
use crate::store::{Store, is_intact};
use crate::work::Subject;

/// After this many tries a failing lookup waits for the next change or the periodic scan.
const LOOKUP_RETRIES: u8 = 4;

#[derive(Clone, Copy)]
pub(super) enum Known<'a> {
    Object(Json<'a>),
    Nothing,
}

/// What a report is to be made of.
struct Update<'a> {
    scanned: &'a [PolicyResult],
    scanned_digest: Digest,
    admitted: &'a [PolicyResult],
    object: Presence,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Alive,
    /// The garbage collector may have removed its report already, and would remove a new one again.
    Terminating,
    Gone,
}

enum Lookups {
    Answered,
    /// Perhaps only for now.
    Failed,
}

impl Worker {
    /// Whether the report is now right. If not, it is tried again later.
    pub(super) async fn reconcile(&mut self, subject: &Subject, known: Known<'_>, admitted: &[PolicyResult]) -> bool {
        let plan = self.plan();
        self.ledger.entry(subject);
        self.ledger.cancel_look(&subject.uid);
        let outcome = match plan.type_of(subject) {
            Some(object_type) => self.scan_and_store(&plan, object_type, subject, known, admitted).await,
            None => Ok(Lookups::Answered),
        };
        let entry = self.ledger.entry(subject);
        match &outcome {
            Ok(Lookups::Answered) => entry.failures = 0,
            Ok(Lookups::Failed) if entry.failures >= LOOKUP_RETRIES => {}
            Ok(Lookups::Failed) => self.ledger.retry(&subject.uid),
            Err(error) => {
                if !matches!(error, kube::Error::Api(status) if status.code == 409) {
                    let Subject { kind, namespace, name, .. } = subject;
                    tracing::warn!(%kind, %namespace, %name, error = %Causes(error), "failed to update a report; trying again");
                }
                self.ledger.retry(&subject.uid);
            }
        }
        self.ledger.tidy(&subject.uid);
        outcome.is_ok()
    }

    async fn scan_and_store(
        &mut self,
        plan: &Plan,
        object_type: &ObjectType,
        subject: &Subject,
        known: Known<'_>,
        admitted: &[PolicyResult],
    ) -> kube::Result<Lookups> {
        let controller = std::sync::Arc::clone(&self.controller);
        let Some(version) = object_type.scanned.first() else {
            let update = Update { scanned: &[], scanned_digest: Digest::EMPTY, admitted, object: Presence::Alive };
            return self.store(plan, object_type, subject, update).await.map(|_| Lookups::Answered);
        };
        let fetched = match known {
            Known::Object(_) => None,
            Known::Nothing => {
                version.source().within(&subject.namespace).get(controller.process.client(), &subject.name).await?
            }
        };
        let object =
            if let Known::Object(object) = known { Some(object) } else { fetched.as_ref().map(|found| found.root()) };
        let Some(object) = object.filter(|object| object.text_at(&["metadata", "uid"]) == &*subject.uid) else {
            self.ledger.entry(subject).scanned = None;
            let update = Update { scanned: &[], scanned_digest: Digest::EMPTY, admitted: &[], object: Presence::Gone };
            return self.store(plan, object_type, subject, update).await.map(|_| Lookups::Answered);
        };

        let scan = Scan::of(&controller, plan, object_type, object).await?;
        let results = Digest::of(&scan.results);
        let scanned = Scanned {
            results,
            dependencies: scan.dependencies.as_slice().into(),
            costly_content: scan.went_outside.then(|| content_digest(object)),
            unlisted: false,
        };
        let differs = self.ledger.record(subject, scanned) != results;
        let terminating = object.at(&["metadata", "deletionTimestamp"]).is_some();
        // Admission leaves to scans what they can find, so a scan also stands in for its reports.
        let (flags, has_report) = (&controller.flags, self.ledger.entry(subject).stored.is_some());
        let stands_in = || flags.admission_reports && (has_report || plan.has_admitted(object_type, object));
        let stores_scans = flags.aggregate_reports && ((flags.background_scan && flags.policy_reports) || stands_in());
        let update = Update {
            scanned: if stores_scans { &scan.results } else { &[] },
            scanned_digest: if stores_scans { results } else { Digest::EMPTY },
            admitted,
            object: if terminating { Presence::Terminating } else { Presence::Alive },
        };
        let news = self.store(plan, object_type, subject, update).await?;
        if !news.is_empty() || (differs && !stores_scans) {
            scan.tell(&controller, &version.plural, object, |policy| !stores_scans || news.contains(&policy));
        }
        Ok(if scan.incomplete { Lookups::Failed } else { Lookups::Answered })
    }

    /// Gives the policies whose results were new to the report.
    async fn store<'a>(
        &mut self,
        plan: &Plan,
        object_type: &ObjectType,
        subject: &Subject,
        update: Update<'a>,
    ) -> kube::Result<Vec<&'a str>> {
        let (entry, scanned) = (self.ledger.entry(subject), update.scanned_digest);
        let settled = match update.object {
            Presence::Gone => entry.stored.is_none(),
            _ => update.admitted.is_empty() && entry.is_current(scanned, plan.epoch),
        };
        if settled || !self.controller.flags.aggregate_reports {
            return Ok(Vec::new());
        }
        let store =
            Store { client: self.controller.process.client(), api: self.controller.flags.report_api(), subject };
        // A first attempt at a new report needs no read. If one exists after all, the create fails and the next reads it.
        let stored = if entry.stored.is_some() || entry.failures > 0 { store.read().await? } else { None };
        let old = stored.as_ref().map_or(&[][..], |stored| &stored.results);
        let keeps = |result: &PolicyResult| update.object != Presence::Gone && plan.keeps(result, object_type);
        let is_scanned_only = old.is_empty() && update.admitted.is_empty();
        let results: Cow<'_, [PolicyResult]> = match is_scanned_only {
            true => update.scanned.into(),
            false => merge(old, update.scanned, update.admitted, keeps).into(),
        };
        let kept_in = (!is_scanned_only && results.iter().any(keeps)).then_some(plan.epoch);

        let version = match &stored {
            Some(stored) if results.is_empty() => store.delete(stored).await.map(|()| None)?,
            Some(stored) if is_intact(stored) && Digest::of(old) == Digest::of(&*results) => {
                stored.metadata.resource_version.clone()
            }
            None if results.is_empty() || update.object != Presence::Alive => None,
            _ => match store.write(&results, stored.as_ref()).await {
                Err(kube::Error::Api(status)) if is_namespace_leaving(&status) => None,
                written => Some(written?),
            },
        };
        let version = version.map(|version| version.parse().unwrap_or(0));
        entry.stored = version.map(|version| Stored { results: scanned, kept_in, version, unlisted: false });
        let news = update.scanned.iter().filter(|result| version.is_some() && find_same(old, result).is_none());
        Ok(news.map(|result| result.policy.as_str()).collect())
    }
}

/// What the ledger keeps of a report that a watch has brought.
pub(super) fn describe(report: &PolicyReport, plan: &Plan, subject: &Subject) -> Stored {
    let keeps =
        |result: &&PolicyResult| plan.type_of(subject).is_some_and(|object_type| plan.keeps(result, object_type));
    let (kept, scanned): (Vec<_>, Vec<_>) = report.results.iter().partition(keeps);
    Stored {
        results: if is_intact(report) { Digest::of(scanned) } else { Digest::DAMAGED },
        kept_in: (!kept.is_empty()).then_some(plan.epoch),
        version: report.metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0),
        unlisted: false,
    }
}

/// Of all that a user writes: labels, annotations, and the body without `status`.
pub(super) fn content_digest(object: Json<'_>) -> u64 {
    let arena = Arena::new();
    let body = object.as_object().unwrap_or_default().without(&arena, "status").without(&arena, "metadata");
    let metadata = |field| object.at(&["metadata", field]).unwrap_or_default();
    digest(Json::Array(&[Json::Object(body), metadata("labels"), metadata("annotations")]))
}
