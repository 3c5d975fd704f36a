//! The strategic merge of a patch without anchors. It follows kustomize, not the API server, but never drops an item
//! that the patch does not name.

use std::collections::HashMap;

use ephor_json::{Arena, Json, Object};

use super::PatchError;
use super::budget::Budget;
use super::diff::same;
use super::merge_keys::{MergeKey, Schema};

pub(super) const DIRECTIVE: &str = "$patch";
/// Up to this many items of a patch, searching the list for each is faster than a table.
const FEW: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

pub(super) struct Merger<'a, 'b> {
    pub(super) arena: &'a Arena,
    pub(super) budget: &'b mut Budget,
}

impl<'a> Merger<'a, '_> {
    /// `old` is null if it is missing. `None` deletes it.
    pub(super) fn merge(
        &mut self,
        old: Json<'a>,
        patch: Json<'a>,
        schema: &Schema,
    ) -> Result<Option<Json<'a>>, PatchError> {
        match (old, patch) {
            (_, Json::Null) => Ok(None),
            (Json::Null | Json::Object(_), Json::Object(patch)) => {
                self.maps(old.as_object().unwrap_or_default(), patch, schema)
            }
            (Json::Null | Json::Array(_), Json::Array(patch)) => {
                self.lists(old.as_array().unwrap_or_default(), patch, schema)
            }
            (Json::Object(_) | Json::Array(_), _) | (_, Json::Object(_) | Json::Array(_)) => {
                let (expected, got) = (node_kind(old), node_kind(patch));
                // Kyverno goes on to print the patch, which may hold a Secret's data.
                Err(unmergeable(format!("wrong node kind: expected {expected} but got {got}")))
            }
            // Policies rely on this to write a computed number into a label.
            (Json::Str(_), _) => Ok(Some(as_text(self.arena, patch))),
            _ => Ok(Some(patch)),
        }
    }

    fn maps(&mut self, old: Object<'a>, patch: Object<'a>, schema: &Schema) -> Result<Option<Json<'a>>, PatchError> {
        let old = match directive(patch)? {
            Directive::Merge => old,
            Directive::Replace => Object::EMPTY,
            Directive::Delete => return Ok(None),
        };
        self.budget.spend(old.len() + patch.len())?;
        let mut members = bumpalo::collections::Vec::with_capacity_in(old.len() + patch.len(), self.arena);
        members.extend(old.iter().filter(|member| patch.get(member.0).is_none()));
        for (key, value) in patch.iter().filter(|member| member.0 != DIRECTIVE) {
            let merged = self.merge(old.get(key).unwrap_or_default(), value, schema.field(key));
            members.extend(merged.map_err(|error| inside(key, error))?.map(|merged| (key, merged)));
        }
        Ok(Some(Json::object(self.arena, members)))
    }

    fn lists(
        &mut self,
        mut old: &'a [Json<'a>],
        patch: &'a [Json<'a>],
        schema: &Schema,
    ) -> Result<Option<Json<'a>>, PatchError> {
        self.budget.spend(patch.len())?;
        let mut items = Vec::with_capacity(patch.len());
        for &item in patch {
            match item.as_object().filter(|item| item.len() == 1 && item.get(DIRECTIVE).is_some()).map(directive) {
                None => items.push(item),
                Some(whole_list) => match whole_list? {
                    Directive::Merge => {}
                    Directive::Replace => old = &[],
                    Directive::Delete => return Ok(None),
                },
            }
        }
        if let Some(key) = schema.key {
            items = self.keyed(old, &items, key, schema)?;
        }
        Ok(Some(Json::array(self.arena, items)))
    }

    /// The patch's items come first, except that in a list with two keys an existing item keeps its place.
    fn keyed(
        &mut self,
        old: &[Json<'a>],
        patch: &[Json<'a>],
        key: MergeKey,
        schema: &Schema,
    ) -> Result<Vec<Json<'a>>, PatchError> {
        if let MergeKey::Field(field) = key
            && patch.len() > FEW
            && let Some((bases, rest)) = pair_up(old, patch, field)
        {
            self.budget.spend(old.len() + patch.len())?;
            let merged = bases.into_iter().zip(patch).map(|(base, &item)| self.merge(base, item, schema));
            return merged.filter_map(Result::transpose).chain(rest.into_iter().map(Ok)).collect();
        }
        self.budget.spend((old.len() + patch.len()).saturating_mul(patch.len() + 1))?;
        let (mut front, mut rest) = (Vec::with_capacity(old.len() + patch.len()), old.to_vec());
        for &item in patch {
            // Of items with the same key the last is the one that counts, as with environment variables.
            let named = |other: &Json<'_>| key.names(item, *other);
            let (list, found) = match (front.iter().rposition(named), rest.iter().rposition(named)) {
                (Some(index), _) => (&mut front, Some(index)),
                (None, Some(index)) if matches!(key, MergeKey::Pair(..)) => (&mut rest, Some(index)),
                (None, Some(index)) => {
                    front.push(rest.remove(index));
                    rest.retain(|other| !named(other));
                    let last = front.len() - 1;
                    (&mut front, Some(last))
                }
                (None, None) => (&mut front, None),
            };
            let base = found.map(|index| list.remove(index)).unwrap_or_default();
            if let Some(merged) = self.merge(base, item, schema)? {
                list.insert(found.unwrap_or(list.len()), merged);
            }
        }
        front.append(&mut rest);
        Ok(front)
    }
}

/// The existing item for each of the patch, and those that it does not name. `None` unless the keys are plain: all
/// strings, and none twice in the patch.
fn pair_up<'a>(old: &[Json<'a>], patch: &[Json<'a>], field: &str) -> Option<(Vec<Json<'a>>, Vec<Json<'a>>)> {
    let key = |item: &Json<'a>| item.get(field)?.as_str();
    let places = patch.iter().enumerate().map(|(place, item)| Some((key(item)?, place)));
    let places = places.collect::<Option<HashMap<_, _>>>().filter(|places| places.len() == patch.len())?;
    let (mut bases, mut rest) = (vec![Json::Null; patch.len()], Vec::new());
    for item in old {
        match places.get(key(item)?) {
            Some(&place) => *bases.get_mut(place)? = *item,
            None => rest.push(*item),
        }
    }
    Some((bases, rest))
}

impl MergeKey {
    /// Whether an item of the patch is about this existing one.
    fn names(self, patch: Json<'_>, existing: Json<'_>) -> bool {
        let agree = |field| patch.get(field).zip(existing.get(field)).is_some_and(|(a, b)| same_key(a, b));
        match self {
            MergeKey::Value => same_key(patch, existing),
            MergeKey::Field(field) => agree(field),
            MergeKey::Pair(first, second, default) => {
                let [a, b] = [patch, existing].map(|item| item.get(second).and_then(Json::as_str).unwrap_or(default));
                agree(first) && (a == b || a.is_empty() || b.is_empty())
            }
        }
    }
}

/// Keys are compared as text.
fn same_key(a: Json<'_>, b: Json<'_>) -> bool {
    match (a, b) {
        (Json::Str(text), Json::Int(number)) | (Json::Int(number), Json::Str(text)) => text.parse() == Ok(number),
        _ => same(a, b),
    }
}

fn directive(patch: Object<'_>) -> Result<Directive, PatchError> {
    match patch.get(DIRECTIVE) {
        None | Some(Json::Str("merge")) => Ok(Directive::Merge),
        Some(Json::Str("replace")) => Ok(Directive::Replace),
        Some(Json::Str("delete")) => Ok(Directive::Delete),
        Some(other) => Err(unmergeable(format!("unknown patch strategy {other}"))),
    }
}

fn unmergeable(cause: String) -> PatchError {
    PatchError::Unmergeable { cause, path: String::new() }
}

fn inside(key: &str, mut error: PatchError) -> PatchError {
    if let PatchError::Unmergeable { path, .. } = &mut error {
        path.insert_str(0, &format!("/{key}"));
    }
    error
}

fn node_kind(value: Json<'_>) -> &'static str {
    match value {
        Json::Object(_) => "MappingNode",
        Json::Array(_) => "SequenceNode",
        _ => "ScalarNode",
    }
}

/// A scalar as a string; a list or map as it is.
pub(super) fn as_text<'a>(arena: &'a Arena, value: Json<'a>) -> Json<'a> {
    match value {
        Json::Str(_) | Json::Array(_) | Json::Object(_) => value,
        _ => Json::Str(arena.alloc_str(&value.to_string())),
    }
}
