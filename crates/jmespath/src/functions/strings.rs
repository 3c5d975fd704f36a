//! Functions on plain text.

use std::net::IpAddr;

use ephor_json::Json;
use ephor_lookup::{Lookup, Miss};
use url::{Host, Url};

use super::{ANY, Call, Function, NUMBER, STRING, Type, function};
use crate::Error;
use crate::image::Image;
use crate::interpreter::Outcome;
use crate::value::as_text;

const TWO: &[&[Type]] = &[STRING, STRING];

pub(super) const FUNCTIONS: &[Function] = &[
    function("to_string", &[ANY], "string", "Writes anything but a string as JSON", |call| match call.value(0) {
        text @ Json::Str(_) => Ok(text),
        other => call.env.measure(other).map_err(Into::into).and_then(|()| call.text(as_text(other))),
    }),
    function("starts_with", TWO, "bool", "Tells whether a string has a prefix", |call| {
        Ok(Json::Bool(call.string(0).starts_with(call.string(1))))
    }),
    function("ends_with", TWO, "bool", "Tells whether a string has a suffix", |call| {
        Ok(Json::Bool(call.string(0).ends_with(call.string(1))))
    }),
    function(
        "join",
        &[STRING, &[Type::Strings]],
        "string",
        "Joins strings, with the first argument between them",
        join,
    ),
    function("split", TWO, "array[string]", "Splits at a separator, or into characters if that is empty", split),
    function("compare", TWO, "number", "Gives -1, 0 or 1, by the order of the bytes", |call| {
        Ok(Json::Int(call.string(0).cmp(call.string(1)) as i64))
    }),
    function("equal_fold", TWO, "bool", "Tells whether two strings are equal but for case", |call| {
        Ok(Json::Bool(call.string(0).chars().map(fold).eq(call.string(1).chars().map(fold))))
    }),
    function("to_upper", &[STRING], "string", "Converts to upper case", |call| {
        call.text(call.string(0).chars().map(upper).collect::<String>())
    }),
    function("to_lower", &[STRING], "string", "Converts to lower case", |call| {
        call.text(call.string(0).chars().map(lower).collect::<String>())
    }),
    function(
        "replace",
        &[STRING, STRING, STRING, NUMBER],
        "string",
        "Replaces the first occurrences of a substring, or all if the count is negative",
        |call| replace(call, usize::try_from(call.number(3) as i64).unwrap_or(usize::MAX)),
    ),
    function("replace_all", &[STRING, STRING, STRING], "string", "Replaces every occurrence of a substring", |call| {
        replace(call, usize::MAX)
    }),
    function("trim", TWO, "string", "Strips any of the given characters from both ends", |call| {
        let mut unwanted: Vec<_> = call.string(1).chars().collect();
        unwanted.sort_unstable();
        Ok(Json::Str(call.string(0).trim_matches(|c| unwanted.binary_search(&c).is_ok())))
    }),
    function("trim_prefix", TWO, "string", "Strips a prefix once", |call| {
        Ok(call.string(0).strip_prefix(call.string(1)).map_or(call.value(0), Json::Str))
    }),
    function("truncate", &[STRING, NUMBER], "string", "Keeps the first characters", |call| {
        let cut = call.string(0).char_indices().nth(call.number(1) as usize);
        Ok(cut.map_or(call.value(0), |(end, _)| Json::Str(call.string(0).split_at(end).0)))
    }),
    function("to_boolean", &[STRING], "bool", "Reads `true` or `false` in any case", |call| {
        let unknown = |_| {
            call.fail(format_args!("lowercase argument must be 'true' or 'false' (provided: '{}')", call.string(0)))
        };
        call.string(0).to_lowercase().parse().map(Json::Bool).map_err(unknown)
    }),
    function(
        "path_canonicalize",
        &[STRING],
        "string",
        "Removes `.`, `..` and needless slashes from a path",
        canonical_path,
    ),
    function("image_normalize", &[STRING], "string", "Spells out an image reference's registry and tag", |call| {
        call.text(Image::parse(call.string(0), call.env.registry).map_err(|error| call.fail(error))?)
    }),
    function(
        "is_external_url",
        &[STRING],
        "bool",
        "Tells whether a URL's host has no loopback or private address",
        is_external_url,
    ),
];

/// Go maps one character to one, so `ß` has no upper case.
fn upper(c: char) -> char {
    let mut mapped = c.to_uppercase();
    mapped.next().filter(|_| mapped.next().is_none()).unwrap_or(c)
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

/// The Turkish dotted and dotless letters fold only to themselves.
fn fold(c: char) -> char {
    if matches!(c, '\u{130}' | '\u{131}') { c } else { lower(upper(c)) }
}

fn join<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let mut text = call.env.text_builder();
    for (index, item) in call.array(1).iter().enumerate() {
        text.push(if index == 0 { "" } else { call.string(0) })?;
        text.push(item.as_str().unwrap_or_default())?;
    }
    Ok(text.finish())
}

fn split<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let separator = call.string(1);
    let parts = call.string(0).split(separator).filter(|part| !(separator.is_empty() && part.is_empty()));
    call.env.list(parts.map(|part| Ok(Json::Str(part))))
}

fn replace<'a>(call: &Call<'_, 'a>, count: usize) -> Outcome<'a> {
    let mut text = call.env.text_builder();
    for (index, part) in call.string(0).splitn(count.saturating_add(1), call.string(1)).enumerate() {
        call.env.step(1)?;
        text.push(if index == 0 { "" } else { call.string(2) })?;
        text.push(part)?;
    }
    Ok(text.finish())
}

fn canonical_path<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let path = call.string(0);
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if !root.is_empty() || parts.last().is_some_and(|&last| last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() && root.is_empty() && !path.is_empty() {
        parts.push(".");
    }
    call.text(format_args!("{root}{}", parts.join("/")))
}

fn is_external_url<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let url = Url::parse(call.string(0)).map_err(|error| call.fail(error))?;
    // Under a scheme that the parser does not know, an address arrives as a name.
    let addresses = match Host::parse(url.host_str().unwrap_or_default()).map_err(|error| call.fail(error))? {
        Host::Ipv4(address) => vec![address.into()],
        Host::Ipv6(address) => vec![address.into()],
        Host::Domain(host) if host == "localhost" => return Ok(Json::Bool(false)),
        Host::Domain(host) => match call.env.answers.get(Lookup::Addresses { host }) {
            Ok(list) => list.as_array().into_iter().flatten().filter_map(|item| item.as_str()?.parse().ok()).collect(),
            Err(Miss::Needed(lookup)) => return Err(Error::Needed(lookup).into()),
            Err(Miss::Failed(failure)) => return Err(call.fail(failure)),
        },
    };
    if addresses.is_empty() {
        return Err(call.fail("the host has no address"));
    }
    let internal = |address: &IpAddr| match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_private(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unique_local(),
    };
    Ok(Json::Bool(!addresses.iter().any(internal)))
}
