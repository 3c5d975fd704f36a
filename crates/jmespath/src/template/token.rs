//! One `{{ }}` token, and its place in a document.

use std::cell::Cell;
use std::fmt;
use std::sync::OnceLock;

use ephor_formats::go;
use ephor_json::Json;
use ephor_lookup::trace::{Reading, Seen, Tracer, join};

use crate::interpreter::load_failure;
use crate::lexer::is_name;
use crate::{Env, Error, Query, Scope};

const OBJECT: &str = "request.object";
const OLD_OBJECT: &str = "request.oldObject";
/// Bounds the work that references and `{{@}}` add to compiling one template, in bytes copied or keys visited.
const MAX_EXPANSION: usize = 16 << 20;
/// Further patterns of one template or query are compiled, and paid for, when they are used.
const MAX_COMPILED_REGEXES: usize = 32;

#[derive(Debug)]
pub(crate) struct Token {
    query: Result<Query, Box<Error>>,
    /// The same query about the old object, compiled on the first DELETE. `None` if it would not differ.
    on_delete: Option<OnceLock<Box<Token>>>,
    /// What `{{@}}` means in a rule with a target.
    on_target: Option<Box<Token>>,
}

impl Token {
    /// `written` includes the braces.
    pub(crate) fn compile(written: &str, place: &Place) -> Self {
        let inside = written.get(2..written.len() - 2).unwrap_or_default();
        // `{{- x }}` asks that the value is not scanned for tokens, which none ever is.
        let text = inside.strip_prefix('-').unwrap_or(inside).trim();
        if text != "@" {
            return Self::of_query(text, place);
        }
        match place.as_query() {
            Ok(path) => {
                let on_target = Some(Box::new(Self::of_query(&format!("target{path}"), place)));
                Token { on_target, ..Self::of_query(&format!("{OBJECT}{path}"), place) }
            }
            Err(error) => Token { query: Err(Box::new(error)), on_delete: None, on_target: None },
        }
    }

    fn of_query(text: &str, place: &Place) -> Self {
        let query = Query::nested(text, place).map_err(|cause| {
            Box::new(unresolved(text.into(), Error::Syntax { query: text.into(), cause: Box::new(cause) }))
        });
        Token { query, on_delete: text.contains(OBJECT).then(OnceLock::new), on_target: None }
    }

    pub(crate) fn resolve<'a>(&'a self, env: &Env<'a>, scope: &dyn Scope<'a>) -> Result<Json<'a>, Error> {
        let query = self.query()?;
        let failed = |error| unresolved(query.as_str().into(), load_failure(error));
        if let Some(token) = &self.on_target
            && scope.get("target").map_err(failed)?.is_some()
        {
            return token.resolve(env, scope);
        }
        let mut chosen = query;
        if let Some(token) = &self.on_delete
            && scope.get("request").map_err(failed)?.is_some_and(|request| request.text_at(&["operation"]) == "DELETE")
        {
            let rewrite = || Box::new(Self::of_query(&query.as_str().replace(OBJECT, OLD_OBJECT), &Place::default()));
            chosen = token.get_or_init(rewrite).query()?;
        }
        // The holes are always the written ones: each does its own rewriting, and only they know their place.
        let mut holes = query.fill(env, scope).map_err(|error| match error {
            Error::NotAString => unresolved(query.as_str().into(), error),
            inner => inner,
        })?;
        chosen.place_holes(&mut holes);
        let (outcome, trace) = (chosen.run(env, scope, &holes, None), env.answers.tracer());
        trace.read(|| reading(query, &outcome, trace));
        outcome.map_err(|error| unresolved(chosen.spelled(&holes), error))
    }

    pub(super) fn query(&self) -> Result<&Query, Error> {
        self.query.as_ref().map_err(|error| Error::clone(error))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.query()?.check()
    }

    pub(crate) fn reads(&self) -> Vec<Vec<&str>> {
        self.query.as_ref().map(Query::reads).unwrap_or_default()
    }
}

#[cold]
fn reading(query: &Query, outcome: &Result<Json<'_>, Error>, trace: Tracer<'_>) -> Reading {
    let (value, borrowed_from) = match outcome {
        Ok(value) => (Seen::from(*value), trace.field_of(*value)),
        Err(Error::MissingKey(_)) => (Seen::Missing, None),
        Err(error) => (Seen::Error(error.to_string()), None),
    };
    let field = borrowed_from.or_else(|| {
        query.reads().iter().find_map(|path| match path.as_slice() {
            ["request", "object", keys @ ..] => Some(keys.join(".")),
            ["element", keys @ ..] => Some(join(&trace.field_of_element()?, &keys.join("."))),
            _ => None,
        })
    });
    Reading { expression: query.as_str().into(), value, field }
}

fn unresolved(query: String, cause: Error) -> Error {
    match cause {
        Error::Needed(_) | Error::Limit(_) => cause,
        _ => Error::Token { query, path: String::new(), cause: Box::new(cause) },
    }
}

/// Where the compiler is in a document, and what it has spent. `Display` is the path as errors print it.
#[derive(Default)]
pub(crate) struct Place {
    pub(super) keys: Vec<String>,
    expanded: Cell<usize>,
    regexes: Cell<usize>,
}

impl Place {
    pub(super) fn at(path: &[&str]) -> Self {
        Place { keys: path.iter().map(|&key| key.into()).collect(), ..Self::default() }
    }

    pub(super) fn inside<T>(&mut self, key: &str, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.keys.push(key.into());
        let result = visit(self);
        self.keys.pop();
        result
    }

    pub(crate) fn admits_regex(&self) -> bool {
        self.regexes.replace(self.regexes.get() + 1) < MAX_COMPILED_REGEXES
    }

    pub(super) fn expand(&self, amount: usize) -> Result<(), Error> {
        self.expanded.set(self.expanded.get().saturating_add(amount));
        if self.expanded.get() > MAX_EXPANSION {
            return Err(Error::Invalid(format!("references exceed the limit of {MAX_EXPANSION} bytes")));
        }
        Ok(())
    }

    /// The path in the resource. Kyverno takes the first two keys to be `mutate` and `patchStrategicMerge`, or the
    /// position in a `foreach` and the latter, whatever they are.
    fn as_query(&self) -> Result<String, Error> {
        self.expand(self.keys.iter().map(|key| key.len() + 1).sum())?;
        let start = self.keys.iter().position(|key| key == "foreach").map_or(0, |position| position + 1);
        let step = |key: &String| match key.parse::<usize>() {
            Ok(index) => format!("[{index}]"),
            Err(_) if is_name(key) => format!(".{key}"),
            Err(_) => format!(".{}", go::json(Json::Str(key))).replace('{', "\\u007b"),
        };
        Ok(self.keys.iter().skip(start + 2).map(step).collect())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.keys.iter().try_for_each(|key| write!(out, "/{}", key.replace('/', "\\/")))
    }
}
