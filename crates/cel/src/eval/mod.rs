//! Runs programs.

mod access;
mod account;
mod fault;
mod loops;
mod machine;
mod nodes;

pub(crate) use fault::{Fallible, Fault, Outcome, fail};
pub(crate) use machine::{Machine, Writer};

use ephor_json::{Arena, Json};
use ephor_lookup::Answers;
use ephor_lookup::trace::Tracer;

use crate::value::{Numbers, Value};
use crate::{Expect, Images, Program, Stop, Variables};

/// The values of the names that an expression starts from. Each is seen exactly as it is given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    pub object: Json<'a>,
    pub old_object: Json<'a>,
    pub request: Json<'a>,
    /// `namespaceObject` is the Namespace of this name, looked up when it is read. It is null for an empty name.
    pub namespace: &'a str,
    /// Unless this is null, it is `namespaceObject`, and nothing is looked up.
    pub namespace_object: Json<'a>,
    pub params: Json<'a>,
    pub allowed_images: &'a [Json<'a>],
    pub allowed_values: &'a [Json<'a>],
}

/// One policy's expressions on one resource. They share the values of their variables, and one budget.
pub struct Evaluation<'a>(Machine<'a>);

impl<'a> Evaluation<'a> {
    #[inline]
    pub fn new(arena: &'a Arena, answers: &'a Answers, variables: &'a Variables, inputs: Inputs<'a>) -> Self {
        Evaluation(Machine::new(arena, answers, &variables.0, inputs))
    }

    /// Evaluations of one request draw the same random values unless they are given different names here.
    #[must_use]
    pub fn with_random_stream(mut self, name: &'a str) -> Self {
        self.0.stream = name;
        self
    }

    /// Gives an ImageValidatingPolicy's expressions their images.
    #[must_use]
    pub fn with_images(mut self, images: &'a dyn Images) -> Self {
        self.0.images = Some(images);
        self
    }

    /// A variable that has been computed keeps its value when the inputs change.
    pub fn inputs_mut(&mut self) -> &mut Inputs<'a> {
        &mut self.0.inputs
    }

    pub fn bool(&mut self, program: &'a Program) -> Result<bool, Stop> {
        self.finish(program, |machine, value| match value {
            Value::Bool(value) => Ok(value),
            _ => fail!(machine, "type conversion error from '{}' to 'bool'", value.type_name()),
        })
    }

    /// `Object{…}` and `JSONPatch{…}` become objects with only the fields that were set.
    pub fn json(&mut self, program: &'a Program) -> Result<Json<'a>, Stop> {
        self.finish(program, |machine, value| {
            match (program.expect, value) {
                (Expect::StringOrNull, Value::Str(_) | Value::Null) => {}
                (Expect::StringOrNull, _) => {
                    return fail!(machine, "type conversion error from '{}' to 'string'", value.type_name());
                }
                (Expect::Object, _) => machine.check_type_names(value)?,
                (Expect::JsonPatch, Value::List(patches)) => {
                    for patch in patches.iter() {
                        if let Value::Map(patch) = patch {
                            machine.check_type_names(patch.get(Value::Str("value")).unwrap_or(Value::Null))?;
                        }
                    }
                }
                _ => {}
            }
            machine.to_json(value, Numbers::Exact)
        })
    }

    /// The namespace and object of all that `generator.Apply` was given since the last call. A list with
    /// `items` is one object here.
    pub fn take_generated(&mut self) -> Vec<(&'a str, Json<'a>)> {
        self.0.generated.take()
    }

    #[inline]
    pub fn tracer(&self) -> Tracer<'a> {
        self.0.answers.tracer()
    }

    /// Whether a lookup has failed or a limit was reached, so that an error says nothing about the resource.
    pub fn was_cut_short(&self) -> bool {
        self.0.cut_short.get()
    }

    fn finish<T>(
        &mut self,
        program: &'a Program,
        convert: impl FnOnce(&Machine<'a>, Value<'a>) -> Fallible<'a, T>,
    ) -> Result<T, Stop> {
        let machine = &self.0;
        let outcome = machine.run(program).and_then(|value| convert(machine, value));
        if machine.answers.tracer().is_on() {
            machine.account_for(program);
        }
        outcome.map_err(|fault| machine.stop(fault))
    }
}
