//! A worker: owns a share of the objects, and decides for each piece of news whether a report needs another look.

mod ledger;
mod reconcile;

use std::sync::Arc;
use std::time::Duration;

use ephor_api::report::PolicyReport;
use ephor_json::Json;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use self::ledger::{Ledger, Stored};
use self::reconcile::{Known, content_digest, describe};
use crate::controller::Controller;
use crate::plan::Plan;
use crate::results::Digest;
use crate::work::{Notice, Subject, Work, version};

/// When an object is deleted, its report usually goes before we hear of the object.
const AFTER_DELETION: Duration = Duration::from_secs(1);

pub(crate) struct Worker {
    controller: Arc<Controller>,
    plans: watch::Receiver<Arc<Plan>>,
    ledger: Ledger,
}

impl Worker {
    pub(crate) fn new(controller: Arc<Controller>, plans: watch::Receiver<Arc<Plan>>) -> Self {
        Worker { controller, plans, ledger: Ledger::default() }
    }

    pub(crate) async fn run(mut self, mut inbox: mpsc::Receiver<Work>) {
        loop {
            let due = self.ledger.next_due();
            tokio::select! {
                work = inbox.recv() => match work {
                    Some(work) => self.take(work).await,
                    None => return,
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    if let Some(subject) = self.ledger.take_due() {
                        self.reconcile(&subject, Known::Nothing, &[]).await;
                    }
                }
            }
        }
    }

    fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plans.borrow())
    }

    async fn take(&mut self, work: Work) {
        match work {
            Work::Object { object, listed, waiting: _waiting } => {
                let subject = Subject::of(object.root());
                if self.wants(&subject, object.root(), listed) {
                    self.reconcile(&subject, Known::Object(object.root()), &[]).await;
                }
            }
            Work::Postponed(subjects) => {
                for subject in subjects.iter().filter(|subject| !subject.uid.is_empty()) {
                    self.ledger.entry(subject);
                    self.ledger.look_again(&subject.uid, Duration::ZERO);
                }
            }
            // The garbage collector removes the report.
            Work::ObjectGone { uid } => {
                if let Some(entry) = self.ledger.get(&uid) {
                    entry.scanned = None;
                    if entry.stored.is_none() {
                        self.ledger.cancel_look(&uid);
                    }
                    self.ledger.tidy(&uid);
                }
            }
            Work::Report { report, first_list } => self.report_seen(report.root(), first_list),
            Work::ReportChanged { metadata } => self.report_changed(metadata.root()).await,
            Work::ReportGone { report } => self.report_gone(report.root()),
            Work::Merge { subject, results, stored } => {
                stored.send(self.reconcile(&subject, Known::Nothing, &results).await).ok();
            }
            Work::Notice(Notice::ListBegins(listed)) => self.ledger.list_begins(&listed),
            Work::Notice(Notice::ListEnds(listed)) => self.ledger.list_ends(&listed),
            Work::Notice(Notice::Changed(dependencies)) => self.ledger.dependencies_changed(&dependencies),
            Work::Notice(Notice::PlanChanged) => self.plan_changed(),
        }
    }

    fn wants(&mut self, subject: &Subject, object: Json<'_>, listed: bool) -> bool {
        let (plan, entry) = (self.plan(), self.ledger.get(&subject.uid));
        if subject.uid.is_empty() {
            return false;
        }
        let Some(entry) = entry else {
            let flags = &self.controller.flags;
            let is_admitted = |object_type| flags.admission_reports && plan.has_admitted(object_type, object);
            return flags.background_scan || plan.type_of(subject).map(Arc::as_ref).is_some_and(is_admitted);
        };
        // Status changes all the time, and is not worth a call to the outside each time.
        let costly = entry.scanned.as_ref().and_then(|scanned| scanned.costly_content);
        listed || costly.is_none_or(|content| content != content_digest(object))
    }

    /// What the ledger has of a report, if that is this version or a later one.
    fn known(&mut self, report: Json<'_>) -> Option<&mut Stored> {
        let stored = self.ledger.get(report.text_at(&["metadata", "name"]))?.stored.as_mut();
        stored.filter(|stored| (1..=stored.version).contains(&version(report)))
    }

    async fn report_changed(&mut self, metadata: Json<'_>) {
        if self.known(metadata).is_some() {
            return;
        }
        let [namespace, uid] = ["namespace", "name"].map(|field| metadata.text_at(&["metadata", field]));
        let reports = self.controller.flags.report_api().source(!namespace.is_empty()).within(namespace);
        match reports.get(self.controller.process.client(), uid).await {
            Ok(Some(report)) => self.report_seen(report.root(), false),
            Ok(None) => {}
            // The next look reads it again, and says if that fails too.
            Err(_) => {
                let owner = metadata.at(&["metadata", "ownerReferences"]).and_then(|all| all.as_array()?.first());
                if let Some(owner) = owner.filter(|owner| owner.text_at(&["uid"]) == uid) {
                    self.ledger.entry(&Subject::new(*owner, *owner, namespace));
                }
                if let Some(entry) = self.ledger.get(uid) {
                    entry.stored =
                        Some(Stored { results: Digest::DAMAGED, kept_in: None, version: 0, unlisted: false });
                    self.ledger.retry(uid);
                }
            }
        }
    }

    fn report_seen(&mut self, report: Json<'_>, first_list: bool) {
        let (uid, plan) = (report.text_at(&["metadata", "name"]), self.plan());
        if let Some(stored) = self.known(report) {
            stored.unlisted = false;
            return;
        }
        let scope = report.get("scope").unwrap_or_default();
        let subject = Subject::new(scope, scope, report.text_at(&["metadata", "namespace"]));
        let Ok(report) = report.to_typed::<PolicyReport>() else { return };
        let entry = match self.ledger.get(uid) {
            Some(entry) => entry,
            None if *subject.uid == *uid => self.ledger.entry(&subject),
            // Not a report on one object, so not one of ours.
            None => return,
        };
        entry.stored = Some(describe(&report, &plan, &entry.subject));
        // After the first list, the scans and the first plan look at every report.
        if !first_list && !entry.is_current(entry.scanned_results(), plan.epoch) {
            self.ledger.look_again(uid, Duration::ZERO);
        }
    }

    fn report_gone(&mut self, report: Json<'_>) {
        let (uid, version) = (report.text_at(&["metadata", "name"]), version(report));
        let Some(entry) = self.ledger.get(uid) else { return };
        entry.stored.take_if(|stored| !(1..stored.version).contains(&version));
        if entry.stored.is_none() && entry.scanned_results() != Digest::EMPTY {
            self.ledger.look_again(uid, AFTER_DELETION);
        }
        self.ledger.tidy(uid);
    }

    /// Lists take care of what scans say. This finds the reports that no list will bring, and outdated admission results.
    fn plan_changed(&mut self) {
        let plan = self.plan();
        self.ledger.sweep(|entry| match plan.type_of(&entry.subject) {
            Some(object_type) if object_type.scanned.is_empty() => {
                entry.scanned = None;
                !entry.is_current(Digest::EMPTY, plan.epoch)
            }
            Some(_) => entry.stored.is_some_and(|stored| stored.kept_in.is_some_and(|epoch| epoch != plan.epoch)),
            None => {
                entry.scanned = None;
                false
            }
        });
    }
}
