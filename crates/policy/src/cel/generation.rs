//! The action of a GeneratingPolicy: works out the objects, and where each belongs.

use ephor_api::cel as api;
use ephor_cel::{Evaluation, Expect, Program};
use ephor_json::Document;

use super::compiler::Compiler;
use super::template::Template;
use crate::evaluate::{Halt, Scene};
use crate::generated::{MAX_OBJECTS, place};
use crate::stored::objects_in;
use crate::{Identity, Problem, Severity};

#[derive(Debug)]
pub(super) struct Generation(Vec<Entry>);

#[derive(Debug)]
enum Entry {
    Expression(Program),
    Template(Template),
}

impl Generation {
    pub(super) fn compile(compiler: &mut Compiler, entries: &[api::Generation]) -> Self {
        if entries.is_empty() {
            compiler.fault(Problem::required("spec.generate", "at least one entry is required"));
        }
        let compile = |(index, entry): (usize, &api::Generation)| {
            let field = format!("spec.generate[{index}]");
            let fault = match (entry.expression.as_str(), &entry.template) {
                ("", None) => Problem::required(field, "one of expression or template must be set"),
                (source, None) => {
                    return compiler.program(|| field + ".expression", source, Expect::Bool).map(Entry::Expression);
                }
                ("", Some(source)) => match Template::compile(compiler.env(), source) {
                    Ok(template) => return Some(Entry::Template(template)),
                    Err(cause) => Problem::invalid(Severity::Fault, field + ".template.value", &source.value, cause),
                },
                _ => Problem::new(Severity::Fault, field, "Forbidden: only one of expression or template may be set"),
            };
            compiler.fault(fault);
            None
        };
        Generation(entries.iter().enumerate().filter_map(compile).collect())
    }

    pub(super) fn run<'a>(
        &'a self,
        policy: &'a Identity,
        evaluation: &mut Evaluation<'a>,
        scene: Scene<'a>,
    ) -> Result<Vec<Document>, Halt> {
        let mut wanted = Vec::new();
        for entry in &self.0 {
            let documents = match entry {
                Entry::Expression(program) => evaluation.bool(program).map(|_| Vec::new())?,
                Entry::Template(template) => template
                    .render(evaluation, scene.arena)
                    .map_err(|halt| halt.within("failed to render generation template"))?,
            };
            let mut given = evaluation.take_generated();
            given.extend(documents.into_iter().map(|document| match document.text_at(&["metadata", "namespace"]) {
                "" => (policy.namespace.as_str(), document),
                namespace => (namespace, document),
            }));
            for (namespace, value) in given {
                wanted.extend(objects_in(scene.arena, value).into_iter().map(|object| (namespace, object)));
            }
        }
        if wanted.len() > MAX_OBJECTS {
            return Err(Halt::Failed(format!("{} objects are more than the limit of {MAX_OBJECTS}", wanted.len())));
        }
        let placed = wanted.into_iter().map(|(namespace, object)| place(object, namespace, policy, scene));
        let placed =
            placed.collect::<Result<Vec<_>, _>>().map_err(|halt| halt.within("failed to generate resources"))?;
        Ok(placed.into_iter().map(Document::from).collect())
    }
}
