//! Reads the block style that most manifests are in line by line, many times as fast as the full reader.
//!
//! A value that is more than a word or a simple quote goes to the full reader on its own. It gives up on anything else,
//! such as an alias, a repeated key or an error, and the full reader then starts over.

use ephor_formats::yaml;
use ephor_json::{Arena, Document, Json, Object};
use serde_saphyr::DuplicateKeyPolicy;

/// Twice this is below the full reader's limit, so that the limit is enforced in one place.
const DEPTH: usize = 30;
/// Likewise for YAML's own limit.
const LONGEST_KEY: usize = 1000;

/// The words that are no strings, whatever their case, sign or leading dot.
const WORDS: [&str; 13] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "~", "nan", "inf", "infinity"];

struct Reader<'a> {
    arena: &'a Arena,
    line: Option<Line<'a>>,
    /// The text after that line.
    rest: &'a str,
}

/// One that is neither blank nor a comment.
#[derive(Clone, Copy)]
struct Line<'a> {
    indent: usize,
    content: &'a str,
    /// The content and all after it.
    onward: &'a str,
}

/// The only document of this text, which may be null.
pub(super) fn document(text: &str) -> Option<Document> {
    Document::try_build(|arena| Reader { arena, line: None, rest: arena.alloc_str(text) }.stream().ok_or(())).ok()
}

impl<'a> Reader<'a> {
    fn stream(mut self) -> Option<Json<'a>> {
        self.advance()?;
        if self.line.is_some_and(|line| (line.indent, line.content) == (0, "---")) {
            self.advance()?;
        }
        let root = if self.line.is_some() { self.block(0)? } else { Json::Null };
        self.line.is_none().then_some(root)
    }

    fn advance(&mut self) -> Option<()> {
        self.line = None;
        while self.line.is_none() && !self.rest.is_empty() {
            let indent = self.rest.bytes().take_while(|byte| *byte == b' ').count();
            let onward = self.rest.get(indent..)?;
            let length = onward.bytes().take_while(|byte| (b' '..=b'~').contains(byte)).count();
            let (mut content, mut after) = onward.split_at_checked(length)?;
            while let Some(next) = after.chars().next().filter(|next| !matches!(next, '\r' | '\n')) {
                // YAML has rules of its own for tabs, and for much of what is no letter.
                (next.is_alphanumeric() || (' '..='~').contains(&next)).then_some(())?;
                (content, after) = onward.split_at_checked(content.len() + next.len_utf8())?;
            }
            self.rest = after.strip_prefix('\n').or(after.strip_prefix("\r\n")).or(after.is_empty().then_some(""))?;
            let content = content.trim_ascii_end();
            self.line = (!content.is_empty() && !content.starts_with('#')).then_some(Line { indent, content, onward });
        }
        Some(())
    }

    /// The list or the map that starts on this line.
    fn block(&mut self, depth: usize) -> Option<Json<'a>> {
        let first = self.line.filter(|_| depth < DEPTH)?;
        if first.item().is_some() { self.list(first.indent, depth + 1) } else { self.map(first.indent, depth + 1) }
    }

    fn list(&mut self, indent: usize, depth: usize) -> Option<Json<'a>> {
        let mut items = Vec::new();
        while let Some(line) = self.line.filter(|line| line.indent == indent)
            && let Some(item) = line.item()
        {
            items.push(if item.item().is_some() || item.member().is_some() {
                self.line = Some(item);
                self.block(depth)?
            } else {
                self.value(line, item.content, depth)?
            });
        }
        Some(Json::Array(self.arena.alloc_slice_copy(&items)))
    }

    fn map(&mut self, indent: usize, depth: usize) -> Option<Json<'a>> {
        let mut members = Vec::new();
        while let Some(line) = self.line.filter(|line| line.indent == indent) {
            let (key, value) = line.member()?;
            members.push((self.plain(key)?.as_str()?, self.value(line, value, depth)?));
        }
        let object = Object::new(self.arena, members.iter().copied());
        (object.len() == members.len()).then_some(Json::Object(object))
    }

    /// The value of the item or the member on `line`, which ends in `text`.
    fn value(&mut self, line: Line<'a>, text: &'a str, depth: usize) -> Option<Json<'a>> {
        let below = self.rest;
        if text.is_empty() || text.starts_with('#') {
            self.advance()?;
            let is_inside = |next: Line<'_>| {
                next.indent > line.indent
                    || next.indent == line.indent && next.item().is_some() && line.item().is_none()
            };
            return if self.line.is_some_and(is_inside) { self.block(depth) } else { Some(Json::Null) };
        }
        let simple = match text.as_bytes() {
            b"{}" => Some(Json::Object(Object::EMPTY)),
            b"[]" => Some(Json::Array(&[])),
            [b'"', inside @ .., b'"'] | [b'\'', inside @ .., b'\'']
                if !inside.iter().any(|it| b"\"'\\".contains(it)) =>
            {
                text.get(1..=inside.len()).map(Json::Str)
            }
            _ if plain_length(text) == text.len() => self.plain(text),
            _ => None,
        };
        if simple.is_some() {
            self.advance()?;
            if self.line.is_none_or(|next| next.indent <= line.indent) {
                return simple;
            }
        }
        let continues =
            |next: &&str| next.trim_ascii().is_empty() || next.bytes().take(line.indent + 1).all(|it| it == b' ');
        self.rest = below.get(below.split_inclusive('\n').take_while(continues).map(str::len).sum()..)?;
        let entry = line.onward.get(..line.onward.len() - self.rest.len())?;
        self.advance()?;
        self.by_full_reader(&(" ".repeat(line.indent) + entry))
    }

    /// The value in a list of one item, or in a map of one member.
    fn by_full_reader(&self, text: &str) -> Option<Json<'a>> {
        let mut options = yaml::options();
        options.duplicate_keys = DuplicateKeyPolicy::Error;
        let budget = options.budget.as_mut()?;
        (budget.max_depth, budget.max_aliases) = (DEPTH, 0);
        let entry: Document = serde_saphyr::from_str_with_options(text, options).ok()?;
        match (entry.root().as_array(), entry.root().as_object().map(Object::members)) {
            (Some([value]), _) | (_, Some([(_, value)])) => Some(value.copy_into(self.arena)),
            _ => None,
        }
    }

    /// Types the common scalars, and asks the full reader about the others.
    fn plain(&self, text: &'a str) -> Option<Json<'a>> {
        let word = text.trim_start_matches(['+', '-', '.']);
        let may_be_a_number = !text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"+-._xXoO".contains(&byte));
        Some(match text {
            "~" | "null" => Json::Null,
            "true" => Json::Bool(true),
            "false" => Json::Bool(false),
            _ if !may_be_a_number && !WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)) => Json::Str(text),
            _ => match text.parse() {
                Ok(number) if text == "0" || !word.starts_with('0') => Json::Int(number),
                _ => self.by_full_reader(&format!("key: {text}"))?,
            },
        })
    }
}

impl<'a> Line<'a> {
    /// What follows `- `, as if it stood on a line of its own.
    fn item(self) -> Option<Self> {
        let after = self.content.strip_prefix('-').filter(|after| after.is_empty() || after.starts_with(' '))?;
        let content = after.trim_ascii_start();
        let offset = self.content.len() - content.len();
        Some(Line { indent: self.indent + offset, content, onward: self.onward.get(offset..)? })
    }

    /// An unquoted key, and what follows it.
    fn member(self) -> Option<(&'a str, &'a str)> {
        let (key, after) = self.content.split_at_checked(plain_length(self.content))?;
        let is_usual =
            (1..LONGEST_KEY).contains(&key.len()) && !key.starts_with(['-', '.']) && !key.ends_with([' ', '<']);
        Some((key, after.strip_prefix(':').filter(|_| is_usual)?.trim_ascii_start()))
    }
}

/// The length of the unquoted scalar that a text starts with, if any.
fn plain_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let ends = |index: &usize| matches!(bytes.get(*index..), Some([b':'] | [b':', b' ', ..] | [b' ', b'#', ..]));
    match bytes {
        [b'-'] | [b'-', b' ', ..] => 0,
        [first, ..] if !first.is_ascii_alphanumeric() && b"?:,[]{}#&*!|>'\"%@`".contains(first) => 0,
        _ => (0..bytes.len()).find(ends).unwrap_or(bytes.len()),
    }
}

#[cfg(test)]
mod tests;
