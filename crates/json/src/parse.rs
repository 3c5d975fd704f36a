//! JSON text to values. Reading is the largest part of a review's cost, and this takes a fraction of the time of a serde
//! visitor. The rare tokens, and the wording of errors, are left to `serde_json`.

use std::sync::OnceLock;

use bumpalo::collections::String as ArenaString;
use wide::u8x16;

use crate::deferred::Unread;
use crate::object::Member;
use crate::{Arena, Document, Json, MAX_DEPTH, Object};

/// More digits than this may not fit an `i64`.
const SAFE_DIGITS: usize = 18;

/// What is not inlined takes and returns a copy, so that the position can stay in a register.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    text: &'a str,
    position: usize,
}

/// A container whose end is still to come.
#[derive(Clone, Copy)]
struct Open {
    /// Where its contents begin on the stack. Its own place is the one before.
    start: usize,
    is_object: bool,
}

/// `None` if the text is no JSON, or nests too deeply. One field set is left unread for each of the `slots`.
pub(crate) fn value<'a>(arena: &'a Arena, text: &'a str, mut slots: &'a [OnceLock<Document>]) -> Option<Json<'a>> {
    // Contents wait on a stack, so that each container takes exactly its size in the arena.
    let (mut stack, mut open) = (Vec::<Member<'a>>::with_capacity(64), Vec::<Open>::with_capacity(16));
    let (mut cursor, mut in_object, mut key) = (Cursor { text, position: 0 }, false, "");
    let mut next = cursor.token()?;
    loop {
        if in_object {
            key = if next == b'"' { cursor.string(arena)? } else { return None };
            next = if cursor.token()? == b':' { cursor.token()? } else { return None };
        }
        match next {
            b'"' => stack.push((key, Json::Str(cursor.string(arena)?))),
            b'{' if key == "fieldsV1"
                && let [parsed, others @ ..] = slots
                && let Some(end) = cursor.end_of_field_set(open.len()) =>
            {
                let unread = arena.alloc(Unread { text: text.get(cursor.position - 1..end)?, parsed });
                stack.push((key, Json::Object(Object::unread(unread))));
                (cursor.position, slots) = (end, others);
            }
            b'{' | b'[' if open.len() < MAX_DEPTH => {
                let is_object = next == b'{';
                let empty = if is_object { Json::Object(Object::EMPTY) } else { Json::Array(arena.alloc([])) };
                stack.push((key, empty));
                next = cursor.token()?;
                if next != closing(is_object) {
                    open.push(Open { start: stack.len(), is_object });
                    in_object = is_object;
                    continue;
                }
            }
            _ => {
                let (word, position) = cursor.word()?;
                cursor.position = position;
                stack.push((key, word));
            }
        }
        loop {
            let Some(&Open { start, is_object }) = open.last() else {
                return stack.pop().filter(|_| cursor.token().is_none()).map(|root| root.1);
            };
            match cursor.token()? {
                b',' => {
                    (next, in_object) = (cursor.token()?, is_object);
                    break;
                }
                end if end == closing(is_object) => {
                    let (own, contents) = stack.get_mut(start - 1..)?.split_first_mut()?;
                    own.1 = match is_object {
                        true => Json::Object(Object::sorting(arena.alloc_slice_copy(contents))),
                        false => Json::Array(arena.alloc_slice_fill_iter(contents.iter().map(|item| item.1))),
                    };
                    stack.truncate(start);
                    open.pop();
                }
                _ => return None,
            }
        }
    }
}

fn closing(is_object: bool) -> u8 {
    if is_object { b'}' } else { b']' }
}

impl<'a> Cursor<'a> {
    /// Takes the next byte that is no white space.
    #[inline(always)]
    fn token(&mut self) -> Option<u8> {
        loop {
            let byte = self.byte()?;
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\t' | b'\r') {
                return Some(byte);
            }
        }
    }

    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        let byte = *self.text.as_bytes().get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    /// After the opening quote.
    #[inline(always)]
    fn string(&mut self, arena: &'a Arena) -> Option<&'a str> {
        let start = *self;
        if self.next_special()? == b'"' {
            return self.text.get(start.position..self.position - 1);
        }
        let (string, position) = start.escaped(arena)?;
        self.position = position;
        Some(string)
    }

    /// Takes all up to and with the next quote, backslash or control character.
    #[inline(always)]
    fn next_special(&mut self) -> Option<u8> {
        while let Some(chunk) = self.text.as_bytes().get(self.position..)?.first_chunk() {
            let bytes = u8x16::from_array(*chunk);
            let is = |wanted| bytes.simd_eq(u8x16::splat(wanted));
            let found = (is(b'"') | is(b'\\') | bytes.min(u8x16::splat(b' ' - 1)).simd_eq(bytes)).to_bitmask();
            if found != 0 {
                self.position += found.trailing_zeros() as usize;
                return self.byte();
            }
            self.position += chunk.len();
        }
        std::iter::from_fn(|| self.byte()).find(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
    }

    /// A string with escapes, and where it ends.
    #[inline(never)]
    fn escaped(mut self, arena: &'a Arena) -> Option<(&'a str, usize)> {
        let mut end = self;
        if !end.skip_string()? {
            let text: String = serde_json::from_str(self.text.get(self.position - 1..end.position)?).ok()?;
            return Some((arena.alloc_str(&text), end.position));
        }
        let (mut string, mut start) =
            (ArenaString::with_capacity_in(end.position - self.position, arena), self.position);
        loop {
            let special = self.next_special()?;
            string.push_str(self.text.get(start..self.position - 1)?);
            if special == b'"' {
                return Some((string.into_bump_str(), end.position));
            }
            start = self.position;
            self.position += 1;
        }
    }

    /// After the opening brace of an object at this depth. `None` unless it holds nothing but objects, whose keys escape
    /// nothing but quotes.
    #[inline(never)]
    fn end_of_field_set(mut self, outer_depth: usize) -> Option<usize> {
        let (mut depth, mut next) = (outer_depth + 1, self.token()?);
        while depth <= MAX_DEPTH {
            if next == b'}' {
                while next == b'}' {
                    depth -= 1;
                    if depth == outer_depth {
                        return Some(self.position);
                    }
                    next = self.token()?;
                }
                next = if next == b',' { self.token()? } else { return None };
            }
            if next != b'"' || !self.skip_string()? || self.token()? != b':' || self.token()? != b'{' {
                return None;
            }
            (depth, next) = (depth + 1, self.token()?);
        }
        None
    }

    /// After the opening quote. Says whether all its escapes are of quotes, as in the keys of a field set.
    #[inline(always)]
    fn skip_string(&mut self) -> Option<bool> {
        let mut only_quotes = true;
        loop {
            match self.next_special()? {
                b'"' => return Some(only_quotes),
                b'\\' => only_quotes &= self.byte()? == b'"',
                _ => return None,
            }
        }
    }

    /// A number or a constant whose first byte is taken, and where it ends.
    #[inline(never)]
    fn word(self) -> Option<(Json<'a>, usize)> {
        let rest = self.text.as_bytes().get(self.position - 1..)?;
        let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let word = match rest.get(..length)? {
            b"null" => Json::Null,
            b"true" => Json::Bool(true),
            b"false" => Json::Bool(false),
            digits @ ([b'0'] | [b'1'..=b'9', ..]) if length <= SAFE_DIGITS && digits.iter().all(u8::is_ascii_digit) => {
                Json::Int(digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
            }
            other => {
                let number: serde_json::Number = serde_json::from_slice(other).ok()?;
                number.as_i64().map(Json::Int).or_else(|| number.as_f64().map(Json::Float))?
            }
        };
        Some((word, self.position - 1 + length))
    }
}
