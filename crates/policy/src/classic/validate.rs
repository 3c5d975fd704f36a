//! Validate rules with `deny`, `pattern`, `anyPattern` or `foreach`.

use std::borrow::Cow;

use ephor_api::classic as api;
use ephor_jmespath::{Error, Template};
use ephor_json::{Footprint, Json};
use serde_json::Value;

use super::conditions::{Conditions, Message, Verdict};
use super::foreach::Loop;
use super::pattern::{Mismatch, Pattern};
use super::scope::Scope;
use super::{as_text, template};
use crate::evaluate::Halt;
use crate::go_type::go_type;
use crate::{Needed, Outcome, SkipReason};

/// What one byte of a pattern with variables costs to compile.
pub(super) const STEPS_PER_PATTERN_BYTE: usize = 8;

#[derive(Debug)]
pub(super) struct Validation {
    rule: Box<str>,
    message: Option<Message>,
    check: Check,
}

/// Each has the message that it gives on a pass.
#[derive(Debug)]
enum Check {
    Deny(Conditions, Box<str>),
    Pattern(Patterns, Box<str>),
    AnyPattern(Patterns, Vec<Box<str>>),
    ForEach(Vec<ForEach>),
}

#[derive(Debug)]
enum Patterns {
    Fixed(Vec<Pattern>),
    /// Compiled once its variables are known. It gives one pattern, or for `anyPattern` a list.
    Variable(Template),
}

#[derive(Debug)]
struct ForEach {
    each: Loop,
    element_scope: Option<bool>,
    check: Option<Check>,
}

/// An outcome with its message, or `None` for no result.
pub(super) type Finding<'p> = Option<(Outcome, Cow<'p, str>)>;

impl Validation {
    /// `None` if the rule has none of the four forms.
    pub(super) fn compile(rule: &str, source: &api::Validation) -> Result<Option<Self>, String> {
        let api::Validation { deny, pattern, any_pattern, foreach, .. } = source;
        let check = Check::compile(rule, deny.as_ref(), pattern, any_pattern, foreach)?;
        Ok(check.map(|check| Validation { rule: rule.into(), message: Message::compile(&source.message), check }))
    }

    pub(super) fn run<'p: 'a, 'a>(&'p self, scope: Scope<'_, 'a>) -> Result<Finding<'p>, Needed> {
        self.check(&self.check, scope, scope.run.scene.request.object)
    }

    pub(super) fn mark(&self, footprint: &mut Footprint) {
        self.check.mark(footprint);
    }

    /// `subject` is what patterns apply to. It is null on DELETE, until a loop puts an element there.
    fn check<'p: 'a, 'a>(
        &'p self,
        check: &'p Check,
        scope: Scope<'_, 'a>,
        subject: Json<'a>,
    ) -> Result<Finding<'p>, Needed> {
        let checked = match check {
            Check::ForEach(entries) => return self.each(entries, scope, subject),
            Check::Pattern(..) | Check::AnyPattern(..) if subject.is_null() => return Ok(None),
            Check::Deny(conditions, passed) => self.deny(conditions, passed, scope),
            Check::Pattern(patterns, passed) => self.pattern(patterns, passed, scope, subject),
            Check::AnyPattern(patterns, passed) => self.any_pattern(patterns, passed, scope, subject),
        };
        Ok(Some(Halt::split(checked)?.unwrap_or_else(|cause| (Outcome::Error, cause.into()))))
    }

    fn deny<'p: 'a, 'a>(
        &'p self,
        conditions: &'p Conditions,
        passed: &'p str,
        scope: Scope<'_, 'a>,
    ) -> Result<(Outcome, Cow<'p, str>), Halt> {
        let _conditions = scope.trace().enter(if conditions.is_empty() { "deny" } else { "deny.conditions" });
        let verdict = conditions.test(scope).map_err(|halt| halt.within("failed to check deny conditions"))?;
        if !verdict.holds {
            return Ok((Outcome::Pass, passed.into()));
        }
        let message = Halt::split(self.denial(&verdict, scope))?.unwrap_or_else(|_| verdict.written());
        Ok((Outcome::Fail, message.into()))
    }

    fn denial<'a>(&'a self, verdict: &Verdict<'a>, scope: Scope<'_, 'a>) -> Result<String, Halt> {
        let render = |message: &'a Message| scope.render(&message.template);
        let own = self.message.as_ref().map(render).transpose()?;
        let others = verdict.messages.iter().copied().map(render).collect::<Result<Vec<_>, _>>()?;
        Ok(match (own, others.as_slice()) {
            (None, []) => format!("validation error: rule {} failed", self.rule),
            (Some(only), []) | (None, &[only]) => only
                .as_str()
                .unwrap_or("the produced message didn't resolve to a string, check your policy definition.")
                .into(),
            _ => {
                let others = others.into_iter().map(as_text).collect::<Vec<_>>().join(verdict.separator);
                own.map_or(String::new(), |own| as_text(own) + "; ") + &others
            }
        })
    }

    fn pattern<'p: 'a, 'a>(
        &'p self,
        patterns: &'p Patterns,
        passed: &'p str,
        scope: Scope<'_, 'a>,
        subject: Json<'a>,
    ) -> Result<(Outcome, Cow<'p, str>), Halt> {
        let (mut compiled, _pattern) = (Vec::new(), scope.trace().enter("pattern"));
        let patterns = patterns.resolve(scope, false, &mut compiled)?;
        patterns.iter().for_each(|pattern| pattern.trace("", subject, scope));
        let rule = &self.rule;
        let (outcome, ending, cause) = match patterns.iter().try_for_each(|one| one.judge(subject, &scope.run.budget)) {
            Ok(()) => return Ok((Outcome::Pass, passed.into())),
            Err(Mismatch::Skip(cause)) => return Ok((Outcome::Skip(SkipReason::Conditions), cause.into())),
            Err(Mismatch::Fail { path, cause }) => (Outcome::Fail, format!("rule {rule} failed at path {path}"), cause),
            Err(Mismatch::Error(cause)) => (Outcome::Error, format!("rule {rule} execution error: {cause}"), cause),
        };
        Ok((outcome, self.violation(&ending, &cause, scope)?.into()))
    }

    fn any_pattern<'p: 'a, 'a>(
        &'p self,
        patterns: &'p Patterns,
        passed: &'p [Box<str>],
        scope: Scope<'_, 'a>,
        subject: Json<'a>,
    ) -> Result<(Outcome, Cow<'p, str>), Halt> {
        let (mut compiled, budget, rule) = (Vec::new(), &scope.run.budget, &self.rule);
        let _patterns = scope.trace().enter("anyPattern");
        let patterns = patterns.resolve(scope, true, &mut compiled)?;
        if let Some(index) = patterns.iter().position(|pattern| pattern.holds(subject, budget)) {
            scope.trace().tested(format_args!("[{index}]"), true, || {});
            let message = passed.get(index).map_or_else(|| any_passed(rule, index).into(), |text| Cow::from(&**text));
            return Ok((Outcome::Pass, message));
        }
        let (mut failures, mut skips) = (Vec::new(), Vec::new());
        for (index, pattern) in patterns.iter().enumerate() {
            pattern.trace(format_args!("[{index}]"), subject, scope);
            match pattern.judge(subject, budget) {
                Ok(()) => {}
                Err(Mismatch::Fail { path, .. }) => {
                    failures.push(format!("rule {rule}[{index}] failed at path {path}"))
                }
                Err(Mismatch::Error(cause)) => failures.push(format!("rule {rule}[{index}] failed: {cause}")),
                Err(Mismatch::Skip(cause)) => skips.push(format!("rule {rule}[{index}] skipped: {cause}")),
            }
        }
        Ok(match (failures.join(" "), skips.is_empty()) {
            (failures, _) if !failures.is_empty() => {
                (Outcome::Fail, self.violation(&failures, &failures, scope)?.into())
            }
            (_, false) => (Outcome::Skip(SkipReason::Conditions), skips.join(" ").into()),
            (_, true) => (Outcome::Pass, self.message.as_ref().map_or("", |message| &message.written).into()),
        })
    }

    fn violation<'a>(&'a self, ending: &str, cause: &str, scope: Scope<'_, 'a>) -> Result<String, Needed> {
        let Some(message) = &self.message else { return Ok(format!("validation error: {ending}")) };
        Ok(match Halt::split(scope.render(&message.template))?.map(as_text) {
            Ok(text) => format!("validation error: {}. {ending}", text.strip_suffix('.').unwrap_or(&text)),
            Err(_) => {
                format!("validation error: variables substitution error in rule {} execution error: {cause}", self.rule)
            }
        })
    }

    /// Kyverno passes over most errors in a list or an element's preconditions, and policies rely on that for optional
    /// fields. A failed lookup or a spent budget is never passed over.
    fn each<'p: 'a, 'a>(
        &'p self,
        entries: &'p [ForEach],
        scope: Scope<'_, 'a>,
        subject: Json<'a>,
    ) -> Result<Finding<'p>, Needed> {
        let error = |message: String| Some((Outcome::Error, message.into()));
        let impaired = &scope.run.impaired;
        let (mut passed, mut list_error) = (false, None);
        for (number, entry) in entries.iter().enumerate() {
            let _entry = scope.trace().enter(format_args!("foreach[{number}]"));
            let elements = match entry.each.elements(scope) {
                Ok(elements) => elements,
                Err(cause) if is_missing_key(&cause) && !impaired.get() => continue,
                Err(cause) => {
                    let cause = Halt::split::<()>(Err(scope.halt(cause)))?.err().unwrap_or_default();
                    list_error = error(format!("failed to evaluate list: {cause}"));
                    if impaired.get() {
                        return Ok(list_error);
                    }
                    continue;
                }
            };
            for (index, element) in elements {
                let subject = match (entry.element_scope, element) {
                    (None | Some(true), Json::Object(_)) => element,
                    (Some(true), _) => {
                        let cause = "cannot use elementScope=true foreach rules for elements that are not maps";
                        let types = format!("expected type=map got type={}", go_type(element));
                        return Ok(error(format!("failed to process foreach: {cause}, {types}")));
                    }
                    _ => subject,
                };
                let found = match (Halt::split(entry.each.enter(scope, index, element))?, &entry.check) {
                    (Ok(Some(scope)), Some(check)) => self.check(check, scope, subject)?,
                    (Err(cause), _) if impaired.get() => error(format!("failed to evaluate preconditions: {cause}")),
                    _ => None,
                };
                match found {
                    Some((Outcome::Pass, _)) => passed = true,
                    None | Some((Outcome::Skip(_), _)) => {}
                    Some((outcome, message)) => {
                        return Ok(Some((outcome, format!("validation failure: {message}").into())));
                    }
                }
            }
        }
        scope.trace().settle("foreach");
        Ok(if passed { Some((Outcome::Pass, "rule passed".into())) } else { list_error })
    }
}

fn is_missing_key(error: &Error) -> bool {
    match error {
        Error::MissingKey(_) => true,
        Error::Token { cause, .. } => is_missing_key(cause),
        // The list may be a context entry that reads an optional field.
        Error::Load(cause) => cause.contains("Unknown key"),
        _ => false,
    }
}

fn any_passed(rule: &str, index: usize) -> String {
    format!("validation rule '{rule}' anyPattern[{index}] passed.")
}

impl Check {
    fn mark(&self, footprint: &mut Footprint) {
        match self {
            Check::Deny(conditions, _) => conditions.mark(footprint),
            Check::Pattern(patterns, _) | Check::AnyPattern(patterns, _) => match patterns {
                Patterns::Fixed(patterns) => patterns.iter().for_each(|pattern| pattern.mark(footprint)),
                Patterns::Variable(template) => template.mark(footprint),
            },
            Check::ForEach(entries) => {
                for entry in entries {
                    footprint.add(entry);
                    entry.each.mark(footprint);
                    entry.check.iter().for_each(|check| check.mark(footprint));
                }
            }
        }
    }

    fn compile(
        rule: &str,
        deny: Option<&api::Deny>,
        pattern: &Value,
        any_pattern: &Value,
        foreach: &[api::ForEachValidation],
    ) -> Result<Option<Self>, String> {
        let passed = || format!("validation rule '{rule}' passed.").into();
        Ok(if let Some(deny) = deny {
            Some(Check::Deny(Conditions::compile(&deny.conditions), passed()))
        } else if !pattern.is_null() {
            Some(Check::Pattern(Patterns::compile(pattern, false), passed()))
        } else if !any_pattern.is_null() {
            let passed = (0..any_pattern.as_array().map_or(0, Vec::len)).map(|index| any_passed(rule, index).into());
            Some(Check::AnyPattern(Patterns::compile(any_pattern, true), passed.collect()))
        } else if !foreach.is_empty() {
            Some(Check::ForEach(foreach.iter().map(|entry| ForEach::compile(rule, entry)).collect::<Result<_, _>>()?))
        } else {
            None
        })
    }
}

impl ForEach {
    fn compile(rule: &str, source: &api::ForEachValidation) -> Result<Self, String> {
        let nested: Option<Vec<_>> = serde_path_to_error::deserialize(&source.foreach)
            .map_err(|cause| format!("a nested foreach cannot be read: {cause}"))?;
        let api::ForEachValidation { deny, pattern, any_pattern, .. } = source;
        Ok(ForEach {
            each: Loop::compile(&source.list, &source.context, source.preconditions.as_ref()),
            element_scope: source.element_scope,
            check: Check::compile(rule, deny.as_ref(), pattern, any_pattern, &nested.unwrap_or_default())?,
        })
    }
}

impl Patterns {
    fn compile(source: &Value, several: bool) -> Self {
        let template = template(source);
        let fixed = template.constant().and_then(|constant| compile_patterns(constant, several));
        fixed.map_or(Patterns::Variable(template), Patterns::Fixed)
    }

    fn resolve<'s, 'a: 's>(
        &'a self,
        scope: Scope<'_, 'a>,
        several: bool,
        compiled: &'s mut Vec<Pattern>,
    ) -> Result<&'s [Pattern], Halt> {
        let template = match self {
            Patterns::Fixed(patterns) => return Ok(patterns),
            Patterns::Variable(template) => template,
        };
        let value = scope.render(template).map_err(|halt| halt.within("variable substitution failed"))?;
        if scope.run.budget.spend(super::context::size(value).saturating_mul(STEPS_PER_PATTERN_BYTE)) {
            let not_a_list = || Halt::Failed("failed to deserialize anyPattern, expected type array".into());
            *compiled = compile_patterns(value, several).ok_or_else(not_a_list)?;
        }
        Ok(compiled)
    }
}

fn compile_patterns(value: Json<'_>, several: bool) -> Option<Vec<Pattern>> {
    let patterns = if several { value.as_array()? } else { std::slice::from_ref(&value) };
    Some(patterns.iter().copied().map(Pattern::compile).collect())
}
