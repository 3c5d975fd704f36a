//! Validate rules with `deny`, `pattern`, `anyPattern` or `foreach`.

use ephor_json::Json;

use super::conditions::{self, Test};
use super::pattern::Pattern;
use super::{Body, filters};
use crate::cel::{self, Expr, FALSE, Op, TRUE, and, choose, not, or, text};
use crate::data::Kind;
use crate::output::Yaml;
use crate::query::{Scope, Value};
use crate::source::{given, items, only};
use crate::{Result, Style, refuse};

/// One validation.
struct Check {
    ok: Test,
    /// When the rule is skipped, if a match condition could say so.
    skip: Expr,
    message: Expr,
}

pub(super) fn translate(scope: &Scope, rule: Json<'_>, enforces: bool, body: &mut Body) -> Result<()> {
    let source = rule.get("validate").unwrap_or_default();
    only(source, "allowExistingViolations anyPattern deny failureAction foreach message pattern")?;
    let mut checks = checks(scope, source)?;
    if let [Check { ok, skip, .. }] = checks.as_mut_slice() {
        lift_skip(ok, skip, body);
    }
    let forgives = enforces
        && source.get("allowExistingViolations") != Some(Json::Bool(false))
        && given(rule, "preconditions").is_none();
    let forgiven = if forgives { violated_before(scope, rule)? } else { FALSE };
    for Check { ok, message, .. } in checks {
        let ok = body.applies().not().or(ok.or(Test::sure(forgiven.clone())));
        let expression = if scope.survey().style == Style::Exact { and([ok.defined, ok.holds]) } else { ok.holds };
        let message = match message {
            Expr::Str(known) if known.is_empty() => {
                ("message", Yaml::Text(format!("rule {} failed", rule.text_at(&["name"]))))
            }
            // Kubernetes refuses a line break in a message.
            Expr::Str(known) => ("message", Yaml::Text(known.split_whitespace().collect::<Vec<_>>().join(" "))),
            computed => ("messageExpression", body.code(as_string(computed))),
        };
        let entry = Yaml::map([("expression", body.code(expression)), message]);
        body.entries.push(entry);
    }
    Ok(())
}

pub(super) fn always_passes(scope: &Scope, rule: Json<'_>) -> bool {
    let checks =
        given(rule, "validate").filter(|source| source.get("cel").is_none()).map(|source| checks(scope, source));
    matches!(checks, Some(Ok(checks)) if checks.iter().all(|check| check.ok.holds == TRUE && !check.ok.may_raise))
}

/// Turns the conditional anchors at the top of a pattern into a match condition, so that a skip stays one.
fn lift_skip(ok: &mut Test, skip: &Expr, body: &mut Body) {
    let (skips, mut parts) = (skip.clone().operands(&Op::Or), ok.holds.clone().operands(&Op::Or));
    if !ok.may_raise && body.draft.portable(skip).is_some() && skips.iter().all(|own| parts.contains(own)) {
        parts.retain(|part| !skips.contains(part));
        ok.holds = or(parts);
        body.require("anchors", Test::sure(not(skip.clone())));
    }
}

/// An enforced rule lets an update through if the old object violates it too.
fn violated_before(scope: &Scope, rule: Json<'_>) -> Result<Expr> {
    let is_update = scope.is_operation(&["UPDATE"]);
    let mut past = Scope::new(&scope.draft, &["CREATE"]);
    past.is_past = true;
    let past = past.with_context(rule)?;
    let (included, excluded) = filters::of_rule(&past, rule)?;
    let oks = checks(&past, rule.get("validate").unwrap_or_default())?.into_iter().map(|check| check.ok);
    let violated = oks.rev().fold(Test::sure(FALSE), |rest, ok| ok.not().or_violation(rest));
    Ok(match and([is_update, included, excluded, violated.defined, violated.holds]) {
        FALSE => FALSE,
        test => scope.draft.define("violatedBefore", scope.draft.share_lists(test)),
    })
}

fn checks(scope: &Scope, source: Json<'_>) -> Result<Vec<Check>> {
    // A pattern on the whole object gives no result on DELETE.
    let pod = Value { has: not(scope.is_operation(&["DELETE"])), ..scope.pod() };
    form(scope, source, source.text_at(&["message"]), &pod)
}

/// `subject` is what patterns apply to.
fn form(scope: &Scope, source: Json<'_>, message: &str, subject: &Value) -> Result<Vec<Check>> {
    if let Some(deny) = source.get("deny").filter(|deny| !deny.is_null()) {
        let conditions = deny.get("conditions").unwrap_or_default();
        let listed =
            [conditions.as_array().unwrap_or_default(), items(conditions, "any"), items(conditions, "all")].concat();
        let texts = [message].into_iter().chain(listed.iter().map(|condition| condition.text_at(&["message"])));
        let message = scope.message(&texts.filter(|own| !own.is_empty()).map(str::trim).collect::<Vec<_>>().join("; "));
        return Ok(vec![Check { ok: conditions::denial(scope, conditions)?.not(), skip: FALSE, message }]);
    }
    let patterns =
        source.get("pattern").filter(|it| !it.is_null()).map_or(items(source, "anyPattern").into(), |only| vec![only]);
    if !patterns.is_empty() {
        let judge = Pattern::new(scope);
        let outcomes = patterns.iter().map(|&own| judge.judge(own, &subject.assumed())).collect::<Result<Vec<_>>>()?;
        let (ok, skip) = match outcomes.as_slice() {
            [only] => (only.ok.clone(), only.skip.clone()),
            _ => (
                or(outcomes.iter().map(|own| own.passes()).chain([and(outcomes.iter().map(|own| own.skip.clone()))])),
                FALSE,
            ),
        };
        let ok = Test::sure(or([not(subject.has.clone()), and([judge.defined(), ok])]));
        return Ok(vec![Check { ok, skip, message: scope.message(message) }]);
    }
    let mut checks: Vec<Check> = Vec::new();
    for &entry in items(source, "foreach") {
        let check = each(scope, entry, message, subject)?;
        match checks.last_mut() {
            Some(last) if last.message == check.message => {
                last.ok = last.ok.clone().not().or_violation(check.ok.not()).not()
            }
            _ => checks.push(check),
        }
    }
    if checks.is_empty() { refuse("the rule has nothing to validate with") } else { Ok(checks) }
}

fn each(scope: &Scope, entry: Json<'_>, message: &str, outer: &Value) -> Result<Check> {
    only(entry, "anyPattern context deny elementScope foreach list pattern preconditions")?;
    let found = scope.bare_query(entry.text_at(&["list"]))?;
    let list = found.as_loop();
    let (variable, element) = list.item();
    let inner = scope.enter(&element, None).with_context(entry)?;
    let is_scoped =
        entry.get("elementScope") != Some(Json::Bool(false)) && matches!(element.kind(), Kind::Map | Kind::Unknown);
    // An element whose preconditions raise an error is passed over.
    let applies = conditions::preconditions(&inner, entry)?;
    let checks = form(&inner, entry, message, if is_scoped { &element } else { outer })?;
    let messages = checks.iter().rev().map(|check| (&check.ok.holds, check.message.clone()));
    let message =
        messages.fold(None, |rest, (ok, own)| Some(rest.map_or(own.clone(), |rest| choose(ok.clone(), rest, own))));
    let violated = checks.into_iter().rev().fold(Test::sure(FALSE), |rest, check| check.ok.not().or_violation(rest));
    let ok = Test::sure(and([applies.defined, applies.holds])).and(violated).not();
    let message = match message.unwrap_or(text("")) {
        own if own.mentions(&variable) => {
            cel::map(list.get.clone(), &variable, not(ok.holds.clone()), as_string(own)).at(Expr::Number(0.0))
        }
        own => own,
    };
    // Whether an old object is forgiven depends on which comes first, an error or a violation.
    let defined = if (scope.is_past || scope.survey().style == Style::Exact) && ok.defined != TRUE {
        let stops = not(and([ok.defined.clone(), ok.holds.clone()]));
        let first = cel::map(list.get.clone(), &variable, stops, ok.defined).maybe(Expr::Number(0.0));
        first.method("orValue", [TRUE]).equals(TRUE)
    } else {
        cel::all(list.get.clone(), &variable, ok.defined)
    };
    let ok = Test {
        holds: cel::all(list.get.clone(), &variable, ok.holds),
        defined: and([found.valid.clone(), defined]),
        may_raise: (ok.may_raise || found.valid != TRUE) && list.get != cel::EMPTY_LIST,
    };
    scope.survey().charge([&ok.holds, &ok.defined, &message])?;
    Ok(Check { ok, skip: FALSE, message })
}

/// A message must have the static type `string`.
fn as_string(message: Expr) -> Expr {
    match &message {
        Expr::Node(Op::Plus, parts) if parts.iter().any(|part| part.as_str().is_some()) => message,
        Expr::Str(_) | Expr::Node(Op::Call("string"), _) => message,
        _ => cel::call("string", [message]),
    }
}
