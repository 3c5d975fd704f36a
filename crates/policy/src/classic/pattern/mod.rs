//! Validate patterns: what an object must look like, with anchors that make parts of it conditional.

mod scalar;
mod walk;

use std::fmt::Display;
use std::sync::Arc;

use compact_str::CompactString;
use ephor_formats::glob;
use ephor_json::{Footprint, Json};
use ephor_lookup::trace::{Reading, Seen, join, value_at};

pub(super) use self::scalar::Range;
use self::scalar::Scalar;
use self::walk::Walk;
use super::budget::Budget;
use super::scope::Scope;

#[derive(Debug)]
pub(super) struct Pattern(Node);

#[derive(Debug)]
enum Node {
    Scalar(Scalar),
    /// The members in the order in which they are tested, and how many of them are anchors that go first.
    Map(Vec<Member>, usize),
    /// Neighbours share an equal one, as `containers` and `initContainers` mostly have.
    List(Arc<[Node]>),
}

#[derive(Debug)]
struct Member {
    anchor: Option<Anchor>,
    key: CompactString,
    /// The key is a glob over labels or annotations.
    wild: bool,
    pattern: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Anchor {
    /// `(k)`: unless it matches, the rest of its map is skipped.
    Condition,
    /// `<(k)`: unless it matches, the pattern is skipped.
    Global,
    /// `=(k)`: it must match if it is there.
    Equality,
    /// `^(k)`: some item must match.
    Existence,
    /// `X(k)`: it must not be there.
    Negation,
    /// `+(k)`, which only a patch may have.
    Add,
}

const MARKS: [(&str, Anchor); 6] = [
    ("", Anchor::Condition),
    ("<", Anchor::Global),
    ("=", Anchor::Equality),
    ("^", Anchor::Existence),
    ("X", Anchor::Negation),
    ("+", Anchor::Add),
];

/// Why a value does not pass.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Mismatch {
    Fail { path: String, cause: String },
    Skip(String),
    Error(String),
}

/// Where a map stands in a pattern, as far as wildcards in its keys are concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Elsewhere,
    Metadata,
    Labels,
}

impl Pattern {
    pub(super) fn compile(pattern: Json<'_>) -> Self {
        Pattern(Node::compile(pattern, Place::Elsewhere).0)
    }

    pub(super) fn mark(&self, footprint: &mut Footprint) {
        self.0.mark(footprint);
    }

    /// Whether the value passes; a skip does not. This builds no text.
    pub(super) fn holds(&self, value: Json<'_>, budget: &Budget) -> bool {
        Walk::quiet(budget).run(&self.0, value).is_ok()
    }

    pub(super) fn judge(&self, value: Json<'_>, budget: &Budget) -> Result<(), Mismatch> {
        if self.holds(value, budget) { Ok(()) } else { Walk::explaining(budget).run(&self.0, value) }
    }

    /// Tells a trace which part of the pattern, written at `field`, the value does not pass.
    #[inline]
    pub(super) fn trace(&self, field: impl Display, value: Json<'_>, scope: Scope<'_, '_>) {
        let trace = scope.trace();
        if !trace.is_on() {
            return;
        }
        let Some(blame) = Walk::blame(&self.0, value, &Budget::new(scope.run.scene.answers)) else { return };
        let written = blame.pattern.iter().skip(scope.wrapping()).fold(field.to_string(), |all, key| join(&all, key));
        trace.tested(written, false, || match trace.field_of(value) {
            Some(subject) => trace.read_field(&join(&subject, &blame.value)),
            None => trace.read(|| Reading {
                expression: join("element", &blame.value),
                value: value_at(value, &blame.value).map_or(Seen::Missing, Seen::from),
                field: None,
            }),
        });
    }
}

impl Member {
    /// The key with its anchor.
    fn written(&self) -> String {
        let mark = MARKS.iter().find(|(_, anchor)| Some(*anchor) == self.anchor);
        mark.map_or_else(|| self.key.to_string(), |(mark, _)| format!("{mark}({})", self.key))
    }
}

impl Anchor {
    /// The anchor that a key is, and the key inside it.
    pub(super) fn parse(written: &str) -> Option<(Anchor, &str)> {
        let (mark, key) = written.trim().strip_suffix(')')?.split_once('(').filter(|(_, key)| !key.is_empty())?;
        MARKS.iter().find(|(known, _)| *known == mark).map(|(_, anchor)| (*anchor, key))
    }
}

impl Node {
    fn mark(&self, footprint: &mut Footprint) {
        footprint.add(self);
        match self {
            Node::Scalar(scalar) => scalar.mark(footprint),
            Node::Map(members, _) => {
                footprint.add(members.as_slice());
                members.iter().for_each(|member| member.pattern.mark(footprint));
            }
            Node::List(items) => items.iter().for_each(|item| item.mark(footprint)),
        }
    }

    /// The node, and whether there is an anchor anywhere in it.
    fn compile(pattern: Json<'_>, place: Place) -> (Node, bool) {
        let mut anchored = false;
        let mut child = |pattern, place| {
            let (node, has_anchors) = Node::compile(pattern, place);
            anchored |= has_anchors;
            (node, has_anchors)
        };
        let object = match pattern {
            Json::Object(object) => object,
            Json::Array(items) => {
                let items = items.iter().map(|&item| child(item, Place::Elsewhere).0).collect();
                return (Node::List(items), anchored);
            }
            _ => return (Node::Scalar(Scalar::compile(pattern)), false),
        };
        let (mut anchors, mut nested, mut plain) = (Vec::new(), Vec::new(), Vec::new());
        let mut last_list: Option<(Json<'_>, Arc<[Node]>, bool)> = None;
        for (written, value) in object.iter() {
            let parsed = Anchor::parse(written).filter(|(anchor, _)| *anchor != Anchor::Add);
            let (anchor, key) = parsed.map_or((None, written), |(anchor, key)| (Some(anchor), key));
            let inner = match (place, key) {
                (_, "metadata") => Place::Metadata,
                (Place::Metadata, "labels" | "annotations") => Place::Labels,
                _ => Place::Elsewhere,
            };
            let (pattern, has_anchors) = match &last_list {
                Some((same, items, has_anchors)) if *same == value => (Node::List(Arc::clone(items)), *has_anchors),
                _ => child(value, inner),
            };
            if let Node::List(items) = &pattern {
                last_list = Some((value, Arc::clone(items), has_anchors));
            }
            let group = match anchor {
                Some(Anchor::Global) => &mut nested,
                Some(_) => &mut anchors,
                None if has_anchors => &mut nested,
                None => &mut plain,
            };
            let wild = place == Place::Labels && glob::has_wildcards(key);
            group.push(Member { anchor, key: key.into(), wild, pattern });
        }
        let (count, anchored) = (anchors.len(), anchored || !anchors.is_empty() || !nested.is_empty());
        (Node::Map(anchors.into_iter().chain(nested.into_iter().rev()).chain(plain).collect(), count), anchored)
    }
}
