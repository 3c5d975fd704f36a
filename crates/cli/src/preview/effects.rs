//! What a set of policies does about one resource, and how two such lists differ.

use std::hash::{DefaultHasher, Hash, Hasher};

use clap::ValueEnum;
use ephor_json::{Arena, Json};
use ephor_policy::{Mode, Outcome, RuleResult, Stage, Upkeep};
use serde::Serialize;

use super::owners::Name;
use crate::explain::{Change, Secrecy, gist};
use crate::input::policies::{Family, Loaded};
use crate::pipeline::{Pipeline, Run, Watcher};
use crate::sources::Subject;
use crate::world::World;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum What {
    Denied,
    Deleted,
    Mutated,
    Generated,
    /// A violation that is not denied
    Reported,
    /// A rule that cannot be evaluated, and does not deny
    Error,
}

#[derive(Clone)]
pub(super) struct Effect<'p> {
    pub(super) what: What,
    /// It happens without anyone's writing the resource.
    pub(super) at_once: bool,
    pub(super) loaded: &'p Loaded,
    pub(super) rule: &'p str,
    /// The resource, or the object that is generated or changed because of it.
    pub(super) object: Name,
    /// Stands for `object` in the output, if its name may be made of a Secret's data.
    pub(super) veiled: Option<Name>,
    pub(super) message: String,
    pub(super) changes: Vec<Change>,
    /// For a violation, its Pod Security controls, or an empty text.
    pub(super) violation: Option<String>,
    /// Of all that is written, also what is not shown.
    digest: u64,
    upkeep: Option<&'p Upkeep>,
    is_copy: bool,
}

struct Observer<'a, 'p> {
    world: &'a World,
    resource: Json<'a>,
    secrecy: Secrecy<'a>,
    reaches_webhooks: bool,
    effects: Vec<Effect<'p>>,
}

pub(super) fn of<'p>(pipeline: &Pipeline<'p>, subject: &Subject) -> Vec<Effect<'p>> {
    let (world, resource) = (pipeline.world, subject.document.root());
    let (secrecy, reaches_webhooks) = (Secrecy::of(resource), world.barrier(resource).is_none());
    let mut observer = Observer { world, resource, secrecy, reaches_webhooks, effects: Vec::new() };
    let verdicts = pipeline.judge_watched(subject, None, &mut observer);
    let mut effects = observer.effects;
    for verdict in verdicts.iter().filter(|verdict| verdict.has_verified_images()) {
        effects.retain(|effect| effect.violation.is_none() || !effect.is_by(verdict.loaded));
    }
    // A request that is denied is not stored, so it changes nothing. What it generated earlier is still called for.
    if denies(&effects) {
        effects.retain(|effect| effect.at_once || effect.what != What::Mutated);
    }
    effects
}

fn denies(effects: &[Effect<'_>]) -> bool {
    effects.iter().any(|effect| effect.what == What::Denied)
}

impl<'p> Watcher<'p> for Observer<'_, 'p> {
    /// Only a trace has a target as it was.
    fn traces(&self, stage: Stage) -> bool {
        stage == Stage::MutateExisting
    }

    fn saw(&mut self, run: &Run<'_, 'p>) {
        let veil = self.secrecy.veil(run);
        let (loaded, policy) = (run.loaded, run.loaded.policy());
        let is_requested = policy.runs_at_admission() && (self.reaches_webhooks || loaded.family == Family::Native);
        let plain = |what| Effect {
            what,
            at_once: false,
            loaded,
            rule: "",
            object: Name::of(self.resource),
            veiled: None,
            message: String::new(),
            changes: Vec::new(),
            violation: None,
            digest: 0,
            upkeep: None,
            is_copy: false,
        };
        let mut effects = Vec::new();
        let changed = |before: Json<'_>, after: Json<'_>| Effect {
            changes: Change::between(before, after, &veil),
            digest: digest(ephor_policy::diff(&Arena::new(), before, after)),
            ..plain(What::Mutated)
        };
        effects.extend(
            run.response.patched.as_ref().filter(|_| is_requested).map(|it| changed(run.request.object, it.root())),
        );
        for (index, result) in run.response.results.iter().enumerate() {
            let rule = if loaded.family == Family::Classic { result.rule } else { "" };
            let upkeep = policy.upkeep().iter().find(|upkeep| upkeep.stage == run.stage && upkeep.rule == rule);
            let at_once = self.happens_at_once(run, upkeep);
            let is_scanned = matches!(run.stage, Stage::VerifyImages | Stage::Validate) && policy.runs_in_background();
            if !(is_requested || at_once || is_scanned) {
                continue;
            }
            let is_denied = is_requested && run.is_denied_by(result);
            let said = |what| Effect { rule, message: veil.message(gist(&result.message)), ..plain(what) };
            match (result.outcome, run.stage) {
                (Outcome::Error, _) => effects.push(said(if is_denied { What::Denied } else { What::Error })),
                (Outcome::Pass, Stage::Delete) => effects.push(Effect { at_once, ..plain(What::Deleted) }),
                (Outcome::Fail, Stage::Validate | Stage::VerifyImages | Stage::Mutate) => {
                    let what = if is_denied { What::Denied } else { What::Reported };
                    effects.push(Effect { violation: Some(controls(result)), ..said(what) });
                }
                (Outcome::Pass, Stage::Generate) => effects.extend(result.objects.iter().map(|made| {
                    let (object, digest, is_copy) = (Name::of(made.root()), digest(made.root()), made.source.is_some());
                    Effect { at_once, rule, object, digest, upkeep, is_copy, ..plain(What::Generated) }
                })),
                (Outcome::Pass, Stage::MutateExisting) => {
                    let finding = run.findings.iter().find(|finding| finding.result == Some(index));
                    let effect = finding.and_then(|finding| finding.change.as_ref()).map(|[before, after]| Effect {
                        at_once,
                        rule,
                        object: Name::of(before.root()),
                        ..changed(before.root(), after.root())
                    });
                    effects.extend(effect.filter(|effect| !effect.changes.is_empty()));
                }
                _ => {}
            }
        }
        self.effects.extend(effects.into_iter().map(|effect| Effect { veiled: effect.object.veiled(&veil), ..effect }));
    }
}

impl Observer<'_, '_> {
    /// Whether a controller runs the rule on the resource as it is stored.
    fn happens_at_once(&self, run: &Run<'_, '_>, upkeep: Option<&Upkeep>) -> bool {
        let settings = &self.world.engine.settings;
        match upkeep {
            Some(upkeep) => {
                upkeep.existing_triggers && !(run.loaded.family == Family::Classic && settings.filters_out(run.request))
            }
            None => {
                run.stage == Stage::Delete
                    && run.loaded.policy().mode() == Mode::Active
                    && !settings.spares(run.request)
            }
        }
    }
}

impl Effect<'_> {
    pub(super) fn is_by(&self, loaded: &Loaded) -> bool {
        let [own, other] = [self.loaded, loaded].map(|it| (it.policy().kind(), &it.policy().identity().key));
        own == other
    }

    fn is_by_the_rule_of(&self, other: &Effect<'_>) -> bool {
        self.is_by(other.loaded) && self.rule == other.rule
    }

    fn takes_the_place_of(&self, other: &Effect<'_>) -> bool {
        self.is_by_the_rule_of(other) && self.object == other.object
    }

    fn repeats(&self, earlier: &Effect<'_>) -> bool {
        self.takes_the_place_of(earlier)
            && (self.what, self.digest) == (earlier.what, earlier.digest)
            && (earlier.at_once || !self.at_once)
    }
}

/// The effects that are new, and those that end. `policies` are those after the change.
pub(super) fn compare<'p>(
    before: &[Effect<'p>],
    after: &[Effect<'p>],
    policies: &[Loaded],
    world: &World,
) -> (Vec<Effect<'p>>, Vec<Effect<'p>>) {
    let exists = |effect: &Effect<'_>| world.find(effect.object.key()).is_ok_and(|found| !found.root().is_null());
    let (mut new, mut ended) = (Vec::new(), Vec::new());
    for effect in after.iter().filter(|effect| !before.iter().any(|earlier| effect.repeats(earlier))) {
        let follows_its_rule = effect.upkeep.is_some_and(|upkeep| upkeep.synchronize)
            && before.iter().any(|earlier| effect.takes_the_place_of(earlier))
            && exists(effect);
        new.push(Effect { at_once: effect.at_once || follows_its_rule, ..effect.clone() });
    }
    // A request that is denied triggers nothing.
    if denies(after) {
        new.retain(|effect| effect.at_once || effect.what != What::Generated);
    }
    for earlier in before {
        let is_lifted = |effect: &Effect<'_>| (earlier.what, effect.what) == (What::Denied, What::Reported);
        if after.iter().any(|effect| effect.takes_the_place_of(earlier) && !is_lifted(effect)) {
            continue;
        }
        if is_withdrawn(earlier, after, policies) && exists(earlier) {
            let message = "it was generated, and is synchronized".into();
            new.push(Effect { what: What::Deleted, at_once: true, message, ..earlier.clone() });
        } else {
            ended.push(earlier.clone());
        }
    }
    (new, ended)
}

/// Whether the background controller deletes a generated object that is no longer called for.
fn is_withdrawn(generated: &Effect<'_>, after: &[Effect<'_>], policies: &[Loaded]) -> bool {
    let Some(upkeep) = generated.upkeep.filter(|upkeep| upkeep.synchronize) else { return false };
    let policy = policies.iter().find(|it| generated.is_by(it)).map(Loaded::policy);
    if policy.is_some_and(|policy| policy.mode() != Mode::Active) {
        return false;
    }
    let mut rules = policy.into_iter().flat_map(|policy| policy.upkeep());
    let Some(successor) = rules.find(|rule| rule.stage == upkeep.stage && rule.rule == upkeep.rule) else {
        return !upkeep.orphan && !generated.is_copy;
    };
    let mut own = after.iter().filter(|effect| effect.is_by_the_rule_of(generated));
    // A classic rule that still matches its trigger keeps what it made earlier.
    successor.synchronize && own.all(|effect| effect.what != What::Error && generated.loaded.family != Family::Classic)
}

fn controls(result: &RuleResult<'_>) -> String {
    result.properties.iter().find(|(key, _)| *key == "controlsJSON").map(|(_, it)| it.clone()).unwrap_or_default()
}

fn digest(value: Json<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.to_string().hash(&mut hasher);
    hasher.finish()
}
