//! Functions on regular expressions and wildcards.

use ephor_formats::glob;
use ephor_formats::re2::{self, Regex};
use ephor_json::Json;

use super::{Call, Function, STRING, STRING_OR_NUMBER, Type, function};
use crate::error::Stop;
use crate::interpreter::Outcome;

const STEPS_PER_RANDOM_BYTE: usize = 32;
const MATCHING: &[&[Type]] = &[STRING, STRING_OR_NUMBER];
const REPLACING: &[&[Type]] = &[STRING, STRING_OR_NUMBER, STRING_OR_NUMBER];

pub(super) const FUNCTIONS: &[Function] = &[
    function(
        "regex_match",
        MATCHING,
        "bool",
        "Tells whether a regular expression matches somewhere in a text",
        |call| with_regex(call, Stop::invalid, |regex, text| Ok(Json::Bool(regex.is_match(text)))),
    ),
    function("regex_replace_all", REPLACING, "string", "Replaces every match, expanding `$1` and `${name}`", |call| {
        replace(call, true)
    }),
    function("regex_replace_all_literal", REPLACING, "string", "Replaces every match with a text as it is", |call| {
        replace(call, false)
    }),
    function(
        "pattern_match",
        MATCHING,
        "bool",
        "Tells whether a pattern with `*` and `?` matches a whole text",
        |call| {
            let (pattern, text) = (call.string(0), call.spelled(call.value(1))?);
            call.env.scan(glob::cost(pattern, text))?;
            Ok(Json::Bool(glob::matches(pattern, text)))
        },
    ),
    function("random", &[STRING], "string", "Makes a random string that matches a regular expression", |call| {
        if call.string(0).is_empty() {
            return Err(Stop::invalid("no pattern provided"));
        }
        call.env.pay_for_pattern(call.string(0))?;
        let text = re2::random_string(call.string(0), call.env.draw()).map_err(Stop::invalid)?;
        call.env.step(text.len() * STEPS_PER_RANDOM_BYTE)?;
        call.text(text)
    }),
];

fn with_regex<'a>(
    call: &Call<'_, 'a>,
    refuse: impl FnOnce(re2::Error) -> Stop<'a>,
    run: impl FnOnce(&Regex, &'a str) -> Outcome<'a>,
) -> Outcome<'a> {
    let (pattern, text) = (call.string(0), call.spelled(call.value(1))?);
    call.env.scan(re2::cost(pattern, text))?;
    match call.interpreter.regexes.iter().find(|known| *known.0 == *pattern) {
        Some((_, regex)) => run(regex, text),
        None => run(&*call.env.regex(pattern)?.map_err(refuse)?, text),
    }
}

fn replace<'a>(call: &Call<'_, 'a>, expand: bool) -> Outcome<'a> {
    let replacement = call.spelled(call.value(2))?;
    let run = |regex: &Regex, source: &str| {
        let (mut text, mut copied) = (call.env.text_builder(), 0);
        for groups in regex.captures_iter(source) {
            call.env.step(groups.len() + replacement.len())?;
            // A search can read far past the match that it settles on.
            call.env.scan((source.len() - copied) / 4)?;
            let whole = groups.get_match();
            text.push(source.get(copied..whole.start()).unwrap_or_default())?;
            copied = whole.end();
            let mut rest = replacement;
            while let Some((before, after)) = rest.split_once('$').filter(|_| expand) {
                text.push(before)?;
                let (name, after) = group_name(after);
                let group = |name: &str| name.parse().map_or_else(|_| groups.name(name), |index| groups.get(index));
                text.push(name.map_or("$", |name| group(name).map_or("", |found| found.as_str())))?;
                rest = after;
            }
            text.push(rest)?;
        }
        text.push(source.get(copied..).unwrap_or_default())?;
        Ok(text.finish())
    };
    with_regex(call, |error| call.fail(error), run)
}

/// Reads what follows a `$`. Without a well-formed name, the `$` stands for itself.
fn group_name(text: &str) -> (Option<&str>, &str) {
    let braced = text.strip_prefix('{');
    let inside = braced.unwrap_or(text);
    let (name, rest) = inside.split_at(inside.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap_or(inside.len()));
    match if braced.is_some() { rest.strip_prefix('}') } else { Some(rest) } {
        Some(rest) if !name.is_empty() => (Some(name), rest),
        _ => (None, text.strip_prefix('$').unwrap_or(text)),
    }
}
