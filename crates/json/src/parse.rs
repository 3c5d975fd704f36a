//! JSON text to values. Reading is the largest part of a review's cost, and this takes about half the time of a serde
//! visitor. The rare tokens, and the wording of errors, are left to `serde_json`.

use crate::object::Member;
use crate::{Arena, Json, MAX_DEPTH, Object};

/// More digits than this may not fit an `i64`.
const SAFE_DIGITS: usize = 18;

/// Collects unfinished containers on two stacks, so that each takes exactly its size in the arena.
struct Parser<'a> {
    arena: &'a Arena,
    text: &'a str,
    position: usize,
    items: Vec<Json<'a>>,
    members: Vec<Member<'a>>,
}

/// `None` if the text is no JSON, or nests too deeply.
pub(crate) fn value<'a>(arena: &'a Arena, text: &'a str) -> Option<Json<'a>> {
    let mut parser =
        Parser { arena, text, position: 0, items: Vec::with_capacity(16), members: Vec::with_capacity(48) };
    let first = parser.token()?;
    let value = parser.value(first, 0)?;
    parser.token().is_none().then_some(value)
}

impl<'a> Parser<'a> {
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

    #[inline(always)]
    fn value(&mut self, first: u8, depth: usize) -> Option<Json<'a>> {
        match first {
            b'"' => self.string().map(Json::Str),
            b'{' if depth < MAX_DEPTH => self.object(depth + 1).map(Json::Object),
            b'[' if depth < MAX_DEPTH => self.array(depth + 1).map(Json::Array),
            _ => self.word(),
        }
    }

    fn object(&mut self, depth: usize) -> Option<Object<'a>> {
        let (start, mut next) = (self.members.len(), self.token()?);
        if next == b'}' {
            return Some(Object::EMPTY);
        }
        loop {
            let key = if next == b'"' { self.string()? } else { return None };
            let first = if self.token()? == b':' { self.token()? } else { return None };
            let value = self.value(first, depth)?;
            self.members.push((key, value));
            match self.token()? {
                b',' => next = self.token()?,
                b'}' => break,
                _ => return None,
            }
        }
        let members = self.arena.alloc_slice_copy(self.members.get(start..)?);
        self.members.truncate(start);
        Some(Object::sorting(members))
    }

    fn array(&mut self, depth: usize) -> Option<&'a [Json<'a>]> {
        let (start, mut next) = (self.items.len(), self.token()?);
        if next == b']' {
            return Some(self.arena.alloc_slice_copy(&[]));
        }
        loop {
            let item = self.value(next, depth)?;
            self.items.push(item);
            match self.token()? {
                b',' => next = self.token()?,
                b']' => break,
                _ => return None,
            }
        }
        let items = self.arena.alloc_slice_copy(self.items.get(start..)?);
        self.items.truncate(start);
        Some(items)
    }

    /// After the opening quote.
    #[inline(always)]
    fn string(&mut self) -> Option<&'a str> {
        let start = self.position;
        match self.next_special()? {
            b'"' => self.text.get(start..self.position - 1),
            _ => self.escaped(start),
        }
    }

    /// Takes all up to and with the next quote, backslash or control character. It tests eight bytes at a time.
    #[inline(always)]
    fn next_special(&mut self) -> Option<u8> {
        const EACH: u64 = u64::MAX / 255;
        while let Some(chunk) = self.text.as_bytes().get(self.position..)?.first_chunk() {
            let bytes = u64::from_le_bytes(*chunk);
            let below = |bytes: u64, bound: u8| bytes.wrapping_sub(EACH * u64::from(bound)) & !bytes;
            let equal = |wanted: u8| below(bytes ^ (EACH * u64::from(wanted)), 1);
            let found = (below(bytes, b' ') | equal(b'"') | equal(b'\\')) & (EACH << 7);
            if found != 0 {
                self.position += found.trailing_zeros() as usize / 8;
                return self.byte();
            }
            self.position += 8;
        }
        std::iter::from_fn(|| self.byte()).find(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
    }

    #[inline(never)]
    fn escaped(&mut self, start: usize) -> Option<&'a str> {
        self.position -= 1;
        // The keys of `managedFields` escape quotes, and nothing else.
        let mut only_quotes = true;
        loop {
            match self.next_special()? {
                b'"' => break,
                b'\\' => only_quotes &= self.byte()? == b'"',
                _ => return None,
            }
        }
        if !only_quotes {
            let text: String = serde_json::from_str(self.text.get(start - 1..self.position)?).ok()?;
            return Some(self.arena.alloc_str(&text));
        }
        let (bytes, mut length) = (self.arena.alloc_slice_copy(self.text.as_bytes().get(start..self.position - 1)?), 0);
        for index in 0..bytes.len() {
            let byte = *bytes.get(index)?;
            *bytes.get_mut(length)? = byte;
            length += usize::from(byte != b'\\');
        }
        str::from_utf8(bytes.get(..length)?).ok()
    }

    /// A number or a constant, after its first byte.
    #[inline(never)]
    fn word(&mut self) -> Option<Json<'a>> {
        let rest = self.text.as_bytes().get(self.position - 1..)?;
        let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        self.position = self.position - 1 + length;
        Some(match rest.get(..length)? {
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
        })
    }
}
