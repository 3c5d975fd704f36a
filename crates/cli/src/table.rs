//! Rows of results, and their layout as a table.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use ephor_formats::text::printable;
use unicode_width::UnicodeWidthStr;

/// Above this many rows, the header says how many there are.
const COUNTED_ABOVE: usize = 10;
const RESULT_COLUMN: usize = 4;

#[derive(Clone)]
pub(crate) struct Row {
    pub(crate) id: usize,
    pub(crate) policy: String,
    pub(crate) rule: String,
    pub(crate) resource: String,
    /// `Pass`, `Fail`, `Warn`, `Error` or `Skip`.
    pub(crate) result: &'static str,
    pub(crate) reason: String,
    pub(crate) message: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) messages: bool,
    pub(crate) colour: bool,
}

impl Row {
    pub(crate) fn failed(&self) -> bool {
        self.result == "Fail"
    }
}

impl Layout {
    pub(crate) fn table(self, out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let id = if rows.len() > COUNTED_ABOVE { format!("ID ({})", rows.len()) } else { "ID".into() };
        let lines = self.cells(&id, rows, str::to_owned);
        let widths = widths(&lines);
        let rule: String = widths.iter().map(|width| "─".repeat(width + 2) + "│").collect();
        for (number, line) in lines.iter().enumerate() {
            if number < 2 {
                writeln!(out, "│{rule}")?;
            }
            self.line(out, '│', line, &widths)?;
        }
        writeln!(out, "│{rule}")
    }

    pub(crate) fn markdown(self, out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
        let lines = self.cells("ID", rows, |cell| cell.replace('|', "\\|").replace('<', "&lt;"));
        let widths = widths(&lines);
        for (number, line) in lines.iter().enumerate() {
            self.line(out, '|', line, &widths)?;
            if number == 0 {
                writeln!(out, "|{}", widths.iter().map(|width| "-".repeat(width + 2) + "|").collect::<String>())?;
            }
        }
        Ok(())
    }

    /// The header and the rows. A cell is one line, and cannot steer the terminal.
    fn cells(self, id: &str, rows: &[Row], escape: fn(&str) -> String) -> Vec<Vec<String>> {
        let line = |cells: [&str; 7]| {
            let shown = cells.into_iter().take(if self.messages { 7 } else { 6 });
            shown.map(|cell| escape(&printable(cell.trim()))).collect()
        };
        let rows = rows.iter().map(|row| {
            line([&row.id.to_string(), &row.policy, &row.rule, &row.resource, row.result, &row.reason, &row.message])
        });
        [line([id, "POLICY", "RULE", "RESOURCE", "RESULT", "REASON", "MESSAGE"])].into_iter().chain(rows).collect()
    }

    fn line(self, out: &mut impl Write, bar: char, cells: &[String], widths: &[usize]) -> io::Result<()> {
        for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
            let style = match cell.as_str() {
                _ if !self.colour || column != RESULT_COLUMN => Style::new(),
                "Pass" => AnsiColor::Green.on_default(),
                "Fail" | "Error" => AnsiColor::Red.on_default().bold(),
                "Warn" | "Skip" => AnsiColor::Yellow.on_default(),
                _ => Style::new(),
            };
            write!(out, "{bar} {style}{cell}{style:#}{} ", " ".repeat(width - cell.width()))?;
        }
        writeln!(out, "{bar}")
    }
}

fn widths(lines: &[Vec<String>]) -> Vec<usize> {
    let widest = |column| lines.iter().filter_map(|line| line.get(column)).map(|cell: &String| cell.width()).max();
    (0..).map_while(widest).collect()
}
