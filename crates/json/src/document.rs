//! A value together with the memory that it borrows.

use std::convert::Infallible;
use std::fmt;

use self_cell::{MutBorrow, self_cell};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Arena, Footprint, Json};

self_cell!(
    struct Cell {
        owner: MutBorrow<Arena>,
        #[covariant]
        dependent: Json,
    }
);

/// An owned JSON value that threads can share: a policy's pattern, a cached object, the answer to a lookup.
pub struct Document(Cell);

impl Document {
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        Self::parse_and(text, |_, value| value)
    }

    /// Holds what `change` makes of the parsed text.
    pub fn parse_and(
        text: &str,
        change: impl for<'a> FnOnce(&'a Arena, Json<'a>) -> Json<'a>,
    ) -> Result<Self, serde_json::Error> {
        // The tree of a Kubernetes object takes about twice the room of its text.
        let arena = MutBorrow::new(Arena::with_capacity(text.len().min(1 << 20) * 3));
        Cell::try_new(arena, |arena| {
            let arena = &*arena.borrow_mut();
            Ok(change(arena, Json::parse(arena, arena.alloc_str(text))?))
        })
        .map(Document)
    }

    /// A copy of anything that serializes to JSON.
    pub fn encode(value: &impl Serialize) -> Result<Self, serde_json::Error> {
        Self::parse(&serde_json::to_string(value)?)
    }

    /// Makes the value in the document's own arena.
    pub fn build(make: impl for<'a> FnOnce(&'a Arena) -> Json<'a>) -> Self {
        let Ok(document) = Self::try_build::<Infallible>(|arena| Ok(make(arena)));
        document
    }

    pub fn try_build<E>(make: impl for<'a> FnOnce(&'a Arena) -> Result<Json<'a>, E>) -> Result<Self, E> {
        Cell::try_new(MutBorrow::new(Arena::new()), |arena| make(arena.borrow_mut())).map(Document)
    }

    #[inline]
    pub fn root(&self) -> Json<'_> {
        *self.0.borrow_dependent()
    }

    /// Adds the value and all that it points to.
    pub fn mark(&self, footprint: &mut Footprint) {
        footprint.add(self.0.borrow_dependent());
        footprint.add_json(self.root());
    }
}

impl From<Json<'_>> for Document {
    fn from(value: Json<'_>) -> Self {
        Self::build(|arena| value.copy_into(arena))
    }
}

impl Default for Document {
    fn default() -> Self {
        Json::Null.into()
    }
}

impl Clone for Document {
    fn clone(&self) -> Self {
        self.root().into()
    }
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.root() == other.root()
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.root(), formatter)
    }
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.root().serialize(out)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::try_build(|arena| Json::read(arena, source))
    }
}
