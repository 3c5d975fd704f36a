//! Whether a violation blocks: `failureAction`, `validationFailureAction` and their overrides.

use ephor_api::classic::{self as api, AnyCaseFailureAction};
use ephor_formats::Glob;

use crate::Origin;
use crate::evaluate::{Halt, Scene};
use crate::matcher::GlobSelector;
use crate::rule::Enforcement;

#[derive(Debug)]
pub(super) struct FailureAction {
    rule_overrides: Vec<Override>,
    rule_enforces: Option<bool>,
    spec_overrides: Vec<Override>,
    spec_enforces: bool,
    emit_warning: bool,
}

#[derive(Debug)]
struct Override {
    enforces: bool,
    namespaces: Vec<Glob>,
    selector: Option<GlobSelector>,
}

impl FailureAction {
    pub(super) fn compile(spec: &api::PolicySpec, rule: &api::Validation) -> Self {
        let overrides = |list: &[api::FailureActionOverride]| list.iter().filter_map(Override::compile).collect();
        FailureAction {
            rule_overrides: overrides(&rule.failure_action_overrides),
            rule_enforces: rule.failure_action.map(|action| action == api::FailureAction::Enforce),
            spec_overrides: overrides(&spec.validation_failure_action_overrides),
            spec_enforces: enforces(spec.validation_failure_action),
            emit_warning: spec.emit_warning,
        }
    }

    /// A verifyImages rule enforces if any of its entries does.
    pub(super) fn of_images(spec: &api::PolicySpec, entries: &[api::image::ImageVerification]) -> Self {
        let own = || entries.iter().map(|entry| entry.failure_action.map(|it| it == api::FailureAction::Enforce));
        let rule_enforces = own().max().flatten().filter(|enforces| *enforces || own().all(|it| it.is_some()));
        FailureAction { rule_enforces, ..Self::compile(spec, &api::Validation::default()) }
    }

    /// The action where no override applies.
    pub(super) fn enforces_by_default(&self) -> bool {
        self.rule_enforces.unwrap_or(self.spec_enforces)
    }

    /// The most that it does in any namespace.
    pub(super) fn at_most(&self) -> Enforcement {
        let overridden = self.rule_overrides.iter().chain(&self.spec_overrides).any(|entry| entry.enforces);
        Enforcement { deny: overridden || self.enforces_by_default(), warn: self.emit_warning }
    }

    /// Kyverno works the action out twice, in different ways: to choose the rules that run before it answers, and to
    /// judge a violation. It blocks if both say Enforce, and warns if only the first does.
    pub(super) fn enforcement(&self, scene: Scene<'_>) -> Result<Enforcement, Halt> {
        let judged = match first(&self.rule_overrides, true, scene)?.or(self.rule_enforces) {
            Some(enforces) => enforces,
            None => first(&self.spec_overrides, true, scene)?.unwrap_or(self.spec_enforces),
        };
        let overrides = if self.rule_overrides.is_empty() { &self.spec_overrides } else { &self.rule_overrides };
        let chosen = match scene.request.origin {
            Origin::Admission => first(overrides, false, scene)?.unwrap_or(self.enforces_by_default()),
            _ => judged,
        };
        Ok(Enforcement { deny: chosen && judged, warn: !(chosen && judged) && (chosen || self.emit_warning) })
    }
}

pub(super) fn enforces(action: AnyCaseFailureAction) -> bool {
    matches!(action, AnyCaseFailureAction::Enforce | AnyCaseFailureAction::LowercaseEnforce)
}

/// The action of the first override that applies: by all of its tests, or by any.
fn first(overrides: &[Override], by_all: bool, scene: Scene<'_>) -> Result<Option<bool>, Halt> {
    let namespace = scene.request.subject().text_at(&["metadata", "namespace"]);
    for Override { enforces, namespaces, selector } in overrides {
        let named = (!namespaces.is_empty()).then(|| namespaces.iter().any(|glob| glob.matches(namespace)));
        let applies = match (named, selector) {
            (Some(named), _) if named != by_all => named,
            (_, Some(selector)) => selector.matches_namespace(scene)?,
            (named, None) => named.unwrap_or(true),
        };
        if applies {
            return Ok(Some(*enforces));
        }
    }
    Ok(None)
}

impl Override {
    fn compile(source: &api::FailureActionOverride) -> Option<Self> {
        Some(Override {
            enforces: enforces(source.action?),
            namespaces: source.namespaces.iter().map(|text| Glob::new(text)).collect(),
            selector: source.namespace_selector.as_ref().map(GlobSelector::compile),
        })
    }
}
