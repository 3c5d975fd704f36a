//! Resolves operators and function calls to overloads.

use std::mem;
use std::sync::atomic::Ordering;

use ephor_formats::re2;

use super::{Built, Checker, typed};
use crate::dialect::Feature;
use crate::library::{self, Callee, Group};
use crate::limits;
use crate::program::{Access, Constant, Fallback, Node, Op};
use crate::syntax::{Expr, Kind};
use crate::types::Type;

impl<'e> Checker<'e> {
    pub(super) fn call(&mut self, expr: &'e Expr, name: &str, member: bool, args: &'e [Expr]) -> Built {
        if matches!(name, "_&&_" | "_||_") {
            return self.logic(expr, name, args);
        }
        if let Some(built) = self.expand_macro(expr, name, member, args) {
            return built;
        }
        let (name, member, args) = self.qualified_function(name, member, args).unwrap_or((name, member, args));
        let outer = self.mixed_literals;
        self.mixed_literals |= name == "format";
        let (mut nodes, types) = self.expressions(args);
        self.mixed_literals = outer;
        self.literal_arguments(expr, name, args, &mut nodes);
        self.apply(expr, name, member, nodes, &types)
    }

    /// `sets.contains(a, b)` looks like a member call, but is a call of a function with a dot in its name.
    fn qualified_function(
        &self,
        name: &str,
        member: bool,
        args: &'e [Expr],
    ) -> Option<(&'e str, bool, &'e [Expr<'e>])> {
        let (receiver, rest) = args.split_first().filter(|_| member)?;
        Some((self.group(&format!("{}.{name}", receiver.name()?))?.name, false, rest))
    }

    fn group(&self, name: &str) -> Option<&'static Group> {
        library::GROUPS
            .get(name)
            .filter(|group| group.overloads.iter().any(|overload| self.env.dialect.has(overload.needs)))
    }

    fn logic(&mut self, expr: &Expr, name: &str, args: &'e [Expr]) -> Built {
        let (nodes, types) = self.expressions(args);
        for (arg, ty) in args.iter().zip(&types) {
            self.require(arg, ty, &Type::Bool);
        }
        typed(expr, if name == "_&&_" { Op::All(nodes.into()) } else { Op::Any(nodes.into()) }, Type::Bool)
    }

    /// Calls a function on arguments that have been checked.
    pub(super) fn apply(&mut self, expr: &Expr, name: &str, member: bool, nodes: Vec<Node>, types: &[Type]) -> Built {
        let Some(group) = self.group(name) else { return self.undeclared(expr, name) };
        let lenient = self.env.dialect.has(Feature::Policy);
        let Some((callee, ty)) = self.resolve(group, member, types, lenient) else {
            let mut shown: Vec<String> = types.iter().map(|ty| self.inference.settle(ty).to_string()).collect();
            let receiver = shown.first_mut().filter(|_| member).map(mem::take);
            let args = shown.get(usize::from(member)..).unwrap_or_default().join(", ");
            let receiver = receiver.map(|receiver| receiver + ".").unwrap_or_default();
            let text = format_args!("found no matching overload for '{name}' applied to '{receiver}({args})'");
            return self.refuse(expr, text);
        };
        self.reads.clock_or_random |= group.is_volatile();
        let op = match <Box<[Node; 2]>>::try_from(nodes.into_boxed_slice()) {
            Ok(pair) => match name {
                "_==_" => Op::Equal(pair),
                "_!=_" => Op::NotEqual(pair),
                "_[_]" => Op::Index(pair, Access::Required),
                "_[?_]" => Op::Index(pair, Access::Optional),
                // Kubernetes' optimizer drops the left side, and any error in it.
                "@in" if self.env.dialect.has(Feature::Strict) && is_empty_list(&pair) => {
                    Op::Constant(Constant::Bool(false))
                }
                "or" => Op::Otherwise(pair, Fallback::Optional),
                "orValue" => Op::Otherwise(pair, if lenient { Fallback::LenientValue } else { Fallback::Value }),
                _ => Op::Call(callee, pair),
            },
            Err(nodes) => match <Box<[Node; 3]>>::try_from(nodes) {
                Ok(triple) if name == "_?_:_" => Op::Conditional(triple),
                Ok(triple) => Op::Call(callee, triple),
                Err(nodes) => Op::Call(callee, nodes),
            },
        };
        typed(expr, op, ty)
    }

    /// The implementations that may apply at run time. If their results differ in type, the call is `dyn`.
    fn resolve(&mut self, group: &'static Group, member: bool, args: &[Type], lenient: bool) -> Option<(Callee, Type)> {
        let (mut callee, mut result) = (Callee::new(group), None);
        if lenient && member && group.name == "orValue" && args.len() == 2 {
            return Some((callee, Type::Dyn));
        }
        for overload in &group.overloads {
            if overload.member == member
                && overload.params.len() == args.len()
                && self.env.dialect.has(overload.needs)
                && let Some(ty) = self.inference.apply(&overload.params, &overload.result, args)
            {
                callee.allow(overload);
                result = Some(if result.is_none_or(|earlier| earlier == ty) { ty } else { Type::Dyn });
            }
        }
        Some((callee, result?))
    }

    /// Compiles a pattern that is a constant, and refuses the literal arguments that can never work.
    fn literal_arguments(&mut self, expr: &Expr, name: &str, args: &[Expr], nodes: &mut [Node]) {
        let strict = self.env.dialect.has(Feature::Strict);
        let literal = |index| args.get(index).and_then(Expr::text);
        let invalid = match (name, nodes) {
            (
                "matches" | "find" | "findAll" | "regex.replace" | "regex.extract" | "regex.extractAll",
                [_, Node { op: Op::Constant(constant), span }, ..],
            ) => {
                (self.compile_pattern(constant).is_err() && name == "matches" && literal(1).is_some()).then_some(*span)
            }
            ("duration" | "timestamp", [node]) => {
                literal(0).filter(|text| !library::is_valid_time(name, text)).map(|_| node.span)
            }
            _ => None,
        };
        if let Some(span) = invalid.filter(|_| strict) {
            self.report(span.start, format_args!("invalid {name} argument"));
        }
        if let ("format", Some(template), [_, Expr { kind: Kind::List(items), .. }]) = (name, literal(0), args)
            && items.iter().all(|item| !item.optional)
            && let Err(text) = library::check_format(template, items.len())
        {
            self.report(expr.at, format_args!("{text}"));
        }
    }

    fn compile_pattern(&self, constant: &mut Constant) -> Result<(), re2::Error> {
        if let Constant::Str(pattern) = constant
            && self.env.patterns.fetch_add(1, Ordering::Relaxed) < limits::LITERAL_PATTERNS
        {
            *constant = Constant::Pattern(Box::new(re2::compile(pattern)?));
        }
        Ok(())
    }
}

fn is_empty_list([_, right]: &[Node; 2]) -> bool {
    matches!(&right.op, Op::Constant(Constant::List(items)) if items.is_empty())
}
