//! The logs, events and metrics of one policy's runs, in Kyverno's words where it has any.

use std::sync::LazyLock;

use ephor_runtime::deletion::{Hold, Judged};
use ephor_runtime::events::{Event, Events, Reason, Reference};
use ephor_runtime::metrics::Metric;

use super::run::Outcome;
use super::stored::Stored;
use super::sweep::Witness;
use crate::Shared;

/// The log names them all. An object may have only so many events.
const MOST_DRY_RUN_EVENTS: usize = 20;

/// What differs between cleanup policies and DeletingPolicies.
struct Dialect {
    verb: &'static str,
    participle: &'static str,
    deleted: Metric,
    errors: Metric,
    /// The label that names an object's type.
    type_of: fn(&Judged) -> &str,
}

static CLASSIC: LazyLock<Dialect> = LazyLock::new(|| {
    let labels = &[
        "policy_type",
        "policy_namespace",
        "policy_name",
        "resource_kind",
        "resource_namespace",
        "deletion_propagation",
    ];
    Dialect {
        verb: "clean up",
        participle: "cleaned up",
        deleted: Metric::counter("kyverno_cleanup_controller_deletedobjects_total", "Objects deleted.", labels),
        errors: Metric::counter("kyverno_cleanup_controller_errors_total", "Objects that failed.", labels),
        type_of: |object| &object.resource.kind,
    }
});

static CEL: LazyLock<Dialect> = LazyLock::new(|| {
    let labels =
        &["policy_type", "policy_namespace", "policy_name", "resource", "resource_namespace", "deletion_propagation"];
    Dialect {
        verb: "delete",
        participle: "deleted",
        deleted: Metric::counter("kyverno_deleting_controller_deletedobjects_total", "Objects deleted.", labels),
        errors: Metric::counter("kyverno_deleting_controller_errors_total", "Objects that failed.", labels),
        type_of: |object| &object.resource.plural,
    }
});

static RUNS: LazyLock<Metric> = LazyLock::new(|| {
    let labels = &["policy_type", "policy_namespace", "policy_name", "outcome"];
    Metric::counter("ephor_cleanup_runs_total", "Runs of policies that delete, by how they ended.", labels)
});

pub(super) struct Journal {
    events: Events,
    policy: Reference,
    dialect: &'static Dialect,
    propagation: &'static str,
    is_held: bool,
}

impl Journal {
    pub(super) fn new(shared: &Shared, stored: &Stored) -> Self {
        let [namespace, name, uid] = ["namespace", "name", "uid"].map(|field| stored.metadata(field).into());
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| stored.object().text_at(&[field]).into());
        Journal {
            events: shared.events.clone(),
            policy: Reference { api_version, kind, namespace, name, uid },
            dialect: if stored.is_classic() { &CLASSIC } else { &CEL },
            propagation: stored.propagation().map_or("", |propagation| propagation.as_str()),
            is_held: false,
        }
    }

    pub(super) fn ended(&mut self, outcome: &Outcome) {
        self.lift();
        let Reference { kind, namespace, name, .. } = &self.policy;
        let word = match outcome {
            Outcome::Done => "done",
            Outcome::Held(hold) => {
                self.is_held = true;
                self.events.emit(hold.announce(&self.policy));
                "held"
            }
            Outcome::Failed(cause) => {
                self.say(None, Reason::Error, "None", format!("the run failed: {cause}"));
                "failed"
            }
        };
        RUNS.add(&[kind, namespace, name, word], 1.0);
    }

    fn lift(&mut self) {
        if std::mem::take(&mut self.is_held) {
            Hold::lift(&self.policy);
        }
    }

    fn say(&self, object: Option<&Judged>, reason: Reason, action: &'static str, note: String) {
        self.log(reason, &note);
        let (regarding, related) = (self.policy.clone(), object.map(Judged::reference));
        self.events.emit(Event { regarding, related, reason, action, note });
    }

    fn log(&self, reason: Reason, note: &str) {
        let Reference { kind, namespace, name, .. } = &self.policy;
        match reason {
            Reason::Error => tracing::warn!(kind, namespace, policy = name, note),
            _ => tracing::info!(kind, namespace, policy = name, note),
        }
    }

    fn count(&self, metric: &Metric, object: &Judged) {
        let Reference { kind, namespace, name, .. } = &self.policy;
        metric.add(&[kind, namespace, name, (self.dialect.type_of)(object), &object.namespace, self.propagation], 1.0);
    }
}

impl Witness for Journal {
    fn deleted(&self, object: &Judged) {
        self.count(&self.dialect.deleted, object);
        let note = format!("successfully {} the target resource {object}", self.dialect.participle);
        self.say(Some(object), Reason::Applied, "Resource Cleaned Up", note);
    }

    fn failed(&self, object: &Judged, cause: &str) {
        self.count(&self.dialect.errors, object);
        let note = format!("failed to {} the target resource {object}: {cause}", self.dialect.verb);
        self.say(Some(object), Reason::Error, "None", note);
    }

    fn rehearsed(&self, doomed: &[Judged], hold: Option<&Hold>) {
        let summary = hold.map_or_else(|| format!("this run would delete {} objects", doomed.len()), Hold::to_string);
        self.say(None, Reason::DryRun, "None", format!("dry run: {summary}"));
        for (position, object) in doomed.iter().enumerate() {
            let note = format!("dry run: would delete {object}");
            match position {
                ..MOST_DRY_RUN_EVENTS => self.say(Some(object), Reason::DryRun, "None", note),
                _ => self.log(Reason::DryRun, &note),
            }
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.lift();
    }
}
