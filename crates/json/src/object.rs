//! Objects: slices of members, sorted by key, each key once.

use std::cmp::Ordering;

use crate::{Arena, Json};

pub(crate) type Member<'a> = (&'a str, Json<'a>);

/// Up to this size a scan wins over a binary search, because most keys already differ in length.
const SCAN_LIMIT: usize = 24;

/// Byte order. Most keys differ in their first byte, which spares the call that compares the rest.
#[inline]
fn key_order(a: &str, b: &str) -> Ordering {
    a.as_bytes().first().cmp(&b.as_bytes().first()).then_with(|| a.cmp(b))
}

#[inline]
fn same_key(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.as_bytes().first() == b.as_bytes().first() && a == b
}

/// The members of a JSON object, in byte order of their keys.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Object<'a>(&'a [Member<'a>]);

impl<'a> Object<'a> {
    pub const EMPTY: Object<'static> = Object(&[]);

    /// Sorts the members; of repeated keys the last stays.
    pub fn new(arena: &'a Arena, members: impl IntoIterator<Item = (&'a str, Json<'a>)>) -> Self {
        Self::sorting(bumpalo::collections::Vec::from_iter_in(members, arena).into_bump_slice_mut())
    }

    #[inline]
    pub(crate) fn sorting(members: &'a mut [Member<'a>]) -> Self {
        if members.len() < 2 { Object(members) } else { Self::sorting_several(members) }
    }

    fn sorting_several(members: &'a mut [Member<'a>]) -> Self {
        if members.is_sorted_by(|a, b| key_order(a.0, b.0).is_lt()) {
            return Object(members);
        }
        members.sort_by(|a, b| key_order(a.0, b.0));
        if members.array_windows().all(|[a, b]| !same_key(a.0, b.0)) {
            return Object(members);
        }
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
            self.0.iter().find(|member| same_key(member.0, key))
        } else {
            self.0.get(self.0.binary_search_by(|member| key_order(member.0, key)).ok()?)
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
