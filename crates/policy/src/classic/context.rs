//! Context entries: the variables that a rule computes or looks up.

use std::collections::HashMap;

use ephor_api::classic as api;
use ephor_formats::go;
use ephor_jmespath::{Error, Query, Scope as _, SyntaxError, Template};
use ephor_json::{Footprint, Json, MAX_DEPTH};

use super::scope::Scope;
use super::source::Source;
use super::template;
use super::variables::{is_given, merge};

/// Bound how much a query grows by the constants that it names. Further or longer ones are values like any other.
const MAX_CONSTANTS: usize = 8;
const MAX_CONSTANT_BYTES: usize = 1 << 10;

/// The variables declared so far, each with [`Entry::constant`] of its latest entry.
type Constants = HashMap<String, Option<String>>;

#[derive(Debug, Default)]
pub(super) struct Context(Vec<Entry>);

#[derive(Debug)]
pub(super) struct Entry {
    /// With dots, it names a member of a variable.
    name: Box<str>,
    /// `None` for a `variable`.
    source: Option<Source>,
    value: Option<Template>,
    transform: Option<Expression>,
    default: Option<Template>,
}

/// A `jmesPath` or `list` field. One that does not parse is an error when it is used.
#[derive(Debug)]
pub(super) struct Expression {
    pub(super) text: Box<str>,
    query: Result<Query, SyntaxError>,
}

impl Context {
    pub(super) fn compile(entries: &[api::ContextEntry]) -> Self {
        let (mut compiled, mut constants) = (Vec::new(), HashMap::new());
        for entry in entries {
            let Some(entry) = Entry::compile(entry, &constants) else { continue };
            constants.insert(entry.root().to_owned(), entry.constant().map(String::from));
            compiled.push(entry);
        }
        Context(compiled)
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.0
    }
}

impl Entry {
    fn compile(entry: &api::ContextEntry, constants: &Constants) -> Option<Self> {
        let absent = &serde_json::Value::Null;
        let (source, value, transform, default) = if let Some(map) = &entry.config_map {
            (Some(Source::config_map(map)), absent, "", absent)
        } else if let Some(call) = &entry.api_call {
            (Some(Source::call(&call.call)), absent, call.jmes_path.as_str(), &call.default)
        } else if let Some(global) = &entry.global_reference {
            (Some(Source::Global(Template::text(&global.name))), absent, global.jmes_path.as_str(), absent)
        } else if let Some(image) = &entry.image_registry {
            (Some(Source::image(image)), absent, image.jmes_path.as_str(), absent)
        } else {
            let variable = entry.variable.as_ref()?;
            (None, &variable.value, variable.jmes_path.as_str(), &variable.default)
        };
        let optional = |value: &serde_json::Value| (!value.is_null()).then(|| template(value));
        Some(Entry {
            name: entry.name.as_str().into(),
            source,
            value: optional(value),
            transform: (!transform.is_empty()).then(|| Expression::compile(&with_constants(transform, constants))),
            default: optional(default),
        })
    }

    /// The variable that this entry sets, or sets a member of.
    pub(super) fn root(&self) -> &str {
        self.name.split_once('.').map_or(&self.name, |(root, _)| root)
    }

    /// The value, if it is a string that the policy itself spells out.
    fn constant(&self) -> Option<&str> {
        let value = self.value.as_ref().filter(|_| self.transform.is_none() && *self.name == *self.root())?;
        value.constant()?.as_str().filter(|text| text.len() <= MAX_CONSTANT_BYTES && !text.contains("{{"))
    }

    /// The value of [`Entry::root`] after this entry. `earlier` has the entries before it.
    pub(super) fn load<'a>(&'a self, earlier: Scope<'_, 'a>) -> Result<Option<Json<'a>>, Error> {
        let (run, root) = (earlier.run, self.root());
        let value = match &self.source {
            None => Some(self.compute(earlier)?),
            Some(source) => self.fetch(source, earlier)?,
        };
        let Some(value) = value else { return earlier.get(root) };
        run.loaded_bytes.update(|bytes| bytes.saturating_add(size(value)));
        let (bytes, limit) = (run.loaded_bytes.get(), run.scene.request.settings.max_context_size);
        if limit != 0 && bytes > limit {
            run.impaired.set(true);
            let cause = format!("context size limit exceeded: {bytes} bytes exceeds limit of {limit} bytes");
            return Err(Error::Load(cause));
        }
        let keys = self.name.get(root.len() + 1..).into_iter().flat_map(|keys| keys.rsplitn(MAX_DEPTH / 8, '.'));
        let value = keys.fold(value, |value, key| Json::object(run.scene.arena, [(key, value)]));
        let replaces = self.source.is_none() && *self.name == *root;
        let old = if replaces || value.as_object().is_none() { None } else { earlier.get(root)? };
        Ok(Some(old.map_or(value, |old| merge(run.scene.arena, old, value))))
    }

    fn compute<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<Json<'a>, Error> {
        let render = |template: &'a Option<Template>| {
            let rendered = template.as_ref().map(|template| template.render(&scope.run.env, &scope));
            rendered.transpose().map_err(|error| self.unsubstituted(error))
        };
        let (default, value) = (render(&self.default)?.unwrap_or_default(), render(&self.value)?);
        let impaired = scope.run.impaired.get();
        let output = match self.transform.as_ref().map(|transform| (transform, transform.run(scope, value))) {
            None => value.unwrap_or(default),
            Some((_, Ok(Json::Null))) if value.is_none() => default,
            Some((_, Ok(output))) => output,
            Some((_, Err(error @ Error::Token { .. }))) => return Err(self.unsubstituted(error)),
            Some((transform, Err(error @ Error::NotAString))) => {
                return Err(Error::Load(format!("{error} {} {}: <nil>", self.name, transform.text)));
            }
            // The author has said what holds if an earlier entry cannot be loaded.
            Some((_, Err(error)))
                if !default.is_null() && (error.is_recoverable() || matches!(error, Error::Load(_))) =>
            {
                scope.run.impaired.set(impaired);
                default
            }
            Some((transform, Err(error))) => {
                return Err(explained(error, |error| {
                    let cause = if value.is_some() { error.to_string() } else { error.in_context() };
                    let value = go::value(value.unwrap_or_default());
                    format!("failed to apply jmespath {} to variable {value}: {cause}", transform.text)
                }));
            }
        };
        if output.is_null() {
            let name = &self.name;
            return Err(Error::Load(format!(
                "failed to add context entry for variable {name} since it evaluated to nil"
            )));
        }
        Ok(output)
    }

    /// `None` if there is no such source here.
    fn fetch<'a>(&'a self, source: &'a Source, scope: Scope<'_, 'a>) -> Result<Option<Json<'a>>, Error> {
        let fetched = match source.fetch(&self.name, scope) {
            // A test that gives the entry's value need not give the variables in its source too.
            Err(Error::Load(_)) if !scope.run.impaired.get() && is_given(scope.run, self.root()) => return Ok(None),
            fetched => fetched?,
        };
        let value = match fetched {
            Ok(Some(value)) => value,
            Ok(None) => return Ok(None),
            Err(cause) => {
                let Some(default) = &self.default else {
                    scope.run.impaired.set(true);
                    return Err(Error::Load(cause));
                };
                return default.render(&scope.run.env, &scope).map(Some).map_err(|error| self.unsubstituted(error));
            }
        };
        let Some(transform) = &self.transform else { return Ok(Some(value)) };
        transform.run(scope, Some(value)).map(Some).map_err(|error| {
            explained(error, |error| {
                format!("failed to apply JMESPath {} for context entry {}: {error}", transform.text, self.name)
            })
        })
    }

    fn unsubstituted(&self, error: Error) -> Error {
        unsubstituted(&self.name, error)
    }
}

/// Writes the constants that a query names into its text. Only the author's own words may be syntax: any other variable
/// stays a value, since it may come from a resource.
fn with_constants(query: &str, constants: &Constants) -> String {
    Template::tokens(query).into_iter().take(MAX_CONSTANTS).fold(query.to_owned(), |text, token| {
        match constants.get(token.trim_matches(['{', '}', ' '])) {
            Some(Some(constant)) => text.replacen(token, constant, 1),
            _ => text,
        }
    })
}

pub(super) fn unsubstituted(entry: &str, error: Error) -> Error {
    explained(error, |error| format!("failed to substitute variables in context entry {entry}: {error}"))
}

fn explained(error: Error, explain: impl FnOnce(Error) -> String) -> Error {
    if matches!(error, Error::Needed(_) | Error::Limit(_)) { error } else { Error::Load(explain(error)) }
}

/// The length of a value as JSON text, not counting escapes.
pub(super) fn size(value: Json<'_>) -> usize {
    let punctuation = |count: usize| 1 + count.max(1);
    match value {
        Json::Str(text) => text.len() + 2,
        Json::Array(items) => punctuation(items.len()) + items.iter().map(|&item| size(item)).sum::<usize>(),
        Json::Object(object) => {
            punctuation(object.len()) + object.iter().map(|(key, member)| key.len() + 3 + size(member)).sum::<usize>()
        }
        Json::Int(number) => number.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1 + usize::from(number < 0),
        Json::Float(_) => value.to_string().len(),
        Json::Null | Json::Bool(true) => 4,
        Json::Bool(false) => 5,
    }
}

impl Expression {
    pub(super) fn mark(&self, footprint: &mut Footprint) {
        self.query.iter().for_each(|query| query.mark(footprint));
    }

    pub(super) fn compile(text: &str) -> Self {
        Expression { text: text.into(), query: Query::with_holes(text) }
    }

    /// Runs on a value, or without one on the scope.
    pub(super) fn run<'a>(&'a self, scope: Scope<'_, 'a>, value: Option<Json<'a>>) -> Result<Json<'a>, Error> {
        let query = self
            .query
            .as_ref()
            .map_err(|cause| Error::Syntax { query: self.text.trim().into(), cause: Box::new(cause.clone()) })?;
        value.map_or_else(|| scope.query(query), |value| query.search(&scope.run.env, &scope, value))
    }
}
