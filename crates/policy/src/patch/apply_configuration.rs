//! Merges a partial object into a whole one by the kind's schema, as server-side apply does without field managers.

use std::collections::{HashMap, HashSet};
use std::fmt;

use ephor_formats::go;
use ephor_json::{Arena, Json, Object};

use super::budget::{Budget, LimitError};
use crate::schema::{Form, Shape};

/// The most paths that one refusal lists.
const LISTED_ATOMICS: usize = 20;

/// What becomes of a patch that holds a list, map or struct that can only be replaced whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Atomics {
    Refuse,
    Replace,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum MergeError {
    #[error("failed to convert patch object to typed object: {0}")]
    Patch(String),
    #[error("failed to convert original object to typed object: {0}")]
    Original(String),
    #[error("invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {}", .0.join(", "))]
    Atomic(Vec<String>),
    #[error(transparent)]
    Limit(#[from] LimitError),
}

pub(crate) fn apply<'a>(
    arena: &'a Arena,
    shape: Shape<'a>,
    original: Json<'a>,
    patch: Json<'a>,
    atomics: Atomics,
    budget: &mut Budget,
) -> Result<Json<'a>, MergeError> {
    budget.admit(patch, 0)?;
    Checker { is_patch: true, budget }.check(shape, patch, &Path::Root)?;
    if atomics == Atomics::Refuse {
        let mut found = Vec::new();
        find_atomics(shape, patch, &Path::Root, &mut found);
        if !found.is_empty() {
            return Err(MergeError::Atomic(found));
        }
    }
    // This pays for the merge too, which visits no part that the checks did not.
    Checker { is_patch: false, budget }.check(shape, original, &Path::Root)?;
    merge(arena, Some(shape), original, patch, &Path::Root)
}

/// Where a value is. It becomes text only for an error.
enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
    Item(&'a Path<'a>, Key<'a>),
}

/// What identifies an item: these fields of it, or in a set the whole item.
#[derive(Clone, Copy)]
struct Key<'a> {
    fields: Object<'a>,
    item: Json<'a>,
}

struct Checker<'b> {
    /// A patch may not name an item twice, though an object may hold it twice.
    is_patch: bool,
    budget: &'b mut Budget,
}

impl Checker<'_> {
    fn check(&mut self, shape: Shape<'_>, value: Json<'_>, path: &Path<'_>) -> Result<(), MergeError> {
        self.budget.spend(1)?;
        let expected = match (shape.form(), value) {
            (_, Json::Null) => return Ok(()),
            (Form::Free, Json::Object(members)) => {
                return members.iter().try_for_each(|(_, member)| self.check(shape, member, path));
            }
            (Form::Map { fields, .. }, Json::Object(members)) => {
                return members.iter().try_for_each(|(name, member)| {
                    let path = Path::Field(path, name);
                    let shape = fields.get(name).ok_or_else(|| self.error(&path, "field not declared in schema"))?;
                    self.check(shape, member, &path)
                });
            }
            (Form::List { items, keys: Some(fields) }, Json::Array(all)) => {
                return self.keyed(items, fields, all, path);
            }
            (Form::List { items, keys: None }, Json::Array(all)) => {
                return all
                    .iter()
                    .enumerate()
                    .try_for_each(|(at, &item)| self.check(items, item, &Path::Index(path, at)));
            }
            (Form::Free, _)
            | (Form::Scalar("string" | "scalar"), Json::Str(_))
            | (Form::Scalar("number" | "scalar"), Json::Int(_) | Json::Float(_))
            | (Form::Scalar("boolean" | "scalar"), Json::Bool(_)) => return Ok(()),
            (Form::Scalar("number"), _) => "numeric (int or float)",
            (Form::Scalar(scalar), _) => scalar,
            (Form::Map { .. }, _) => "map",
            (Form::List { .. }, _) => "list",
        };
        // The value may be a secret, so only its type is named.
        let found = match value {
            Json::Str(_) => "string",
            Json::Bool(_) => "boolean",
            Json::Array(_) => "list",
            Json::Object(_) => "map",
            _ => "number",
        };
        Err(self.error(path, format_args!("expected {expected}, got {found}")))
    }

    fn keyed(
        &mut self,
        shape: Shape<'_>,
        fields: Object<'_>,
        items: &[Json<'_>],
        path: &Path<'_>,
    ) -> Result<(), MergeError> {
        let mut seen = HashSet::new();
        for (index, &item) in items.iter().enumerate() {
            let key = Key { fields, item };
            if item.is_null() || (!fields.is_empty() && key.parts().next().is_none()) {
                let cause = format_args!("element {index}: associative list has an element that omits all key fields");
                return Err(self.error(path, cause));
            }
            self.check(shape, item, &Path::Item(path, key))?;
            if self.is_patch && !seen.insert(key.to_string()) {
                return Err(self.error(path, format_args!("duplicate entries for key {key}")));
            }
        }
        Ok(())
    }

    fn error(&self, path: &Path<'_>, cause: impl fmt::Display) -> MergeError {
        let text = format!("{path}: {cause}");
        if self.is_patch { MergeError::Patch(text) } else { MergeError::Original(text) }
    }
}

/// As in Kubernetes, this does not look into the values of a map, only into fields that the schema names.
fn find_atomics(shape: Shape<'_>, patch: Json<'_>, path: &Path<'_>, found: &mut Vec<String>) {
    let mut note = |atomic: bool| found.extend((atomic && found.len() < LISTED_ATOMICS).then(|| path.to_string()));
    match (shape.form(), patch) {
        (Form::Map { fields, atomic }, Json::Object(members)) => {
            note(atomic);
            for (name, member) in members.iter() {
                if let Some(shape) = fields.declared(name) {
                    find_atomics(shape, member, &Path::Field(path, name), found);
                }
            }
        }
        (Form::List { items, keys }, Json::Array(all)) => {
            note(keys.is_none());
            for (index, &item) in all.iter().enumerate() {
                find_atomics(items, item, &Path::Index(path, index), found);
            }
        }
        _ => {}
    }
}

/// Both values have been checked. Inside a free-form subtree there is no shape.
fn merge<'a>(
    arena: &'a Arena,
    shape: Option<Shape<'a>>,
    live: Json<'a>,
    patch: Json<'a>,
    path: &Path<'_>,
) -> Result<Json<'a>, MergeError> {
    let (fields, old, new) = match (shape.map_or(Form::Free, Shape::form), live, patch) {
        (_, Json::Null, _) => return Ok(patch),
        (_, _, Json::Null) => return Err(MergeError::Patch(format!("{path}: null removes nothing; use a JSONPatch"))),
        (Form::List { items, keys: Some(fields) }, Json::Array(old), Json::Array(new)) => {
            return merge_items(arena, items, fields, old, new, path);
        }
        (Form::Map { fields, atomic: false }, Json::Object(old), Json::Object(new)) => (Some(fields), old, new),
        (Form::Free, Json::Object(old), Json::Object(new)) => (None, old, new),
        _ => return Ok(patch),
    };
    let mut members = old.members().to_vec();
    for (name, value) in new.iter() {
        let (shape, live) = (fields.and_then(|fields| fields.get(name)), old.get(name));
        if live.is_some() || !value.is_null() {
            members.push((name, merge(arena, shape, live.unwrap_or_default(), value, &Path::Field(path, name))?));
        }
    }
    Ok(Json::object(arena, members))
}

/// The patch's items keep the patch's order. The others keep theirs, and come as early as they can.
fn merge_items<'a>(
    arena: &'a Arena,
    shape: Shape<'a>,
    fields: Object<'a>,
    live: &[Json<'a>],
    patch: &[Json<'a>],
    path: &Path<'_>,
) -> Result<Json<'a>, MergeError> {
    let key = |item| Key { fields, item };
    let positions: HashMap<String, usize> = patch.iter().map(|&item| key(item).to_string()).zip(0..).collect();
    let live: Vec<_> = live.iter().map(|&item| (item, positions.get(&key(item).to_string()).copied())).collect();
    // What each item of the patch is merged into. Live items that share a key give way to it altogether.
    let mut bases: HashMap<usize, Json<'a>> = HashMap::new();
    for (item, position) in live.iter().filter_map(|&(item, position)| Some((item, position?))) {
        bases.entry(position).and_modify(|base| *base = Json::Null).or_insert(item);
    }
    let mut shared = (0..patch.len()).filter(|position| bases.contains_key(position)).peekable();
    let (mut rest, mut merged) = (live.into_iter().peekable(), Vec::new());
    for (position, &item) in patch.iter().enumerate() {
        let next_shared = shared.peek().copied();
        while let Some((passed, named)) = rest.next_if(|(_, named)| named.is_none() || *named != next_shared) {
            merged.extend(named.is_none().then_some(passed));
        }
        if shared.next_if_eq(&position).is_some() {
            rest.next();
        }
        let base = bases.get(&position).copied().unwrap_or_default();
        merged.push(merge(arena, Some(shape), base, item, &Path::Item(path, key(item)))?);
    }
    merged.extend(rest.filter(|(_, named)| named.is_none()).map(|(item, _)| item));
    Ok(Json::array(arena, merged))
}

impl<'a> Key<'a> {
    fn parts(self) -> impl Iterator<Item = (&'a str, Json<'a>)> {
        let parts = self.fields.iter().map(move |(name, default)| (name, self.item.get(name).unwrap_or(default)));
        parts.filter(|(_, value)| !value.is_null())
    }
}

/// Two keys are equal if they print alike.
impl fmt::Display for Key<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.fields.is_empty() {
            return write!(formatter, "[={}]", self.item);
        }
        for (index, (name, value)) in self.parts().enumerate() {
            let opening = if index == 0 { '[' } else { ',' };
            match value {
                Json::Str(text) => write!(formatter, "{opening}{name}={}", go::quoted(text))?,
                _ => write!(formatter, "{opening}{name}={value}")?,
            }
        }
        formatter.write_str("]")
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Path::Root => Ok(()),
            Path::Field(parent, name) => write!(formatter, "{parent}.{name}"),
            Path::Index(parent, index) => write!(formatter, "{parent}[{index}]"),
            Path::Item(parent, key) => write!(formatter, "{parent}{key}"),
        }
    }
}
