//! `$(<operator><path>)`, which copies another leaf of the policy's own document.

use ephor_formats::go;
use ephor_json::{Arena, Json};

use super::Place;
use crate::Error;
use crate::value::as_number;

const OPERATORS: [&str; 5] = [">=", "<=", ">", "<", "!"];

/// A copy of `value`, which is at `place` in `document`, with its references resolved and unescaped.
pub(super) fn resolve_all<'d>(
    arena: &'d Arena,
    document: Json,
    value: Json,
    place: &mut Place,
) -> Result<Json<'d>, Error> {
    let text = |text, place: &Place| resolve_text(document, text, place).map(|text| &*arena.alloc_str(&text));
    let inside =
        |key: &str, value, place: &mut Place| place.inside(key, |place| resolve_all(arena, document, value, place));
    Ok(match value {
        Json::Str(written) => Json::Str(text(written, place)?),
        Json::Array(items) => {
            let items = items.iter().enumerate().map(|(index, &item)| inside(&index.to_string(), item, place));
            Json::array(arena, items.collect::<Result<Vec<_>, _>>()?)
        }
        Json::Object(object) => {
            let members = object.iter().map(|(key, member)| Ok((text(key, place)?, inside(key, member, place)?)));
            Json::object(arena, members.collect::<Result<Vec<_>, Error>>()?)
        }
        scalar => scalar.copy_into(arena),
    })
}

fn resolve_text(document: Json, mut rest: &str, place: &Place) -> Result<String, Error> {
    let mut text = String::new();
    while let Some(start) = rest.find("$(") {
        let (before, from) = rest.split_at(start);
        // A reference reaches to the last `)` before a blank. Only its first character may be a blank itself.
        let word = from.bytes().skip(3).position(|byte| byte == b' ').map_or(from.len(), |length| length + 3);
        let close = from.split_at(word).0.rfind(')').filter(|&close| close > 2);
        let (written, after) = from.split_at(close.map_or(word, |close| close + 1));
        match before.strip_suffix('\\') {
            _ if close.is_none() => text.extend([before, written]),
            Some(before) => text.extend([before, written]),
            None => text.extend([before, &resolve(document, written, place)?]),
        }
        rest = after;
    }
    Ok(text + rest)
}

fn resolve(document: Json, written: &str, place: &Place) -> Result<String, Error> {
    let inside = written.trim_matches(['$', '(', ')']);
    let operator = OPERATORS.into_iter().find(|operator| inside.starts_with(operator)).unwrap_or_default();
    let path = inside.split_at(operator.len()).1;
    let failure = |cause: &str| Error::Invalid(format!("failed to resolve {written} at path {place}: {cause}"));
    if path.is_empty() {
        return Err(failure("expected path, found empty reference"));
    }
    let target = follow(document, path, place)?;
    let text = match (target, as_number(target)) {
        (Json::Str(text), _) => format!("{operator}{text}"),
        (Json::Null, _) if operator.is_empty() => {
            return Err(Error::Invalid(format!("got nil resolved variable {written} at path {place}: <nil>")));
        }
        _ if operator.is_empty() => {
            return Err(Error::Invalid(format!(
                "NotResolvedReferenceErr,reference {written} not resolved at path {place}"
            )));
        }
        (_, Some(number)) => format!("{operator}{number:.6}"),
        _ => {
            return Err(failure(&format!(
                "incorrect expression: operator {operator} does not match with value {}",
                go::value(target)
            )));
        }
    };
    place.expand(text.len())?;
    Ok(text)
}

/// The scalar at an absolute path, or at one that starts from the leaf itself. Null if there is none.
fn follow<'d>(document: Json<'d>, path: &str, place: &Place) -> Result<Json<'d>, Error> {
    let mut keys = if path.starts_with('/') { Vec::new() } else { place.keys.clone() };
    place.expand(keys.iter().map(|key| key.len() + 1).sum())?;
    for key in path.replace("\\/", "\0").split('/') {
        match key {
            "" | "." => {}
            ".." => drop(keys.pop()),
            _ => keys.push(key.replace('\0', "/")),
        }
    }
    let mut value = document;
    for key in &keys {
        let members = value.as_object().unwrap_or_default();
        place.expand(members.len())?;
        let anchored = || members.iter().find(|member| unanchored(member.0) == key).map(|member| member.1);
        value = child(value, key).or_else(anchored).unwrap_or_default();
    }
    Ok(if keys.is_empty() || matches!(value, Json::Array(_) | Json::Object(_)) { Json::Null } else { value })
}

pub(super) fn child<'d>(parent: Json<'d>, key: &str) -> Option<Json<'d>> {
    match parent {
        Json::Array(items) => items.get(key.parse::<usize>().ok()?).copied(),
        _ => parent.get(key),
    }
}

fn unanchored(key: &str) -> &str {
    let marked = key.trim();
    let bare = marked.strip_prefix(['+', '<', '=', 'X', '^']).unwrap_or(marked);
    bare.strip_prefix('(').and_then(|name| name.strip_suffix(')')).unwrap_or(key)
}
