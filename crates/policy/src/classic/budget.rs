//! Bounds the work that a rule does outside its queries: patterns, operators and loops.

use std::cell::Cell;

use ephor_formats::glob;
use ephor_lookup::Answers;

pub(super) const MAX_STEPS: usize = 50_000_000;
const BYTES_PER_STEP: usize = 16;

/// Once it is spent every test is false, and the rule's result is replaced by an error.
pub(super) struct Budget<'a> {
    /// One more than the steps that are left, so that zero means spent.
    left: Cell<usize>,
    answers: &'a Answers,
}

impl<'a> Budget<'a> {
    pub(super) fn new(answers: &'a Answers) -> Self {
        Budget { left: Cell::new(answers.steps_up_to(MAX_STEPS) + 1), answers }
    }

    /// False if there was not enough.
    #[inline]
    pub(super) fn spend(&self, steps: usize) -> bool {
        self.left.update(|left| left.saturating_sub(steps));
        if self.is_spent() {
            self.answers.note_out_of_steps();
        }
        !self.is_spent()
    }

    /// Pays for reading text.
    pub(super) fn scan(&self, bytes: usize) -> bool {
        self.spend(1 + bytes / BYTES_PER_STEP)
    }

    pub(super) fn glob(&self, pattern: &str, text: &str) -> bool {
        if !glob::has_wildcards(pattern) {
            return self.scan(pattern.len()) && pattern == text;
        }
        self.scan(glob::cost(pattern, text)) && glob::matches(pattern, text)
    }

    pub(super) fn is_spent(&self) -> bool {
        self.left.get() == 0
    }
}
