//! `--test-case-selector`.

use std::str::FromStr;

use ephor_formats::glob;

use super::file::Expectation;

/// Each term is a field's name and a pattern. All must hold.
#[derive(Clone)]
pub(super) struct Selector(Vec<(Field, String)>);

#[derive(Clone, Copy)]
enum Field {
    Policy,
    Rule,
    Resource,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let term = |term: &str| match term.split_once('=').map(|(field, pattern)| (field.trim(), pattern.trim().into()))
        {
            Some(("policy", pattern)) => Ok((Field::Policy, pattern)),
            Some(("rule", pattern)) => Ok((Field::Rule, pattern)),
            Some(("resource", pattern)) => Ok((Field::Resource, pattern)),
            _ => Err(format!("{term:?} must start with policy=, rule= or resource=")),
        };
        text.split(',').filter(|term| !term.trim().is_empty()).map(term).collect::<Result<_, _>>().map(Selector)
    }
}

impl Selector {
    /// Keeps the expectations, and their resources, that match. An empty field matches anything.
    pub(super) fn narrow(&self, expectations: &mut Vec<Expectation>) {
        for (field, pattern) in self.0.iter().filter(|(_, pattern)| pattern != "*") {
            let matches = |text: &str| text.is_empty() || glob::matches(pattern, text);
            expectations.retain_mut(|expectation| match (field, &mut expectation.resources) {
                (Field::Policy, _) => matches(&expectation.policy),
                (Field::Rule, _) => matches(&expectation.rule),
                (Field::Resource, Some(names)) if !names.is_empty() => {
                    names.retain(|name| matches(name));
                    !names.is_empty()
                }
                (Field::Resource, names) => {
                    *names = Some(vec![pattern.clone()]);
                    true
                }
            });
        }
    }
}
