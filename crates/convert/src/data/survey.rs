//! All that the translation of one policy learns on its way.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ephor_formats::api::api_version;
use ephor_formats::api::group_and_version;
use ephor_formats::glob;

use super::{Catalog, Field, KnownKind};
use crate::cel::Expr;
use crate::{Result, Style, refuse};

/// Rewriting can double an expression at each level, so a small policy could take for ever.
const MAX_STEPS: usize = 20_000_000;
const MAX_NODES: usize = 20_000;

pub(crate) struct Survey {
    pub(crate) catalog: Rc<Catalog>,
    pub(crate) style: Style,
    /// What requests may be about.
    pub(super) subjects: RefCell<Vec<Subject>>,
    /// What lookups may ask for.
    pub(super) collections: RefCell<Vec<Subject>>,
    pub(crate) username: Field,
    pub(crate) group: Field,
    pub(crate) notes: RefCell<Vec<String>>,
    steps: Cell<usize>,
}

#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) known: KnownKind,
    pub(crate) subresource: String,
    pub(crate) field: Field,
}

impl Survey {
    pub(crate) fn new(catalog: Rc<Catalog>, style: Style) -> Self {
        let (username, group) = (Field::word("username"), Field::word("group"));
        let (subjects, collections, notes, steps) = Default::default();
        Survey { catalog, style, subjects, collections, username, group, notes, steps }
    }

    /// Tells the user of something that the self-check cannot vouch for.
    pub(crate) fn note(&self, note: impl Into<String>) {
        let (note, mut notes) = (note.into(), self.notes.borrow_mut());
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub(crate) fn charge<'e>(&self, built: impl IntoIterator<Item = &'e Expr>) -> Result<()> {
        let nodes: usize = built.into_iter().map(|expr| expr.count(&|_| true)).sum();
        self.steps.update(|steps| steps + nodes);
        match nodes > MAX_NODES || self.steps.get() > MAX_STEPS {
            true => refuse(format!("the CEL would exceed the limit of {MAX_NODES} terms")),
            false => Ok(()),
        }
    }

    /// The objects of a kind, whose group and version may be `*`.
    pub(crate) fn subject(&self, [group, version, kind, subresource]: [&str; 4]) -> Subject {
        let fits = |known: &&KnownKind| {
            let (own_group, own_version) = group_and_version(&known.api_version);
            known.kind == kind && glob::matches(group, own_group) && glob::matches(version, own_version)
        };
        let rank = |known: &&KnownKind| (known.table.is_none(), known.api_version.len());
        let mut known = self.catalog.kinds.iter().filter(fits).min_by_key(rank).cloned().unwrap_or_else(|| {
            let version = if version == "*" { "v1" } else { version };
            let api_version = api_version(if group == "*" { "example.com" } else { group }, version);
            let plural = (self.catalog.guess_plural)(kind);
            KnownKind { api_version, kind: kind.into(), plural, namespaced: true, ..KnownKind::default() }
        });
        if kind == "*" {
            (known.kind, known.plural) = ("Widget".into(), "widgets".into());
        } else if known.table.is_none() {
            self.note(format!(
                "there is no CRD for {kind}, so its plural ({}) and the types of its fields are guessed; give --crd-paths",
                known.plural
            ));
        }
        self.remember(&self.subjects, known, subresource)
    }

    /// The objects that a lookup reads.
    pub(crate) fn collection(&self, api_version: &str, plural: &str, namespaced: bool) -> Subject {
        let fits = |known: &&KnownKind| known.api_version == api_version && known.plural == plural;
        let known = self.catalog.kinds.iter().find(fits).cloned().unwrap_or_else(|| {
            let (api_version, kind, plural) = (api_version.into(), plural.to_uppercase(), plural.into());
            KnownKind { api_version, kind, plural, namespaced, ..KnownKind::default() }
        });
        self.remember(&self.collections, known, "")
    }

    fn remember(&self, all: &RefCell<Vec<Subject>>, known: KnownKind, subresource: &str) -> Subject {
        let is_same = |subject: &&Subject| {
            (&subject.known.api_version, &subject.known.kind, &*subject.subresource)
                == (&known.api_version, &known.kind, subresource)
        };
        if let Some(subject) = all.borrow().iter().find(is_same) {
            return subject.clone();
        }
        let field = match is_whole(subresource) {
            true if self.style == Style::Exact => {
                Field::doubted(self.catalog.schema(&known), &known.kind.to_lowercase())
            }
            true => Field::root(self.catalog.schema(&known), &known.kind.to_lowercase()),
            false => Field::root(Default::default(), ""),
        };
        let subject = Subject { known, subresource: subresource.into(), field };
        all.borrow_mut().push(subject.clone());
        subject
    }
}

impl Subject {
    pub(crate) fn is_connection(&self) -> bool {
        ["attach", "exec", "portforward", "proxy"].contains(&self.subresource.as_str())
    }
}

/// Whether a request for the subresource carries the whole parent.
fn is_whole(subresource: &str) -> bool {
    ["", "*", "ephemeralcontainers", "resize", "status"].contains(&subresource)
}
