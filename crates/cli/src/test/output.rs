//! A test's rows in each output format.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::table::{Layout, Row};
use crate::{junit, yaml};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Json,
    Yaml,
    Markdown,
    Junit,
}

pub(super) struct Printer {
    /// None is the table.
    pub(super) format: Option<Format>,
    pub(super) layout: Layout,
}

impl Printer {
    pub(super) fn rows(&self, out: &mut impl Write, rows: &[Row]) -> Result<()> {
        writeln!(out)?;
        match self.format {
            None => self.layout.table(out, rows)?,
            Some(Format::Json) => writeln!(out, "{}", serde_json::to_string_pretty(&self.records(rows))?)?,
            Some(Format::Yaml) => write!(out, "{}", yaml::text(&self.records(rows))?)?,
            Some(Format::Markdown) => self.layout.markdown(out, rows)?,
            Some(Format::Junit) => self.junit(out, rows)?,
        }
        Ok(writeln!(out)?)
    }

    /// The failed rows of all tests.
    pub(super) fn failures(&self, out: &mut impl Write, mut rows: Vec<Row>) -> Result<()> {
        if self.format.is_none() {
            write!(out, "Aggregated Failed Test Cases : ")?;
            rows.iter_mut().zip(1..).for_each(|(row, id)| row.id = id);
        }
        self.rows(out, &rows)
    }

    fn records(&self, rows: &[Row]) -> Vec<BTreeMap<&str, Value>> {
        let record = |row: &Row| {
            let texts = [
                ("POLICY", &*row.policy),
                ("RULE", &row.rule),
                ("RESOURCE", &row.resource),
                ("RESULT", row.result),
                ("REASON", &row.reason),
            ];
            let texts = texts.into_iter().chain(self.layout.messages.then_some(("Message", &*row.message)));
            texts.map(|(key, text)| (key, json!(text))).chain([("ID", json!(row.id))]).collect()
        };
        rows.iter().map(record).collect()
    }

    fn junit(&self, out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
        let case = |row: &Row| {
            let message = if self.layout.messages { row.message.clone() } else { String::new() };
            let verdict = match row.failed() {
                true => junit::Verdict::Failed { summary: row.reason.clone(), details: message },
                false => junit::Verdict::Passed(format!("Reason: {}\n{message}", row.reason).trim_end().into()),
            };
            let (suite, class, name) = (row.policy.clone(), row.rule.clone(), row.resource.clone());
            junit::Case { suite, class, name, position: None, verdict }
        };
        junit::write(&rows.iter().map(case).collect::<Vec<_>>(), out)
    }
}
