//! Findings, their two printed forms, and the exit status.

use std::cmp::Reverse;
use std::fmt::Display;
use std::io::{self, Write};

use clap::ValueEnum;
use ephor_formats::text::printable;
use serde::Serialize;

use super::Check;
use super::install::{Engine, Install};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    Note,
    Warning,
    Error,
}

#[derive(PartialEq, Serialize)]
struct Finding {
    severity: Severity,
    id: &'static str,
    object: String,
    problem: String,
    mend: String,
}

#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

#[derive(Serialize)]
pub(super) struct Unchecked {
    pub(super) check: Check,
    pub(super) cause: String,
}

#[derive(Serialize)]
pub(super) struct Report<'a> {
    install: Option<&'a Engine>,
    findings: Vec<Finding>,
    checked: Vec<Check>,
    unchecked: Vec<Unchecked>,
}

impl Findings {
    pub(super) fn add(
        &mut self,
        (severity, id): (Severity, &'static str),
        object: &str,
        problem: impl Display,
        mend: impl Display,
    ) {
        let finding = Finding { severity, id, object: object.into(), problem: line(problem), mend: line(mend) };
        if !self.0.iter().rev().take_while(|earlier| earlier.object == object).any(|earlier| *earlier == finding) {
            self.0.push(finding);
        }
    }
}

impl<'a> Report<'a> {
    pub(super) fn new(
        install: Option<&'a Install>,
        Findings(mut findings): Findings,
        checked: Vec<Check>,
        unchecked: Vec<Unchecked>,
    ) -> Self {
        findings.sort_by_key(|finding| Reverse(finding.severity));
        Report { install: install.and_then(|install| install.engine.as_ref()), findings, checked, unchecked }
    }

    pub(super) fn status(&self, fail_on: Severity) -> u8 {
        match self.findings.iter().any(|finding| finding.severity >= fail_on) {
            true => 1,
            false if self.unchecked.is_empty() => 0,
            false => 2,
        }
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        if let Some(Engine { name, version, namespace }) = self.install {
            writeln!(out, "{name} {version} in namespace {namespace}\n")?;
        }
        for Finding { severity, id, object, problem, mend } in &self.findings {
            writeln!(out, "{}[{id}]: {object}\n  {problem}\n  Mend: {mend}\n", name(severity))?;
        }
        for Unchecked { check, cause } in &self.unchecked {
            writeln!(out, "not checked[{}]: {}\n", name(check), line(cause))?;
        }
        let count = |severity: Severity| {
            let count = self.findings.iter().filter(|finding| finding.severity == severity).count();
            format!("{count} {}{}", name(&severity), if count == 1 { "" } else { "s" })
        };
        let counts = [Severity::Error, Severity::Warning, Severity::Note].map(count).join(", ");
        writeln!(out, "{counts}; {} of {} checks ran", self.checked.len(), self.checked.len() + self.unchecked.len())
    }
}

fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

/// Text from the cluster must not pass for a line of the report.
fn line(text: impl Display) -> String {
    printable(&text.to_string())
}

/// A few of the names, and how many more there are.
pub(super) fn some_of(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(5).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
