//! The function table, and the checks that every call goes through.

mod arithmetic;
mod collections;
mod encodings;
mod layout;
mod patterns;
mod strings;
mod time;
mod versions;

use std::fmt::{self, Display};

use ephor_formats::go;
use ephor_json::{Json, Object};

use crate::Env;
use crate::ast::{Kind, Node};
use crate::error::Stop;
use crate::interpreter::{Current, Interpreter, Outcome};
use crate::value::as_number;

/// How much of a value a type error shows.
const MAX_SHOWN_CHARS: usize = 4096;
/// What a failed call costs, since `[]` can swallow the error and go on.
const STEPS_PER_FAILURE: usize = 50;

/// A function that queries can call. `Display` is its signature.
pub struct Function {
    name: &'static str,
    /// For each parameter, the types that it accepts.
    parameters: &'static [&'static [Type]],
    /// Whether the last parameter may be repeated.
    variadic: bool,
    returns: &'static str,
    description: &'static str,
    run: for<'a> fn(&Call<'_, 'a>) -> Outcome<'a>,
}

/// Every function, standard and custom, by name.
pub fn functions() -> Vec<&'static Function> {
    let mut all: Vec<_> = table().collect();
    all.sort_by_key(|function| function.name);
    all
}

pub(crate) fn find(name: &str) -> Option<&'static Function> {
    table().find(|function| function.name == name)
}

fn table() -> impl Iterator<Item = &'static Function> {
    [
        collections::FUNCTIONS,
        strings::FUNCTIONS,
        patterns::FUNCTIONS,
        arithmetic::FUNCTIONS,
        encodings::FUNCTIONS,
        time::FUNCTIONS,
        versions::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

const fn function(
    name: &'static str,
    parameters: &'static [&'static [Type]],
    returns: &'static str,
    description: &'static str,
    run: for<'a> fn(&Call<'_, 'a>) -> Outcome<'a>,
) -> Function {
    Function { name, parameters, variadic: false, returns, description, run }
}

impl Function {
    const fn variadic(self) -> Self {
        Function { variadic: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// One line on what the function gives.
    pub fn description(&self) -> &'static str {
        self.description
    }

    pub(crate) fn call<'a>(
        &self,
        interpreter: &Interpreter<'_, 'a>,
        nodes: &[Node<'a>],
        current: Current<'a>,
    ) -> Outcome<'a> {
        let (mut few, mut many) = ([Json::Null; 4], Vec::new());
        let arguments = few.get_mut(..nodes.len()).unwrap_or_else(|| {
            many.resize(nodes.len(), Json::Null);
            &mut many
        });
        for (argument, node) in arguments.iter_mut().zip(nodes) {
            *argument = interpreter.or_null(node, current)?;
            interpreter.env.scan(argument.as_str().map_or(0, str::len))?;
        }
        let call = Call { name: self.name, interpreter, env: interpreter.env, nodes, arguments };
        let outcome = self.check(&call).and_then(|()| (self.run)(&call));
        match outcome {
            Ok(Json::Array(_) | Json::Object(_)) => interpreter.grown.set(true),
            Ok(_) => {}
            Err(_) => interpreter.env.step(STEPS_PER_FAILURE)?,
        }
        outcome
    }

    fn check<'a>(&self, call: &Call<'_, 'a>) -> Result<(), Stop<'a>> {
        if self.variadic && call.nodes.len() < self.parameters.len() {
            return Err(Stop::invalid("Invalid arity."));
        }
        // Kyverno ignores what is passed to a function without parameters.
        if !self.variadic && !self.parameters.is_empty() && call.nodes.len() != self.parameters.len() {
            return Err(Stop::invalid("incorrect number of args"));
        }
        for ((node, &value), accepted) in call.nodes.iter().zip(call.arguments).zip(self.parameters.iter().cycle()) {
            if accepted.iter().any(|accepted| matches!(accepted, Type::Numbers | Type::Strings)) {
                call.env.step(value.as_array().map_or(0, <[_]>::len))?;
            }
            if !accepted.iter().any(|accepted| accepted.holds(node, value)) {
                call.env.measure(value)?;
                let shown =
                    call.env.text(go::value(as_number(value).map_or(value, Json::Float)))?.as_str().unwrap_or_default();
                let names: Vec<_> = accepted.iter().map(|accepted| format!("\"{}\"", accepted.name())).collect();
                return Err(Stop::invalid(format_args!(
                    "Invalid type for: {shown:.MAX_SHOWN_CHARS$}, expected: []jmespath.JpType{{{}}}",
                    names.join(", ")
                )));
            }
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let names = |accepted: &&[Type]| accepted.iter().map(|one| one.name()).collect::<Vec<_>>().join("|");
        let parameters = self.parameters.iter().map(names).collect::<Vec<_>>().join(", ");
        write!(out, "{}({parameters}{}) {}", self.name, if self.variadic { ", ..." } else { "" }, self.returns)
    }
}

#[derive(Clone, Copy)]
enum Type {
    Any,
    Number,
    String,
    Array,
    Object,
    Numbers,
    Strings,
    Reference,
}

const ANY: &[Type] = &[Type::Any];
const NUMBER: &[Type] = &[Type::Number];
const STRING: &[Type] = &[Type::String];
const STRING_OR_NUMBER: &[Type] = &[Type::String, Type::Number];
const ARRAY: &[Type] = &[Type::Array];
const OBJECT: &[Type] = &[Type::Object];

impl Type {
    fn holds(self, node: &Node, value: Json) -> bool {
        match (self, value) {
            (Type::Any, _)
            | (Type::Number, Json::Int(_) | Json::Float(_))
            | (Type::String, Json::Str(_))
            | (Type::Array, Json::Array(_))
            | (Type::Object, Json::Object(_)) => true,
            (Type::Numbers, Json::Array(items)) => items.iter().all(|&item| Type::Number.holds(node, item)),
            (Type::Strings, Json::Array(items)) => items.iter().all(|&item| Type::String.holds(node, item)),
            (Type::Reference, _) => matches!(node.kind, Kind::Reference(_)),
            _ => false,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Type::Any => "any",
            Type::Number => "number",
            Type::String => "string",
            Type::Array => "array",
            Type::Object => "object",
            Type::Numbers => "array[number]",
            Type::Strings => "array[string]",
            Type::Reference => "expref",
        }
    }
}

/// Arguments whose number and types have been checked, so the accessors never fall back on their defaults.
struct Call<'c, 'a> {
    name: &'static str,
    interpreter: &'c Interpreter<'c, 'a>,
    env: &'c Env<'a>,
    nodes: &'c [Node<'a>],
    arguments: &'c [Json<'a>],
}

impl<'a> Call<'_, 'a> {
    fn value(&self, index: usize) -> Json<'a> {
        self.arguments.get(index).copied().unwrap_or_default()
    }

    fn string(&self, index: usize) -> &'a str {
        self.value(index).as_str().unwrap_or_default()
    }

    fn number(&self, index: usize) -> f64 {
        as_number(self.value(index)).unwrap_or_default()
    }

    fn array(&self, index: usize) -> &'a [Json<'a>] {
        self.value(index).as_array().unwrap_or_default()
    }

    fn object(&self, index: usize) -> Object<'a> {
        self.value(index).as_object().unwrap_or_default()
    }

    /// Runs the `&` argument on a value.
    fn apply(&self, index: usize, value: Json<'a>) -> Outcome<'a> {
        match self.nodes.get(index).map(|node| node.kind) {
            Some(Kind::Reference(body)) => self.interpreter.or_null(body, Some(value)),
            _ => Ok(Json::Null),
        }
    }

    /// A scalar as text. Kyverno narrows a number to 32 bits first.
    fn spelled(&self, value: Json<'a>) -> Result<&'a str, Stop<'a>> {
        let text = match as_number(value) {
            Some(number) => self.text(go::float32(number))?,
            None if matches!(value, Json::Bool(_)) => self.text(value)?,
            None => value,
        };
        text.as_str().ok_or_else(|| self.wrong_type(1, "StringArray"))
    }

    fn text(&self, value: impl Display) -> Outcome<'a> {
        Ok(self.env.text(value)?)
    }

    fn fail(&self, detail: impl Display) -> Stop<'a> {
        Stop::invalid(format_args!("JMESPath function '{}': {detail}", self.name))
    }

    fn wrong_type(&self, position: usize, wanted: &str) -> Stop<'a> {
        self.fail(format_args!("argument #{position} is not of type {wanted}"))
    }
}
