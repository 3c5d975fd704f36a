//! The syntax tree, which lives in an arena.

use std::fmt::{self, Formatter};

use ephor_formats::go;
use ephor_json::{Footprint, Json};

use crate::Function;

/// A range of bytes in a query's text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Span {
    pub(crate) fn of(self, text: &str) -> &str {
        text.get(self.start..self.end).unwrap_or_default()
    }

    /// Whether one of these spans, which are in order, starts inside this one.
    pub(crate) fn holds_any(self, spans: &[Span]) -> bool {
        spans.get(spans.partition_point(|span| span.start < self.start)).is_some_and(|span| span.start < self.end)
    }
}

#[derive(Clone, Copy)]
pub struct Node<'q> {
    pub kind: Kind<'q>,
    pub(crate) span: Span,
    /// The levels in this subtree, which bound the recursion of everything that walks it.
    pub(crate) height: usize,
}

pub type Pair<'q> = &'q [Node<'q>; 2];

#[derive(Clone, Copy)]
pub enum Kind<'q> {
    Current,
    /// The current value, where the text leaves it out.
    Identity,
    Field(&'q str),
    Literal(Json<'q>),
    Index(i64),
    Slice(&'q [Option<i64>; 3]),
    Subexpression(Pair<'q>),
    /// A value, and an index or a slice.
    Indexed(Pair<'q>),
    Pipe(Pair<'q>),
    Or(Pair<'q>),
    And(Pair<'q>),
    Not(&'q Node<'q>),
    Compare(Comparison, Pair<'q>),
    Flatten(&'q Node<'q>),
    /// A list, and what to take from each item.
    Projection(Pair<'q>),
    ValueProjection(Pair<'q>),
    /// The same, and a condition.
    Filter(&'q [Node<'q>; 3]),
    List(&'q [Node<'q>]),
    Hash(&'q [&'q str], &'q [Node<'q>]),
    /// An unknown function is an error only if the call is reached.
    Call(Result<&'static Function, &'q &'q str>, &'q [Node<'q>]),
    Reference(&'q Node<'q>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub(crate) fn token_name(self) -> &'static str {
        match self {
            Comparison::Equal => "tEQ",
            Comparison::NotEqual => "tNE",
            Comparison::Less => "tLT",
            Comparison::LessOrEqual => "tLTE",
            Comparison::Greater => "tGT",
            Comparison::GreaterOrEqual => "tGTE",
        }
    }
}

impl<'q> Kind<'q> {
    pub(crate) fn children(self) -> &'q [Node<'q>] {
        use Kind::*;
        match self {
            Current | Identity | Field(_) | Literal(_) | Index(_) | Slice(_) => &[],
            Not(child) | Flatten(child) | Reference(child) => std::slice::from_ref(child),
            Subexpression(pair) | Indexed(pair) | Pipe(pair) | Or(pair) | And(pair) | Compare(_, pair) => pair,
            Projection(pair) | ValueProjection(pair) => pair,
            Filter(children) => children,
            List(children) | Hash(_, children) | Call(_, children) => children,
        }
    }

    pub(crate) fn mark(self, footprint: &mut Footprint) {
        match self {
            Kind::Field(name) => footprint.add(name),
            Kind::Literal(value) => footprint.add_json(value),
            _ => footprint.add(self.children()),
        }
        self.children().iter().for_each(|child| child.kind.mark(footprint));
    }

    /// The name and value that go-jmespath prints.
    fn label(self) -> (&'static str, Option<String>) {
        let quoted = |text: &str| Some(go::quoted(text).to_string());
        match self {
            Kind::Current => ("CurrentNode", None),
            Kind::Identity => ("Identity", None),
            Kind::Field(name) => ("Field", quoted(name)),
            Kind::Literal(value) => ("Literal", (!value.is_null()).then(|| go::json(value).to_string())),
            Kind::Index(index) => ("Index", Some(index.to_string())),
            Kind::Slice(parts) => {
                ("Slice", Some(parts.map(|part| part.map(|bound| bound.to_string()).unwrap_or_default()).join(":")))
            }
            Kind::Subexpression(_) => ("Subexpression", None),
            Kind::Indexed(_) => ("IndexExpression", None),
            Kind::Pipe(_) => ("Pipe", None),
            Kind::Or(_) => ("OrExpression", None),
            Kind::And(_) => ("AndExpression", None),
            Kind::Not(_) => ("NotExpression", None),
            Kind::Compare(comparison, _) => ("Comparator", Some(comparison.token_name().into())),
            Kind::Flatten(_) => ("Flatten", None),
            Kind::Projection(_) => ("Projection", None),
            Kind::ValueProjection(_) => ("ValueProjection", None),
            Kind::Filter(_) => ("FilterProjection", None),
            Kind::List(_) => ("MultiSelectList", None),
            Kind::Hash(..) => ("MultiSelectHash", None),
            Kind::Call(function, _) => {
                ("FunctionExpression", quoted(function.map_or_else(|name| *name, |known| known.name())))
            }
            Kind::Reference(_) => ("ExpRef", None),
        }
    }

    /// Prints the tree in go-jmespath's layout, which never closes `children`.
    pub(crate) fn print(self, out: &mut Formatter, indent: usize) -> fmt::Result {
        print_node(out, indent, self.label(), self.children(), |out, index, child| match self {
            Kind::Hash(keys, _) => {
                let label = ("KeyValPair", keys.get(index).map(|key| go::quoted(key).to_string()));
                print_node(out, indent + 4, label, &[child], |out, _, child| child.kind.print(out, indent + 8))
            }
            _ => child.kind.print(out, indent + 4),
        })
    }
}

fn print_node<'q>(
    out: &mut Formatter,
    indent: usize,
    (name, value): (&str, Option<String>),
    children: &[Node<'q>],
    print_child: impl Fn(&mut Formatter, usize, Node<'q>) -> fmt::Result,
) -> fmt::Result {
    writeln!(out, "{:indent$}AST{name} {{", "")?;
    if let Some(value) = value {
        writeln!(out, "{:indent$}  value: {value}", "")?;
    }
    if !children.is_empty() {
        writeln!(out, "{:indent$}  children: {{", "")?;
    }
    children.iter().enumerate().try_for_each(|(index, &child)| print_child(out, index, child))?;
    writeln!(out, "{:indent$}}}", "")
}
