//! RFC 6902, with the departures and the error texts of the two libraries that policies were written against.

use ephor_formats::pointer;
use ephor_json::{Arena, Json, MAX_DEPTH, Object};

use super::budget::{Budget, LimitError};
use super::diff::same;

pub(super) const OPERATIONS: [&str; 6] = ["add", "remove", "replace", "move", "copy", "test"];

/// In both dialects a negative index counts from the end, and a missing `value` is null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `patchesJson6902`: `add` creates missing parents, and `remove` of something missing does nothing.
    Classic,
    /// CEL's `JSONPatch`: `replace` of a missing key adds it, and `copy` of one gives null.
    Cel,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PatchError {
    #[error("testing value {path} failed: test failed")]
    TestFailed { path: String },
    #[error("{0}")]
    Inapplicable(String),
    #[error("{cause} at {path}")]
    Unmergeable { cause: String, path: String },
    #[error(transparent)]
    Limit(#[from] LimitError),
}

/// Applies operations, each an object of `op`, `path`, `from` and `value`. An error discards them all.
pub(crate) fn apply<'a>(
    arena: &'a Arena,
    document: Json<'a>,
    operations: &[Json<'a>],
    dialect: Dialect,
    budget: &mut Budget,
) -> Result<Json<'a>, PatchError> {
    let mut patcher = Patcher { arena, dialect, budget };
    operations.iter().try_fold(document, |document, &operation| patcher.operate(document, operation))
}

/// Why a pointer could not be followed.
#[derive(Debug, thiserror::Error)]
enum Miss<'a> {
    #[error("missing value")]
    Parent,
    #[error("Unable to remove nonexistent key: {0}: missing value")]
    Key(&'a str),
    #[error("Unable to access invalid index: {0}: invalid index referenced")]
    Index(i64),
    #[error("value was not a proper array index: '{0}': strconv.Atoi: parsing \"{0}\": invalid syntax")]
    NotAnIndex(&'a str),
    #[error(transparent)]
    Limit(#[from] LimitError),
}

impl Miss<'_> {
    /// The error of an operation, where `no_parent` says what is missing if the container itself is.
    fn explain(self, op: &str, path: &str, no_parent: std::fmt::Arguments<'_>) -> PatchError {
        PatchError::Inapplicable(match self {
            Miss::Limit(limit) => return limit.into(),
            Miss::Parent => format!("{op} operation does not apply: {no_parent}: {self}"),
            _ => format!("error in {op} for path: '{path}': {self}"),
        })
    }
}

#[derive(Clone, Copy)]
enum Edit<'a> {
    Insert(Json<'a>),
    InsertWithParents(Json<'a>),
    Set(Json<'a>),
    Remove,
}

struct Patcher<'a, 'b> {
    arena: &'a Arena,
    dialect: Dialect,
    budget: &'b mut Budget,
}

impl<'a> Patcher<'a, '_> {
    fn operate(&mut self, document: Json<'a>, operation: Json<'a>) -> Result<Json<'a>, PatchError> {
        let op = operation.text_at(&["op"]);
        if !OPERATIONS.contains(&op) {
            return Err(PatchError::Inapplicable(format!("Unexpected kind: {op}")));
        }
        let classic = self.dialect == Dialect::Classic;
        let (path, segments) = self.pointer(operation, "path")?;
        let value = operation.get("value").unwrap_or_default();
        self.budget.admit(value, segments.len())?;
        match op {
            "add" => {
                let edit = if classic { Edit::InsertWithParents(value) } else { Edit::Insert(value) };
                self.edit(document, &segments, edit)
                    .map_err(|miss| miss.explain(op, path, format_args!("doc is missing path: \"{path}\"")))
            }
            "remove" => match self.edit(document, &segments, Edit::Remove) {
                Err(Miss::Parent | Miss::Key(_) | Miss::Index(_)) if classic && !segments.is_empty() => Ok(document),
                other => other.map_err(|miss| miss.explain(op, path, format_args!("doc is missing path: \"{path}\""))),
            },
            "replace" => {
                let missing = |what| Miss::Parent.explain(op, path, format_args!("doc is missing {what}: {path}"));
                match find(document, &segments) {
                    Err(Miss::Parent) => Err(missing("path")),
                    Err(Miss::Key(_)) if classic => Err(missing("key")),
                    Err(Miss::Index(_) | Miss::NotAnIndex(_)) => Err(missing("key")),
                    _ => self
                        .edit(document, &segments, Edit::Set(value))
                        .map_err(|miss| miss.explain(op, path, format_args!("doc is missing path: {path}"))),
                }
            }
            "test" => match find(document, &segments) {
                Ok(found) if same(found, value) => Ok(document),
                Err(Miss::Key(_)) if value.is_null() => Ok(document),
                Ok(_) | Err(Miss::Key(_)) => Err(PatchError::TestFailed { path: path.to_owned() }),
                Err(miss) => Err(miss.explain(op, path, format_args!("is missing path: {path}"))),
            },
            _ => {
                let (from, source) = self.pointer(operation, "from")?;
                let no_source = |miss| match miss {
                    Miss::Key(key) if classic => {
                        let (field, text) = if op == "copy" { ("from", from) } else { ("path", key) };
                        let cause = format!("unable to get nonexistent key: {key}: missing value");
                        PatchError::Inapplicable(format!("error in {op} for {field}: '{text}': {cause}"))
                    }
                    Miss::Parent if classic && op == "copy" => {
                        miss.explain(op, from, format_args!("doc is missing from path: \"{from}\""))
                    }
                    Miss::Key(_) => Miss::Parent.explain(op, from, format_args!("doc is missing from path: {from}")),
                    _ => miss.explain(op, from, format_args!("doc is missing from path: {from}")),
                };
                let value = match find(document, &source) {
                    Err(Miss::Key(_)) if !classic => Json::Null,
                    found => found.map_err(no_source)?,
                };
                self.budget.admit(value, segments.len())?;
                let rest = if op == "move" { self.edit(document, &source, Edit::Remove) } else { Ok(document) };
                self.edit(rest.map_err(no_source)?, &segments, Edit::Insert(value))
                    .map_err(|miss| miss.explain(op, path, format_args!("doc is missing destination path: {path}")))
            }
        }
    }

    /// A pointer as written, and its unescaped segments.
    fn pointer(&self, operation: Json<'a>, field: &str) -> Result<(&'a str, Vec<&'a str>), PatchError> {
        let text = operation.get(field).and_then(Json::as_str);
        let Some(text) = text.filter(|text| text.is_empty() || text.starts_with('/')) else {
            let (op, found) = (operation.text_at(&["op"]), operation.get(field).unwrap_or_default());
            let message = format!("{op} operation does not apply: {field} must start with a slash, but is {found}");
            return Err(PatchError::Inapplicable(message));
        };
        let unescape = |segment: &'a str| match segment.contains('~') {
            true => &*self.arena.alloc_str(&pointer::unescape(segment)),
            false => segment,
        };
        Ok((text, text.split('/').skip(1).take(MAX_DEPTH + 1).map(unescape).collect()))
    }

    fn edit(&mut self, node: Json<'a>, path: &[&'a str], edit: Edit<'a>) -> Result<Json<'a>, Miss<'a>> {
        let Some((&segment, rest)) = path.split_first() else {
            return match edit {
                Edit::Insert(value) | Edit::InsertWithParents(value) | Edit::Set(value) => Ok(value),
                Edit::Remove => Err(Miss::Parent),
            };
        };
        let Some(&next) = rest.first() else { return self.edit_here(node, segment, edit) };
        let (node, child, put): (_, _, fn(Json<'a>) -> Edit<'a>) = match (child(node, segment), edit) {
            (Ok(Json::Null), Edit::InsertWithParents(_)) => (node, self.container_for(next)?, Edit::Set),
            (Ok(child), _) => (node, child, Edit::Set),
            (Err(_), Edit::InsertWithParents(_)) => (self.pad(node, segment)?, self.container_for(next)?, Edit::Insert),
            (Err(_), _) => return Err(Miss::Parent),
        };
        let child = self.edit(child, rest, edit)?;
        self.edit_here(node, segment, put(child))
    }

    fn edit_here(&mut self, node: Json<'a>, segment: &'a str, edit: Edit<'a>) -> Result<Json<'a>, Miss<'a>> {
        match node {
            Json::Object(members) => {
                self.budget.spend(members.len() + 1)?;
                Ok(Json::Object(match edit {
                    Edit::Insert(value) | Edit::InsertWithParents(value) | Edit::Set(value) => {
                        members.with(self.arena, segment, value)
                    }
                    Edit::Remove if members.get(segment).is_some() => members.without(self.arena, segment),
                    Edit::Remove => return Err(Miss::Key(segment)),
                }))
            }
            Json::Array(items) => {
                self.budget.spend(items.len() + 1)?;
                let (new, dropped) = match edit {
                    Edit::Insert(value) | Edit::InsertWithParents(value) => (Some(value), 0),
                    Edit::Set(value) => (Some(value), 1),
                    Edit::Remove => (None, 1),
                };
                let at = match segment {
                    "-" if dropped == 0 => items.len(),
                    _ => position(segment, items.len() + 1 - dropped)?,
                };
                let (before, after) = items.split_at(at);
                let after = after.iter().copied().skip(dropped);
                Ok(Json::array(self.arena, before.iter().copied().chain(new).chain(after)))
            }
            _ => Err(Miss::Parent),
        }
    }

    /// A new parent in which `segment` can be added.
    fn container_for(&mut self, segment: &str) -> Result<Json<'a>, LimitError> {
        if segment == "-" || segment.parse::<i64>().is_ok() {
            self.pad(Json::Array(&[]), segment)
        } else {
            Ok(Json::Object(Object::EMPTY))
        }
    }

    /// Fills a list with nulls up to the index `segment`.
    fn pad(&mut self, node: Json<'a>, segment: &str) -> Result<Json<'a>, LimitError> {
        let (Json::Array(items), Ok(length)) = (node, segment.parse::<usize>()) else { return Ok(node) };
        self.budget.spend(length)?;
        let nulls = std::iter::repeat_n(Json::Null, length.saturating_sub(items.len()));
        Ok(Json::array(self.arena, items.iter().copied().chain(nulls)))
    }
}

fn find<'a>(document: Json<'a>, path: &[&'a str]) -> Result<Json<'a>, Miss<'a>> {
    let Some((last, parents)) = path.split_last() else { return Ok(document) };
    let parent = parents.iter().try_fold(document, |node, segment| child(node, segment)).map_err(|_| Miss::Parent)?;
    child(parent, last)
}

fn child<'a>(node: Json<'a>, segment: &'a str) -> Result<Json<'a>, Miss<'a>> {
    match node {
        Json::Object(members) => members.get(segment).ok_or(Miss::Key(segment)),
        Json::Array(items) => items.get(position(segment, items.len())?).copied().ok_or(Miss::Parent),
        _ => Err(Miss::Parent),
    }
}

/// One of `count` places.
fn position(segment: &str, count: usize) -> Result<usize, Miss<'_>> {
    let index: i64 = segment.parse().map_err(|_| Miss::NotAnIndex(segment))?;
    let from_start = if index < 0 { index + count as i64 } else { index };
    usize::try_from(from_start).ok().filter(|&at| at < count).ok_or(Miss::Index(index))
}
