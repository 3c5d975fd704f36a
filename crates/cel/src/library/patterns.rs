//! Regular expressions.

use ephor_formats::re2::Regex;

use super::strings::at_most;
use super::{Function, function};
use crate::eval::{Fallible, Machine, Outcome, fail};
use crate::value::List::Built;
use crate::value::Value::{self, *};

pub(super) const FUNCTIONS: &[Function] = &[
    function!("string:matches(string) bool; matches(string, string) bool", |m, [Str(text), pattern]| {
        Ok(Bool(m.regex(pattern, text)?.is_match(text)))
    }),
    function!("string:find(string) string", |m, [Str(text), pattern]| {
        Ok(Str(m.regex(pattern, text)?.find(text).map_or("", |found| found.as_str())))
    }),
    function!("string:findAll(string) list(string)", |m, [Str(text), pattern]| find_all(m, text, pattern, -1)),
    function!("string:findAll(string, int) list(string)", |m, [Str(text), pattern, Int(count)]| {
        find_all(m, text, pattern, count)
    }),
];

pub(super) const EXTENSION: &[Function] = &[
    function!("regex.replace(string, string, string) string", |m, [Str(text), pattern, Str(template)]| {
        replace(m, text, pattern, template, -1)
    }),
    function!("regex.replace(string, string, string, int) string", |m,
                                                                    [
        Str(text),
        pattern,
        Str(template),
        Int(count),
    ]| {
        replace(m, text, pattern, template, count)
    }),
    function!("regex.extract(string, string) optional(string)", |m, [Str(text), pattern]| {
        let regex = m.regex(pattern, text)?;
        let group = only_group(m, &regex)?;
        let found = regex.captures(text).and_then(|groups| groups.get(group));
        m.optional(found.filter(|found| group == 0 || !found.is_empty()).map(|found| Str(found.as_str())))
    }),
    function!("regex.extractAll(string, string) list(string)", |m, [Str(text), pattern]| {
        let regex = m.regex(pattern, text)?;
        let (group, mut items) = (only_group(m, &regex)?, m.vector(0)?);
        for groups in regex.captures_iter(text) {
            pay_for_match(m, text)?;
            if let Some(found) = groups.get(group).filter(|found| group == 0 || !found.is_empty()) {
                m.push(&mut items, Str(found.as_str()))?;
            }
        }
        Ok(List(Built(items.into_bump_slice())))
    }),
];

/// The search for each match may read on to the end of the text, though it rarely does.
fn pay_for_match<'a>(machine: &Machine<'a>, text: &str) -> Fallible<'a, ()> {
    machine.visit(0, text.len() / 8)
}

fn find_all<'a>(machine: &Machine<'a>, text: &'a str, pattern: Value<'a>, count: i64) -> Outcome<'a> {
    let mut items = machine.vector(0)?;
    for found in machine.regex(pattern, text)?.find_iter(text).take(at_most(count)) {
        pay_for_match(machine, text)?;
        machine.push(&mut items, Str(found.as_str()))?;
    }
    Ok(List(Built(items.into_bump_slice())))
}

/// The group to extract: the only one, or else the whole match.
fn only_group<'a>(machine: &Machine<'a>, regex: &Regex) -> Fallible<'a, usize> {
    match regex.captures_len() - 1 {
        group @ (0 | 1) => Ok(group),
        _ => fail!(machine, "regular expression has more than one capturing group"),
    }
}

fn replace<'a>(machine: &Machine<'a>, text: &str, pattern: Value<'a>, template: &str, count: i64) -> Outcome<'a> {
    let (mut out, mut done) = (machine.writer(), 0);
    for groups in machine.regex(pattern, text)?.captures_iter(text).take(at_most(count)) {
        pay_for_match(machine, text)?;
        out.add(text.get(done..groups.get_match().start()).unwrap_or_default())?;
        done = groups.get_match().end();
        let mut rest = template;
        while let Some((before, escape)) = rest.split_once('\\') {
            machine.step(1)?;
            out.add(before)?;
            let mut after = escape.chars();
            match after.next().map(|character| (character, character.to_digit(10).map(|digit| digit as usize))) {
                Some(('\\', _)) => out.add("\\")?,
                Some((_, Some(group))) if group < groups.len() => {
                    out.add(groups.get(group).map_or("", |g| g.as_str()))?
                }
                Some((_, Some(group))) => {
                    let known = groups.len() - 1;
                    return fail!(
                        machine,
                        "replacement string references group {group} but regex has only {known} group(s)"
                    );
                }
                _ => {
                    return fail!(
                        machine,
                        "invalid replacement string: '{template}' \\ must be followed by a digit or \\"
                    );
                }
            }
            rest = after.as_str();
        }
        out.add(rest)?;
    }
    out.add(text.get(done..).unwrap_or_default())?;
    Ok(Str(out.finish()))
}
