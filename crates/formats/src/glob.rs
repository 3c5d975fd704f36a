//! Wildcards: `*` is any run of characters and `?` is exactly one. There are no escapes or classes.

use compact_str::CompactString;

/// A pattern that is matched many times.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glob {
    pattern: CompactString,
    shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Shape {
    Literal,
    Anything,
    Prefix,
    General,
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        let shape = match pattern.strip_suffix('*') {
            Some("") => Shape::Anything,
            Some(prefix) if !has_wildcards(prefix) => Shape::Prefix,
            _ if has_wildcards(pattern) => Shape::General,
            _ => Shape::Literal,
        };
        Glob { pattern: pattern.into(), shape }
    }

    #[inline]
    pub fn matches(&self, text: &str) -> bool {
        match self.shape {
            Shape::Literal => is_same(&self.pattern, text),
            Shape::Anything => true,
            Shape::Prefix => text.starts_with(self.pattern.trim_end_matches('*')),
            Shape::General => matches(&self.pattern, text),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    /// Whether the pattern matches nothing but its own text.
    pub fn is_literal(&self) -> bool {
        self.shape == Shape::Literal
    }
}

/// Equality for text that is often empty, as API groups and subresources are. An empty string may point at no memory,
/// on which the C library's vector comparison takes a hundred times as long.
#[inline]
pub fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

pub fn has_wildcards(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'*' | b'?'))
}

/// Matches the whole text without allocating. The time is linear unless a `?` stands between two `*`; see [`cost`].
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else {
        return strip_start(pattern, text) == Some("");
    };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = strip_start(head, text).and_then(|text| strip_end(tail, text));
    // The leftmost place for each part leaves the most room for the others, so nothing is ever retried.
    inner.and_then(|inner| middle.split('*').try_fold(inner, |text, part| skip_past(part, text))).is_some()
}

/// A bound on the characters that [`matches`] compares, for callers whose pattern is as untrusted as their text.
pub fn cost(pattern: &str, text: &str) -> usize {
    let searched = pattern.split('*').skip(1).filter(|part| part.contains('?')).map(str::len).max();
    text.len().saturating_mul(searched.unwrap_or(1)).saturating_add(pattern.len())
}

fn strip_start<'t>(part: &str, text: &'t str) -> Option<&'t str> {
    let mut rest = text.chars();
    part.chars().all(|want| rest.next().is_some_and(|found| want == found || want == '?')).then_some(rest.as_str())
}

fn strip_end<'t>(part: &str, text: &'t str) -> Option<&'t str> {
    let mut rest = text.chars();
    let found = part.chars().rev().all(|want| rest.next_back().is_some_and(|found| want == found || want == '?'));
    found.then_some(rest.as_str())
}

fn skip_past<'t>(part: &str, text: &'t str) -> Option<&'t str> {
    if part.contains('?') {
        text.char_indices().find_map(|(start, _)| strip_start(part, text.get(start..)?))
    } else {
        text.split_once(part).map(|(_, rest)| rest)
    }
}
