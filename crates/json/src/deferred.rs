//! Objects that are parsed only if somebody looks inside.
//!
//! The `fieldsV1` of `managedFields` are half of a typical review, and hardly any policy reads them.

use std::sync::OnceLock;

use crate::Document;
use crate::object::Member;

/// An object has one set for each manager, and a review holds two objects. Further sets are parsed at once.
const MOST_SETS: usize = 16;

/// Keeps what is parsed late for [`crate::Json::parse_deferring`], since threads cannot share an arena.
#[derive(Default)]
pub struct Deferred(pub(crate) [OnceLock<Document>; MOST_SETS]);

/// The text is known to be a valid object.
pub(crate) struct Unread<'a> {
    pub(crate) text: &'a str,
    pub(crate) parsed: &'a OnceLock<Document>,
}

impl<'a> Unread<'a> {
    #[cold]
    pub(crate) fn members(&self) -> &'a [Member<'a>] {
        let document = self.parsed.get_or_init(|| Document::parse(self.text).unwrap_or_default());
        document.root().as_object().unwrap_or_default().members()
    }
}
