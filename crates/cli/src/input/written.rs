//! Where an object's fields are written, and how they read there.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::Source;
use super::locate::locate;

/// How the name of a source starts that is no file, but a cluster's object written out.
pub(crate) const IN_CLUSTER: &str = "the cluster's ";
const WIDEST: usize = 120;

/// One document, or one item of a list, in its source.
#[derive(Clone)]
pub(crate) struct Written {
    pub(super) source: Arc<Source>,
    pub(super) span: Range<usize>,
    /// The path from the document to this object, such as `items[2].`.
    pub(super) prefix: String,
}

/// Lines and columns count from 1.
#[derive(Clone, Serialize)]
pub(crate) struct Position {
    pub(crate) file: String,
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl Written {
    /// The line and column within the span.
    pub(super) fn locate(&self, field: &str) -> (usize, usize) {
        locate(self.source.slice(&self.span), &format!("{}{field}", self.prefix))
    }

    pub(crate) fn is_in_cluster(&self) -> bool {
        self.source.name.starts_with(IN_CLUSTER)
    }

    /// Of the field, or else of the nearest around it. `None` if there is no file to open.
    pub(crate) fn position(&self, field: &str) -> Option<Position> {
        let (line, column) = self.source.line_and_column(self.span.start, self.locate(field));
        (!self.is_in_cluster()).then(|| Position { file: self.source.name.clone(), line, column })
    }

    /// The lines of a field and its value, up to `most`, without their common indentation.
    pub(crate) fn excerpt(&self, field: &str, most: usize) -> Vec<String> {
        let (line, column) = self.locate(field);
        let mut lines = self.source.slice(&self.span).lines().skip(line - 1);
        let first = lines.next().unwrap_or_default();
        let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
        // Of a long line, such as a whole document of JSON, only what starts at the field is of use.
        if first.trim().len() > WIDEST && column > indent(first) + WIDEST / 2 {
            return vec![first.chars().skip(column - 1).take(WIDEST).chain(['…']).collect()];
        }
        let belongs = |line: &&str| match (indent(line) + 1).cmp(&column) {
            _ if line.trim().is_empty() => true,
            std::cmp::Ordering::Equal => field.ends_with(']') || line.trim_start().starts_with("- "),
            deeper => deeper.is_gt(),
        };
        let rest = lines.take_while(belongs).filter(|line| !line.trim().is_empty());
        let dedented = |line: &str| line.get(indent(first)..).unwrap_or(line).trim_end().to_owned();
        let mut excerpt: Vec<String> = [first].into_iter().chain(rest).take(most + 1).map(dedented).collect();
        if excerpt.len() > most {
            excerpt.truncate(most);
            excerpt.last_mut().into_iter().for_each(|last| last.push_str(" …"));
        }
        excerpt
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}
