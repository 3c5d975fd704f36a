//! Checks types and builds the compiled tree, in one walk.
//!
//! The walk goes on after an error, with a type that fits everywhere, so that one run reports all that is wrong.

mod calls;
mod constants;
mod literals;
mod macros;
mod names;
mod records;
mod unify;

use std::fmt;

use crate::error::Issue;
use crate::program::{Access, Constant, Node, Op};
use crate::syntax::{Expr, Kind};
use crate::types::Type;
use crate::{Env, Reads, limits};

pub(crate) struct Checked {
    pub(crate) root: Node,
    pub(crate) ty: Type,
    pub(crate) height: u16,
    pub(crate) reads: Reads,
}

pub(crate) fn check(env: &Env, tree: &Expr) -> Result<Checked, Vec<Issue>> {
    let mut checker = Checker {
        env,
        inference: unify::Inference::default(),
        locals: Vec::new(),
        issues: Vec::new(),
        reads: Reads::default(),
        tallest: 0,
        alike: Vec::new(),
        mixed_literals: false,
    };
    let Typed { node, ty } = *checker.expression(tree);
    if checker.tallest > limits::EVALUATION_HEIGHT {
        let limit = limits::EVALUATION_HEIGHT;
        checker.report(tree.at, format_args!("expression and the variables it reads nest deeper than {limit} levels"));
    }
    if checker.issues.is_empty() {
        checker.require_homogeneous_literals();
    }
    if !checker.issues.is_empty() {
        return Err(checker.issues);
    }
    Ok(Checked { root: node, ty: checker.inference.settle(&ty), height: checker.tallest, reads: checker.reads })
}

struct Checker<'e> {
    env: &'e Env,
    inference: unify::Inference,
    /// The names that macros have bound, the innermost last.
    locals: Vec<Local<'e>>,
    issues: Vec<Issue>,
    reads: Reads,
    /// The greatest evaluation height among the finished parts of the current node.
    tallest: u16,
    /// For each literal, the positions and types of the parts that must turn out to have one type.
    alike: Vec<Vec<(u32, Type)>>,
    /// Whether literals at this place may mix types.
    mixed_literals: bool,
}

struct Local<'e> {
    name: &'e str,
    ty: Type,
    /// The height of its value, if that is computed on first use.
    height: u16,
}

struct Typed {
    node: Node,
    ty: Type,
}

/// Boxed, which keeps the frames of the recursion small.
type Built = Box<Typed>;

fn typed(expr: &Expr, op: Op, ty: Type) -> Built {
    Box::new(Typed { node: Node { op, span: expr.span }, ty })
}

impl<'e> Checker<'e> {
    fn expression(&mut self, expr: &'e Expr) -> Built {
        let siblings = std::mem::take(&mut self.tallest);
        let mut built = match &expr.kind {
            Kind::Literal(literal) => literals::scalar(expr, literal),
            Kind::Name(name) => self.name(expr, name),
            Kind::Select { operand, field, optional: false } => self.select(expr, operand, field, Access::Required),
            Kind::Select { operand, field, optional: true } => self.select(expr, operand, field, Access::Optional),
            Kind::Call { name, member, args } => self.call(expr, name, *member, args),
            Kind::List(items) => self.list(expr, items),
            Kind::Map { type_name: None, entries } => self.map(expr, entries),
            Kind::Map { type_name: Some(name), entries } => self.record(expr, name, entries),
        };
        built.ty = self.inference.resolve(&built.ty);
        constants::fold(&mut built.node);
        self.tallest = siblings.max(self.tallest + 1);
        built
    }

    fn expressions(&mut self, exprs: &'e [Expr]) -> (Vec<Node>, Vec<Type>) {
        let (mut nodes, mut types) = (Vec::with_capacity(exprs.len()), Vec::with_capacity(exprs.len()));
        for expr in exprs {
            let built = self.expression(expr);
            nodes.push(built.node);
            types.push(built.ty);
        }
        (nodes, types)
    }

    fn require(&mut self, expr: &Expr, found: &Type, expected: &Type) {
        if !self.inference.assignable(found, expected) {
            self.mismatch(expr.at, &self.inference.settle(found), &self.inference.settle(expected));
        }
    }

    fn mismatch(&mut self, at: u32, found: &Type, expected: &Type) {
        self.report(at, format_args!("expected type '{expected}' but found '{found}'"));
    }

    fn undeclared(&mut self, expr: &Expr, name: &str) -> Built {
        self.refuse(expr, format_args!("undeclared reference to '{name}' (in container '')"))
    }

    fn refuse(&mut self, expr: &Expr, text: fmt::Arguments) -> Built {
        self.report(expr.at, text);
        typed(expr, Op::Constant(Constant::Null), Type::Error)
    }

    fn report(&mut self, at: u32, text: fmt::Arguments) {
        if self.issues.len() < limits::ERRORS {
            self.issues.push(Issue { at, text: text.to_string() });
        }
    }
}
