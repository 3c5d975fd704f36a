//! The self-check: both forms of a policy meet the same requests in the same cluster, and must do the same.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ephor_convert::{Case, Conversion, KnownKind};
use ephor_formats::api::group_and_version;
use ephor_formats::workload::{RULE_PREFIXES, rule_name};
use ephor_formats::yaml;
use ephor_json::{Arena, Document, Json};
use ephor_policy::{
    ActivePolicy, Exception, FailurePolicy, Operation, Options, Outcome, Policy, PolicySet, Problem, Request, Stage,
};
use jiff::Timestamp;

use super::difference::{first_difference, sorted};
use super::effect::{self, Effect, Finding};
use super::inputs::{Classic, refusals, switched_on};
use crate::input::payloads::Form;
use crate::input::policies::{Family, Loaded};
use crate::input::resources::Key;
use crate::pipeline::Pipeline;
use crate::world::{Mode, World};

/// How many of the given resources a lookup can find at a time.
const NEIGHBOURS: usize = 50;

struct Check<'c> {
    classic: &'c Classic,
    rules: &'c [Json<'c>],
    original: Loaded,
    converted: Vec<Loaded>,
    /// Whether each rule has ever failed, changed or generated something.
    has_acted: Vec<bool>,
    notes: Vec<String>,
    requests: usize,
}

/// Gives the number of requests, and adds to the conversion's notes.
pub(super) fn compare(
    classic: &Classic,
    original: &Arc<ActivePolicy>,
    conversion: &mut Conversion,
    resources: &[(KnownKind, Arc<Document>)],
    samples: usize,
) -> Result<usize> {
    let rules = classic.manifest.json().at(&["spec", "rules"]).and_then(Json::as_array).unwrap_or_default();
    let loaded = |active: &Arc<ActivePolicy>, family| Loaded {
        active: Arc::clone(active),
        family,
        form: Form::Resource,
        manifest: classic.manifest.clone(),
        exceptions: Vec::new(),
    };
    let original = loaded(original, Family::Classic);
    let converted = compile(conversion).map_err(|cause| classic.manifest.error("spec", cause))?;
    // In the check's world, all CEL kinds get the same answers.
    let converted = converted.policies().iter().map(|active| loaded(active, Family::Validating)).collect();
    let mut check = Check {
        classic,
        rules,
        original,
        converted,
        has_acted: vec![false; rules.len()],
        notes: Vec::new(),
        requests: 0,
    };

    let sampler = &mut conversion.sampler;
    let concerned: Vec<_> = resources.iter().filter(|resource| sampler.concerns(&resource.0.kind)).collect();
    let varied = concerned.iter().copied().cycle().zip((1..=3).cycle()).take(samples / 2);
    for (index, ((known, object), changes)) in resources.iter().map(|resource| (resource, 0)).chain(varied).enumerate()
    {
        let case = sampler.given(known, effect::value(object.root()), changes);
        let Key { kind, name, .. } = Key::of(object.root());
        let count = if case.looks_up { resources.len().min(NEIGHBOURS) } else { 0 };
        let near = resources.iter().cycle().skip(index % resources.len()).take(count);
        check.case(&case, near, || format!("{}{kind} {name}", if changes == 0 { "" } else { "a variation of " }))?;
    }
    for case in (0..samples).filter_map(|_| sampler.derived()) {
        check.case(&case, [].iter(), || case.object.to_string())?;
    }
    for (rule, _) in rules.iter().zip(check.has_acted).filter(|(_, has_acted)| !has_acted) {
        let name = rule.text_at(&["name"]);
        conversion.notes.push(format!(
            "no request made the rule {name} act, so little of it is checked; give a --resource that does"
        ));
    }
    conversion.notes.append(&mut check.notes);
    Ok(check.requests)
}

/// From the text, so that what is checked is what is printed.
fn compile(conversion: &Conversion) -> Result<PolicySet> {
    let accept = |problems: &[Problem]| match refusals(problems).next() {
        Some(problem) => bail!("a cluster would refuse the translation: {problem}"),
        None => Ok(()),
    };
    let (mut policies, mut exceptions) = (Vec::new(), Vec::new());
    for text in &conversion.policies {
        let active = switched_on(yaml::first_document(text)?.root());
        let policy = Policy::compile(active.root(), &Options::default()).context("no policy")?;
        accept(policy.problems())?;
        policies.push(Arc::new(policy));
    }
    for text in &conversion.exceptions {
        let exception = Exception::compile(yaml::first_document(text)?.root()).context("no exception")?;
        accept(exception.problems())?;
        exceptions.push(Arc::new(exception));
    }
    let set = PolicySet::new(policies, exceptions);
    set.policies()
        .iter()
        .flat_map(|active| active.unusable_exceptions())
        .try_for_each(|(_, problems)| accept(problems))?;
    Ok(set)
}

impl Check<'_> {
    fn case<'r>(
        &mut self,
        case: &Case,
        neighbours: impl Iterator<Item = &'r (KnownKind, Arc<Document>)>,
        describe: impl Fn() -> String,
    ) -> Result<()> {
        let mut world = World::default();
        world.mode = Mode::TestWithCluster;
        let invented = case.cluster.iter().map(|(known, object)| Ok((known, effect::document(object)?)));
        for entry in
            invented.chain(neighbours.map(|(known, object)| Ok::<_, anyhow::Error>((known, Arc::clone(object)))))
        {
            let (known, object) = entry?;
            let (group, _) = group_and_version(&known.api_version);
            world.kinds.add(group, &known.kind, &known.plural, known.namespaced);
            world.stand_in.add(&object, &world.kinds);
            world.clone_sources.add(&object, &world.kinds);
        }
        let pipeline = Pipeline { policies: &[], world: &world, now: Timestamp::UNIX_EPOCH };
        let arena = Arena::new();
        for request in effect::requests(&arena, case)? {
            self.requests += 1;
            let operation = request.operation;
            if let Some((rule, difference)) = self.request(&pipeline, &request) {
                let cause = format!("the self-check failed on {} of {}: {difference}", operation.as_str(), describe());
                return Err(self
                    .classic
                    .manifest
                    .error(&rule.map_or("spec".into(), |rule| format!("spec.rules[{rule}]")), cause));
            }
        }
        Ok(())
    }

    /// The first difference, and the rule that it is in.
    fn request(&mut self, pipeline: &Pipeline<'_>, request: &Request<'_>) -> Option<(Option<usize>, String)> {
        let asks = |rule: &Json<'_>| {
            rule.get("generate").is_some()
                && rule.get("match").is_some_and(|own| own.to_string().contains("\"DELETE\""))
        };
        // A deletion is not mutated, and triggers only the generate rules that ask for it.
        let stages: &[Stage] = match request.operation {
            Operation::Delete if self.rules.iter().any(asks) => &[Stage::Validate, Stage::Generate],
            Operation::Delete => &[Stage::Validate],
            _ => &[Stage::Mutate, Stage::Validate, Stage::Generate],
        };
        let mut order: Vec<_> = self.converted.iter().enumerate().collect();
        let before = effect::run(pipeline, &[(0, &self.original)], stages, request);
        let after = effect::run(pipeline, &order, stages, request);
        order.reverse();
        let reversed =
            (order.len() > 1 && after.patched.is_some()).then(|| effect::run(pipeline, &order, stages, request));

        if let Some(found) =
            (0..self.rules.len()).find_map(|index| Some((Some(index), self.verdicts(index, &before, &after)?)))
        {
            return Some(found);
        }
        if before.results.iter().any(|result| result.outcome == Outcome::Error) {
            return None;
        }
        let object = |effect: &Effect| effect.patched.clone().unwrap_or_else(|| effect::value(request.object));
        let changes = |one: &Effect, other: &Effect| {
            (one.patched != other.patched).then(|| first_difference(&sorted(&object(one)), &sorted(&object(other))))?
        };
        if let Some(path) = changes(&before, &after) {
            return Some((None, format!("the mutated objects differ at {path}")));
        }
        if reversed.is_some_and(|other| changes(&after, &other).is_some()) {
            return Some((None, "its mutations depend on their order, and CEL policies have none".into()));
        }
        if before.patched != after.patched && object(&before) != object(&after) {
            self.note("the items of a list may end in another order: one that is changed no longer moves to the front");
        }
        let path = first_difference(&before.generated.into(), &after.generated.into())?;
        Some((None, format!("the generated objects differ at {path}")))
    }

    fn verdicts(&mut self, index: usize, before: &Effect, after: &Effect) -> Option<String> {
        let rule = self.rules.get(index)?;
        let name = rule.text_at(&["name"]);
        let is_own = |result: &&Finding| RULE_PREFIXES.iter().any(|prefix| rule_name(prefix, name) == result.rule);
        let acts = |result: &Finding| {
            result.outcome == if result.stage == Stage::Validate { Outcome::Fail } else { Outcome::Pass }
        };
        *self.has_acted.get_mut(index)? |= before.results.iter().filter(is_own).any(acts);
        // Pass, skip and no result all let the request through in silence.
        let objects =
            |result: &&Finding| result.outcome == Outcome::Error || result.stage == Stage::Validate && acts(result);
        let old = before.results.iter().filter(is_own).find(objects);
        let new = after.results.iter().filter(|result| result.policy == index).find(objects);
        let ignores_errors = self.original.policy().failure_policy() == FailurePolicy::Ignore;
        let is_cel = rule.at(&["validate", "cel"]).is_some();
        match (old, new) {
            (None, None) => return None,
            (Some(old), Some(new)) if old.denies == new.denies => match (old.outcome, new.outcome) {
                (Outcome::Error, Outcome::Fail) if !ignores_errors => {
                    self.note("a missing key that gave the result error now gives fail");
                    return None;
                }
                (Outcome::Fail, Outcome::Error) if is_cel && !ignores_errors => {
                    self.note("an expression that raises an error now gives the result error, and no longer fail");
                    return None;
                }
                (old, new) if old == new => return None,
                _ => {}
            },
            _ => {}
        }
        let tell = |result: Option<&Finding>| match result {
            None => "has no objection".into(),
            Some(result) if result.outcome == Outcome::Error => format!("raises an error ({})", result.message),
            Some(result) => if result.denies { "denies it" } else { "reports a violation" }.to_owned(),
        };
        Some(format!("the rule {}, but its translation {}", tell(old), tell(new)))
    }

    fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.into());
        }
    }
}
