//! Objects: slices of members, sorted by key, each key once.

use crate::{Arena, Json};

pub(crate) type Member<'a> = (&'a str, Json<'a>);

/// Up to this size a scan wins over a binary search, because most keys already differ in length.
const SCAN_LIMIT: usize = 24;

/// The members of a JSON object, in byte order of their keys.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Object<'a>(&'a [Member<'a>]);

impl<'a> Object<'a> {
    pub const EMPTY: Object<'static> = Object(&[]);

    /// Sorts the members; of repeated keys the last stays.
    pub fn new(arena: &'a Arena, members: impl IntoIterator<Item = (&'a str, Json<'a>)>) -> Self {
        Self::sorting(bumpalo::collections::Vec::from_iter_in(members, arena).into_bump_slice_mut())
    }

    pub(crate) fn sorting(members: &'a mut [Member<'a>]) -> Self {
        if members.is_sorted_by(|a, b| a.0 < b.0) {
            return Object(members);
        }
        members.sort_by(|a, b| a.0.cmp(b.0));
        let mut kept = 0;
        for index in 0..members.len() {
            if members.get(index).map(|m| m.0) != members.get(index + 1).map(|m| m.0) {
                members.swap(kept, index);
                kept += 1;
            }
        }
        Object(members.split_at(kept).0)
    }

    pub(crate) fn from_sorted(members: &'a [Member<'a>]) -> Self {
        Object(members)
    }

    #[inline]
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        let member = if self.0.len() <= SCAN_LIMIT {
            self.0.iter().find(|member| member.0 == key)
        } else {
            self.0.get(self.0.binary_search_by(|member| member.0.cmp(key)).ok()?)
        };
        member.map(|member| member.1)
    }

    #[inline]
    pub fn members(self) -> &'a [(&'a str, Json<'a>)] {
        self.0
    }

    #[inline]
    pub fn iter(self) -> std::iter::Copied<std::slice::Iter<'a, (&'a str, Json<'a>)>> {
        self.0.iter().copied()
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// This object with one member set. The values of the others are shared.
    #[must_use]
    pub fn with(self, arena: &'a Arena, key: &'a str, value: Json<'a>) -> Self {
        let (before, after) = self.0.split_at(self.0.partition_point(|member| member.0 < key));
        let after = after.iter().copied().skip_while(|member| member.0 == key);
        Self::new(arena, before.iter().copied().chain([(key, value)]).chain(after))
    }

    /// This object without one member.
    #[must_use]
    pub fn without(self, arena: &'a Arena, key: &str) -> Self {
        if self.get(key).is_none() { self } else { Self::new(arena, self.iter().filter(|member| member.0 != key)) }
    }
}
