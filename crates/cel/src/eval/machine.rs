//! The state of an evaluation: its budgets, its memory, and its door to the outside.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Write};

use bumpalo::collections::{String as ArenaString, Vec as ArenaVec};
use ephor_formats::re2::{self, Regex};
use ephor_json::{Arena, Json};
use ephor_lookup::{Answers, Failure, Lookup, Miss};

use super::fault::Cause;
use super::{Fallible, Fault, Inputs, Outcome};
use crate::dialect::Feature;
use crate::program::Variable;
use crate::value::{List, Opaque, Value};
use crate::{EvalError, Images, Program, Stop, limits};

/// What compiling a pattern at run time costs. Counted repeats and Unicode classes can make a short one large.
const PATTERN_STEPS: usize = 2000;
const EXPANDING_PATTERN_STEPS: usize = 40_000;

/// How many such patterns an evaluation keeps.
const KEPT_PATTERNS: usize = 64;

const LOOKUP_STEPS: usize = 20;

pub(crate) struct Machine<'a> {
    pub(crate) arena: &'a Arena,
    pub(crate) answers: &'a Answers,
    pub(crate) inputs: Inputs<'a>,
    pub(crate) images: Option<&'a dyn Images>,
    pub(crate) generated: RefCell<Vec<(&'a str, Json<'a>)>>,
    /// Which stream of random values this is, and how many have been drawn from it.
    pub(crate) stream: &'a str,
    pub(crate) draws: Cell<u64>,
    pub(super) variables: &'a [Variable],
    pub(super) computed: &'a [Cell<Option<Outcome<'a>>>],
    pub(super) namespace: Cell<Option<(&'a str, Json<'a>)>>,
    /// The steps left to the running expression, and those that the evaluation has left beyond them.
    steps: Cell<u64>,
    spare_steps: Cell<u64>,
    bytes: Cell<usize>,
    needed: Cell<Option<Box<Lookup>>>,
    pub(super) cut_short: Cell<bool>,
    patterns: RefCell<Vec<(&'a str, Regex)>>,
}

impl<'a> Machine<'a> {
    #[inline]
    pub(super) fn new(arena: &'a Arena, answers: &'a Answers, variables: &'a [Variable], inputs: Inputs<'a>) -> Self {
        Machine {
            arena,
            answers,
            inputs,
            images: None,
            generated: RefCell::default(),
            stream: "",
            draws: Cell::new(0),
            variables,
            computed: arena.alloc_slice_fill_default(variables.len()),
            namespace: Cell::new(None),
            steps: Cell::new(answers.steps_up_to(limits::EVALUATION_STEPS) as u64),
            spare_steps: Cell::new(0),
            bytes: Cell::new(limits::PRODUCED_BYTES),
            needed: Cell::new(None),
            cut_short: Cell::new(false),
            patterns: RefCell::default(),
        }
    }

    pub(crate) fn for_constants(arena: &'a Arena, answers: &'a Answers) -> Self {
        let (steps, bytes) = (Cell::new(limits::FOLDING.into()), Cell::new(limits::FOLDING.into()));
        Machine { steps, bytes, ..Machine::new(arena, answers, &[], Inputs::default()) }
    }

    /// Runs an expression, or a variable within one, on a step budget of its own.
    pub(super) fn run(&self, program: &'a Program) -> Outcome<'a> {
        let limit = if program.dialect.has(Feature::Strict) { limits::EXPRESSION_STEPS } else { u64::MAX };
        let outer = self.steps.get();
        self.allot(limit);
        let outcome = self.eval(&program.root, None);
        self.allot(outer);
        outcome
    }

    fn allot(&self, steps: u64) {
        let left = self.steps.get() + self.spare_steps.get();
        self.steps.set(steps.min(left));
        self.spare_steps.set(left.saturating_sub(steps));
    }

    #[inline]
    pub(crate) fn step(&self, count: usize) -> Fallible<'a, ()> {
        let left = self.steps.get().checked_sub(count as u64);
        self.steps.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(|| {
            self.answers.note_out_of_steps();
            Fault(&Cause::Steps)
        })
    }

    /// Pays for reading so many bytes.
    #[inline]
    pub(crate) fn read(&self, bytes: usize) -> Fallible<'a, ()> {
        self.step(bytes / limits::BYTES_PER_STEP)
    }

    /// Pays for one part of a value, at this depth within it.
    #[inline]
    pub(crate) fn visit(&self, depth: usize, bytes: usize) -> Fallible<'a, ()> {
        if depth > limits::VALUE_DEPTH { Err(Fault(&Cause::Depth)) } else { self.read(limits::BYTES_PER_STEP + bytes) }
    }

    /// Pays for memory before it is taken.
    #[inline]
    pub(crate) fn reserve(&self, bytes: usize) -> Fallible<'a, ()> {
        self.bytes.set(self.bytes.get().checked_sub(bytes).ok_or(Fault::BYTES)?);
        Ok(())
    }

    /// The bytes that may still be reserved.
    pub(crate) fn room(&self) -> usize {
        self.bytes.get()
    }

    #[inline]
    pub(crate) fn keep<T>(&self, value: T) -> Fallible<'a, &'a T> {
        self.reserve(size_of::<T>())?;
        Ok(self.arena.alloc(value))
    }

    /// Room for so many items, and no more.
    #[inline]
    pub(crate) fn vector<T>(&self, capacity: usize) -> Fallible<'a, ArenaVec<'a, T>> {
        self.reserve(capacity.saturating_mul(size_of::<T>()))?;
        Ok(ArenaVec::with_capacity_in(capacity, self.arena))
    }

    /// Adds to a vector whose length was not known.
    pub(crate) fn push<T>(&self, items: &mut ArenaVec<'a, T>, item: T) -> Fallible<'a, ()> {
        if items.len() == items.capacity() {
            self.reserve(items.len().max(1) * 2 * size_of::<T>())?;
        }
        items.push(item);
        Ok(())
    }

    pub(crate) fn list(&self, items: impl Iterator<Item = Value<'a>>) -> Outcome<'a> {
        let mut list = self.vector(items.size_hint().0)?;
        items.into_iter().try_for_each(|item| self.push(&mut list, item))?;
        Ok(Value::List(List::Built(list.into_bump_slice())))
    }

    #[inline]
    pub(crate) fn optional(&self, value: Option<Value<'a>>) -> Outcome<'a> {
        Ok(Value::Optional(value.map(|value| self.keep(value)).transpose()?))
    }

    pub(crate) fn opaque(&self, value: Opaque<'a>) -> Outcome<'a> {
        self.keep(value).map(Value::Opaque)
    }

    pub(crate) fn bytes(&self, bytes: &[u8]) -> Outcome<'a> {
        self.reserve(bytes.len())?;
        Ok(Value::Bytes(self.arena.alloc_slice_copy(bytes)))
    }

    pub(crate) fn string(&self, text: impl Display) -> Outcome<'a> {
        self.print(text).map(Value::Str)
    }

    pub(crate) fn print(&self, text: impl Display) -> Fallible<'a, &'a str> {
        let mut out = self.writer();
        out.show(text)?;
        Ok(out.finish())
    }

    pub(crate) fn writer(&self) -> Writer<'_, 'a> {
        Writer { machine: self, text: ArenaString::new_in(self.arena) }
    }

    #[cold]
    pub(crate) fn fault(&self, text: impl Display) -> Fault<'a> {
        self.print(text).map_or_else(|fault| fault, |text| self.raise(Cause::Text(text)))
    }

    pub(super) fn raise(&self, cause: Cause<'a>) -> Fault<'a> {
        self.keep(cause).map_or_else(|fault| fault, Fault)
    }

    /// The answer to a lookup, or why there is none. A lookup that nobody has made yet ends the evaluation.
    pub(crate) fn ask(&self, lookup: Lookup) -> Fallible<'a, Result<Json<'a>, Failure>> {
        self.step(LOOKUP_STEPS)?;
        self.answered(self.answers.get(lookup))
    }

    pub(crate) fn answered<T>(&self, answer: Result<T, Miss>) -> Fallible<'a, Result<T, Failure>> {
        match answer {
            Ok(answer) => Ok(Ok(answer)),
            Err(Miss::Failed(failure)) => Ok(Err(failure)),
            Err(Miss::Needed(lookup)) => {
                self.needed.set(Some(lookup));
                Err(Fault(&Cause::Needed))
            }
        }
    }

    /// The answer to a lookup. A failure becomes an error that starts with these words.
    pub(crate) fn look_up(&self, lookup: Lookup, failed: &str) -> Fallible<'a, Json<'a>> {
        self.ask(lookup)?.map_err(|failure| {
            self.cut_short.set(true);
            self.fault(format_args!("{failed}: {failure}"))
        })
    }

    pub(super) fn stop(&self, fault: Fault) -> Stop {
        self.cut_short.update(|already| already || fault.is_fatal());
        self.needed.take().map_or_else(|| Stop::Failed(EvalError(fault.to_string())), Stop::Needed)
    }

    /// The regular expression of a pattern argument, with a search of the text paid for.
    pub(crate) fn regex(&self, pattern: Value<'a>, text: &str) -> Fallible<'a, Cow<'a, Regex>> {
        let regex = match pattern {
            Value::Pattern(regex) => Cow::Borrowed(regex),
            Value::Str(pattern) => Cow::Owned(self.compile_pattern(pattern)?),
            _ => return Err(Fault::MISMATCH),
        };
        self.read(text.len().saturating_mul(1 + regex.as_str().len() / 8))?;
        Ok(regex)
    }

    fn compile_pattern(&self, pattern: &'a str) -> Fallible<'a, Regex> {
        let mut kept = self.patterns.borrow_mut();
        self.read(pattern.len() * kept.len())?;
        if let Some((_, regex)) = kept.iter().find(|(known, _)| *known == pattern) {
            return Ok(regex.clone());
        }
        let expands = ["{", r"\p", r"\P"].iter().any(|mark| pattern.contains(mark));
        self.step(pattern.len() * 16 + if expands { EXPANDING_PATTERN_STEPS } else { PATTERN_STEPS })?;
        let regex = re2::compile(pattern).map_err(|error| self.fault(error))?;
        if kept.len() < KEPT_PATTERNS {
            kept.push((pattern, regex.clone()));
        }
        Ok(regex)
    }
}

/// Builds a string, and pays for it as it grows.
pub(crate) struct Writer<'m, 'a> {
    machine: &'m Machine<'a>,
    text: ArenaString<'a>,
}

impl<'a> Writer<'_, 'a> {
    pub(crate) fn add(&mut self, text: &str) -> Fallible<'a, ()> {
        self.machine.reserve(text.len())?;
        self.text.push_str(text);
        Ok(())
    }

    pub(crate) fn show(&mut self, text: impl Display) -> Fallible<'a, ()> {
        write!(self, "{text}").map_err(|_| Fault::BYTES)
    }

    pub(crate) fn finish(self) -> &'a str {
        self.text.into_bump_str()
    }
}

impl Write for Writer<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.add(text).map_err(|_| fmt::Error)
    }
}
