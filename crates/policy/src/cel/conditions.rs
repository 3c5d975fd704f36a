//! `matchConditions` and their like.

use ephor_cel::{Evaluation, Program};

use crate::evaluate::Halt;

#[derive(Debug, Default)]
pub(super) struct Conditions(pub(super) Vec<Program>);

impl Conditions {
    /// The first false one decides, even after errors. Without one, the errors are joined.
    pub(super) fn hold<'a>(&'a self, evaluation: &mut Evaluation<'a>) -> Result<bool, Halt> {
        let mut errors = Vec::new();
        for condition in &self.0 {
            match Halt::split(evaluation.bool(condition).map_err(Halt::from))? {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok(true) } else { Err(Halt::Failed(errors.join("; "))) }
    }
}
