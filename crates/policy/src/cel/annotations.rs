//! `auditAnnotations`, which become the properties of a result.

use ephor_api::cel as api;
use ephor_cel::{Evaluation, Expect, Program};

use super::compiler::Compiler;
use crate::evaluate::Halt;

#[derive(Debug)]
pub(super) struct Annotations {
    entries: Vec<(Box<str>, Program)>,
    /// What surrounds a key in an error, which differs between kinds.
    quote: char,
}

impl Annotations {
    pub(super) fn compile(compiler: &mut Compiler, annotations: &[api::AuditAnnotation], quote: char) -> Self {
        let compile = |(index, annotation): (usize, &api::AuditAnnotation)| {
            let field = || format!("spec.auditAnnotations[{index}].valueExpression");
            let program = compiler.program(field, &annotation.value_expression, Expect::StringOrNull)?;
            Some((annotation.key.as_str().into(), program))
        };
        Annotations { entries: annotations.iter().enumerate().filter_map(compile).collect(), quote }
    }

    /// An annotation that is null or empty is left out.
    pub(super) fn properties<'p: 'a, 'a>(
        &'p self,
        evaluation: &mut Evaluation<'a>,
    ) -> Result<Vec<(&'p str, String)>, Halt> {
        let (quote, mut properties) = (self.quote, Vec::new());
        for (key, program) in &self.entries {
            let value = evaluation.json(program).map_err(|stop| {
                Halt::from(stop).within(format_args!("failed to evaluate auditAnnotation {quote}{key}{quote}"))
            })?;
            properties.extend(value.as_str().filter(|text| !text.is_empty()).map(|text| (&**key, text.into())));
        }
        Ok(properties)
    }
}
