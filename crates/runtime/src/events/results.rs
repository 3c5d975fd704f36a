//! The events that a policy's results call for, in Kyverno's words.

use ephor_policy::{Outcome, Policy, Request, Response, RuleResult, SkipReason};

use super::{Event, Events, Fate, Reason, Reference};
use crate::redact::without_secret_data;

impl Events {
    /// The events for what one policy made of a request or a scanned object. A dry run has none.
    pub fn judged(&self, request: &Request<'_>, response: &Response<'_>, fate: Fate) {
        if request.dry_run || response.results.is_empty() {
            return;
        }
        let is_violation = |result: &&RuleResult<'_>| matches!(result.outcome, Outcome::Fail | Outcome::Error);
        let violated = response.results.iter().any(|result| is_violation(&result));
        let passed = !violated && response.results.iter().any(|result| result.outcome == Outcome::Pass);
        let (success, done) = match fate {
            Fate::Mutated => ("Resource Mutated", " is successfully mutated"),
            _ => ("Resource Passed", ": pass"),
        };
        let applied = passed && fate != Fate::Blocked && self.wants(Reason::Applied, success);
        let is_exempted = |result: &&RuleResult<'_>| result.outcome == Outcome::Skip(SkipReason::Exception);
        let exempted = response.policy.kind().is_classic()
            && response.results.iter().any(|result| is_exempted(&result))
            && self.wants(Reason::Skipped, "Resource Passed");
        let is_withheld = |result: &&RuleResult<'_>| result.outcome == Outcome::Skip(SkipReason::DryRun);
        if !violated && !applied && !exempted && !response.results.iter().any(|result| is_withheld(&result)) {
            return;
        }
        let (policy, resource) = (Reference::to_policy(response.policy), Reference::to_subject(request));
        let slash = if resource.namespace.is_empty() { "" } else { "/" };
        let title = format!("{} {}{slash}{}", resource.kind, resource.namespace, resource.name);
        let on_policy = |reason, action, note| {
            self.emit(Event { regarding: policy.clone(), related: Some(resource.clone()), reason, action, note });
        };
        if applied {
            on_policy(Reason::Applied, success, format!("{title}{done}"));
        }
        for result in response.results.iter().filter(is_withheld) {
            on_policy(Reason::DryRun, "None", format!("{title}: {}", without_secret_data(request, &result.message)));
        }
        for result in response.results.iter().filter(|result| exempted && is_exempted(result)) {
            self.exempted(response.policy, result, &resource);
        }
        for result in response.results.iter().filter(is_violation) {
            let outcome = result.outcome.as_str();
            let message = without_secret_data(request, &result.message);
            let rule = if result.rule.is_empty() { String::new() } else { format!("[{}] ", result.rule) };
            let (action, blocked) =
                if fate == Fate::Blocked { ("Resource Blocked", " (blocked)") } else { ("Resource Passed", "") };
            let separator = if message.is_empty() { "" } else { "; " };
            on_policy(Reason::Violation, action, format!("{title}: {rule}{outcome}{blocked}{separator}{message}"));
            if fate != Fate::Blocked {
                let note = format!("policy {}/{} {outcome}: {message}", policy.name, result.rule);
                self.emit(Event {
                    regarding: resource.clone(),
                    related: None,
                    reason: Reason::Violation,
                    action,
                    note,
                });
            }
        }
    }

    /// One event on a classic policy, and one on each exception that exempted the resource from its rule.
    fn exempted(&self, policy: &Policy, result: &RuleResult<'_>, resource: &Reference) {
        let Reference { kind, namespace, name, .. } = resource;
        let slash = if namespace.is_empty() { "" } else { "/" };
        let skipped = |regarding, from: String| {
            let note = format!("resource {kind}/{namespace}{slash}{name} was skipped from {from}");
            let (related, reason) = (Some(resource.clone()), Reason::Skipped);
            self.emit(Event { regarding, related, reason, action: "Resource Passed", note });
        };
        let mut keys = Vec::new();
        for exception in &result.exceptions {
            let from = format!("policy rule {}/{}", policy.identity().key, result.rule);
            skipped(Reference::to_exception(exception), from);
            keys.push(exception.identity().key.as_str());
        }
        skipped(
            Reference::to_policy(policy),
            format!("rule {} due to policy exceptions {}", result.rule, keys.join(", ")),
        );
    }
}
