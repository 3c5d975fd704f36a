//! The calls that bind names or look at the syntax of their arguments.

use std::mem;

use super::{Built, Checker, Local, Typed, typed};
use crate::dialect::Feature;
use crate::program::{Access, Element, Loop, LoopKind, Op};
use crate::syntax::{Expr, Kind};
use crate::types::Type;

/// The parts of a comprehension as it was written.
struct Comprehension<'e> {
    kind: LoopKind,
    range: &'e Expr<'e>,
    names: &'e [Expr<'e>],
    filter: Option<&'e Expr<'e>>,
    body: &'e Expr<'e>,
}

impl<'e> Checker<'e> {
    pub(super) fn expand_macro(&mut self, expr: &'e Expr, name: &str, member: bool, args: &'e [Expr]) -> Option<Built> {
        let kyverno = self.env.dialect.has(Feature::Kyverno);
        let prefix = args.first().and_then(Expr::name).filter(|_| kyverno);
        Some(match (member, prefix, name, args) {
            (false, _, "has", [arg]) => match &arg.kind {
                Kind::Select { operand, field, optional: false } => self.select(expr, operand, field, Access::Test),
                _ => self.refuse(arg, format_args!("invalid argument to has() macro")),
            },
            (false, ..) => return None,
            (_, Some("cel"), "bind", [_, name, value, body]) => self.bind(expr, name, value, body),
            (_, Some("proto"), "getExt" | "hasExt", [_, message, extension]) => {
                let access = if name == "hasExt" { Access::Test } else { Access::Required };
                match extension.dotted_name().filter(|field| field.contains('.')) {
                    Some(field) => self.select(expr, message, &field, access),
                    None => self.refuse(extension, format_args!("invalid extension field")),
                }
            }
            (_, Some("math"), "greatest", [_, args @ ..]) => self.extremum(expr, "math.@max", args),
            (_, Some("math"), "least", [_, args @ ..]) => self.extremum(expr, "math.@min", args),
            (_, _, "optMap" | "optFlatMap", [optional, local, body]) => {
                self.map_optional(expr, optional, local, body, name == "optFlatMap")
            }
            _ => self.comprehension(expr, &self.as_comprehension(name, args)?),
        })
    }

    fn as_comprehension(&self, name: &str, args: &'e [Expr]) -> Option<Comprehension<'e>> {
        let [range, middle @ .., body] = args else { return None };
        let (kind, names) = match (name, middle.len()) {
            ("all", count @ (1 | 2)) => (LoopKind::All, count),
            ("exists", count @ (1 | 2)) => (LoopKind::Exists, count),
            ("exists_one", count @ (1 | 2)) | ("existsOne", count @ 2) => (LoopKind::ExistsOne, count),
            ("filter", 1) => (LoopKind::Filter, 1),
            ("map", 1 | 2) => (LoopKind::List, 1),
            ("sortBy", 1) => (LoopKind::SortBy, 1),
            ("transformList", 2 | 3) => (LoopKind::List, 2),
            ("transformMap", 2 | 3) => (LoopKind::Map, 2),
            ("transformMapEntry", 2 | 3) => (LoopKind::MapEntries, 2),
            _ => return None,
        };
        let (names, filter) = middle.split_at_checked(names)?;
        let available = names.len() == 1 || self.env.dialect.has(Feature::Strict);
        available.then_some(Comprehension { kind, range, names, filter: filter.first(), body })
    }

    fn comprehension(&mut self, expr: &Expr, written: &Comprehension<'e>) -> Built {
        let range = self.expression(written.range);
        let outer = self.locals.len();
        let first = self.declare_loop_names(written, &range.ty);
        let filter = written.filter.map(|filter| {
            let built = self.expression(filter);
            self.require(filter, &built.ty, &Type::Bool);
            built
        });
        let body = self.expression(written.body);
        self.locals.truncate(outer);
        self.finish_loop(expr, written, first, [range, body], filter)
    }

    /// Gives the type of the first name.
    fn declare_loop_names(&mut self, written: &Comprehension<'e>, range: &Type) -> Type {
        let (first, second) = match range {
            Type::List(item) if written.names.len() == 1 => (Type::clone(item), Type::Dyn),
            Type::List(item) => (Type::Int, Type::clone(item)),
            Type::Map(key, value) if written.kind != LoopKind::SortBy => (Type::clone(key), Type::clone(value)),
            Type::Dyn | Type::Error | Type::Param(_) => {
                self.inference.assignable(&Type::Dyn, range);
                (Type::Dyn, Type::Dyn)
            }
            _ => {
                let text = "cannot be range of a comprehension (must be list, map, or dynamic)";
                self.report(written.range.at, format_args!("expression of type '{range}' {text}"));
                (Type::Error, Type::Error)
            }
        };
        if let [one, other] = written.names
            && let Some(name) = one.name().filter(|name| other.name() == Some(name))
        {
            self.report(other.at, format_args!("duplicate variable name: {name}"));
        }
        for (name, ty) in written.names.iter().zip([first.clone(), second]) {
            self.declare(name, ty, 0);
        }
        first
    }

    fn finish_loop(
        &mut self,
        expr: &Expr,
        written: &Comprehension,
        first: Type,
        [range, body]: [Built; 2],
        filter: Option<Built>,
    ) -> Built {
        let kind = written.kind;
        let ty = match kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne | LoopKind::Filter => {
                self.require(written.body, &body.ty, &Type::Bool);
                if kind == LoopKind::Filter { Type::list(first) } else { Type::Bool }
            }
            LoopKind::List => Type::list(body.ty),
            LoopKind::Map => Type::map(first, body.ty),
            LoopKind::MapEntries if matches!(body.ty, Type::Map(..)) => body.ty,
            LoopKind::MapEntries => {
                let map = Type::map(Type::Dyn, Type::Dyn);
                self.require(written.body, &body.ty, &map);
                map
            }
            LoopKind::SortBy => {
                self.apply(written.body, "sort", true, Vec::new(), &[Type::list(body.ty)]);
                Type::list(first)
            }
        };
        let (pairs, filter) = (written.names.len() == 2, filter.map(|filter| filter.node));
        typed(expr, Op::Loop(Box::new(Loop { kind, pairs, range: range.node, filter, body: body.node })), ty)
    }

    fn declare(&mut self, name: &'e Expr, ty: Type, height: u16) {
        if name.name().is_none() {
            self.report(name.at, format_args!("argument must be a simple name"));
        }
        self.locals.push(Local { name: name.name().unwrap_or_default(), ty, height });
    }

    fn bind(&mut self, expr: &Expr, name: &'e Expr, value: &'e Expr, body: &'e Expr) -> Built {
        let value = self.expression(value);
        self.declare(name, value.ty, self.tallest);
        let body = self.expression(body);
        self.locals.pop();
        typed(expr, Op::Bind(Box::new([value.node, body.node])), body.ty)
    }

    fn map_optional(&mut self, expr: &Expr, target: &'e Expr, name: &'e Expr, body: &'e Expr, flat: bool) -> Built {
        let optional = self.expression(target);
        let inner = self.inside_optional(target, &optional.ty);
        self.declare(name, inner, 0);
        let mut mapped = self.expression(body);
        self.locals.pop();
        if flat {
            self.inside_optional(body, &mapped.ty);
        } else {
            let Typed { node, ty } = *mapped;
            mapped = self.apply(body, "optional.of", false, vec![node], &[ty]);
            self.tallest += 1;
        }
        typed(expr, Op::AndThen(Box::new([optional.node, mapped.node])), mapped.ty)
    }

    /// `math.greatest` and `math.least`, whose arguments become one list if there are several.
    fn extremum(&mut self, expr: &Expr, function: &str, args: &'e [Expr]) -> Built {
        let outer = mem::replace(&mut self.mixed_literals, true);
        let (nodes, types) = self.expressions(args);
        self.mixed_literals = outer;
        let [first, _, ..] = types.as_slice() else { return self.apply(expr, function, false, nodes, &types) };
        for (arg, ty) in args.iter().zip(&types) {
            if !matches!(ty, Type::Int | Type::Uint) {
                self.require(arg, ty, &Type::Double);
            }
        }
        let item = if types.iter().all(|ty| ty == first) { first.clone() } else { Type::Dyn };
        let elements = nodes.into_iter().map(|value| Element { value, optional: false }).collect();
        let list = typed(expr, Op::List(elements), Type::list(item));
        self.tallest += 1;
        self.apply(expr, function, false, vec![list.node], &[list.ty])
    }
}
