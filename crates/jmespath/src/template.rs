//! Strings and documents with `{{ }}` tokens.

mod reference;
pub(crate) mod scan;
mod token;

use ephor_formats::go;
use ephor_json::{Document, Footprint, Json};

pub(crate) use self::token::{Place, Token};
use crate::ast::Span;
use crate::value::as_text;
use crate::{Env, Error, Scope};

/// A string or a whole JSON document, in whose keys and string leaves variables are substituted.
///
/// Compiling never fails, because Kyverno reports a broken token only when it is reached. [`Template::check`] finds one
/// in advance. `$( )` references and escapes are resolved when compiling.
#[derive(Debug)]
pub struct Template {
    /// The result, but for the strings that `shape` replaces.
    document: Document,
    shape: Result<Option<Shape>, Error>,
    /// The path of `document`, as errors print it.
    path: String,
}

/// The parts of a value that have tokens. Everything else is borrowed as it is.
#[derive(Debug)]
enum Shape {
    Text(Text),
    Container(Vec<Child>),
}

#[derive(Debug)]
struct Child {
    index: usize,
    key: Option<Text>,
    value: Option<Shape>,
}

/// Tokens, each after some plain text, and then the rest.
#[derive(Debug)]
struct Text {
    tokens: Vec<(String, Token)>,
    tail: String,
}

impl Template {
    /// One string on its own, such as a message.
    pub fn text(text: &str) -> Self {
        Self::document(Json::Str(text))
    }

    pub fn document(document: Json) -> Self {
        Self::within(document, &[])
    }

    /// The part of a document at a path of keys and list positions, or null if there is none. References, `{{@}}` and
    /// the paths in errors are those of the whole document.
    pub fn within(document: Json, path: &[&str]) -> Self {
        let part = path.iter().try_fold(document, |value, key| reference::child(value, key)).unwrap_or_default();
        let mut place = Place::at(path);
        let mut shape = Ok(None);
        let document = Document::build(|arena| {
            let resolved = reference::resolve_all(arena, document, part, &mut place);
            let compiled = resolved.and_then(|resolved| compile(arena, resolved, &mut place));
            let (value, found) =
                compiled.map_or_else(|error| (Json::Null, Err(error)), |(value, found)| (value, Ok(found)));
            shape = found;
            value
        });
        Template { document, shape, path: Place::at(path).to_string() }
    }

    /// The outermost tokens of a string as they are written, braces included.
    pub fn tokens(text: &str) -> Vec<&str> {
        scan::tokens(text).unwrap_or_default().iter().filter_map(|span| text.get(span.start..span.end)).collect()
    }

    /// The value that every rendering gives, if there is no token.
    pub fn constant(&self) -> Option<Json<'_>> {
        matches!(self.shape, Ok(None)).then(|| self.document.root())
    }

    /// Substitutes the variables. A string that is exactly one token takes the type of its value.
    pub fn render<'a>(&'a self, env: &Env<'a>, scope: &dyn Scope<'a>) -> Result<Json<'a>, Error> {
        let Some(shape) = self.shape.as_ref().map_err(Error::clone)? else { return Ok(self.document.root()) };
        let value = shape.render(self.document.root(), env, scope).map_err(|error| below(&self.path, error))?;
        if matches!(shape, Shape::Container(_)) {
            env.measure(value)?;
        }
        Ok(value)
    }

    /// The plain text before, between and after the tokens of a string, for a caller that joins them itself.
    pub fn outline(&self) -> Vec<&str> {
        match &self.shape {
            Ok(Some(Shape::Text(text))) => text.tokens.iter().map(|token| &*token.0).chain([&*text.tail]).collect(),
            _ => vec![self.document.root().as_str().unwrap_or_default()],
        }
    }

    /// The value of each token in [`Template::outline`].
    pub fn values<'a>(&'a self, env: &Env<'a>, scope: &dyn Scope<'a>) -> Result<Vec<Json<'a>>, Error> {
        let Some(Shape::Text(text)) = self.shape.as_ref().map_err(Error::clone)? else { return Ok(Vec::new()) };
        let values = text.tokens.iter().map(|(_, token)| token.resolve(env, scope));
        values.collect::<Result<_, _>>().map_err(|error| below(&self.path, error))
    }

    /// The first broken reference, or token that does not parse.
    pub fn check(&self) -> Result<(), Error> {
        let Some(shape) = self.shape.as_ref().map_err(Error::clone)? else { return Ok(()) };
        shape.each_token(self.document.root(), &mut Token::check).map_err(|error| below(&self.path, error))
    }

    /// Adds what rendering reads of a constant or a string.
    pub fn mark(&self, footprint: &mut Footprint) {
        self.document.mark(footprint);
        if let Ok(Some(Shape::Text(text))) = &self.shape {
            footprint.add(text.tokens.as_slice());
            text.tokens.iter().filter_map(|(_, token)| token.query().ok()).for_each(|query| query.mark(footprint));
        }
    }

    /// What the tokens may read; see [`Query::reads`](crate::Query::reads).
    pub fn reads(&self) -> Vec<Vec<&str>> {
        let mut found = Vec::new();
        if let Ok(Some(shape)) = &self.shape {
            let _never_fails = shape.each_token(self.document.root(), &mut |token| {
                found.extend(token.reads());
                Ok(())
            });
        }
        crate::query::sorted(found)
    }
}

/// The value with its constant strings unescaped, and where its tokens are.
fn compile<'d>(
    arena: &'d ephor_json::Arena,
    value: Json<'d>,
    place: &mut Place,
) -> Result<(Json<'d>, Option<Shape>), Error> {
    let mut children = Vec::new();
    let mut note = |index, key: Option<Text>, value: Option<Shape>| {
        if key.is_some() || value.is_some() {
            children.push(Child { index, key, value });
        }
    };
    let value = match value {
        Json::Str(text) => {
            return Text::compile(arena, text, place).map(|(text, found)| (Json::Str(text), found.map(Shape::Text)));
        }
        Json::Array(items) => {
            let items = arena.alloc_slice_copy(items);
            for (index, item) in items.iter_mut().enumerate() {
                let shape;
                (*item, shape) = place.inside(&index.to_string(), |place| compile(arena, *item, place))?;
                note(index, None, shape);
            }
            Json::Array(items)
        }
        Json::Object(object) => {
            // Unescaping a key can move it, so positions are taken afterwards.
            let mut members = std::collections::BTreeMap::new();
            for (written, member) in object.iter() {
                let (key, text) = Text::compile(arena, written, place)?;
                members.insert(key, (text, place.inside(written, |place| compile(arena, member, place))?));
            }
            let members = members.into_iter().enumerate().map(|(index, (key, (text, (member, shape))))| {
                note(index, text, shape);
                (key, member)
            });
            Json::object(arena, members)
        }
        scalar => scalar,
    };
    Ok((value, (!children.is_empty()).then_some(Shape::Container(children))))
}

impl Shape {
    fn render<'a>(&'a self, written: Json<'a>, env: &Env<'a>, scope: &dyn Scope<'a>) -> Result<Json<'a>, Error> {
        let children = match self {
            Shape::Text(text) => return text.render(env, scope),
            Shape::Container(children) => children,
        };
        let render = |child: &'a Child, value: &mut Json<'a>| {
            if let Some(shape) = &child.value {
                *value = env
                    .nested(1, || shape.render(*value, env, scope))?
                    .map_err(|error| child.locate(written, error))?;
            }
            Ok::<_, Error>(())
        };
        if let Json::Object(object) = written {
            let mut members = object.members().to_vec();
            for child in children {
                let Some((key, value)) = members.get_mut(child.index) else { continue };
                match child.key.as_ref().map(|text| text.render(env, scope)).transpose()? {
                    None | Some(Json::Null) => {}
                    Some(Json::Str(text)) => *key = text,
                    Some(_) => {
                        let key = go::quoted(key);
                        return Err(Error::Invalid(format!(
                            "expected string after substituting variables in key {key}"
                        )));
                    }
                }
                render(child, value)?;
            }
            return Ok(env.object(members.iter().copied())?);
        }
        let items = env.arena.alloc_slice_copy(written.as_array().unwrap_or_default());
        env.produce(size_of_val(items))?;
        children.iter().try_for_each(|child| items.get_mut(child.index).map_or(Ok(()), |item| render(child, item)))?;
        Ok(Json::Array(items))
    }

    fn each_token<'s>(
        &'s self,
        written: Json,
        visit: &mut dyn FnMut(&'s Token) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self {
            Shape::Text(text) => text.tokens.iter().try_for_each(|(_, token)| visit(token)),
            Shape::Container(children) => children.iter().try_for_each(|child| {
                child.key.iter().flat_map(|text| &text.tokens).try_for_each(|(_, token)| visit(token))?;
                let Some(shape) = &child.value else { return Ok(()) };
                shape.each_token(child.of(written).1, visit).map_err(|error| child.locate(written, error))
            }),
        }
    }
}

impl Child {
    /// This child's key, if it has one, and its value.
    fn of<'d>(&self, parent: Json<'d>) -> (Option<&'d str>, Json<'d>) {
        match parent {
            Json::Object(object) => object.members().get(self.index).map(|&(key, value)| (Some(key), value)),
            _ => parent.as_array().and_then(|items| items.get(self.index)).map(|&item| (None, item)),
        }
        .unwrap_or_default()
    }

    fn locate(&self, parent: Json, error: Error) -> Error {
        below(&Place::at(&[self.of(parent).0.unwrap_or(&self.index.to_string())]).to_string(), error)
    }
}

/// Paths are put together as an error travels up, so that a token need not store one.
fn below(prefix: &str, mut error: Error) -> Error {
    if let Error::Token { path, .. } = &mut error {
        path.insert_str(0, prefix);
    }
    error
}

impl Text {
    /// The string to keep in the document, and its tokens if it has any.
    fn compile<'d>(
        arena: &'d ephor_json::Arena,
        text: &'d str,
        place: &Place,
    ) -> Result<(&'d str, Option<Self>), Error> {
        let unescape = |start, end| Span { start, end }.of(text).replace("\\{{", "{{");
        let spans = scan::tokens(text).map_err(|cause| Error::Invalid(format!("{} at path {place}", cause.message)))?;
        if spans.is_empty() {
            return Ok((if text.contains("\\{{") { arena.alloc_str(&unescape(0, text.len())) } else { text }, None));
        }
        let (mut tokens, mut start) = (Vec::with_capacity(spans.len()), 0);
        for span in spans {
            tokens.push((unescape(start, span.start), Token::compile(span.of(text), place)));
            start = span.end;
        }
        Ok((text, Some(Text { tokens, tail: unescape(start, text.len()) })))
    }

    fn render<'a>(&'a self, env: &Env<'a>, scope: &dyn Scope<'a>) -> Result<Json<'a>, Error> {
        if let [(before, token)] = self.tokens.as_slice()
            && before.is_empty()
            && self.tail.is_empty()
        {
            return token.resolve(env, scope);
        }
        let mut text = env.text_builder();
        for (before, token) in &self.tokens {
            text.push(before)?;
            text.show(as_text(token.resolve(env, scope)?))?;
        }
        text.push(&self.tail)?;
        Ok(text.finish())
    }
}
