//! Objects: slices of members, sorted by key, each key once.

use std::cmp::Ordering;
use std::fmt;

use crate::deferred::Unread;
use crate::{Arena, Json};

pub(crate) type Member<'a> = (&'a str, Json<'a>);

/// Up to this size a scan wins over a binary search, because most keys already differ in length.
const SCAN_LIMIT: usize = 24;

/// Byte order. Keys are short, so a call to the C library would take longer than the comparison.
#[inline]
fn key_order(a: &str, b: &str) -> Ordering {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let (Some((first, a_rest)), Some((second, b_rest))) = (a.split_first_chunk(), b.split_first_chunk()) {
        if first != second {
            return u64::from_be_bytes(*first).cmp(&u64::from_be_bytes(*second));
        }
        (a, b) = (a_rest, b_rest);
    }
    a.iter().cmp(b)
}

#[inline]
fn same_key(a: &str, b: &str) -> bool {
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    let (a, b) = (a.as_bytes(), b.as_bytes());
    a.len() == b.len()
        && match a.len() {
            ..4 => a.iter().eq(b),
            4..8 => same_ends::<4>(a, b),
            8..=16 => same_ends::<8>(a, b),
            _ => a == b,
        }
}

/// An insertion sort, which is the quickest for a few. It gives up at a repeated key, and keeps the order of repeats.
fn sort_distinct(members: &mut [Member<'_>]) -> bool {
    for end in 2..=members.len() {
        let mut unsettled = members.split_at_mut(end).0;
        while let [.., before, last] = unsettled {
            match key_order(before.0, last.0) {
                Ordering::Less => break,
                Ordering::Equal => return false,
                Ordering::Greater => std::mem::swap(before, last),
            }
            unsettled = unsettled.split_at_mut(unsettled.len() - 1).0;
        }
    }
    true
}

/// The members of a JSON object, in byte order of their keys.
#[derive(Clone, Copy)]
pub struct Object<'a>(Content<'a>);

#[derive(Clone, Copy)]
enum Content<'a> {
    Sorted(&'a [Member<'a>]),
    Unread(&'a Unread<'a>),
}

impl<'a> Object<'a> {
    pub const EMPTY: Object<'static> = Object(Content::Sorted(&[]));

    /// Sorts the members; of repeated keys the last stays.
    pub fn new(arena: &'a Arena, members: impl IntoIterator<Item = (&'a str, Json<'a>)>) -> Self {
        Self::sorting(bumpalo::collections::Vec::from_iter_in(members, arena).into_bump_slice_mut())
    }

    #[inline]
    pub(crate) fn sorting(members: &'a mut [Member<'a>]) -> Self {
        if members.len() < 2 { Self::from_sorted(members) } else { Self::sorting_several(members) }
    }

    fn sorting_several(members: &'a mut [Member<'a>]) -> Self {
        if members.len() <= SCAN_LIMIT && sort_distinct(members) {
            return Self::from_sorted(members);
        }
        members.sort_by(|a, b| key_order(a.0, b.0));

        let mut kept = 0;
        for index in 0..members.len() {
            if members.get(index).map(|m| m.0) != members.get(index + 1).map(|m| m.0) {
                members.swap(kept, index);
                kept += 1;
            }
        }
        Self::from_sorted(members.split_at(kept).0)
    }

    /// The object that [`Object::members`] gave these for. In any other order, keys would not be found.
    #[inline]
    pub fn from_sorted(members: &'a [Member<'a>]) -> Self {
        Object(Content::Sorted(members))
    }

    pub(crate) fn unread(text: &'a Unread<'a>) -> Self {
        Object(Content::Unread(text))
    }

    #[inline]
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        let members = self.members();
        let member = if members.len() <= SCAN_LIMIT {
            members.iter().find(|member| same_key(member.0, key))
        } else {
            members.get(members.binary_search_by(|member| key_order(member.0, key)).ok()?)
        };
        member.map(|member| member.1)
    }

    #[inline]
    pub fn members(self) -> &'a [(&'a str, Json<'a>)] {
        match self.0 {
            Content::Sorted(members) => members,
            Content::Unread(text) => text.members(),
        }
    }

    #[inline]
    pub fn iter(self) -> std::iter::Copied<std::slice::Iter<'a, (&'a str, Json<'a>)>> {
        self.members().iter().copied()
    }

    #[inline]
    pub fn len(self) -> usize {
        self.members().len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.members().is_empty()
    }

    /// This object with one member set. The values of the others are shared.
    #[must_use]
    pub fn with(self, arena: &'a Arena, key: &'a str, value: Json<'a>) -> Self {
        let (before, after) = self.members().split_at(self.members().partition_point(|member| member.0 < key));
        let after = after.iter().copied().skip_while(|member| member.0 == key);
        Self::new(arena, before.iter().copied().chain([(key, value)]).chain(after))
    }

    /// This object without one member.
    #[must_use]
    pub fn without(self, arena: &'a Arena, key: &str) -> Self {
        if self.get(key).is_none() { self } else { Self::new(arena, self.iter().filter(|member| member.0 != key)) }
    }
}

impl Default for Object<'_> {
    fn default() -> Self {
        Object::EMPTY
    }
}

impl PartialEq for Object<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.members() == other.members()
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}
