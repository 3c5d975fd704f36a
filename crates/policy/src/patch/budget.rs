//! Bounds what a patch builds. Values share their parts, so a few operations could describe a huge object.

use ephor_json::{Json, MAX_DEPTH};
use ephor_lookup::Answers;

/// The most that an object or a patch may measure: several times what the API server stores.
const MAX_BYTES: usize = 16 << 20;
/// The most members and items that one rule may copy or compare while it patches one object.
const MAX_STEPS: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LimitError {
    #[error("the result is nested deeper than the limit of {MAX_DEPTH} levels")]
    Depth,
    #[error("the result is larger than the limit of {MAX_BYTES} bytes")]
    Size,
    #[error("the patch takes more than the limit of {MAX_STEPS} steps")]
    Steps,
}

#[derive(Debug)]
pub(crate) struct Budget {
    bytes: usize,
    steps: usize,
    most_steps: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Budget { bytes: 0, steps: 0, most_steps: MAX_STEPS }
    }
}

impl Budget {
    /// Runs `patch` within the request's limit on steps.
    pub(crate) fn within<T>(answers: &Answers, patch: impl FnOnce(&mut Budget) -> T) -> T {
        let mut budget = Budget { most_steps: answers.steps_up_to(MAX_STEPS), ..Budget::default() };
        let patched = patch(&mut budget);
        if budget.steps > budget.most_steps {
            answers.note_out_of_steps();
        }
        patched
    }

    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), LimitError> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > self.most_steps { Err(LimitError::Steps) } else { Ok(()) }
    }

    /// Accounts for a value that is written inside `depth` containers, at about its size as text.
    pub(crate) fn admit(&mut self, value: Json<'_>, depth: usize) -> Result<(), LimitError> {
        self.bytes += 4 + value.as_str().map_or(0, str::len);
        if self.bytes > MAX_BYTES {
            return Err(LimitError::Size);
        }
        if depth + usize::from(matches!(value, Json::Array(_) | Json::Object(_))) > MAX_DEPTH {
            return Err(LimitError::Depth);
        }
        match value {
            Json::Array(items) => items.iter().try_for_each(|&item| self.admit(item, depth + 1)),
            Json::Object(members) => members.iter().try_for_each(|(key, member)| {
                self.bytes += key.len();
                self.admit(member, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}
