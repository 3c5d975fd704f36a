//! The action of a GeneratingPolicy: works out the objects, and where each belongs.

use ephor_api::cel as api;
use ephor_cel::{Evaluation, Expect, Program};
use ephor_lookup::{Answers, Lookup};

use super::compiler::Compiler;
use super::template::Template;
use crate::evaluate::{Halt, Scene};
use crate::generated::{MAX_OBJECTS, place};
use crate::stored::objects_in;
use crate::{Desired, Identity, MissingSource, Problem, Severity, Source};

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
    ) -> Result<Vec<Desired>, Halt> {
        let mut wanted = Vec::new();
        for (index, entry) in self.0.iter().enumerate() {
            scene.trace().settle(format_args!("generate[{index}]"));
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
        if self.0.len() > 1 {
            scene.trace().settle("generate");
        }
        if wanted.len() > MAX_OBJECTS {
            return Err(Halt::Failed(format!("{} objects are more than the limit of {MAX_OBJECTS}", wanted.len())));
        }
        let desired = |(namespace, object)| {
            let placed = place(object, namespace, policy, scene)?;
            // Only an object that was read from the cluster has a UID.
            let source = object.at(&["metadata", "uid"]).map(|_| Source::of(object));
            Ok(Desired { object: placed.into(), source })
        };
        let desired: Result<_, Halt> = wanted.into_iter().map(desired).collect();
        desired.map_err(|halt| halt.within("failed to generate resources"))
    }
}

/// An expression does not say what it reads an object for, so each that was asked for in vain counts.
pub(super) fn missing_sources(answers: &Answers) -> Vec<MissingSource> {
    let missing = answers.iter().filter_map(|asked| match asked {
        (Lookup::Get { collection, name }, Ok(answer)) if answer.root().is_null() => {
            Some(MissingSource { collection: collection.clone(), name: name.clone() })
        }
        _ => None,
    });
    let mut missing: Vec<_> = missing.collect();
    missing.sort_by_cached_key(MissingSource::to_string);
    missing
}
