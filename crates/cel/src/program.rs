//! The compiled form: a tree in which names are slots, functions are resolved and constants are computed.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

use compact_str::CompactString;
use ephor_formats::Time;
use ephor_formats::re2::Regex;

use crate::library::Callee;
use crate::syntax::Span;
use crate::{Dialect, Expect, ImageName};

/// A checked and compiled expression.
pub struct Program {
    pub(crate) source: Box<str>,
    pub(crate) root: Node,
    pub(crate) reads: Reads,
    pub(crate) dialect: Dialect,
    pub(crate) expect: Expect,
}

impl Program {
    pub fn source(&self) -> &str {
        &self.source
    }

    /// What this expression reads itself. What its variables read is in [`Variables::reads`].
    pub fn reads(&self) -> Reads {
        self.reads
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Program").field(&self.source).finish()
    }
}

/// A policy's variables, in the order of their declaration.
#[derive(Debug, Default)]
pub struct Variables(pub(crate) Box<[Variable]>);

#[derive(Debug)]
pub(crate) struct Variable {
    pub(crate) name: Box<str>,
    /// The program, or why there is none.
    pub(crate) program: Result<Program, Box<str>>,
}

impl Variables {
    /// All that any of the variables reads.
    pub fn reads(&self) -> Reads {
        self.0.iter().flat_map(|variable| &variable.program).fold(Reads::default(), |all, program| all | program.reads)
    }
}

/// What a result may depend on besides the object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    /// `oldObject`, `request.oldObject`, or `request` as a whole.
    pub old_object: bool,
    /// `request.userInfo`, `request` as a whole, or `authorizer`.
    pub requester: bool,
    pub namespace_object: bool,
    pub variables: bool,
    /// Any lookup other than that of `namespaceObject`.
    pub lookups: bool,
    pub clock_or_random: bool,
}

impl BitOr for Reads {
    type Output = Reads;

    fn bitor(self, other: Reads) -> Reads {
        Reads {
            old_object: self.old_object | other.old_object,
            requester: self.requester | other.requester,
            namespace_object: self.namespace_object | other.namespace_object,
            variables: self.variables | other.variables,
            lookups: self.lookups | other.lookups,
            clock_or_random: self.clock_or_random | other.clock_or_random,
        }
    }
}

impl BitOrAssign for Reads {
    fn bitor_assign(&mut self, other: Reads) {
        *self = *self | other;
    }
}

pub(crate) struct Node {
    pub(crate) op: Op,
    pub(crate) span: Span,
}

pub(crate) enum Op {
    Constant(Constant),
    Input(Input),
    /// The receiver of a library, and the namespace that it is confined to.
    Receiver(Receiver, Option<Box<str>>),
    /// A name that is declared, but has no value in this dialect.
    Unbound(&'static str),
    /// An index into the policy's variables.
    Variable(usize),
    /// A name bound by a macro, counted from the innermost.
    Local(usize),
    /// An operand, and a whole chain of selections from it.
    Select(Box<Node>, Box<[Field]>),
    Index(Box<[Node; 2]>, Access),
    Equal(Box<[Node; 2]>),
    NotEqual(Box<[Node; 2]>),
    All(Box<[Node]>),
    Any(Box<[Node]>),
    Conditional(Box<[Node; 3]>),
    Call(Callee, Box<[Node]>),
    /// An optional, and what takes its place if it is empty.
    Otherwise(Box<[Node; 2]>, Fallback),
    /// An optional, and an optional made of its value.
    AndThen(Box<[Node; 2]>),
    /// A value that is computed on first use, and the body that may use it.
    Bind(Box<[Node; 2]>),
    Loop(Box<Loop>),
    List(Box<[Element]>),
    Map(Box<MapLiteral>),
}

#[derive(Clone, Copy)]
pub(crate) enum Input {
    Object,
    OldObject,
    Request,
    Namespace,
    Params,
    Exceptions,
    Authorizer,
    RequestAuthorizer,
    Images(ImageName),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Receiver {
    Resource,
    Http,
    Image,
    GlobalContext,
    Json,
    Yaml,
    Generator,
}

pub(crate) struct Field {
    pub(crate) name: CompactString,
    pub(crate) access: Access,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// `a.b`
    Required,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Test,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fallback {
    /// `or`
    Optional,
    /// CEL's own `orValue`.
    Value,
    /// Kyverno's `orValue`, which evaluates both sides and lets any value through.
    LenientValue,
}

/// An item of a list literal, or the value of an entry.
pub(crate) struct Element {
    pub(crate) value: Node,
    /// Written with `?`: an optional that is left out if it is empty.
    pub(crate) optional: bool,
}

pub(crate) struct MapLiteral {
    /// `Object.spec` or `JSONPatch`; none for a plain map.
    pub(crate) type_name: Option<Box<str>>,
    pub(crate) entries: Box<[(Node, Element)]>,
}

pub(crate) struct Loop {
    pub(crate) kind: LoopKind,
    /// Whether it binds a key and a value, rather than one name.
    pub(crate) pairs: bool,
    pub(crate) range: Node,
    pub(crate) filter: Option<Node>,
    pub(crate) body: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    List,
    Map,
    MapEntries,
    SortBy,
}

pub(crate) enum Constant {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(CompactString),
    Bytes(Box<[u8]>),
    Duration(i64),
    Timestamp(Time),
    Type(&'static str),
    List(Box<[Constant]>),
    EmptyMap,
    /// A string that is the pattern argument of a function.
    Pattern(Box<Regex>),
}
