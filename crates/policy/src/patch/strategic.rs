//! `patchStrategicMerge`: anchors are resolved against the object into a plain patch, which is then merged.

use ephor_json::{Arena, Json, Object};

use super::PatchError;
use super::budget::Budget;
use super::merge::{DIRECTIVE, Merger, as_text};
use super::merge_keys::{MergeKey, Schema};

/// Whether a value passes a validate pattern, which comes first.
pub(crate) type PatternTest<'a, 'f> = &'f dyn Fn(Json<'a>, Json<'a>) -> Result<bool, PatchError>;

/// The patched object. It is the same as before if a condition does not hold.
pub(crate) fn apply<'a>(
    arena: &'a Arena,
    object: Json<'a>,
    patch: Json<'a>,
    passes: PatternTest<'a, '_>,
    budget: &mut Budget,
) -> Result<Json<'a>, PatchError> {
    budget.admit(patch, 0)?;
    let schema = Schema::of(object);
    let mut resolver = Resolver { merger: Merger { arena, budget }, passes };
    match resolver.resolve(patch, Some(object), schema) {
        Ok(Some(plain)) => resolver
            .merger
            .merge(object, plain, schema)?
            .ok_or_else(|| PatchError::Inapplicable("the patch would delete the whole object".into())),
        Ok(None) | Err(Stop::Unmet(_)) => Ok(object),
        Err(Stop::Error(error)) => Err(error),
    }
}

/// A key that would steer the merge although the policy's author did not write it, but a variable brought it in.
pub(crate) fn smuggled_key<'a>(written: Json<'_>, rendered: Json<'a>) -> Option<&'a str> {
    match rendered {
        Json::Array(items) => items.iter().enumerate().find_map(|(index, &item)| {
            smuggled_key(written.as_array().and_then(|items| items.get(index).copied()).unwrap_or_default(), item)
        }),
        Json::Object(members) => members.iter().find_map(|(key, value)| {
            let anchor = Anchor::of(key).0;
            let twin = written.get(key).or_else(|| {
                let mut keys = written.as_object()?.iter().filter(|member| member.0.contains("{{") && key != DIRECTIVE);
                keys.find(|member| Anchor::of(member.0).0 == anchor).map(|member| member.1)
            });
            match twin {
                None if anchor.is_some() || key == DIRECTIVE => Some(key),
                _ => smuggled_key(twin.unwrap_or_default(), value),
            }
        }),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Anchor {
    AddIfMissing,
    Global,
    Condition,
}

impl Anchor {
    /// A key's anchor, and the key without it. The other anchors mean something only inside a condition.
    fn of(key: &str) -> (Option<Self>, &str) {
        match key.trim().strip_suffix(')').and_then(|key| key.split_once('(')) {
            None | Some((_, "")) => (None, key),
            Some(("+", name)) => (Some(Self::AddIfMissing), name),
            Some(("<", name)) => (Some(Self::Global), name),
            Some(("", name)) => (Some(Self::Condition), name),
            Some(_) => (None, key),
        }
    }

    fn anywhere(value: Json<'_>, wanted: fn(Self) -> bool) -> bool {
        match value {
            Json::Array(items) => items.iter().any(|&item| Self::anywhere(item, wanted)),
            Json::Object(members) => members
                .iter()
                .any(|(key, member)| Self::of(key).0.is_some_and(wanted) || Self::anywhere(member, wanted)),
            _ => false,
        }
    }
}

enum Stop {
    Unmet(Anchor),
    Error(PatchError),
}

impl<E: Into<PatchError>> From<E> for Stop {
    fn from(error: E) -> Self {
        Stop::Error(error.into())
    }
}

/// `None` if nothing but anchors was there.
type Resolved<'a> = Result<Option<Json<'a>>, Stop>;

struct Resolver<'a, 'b> {
    merger: Merger<'a, 'b>,
    passes: PatternTest<'a, 'b>,
}

impl<'a> Resolver<'a, '_> {
    fn resolve(&mut self, patch: Json<'a>, old: Option<Json<'a>>, schema: &Schema) -> Resolved<'a> {
        match patch {
            Json::Object(members) if !members.is_empty() => self.map(members, old.unwrap_or_default(), schema),
            Json::Array(items @ [Json::Object(_), ..]) => self.list(items, old, schema),
            _ => Ok(Some(patch)),
        }
    }

    fn map(&mut self, patch: Object<'a>, old: Json<'a>, schema: &Schema) -> Resolved<'a> {
        let arena = self.merger.arena;
        self.merger.budget.spend(patch.len())?;
        let mut plain = Vec::with_capacity(patch.len());
        for wanted in [Anchor::Global, Anchor::Condition] {
            for (key, pattern) in patch.iter().filter(|member| Anchor::of(member.0).0 == Some(wanted)) {
                let name = Anchor::of(key).1;
                let value = old.get(name).ok_or(Stop::Unmet(wanted))?;
                let members = pattern.as_object().unwrap_or_default();
                if members.iter().any(|member| Anchor::of(member.0).0 == Some(Anchor::AddIfMissing)) {
                    // With additions in it, a condition asks only that its key is there.
                    let changes =
                        members.iter().filter(|m| matches!(Anchor::of(m.0).0, None | Some(Anchor::AddIfMissing)));
                    plain.push((name, Json::object(arena, changes)));
                } else if !(self.passes)(as_text(arena, pattern), as_text(arena, value))? {
                    return Err(Stop::Unmet(wanted));
                }
            }
        }
        plain.extend(patch.iter().filter_map(|(key, value)| match Anchor::of(key) {
            (None, _) => Some((key, value)),
            (Some(Anchor::AddIfMissing), name) if old.get(name).is_none() => Some((name, value)),
            _ => None,
        }));
        let mut resolved = Vec::with_capacity(plain.len());
        for (key, value) in plain {
            resolved.extend(self.resolve(value, old.get(key), schema.field(key))?.map(|value| (key, value)));
        }
        Ok((!resolved.is_empty()).then(|| Json::object(arena, resolved)))
    }

    /// An item with an anchor in it is a template, which is tried on each existing item.
    fn list(&mut self, patch: &'a [Json<'a>], old: Option<Json<'a>>, schema: &Schema) -> Resolved<'a> {
        let existing = old.and_then(Json::as_array).unwrap_or_default();
        let (templates, mut items): (Vec<Json<'a>>, Vec<_>) =
            patch.iter().partition(|&&item| Anchor::anywhere(item, |_| true));
        let mut changes = Vec::new();
        for template in templates {
            if Anchor::anywhere(template, |anchor| anchor == Anchor::Global) {
                self.require_one(template, old.map(|_| existing), schema)?;
                continue;
            }
            for (index, &item) in existing.iter().enumerate() {
                match self.resolve(template, Some(item), schema) {
                    // Kyverno never patches an item without a name, and policies are written around that.
                    Ok(Some(change)) if item.get("name").is_some_and(|name| !name.is_null()) => {
                        changes.push((index, self.addressed(change, item, schema)));
                    }
                    Ok(_) | Err(Stop::Unmet(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        if schema.key.is_some() {
            items.extend(changes.into_iter().map(|change| change.1));
        } else if !changes.is_empty() {
            // This list will be replaced whole, so the items that stay have to be in the patch.
            let mut kept: Vec<_> = existing.iter().copied().map(Some).collect();
            for (index, change) in changes {
                if let Some(slot @ &mut Some(item)) = kept.get_mut(index) {
                    *slot = self.merger.merge(item, change, schema)?;
                }
            }
            items.extend(kept.into_iter().flatten());
            return Ok(Some(Json::array(self.merger.arena, items)));
        }
        self.merger.budget.spend(items.len())?;
        Ok((!items.is_empty()).then(|| Json::array(self.merger.arena, items)))
    }

    /// A template with a global anchor patches nothing. It stops the patch if items fail it and none meets it.
    fn require_one(&mut self, template: Json<'a>, items: Option<&[Json<'a>]>, schema: &Schema) -> Result<(), Stop> {
        let mut verdict = Ok(());
        for &item in items.unwrap_or(&[Json::Null]) {
            match self.resolve(template, Some(item), schema) {
                Ok(_) => return Ok(()),
                Err(Stop::Unmet(Anchor::Global)) => verdict = Err(Stop::Unmet(Anchor::Global)),
                Err(Stop::Unmet(_)) => {}
                Err(error) => return Err(error),
            }
        }
        verdict
    }

    /// The change with the name of the item that it is for, and with that item's keys unless it has its own.
    fn addressed(&self, change: Json<'a>, item: Json<'a>, schema: &Schema) -> Json<'a> {
        let keys = match schema.key {
            Some(MergeKey::Field(key)) => [Some(key), None],
            Some(MergeKey::Pair(first, second, _)) => [Some(first), Some(second)],
            Some(MergeKey::Value) | None => [None, None],
        };
        let own = |key| Some((key, item.get(key)?));
        let members = keys.into_iter().flatten().filter_map(own).chain(change.as_object().unwrap_or_default().iter());
        Json::object(self.merger.arena, members.chain(own("name")))
    }
}
