//! String functions. Positions count code points.

use ephor_formats::pointer;

use super::{Function, function};
use crate::eval::{Fallible, Fault, Machine, Outcome, fail};
use crate::value::Value::{self, *};

pub(super) const FUNCTIONS: &[Function] = &[
    function!("string:contains(string) bool", |_, [Str(text), Str(part)]| Ok(Bool(text.contains(part)))),
    function!("string:startsWith(string) bool", |_, [Str(text), Str(part)]| Ok(Bool(text.starts_with(part)))),
    function!("string:endsWith(string) bool", |_, [Str(text), Str(part)]| Ok(Bool(text.ends_with(part)))),
    function!("string:charAt(int) string", |m, [Str(text), Int(index)]| {
        let (_, rest) = split_at(m, text, index)?;
        Ok(Str(rest.get(..rest.ceil_char_boundary(1)).unwrap_or_default()))
    }),
    function!("string:substring(int) string", |m, [Str(text), Int(start)]| Ok(Str(split_at(m, text, start)?.1))),
    function!("string:substring(int, int) string", |m, [Str(text), Int(start), Int(end)]| {
        if start > end {
            return fail!(m, "invalid substring range. start: {start}, end: {end}");
        }
        let skipped = split_at(m, text, start)?.0.len();
        Ok(Str(split_at(m, text, end)?.0.get(skipped..).unwrap_or_default()))
    }),
    function!("string:indexOf(string) int", |_, [Str(text), Str(part)]| Ok(position(text, text.find(part)))),
    function!("string:lastIndexOf(string) int", |_, [Str(text), Str(part)]| Ok(position(text, text.rfind(part)))),
    function!("string:indexOf(string, int) int", |m, [Str(text), Str(part), Int(from)]| {
        search_from(m, text, part, from, |at| Some(at + text.get(at..)?.find(part)?))
    }),
    function!("string:lastIndexOf(string, int) int", |m, [Str(text), Str(part), Int(from)]| {
        search_from(m, text, part, from, |at| text.get(..text.floor_char_boundary(at + part.len()))?.rfind(part))
    }),
    function!("string:lowerAscii() string", |m, [Str(text)]| recase(m, text, str::make_ascii_lowercase)),
    function!("string:upperAscii() string", |m, [Str(text)]| recase(m, text, str::make_ascii_uppercase)),
    function!("string:trim() string", |_, [Str(text)]| Ok(Str(text.trim()))),
    function!("string:replace(string, string) string", |m, [Str(text), Str(old), Str(new)]| {
        replace(m, text, old, new, -1)
    }),
    function!("string:replace(string, string, int) string", |m, [Str(text), Str(old), Str(new), Int(count)]| {
        replace(m, text, old, new, count)
    }),
    function!("string:split(string) list(string)", |m, [Str(text), Str(separator)]| split(m, text, separator, -1)),
    function!("string:split(string, int) list(string)", |m, [Str(text), Str(separator), Int(count)]| {
        split(m, text, separator, count)
    }),
    function!("list(string):join() string", |m, [List(list)]| join(m, list, "")),
    function!("list(string):join(string) string", |m, [List(list), Str(separator)]| join(m, list, separator)),
    function!("strings.quote(string) string", |m, [Str(text)]| quote(m, text)),
];

pub(super) const PATCHES: &[Function] =
    &[function!("jsonpatch.escapeKey(string) string", |m, [Str(key)]| { m.string(pointer::escape(key)) })];

/// A count in which a negative number means no limit.
pub(super) fn at_most(count: i64) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}

fn split_at<'a>(machine: &Machine<'a>, text: &'a str, index: i64) -> Fallible<'a, (&'a str, &'a str)> {
    let mut rest = text.chars();
    if index < 0 || (index > 0 && rest.nth(at_most(index - 1)).is_none()) {
        return fail!(machine, "index out of range: {index}");
    }
    Ok(text.split_at(text.len() - rest.as_str().len()))
}

fn position<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    Int(offset.and_then(|offset| text.get(..offset)).map_or(-1, |before| before.chars().count() as i64))
}

fn search_from<'a>(
    machine: &Machine<'a>,
    text: &'a str,
    part: &str,
    from: i64,
    search: impl FnOnce(usize) -> Option<usize>,
) -> Outcome<'a> {
    let length = text.chars().count() as i64;
    let offset = split_at(machine, text, from.min(length))?.0.len();
    Ok(position(text, if part.is_empty() { Some(offset) } else { (from < length).then(|| search(offset)).flatten() }))
}

fn recase<'a>(machine: &Machine<'a>, text: &str, change: fn(&mut str)) -> Outcome<'a> {
    machine.reserve(text.len())?;
    let copy = machine.arena.alloc_str(text);
    change(copy);
    Ok(Str(copy))
}

fn replace<'a>(machine: &Machine<'a>, text: &str, old: &str, new: &str, count: i64) -> Outcome<'a> {
    let (mut out, mut done) = (machine.writer(), 0);
    for (at, _) in text.match_indices(old).take(at_most(count)) {
        machine.step(1)?;
        out.add(text.get(done..at).unwrap_or_default())?;
        out.add(new)?;
        done = at + old.len();
    }
    out.add(text.get(done..).unwrap_or_default())?;
    Ok(Str(out.finish()))
}

fn split<'a>(machine: &Machine<'a>, text: &'a str, separator: &str, count: i64) -> Outcome<'a> {
    if !separator.is_empty() {
        return machine.list(text.splitn(at_most(count), separator).map(Str));
    }
    let pieces = text.char_indices().zip(1..).take(at_most(count)).filter_map(|((at, character), number)| {
        text.get(at..if number == count { text.len() } else { at + character.len_utf8() })
    });
    machine.list(pieces.map(Str))
}

fn join<'a>(machine: &Machine<'a>, list: crate::value::List<'a>, separator: &str) -> Outcome<'a> {
    machine.step(list.len())?;
    let mut out = machine.writer();
    for (index, item) in list.iter().enumerate() {
        match (index, item) {
            (0, Str(text)) => out.add(text)?,
            (_, Str(text)) => out.add(separator).and_then(|()| out.add(text))?,
            // cel-go tells a list's type by its first item.
            (0, _) => return Err(Fault::MISMATCH),
            _ => return fail!(machine, "join: invalid input: {}", machine.text_of(item).unwrap_or(item.type_name())),
        }
    }
    Ok(Str(out.finish()))
}

fn quote<'a>(machine: &Machine<'a>, text: &str) -> Outcome<'a> {
    let mut out = machine.writer();
    out.add("\"")?;
    for character in text.chars() {
        let escape = "\x07\x08\x0c\n\r\t\x0b\\\"".find(character).and_then(|at| "abfnrtv\\\"".get(at..=at));
        match escape {
            Some(letter) => out.show(format_args!("\\{letter}"))?,
            None => out.show(character)?,
        }
    }
    out.add("\"")?;
    Ok(Str(out.finish()))
}
