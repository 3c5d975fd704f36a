//! The conditions of preconditions, deny rules, exceptions and cleanup policies.

use bumpalo::collections::Vec as ArenaVec;
use ephor_api::classic as api;
use ephor_jmespath::Template;
use ephor_json::Footprint;
use serde_json::Value;

use super::operator::{Operator, Side};
use super::scope::Scope;
use super::template;
use crate::evaluate::Halt;

/// The default has no conditions, and holds.
#[derive(Debug, Default)]
pub(super) struct Conditions {
    any: Option<Vec<Condition>>,
    all: Vec<Condition>,
    /// Written as a bare list.
    bare: bool,
    /// Why they could not be read.
    fault: Option<Box<str>>,
}

#[derive(Debug)]
struct Condition {
    key: Template,
    operator: Operator,
    value: Template,
    message: Option<Message>,
}

#[derive(Debug)]
pub(super) struct Message {
    pub(super) written: Box<str>,
    pub(super) template: Template,
}

pub(super) struct Verdict<'a> {
    pub(super) holds: bool,
    /// Those of the tested conditions that agree with `holds`.
    pub(super) messages: &'a [&'a Message],
    pub(super) separator: &'static str,
}

impl Conditions {
    /// Reads a free-form field: nothing, a list, or a map with `any` and `all`.
    pub(super) fn compile(source: &Value) -> Self {
        let list = |source: &Value| match source {
            Value::Null => Ok(None),
            Value::Array(items) => items.iter().map(Condition::compile).collect::<Result<_, _>>().map(Some),
            _ => Err("conditions must be a list, or a map with the lists any and all".to_owned()),
        };
        let (any, all) = match source {
            Value::Object(_) => (source.get("any").map_or(Ok(None), list), source.get("all").map_or(Ok(None), list)),
            _ => (Ok(None), list(source)),
        };
        match (any, all) {
            (Ok(any), Ok(all)) => {
                Conditions { any, all: all.unwrap_or_default(), bare: source.is_array(), fault: None }
            }
            (Err(fault), _) | (_, Err(fault)) => Conditions { fault: Some(fault.into()), ..Self::default() },
        }
    }

    pub(super) fn typed(source: Option<&api::AnyAllConditions>) -> Self {
        Self::compile(&serde_json::to_value(source).unwrap_or_default())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.any.is_none() && self.all.is_empty()
    }

    pub(super) fn mark(&self, footprint: &mut Footprint) {
        for condition in self.any.iter().flatten().chain(&self.all) {
            footprint.add(condition);
            condition.key.mark(footprint);
            condition.value.mark(footprint);
        }
    }

    /// Both lists are tested, each as far as it needs to be, so an error in `all` shows even if `any` has failed.
    #[inline]
    pub(super) fn test<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<Verdict<'a>, Halt> {
        self.check()?;
        if self.is_empty() {
            scope.trace().keep(true);
            return Ok(Verdict { holds: true, messages: &[], separator: "" });
        }
        self.test_lists(scope)
    }

    fn test_lists<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<Verdict<'a>, Halt> {
        let arena = scope.run.scene.arena;
        let (mut agreeing, mut objecting) = (ArenaVec::new_in(arena), ArenaVec::new_in(arena));
        let mut finds = |list: &str, conditions: &'a [Condition], wanted: bool| {
            for (index, condition) in conditions.iter().enumerate() {
                let holds = condition.test(list, index, scope)?;
                if holds { &mut agreeing } else { &mut objecting }.extend(&condition.message);
                if holds == wanted {
                    return Ok(true);
                }
            }
            Ok::<_, Halt>(false)
        };
        let any = self.any.as_ref().map_or(Ok(true), |any| finds("any", any, true))?;
        let holds = !finds(if self.bare { "" } else { "all" }, &self.all, false)? && any;
        scope.trace().keep(holds);
        let messages = if holds { agreeing } else { objecting }.into_bump_slice();
        Ok(Verdict { holds, messages, separator: if self.bare && holds { ";" } else { "; " } })
    }

    /// The test of exceptions and cleanup policies: `all` goes first, and an empty `any` holds.
    pub(super) fn hold_all_first<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<bool, Halt> {
        self.check()?;
        let any = self.any.as_deref().unwrap_or_default();
        if self.all.is_empty() && any.is_empty() {
            return Ok(true);
        }
        let _conditions = scope.trace().enter("conditions");
        let decided = |holds| {
            scope.trace().keep(holds);
            Ok(holds)
        };
        for (index, condition) in self.all.iter().enumerate() {
            if !condition.test("all", index, scope)? {
                return decided(false);
            }
        }
        for (index, condition) in any.iter().enumerate() {
            if condition.test("any", index, scope)? {
                return decided(true);
            }
        }
        decided(any.is_empty())
    }

    fn check(&self) -> Result<(), Halt> {
        self.fault.as_deref().map_or(Ok(()), |fault| Err(Halt::Failed(fault.into())))
    }
}

impl Condition {
    fn compile(source: &Value) -> Result<Self, String> {
        let field = |name| source.get(name).unwrap_or(&Value::Null);
        let name = field("operator").as_str().unwrap_or_default();
        Ok(Condition {
            key: template(field("key")),
            operator: Operator::parse(name).ok_or_else(|| format!("{name:?} is not a condition operator"))?,
            value: template(field("value")),
            message: field("message").as_str().and_then(Message::compile),
        })
    }

    #[inline]
    fn test<'a>(&'a self, list: &str, index: usize, scope: Scope<'_, 'a>) -> Result<bool, Halt> {
        scope.trace().test(format_args!("{list}[{index}]"), || self.holds(scope))
    }

    fn holds<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<bool, Halt> {
        let side = |template: &'a Template, failure| {
            let value = scope.render(template).map_err(|halt| halt.within(failure))?;
            Ok::<_, Halt>(Side { value, written: template.constant().is_some() })
        };
        let key = side(&self.key, "failed to substitute variables in condition key")?;
        let value = side(&self.value, "failed to substitute variables in condition value")?;
        Ok(self.operator.holds(key, value, &scope.run.budget))
    }
}

impl Message {
    /// `None` if it is empty.
    pub(super) fn compile(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Message { written: text.into(), template: Template::text(text) })
    }
}

impl Verdict<'_> {
    /// The messages with their variables left in.
    pub(super) fn written(&self) -> String {
        self.messages.iter().map(|message| &*message.written).collect::<Vec<_>>().join(self.separator)
    }
}
