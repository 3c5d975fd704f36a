//! `matchConditions` and their like.

use ephor_cel::{Evaluation, Program};

use crate::evaluate::Halt;

#[derive(Debug, Default)]
pub(super) struct Conditions {
    pub(super) programs: Vec<Program>,
    /// Where they are written, below `spec`.
    pub(super) field: Box<str>,
}

impl Conditions {
    pub(super) fn hold<'a>(&'a self, evaluation: &mut Evaluation<'a>) -> Result<bool, Halt> {
        if self.programs.is_empty() {
            return Ok(true);
        }
        all_hold(&self.field, &self.programs, evaluation, |condition, evaluation| Ok(evaluation.bool(condition)?))
    }
}

/// The first false one decides, even after errors. Without one, the errors are joined.
pub(super) fn all_hold<'a, T>(
    field: &str,
    conditions: &'a [T],
    evaluation: &mut Evaluation<'a>,
    holds: impl Fn(&'a T, &mut Evaluation<'a>) -> Result<bool, Halt>,
) -> Result<bool, Halt> {
    let (mut errors, trace) = (Vec::new(), evaluation.tracer());
    let _conditions = (!conditions.is_empty()).then(|| trace.enter(field));
    for (index, condition) in conditions.iter().enumerate() {
        match Halt::split(trace.test(format_args!("[{index}].expression"), || holds(condition, evaluation)))? {
            Ok(true) => {}
            Ok(false) => {
                trace.keep(false);
                return Ok(false);
            }
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() { Ok(true) } else { Err(Halt::Failed(errors.join("; "))) }
}
