//! CEL expressions as trees. The constructors simplify as they build, which is what keeps the output short.

mod logic;
mod loops;
mod print;

use ephor_formats::glob;

pub(crate) use self::logic::{and, choose, not, or};
pub(crate) use self::loops::{all, each, exists, fresh, is_in, map};
pub(crate) use self::print::is_identifier;

pub(crate) const TRUE: Expr = Expr::Bool(true);
pub(crate) const FALSE: Expr = Expr::Bool(false);
pub(crate) const EMPTY_LIST: Expr = Expr::Node(Op::List, Vec::new());
pub(crate) const EMPTY_MAP: Expr = Expr::Node(Op::Map, Vec::new());

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    Null,
    Bool(bool),
    Number(f64),
    Str(String),
    Name(String),
    /// What the policy's author wrote in CEL.
    Written(String),
    Node(Op, Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    /// `a.b` or `a[b]`.
    Select,
    /// `a.?b` or `a[?b]`.
    MaybeSelect,
    Method(&'static str),
    Call(&'static str),
    /// A macro and its variables. The range comes first.
    Loop(&'static str, Vec<String>),
    Not,
    And,
    Or,
    Plus,
    Compare(&'static str),
    Choose,
    List,
    /// Keys and values in turn.
    Map,
    /// A typed literal, and the names of its fields.
    Record(String, Vec<String>),
}

pub(crate) fn text(value: &str) -> Expr {
    Expr::Str(value.into())
}

pub(crate) fn name(value: &str) -> Expr {
    Expr::Name(value.into())
}

pub(crate) fn list(items: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::Node(Op::List, items.into_iter().collect())
}

pub(crate) fn object(members: impl IntoIterator<Item = (Expr, Expr)>) -> Expr {
    Expr::Node(Op::Map, members.into_iter().flat_map(<[Expr; 2]>::from).collect())
}

pub(crate) fn call(function: &'static str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::Node(Op::Call(function), arguments.into_iter().collect())
}

/// Joins strings, or lists. There must be at least one part.
pub(crate) fn join(parts: impl IntoIterator<Item = Expr>) -> Expr {
    let mut joined: Vec<Expr> = Vec::new();
    for part in parts.into_iter().flat_map(|part| part.operands(&Op::Plus)) {
        match (joined.last_mut(), part) {
            (Some(Expr::Str(left)), Expr::Str(right)) => left.push_str(&right),
            (Some(Expr::Node(Op::List, left)), Expr::Node(Op::List, right)) => left.extend(right),
            (_, part) => joined.push(part),
        }
    }
    if joined.len() > 1 {
        joined.retain(|part| *part != EMPTY_LIST && part.as_str() != Some(""));
    }
    Expr::of_operands(Op::Plus, joined, EMPTY_LIST)
}

/// Whether a string matches a glob.
pub(crate) fn matches_glob(subject: Expr, pattern: &str) -> Expr {
    if let Expr::Str(known) = &subject {
        return Expr::Bool(glob::matches(pattern, known));
    }
    let core = pattern.trim_matches('*');
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        _ if !glob::has_wildcards(pattern) => subject.equals(text(pattern)),
        _ if core.is_empty() => TRUE,
        (true, _) | (_, true) if core == "?" => not(subject.equals(text(""))),
        _ if glob::has_wildcards(core) || !pattern.contains('*') => {
            let translated = regex_syntax::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".").replace(r"\-", "-");
            subject.method("matches", [Expr::Str(format!("(?s)^{translated}$"))])
        }
        (true, true) => subject.method("contains", [text(core)]),
        (true, false) => subject.method("endsWith", [text(core)]),
        (false, _) => subject.method("startsWith", [text(core)]),
    }
}

impl Expr {
    pub(crate) fn dot(self, field: &str) -> Expr {
        self.at(text(field))
    }

    pub(crate) fn at(self, key: Expr) -> Expr {
        Expr::Node(Op::Select, vec![self, key])
    }

    pub(crate) fn maybe(self, key: Expr) -> Expr {
        Expr::Node(Op::MaybeSelect, vec![self, key])
    }

    pub(crate) fn method(self, method: &'static str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::Node(Op::Method(method), [self].into_iter().chain(arguments).collect())
    }

    pub(crate) fn size(self) -> Expr {
        match &self {
            Expr::Str(known) => Expr::Number(known.chars().count() as f64),
            Expr::Node(Op::List, items) => Expr::Number(items.len() as f64),
            _ => call("size", [self]),
        }
    }

    pub(crate) fn is_filled(&self) -> Expr {
        self.clone().size().compare(">", Expr::Number(0.0))
    }

    pub(crate) fn equals(self, other: Expr) -> Expr {
        match (self.is_constant(), other.is_constant()) {
            (true, true) => Expr::Bool(self == other),
            (true, false) => Expr::Node(Op::Compare("=="), vec![other, self]),
            _ => Expr::Node(Op::Compare("=="), vec![self, other]),
        }
    }

    /// `sign` is one of `==`, `<`, `<=`, `>` and `>=`.
    pub(crate) fn compare(self, sign: &'static str, other: Expr) -> Expr {
        match (&self, &other) {
            _ if sign == "==" => self.equals(other),
            (Expr::Number(left), Expr::Number(right)) => Expr::Bool(holds(sign, left.total_cmp(right))),
            _ => Expr::Node(Op::Compare(sign), vec![self, other]),
        }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Expr::Str(known) = self { Some(known) } else { None }
    }

    pub(crate) fn is_constant(&self) -> bool {
        match self {
            Expr::Node(Op::List | Op::Map, children) => children.iter().all(Expr::is_constant),
            Expr::Name(_) | Expr::Written(_) | Expr::Node(..) => false,
            _ => true,
        }
    }

    pub(crate) fn children(&self) -> &[Expr] {
        if let Expr::Node(_, children) = self { children } else { &[] }
    }

    /// The operands of a chain of this operator, or the expression alone.
    pub(crate) fn operands(self, operator: &Op) -> Vec<Expr> {
        match self {
            Expr::Node(own, operands) if own == *operator => operands,
            other => vec![other],
        }
    }

    fn of_operands(operator: Op, mut operands: Vec<Expr>, neutral: Expr) -> Expr {
        if operands.len() > 1 { Expr::Node(operator, operands) } else { operands.pop().unwrap_or(neutral) }
    }

    /// How many of its parts, itself included, pass a test.
    pub(crate) fn count(&self, test: &impl Fn(&Expr) -> bool) -> usize {
        usize::from(test(self)) + self.children().iter().map(|child| child.count(test)).sum::<usize>()
    }

    pub(crate) fn mentions(&self, word: &str) -> bool {
        let is_it = |part: &Expr| match part {
            Expr::Name(own) => own == word,
            Expr::Written(source) => source.contains(word),
            Expr::Node(Op::Call(own), _) => *own == word,
            _ => false,
        };
        self.count(&is_it) > 0
    }

    /// Rewrites from the leaves up.
    pub(crate) fn rewrite(self, change: &impl Fn(Expr) -> Expr) -> Expr {
        change(match self {
            Expr::Node(op, children) => Expr::Node(op, children.into_iter().map(|it| it.rewrite(change)).collect()),
            leaf => leaf,
        })
    }

    pub(crate) fn substitute(self, variable: &str, value: &Expr) -> Expr {
        self.rewrite(&|part| if matches!(&part, Expr::Name(own) if own == variable) { value.clone() } else { part })
    }
}

pub(crate) fn holds(sign: &str, order: std::cmp::Ordering) -> bool {
    sign.contains(match order {
        std::cmp::Ordering::Less => '<',
        std::cmp::Ordering::Equal => '=',
        std::cmp::Ordering::Greater => '>',
    })
}
