//! From text to a syntax tree. Macros are still calls here, because dialects differ in which ones they have.

mod lexer;
mod parser;

pub(crate) use parser::parse;

use crate::error::Issue;

type Parsed<T> = Result<T, Box<Issue>>;

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

pub(crate) struct Expr<'s> {
    pub(crate) kind: Kind<'s>,
    pub(crate) span: Span,
    /// Where an error points: the operator, the dot or the opening bracket.
    pub(crate) at: u32,
    height: u16,
}

pub(crate) enum Kind<'s> {
    Literal(Literal),
    Name(&'s str),
    Select {
        operand: Box<Expr<'s>>,
        field: &'s str,
        optional: bool,
    },
    /// A call, or an operator under a name such as `_+_`. The receiver of a member call is its first argument.
    Call {
        name: &'s str,
        member: bool,
        args: Vec<Expr<'s>>,
    },
    List(Vec<Item<'s>>),
    /// With a type name, the keys are the field names as string literals.
    Map {
        type_name: Option<String>,
        entries: Vec<(Expr<'s>, Item<'s>)>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(Box<str>),
    Bytes(Box<[u8]>),
}

pub(crate) struct Item<'s> {
    pub(crate) value: Expr<'s>,
    pub(crate) optional: bool,
}

impl<'s> Expr<'s> {
    /// The text of a name with dots, such as `Object.spec`.
    pub(crate) fn dotted_name(&self) -> Option<String> {
        let (mut parts, mut rest) = (Vec::new(), self);
        while let Kind::Select { operand, field, optional: false } = &rest.kind {
            parts.push(*field);
            rest = operand;
        }
        parts.push(rest.name()?);
        parts.reverse();
        Some(parts.join("."))
    }

    pub(crate) fn name(&self) -> Option<&'s str> {
        if let Kind::Name(name) = self.kind { Some(name) } else { None }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Kind::Literal(Literal::Str(text)) = &self.kind { Some(text) } else { None }
    }
}

#[cold]
fn issue<T>(at: u32, text: std::fmt::Arguments) -> Parsed<T> {
    Err(Box::new(Issue { at, text: text.to_string() }))
}
