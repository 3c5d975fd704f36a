//! The state of a trace. It keeps only what has decided so far, so a long loop does not make it grow.

use std::mem;

use ephor_json::{Document, Json};

use super::fields::{Fields, join, value_at};
use super::{Clause, Finding, Reading, Seen, TriedException};
use crate::Lookup;

const MOST_CLAUSES: usize = 64;
const MOST_READINGS: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Recording {
    pub(super) findings: Vec<Finding>,
    pub(super) current: Finding,
    pub(super) place: Place,
    pub(super) fields: Fields,
    object: Document,
    /// The results that have a finding, and how many had one when the current rule began.
    concluded: usize,
    earlier: usize,
}

/// Where evaluation is in a policy or an exception.
#[derive(Debug, Default)]
pub(super) struct Place {
    /// The whole field of each part that has been entered, the innermost last.
    entered: Vec<String>,
    /// The element of each loop, with the number of parts that were entered at its start.
    elements: Vec<(usize, Reading)>,
    /// The test that is running, or else the part that was entered last.
    open: Clause,
    tests: Vec<Clause>,
}

impl Place {
    fn at(field: String) -> Self {
        Place { entered: vec![field.clone()], open: Clause { field, ..Clause::default() }, ..Place::default() }
    }

    fn field(&self, below: &str) -> String {
        below
            .strip_prefix('/')
            .map_or_else(|| join(self.entered.last().map_or("", String::as_str), below), String::from)
    }

    fn deciding(&self) -> Vec<Clause> {
        let broken: Vec<_> = self.tests.iter().filter(|test| test.holds.is_none()).cloned().collect();
        match (broken.is_empty(), self.tests.is_empty()) {
            (false, _) => broken,
            (true, false) => self.tests.clone(),
            (true, true) => vec![self.open.clone()],
        }
    }
}

impl Recording {
    pub(super) fn begin(&mut self, rule: &str, field: String, object: Json<'_>) {
        if self.fields.of(object).is_none_or(|field| !field.is_empty()) {
            (self.fields, self.object) = (Fields::new(object), object.into());
        }
        (self.place, self.earlier) = (Place::at(field.clone()), self.concluded);
        self.current = Finding { rule: rule.into(), field, ..Finding::default() };
    }

    pub(super) fn matched(&mut self) {
        (self.current.matched, self.place) = (true, Place::at(self.current.field.clone()));
    }

    pub(super) fn conclude(&mut self, results: usize) {
        for index in self.concluded..results {
            self.findings.push(Finding { result: Some(index), clauses: self.place.deciding(), ..self.current.clone() });
        }
        (self.concluded, self.current.change) = (results, None);
    }

    pub(super) fn end(&mut self, results: usize) {
        // A rule that runs out of steps takes its results back.
        self.findings.retain(|finding| finding.result.is_none_or(|index| index < results));
        self.conclude(results);
        if results == self.earlier {
            self.findings.push(Finding { clauses: self.place.deciding(), ..mem::take(&mut self.current) });
        }
    }

    pub(super) fn enter(&mut self, field: &str) {
        let place = &mut self.place;
        let (field, readings) = (place.field(field), place.elements.iter().map(|(_, it)| it.clone()).collect());
        place.entered.push(field.clone());
        (place.open, place.tests) = (Clause { field, holds: None, readings }, Vec::new());
    }

    pub(super) fn leave(&mut self) {
        let place = &mut self.place;
        place.entered.pop();
        place.elements.retain(|(depth, _)| *depth <= place.entered.len());
    }

    /// A test starts with what its part has read, such as the variables of a pattern.
    pub(super) fn open(&mut self, field: &str) -> Clause {
        let test = Clause { field: self.place.field(field), ..self.place.open.clone() };
        mem::replace(&mut self.place.open, test)
    }

    pub(super) fn close(&mut self, around: Clause, holds: Option<bool>) {
        let test = Clause { holds, ..mem::replace(&mut self.place.open, around) };
        // The last test is the likeliest to decide.
        self.place.tests.truncate(MOST_CLAUSES - 1);
        self.place.tests.push(test);
    }

    pub(super) fn keep(&mut self, holds: bool) {
        self.place.tests.retain(|test| test.holds == Some(holds));
    }

    pub(super) fn step_aside(&mut self) -> Place {
        mem::replace(&mut self.place, Place::at("spec".into()))
    }

    pub(super) fn tried(&mut self, key: &str, applies: bool, policy: Place) {
        let clauses = mem::replace(&mut self.place, policy).deciding();
        self.current.exceptions.retain(|earlier| earlier.key != key);
        self.current.exceptions.push(TriedException { key: key.into(), applies, clauses });
    }

    pub(super) fn read(&mut self, reading: Reading) {
        let readings = &mut self.place.open.readings;
        if readings.len() < MOST_READINGS && !readings.contains(&reading) {
            readings.push(reading);
        }
    }

    pub(super) fn read_field(&mut self, field: &str) {
        let value = value_at(self.object.root(), field).map_or(Seen::Missing, Seen::from);
        self.read(Reading { expression: field.into(), value, field: Some(field.into()) });
    }

    pub(super) fn variable(&mut self, reading: Reading) {
        let variables = &mut self.current.variables;
        match variables.iter_mut().find(|known| known.expression == reading.expression) {
            Some(known) => *known = reading,
            None => variables.push(reading),
        }
    }

    pub(super) fn element(&mut self, value: Json<'_>) {
        let reading = Reading { expression: "element".into(), value: value.into(), field: self.fields.of(value) };
        let (depth, elements) = (self.place.entered.len(), &mut self.place.elements);
        elements.retain(|(outer, _)| *outer < depth);
        elements.push((depth, reading.by_place(value.as_object().is_some())));
    }

    pub(super) fn field_of_element(&self) -> Option<String> {
        self.place.elements.last()?.1.field.clone()
    }

    pub(super) fn changed(&mut self, before: Json<'_>, after: Json<'_>) {
        let before = self.current.change.take().map_or_else(|| before.into(), |[first, _]| first);
        self.current.change = Some([before, after.into()]);
    }

    pub(super) fn asked(&mut self, lookup: &Lookup) {
        if !self.current.lookups.contains(lookup) {
            self.current.lookups.push(lookup.clone());
        }
    }
}
