//! `matchConditions` and their like.

use ephor_cel::{Evaluation, Program};

use crate::evaluate::Halt;

#[derive(Debug, Default)]
pub(super) struct Conditions(pub(super) Vec<Program>);

impl Conditions {
    pub(super) fn hold<'a>(&'a self, evaluation: &mut Evaluation<'a>) -> Result<bool, Halt> {
        all_hold(self.0.iter().map(|condition| evaluation.bool(condition).map_err(Halt::from)))
    }
}

/// The first false one decides, even after errors. Without one, the errors are joined.
pub(super) fn all_hold(conditions: impl Iterator<Item = Result<bool, Halt>>) -> Result<bool, Halt> {
    let mut errors = Vec::new();
    for condition in conditions {
        match Halt::split(condition)? {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() { Ok(true) } else { Err(Halt::Failed(errors.join("; "))) }
}
