//! Literals: scalars, lists, maps, and the records of patches.

use std::mem;

use super::{Built, Checker, records, typed};
use crate::dialect::Feature;
use crate::program::{Constant, Element, MapLiteral, Node, Op};
use crate::syntax::{Expr, Item, Literal};
use crate::types::Type;

pub(super) fn scalar(expr: &Expr, literal: &Literal) -> Built {
    let (constant, ty) = match literal.clone() {
        Literal::Null => (Constant::Null, Type::Null),
        Literal::Bool(value) => (Constant::Bool(value), Type::Bool),
        Literal::Int(value) => (Constant::Int(value), Type::Int),
        Literal::Uint(value) => (Constant::Uint(value), Type::Uint),
        Literal::Double(value) => (Constant::Double(value), Type::Double),
        Literal::Str(text) => (Constant::Str(text.into()), Type::String),
        Literal::Bytes(bytes) => (Constant::Bytes(bytes), Type::Bytes),
    };
    typed(expr, Op::Constant(constant), ty)
}

impl<'e> Checker<'e> {
    pub(super) fn list(&mut self, expr: &Expr, items: &'e [Item]) -> Built {
        let (mut elements, mut types) = (Vec::with_capacity(items.len()), Vec::new());
        for item in items {
            elements.push(self.element(item, &mut types));
        }
        typed(expr, Op::List(elements.into()), Type::list(self.common_type(types)))
    }

    pub(super) fn map(&mut self, expr: &Expr, entries: &'e [(Expr, Item)]) -> Built {
        let (entries, keys, values) = self.entries(entries);
        let ty = Type::map(self.common_type(keys), self.common_type(values));
        typed(expr, Op::Map(Box::new(MapLiteral { type_name: None, entries })), ty)
    }

    pub(super) fn record(&mut self, expr: &Expr, name: &str, fields: &'e [(Expr, Item)]) -> Built {
        let ty = match name.split('.').next() {
            _ if !self.env.dialect.has(Feature::Patches) => return self.undeclared(expr, name),
            Some("Object") => Type::Object(name.into()),
            _ if name == "JSONPatch" => Type::JSON_PATCH,
            _ => return self.undeclared(expr, name),
        };
        let outer = mem::replace(&mut self.mixed_literals, true);
        let (entries, _, values) = self.entries(fields);
        self.mixed_literals = outer;
        if ty == Type::JSON_PATCH {
            for ((key, _), (_, found)) in fields.iter().zip(&values) {
                self.patch_field(key, found);
            }
        }
        typed(expr, Op::Map(Box::new(MapLiteral { type_name: Some(name.into()), entries })), ty)
    }

    fn patch_field(&mut self, key: &Expr, found: &Type) {
        let field = key.text().unwrap_or_default();
        match records::field_type("JSONPatch", field) {
            None => self.report(key.span.end, format_args!("undefined field '{field}'")),
            Some(expected) if self.inference.assignable(found, &expected) => {}
            Some(expected) => self.report(
                key.span.end,
                format_args!("expected type of field '{field}' is '{expected}' but provided type is '{found}'"),
            ),
        }
    }

    /// The entries, the types of the keys, and the types of the values.
    fn entries(&mut self, entries: &'e [(Expr, Item)]) -> (Box<[(Node, Element)]>, Parts, Parts) {
        let (mut built, mut keys, mut values) = (Vec::with_capacity(entries.len()), Vec::new(), Vec::new());
        for (key, item) in entries {
            let typed_key = self.expression(key);
            keys.push((key.at, typed_key.ty));
            built.push((typed_key.node, self.element(item, &mut values)));
        }
        (built.into(), keys, values)
    }

    fn element(&mut self, item: &'e Item, types: &mut Parts) -> Element {
        let built = self.expression(&item.value);
        types
            .push((item.value.at, if item.optional { self.inside_optional(&item.value, &built.ty) } else { built.ty }));
        Element { value: built.node, optional: item.optional }
    }

    pub(super) fn inside_optional(&mut self, expr: &Expr, ty: &Type) -> Type {
        match ty {
            Type::Optional(inner) => Type::clone(inner),
            _ => {
                self.require(expr, ty, &Type::optional(Type::Dyn));
                Type::Dyn
            }
        }
    }

    fn common_type(&mut self, parts: Parts) -> Type {
        let joined = parts.iter().fold(None, |joined, (_, ty)| Some(self.inference.join(joined, ty)));
        if parts.len() > 1 && !self.mixed_literals && self.env.dialect.has(Feature::Strict) {
            self.alike.push(parts);
        }
        joined.unwrap_or_else(|| self.inference.fresh())
    }

    /// Runs last, because a later use may still decide the type of an empty list.
    pub(super) fn require_homogeneous_literals(&mut self) {
        for parts in mem::take(&mut self.alike) {
            let mut types = parts.iter().map(|(at, ty)| (*at, self.inference.settle(ty)));
            if let Some((_, first)) = types.next()
                && let Some((at, other)) = types.find(|(_, ty)| *ty != first)
            {
                self.mismatch(at, &other, &first);
            }
        }
    }
}

/// The positions and types of a literal's items, keys or values.
type Parts = Vec<(u32, Type)>;
