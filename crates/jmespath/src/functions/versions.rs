//! Ranges of semantic versions, such as `>=1.2.0 <2.0.0 || 3.x`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use ephor_formats::go::quoted;
use ephor_json::Json;
use semver::Version;

use super::{Function, STRING, function};
use crate::error::Stop;

pub(super) const FUNCTIONS: &[Function] = &[function(
    "semver_compare",
    &[STRING, STRING],
    "bool",
    "Tells whether a semantic version is in a range",
    |call| {
        call.env.scan(call.string(0).len().saturating_mul(call.string(1).len()))?;
        call.env.step(call.string(1).len())?;
        // Kyverno takes a version that does not parse, such as `v1.2.3`, as 0.0.0.
        let version = Version::parse(call.string(0)).unwrap_or(Version::new(0, 0, 0));
        in_range(&version, call.string(1)).map(Json::Bool).map_err(Stop::invalid)
    },
)];

fn in_range(version: &Version, range: &str) -> Result<bool, String> {
    let mut terms: Vec<String> = Vec::new();
    for word in range.split(' ').filter(|word| !word.is_empty()) {
        match terms.last_mut() {
            Some(operator) if operator.ends_with(['<', '>', '=']) => operator.push_str(word),
            _ => terms.push(word.into()),
        }
    }
    let mut any = false;
    for (index, all) in terms.split(|term| term == "||").enumerate() {
        if all.is_empty() {
            let end = if index == 0 && !terms.is_empty() { "First" } else { "Last" };
            return Err(format!("{end} element in range is '||'"));
        }
        any |= all.iter().try_fold(true, |holds, term| meets(version, term).map(|met| holds && met))?;
    }
    Ok(any)
}

fn meets(version: &Version, term: &str) -> Result<bool, String> {
    let start = term.find(|c: char| c.is_ascii_digit());
    let (operator, bound) =
        term.split_at(start.ok_or_else(|| format!("Could not get version from string: {}", quoted(term)))?);
    let refuse = |what: &str, part: &str, cause: &str| {
        let (term, part) = (quoted(term), quoted(part));
        format!("Could not parse Range {term}: Could not parse {what} {part} in {term}{cause}")
    };
    let accepted: &[Ordering] = match operator {
        "" | "=" | "==" => &[Equal],
        "!" | "!=" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Greater, Equal],
        _ => return Err(refuse("comparator", operator, "")),
    };
    let number = |text: &str| text.parse::<u64>().ok();
    let span = |major, minor: Option<&str>| {
        let major = number(major)?;
        Some(match minor {
            None => (Version::new(major, 0, 0), Version::new(major.checked_add(1)?, 0, 0)),
            Some(minor) => {
                // Kyverno reads `1.x.x` as `1.0.x`.
                let minor = if minor == "x" { 0 } else { number(minor)? };
                (Version::new(major, minor, 0), Version::new(major, minor.checked_add(1)?, 0))
            }
        })
    };
    let wildcard = match *bound.split('.').collect::<Vec<_>>() {
        [major, "x"] => span(major, None),
        [major, minor, "x"] => span(major, Some(minor)),
        [_] | [_, _] => return Err(refuse("version", bound, ": No Major.Minor.Patch elements found")),
        _ => None,
    };
    let order = match wildcard {
        // Kyverno asks for a version that is both below and above the span.
        Some(_) if operator.starts_with('!') => return Ok(false),
        Some((low, _)) if version.cmp_precedence(&low).is_lt() => Less,
        Some((_, high)) if version.cmp_precedence(&high).is_lt() => Equal,
        Some(_) => Greater,
        None => version
            .cmp_precedence(&Version::parse(bound).map_err(|error| refuse("version", bound, &format!(": {error}")))?),
    };
    Ok(accepted.contains(&order))
}
