//! A compiled query, and how it is run.

use std::cell::Cell;
use std::fmt::{self, Display};

use ephor_formats::re2::{self, Regex};
use ephor_json::{Arena, Footprint, Json};
use self_cell::{MutBorrow, self_cell};

use crate::ast::{Kind, Node, Span};
use crate::interpreter::{Current, Interpreter};
use crate::lexer::Hole;
use crate::template::{Place, Token, scan};
use crate::value::as_text;
use crate::{Env, Error, Scope, SyntaxError, parser, reads};

/// What entering a query, and the scope's code before it, count as in levels.
const ENTRY_HEIGHT: usize = 4;

struct Parsed<'q> {
    source: &'q str,
    root: Node<'q>,
}

self_cell!(
    struct Tree {
        owner: MutBorrow<Arena>,
        #[covariant]
        dependent: Parsed,
    }
);

/// A JMESPath expression, which may have holes that `{{ }}` tokens fill.
pub struct Query {
    /// With stand-ins for the holes, if there are any.
    tree: Tree,
    holes: Vec<(Span, Token)>,
    regexes: Vec<(Box<str>, Regex)>,
}

impl Query {
    /// Compiles plain JMESPath.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Self::build(text, Vec::new(), &Place::default())
    }

    /// Compiles a `jmesPath` or `list` field, in which `{{ }}` tokens are resolved first and then used as data.
    ///
    /// In a raw string or a quoted name a value is text. Between backticks it is one JSON value, or text inside a JSON
    /// string. Anywhere else it must be a whole number, a name or a dotted path.
    pub fn with_holes(text: &str) -> Result<Self, SyntaxError> {
        Self::nested(text, &Place::default())
    }

    pub(crate) fn nested(text: &str, place: &Place) -> Result<Self, SyntaxError> {
        let holes = scan::tokens(text)?.into_iter().map(|span| (span, Token::compile(span.of(text), place)));
        Self::build(text, holes.collect(), place)
    }

    fn build(text: &str, holes: Vec<(Span, Token)>, place: &Place) -> Result<Self, SyntaxError> {
        let spans: Vec<_> = holes.iter().map(|hole| hole.0).collect();
        let stand_ins: Vec<_> = spans.iter().map(|&span| Hole { span, value: None }).collect();
        let tree = Tree::try_new(MutBorrow::new(Arena::new()), |arena| {
            let arena = &*arena.borrow_mut();
            let source = arena.alloc_str(text);
            parser::parse(arena, source, &stand_ins).map(|root| Parsed { source, root })
        })?;
        let mut regexes = Vec::new();
        compile_regexes(&tree.borrow_dependent().root, &spans, place, &mut regexes);
        Ok(Query { tree, holes, regexes })
    }

    /// The text as it was written.
    pub fn as_str(&self) -> &str {
        self.tree.borrow_dependent().source
    }

    /// The syntax tree, for a translator.
    pub fn syntax(&self) -> &Node<'_> {
        &self.tree.borrow_dependent().root
    }

    /// Runs on a scope.
    pub fn evaluate<'a>(&'a self, env: &Env<'a>, scope: &dyn Scope<'a>) -> Result<Json<'a>, Error> {
        self.run(env, scope, &self.fill(env, scope)?, None)
    }

    /// Runs on a value. Only the holes read the scope, so `&Json::Null` will do for a query without any.
    pub fn search<'a>(&'a self, env: &Env<'a>, scope: &dyn Scope<'a>, value: Json<'a>) -> Result<Json<'a>, Error> {
        self.run(env, scope, &self.fill(env, scope)?, Some(value))
    }

    /// The text with its holes filled in, for a message. It is not safe to parse.
    pub fn describe<'a>(&'a self, env: &Env<'a>, scope: &dyn Scope<'a>) -> String {
        self.spelled(&self.fill(env, scope).unwrap_or_default())
    }

    /// The leading keys of each path that [`Query::evaluate`] may read from the scope, sorted. An empty path is the
    /// whole root, or a name that a hole supplies.
    pub fn reads(&self) -> Vec<Vec<&str>> {
        let mut found = self.hole_reads();
        let holes: Vec<_> = self.holes.iter().map(|hole| hole.0).collect();
        reads::collect(&self.tree.borrow_dependent().root, &holes, &mut found);
        sorted(found)
    }

    /// The same for [`Query::search`].
    pub fn hole_reads(&self) -> Vec<Vec<&str>> {
        sorted(self.holes.iter().flat_map(|hole| hole.1.reads()).collect())
    }

    /// Adds what a run reads of this query.
    pub fn mark(&self, footprint: &mut Footprint) {
        let parsed = self.tree.borrow_dependent();
        footprint.add(parsed);
        footprint.add(parsed.source);
        parsed.root.kind.mark(footprint);
    }

    /// The error of the first hole that does not parse, which every run will give.
    pub fn check(&self) -> Result<(), Error> {
        self.holes.iter().try_for_each(|hole| hole.1.check())
    }

    /// The syntax tree, laid out as `kyverno jp parse` does.
    pub fn syntax_tree(&self) -> impl Display {
        fmt::from_fn(|out| self.tree.borrow_dependent().root.kind.print(out, 0))
    }

    #[inline]
    pub(crate) fn fill<'a>(&'a self, env: &Env<'a>, scope: &dyn Scope<'a>) -> Result<Vec<Hole<'a>>, Error> {
        let mut filled = Vec::new();
        for (span, token) in &self.holes {
            let value = env.nested(ENTRY_HEIGHT, || token.resolve(env, scope))??;
            if value.as_str().is_none() && span.end - span.start == self.as_str().len() {
                return Err(Error::NotAString);
            }
            filled.push(Hole { span: *span, value: env.text(as_text(value))?.as_str() });
        }
        Ok(filled)
    }

    /// Moves the filled holes of another spelling of this query to their places in this one.
    pub(crate) fn place_holes(&self, holes: &mut [Hole]) {
        holes.iter_mut().zip(&self.holes).for_each(|(hole, own)| hole.span = own.0);
    }

    pub(crate) fn run<'a>(
        &'a self,
        env: &Env<'a>,
        scope: &dyn Scope<'a>,
        holes: &[Hole<'a>],
        current: Current<'a>,
    ) -> Result<Json<'a>, Error> {
        let refilled;
        let root = if holes.is_empty() {
            &self.tree.borrow_dependent().root
        } else {
            refilled = self.refill(env, holes)?;
            &refilled
        };
        let interpreter = Interpreter { env, scope, regexes: &self.regexes, grown: Cell::new(false) };
        let value = env.nested(root.height + ENTRY_HEIGHT, || interpreter.eval(root, current))??;
        if interpreter.grown.get() && matches!(value, Json::Array(_) | Json::Object(_)) {
            env.measure(value)?;
        }
        Ok(value)
    }

    fn refill<'a>(&'a self, env: &Env<'a>, holes: &[Hole<'a>]) -> Result<Node<'a>, Error> {
        env.step(self.as_str().len())?;
        let parsed = env.allocating(|| parser::parse(env.arena, self.as_str(), holes))?;
        parsed.map_err(|cause| Error::Syntax { query: self.spelled(holes), cause: Box::new(cause) })
    }

    pub(crate) fn spelled(&self, holes: &[Hole]) -> String {
        let (mut text, mut start) = (String::new(), 0);
        for hole in holes {
            text += Span { start, end: hole.span.start }.of(self.as_str());
            text += hole.value.unwrap_or_default();
            start = hole.span.end;
        }
        text + self.as_str().get(start..).unwrap_or_default()
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Query").field(&self.as_str()).finish()
    }
}

pub(crate) fn sorted(mut paths: Vec<Vec<&str>>) -> Vec<Vec<&str>> {
    paths.sort();
    paths.dedup();
    paths
}

/// A pattern that does not compile is left to fail when it is reached.
fn compile_regexes(node: &Node, holes: &[Span], place: &Place, regexes: &mut Vec<(Box<str>, Regex)>) {
    if let Kind::Call(Ok(function), [Node { kind: Kind::Literal(Json::Str(pattern)), span, .. }, ..]) = node.kind
        && function.name().starts_with("regex_")
        && !span.holds_any(holes)
        && place.admits_regex()
    {
        regexes.extend(re2::compile(pattern).ok().map(|regex| (Box::from(*pattern), regex)));
    }
    node.kind.children().iter().for_each(|child| compile_regexes(child, holes, place, regexes));
}
