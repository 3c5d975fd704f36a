//! From verdicts to rows. Which rows there are, the vacuous ones too, is as in Kyverno, so that the counts agree.

use std::collections::BTreeMap;

use ephor_formats::workload::RULE_PREFIXES;
use ephor_json::{Document, Json};
use ephor_policy::{Operation, RuleResult, Stage};

use super::compare::{Comparer, Flaw};
use super::file::{Expectation, Test};
use super::setup::{Log, Setup, operation};
use crate::input::policies::{Family, Loaded};
use crate::input::resources::Key;
use crate::pipeline::{Pipeline, Verdict};
use crate::table::Row;

/// What a row is about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject<'a> {
    Object(Key<'a>),
    Payload(&'a str),
}

type Run<'a> = Vec<(Subject<'a>, Vec<Verdict<'a>>)>;

/// A passing mutation of one of the test's targets.
struct Patch<'a> {
    loaded: &'a Loaded,
    result: &'a RuleResult<'a>,
    object: &'a Document,
}

struct Checker<'a> {
    test: &'a Test,
    setup: &'a Setup,
    comparer: Comparer<'a>,
    log: &'a mut Log,
    rows: Vec<Row>,
}

pub(super) fn check(test: &Test, setup: &Setup, log: &mut Log) -> Vec<Row> {
    let pipeline = Pipeline { policies: &setup.policies, world: &setup.world, now: jiff::Timestamp::now() };
    let operation = |expectation| operation(expectation).unwrap_or_default();
    let mut runs = BTreeMap::new();
    for operation in test.spec.results.iter().map(operation).chain([None]) {
        runs.entry(operation).or_insert_with(|| run(&pipeline, setup, operation));
    }
    let patches = patches(setup, runs.values().flatten().flat_map(|(_, verdicts)| verdicts).collect());

    log.say("  Checking results ...");
    let comparer = Comparer::new(test.folder(), &setup.world.kinds);
    let mut checker = Checker { test, setup, comparer, log, rows: Vec::new() };
    for expectation in &test.spec.results {
        let Some(run) = runs.get(&operation(expectation)) else { continue };
        let all: Vec<_> =
            patches.iter().map(|(target, _)| *target).chain(run.iter().map(|(subject, _)| *subject)).collect();
        for subject in checker.subjects(expectation, all) {
            checker.check(expectation, subject, under(run, subject), under(&patches, subject));
        }
    }
    checker.rows
}

fn run<'a>(pipeline: &Pipeline<'a>, setup: &'a Setup, operation: Option<Operation>) -> Run<'a> {
    let judge = |object: &'a _| {
        let mut verdicts = pipeline.judge(object, operation);
        verdicts.retain(|verdict| operation.is_none() || verdict.stage != Stage::Delete);
        (Subject::Object(Key::of(object.root())), verdicts)
    };
    let payloads = setup.payloads.iter().filter(|_| operation.is_none());
    let payloads = payloads.map(|one| (Subject::Payload(&one.name), pipeline.judge_payload(&one.document, one.form)));
    setup.resources.iter().map(judge).chain(payloads).collect()
}

/// For each target that was patched, the first patch of each verdict.
fn patches<'a>(setup: &'a Setup, verdicts: Vec<&'a Verdict<'a>>) -> Vec<(Subject<'a>, Vec<Patch<'a>>)> {
    let of_target = |key: Key<'a>| {
        let first = |verdict: &&'a Verdict<'a>| {
            let mut changed =
                verdict.results.iter().flat_map(|result| result.objects.iter().map(move |object| (result, object)));
            let (result, object) = changed.find(|(_, object)| Key::of(object.root()) == key)?;
            Some(Patch { loaded: verdict.loaded, result, object: &object.object })
        };
        let patches: Vec<_> =
            verdicts.iter().filter(|verdict| verdict.stage == Stage::Mutate).filter_map(first).collect();
        (!patches.is_empty()).then_some((Subject::Object(key), patches))
    };
    setup.targets.iter().map(|target| Key::of(target.root())).filter_map(of_target).collect()
}

fn under<'l, T>(lists: &'l [(Subject<'_>, Vec<T>)], subject: Subject<'_>) -> &'l [T] {
    lists.iter().find(|(other, _)| *other == subject).map_or(&[], |(_, list)| list)
}

impl Checker<'_> {
    /// Those that the expectation names; all if it names none that exists.
    fn subjects<'s>(&mut self, expectation: &Expectation, all: Vec<Subject<'s>>) -> Vec<Subject<'s>> {
        let mut chosen = Vec::new();
        for (index, name) in expectation.resources.iter().flatten().enumerate() {
            let before = chosen.len();
            chosen.extend(all.iter().filter(|subject| subject.is_called(name)));
            if chosen.len() == before {
                self.warn(expectation, &format!("resources[{index}]"), &format!("no resource is called {name}"));
            }
        }
        for spec in &expectation.resource_specs {
            let wanted = ((spec.group.as_str(), spec.version.as_str()), spec.namespace.as_str(), spec.name.as_str());
            let is_wanted = |subject: &&Subject<'_>| matches!(subject, Subject::Object(key) if (key.group_and_version(), key.namespace, key.name) == wanted);
            chosen.extend(all.iter().filter(is_wanted).filter(|_| expectation.resources.is_some()));
        }
        if chosen.is_empty() { all } else { chosen }
    }

    fn check(
        &mut self,
        expectation: &Expectation,
        subject: Subject<'_>,
        verdicts: &[Verdict<'_>],
        patches: &[Patch<'_>],
    ) {
        let (name, before, mut dropped) = (subject.label(), self.rows.len(), false);
        for verdict in
            verdicts.iter().filter(|verdict| verdict.loaded.policy().identity().name == expectation.policy_name())
        {
            let any_rule = expectation.rule.is_empty() || verdict.loaded.family != Family::Classic;
            for result in verdict.results.iter().filter(|result| any_rule || is_rule(result.rule, &expectation.rule)) {
                if verdict.stage == Stage::Generate {
                    if verdict.is_shortfall(result) {
                        self.warn(expectation, "result", &format!("not generated for {name}: {}", result.message));
                    }
                    self.check_generated(expectation, &name, verdict.loaded, result);
                    continue;
                }
                match self.comparer.flaw(expectation, verdict.object.root()) {
                    Some(flaw) if flaw.is_missing_document && !expectation.fail_on_missing_resources => {
                        self.warn(
                            expectation,
                            "patchedResources",
                            &format!("{name} is not in the file, so it is not checked"),
                        );
                        dropped = true;
                    }
                    flaw => self.judge(expectation, name.clone(), verdict.loaded, result, flaw),
                }
            }
            if self.rows.len() == before && !dropped {
                self.add(expectation, &expectation.rule, name.clone(), "Pass", ("Excluded".into(), String::new()));
            }
        }
        for Patch { loaded, result, object } in patches {
            let flaw = self.comparer.flaw(expectation, object.root());
            self.judge(expectation, name.clone(), loaded, result, flaw);
        }
        if self.rows.len() == before && !dropped {
            let (result, why) =
                match self.setup.invalid.iter().find(|invalid| invalid.name == expectation.policy_name()) {
                    Some(invalid) => ("Skip", ("Invalid Policy".into(), invalid.error.clone())),
                    None => {
                        ("Fail", ("Not found".into(), "no policy of this name gave a result for the resource".into()))
                    }
                };
            self.add(expectation, &expectation.rule, name, result, why);
        }
    }

    fn check_generated(&mut self, expectation: &Expectation, trigger: &str, loaded: &Loaded, result: &RuleResult<'_>) {
        if result.objects.is_empty() {
            self.judge(expectation, trigger.into(), loaded, result, None);
        }
        for object in result.objects.iter().map(|desired| desired.root()) {
            let flaw = self.comparer.flaw(expectation, object);
            self.judge(expectation, format!("/{}", Json::text_at(object, &["metadata", "name"])), loaded, result, flaw);
        }
    }

    fn judge(
        &mut self,
        expectation: &Expectation,
        name: String,
        loaded: &Loaded,
        result: &RuleResult<'_>,
        flaw: Option<Flaw>,
    ) {
        let (wanted, found) = (&expectation.result, loaded.policy().reported_outcome(result).as_str());
        let (verdict, why) = match flaw {
            Some(flaw) => ("Fail", (flaw.reason.into(), flaw.message)),
            None if wanted == found => ("Pass", ("Ok".into(), result.message.to_string())),
            None => ("Fail", (format!("Want {wanted}, got {found}"), result.message.to_string())),
        };
        self.add(expectation, result.rule, name, verdict, why);
    }

    fn add(
        &mut self,
        expectation: &Expectation,
        rule: &str,
        resource: String,
        result: &'static str,
        why: (String, String),
    ) {
        let (id, policy, (reason, message)) = (self.rows.len() + 1, expectation.policy.clone(), why);
        self.rows.push(Row { id, policy, rule: rule.into(), resource, result, reason, message });
    }

    fn warn(&mut self, expectation: &Expectation, field: &str, cause: &str) {
        self.log.warnings.push(self.test.manifest.error(&expectation.field(field), cause).to_string());
    }
}

impl Subject<'_> {
    fn is_called(&self, name: &str) -> bool {
        match self {
            Subject::Object(key) => key.name == name || name.split_once('/') == Some((key.namespace, key.name)),
            Subject::Payload(path) => *path == name.trim_start_matches("./"),
        }
    }

    fn label(&self) -> String {
        match self {
            Subject::Object(key) => [key.api_version, key.kind, key.namespace, key.name].join("/"),
            Subject::Payload(path) if path.contains('/') => (*path).into(),
            Subject::Payload(path) => format!("/{path}"),
        }
    }
}

/// Whether a result came from this rule, or from a copy of it for Pod controllers.
fn is_rule(found: &str, wanted: &str) -> bool {
    found.strip_suffix(wanted).is_some_and(|prefix| RULE_PREFIXES.contains(&prefix))
}
