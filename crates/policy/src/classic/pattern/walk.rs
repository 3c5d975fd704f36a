//! Matches a value against a pattern. The same walk runs first without building text, and again to explain a mismatch.

use std::collections::HashMap;
use std::fmt::{self, Display};

use ephor_formats::go;
use ephor_json::{Json, Object};
use ephor_lookup::trace::join;

use super::{Anchor, Member, Mismatch, Node};
use crate::classic::budget::Budget;
use crate::go_type::go_type;

pub(super) struct Walk<'w> {
    budget: &'w Budget<'w>,
    explains: bool,
    blames: bool,
    /// Whether each condition and existence anchor that was visited has found its key anywhere.
    found: Vec<(&'w Member, bool)>,
}

/// Small enough to be returned in registers.
struct Stop {
    kind: Kind,
    /// A quiet walk has none.
    detail: Option<Box<Detail>>,
}

#[derive(Default)]
struct Detail {
    path: String,
    cause: String,
    blame: Option<Blame>,
}

/// Where a walk stopped.
#[derive(Default)]
pub(super) struct Blame {
    /// The keys and positions that lead there in the pattern.
    pub(super) pattern: Vec<String>,
    /// The field in the value.
    pub(super) value: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Fail,
    Negation,
    Error,
    Skip,
    /// From a global anchor, with no list in between.
    GlobalSkip,
}

type Step = Result<(), Stop>;

enum Path<'p> {
    Root,
    Key(&'p Path<'p>, &'p str, &'p Member),
    /// The item's position in the value, and that of its pattern.
    Index(&'p Path<'p>, usize, usize),
}

impl<'w> Walk<'w> {
    pub(super) fn quiet(budget: &'w Budget) -> Self {
        Walk { budget, explains: false, blames: false, found: Vec::new() }
    }

    pub(super) fn explaining(budget: &'w Budget) -> Self {
        Walk { explains: true, ..Self::quiet(budget) }
    }

    #[cold]
    pub(super) fn blame(pattern: &'w Node, value: Json<'_>, budget: &'w Budget) -> Option<Blame> {
        Walk { blames: true, ..Self::quiet(budget) }.node(pattern, value, &Path::Root).err()?.detail?.blame
    }

    pub(super) fn run(mut self, pattern: &'w Node, value: Json<'_>) -> Result<(), Mismatch> {
        let Err(Stop { kind, detail }) = self.node(pattern, value, &Path::Root) else { return Ok(()) };
        let Detail { path, cause, .. } = detail.map(|detail| *detail).unwrap_or_default();
        Err(match kind {
            Kind::Skip | Kind::GlobalSkip => Mismatch::Skip(cause),
            // Kyverno drops the path, and so reports an error, if an anchor never met its key.
            Kind::Fail if self.explains && self.misses_a_key() => Mismatch::Error(cause),
            Kind::Error => Mismatch::Error(cause),
            Kind::Fail | Kind::Negation => Mismatch::Fail { path, cause },
        })
    }

    fn misses_a_key(&self) -> bool {
        let mut keys = HashMap::new();
        for (member, found) in &self.found {
            *keys.entry((member.anchor == Some(Anchor::Condition), &member.key)).or_insert(false) |= found;
        }
        keys.values().any(|found| !found)
    }

    #[cold]
    #[inline(never)]
    fn stop(&self, kind: Kind, path: &Path<'_>, cause: fmt::Arguments<'_>) -> Step {
        let blame = self.blames.then(|| path.blame());
        let (path, cause) = if self.explains { (path.to_string(), cause.to_string()) } else { Default::default() };
        self.budget.scan(path.len() + cause.len());
        Err(Stop { kind, detail: (self.explains || self.blames).then(|| Box::new(Detail { path, cause, blame })) })
    }

    fn node(&mut self, pattern: &'w Node, value: Json<'_>, path: &Path<'_>) -> Step {
        if !self.budget.spend(1) {
            return Err(Stop { kind: Kind::Error, detail: None });
        }
        match (pattern, value) {
            (Node::Scalar(scalar), _) => {
                let values = value.as_array().unwrap_or(std::slice::from_ref(&value));
                if self.budget.spend(values.len()) && values.iter().all(|&item| scalar.matches(item, self.budget)) {
                    return Ok(());
                }
                let (value, wanted) = (go::value(value), go::value(scalar.written()));
                self.stop(
                    Kind::Fail,
                    path,
                    format_args!("resource value '{value}' does not match '{wanted}' at path {path}"),
                )
            }
            (Node::Map(members, anchors), Json::Object(object)) => self.map(members.split_at(*anchors), object, path),
            (Node::Map(..), _) => {
                let (start, found) = ("pattern and resource have different structures", go_type(value));
                let cause = format_args!("{start}. Path: {path}. Expected map[string]interface {{}}, found {found}");
                self.stop(Kind::Fail, path, cause)
            }
            (Node::List(patterns), Json::Array(items)) => self.list(patterns, items, path),
            (Node::List(_), _) => {
                let end = "resource does not satisfy the expected overlay pattern";
                self.stop(Kind::Fail, path, format_args!("validation rule failed at path {path}, {end}"))
            }
        }
    }

    fn map(&mut self, (anchors, others): (&'w [Member], &'w [Member]), object: Object<'_>, path: &Path<'_>) -> Step {
        if self.explains {
            self.note_keys(anchors, object);
        }
        let mut skips = Skips::default();
        let (mut passed, mut unmet, mut global) = (false, false, false);
        for member in anchors {
            match self.member(member, object, path) {
                Ok(()) => passed = true,
                Err(stop) if stop.is_skip() => {
                    unmet |= member.anchor == Some(Anchor::Condition);
                    global |= stop.kind == Kind::GlobalSkip;
                    skips.add(stop);
                }
                Err(stop) if !unmet => return Err(stop),
                Err(_) => {}
            }
        }
        if unmet || global || !passed {
            skips.finish(if global { Kind::GlobalSkip } else { Kind::Skip })?;
        }
        others.iter().try_for_each(|member| self.member(member, object, path))
    }

    #[cold]
    fn note_keys(&mut self, anchors: &'w [Member], object: Object<'_>) {
        for member in anchors.iter().filter(|m| matches!(m.anchor, Some(Anchor::Condition | Anchor::Existence))) {
            let found = object.get(&member.key).is_some()
                || member.wild && object.iter().any(|(key, _)| self.budget.glob(&member.key, key));
            self.budget.spend(self.found.len());
            match self.found.iter_mut().find(|known| std::ptr::eq(known.0, member)) {
                Some(known) => known.1 |= found,
                None => self.found.push((member, found)),
            }
        }
    }

    #[inline(always)]
    fn member(&mut self, member: &'w Member, object: Object<'_>, path: &Path<'_>) -> Step {
        if member.wild
            && let Some(outcome) = self.wild_member(member, object, path)
        {
            return outcome;
        }
        match (member.anchor, object.get(&member.key)) {
            // Most members are about an optional field that is not there.
            (Some(Anchor::Equality | Anchor::Negation), None) => {
                self.budget.spend(1);
                Ok(())
            }
            (_, value) => self.key(member, &member.key, value, path),
        }
    }

    /// Of the keys that a wildcard matches Kyverno tests one at random. This gives the strictest of its answers: one
    /// key is enough to meet a condition, and one is enough to fail anything else.
    #[inline(never)]
    fn wild_member(&mut self, member: &'w Member, object: Object<'_>, path: &Path<'_>) -> Option<Step> {
        if !self.budget.spend(object.len()) {
            return None;
        }
        let is_condition = matches!(member.anchor, Some(Anchor::Condition | Anchor::Global));
        let (budget, mut outcome) = (self.budget, None);
        for (key, value) in object.iter().filter(|(key, _)| budget.glob(&member.key, key)) {
            if outcome.insert(self.key(member, key, Some(value), path)).is_ok() == is_condition {
                break;
            }
        }
        outcome
    }

    fn key(&mut self, member: &'w Member, key: &str, value: Option<Json<'_>>, parent: &Path<'_>) -> Step {
        let (pattern, path) = (&member.pattern, &Path::Key(parent, key, member));
        self.budget.spend(1);
        match (member.anchor, value) {
            (None | Some(Anchor::Add), _) => match (pattern, value.unwrap_or_default()) {
                (Node::Scalar(scalar), value) if scalar.written() == Json::Str("*") => match value {
                    // Kyverno's message names the map, but the key is to blame.
                    Json::Null => {
                        let place = if self.blames { path } else { parent };
                        self.stop(Kind::Fail, place, format_args!("{parent}/{key} not found"))
                    }
                    _ => Ok(()),
                },
                (_, value) => self.node(pattern, value, path),
            },
            (Some(Anchor::Condition), None) => {
                let cause = "conditional anchor key doesn't exist in the resource";
                self.stop(Kind::Skip, path, format_args!("conditional anchor mismatch: {cause}"))
            }
            (Some(_), None) => Ok(()),
            (Some(Anchor::Condition), Some(value)) => self.node(pattern, value, path).or_else(|stop| {
                self.stop(Kind::Skip, path, format_args!("conditional anchor mismatch: {}", stop.cause()))
            }),
            (Some(Anchor::Global), Some(value)) => self.node(pattern, value, path).or_else(|stop| {
                self.stop(Kind::GlobalSkip, path, format_args!("global anchor mismatch: {}", stop.cause()))
            }),
            (Some(Anchor::Equality), Some(value)) => self.node(pattern, value, path),
            (Some(Anchor::Existence), Some(value)) => self.existence(pattern, value, path),
            (Some(Anchor::Negation), Some(_)) => self.stop(
                Kind::Negation,
                path,
                format_args!("negation anchor matched in resource: {path} is not allowed"),
            ),
        }
    }

    #[inline(never)]
    fn existence(&mut self, pattern: &'w Node, value: Json<'_>, path: &Path<'_>) -> Step {
        let Json::Array(items) = value else {
            let end = "Existence ^ () anchor can be used only on list/array type resource";
            return self.stop(Kind::Fail, path, format_args!("invalid resource type {}: {end}", go_type(value)));
        };
        let Node::List(patterns) = pattern else {
            return self.stop(Kind::Fail, path, format_args!("an existence anchor needs a list at path {path}"));
        };
        for (position, pattern) in patterns.iter().enumerate() {
            let passes = |(index, &item)| self.node(pattern, item, &Path::Index(path, index, position)).is_ok();
            if !matches!(pattern, Node::Map(..)) || !items.iter().enumerate().any(passes) {
                return self.stop(Kind::Fail, path, format_args!("existence anchor validation failed at path {path}"));
            }
        }
        Ok(())
    }

    fn list(&mut self, patterns: &'w [Node], items: &[Json<'_>], path: &Path<'_>) -> Step {
        match patterns.first() {
            None => self.stop(Kind::Fail, path, format_args!("pattern Array empty")),
            Some(first @ Node::Scalar(_)) => self.node(first, Json::Array(items), path),
            Some(first @ Node::Map(..)) => self.items(std::iter::repeat((0, first)), items, path),
            Some(Node::List(_)) if items.len() >= patterns.len() => {
                self.items(patterns.iter().enumerate(), items, path)
            }
            Some(Node::List(_)) => {
                let (start, found, wanted) =
                    ("validate Array failed, array length mismatch", items.len(), patterns.len());
                let cause = format_args!("{start}, resource Array len is {found} and pattern Array len is {wanted}");
                self.stop(Kind::Error, path, cause)
            }
        }
    }

    /// Skipped items do not count, unless all are.
    fn items(
        &mut self,
        patterns: impl Iterator<Item = (usize, &'w Node)>,
        items: &[Json<'_>],
        path: &Path<'_>,
    ) -> Step {
        let (mut skips, mut passed) = (Skips::default(), false);
        for (index, ((position, pattern), &item)) in patterns.zip(items).enumerate() {
            match self.node(pattern, item, &Path::Index(path, index, position)) {
                Ok(()) => passed = true,
                Err(stop) if stop.is_skip() => skips.add(stop),
                Err(stop) => return Err(stop),
            }
        }
        if passed { Ok(()) } else { skips.finish(Kind::Skip) }
    }
}

impl Stop {
    fn cause(&self) -> &str {
        self.detail.as_ref().map_or("", |detail| &detail.cause)
    }

    fn is_skip(&self) -> bool {
        matches!(self.kind, Kind::Skip | Kind::GlobalSkip)
    }
}

/// Several skips as one.
#[derive(Default)]
struct Skips(Option<Stop>);

impl Skips {
    fn add(&mut self, stop: Stop) {
        match &mut self.0 {
            None => self.0 = Some(stop),
            Some(Stop { detail: Some(first), .. }) if !stop.cause().is_empty() => {
                first.cause.extend(["; ", stop.cause()])
            }
            Some(_) => {}
        }
    }

    fn finish(self, kind: Kind) -> Step {
        self.0.map_or(Ok(()), |stop| Err(Stop { kind, ..stop }))
    }
}

impl Path<'_> {
    #[cold]
    fn blame(&self) -> Blame {
        let (parent, written, found) = match self {
            Path::Root => return Blame::default(),
            Path::Key(parent, key, member) => (parent, member.written(), (*key).to_owned()),
            Path::Index(parent, index, position) => (parent, format!("[{position}]"), format!("[{index}]")),
        };
        let Blame { mut pattern, value } = parent.blame();
        pattern.push(written);
        Blame { pattern, value: join(&value, &found) }
    }
}

impl Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Path::Root => out.write_str("/"),
            Path::Key(parent, key, _) => write!(out, "{parent}{key}/"),
            Path::Index(parent, index, _) => write!(out, "{parent}{index}/"),
        }
    }
}
