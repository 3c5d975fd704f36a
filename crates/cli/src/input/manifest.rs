//! A file's text, and the documents in it.

use std::fmt::Display;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fs, iter};

use anyhow::{Context, Error, Result, anyhow, bail};
use ephor_json::{Arena, Document, Json};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, UserMessageFormatter};

use super::locate::body;
use super::schema::{Schemas, Spelling};
use super::{Written, simple};
use crate::terminal;

/// The path that stands for standard input.
pub(crate) const STDIN: &str = "-";
const MANY_DOCUMENTS: usize = 1000;

pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

/// One document, or one item of a list, and where it was written.
#[derive(Clone)]
pub(crate) struct Manifest {
    written: Written,
    document: Document,
}

/// How YAML is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// As kubectl does: YAML 1.1, and of a key that is written twice the last counts.
    Resource,
    /// The same, but a repeated key is an error.
    Strict,
    /// YAML 1.2, in which `on` and `no` are strings.
    Payload,
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Arc<Self>> {
        let mut bytes = Vec::new();
        let (name, read) = if path == Path::new(STDIN) {
            ("<stdin>".to_owned(), io::stdin().read_to_end(&mut bytes))
        } else {
            (path.display().to_string(), fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)))
        };
        read.with_context(|| format!("failed to read {name}"))?;
        let (text, encoding, damaged) = encoding_rs::UTF_8.decode(&bytes);
        let source = Source { name, text: text.into_owned() };
        if damaged {
            let place = source.place(source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default(), (1, 1));
            bail!("{place}: this is not {} text; save the file as UTF-8", encoding.name());
        }
        Ok(Arc::new(source))
    }

    /// Every document that is not empty, or what is wrong with it.
    pub(crate) fn documents(self: &Arc<Self>, syntax: Syntax) -> Vec<Result<Manifest>> {
        let parsed = |span: &Range<usize>| match self.parse(span, syntax) {
            Ok(manifests) => manifests.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        terminal::map("Reading", MANY_DOCUMENTS, &self.spans(), parsed).into_iter().flatten().collect()
    }

    /// As [`Source::documents`], with the items of a list in place of the list.
    pub(crate) fn objects(self: &Arc<Self>, syntax: Syntax) -> Vec<Result<Manifest>> {
        let mut objects = Vec::new();
        for document in self.documents(syntax) {
            match document {
                Ok(manifest) => manifest.unlist(&mut objects),
                Err(error) => objects.push(Err(error)),
            }
        }
        objects
    }

    /// The document of a file that must hold exactly one.
    pub(crate) fn only_document(self: &Arc<Self>, syntax: Syntax) -> Result<Manifest> {
        let mut documents = self.documents(syntax).into_iter();
        let first = documents.next().ok_or_else(|| anyhow!("{}: the file is empty", self.name))??;
        match documents.next().transpose()? {
            Some(second) => Err(second.error("", "the file must hold one document, and this is a second")),
            None => Ok(first),
        }
    }

    /// Cuts the text before each `---`, so that a broken document hides no other and cores can share the work.
    fn spans(&self) -> Vec<Range<usize>> {
        let (mut starts, mut offset, mut after_directive) = (vec![0], 0, false);
        for line in self.text.split_inclusive('\n') {
            match line.strip_prefix("---").map(|rest| rest.chars().next().unwrap_or('\n')) {
                // Not YAML, but kubectl takes it.
                Some('#') => starts.extend([offset, offset + "---".len()]),
                Some(next) if next.is_ascii_whitespace() && !after_directive => starts.push(offset),
                _ => {}
            }
            after_directive = line.starts_with('%');
            offset += line.len();
        }
        let ends = starts.iter().copied().skip(1).chain([offset]);
        iter::zip(starts.iter().copied(), ends).map(|(start, end)| start..end).collect()
    }

    fn parse(self: &Arc<Self>, span: &Range<usize>, syntax: Syntax) -> Result<Vec<Manifest>> {
        let text = self.slice(span);
        let manifest = |span, document| Manifest {
            written: Written { source: Arc::clone(self), span, prefix: String::new() },
            document,
        };
        // `jq` and `kubectl` write one JSON object after another, which is no YAML.
        if syntax != Syntax::Strict && text.trim_start().starts_with('{') {
            let mut stream = serde_json::Deserializer::from_str(text).into_iter();
            let next = || {
                let start = span.start + stream.byte_offset();
                Some(stream.next()?.map(|document| manifest(start..span.start + stream.byte_offset(), document)))
            };
            if let Ok(manifests) = iter::from_fn(next).collect() {
                return Ok(manifests);
            }
        }
        if let Some(document) = (syntax != Syntax::Payload).then(|| simple::document(text)).flatten() {
            return Ok(Vec::from_iter((!document.root().is_null()).then(|| manifest(span.clone(), document))));
        }
        let mut options = ephor_formats::yaml::options();
        options.emit_comments = false;
        match syntax {
            Syntax::Resource => {}
            Syntax::Strict => options.duplicate_keys = DuplicateKeyPolicy::Error,
            Syntax::Payload => options.strict_booleans = true,
        }
        let documents: Vec<Document> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
            let at = error.location().map_or((1, 1), |at| (at.line() as usize, at.column() as usize));
            let cause = serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, &error);
            anyhow!("{}: {cause}", self.place(span.start, at))
        })?;
        Ok(documents.into_iter().map(|document| manifest(span.clone(), document)).collect())
    }

    pub(super) fn slice(&self, span: &Range<usize>) -> &str {
        self.text.get(span.clone()).unwrap_or_default()
    }

    /// `<file>:<line>:<column>`, for a line and column that count from the byte `start`.
    fn place(&self, start: usize, at: (usize, usize)) -> String {
        let (line, column) = self.line_and_column(start, at);
        format!("{}:{line}:{column}", self.name)
    }

    pub(super) fn line_and_column(&self, start: usize, (line, column): (usize, usize)) -> (usize, usize) {
        let before = self.slice(&(0..start));
        let indent = if line == 1 { before.chars().rev().take_while(|c| *c != '\n').count() } else { 0 };
        (before.matches('\n').count() + line, indent + column)
    }
}

impl Manifest {
    pub(crate) fn json(&self) -> Json<'_> {
        self.document.root()
    }

    /// `<file>:<line>:<column>` of a field such as `spec.rules[0].name`, or else of the nearest field around it.
    pub(crate) fn place(&self, field: &str) -> String {
        self.written.source.place(self.written.span.start, self.written.locate(field))
    }

    pub(crate) fn written(&self) -> &Written {
        &self.written
    }

    /// Where in its source the document is, without the comments before it, and whether there are more in that span.
    pub(crate) fn body(&self) -> (Range<usize>, bool) {
        let Written { source, span, .. } = &self.written;
        let (start, has_comments) = body(source.slice(span));
        (span.start + start..span.end, has_comments)
    }

    pub(crate) fn error(&self, field: &str, cause: impl Display) -> Error {
        let separator = if field.is_empty() { "" } else { ": " };
        anyhow!("{}: {field}{separator}{cause}", self.place(field))
    }

    /// Reads one of the command line's own files. Unknown fields are refused.
    pub(crate) fn decode<T: DeserializeOwned + JsonSchema>(&self) -> Result<T> {
        let (arena, mut schemas) = (Arena::new(), Schemas::default());
        let conformed = schemas.conform::<T>(&arena, self.json(), "", Spelling::Loose);
        let conformed = conformed.map_err(|misfit| self.error(&misfit.field, misfit.cause))?;
        conformed.to_typed().map_err(|error| self.error("", error))
    }

    fn unlist(self, objects: &mut Vec<Result<Manifest>>) {
        let (list, arena) = (self.json(), Arena::new());
        let (item_kind, items) = match (list.text_at(&["kind"]).strip_suffix("List"), list.get("items")) {
            (Some(item_kind), Some(Json::Array(items))) => (item_kind, items),
            (Some(""), None | Some(Json::Null)) => return,
            _ => return objects.push(Ok(self)),
        };
        for (index, item) in items.iter().enumerate() {
            // The API server leaves the type out of the items of, say, a PodList.
            let item = match item.as_object() {
                Some(item) if !item_kind.is_empty() && item.get("kind").is_none() => {
                    let item = item.with(&arena, "apiVersion", Json::Str(list.text_at(&["apiVersion"])));
                    Json::Object(item.with(&arena, "kind", Json::Str(item_kind)))
                }
                _ => *item,
            };
            let written = Written { prefix: format!("{}items[{index}].", self.written.prefix), ..self.written.clone() };
            Manifest { written, document: item.into() }.unlist(objects);
        }
    }
}
