//! Reads the YAML that most manifests are straight from the parser's events, in about a third of the time.
//!
//! It gives up on anything else, such as an anchor, a tag, a repeated key or an error. The full reader then starts over.

use ephor_formats::yaml;
use ephor_json::{Arena, Document, Json, Object};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

/// Below the full reader's limit, so that the limit is enforced in one place.
const DEPTH: usize = 32;

/// The words that are no strings, whatever their case, sign or leading dot.
const WORDS: [&str; 13] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "~", "nan", "inf", "infinity"];

struct Reader<'a, Events> {
    arena: &'a Arena,
    events: Events,
}

/// The only document of this text, which may be null.
pub(super) fn document(text: &str) -> Option<Document> {
    let mut options = Options::default();
    options.emit_comments = false;
    let events = Parser::new_from_str_with_options(text, options).map_while(|event| Some(event.ok()?.0));
    Document::try_build(|arena| Reader { arena, events }.stream().ok_or(())).ok()
}

impl<'a, 't, Events: Iterator<Item = Event<'t>>> Reader<'a, Events> {
    fn stream(mut self) -> Option<Json<'a>> {
        let Event::DocumentStart(_, None) = self.events.nth(1)? else { return None };
        let first = self.events.next()?;
        let root = self.value(first, 0)?;
        matches!(self.events.nth(1)?, Event::StreamEnd).then_some(root)
    }

    fn value(&mut self, first: Event<'t>, depth: usize) -> Option<Json<'a>> {
        match first {
            Event::Scalar(text, ScalarStyle::Plain, 0, None) => self.plain(&text),
            Event::Scalar(text, _, 0, None) => Some(Json::Str(self.arena.alloc_str(&text))),
            Event::SequenceStart(_, 0, None) if depth < DEPTH => self.list(depth + 1),
            Event::MappingStart(_, 0, None) if depth < DEPTH => self.map(depth + 1),
            _ => None,
        }
    }

    fn list(&mut self, depth: usize) -> Option<Json<'a>> {
        let mut items = Vec::new();
        loop {
            match self.events.next()? {
                Event::SequenceEnd => return Some(Json::Array(self.arena.alloc_slice_copy(&items))),
                first => items.push(self.value(first, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Option<Json<'a>> {
        let mut members = Vec::new();
        loop {
            let key = match self.events.next()? {
                Event::MappingEnd => break,
                key => self.value(key, depth)?.as_str().filter(|key| *key != "<<")?,
            };
            let first = self.events.next()?;
            members.push((key, self.value(first, depth)?));
        }
        let object = Object::new(self.arena, members.iter().copied());
        (object.len() == members.len()).then_some(Json::Object(object))
    }

    /// Types the common scalars, and asks the full reader about the others.
    fn plain(&self, text: &str) -> Option<Json<'a>> {
        let word = text.trim_start_matches(['+', '-', '.']);
        let may_be_a_number = !text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"+-._xXoO".contains(&byte));
        Some(match text {
            "~" | "null" => Json::Null,
            "true" => Json::Bool(true),
            "false" => Json::Bool(false),
            _ if !may_be_a_number && !WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)) => {
                Json::Str(self.arena.alloc_str(text))
            }
            _ => match text.parse() {
                Ok(number) if text == "0" || !word.starts_with('0') => Json::Int(number),
                _ => yaml::documents(&format!("key: {text}")).ok()?.first()?.root().get("key")?.copy_into(self.arena),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full(text: &str) -> Option<String> {
        Some(yaml::documents(text).ok()?.first().map(Document::root).unwrap_or_default().to_string())
    }

    #[test]
    fn what_it_reads_it_reads_as_the_full_reader_does() {
        let parts = [
            "",
            "0",
            "1",
            "8",
            "_",
            "-",
            "+",
            ".",
            "e",
            "E",
            "x",
            "o",
            "b",
            "f",
            "~",
            ":",
            " ",
            "m",
            "y",
            "No",
            "oN",
            "null",
            "True",
            "inf",
            "NaN",
            "'1'",
            "\"no\"",
            "9223372036854775808",
            "<<",
            "|\n  1\n",
            "é",
        ];
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..1000 {
            let scalar: String = (0..random.usize(1..5)).filter_map(|_| random.choice(parts)).collect();
            for text in [format!("a: {scalar}\nb: 1"), format!("{scalar}: [{scalar}]")] {
                if let Some(document) = document(&text) {
                    assert_eq!(Some(document.root().to_string()), full(&text), "{text}");
                    read += 1;
                }
            }
        }
        assert!(read > 1000, "{read}");
    }

    #[test]
    fn it_leaves_the_rest_alone() {
        for text in ["a: &x 1\nb: *x", "a: !!str 1", "{<<: {a: 1}}", "a: 1\na: 2", "a: [", "a: 1\n...\nb: 2", "on: 1"] {
            assert!(document(text).is_none(), "{text}");
        }
    }
}
