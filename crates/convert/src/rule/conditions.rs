//! Preconditions and `deny`. Kyverno stops at the first error, where CEL's `&&` and `||` would look further.

use ephor_json::Json;

use super::operators;
use crate::Result;
use crate::cel::{Expr, FALSE, TRUE, and, choose, not, or};
use crate::query::Scope;
use crate::source::items;

#[derive(Clone)]
pub(crate) struct Test {
    pub(crate) holds: Expr,
    /// Whether Kyverno gets to an answer. If not, `holds` should raise an error.
    pub(crate) defined: Expr,
    pub(crate) may_raise: bool,
}

impl Test {
    pub(super) fn sure(holds: Expr) -> Test {
        Test { holds, defined: TRUE, may_raise: false }
    }

    pub(super) fn not(self) -> Test {
        Test { holds: not(self.holds), ..self }
    }

    /// `next` is tried only if this holds.
    pub(super) fn and(self, next: Test) -> Test {
        let defined = and([self.defined, or([not(self.holds.clone()), next.defined])]);
        let may_raise = self.may_raise || next.may_raise && self.holds != FALSE;
        let holds = if self.may_raise { choose(self.holds, next.holds, FALSE) } else { and([self.holds, next.holds]) };
        Test { holds, defined, may_raise }
    }

    pub(super) fn or(self, next: Test) -> Test {
        self.not().and(next.not()).not()
    }

    /// The same for a test of a violation: if `next` finds one, it hardly matters that this raised an error.
    pub(super) fn or_violation(self, next: Test) -> Test {
        let holds = or([self.holds.clone(), next.holds.clone()]);
        Test { holds, ..self.or(next) }
    }
}

pub(super) fn preconditions(scope: &Scope, owner: Json<'_>) -> Result<Test> {
    block(scope, owner.get("preconditions").unwrap_or_default(), Test::or)
}

pub(super) fn denial(scope: &Scope, conditions: Json<'_>) -> Result<Test> {
    block(scope, conditions, Test::or_violation)
}

/// Here `all` goes first, and an empty `any` holds.
pub(crate) fn of_exception(scope: &Scope, conditions: Json<'_>) -> Result<Test> {
    let any = Some(items(conditions, "any")).filter(|any| !any.is_empty());
    let any = any.map_or(Ok(Test::sure(TRUE)), |any| chain(scope, any, FALSE, Test::or))?;
    Ok(chain(scope, items(conditions, "all"), TRUE, Test::and)?.and(any))
}

fn block(scope: &Scope, conditions: Json<'_>, or: fn(Test, Test) -> Test) -> Result<Test> {
    let all = chain(scope, conditions.as_array().unwrap_or(items(conditions, "all")), TRUE, Test::and)?;
    let Some(any) = conditions.get("any").and_then(Json::as_array) else { return Ok(all) };
    let any = chain(scope, any, FALSE, if all.holds == TRUE { or } else { Test::or })?;
    // Kyverno evaluates both, whatever the other gives.
    let defined = and([any.defined.clone(), all.defined.clone()]);
    Ok(Test { defined, ..if all.may_raise { all.and(any) } else { any.and(all) } })
}

fn chain(scope: &Scope, conditions: &[Json<'_>], neutral: Expr, join: fn(Test, Test) -> Test) -> Result<Test> {
    conditions.iter().rev().try_fold(Test::sure(neutral), |rest, &condition| {
        let test = join(one(scope, condition)?, rest);
        scope.survey().charge([&test.holds, &test.defined]).map(|()| test)
    })
}

fn one(scope: &Scope, condition: Json<'_>) -> Result<Test> {
    let side = |field| scope.document(condition.get(field).unwrap_or_default());
    let (key, value) = (side("key")?, side("value")?);
    let holds = operators::holds(scope, condition.text_at(&["operator"]), &key, &value)?;
    let defined = and([key.valid, value.valid]);
    Ok(Test { may_raise: defined != TRUE || scope.draft.may_miss(&holds), holds, defined })
}
