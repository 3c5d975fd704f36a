//! Why an expression does not compile, or has no value.

use std::fmt::Write;

use ephor_lookup::Lookup;

/// Longer lines are not quoted under an error.
const QUOTED_LINE_LIMIT: usize = 16 << 10;

/// Why an expression was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct CompileError {
    text: String,
    position: Option<(usize, usize)>,
    found_type: Option<String>,
}

/// One complaint about the source, at a byte offset.
#[derive(Debug)]
pub(crate) struct Issue {
    pub(crate) at: u32,
    pub(crate) text: String,
}

impl CompileError {
    /// The line and column of the first error, both counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position
    }

    /// The type that the expression has, if its only fault is that another type was expected.
    pub fn found_type(&self) -> Option<&str> {
        self.found_type.as_deref()
    }

    pub(crate) fn wrong_type(text: &str, found: String) -> Self {
        CompileError { text: text.to_owned(), position: None, found_type: Some(found) }
    }

    pub(crate) fn located(source: &str, mut issues: Vec<Issue>) -> Self {
        issues.sort_by_key(|issue| issue.at);
        let mut error = CompileError { text: String::new(), position: None, found_type: None };
        for issue in issues {
            let before = source.get(..issue.at as usize).unwrap_or(source);
            let row = before.matches('\n').count();
            let column = before.chars().rev().take_while(|&c| c != '\n').count();
            if error.position.is_some() {
                error.text.push('\n');
            }
            error.position.get_or_insert((row + 1, column + 1));
            let _ = write!(error.text, "ERROR: <input>:{}:{}: {}", row + 1, column + 1, issue.text);
            if let Some(line) = source.split('\n').nth(row).filter(|line| (1..QUOTED_LINE_LIMIT).contains(&line.len()))
            {
                let _ = write!(error.text, "\n | {}\n | {}^", line.replace('\t', " "), ".".repeat(column));
            }
        }
        error
    }
}

/// Why an evaluation ended without a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Answer this, and evaluate again from the start.
    Needed(Box<Lookup>),
    Failed(EvalError),
}

/// An error at run time, in cel-go's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvalError(pub(crate) String);
