//! URLs by Go's rules, which keep each part as it was written. A browser's rules would give a policy other hosts.

use std::collections::BTreeMap;

use ephor_formats::go::quoted;
use ephor_json::Json;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{Function, function};
use crate::eval::{Fault, Machine, Outcome};
use crate::value::Opaque::Url;
use crate::value::Value::{self, Bool, Opaque, Str};

#[rustfmt::skip]
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'$').remove(b'&').remove(b'+')
    .remove(b',').remove(b'/').remove(b':').remove(b';').remove(b'=').remove(b'@');

pub(super) const FUNCTIONS: &[Function] = &[
    function!("isURL(string) bool", |_, [Str(text)]| Ok(Bool(check(text).is_ok()))),
    function!("url(string) kubernetes.URL", |m, [Str(text)]| {
        check(text).map_err(|error| m.fault(format_args!("URL parse error during conversion from string: {error}")))?;
        m.opaque(Url(text))
    }),
    function!("kubernetes.URL:getScheme() string", |m, [url]| with(m, url, |url| m.string(url.scheme.to_lowercase()))),
    function!("kubernetes.URL:getHost() string", |m, [url]| with(m, url, |url| m.string(decoded(url.host)))),
    function!("kubernetes.URL:getHostname() string", |m, [url]| {
        with(m, url, |url| m.string(decoded(split_port(url.host).0.trim_start_matches('[').trim_end_matches(']'))))
    }),
    function!("kubernetes.URL:getPort() string", |m, [url]| with(m, url, |url| Ok(Str(split_port(url.host).1)))),
    function!("kubernetes.URL:getEscapedPath() string", |m, [url]| with(m, url, |url| escaped_path(m, url.path))),
    function!("kubernetes.URL:getQuery() map(string, list(string))", |m, [url]| with(m, url, |url| query(
        m, url.query
    ))),
];

#[derive(Default)]
struct Parts<'a> {
    scheme: &'a str,
    host: &'a str,
    path: &'a str,
    query: &'a str,
}

/// Accepts an absolute URL or an absolute path.
pub(super) fn check(text: &str) -> Result<(), String> {
    split(text, true).map(drop).map_err(|cause| format!("parse {}: {cause}", quoted(text)))
}

fn with<'a>(machine: &Machine<'a>, url: Value<'a>, read: impl FnOnce(Parts<'a>) -> Outcome<'a>) -> Outcome<'a> {
    let Opaque(Url(text)) = url else { return Err(Fault::MISMATCH) };
    machine.step(text.len() / 8)?;
    read(split(text.split('#').next().unwrap_or(text), false).map_err(|cause| machine.fault(cause))?)
}

/// In the target of a request, unlike in a link, a text that starts with `//` is a path.
fn split(text: &str, request: bool) -> Result<Parts<'_>, String> {
    if text.contains(|c: char| c.is_ascii_control()) {
        return Err("net/url: invalid control character in URL".into());
    }
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && scheme.chars().all(|c| allowed(c, "+-."))
    };
    let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) if !scheme.is_empty() || !(request || rest.starts_with('/')) => {
            rest.split_at(rest.find('/').unwrap_or(rest.len()))
        }
        _ if rest.starts_with('/') || text == "*" => ("", rest),
        _ if !scheme.is_empty() => ("", ""),
        _ if text.is_empty() => return Err("empty url".into()),
        _ if text.starts_with(':') => return Err("missing protocol scheme".into()),
        _ => return Err("invalid URI for request".into()),
    };
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    check_host(host)?;
    if !user.chars().all(|c| allowed(c, "-._:~!$&'()*+,;=%@")) {
        return Err("net/url: invalid userinfo".into());
    }
    match bad_escape(user).or(bad_escape(path)) {
        Some(escape) => Err(format!("invalid URL escape {}", quoted(escape))),
        None => Ok(Parts { scheme, host, path, query }),
    }
}

pub(super) fn check_host(host: &str) -> Result<(), String> {
    let port = match host.starts_with('[') {
        true => host.rsplit_once(']').ok_or("missing ']' in host")?.1,
        false => host.rfind(':').and_then(|colon| host.get(colon..)).unwrap_or_default(),
    };
    if !port.is_empty() && !port.strip_prefix(':').is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_digit())) {
        return Err(format!("invalid port {} after host", quoted(port)));
    }
    // Only what is not ASCII may be escaped, and the `%` before a zone.
    let hides_ascii = |escape: &&str| *escape != "%25" && percent_decode_str(escape).all(|byte| byte.is_ascii());
    if let Some(escape) = bad_escape(host).or(escapes(host).find(hides_ascii)) {
        return Err(format!("invalid URL escape {}", quoted(escape)));
    }
    match host.matches(|c: char| c.is_ascii() && !allowed(c, "-_.~!$&'()*+,;=:[]<>\"%")).next() {
        Some(character) => Err(format!("invalid character {} in host name", quoted(character))),
        None => Ok(()),
    }
}

fn allowed(character: char, punctuation: &str) -> bool {
    character.is_ascii_alphanumeric() || punctuation.contains(character)
}

fn escapes(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('%').filter_map(|(at, _)| text.get(at..text.ceil_char_boundary(at + 3)))
}

fn bad_escape(text: &str) -> Option<&str> {
    escapes(text).find(|escape| escape.bytes().filter(u8::is_ascii_hexdigit).count() != 2)
}

fn decoded(text: &str) -> std::borrow::Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|b| b.is_ascii_digit())).unwrap_or((host, ""))
}

fn escaped_path<'a>(machine: &Machine<'a>, path: &'a str) -> Outcome<'a> {
    if path.chars().all(|c| allowed(c, "-_.~!$&'()*+,;=:@[]%/")) {
        return Ok(Str(path));
    }
    machine.string(percent_encode(&percent_decode_str(path).collect::<Vec<u8>>(), ESCAPED_IN_PATH))
}

/// Go drops a pair that has a semicolon or a bad escape.
fn query<'a>(machine: &Machine<'a>, query: &str) -> Outcome<'a> {
    let mut values = BTreeMap::<&str, Vec<Json>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';') && bad_escape(pair).is_none()) {
        machine.reserve(4 * size_of::<Json>())?;
        let pair = pair.replace('+', " ");
        let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
        values.entry(machine.print(decoded(key))?).or_default().push(Json::Str(machine.print(decoded(value))?));
    }
    let arena = machine.arena;
    Ok(Json::object(arena, values.into_iter().map(|(key, values)| (key, Json::array(arena, values)))).into())
}
