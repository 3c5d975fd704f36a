//! Tells a trace why an expression has its value. It evaluates the parts again, so an untraced run pays nothing for it.

use ephor_json::{Json, Object};
use ephor_lookup::trace::{Reading, Seen, Tracer, join};

use super::loops::round;
use super::nodes::{Local, Scope};
use super::{Machine, Outcome};
use crate::Program;
use crate::program::{Field, Loop, LoopKind, Node, Op};
use crate::value::{List, Map, Numbers, Value};

struct Account<'m, 'a> {
    machine: &'m Machine<'a>,
    program: &'a Program,
    trace: Tracer<'a>,
}

impl<'a> Machine<'a> {
    /// After `program` has run. A second machine does the work, so that this one's budgets stay as they are.
    #[cold]
    pub(super) fn account_for(&self, program: &'a Program) {
        let mut machine = Machine::new(self.arena, self.answers, self.variables, self.inputs);
        machine.stream = self.stream;
        machine.computed.iter().zip(self.computed).for_each(|(copy, computed)| copy.set(computed.get()));
        let account = Account { machine: &machine, program, trace: self.answers.tracer() };
        for (variable, computed) in self.variables.iter().zip(self.computed) {
            let Some(outcome) = computed.get() else { continue };
            let Some(value) = account.seen(outcome) else { continue };
            let (expression, field) = (format!("variables.{}", variable.name), account.field_of(outcome));
            account.trace.variable(|| Reading { expression, value, field });
        }
        account.explain(&program.root, None);
    }
}

impl<'a> Account<'_, 'a> {
    /// Follows the parts that decided, down to the values that they read.
    fn explain(&self, node: &'a Node, scope: Scope<'_, 'a>) {
        let outcome = self.machine.eval(node, scope);
        if outcome.is_err_and(|fault| fault.is_fatal()) {
            return;
        }
        match &node.op {
            Op::Constant(_) | Op::Receiver(..) | Op::Unbound(_) | Op::Input(_) => {}
            Op::All(operands) | Op::Any(operands) => {
                let takes_all = verdict(outcome) == Some(matches!(node.op, Op::All(_)));
                let agreeing = operands.iter().filter(|it| verdict(self.machine.eval(it, scope)) == verdict(outcome));
                agreeing.take(if takes_all { usize::MAX } else { 1 }).for_each(|it| self.explain(it, scope));
            }
            Op::Conditional(parts) => {
                let [condition, yes, no] = &**parts;
                self.explain(condition, scope);
                if let Ok(holds) = self.machine.condition(condition, scope) {
                    self.explain(if holds { yes } else { no }, scope);
                }
            }
            Op::Bind(pair) => {
                let [value, body] = &**pair;
                self.explain(body, Some(&Local::pending(value, scope)));
            }
            Op::Loop(spec) => self.comprehension(node, spec, outcome, scope),
            Op::Variable(index) => {
                self.note(node, outcome, scope);
                let program = self.machine.variables.get(*index).and_then(|variable| variable.program.as_ref().ok());
                if let Some(program) = program.filter(|_| matches!(outcome, Ok(Value::Bool(_)) | Err(_))) {
                    Account { program, ..*self }.explain(&program.root, None);
                }
            }
            Op::Local(_) | Op::Select(..) | Op::Index(..) | Op::Otherwise(..) | Op::AndThen(_) => {
                self.note(node, outcome, scope);
            }
            Op::Equal(pair) | Op::NotEqual(pair) => self.operation(node, pair.as_slice(), outcome, scope),
            Op::Call(_, arguments) => self.operation(node, arguments, outcome, scope),
            Op::List(items) => items.iter().for_each(|item| self.explain(&item.value, scope)),
            Op::Map(map) => map.entries.iter().for_each(|(_, entry)| self.explain(&entry.value, scope)),
        }
    }

    fn operation(&self, node: &'a Node, operands: &'a [Node], outcome: Outcome<'a>, scope: Scope<'_, 'a>) {
        if let Some(broken) = operands.iter().find(|operand| self.machine.eval(operand, scope).is_err()) {
            return self.explain(broken, scope);
        }
        // The clause shows the whole expression's value, and a negation says no more than its operand.
        let is_negation = operands.len() == 1 && self.text(node).starts_with('!');
        if !std::ptr::eq(node, &self.program.root) && !is_negation {
            self.note(node, outcome, scope);
        }
        operands.iter().for_each(|operand| self.explain(operand, scope));
    }

    /// Where one element decides, that one is shown, and else the list.
    fn comprehension(&self, node: &'a Node, spec: &'a Loop, outcome: Outcome<'a>, scope: Scope<'_, 'a>) {
        let Ok(range) = self.machine.eval(&spec.range, scope) else { return self.explain(&spec.range, scope) };
        let is_decided = matches!(
            (spec.kind, outcome),
            (LoopKind::All, Ok(Value::Bool(false))) | (LoopKind::Exists, Ok(Value::Bool(true))) | (_, Err(_))
        );
        let decides = |entry: &_| {
            self.machine.body(spec, entry, scope).is_some_and(|own| match outcome {
                Ok(_) => verdict(own) == verdict(outcome),
                Err(_) => own.is_err(),
            })
        };
        let mut entries = (0..).map_while(|index| round(range, index, spec.pairs).filter(|_| is_decided));
        let Some((first, second)) = entries.find(decides) else {
            if !std::ptr::eq(node, &self.program.root) {
                self.note(node, outcome, scope);
            }
            return self.explain(&spec.range, scope);
        };
        for (name, value) in self.names(spec).zip([first, second]) {
            let Some(seen) = self.seen(Ok(value)) else { continue };
            let reading = Reading { expression: name.into(), value: seen, field: self.field_of(Ok(value)) };
            self.trace.read(|| reading.by_place(matches!(value, Value::Map(_))));
        }
        let first = Local::new(first, scope);
        let second = Local::new(second, Some(&first));
        self.explain(&spec.body, Some(if spec.pairs { &second } else { &first }));
    }

    /// The names that a loop binds stand between its range and its body, as in `.all(key, value, `.
    fn names(&self, spec: &Loop) -> impl Iterator<Item = &'a str> + use<'a> {
        let between = self.program.source.get(spec.range.span.end as usize..).unwrap_or_default();
        let arguments = between.split_once('(').unwrap_or_default().1;
        arguments.split(',').take(1 + usize::from(spec.pairs)).map(str::trim)
    }

    fn note(&self, node: &'a Node, outcome: Outcome<'a>, scope: Scope<'_, 'a>) {
        if let Some(value) = self.seen(outcome) {
            let expression = self.text(node).split_whitespace().collect::<Vec<_>>().join(" ");
            self.trace.read(|| Reading { expression, value, field: self.field(node, scope) });
        }
    }

    fn text(&self, node: &Node) -> &'a str {
        self.program.source.get(node.span.start as usize..node.span.end as usize).unwrap_or_default()
    }

    /// `None` for a value that JSON cannot show, such as a quantity. What it was made from is shown.
    fn seen(&self, outcome: Outcome<'a>) -> Option<Seen> {
        match outcome {
            Ok(Value::Optional(None)) => Some(Seen::Missing),
            Ok(value) => self.machine.to_json(value, Numbers::Exact).ok().map(Seen::from),
            Err(fault) => Some(Seen::Error(fault.to_string())),
        }
    }

    /// Where in the resource a node reads, even if nothing is there.
    fn field(&self, node: &'a Node, scope: Scope<'_, 'a>) -> Option<String> {
        self.field_of(self.machine.eval(node, scope)).or_else(|| match &node.op {
            Op::Select(operand, chain) => self.selected_field(operand, chain, scope),
            Op::Index(pair, _) => {
                let [operand, key] = &**pair;
                let holder = self.field(operand, scope)?;
                Some(match (&key.op, self.machine.eval(key, scope)) {
                    (_, Ok(Value::Int(index))) => format!("{holder}[{index}]"),
                    (Op::Constant(_), Ok(Value::Str(key))) => join(&holder, key),
                    // A computed key may be made of anything, a Secret's data included.
                    _ => holder,
                })
            }
            Op::Otherwise(pair, _) => self.field(pair.first()?, scope),
            _ => None,
        })
    }

    fn selected_field(&self, operand: &'a Node, chain: &'a [Field], scope: Scope<'_, 'a>) -> Option<String> {
        let Some((last, before)) = chain.split_last() else { return self.field(operand, scope) };
        self.field_of(self.machine.select(operand, chain, scope))
            .or_else(|| Some(join(&self.selected_field(operand, before, scope)?, &last.name)))
    }

    fn field_of(&self, outcome: Outcome<'a>) -> Option<String> {
        self.trace.field_of(match outcome.ok()? {
            Value::Str(text) => Json::Str(text),
            Value::List(List::Json(items)) => Json::Array(items),
            Value::Map(Map::Json(members)) => Json::Object(Object::from_sorted(members)),
            Value::Optional(inner) => return self.field_of(Ok(*inner?)),
            _ => return None,
        })
    }
}

fn verdict(outcome: Outcome<'_>) -> Option<bool> {
    if let Ok(Value::Bool(value)) = outcome { Some(value) } else { None }
}
