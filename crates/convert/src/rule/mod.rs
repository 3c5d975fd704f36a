//! One classic rule as the parts of a CEL policy.

mod compare;
pub(crate) mod conditions;
mod configuration;
pub(crate) mod filters;
mod generate;
mod json_patch;
mod merge;
mod mutate;
mod operators;
mod pattern;
mod reach;
mod steps;
mod validate;
mod written;

use std::rc::Rc;

use ephor_json::Json;

use self::conditions::Test;
pub(crate) use self::filters::Role;
pub(crate) use self::reach::Reach;
use crate::cel::{Expr, FALSE, TRUE};
use crate::data::Survey;
use crate::output::Yaml;
use crate::query::{Draft, Scope};
use crate::source::{given, items, only};
use crate::{Result, refuse};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Validate,
    Mutate,
    Generate,
}

pub(crate) struct Rule {
    pub(crate) action: Action,
    pub(crate) constraints: Yaml,
    pub(crate) conditions: Vec<(String, Expr)>,
    pub(crate) variables: Vec<(String, Expr)>,
    /// Its validations, mutations or generations.
    pub(crate) entries: Vec<Yaml>,
    pub(crate) draft: Rc<Draft>,
    pub(crate) operations: Vec<&'static str>,
}

/// Collects what a rule does, and when.
struct Body {
    draft: Rc<Draft>,
    conditions: Vec<(String, Expr)>,
    /// What cannot be a match condition, and so has to be part of each entry.
    guard: Test,
    entries: Vec<Yaml>,
    used: Vec<Expr>,
}

pub(crate) fn enforces(spec: Json<'_>, rule: Json<'_>) -> bool {
    let action = rule.at(&["validate", "failureAction"]).or(spec.get("validationFailureAction"));
    action.and_then(Json::as_str).is_some_and(|action| action.eq_ignore_ascii_case("enforce"))
}

pub(crate) fn translate(policy: Json<'_>, rule: Json<'_>, survey: &Rc<Survey>) -> Result<Rule> {
    only(
        rule,
        "celPreconditions context exclude generate match mutate name preconditions skipBackgroundRequests validate",
    )?;
    let actions = [("validate", Action::Validate), ("mutate", Action::Mutate), ("generate", Action::Generate)];
    let Some((_, action)) = actions.into_iter().find(|action| given(rule, action.0).is_some()) else {
        return refuse("the rule does nothing");
    };
    let spec = policy.get("spec").unwrap_or_default();
    let namespace = if policy.text_at(&["kind"]) == "Policy" { policy.text_at(&["metadata", "namespace"]) } else { "" };
    let reach = Reach::of_rule(survey, policy, rule, action)?;
    if !namespace.is_empty() {
        reach.field().path(&["metadata", "namespace"]).sample(namespace);
    }
    let scope_for = |operations: &[&'static str]| {
        Scope::new(&Draft::new(survey, reach.clone(), namespace), operations).with_context(rule)
    };
    let mut operations = reach.operations();
    operations.retain(|operation| !scope_for(&[operation]).is_ok_and(|scope| is_idle(&scope, rule)));
    if operations.is_empty() {
        return refuse("the rule never applies");
    }

    let scope = scope_for(&operations)?;
    let mut body = Body {
        draft: Rc::clone(&scope.draft),
        conditions: Vec::new(),
        guard: Test::sure(TRUE),
        entries: Vec::new(),
        used: Vec::new(),
    };
    for condition in items(spec.get("webhookConfiguration").unwrap_or_default(), "matchConditions") {
        body.conditions.push((
            condition.text_at(&["name"]).into(),
            Expr::Written(condition.text_at(&["expression"]).trim().into()),
        ));
    }
    let (included, excluded) = filters::of_rule(&scope, rule)?;
    body.require("match", Test::sure(included));
    body.require("exclude", Test::sure(excluded));
    body.require("preconditions", conditions::preconditions(&scope, rule)?);
    match action {
        Action::Validate if rule.at(&["validate", "cel"]).is_some() => written::translate(&scope, rule, &mut body)?,
        Action::Validate => validate::translate(&scope, rule, enforces(spec, rule), &mut body)?,
        Action::Mutate => mutate::translate(&scope, rule, &mut body)?,
        Action::Generate => generate::translate(&scope, rule, &mut body)?,
    }
    let Body { draft, conditions, entries, used, .. } = body;
    let (constraints, variables) = (reach.constraints(&operations), draft.variables(used.iter()));
    Ok(Rule { action, constraints, conditions, variables, entries, draft, operations })
}

/// Whether a rule has no effect under the scope's one operation.
fn is_idle(scope: &Scope, rule: Json<'_>) -> bool {
    let is_left_out =
        filters::of_rule(scope, rule).is_ok_and(|(included, excluded)| included == FALSE || excluded == FALSE);
    is_left_out
        || conditions::preconditions(scope, rule).is_ok_and(|test| {
            let passes = || scope.operations == ["DELETE"] && validate::always_passes(scope, rule);
            !test.may_raise && (test.holds == FALSE || passes())
        })
}

impl Body {
    /// The API server evaluates match conditions too, and refuses the request if one raises an error, even for a policy
    /// that only audits. So a test that may do so stays inside the policy.
    fn require(&mut self, name: &str, test: Test) {
        match self.draft.portable(&test.holds).filter(|_| !test.may_raise && !self.guard.may_raise) {
            Some(TRUE) => {}
            Some(condition) => self.conditions.push((name.into(), condition)),
            None => self.guard = self.guard.clone().and(test),
        }
    }

    /// The guard, by a name.
    fn applies(&self) -> Test {
        match &self.guard.holds {
            Expr::Bool(_) => self.guard.clone(),
            holds => Test {
                holds: self.draft.define("applies", self.draft.share_lists(holds.clone())),
                ..self.guard.clone()
            },
        }
    }

    fn code(&mut self, expr: Expr) -> Yaml {
        let expr = self.draft.share_lists(expr);
        let code = Yaml::code(&expr);
        self.used.push(expr);
        code
    }
}
