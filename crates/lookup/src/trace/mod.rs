//! What decided each result of an evaluation: which clause of the policy, on which values.
//!
//! Evaluation tells its [`Tracer`] where in the policy it is and what it finds there. Unless the [`Answers`] were told
//! to trace, each of those calls is one test of a null pointer. A trace never changes a result.
//!
//! Fields are written as `spec.containers[0].image`. A trace may hold a Secret's data, so it stays in memory, and
//! whoever shows it leaves that out.
//!
//! [`Answers`]: crate::Answers

mod fields;
mod recording;

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use ephor_json::{Document, Json};

pub use self::fields::{join, value_at};
pub(crate) use self::recording::Recording;
use crate::Lookup;

/// How one rule came to one result, or to none.
#[derive(Clone, Debug, Default)]
pub struct Finding {
    /// Empty unless the policy's rules have names.
    pub rule: String,
    /// Where the rule is written. Its copies for Pod controllers have the same.
    pub field: String,
    pub matched: bool,
    /// An index into the response's results.
    pub result: Option<usize>,
    /// Those that decided. There is at least one.
    pub clauses: Vec<Clause>,
    /// The variables and context entries that were computed, each with its last value.
    pub variables: Vec<Reading>,
    pub exceptions: Vec<TriedException>,
    /// In the order in which they were first asked.
    pub lookups: Vec<Lookup>,
    /// The object before and after a mutation.
    pub change: Option<[Document; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct Clause {
    pub field: String,
    /// `None` if it is no test, or could not be evaluated.
    pub holds: Option<bool>,
    pub readings: Vec<Reading>,
}

/// The value of an expression, or of a field of the resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub expression: String,
    pub value: Seen,
    /// Where in the resource the value is, or was looked for.
    pub field: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Bool(bool),
    /// JSON text, cut short if it is long.
    Value(String),
    /// The map at the reading's field.
    Part,
    Missing,
    Error(String),
}

#[derive(Clone, Debug)]
pub struct TriedException {
    /// `<namespace>/<name>`.
    pub key: String,
    pub applies: bool,
    /// Their fields are the exception's.
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Copy, Default)]
pub struct Tracer<'a>(pub(crate) Option<&'a Mutex<Recording>>);

/// While it lives, fields count from the one that was entered.
#[must_use]
pub struct Entered<'a>(Tracer<'a>);

impl<'a> Tracer<'a> {
    #[inline]
    pub fn is_on(self) -> bool {
        self.0.is_some()
    }

    #[inline]
    fn record<T>(self, write: impl FnOnce(&mut Recording) -> T) -> Option<T> {
        #[cold]
        fn locked<T>(recording: &Mutex<Recording>, write: impl FnOnce(&mut Recording) -> T) -> T {
            write(&mut recording.lock().unwrap_or_else(PoisonError::into_inner))
        }
        self.0.map(|recording| locked(recording, write))
    }

    /// The findings since the last call, which is made after each run of `evaluate`.
    pub fn take(self) -> Vec<Finding> {
        self.record(|recording| std::mem::take(recording).findings).unwrap_or_default()
    }

    /// Begins a rule on the object that it sees.
    #[inline]
    pub fn begin(self, rule: &str, field: impl Display, object: Json<'_>) {
        self.record(|recording| recording.begin(rule, field.to_string(), object));
    }

    #[inline]
    pub fn matched(self) {
        self.record(Recording::matched);
    }

    /// What has been traced explains the results that were added since the last call. `results` counts all so far.
    #[inline]
    pub fn conclude(self, results: usize) {
        self.record(|recording| recording.conclude(results));
    }

    #[inline]
    pub fn end(self, results: usize) {
        self.record(|recording| recording.end(results));
    }

    /// Goes on to a part of the policy. Nothing before it has decided, and until a test in it does, the part itself has.
    ///
    /// A field counts from the part around it, unless it starts with `/`.
    #[inline]
    pub fn enter(self, field: impl Display) -> Entered<'a> {
        self.record(|recording| recording.enter(&field.to_string()));
        Entered(self)
    }

    /// This part as a whole has decided.
    #[inline]
    pub fn settle(self, field: impl Display) {
        drop(self.enter(field));
    }

    /// Runs a test that is written at `field`, and notes it with what it reads.
    #[inline]
    pub fn test<E>(self, field: impl Display, test: impl FnOnce() -> Result<bool, E>) -> Result<bool, E> {
        let around = self.record(|recording| recording.open(&field.to_string()));
        let verdict = test();
        if let Some(around) = around {
            self.record(|recording| recording.close(around, verdict.as_ref().ok().copied()));
        }
        verdict
    }

    /// Notes a test that has been made already. `read` is called only when tracing.
    #[inline]
    pub fn tested(self, field: impl Display, holds: bool, read: impl FnOnce()) {
        if self.is_on() {
            let _never_fails = self.test::<()>(field, || {
                read();
                Ok(holds)
            });
        }
    }

    /// Of the tests in the current part, only those with this verdict have decided.
    #[inline]
    pub fn keep(self, holds: bool) {
        self.record(|recording| recording.keep(holds));
    }

    /// Runs the tests of an exception.
    #[inline]
    pub fn exception<E>(self, key: &str, test: impl FnOnce() -> Result<bool, E>) -> Result<bool, E> {
        let policy = self.record(Recording::step_aside);
        let verdict = test();
        if let Some(policy) = policy {
            self.record(|recording| recording.tried(key, matches!(verdict, Ok(true)), policy));
        }
        verdict
    }

    /// Runs work whose tests decide nothing by themselves.
    #[inline]
    pub fn aside<T>(self, work: impl FnOnce() -> T) -> T {
        let around = self.record(Recording::step_aside);
        let outcome = work();
        if let Some(place) = around {
            self.record(|recording| recording.place = place);
        }
        outcome
    }

    /// The same for work on another object, whose variables are not the rule's.
    #[inline]
    pub fn elsewhere<T>(self, work: impl FnOnce() -> T) -> T {
        let variables = self.record(|recording| recording.current.variables.clone());
        let outcome = self.aside(work);
        if let Some(variables) = variables {
            self.record(|recording| recording.current.variables = variables);
        }
        outcome
    }

    /// Notes a value that the current test or part has read. `reading` is called only when tracing.
    #[inline]
    pub fn read(self, reading: impl FnOnce() -> Reading) {
        if self.is_on() {
            let reading = reading();
            self.record(|recording| recording.read(reading));
        }
    }

    /// Notes what the resource has at a field.
    pub fn read_field(self, field: &str) {
        self.record(|recording| recording.read_field(field));
    }

    #[inline]
    pub fn variable(self, reading: impl FnOnce() -> Reading) {
        if self.is_on() {
            let reading = reading();
            self.record(|recording| recording.variable(reading));
        }
    }

    /// The current part is a loop, and has come to this element.
    #[inline]
    pub fn element(self, value: Json<'_>) {
        self.record(|recording| recording.element(value));
    }

    #[inline]
    pub fn changed(self, before: Json<'_>, after: Json<'_>) {
        self.record(|recording| recording.changed(before, after));
    }

    #[inline]
    pub(crate) fn asked(self, lookup: &Lookup) {
        self.record(|recording| recording.asked(lookup));
    }

    /// A value as it is, with its place in the resource if it was borrowed from there.
    pub fn reading(self, expression: &str, value: Json<'_>) -> Reading {
        Reading { expression: expression.into(), value: value.into(), field: self.field_of(value) }
    }

    /// Where the resource has this very map, list or string.
    pub fn field_of(self, value: Json<'_>) -> Option<String> {
        self.record(|recording| recording.fields.of(value)).flatten()
    }

    /// Where the resource has the element of the innermost loop.
    pub fn field_of_element(self) -> Option<String> {
        self.record(|recording| recording.field_of_element()).flatten()
    }
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.record(Recording::leave);
    }
}

impl From<Json<'_>> for Seen {
    fn from(value: Json<'_>) -> Self {
        const LONGEST: usize = 400;
        if let Json::Bool(value) = value {
            return Seen::Bool(value);
        }
        let mut text = value.to_string();
        if text.len() > LONGEST {
            text.truncate(text.floor_char_boundary(LONGEST));
            text.push('…');
        }
        Seen::Value(text)
    }
}

impl Reading {
    /// For the element of a loop, whose place says more than its content.
    #[must_use]
    pub fn by_place(self, is_map: bool) -> Self {
        if is_map && self.field.is_some() { Reading { value: Seen::Part, ..self } } else { self }
    }
}
