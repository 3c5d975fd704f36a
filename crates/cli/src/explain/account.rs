//! A trace with positions and source text, and without a Secret's data. This is also the shape of `--output json`.

use ephor_api::report::Outcome as Reported;
use ephor_formats::workload::written_rule;
use ephor_lookup::trace::{self, Finding, Reading, Seen};
use ephor_policy::{Operation, Outcome, RuleResult, SkipReason, Stage};
use serde::{Serialize, Serializer};

use super::changes::Change;
use super::lookups::{self, Asked};
use super::secrecy::{HIDDEN, Secrecy, Veil};
use super::silent::{is_for_others, speaks_for_its_rule, untried};
use crate::input::resources::Key;
use crate::input::{Position, Written};
use crate::pipeline::{Pipeline, Run, Verdict, Watcher};
use crate::sources::Subject;

const MOST_LINES: usize = 12;

/// What one rule made of one resource, and why.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Account {
    pub(crate) policy: String,
    pub(crate) kind: &'static str,
    /// Empty unless the policy's rules have names.
    pub(super) rule: String,
    #[serde(rename = "action", serialize_with = "action")]
    pub(crate) stage: Stage,
    pub(super) tried: bool,
    pub(super) matched: bool,
    pub(crate) result: Option<Reported>,
    pub(super) denies: bool,
    pub(super) message: String,
    /// The existing object that a rule with targets was run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) target: Option<String>,
    pub(crate) clauses: Vec<Clause>,
    pub(super) variables: Vec<Value>,
    pub(super) lookups: Vec<Asked>,
    pub(super) exceptions: Vec<Exception>,
    pub(super) changes: Vec<Change>,
    pub(super) generates: Vec<String>,
    /// The message without what the clauses say better.
    #[serde(skip)]
    pub(crate) gist: String,
    /// It would deny, if its policy ran at admission.
    #[serde(skip)]
    pub(crate) is_enforced: bool,
    #[serde(skip)]
    pub(super) skipped_for: Option<SkipReason>,
    #[serde(skip)]
    /// For other kinds, or in another namespace.
    pub(super) is_for_others: bool,
}

#[derive(Serialize)]
pub(crate) struct Clause {
    pub(crate) field: String,
    #[serde(flatten)]
    pub(crate) position: Option<Position>,
    pub(super) source: Vec<String>,
    pub(super) holds: Option<bool>,
    pub(super) values: Vec<Value>,
}

#[derive(Serialize)]
pub(super) struct Value {
    pub(super) expression: String,
    /// JSON text, cut short if it is long. `None` if there is none.
    pub(super) value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
    /// In the resource, as is the position.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) field: Option<String>,
    #[serde(flatten)]
    pub(super) position: Option<Position>,
}

#[derive(Serialize)]
pub(super) struct Exception {
    pub(super) name: String,
    pub(super) applies: bool,
    pub(super) clauses: Vec<Clause>,
}

/// Which accounts get their clauses. Finding a position takes a pass over the document.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    All,
    Failures,
}

struct Accountant<'a> {
    subject: &'a Subject,
    secrecy: Secrecy<'a>,
    depth: Depth,
    accounts: Vec<Account>,
}

pub(crate) fn explain<'p>(
    pipeline: &Pipeline<'p>,
    subject: &Subject,
    operation: Option<Operation>,
    depth: Depth,
) -> (Vec<Verdict<'p>>, Vec<Account>) {
    let secrecy = Secrecy::of(subject.document.root());
    let mut accountant = Accountant { subject, secrecy, depth, accounts: Vec::new() };
    let verdicts = pipeline.judge_watched(subject, operation, &mut accountant);
    for policy in verdicts.iter().filter(|verdict| verdict.has_verified_images()).map(|it| it.loaded.policy()) {
        let is_own = |it: &&mut Account| it.kind == policy.kind().name() && it.policy == policy.identity().key;
        let has_failed = |it: &&mut Account| matches!(it.result, Some(Reported::Fail | Reported::Warn));
        for account in accountant.accounts.iter_mut().filter(is_own).filter(has_failed) {
            (account.result, account.denies, account.is_enforced) = (Some(Reported::Pass), false, false);
            account.message = "another policy has verified its images".into();
        }
    }
    (verdicts, accountant.accounts)
}

impl Watcher<'_> for Accountant<'_> {
    fn traces(&self, _: Stage) -> bool {
        true
    }

    fn saw(&mut self, run: &Run<'_, '_>) {
        let veil = self.secrecy.veil(run);
        let untried = if self.depth == Depth::All { untried(run) } else { Vec::new() };
        let is_told = |finding: &&Finding| {
            finding.result.is_some()
                || self.depth == Depth::All && speaks_for_its_rule(finding, &run.findings, &untried)
        };
        let told = run.findings.iter().filter(is_told).chain(&untried);
        let mut accounts: Vec<_> = told.map(|finding| self.account(run, finding, &veil)).collect();
        // Pinning a digest is no mutation that a trace knows of.
        if let (Stage::VerifyImages, Some(pinned)) = (run.stage, &run.response.patched)
            && let Some(account) = accounts.iter_mut().rfind(|account| account.matched)
        {
            account.changes = Change::between(run.request.object, pinned.root(), &veil);
        }
        // An image rule runs again when validating, and is told of then.
        if run.stage == Stage::VerifyImages && run.loaded.policy().has_stage(Stage::Validate) {
            accounts.retain(|account| account.result.is_some() || !account.changes.is_empty());
        }
        self.accounts.extend(accounts);
    }
}

impl Accountant<'_> {
    fn account(&self, run: &Run<'_, '_>, finding: &Finding, veil: &Veil<'_>) -> Account {
        let (policy, result) = (run.loaded.policy(), finding.result.and_then(|index| run.response.results.get(index)));
        let message = result.map_or("", |result| &result.message);
        let mut account = Account {
            policy: policy.identity().key.clone(),
            kind: policy.kind().name(),
            rule: finding.rule.clone(),
            stage: run.stage,
            tried: !finding.field.is_empty(),
            matched: finding.matched,
            result: result.map(|result| policy.reported_outcome(result)),
            denies: result.is_some_and(|result| run.is_denied_by(result)),
            message: if veil.shows(message) { message.into() } else { veil.message(gist(message)) },
            target: result.and_then(|result| target(result, veil)),
            clauses: Vec::new(),
            variables: Vec::new(),
            lookups: Vec::new(),
            exceptions: Vec::new(),
            changes: Vec::new(),
            generates: Vec::new(),
            gist: veil.message(gist(message)),
            is_enforced: result.is_some_and(RuleResult::denies),
            skipped_for: result.and_then(|it| if let Outcome::Skip(reason) = it.outcome { Some(reason) } else { None }),
            is_for_others: is_for_others(finding),
        };
        if self.depth == Depth::Failures
            && !result.is_some_and(|it| matches!(it.outcome, Outcome::Fail | Outcome::Error))
        {
            return account;
        }
        let clauses =
            |clauses: &[trace::Clause], written| clauses.iter().map(|it| self.clause(it, written, veil)).collect();
        account.clauses = clauses(&finding.clauses, run.loaded.manifest.written());
        account.variables = finding.variables.iter().map(|reading| self.value(reading, veil)).collect();
        account.lookups = lookups::describe(&finding.lookups, run.answers, veil);
        for tried in &finding.exceptions {
            let named = run.loaded.exceptions.iter().find(|(exception, _)| exception.identity().key == tried.key);
            let clauses = named.map(|(_, manifest)| clauses(&tried.clauses, manifest.written())).unwrap_or_default();
            account.exceptions.push(Exception { name: tried.key.clone(), applies: tried.applies, clauses });
        }
        if let Some([before, after]) = finding.change.as_ref().filter(|_| account.result != Some(Reported::Error)) {
            account.changes = Change::between(before.root(), after.root(), veil);
        }
        if let Some(result) = result.filter(|_| run.stage == Stage::Generate) {
            account.generates = result.objects.iter().map(|object| veil.key(Key::of(object.root())).title()).collect();
        }
        account
    }

    fn clause(&self, clause: &trace::Clause, written: &Written, veil: &Veil<'_>) -> Clause {
        let is_broken = clause.readings.iter().any(|reading| matches!(reading.value, Seen::Error(_)));
        let is_test =
            clause.holds.is_some() || is_broken || clause.field.ends_with("expression") || clause.field.ends_with(']');
        let is_rule = clause.field.rsplit('.').next().is_some_and(|last| last.starts_with("rules["));
        Clause {
            field: if veil.shows_field(&clause.field) { clause.field.clone() } else { HIDDEN.into() },
            position: written.position(&clause.field),
            source: written.excerpt(&clause.field, if is_test && !is_rule { MOST_LINES } else { 1 }),
            holds: clause.holds,
            values: clause.readings.iter().map(|reading| self.value(reading, veil)).collect(),
        }
    }

    fn value(&self, reading: &Reading, veil: &Veil<'_>) -> Value {
        let field = reading.field.as_ref().filter(|field| !field.is_empty());
        let position = field.zip(self.subject.written.as_ref()).and_then(|(field, written)| written.position(field));
        let shown = |field: &String| if veil.shows_field(field) { field.clone() } else { HIDDEN.into() };
        let (value, error) = match &reading.value {
            Seen::Error(_) if !veil.is_open() => (None, Some(HIDDEN.into())),
            Seen::Error(error) => (None, Some(error.clone())),
            _ if !veil.shows_reading(reading) => (Some(HIDDEN.into()), None),
            Seen::Bool(value) => (Some(value.to_string()), None),
            Seen::Value(text) => (Some(text.clone()), None),
            Seen::Part => (Some(field.map_or_else(|| "the resource".into(), shown)), None),
            Seen::Missing => (None, None),
        };
        // A pattern's keys may have variables, and its reading is named after the field.
        let expression =
            if field == Some(&reading.expression) { shown(&reading.expression) } else { reading.expression.clone() };
        Value { expression, value, error, field: field.map(shown), position }
    }
}

impl Account {
    /// `<policy>` or `<policy>/<rule>`, with the rule's name as it is written.
    pub(crate) fn name(&self) -> String {
        rule_name(&self.policy, &self.rule)
    }

    /// The last field that a deciding clause read, which is the innermost.
    pub(crate) fn place_in_resource(&self) -> Option<&Position> {
        self.clauses.first()?.values.iter().rev().find_map(|value| value.position.as_ref())
    }
}

pub(crate) fn rule_name(policy: &str, rule: &str) -> String {
    match written_rule(rule) {
        rule if rule.is_empty() || rule == policy => policy.into(),
        rule => format!("{policy}/{rule}"),
    }
}

/// The author's own words, without Kyverno's frame around them.
pub(crate) fn gist(message: &str) -> &str {
    let message = message.trim_start_matches("validation failure: ");
    let Some(framed) = message.strip_prefix("validation error: ") else { return message.trim() };
    framed.find(". rule ").and_then(|dot| framed.get(..=dot)).unwrap_or(framed).trim()
}

fn target(result: &RuleResult<'_>, veil: &Veil<'_>) -> Option<String> {
    let it = result.target.as_ref()?;
    let key = Key { api_version: &it.api_version, kind: &it.kind, namespace: &it.namespace, name: &it.name };
    Some(veil.key(key).title())
}

fn action<S: Serializer>(stage: &Stage, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(match stage {
        Stage::Mutate => "mutate",
        Stage::MutateExisting => "mutateExisting",
        Stage::Generate => "generate",
        Stage::Delete => "delete",
        Stage::VerifyImages => "verifyImages",
        Stage::Validate => "validate",
    })
}
