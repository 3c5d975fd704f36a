//! The interpreter. Every node's value comes out of [`Machine::eval`].

use std::cell::Cell;

use ephor_json::Json;
use ephor_lookup::Lookup;

use super::access::{Selected, follow};
use super::{Fallible, Fault, Machine, Outcome, fail};
use crate::dialect::Feature;
use crate::library::Callee;
use crate::program::{Element, Fallback, Input, MapLiteral, Node, Op, Receiver};
use crate::value::{List, Map, Opaque, Value};

/// The most arguments that any function takes, its receiver included.
const MAX_ARGUMENTS: usize = 5;

/// A name bound by a macro. The chain of them lives on the stack.
pub(crate) struct Local<'s, 'a> {
    state: Cell<State<'a>>,
    outer: Scope<'s, 'a>,
}

pub(crate) type Scope<'s, 'a> = Option<&'s Local<'s, 'a>>;

#[derive(Clone, Copy)]
enum State<'a> {
    Known(Outcome<'a>),
    Pending(&'a Node),
}

impl<'s, 'a> Local<'s, 'a> {
    #[inline]
    pub(super) fn new(value: Value<'a>, outer: Scope<'s, 'a>) -> Self {
        Local { state: Cell::new(State::Known(Ok(value))), outer }
    }

    #[inline]
    pub(super) fn pending(value: &'a Node, outer: Scope<'s, 'a>) -> Self {
        Local { state: Cell::new(State::Pending(value)), outer }
    }
}

/// Decides `&&`, `||`, `all` and `exists`: one deciding operand outweighs all errors, and else the first error counts.
pub(super) struct Verdict<'a> {
    deciding: bool,
    fault: Option<Fault<'a>>,
}

impl<'a> Verdict<'a> {
    pub(super) fn decided_by(deciding: bool) -> Self {
        Verdict { deciding, fault: None }
    }

    /// Whether this operand is the result.
    #[inline]
    pub(super) fn ends_with(&mut self, operand: &Outcome<'a>) -> bool {
        let fault = match *operand {
            Ok(Value::Bool(value)) => return value == self.deciding,
            Ok(_) => Fault::NO_OVERLOAD,
            Err(fault) => fault,
        };
        self.fault.get_or_insert(fault);
        fault.is_fatal()
    }

    pub(super) fn undecided(self) -> Outcome<'a> {
        self.fault.map_or(Ok(Value::Bool(!self.deciding)), Err)
    }
}

impl<'a> Machine<'a> {
    // Each arm is one call, which keeps the frame small: there is one for every level of the tree.
    pub(crate) fn eval(&self, node: &'a Node, scope: Scope<'_, 'a>) -> Outcome<'a> {
        self.step(1)?;
        match &node.op {
            Op::Constant(constant) => Ok(constant.into()),
            Op::Input(input) => self.input(*input),
            Op::Receiver(receiver, namespace) => self.receiver(*receiver, namespace.as_deref()),
            Op::Unbound(name) => self.unbound(name),
            Op::Variable(index) => self.variable(*index),
            Op::Local(slot) => self.local(*slot, scope),
            Op::Select(operand, chain) => self.select(operand, chain, scope),
            Op::Index(pair, access) => self.index(pair, *access, scope),
            Op::Equal(pair) => self.equality(pair, true, scope),
            Op::NotEqual(pair) => self.equality(pair, false, scope),
            Op::All(operands) => self.logic(operands, false, scope),
            Op::Any(operands) => self.logic(operands, true, scope),
            Op::Conditional(parts) => self.conditional(parts, scope),
            Op::Call(callee, args) => self.call(callee, args, scope),
            Op::Otherwise(pair, fallback) => self.otherwise(pair, *fallback, scope),
            Op::AndThen(pair) => self.and_then(pair, scope),
            Op::Bind(pair) => self.bind(pair, scope),
            Op::Loop(comprehension) => self.comprehension(comprehension, scope),
            Op::List(items) => self.list_literal(items, scope),
            Op::Map(literal) => self.map_literal(literal, scope),
        }
    }

    /// As [`Machine::eval`], but the commonest leaves take no call. Inlined in a debug build, it would double the frames.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn operand(&self, node: &'a Node, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let leaf = match (&node.op, scope.map(|innermost| innermost.state.get())) {
            (Op::Local(0), Some(State::Known(Ok(value)))) => value,
            (Op::Input(Input::Object), _) if let Json::Object(object) = self.inputs.object => {
                Value::Map(Map::Json(object.members()))
            }
            _ => return self.eval(node, scope),
        };
        self.step(1).map(|()| leaf)
    }

    #[inline(never)]
    fn input(&self, input: Input) -> Outcome<'a> {
        match input {
            Input::Object => Ok(self.inputs.object.into()),
            Input::OldObject => Ok(self.inputs.old_object.into()),
            Input::Request => Ok(self.inputs.request.into()),
            Input::Params => Ok(self.inputs.params.into()),
            Input::Namespace => self.namespace_object(),
            Input::Exceptions => self.exceptions(),
            Input::Authorizer => self.authorizer(false),
            Input::RequestAuthorizer => self.authorizer(true),
            Input::Images(name) => self.with_images(|images| images.named(name)).map(Value::from),
        }
    }

    #[inline(never)]
    fn namespace_object(&self) -> Outcome<'a> {
        let name = self.inputs.namespace;
        let namespace = match self.namespace.get() {
            _ if name.is_empty() || !self.inputs.namespace_object.is_null() => self.inputs.namespace_object,
            Some((known, namespace)) if known == name => namespace,
            _ => self.look_up(Lookup::Namespace { name: name.into() }, "failed to get namespace")?,
        };
        self.namespace.set(Some((name, namespace)));
        Ok(namespace.into())
    }

    #[inline(never)]
    fn exceptions(&self) -> Outcome<'a> {
        let lists = [("allowedImages", self.inputs.allowed_images), ("allowedValues", self.inputs.allowed_values)];
        self.record(lists.map(|(name, items)| (name, Json::Array(items))))
    }

    pub(crate) fn record<const N: usize>(&self, fields: [(&'a str, Json<'a>); N]) -> Outcome<'a> {
        self.reserve(size_of_val(&fields))?;
        Ok(Json::object(self.arena, fields).into())
    }

    #[inline(never)]
    fn receiver(&self, receiver: Receiver, namespace: Option<&'a str>) -> Outcome<'a> {
        self.opaque(Opaque::Receiver(receiver, namespace))
    }

    #[cold]
    fn unbound(&self, name: &str) -> Outcome<'a> {
        fail!(self, "no such attribute(s): {name}")
    }

    #[inline(never)]
    fn variable(&self, index: usize) -> Outcome<'a> {
        let (Some(variable), Some(computed)) = (self.variables.get(index), self.computed.get(index)) else {
            return self.unbound("variables");
        };
        if let Some(outcome) = computed.get() {
            return outcome;
        }
        let outcome = match &variable.program {
            Ok(program) => match self.run(program) {
                Err(fault) if fault.is_fatal() => return Err(fault),
                Err(fault) if !program.dialect.has(Feature::Kyverno) => {
                    self.composited(&variable.name, "evaluate", &fault)
                }
                outcome => outcome,
            },
            Err(error) => self.composited(&variable.name, "compile", error),
        };
        computed.set(Some(outcome));
        outcome
    }

    #[cold]
    fn composited(&self, name: &str, verb: &str, cause: &dyn std::fmt::Display) -> Outcome<'a> {
        fail!(self, "composited variable \"{name}\" fails to {verb}: {cause}")
    }

    #[inline(never)]
    fn local(&self, slot: usize, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let local = (0..slot).fold(scope, |scope, _| scope?.outer).ok_or(Fault::NO_OVERLOAD)?;
        match local.state.get() {
            State::Known(outcome) => outcome,
            State::Pending(node) => {
                let outcome = self.eval(node, local.outer);
                local.state.set(State::Known(outcome));
                outcome
            }
        }
    }

    #[inline(never)]
    fn bind(&self, [value, body]: &'a [Node; 2], scope: Scope<'_, 'a>) -> Outcome<'a> {
        self.eval(body, Some(&Local::pending(value, scope)))
    }

    #[inline(never)]
    fn equality(&self, [left, right]: &'a [Node; 2], wanted: bool, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let left = self.eval(left, scope)?;
        let right = if let Op::Constant(constant) = &right.op { constant.into() } else { self.eval(right, scope)? };
        Ok(Value::Bool(self.equal(left, right)? == wanted))
    }

    #[inline(never)]
    fn logic(&self, operands: &'a [Node], deciding: bool, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let mut verdict = Verdict::decided_by(deciding);
        for operand in operands {
            let outcome = self.eval(operand, scope);
            if verdict.ends_with(&outcome) {
                return outcome;
            }
        }
        verdict.undecided()
    }

    #[inline]
    pub(super) fn condition(&self, node: &'a Node, scope: Scope<'_, 'a>) -> Fallible<'a, bool> {
        if let Value::Bool(value) = self.eval(node, scope)? { Ok(value) } else { Err(Fault::NO_OVERLOAD) }
    }

    #[inline(never)]
    fn conditional(&self, [condition, yes, no]: &'a [Node; 3], scope: Scope<'_, 'a>) -> Outcome<'a> {
        self.eval(if self.condition(condition, scope)? { yes } else { no }, scope)
    }

    #[inline(never)]
    fn call(&self, callee: &Callee, args: &'a [Node], scope: Scope<'_, 'a>) -> Outcome<'a> {
        let (mut values, mut bytes) = ([Value::Null; MAX_ARGUMENTS], 0);
        for (value, arg) in values.iter_mut().zip(args) {
            *value = self.eval(arg, scope)?;
            bytes += value.byte_length();
        }
        self.read(bytes)?;
        callee.call(self, values.get(..args.len()).unwrap_or_default())
    }

    #[inline(never)]
    fn otherwise(&self, [first, second]: &'a [Node; 2], fallback: Fallback, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let first = match (&first.op, &second.op) {
            // `a.?b.orValue(constant)` is the commonest thing in a policy.
            (Op::Select(operand, chain), Op::Constant(otherwise)) if fallback != Fallback::Optional => {
                self.step(chain.len())?;
                let operand = self.operand(operand, scope)?;
                if let Some(Selected::Optional(found)) = follow(operand, chain) {
                    return Ok(found.map_or_else(|| otherwise.into(), Value::from));
                }
                self.select_from(operand, chain)?
            }
            _ => self.eval(first, scope)?,
        };
        match (fallback, first) {
            (_, Value::Optional(None)) => self.eval(second, scope),
            (Fallback::Optional, Value::Optional(_)) => Ok(first),
            (Fallback::Value, Value::Optional(Some(value))) => Ok(*value),
            (Fallback::LenientValue, Value::Optional(Some(&value)) | value) => self.eval(second, scope).map(|_| value),
            _ => Err(Fault::NO_OVERLOAD),
        }
    }

    #[inline(never)]
    fn and_then(&self, [optional, body]: &'a [Node; 2], scope: Scope<'_, 'a>) -> Outcome<'a> {
        match self.eval(optional, scope)? {
            Value::Optional(Some(value)) => self.eval(body, Some(&Local::new(*value, scope))),
            Value::Optional(None) => Ok(Value::Optional(None)),
            _ => Err(Fault::NO_OVERLOAD),
        }
    }

    #[inline(never)]
    fn list_literal(&self, elements: &'a [Element], scope: Scope<'_, 'a>) -> Outcome<'a> {
        let mut items = self.vector(elements.len())?;
        for element in elements {
            items.extend(self.element(element, scope)?);
        }
        Ok(Value::List(List::Built(items.into_bump_slice())))
    }

    #[inline(never)]
    fn map_literal(&self, literal: &'a MapLiteral, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let mut entries = self.vector(literal.entries.len())?;
        for (key, element) in &literal.entries {
            let key = self.eval(key, scope)?;
            entries.extend(self.element(element, scope)?.map(|value| (key, value)));
        }
        self.map(literal.type_name.as_deref(), entries.into_bump_slice_mut())
    }

    fn element(&self, element: &'a Element, scope: Scope<'_, 'a>) -> Fallible<'a, Option<Value<'a>>> {
        match self.eval(&element.value, scope)? {
            value if !element.optional => Ok(Some(value)),
            Value::Optional(value) => Ok(value.copied()),
            other => fail!(self, "cannot initialize an optional entry from a value of type '{}'", other.type_name()),
        }
    }
}
