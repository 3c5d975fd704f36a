//! What every `foreach` entry has, whatever it does with an element.

use ephor_api::classic as api;
use ephor_jmespath::Error;
use ephor_json::{Footprint, Json};

use super::conditions::Conditions;
use super::context::{Context, Expression};
use super::scope::Scope;
use crate::evaluate::Halt;

#[derive(Debug)]
pub(super) struct Loop {
    pub(super) list: Expression,
    context: Context,
    preconditions: Conditions,
}

impl Loop {
    pub(super) fn compile(
        list: &str,
        context: &[api::ContextEntry],
        conditions: Option<&api::AnyAllConditions>,
    ) -> Self {
        let (context, preconditions) = (Context::compile(context), Conditions::typed(conditions));
        Loop { list: Expression::compile(list), context, preconditions }
    }

    pub(super) fn mark(&self, footprint: &mut Footprint) {
        self.list.mark(footprint);
        self.preconditions.mark(footprint);
    }

    /// Each element with its position. A value that is no list is a list of one, and nulls are passed over.
    pub(super) fn elements<'a>(
        &'a self,
        scope: Scope<'_, 'a>,
    ) -> Result<impl DoubleEndedIterator<Item = (usize, Json<'a>)> + use<'a>, Error> {
        scope.trace().settle("list");
        let items: &[Json<'a>] = match self.list.run(scope, None)? {
            Json::Array(items) => items,
            other => scope.run.scene.arena.alloc_slice_copy(&[other]),
        };
        if !scope.run.budget.spend(items.len()) {
            return Err(ephor_jmespath::Limit::Steps.into());
        }
        Ok(items.iter().copied().enumerate().filter(|(_, item)| !item.is_null()))
    }

    /// The scope of one element, or `None` if its preconditions do not hold. An error is theirs too.
    pub(super) fn enter<'r, 'a>(
        &'a self,
        scope: Scope<'r, 'a>,
        index: usize,
        element: Json<'a>,
    ) -> Result<Option<Scope<'r, 'a>>, Halt> {
        if scope.run.budget.is_spent() {
            return Ok(None);
        }
        scope.trace().element(element);
        let _preconditions = scope.trace().enter("preconditions");
        let scope = scope.with_element(index, element).enter_context(&self.context)?;
        Ok(self.preconditions.test(scope)?.holds.then_some(scope))
    }
}
