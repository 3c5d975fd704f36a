//! What a job tells the world: events, log lines and results for the reports.

use ephor_json::Arena;
use ephor_policy::{Operation, Outcome, RuleResult, Stage};
use ephor_runtime::ephemeral::Report;
use ephor_runtime::events::{Event, Events, Reason, Reference};
use ephor_runtime::without_secret_data;

use crate::address::Address;
use crate::controller::Term;
use crate::fault::Fault;
use crate::occasion::Occasion;
use crate::rules::Rule;

#[derive(Clone, Copy)]
pub(crate) struct Teller<'a> {
    pub(crate) term: &'a Term,
    pub(crate) rule: &'a Rule,
}

impl Teller<'_> {
    pub(crate) fn wrote(self, target: Reference, created: bool) {
        let Reference { kind, namespace, name, .. } = &target;
        tracing::info!(rule = %self.rule.key, kind, namespace, name, "{}", if created { "created" } else { "updated" });
        if created {
            let note = format!("Created {kind} {name} as a result of applying policy {}", self.rule.key);
            let regarding = target.clone();
            self.events().emit(Event { regarding, related: None, reason: Reason::Applied, action: "None", note });
        }
        match self.rule.upkeep.stage {
            Stage::Generate => {
                self.on_policy(Some(target), Reason::Applied, "Resource Generated", "resource generated")
            }
            _ => self.on_policy(Some(target), Reason::Applied, "Resource Mutated", "resource mutated"),
        }
    }

    pub(crate) fn failed(self, related: Option<&Address>, fault: &Fault) {
        let object = related.map(Address::to_string);
        tracing::warn!(rule = %self.rule.key, object, error = fault.message, "a rule has failed");
        let note = format!("policy {} error: {}", self.rule.key, fault.message);
        self.on_policy(related.map(|related| related.reference("")), Reason::Error, "None", &note);
    }

    /// The event for a result of a dry run.
    pub(crate) fn would(self, occasion: &Occasion, trigger: &Address, result: &RuleResult<'_>) {
        let arena = Arena::new();
        let Ok(request) = occasion.request(&arena) else { return };
        let note = format!("{trigger}: {}", without_secret_data(&request, &result.message));
        let reason = if result.outcome == Outcome::Error { Reason::Error } else { Reason::DryRun };
        self.on_policy(Some(trigger.reference("")), reason, "None", &note);
    }

    /// The fault as it may be shown to those who cannot read the trigger.
    pub(crate) fn redacted(self, occasion: &Occasion, fault: Fault) -> Fault {
        let arena = Arena::new();
        let Ok(request) = occasion.request(&arena) else { return fault };
        Fault { message: without_secret_data(&request, &fault.message).into(), ..fault }
    }

    /// Puts a result in the report of `subject`, or else in the trigger's. A fault turns it into an error.
    pub(crate) async fn report(
        self,
        occasion: &Occasion,
        subject: Option<Reference>,
        mut result: RuleResult<'_>,
        fault: Option<&Fault>,
    ) {
        if let Some(fault) = fault {
            (result.outcome, result.message) = (Outcome::Error, fault.message.clone().into());
        }
        let report = {
            let arena = Arena::new();
            let Ok(request) = occasion.request(&arena) else { return };
            let is_lasting = matches!(request.operation, Operation::Create | Operation::Update);
            let subject =
                subject.or_else(|| is_lasting.then(|| Reference::to_subject(&request)).filter(|it| !it.uid.is_empty()));
            let entry = self.term.flags.reporting.entry(&request, self.rule.upkeep.stage, self.rule.policy(), &result);
            let known = subject.filter(|subject| !subject.name.is_empty()).zip(entry);
            let Some((subject, entry)) = known else { return };
            Report {
                stem: "background".into(),
                subject,
                plural: String::new(),
                results: vec![entry],
                replaces: String::new(),
            }
        };
        self.term.reports.write(report).await;
    }

    fn on_policy(self, related: Option<Reference>, reason: Reason, action: &'static str, note: &str) {
        let regarding = Reference::to_policy(self.rule.policy());
        self.events().emit(Event { regarding, related, reason, action, note: note.into() });
    }

    fn events(&self) -> &Events {
        if self.rule.upkeep.stage == Stage::Generate { &self.term.generate_events } else { &self.term.mutate_events }
    }
}
