//! YAML 1.1 as Kubernetes reads it: `yes` is true, `0644` is octal, `<<` merges, and the last repeated key stays.

mod write;

use ephor_json::Document;
use serde_saphyr::options::DuplicateKeyPolicy;
use serde_saphyr::{Budget, Options};

pub use self::write::{manifest, text};

/// The parser recurses, with large frames.
const MAX_DEPTH: usize = 64;
/// What aliases may expand to in a text that a policy or a resource holds. A file may have ten times as many.
const MOST_ALIASED_EVENTS: usize = 100_000;

/// What is wrong, with its line and column.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The first document that is not empty, or null. Later ones are not read.
pub fn first_document(text: &str) -> Result<Document, Error> {
    first_document_within(text, MAX_DEPTH)
}

/// The same with a lower limit on nesting, for a caller that may be deep in its own stack.
pub fn first_document_within(text: &str, max_depth: usize) -> Result<Document, Error> {
    let mut options = options_within(max_depth);
    options.alias_limits.max_total_replayed_events = MOST_ALIASED_EVENTS;
    let first = serde_saphyr::read_with_options(&mut text.as_bytes(), options).next();
    Ok(first.transpose().map_err(|error| Error(error.to_string()))?.unwrap_or_default())
}

/// A bound on the work of [`first_document`], as the length of a text without aliases that takes as long.
pub fn cost(text: &str) -> usize {
    let starts_a_name =
        |mark| text.split(mark).skip(1).any(|after| after.starts_with(|next: char| !next.is_whitespace()));
    text.len() + if starts_a_name('&') && starts_a_name('*') { MOST_ALIASED_EVENTS } else { 0 }
}

/// Every document that is not empty or null.
pub fn documents(text: &str) -> Result<Vec<Document>, Error> {
    serde_saphyr::from_multiple_with_options(text, options()).map_err(|error| Error(error.to_string()))
}

/// The parser's settings, for a caller that reads into its own types or wants positions.
///
/// Only what can outgrow the text is limited: nesting, and the expansion of aliases.
pub fn options() -> Options {
    options_within(MAX_DEPTH)
}

fn options_within(max_depth: usize) -> Options {
    let mut budget = Budget::default();
    budget.max_depth = max_depth;
    budget.max_documents = usize::MAX;
    budget.max_events = usize::MAX;
    budget.max_nodes = usize::MAX;
    budget.enforce_alias_anchor_ratio = false;
    serde_saphyr::options! {
        budget: Some(budget),
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        with_snippet: false,
    }
}
