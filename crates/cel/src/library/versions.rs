//! Semantic versions. A value is its text without the build metadata, which takes no part in comparisons.

use std::cmp::Ordering;

use semver::Version;

use super::{Function, function};
use crate::eval::{Fallible, Fault, Machine, Outcome};
use crate::value::Opaque::Semver;
use crate::value::Value::{self, Bool, Int, Opaque, Str};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("isSemver(string) bool; isSemver(string, bool) bool", |_, args| Ok(Bool(read(args)?.is_ok()))),
    Function::new("semver(string) kubernetes.Semver; semver(string, bool) kubernetes.Semver", |m, args| {
        let version = read(args)?.map_err(|error| m.fault(error))?;
        m.opaque(Semver(m.print(Version { build: semver::BuildMetadata::EMPTY, ..version })?))
    }),
    function!("kubernetes.Semver:major() int", |m, [value]| part(m, value, |version| version.major)),
    function!("kubernetes.Semver:minor() int", |m, [value]| part(m, value, |version| version.minor)),
    function!("kubernetes.Semver:patch() int", |m, [value]| part(m, value, |version| version.patch)),
    function!("kubernetes.Semver:isGreaterThan(kubernetes.Semver) bool", |m, [left, right]| {
        Ok(Bool(compare(m, left, right)?.is_gt()))
    }),
    function!("kubernetes.Semver:isLessThan(kubernetes.Semver) bool", |m, [left, right]| {
        Ok(Bool(compare(m, left, right)?.is_lt()))
    }),
    function!("kubernetes.Semver:compareTo(kubernetes.Semver) int", |m, [left, right]| {
        Ok(Int(compare(m, left, right)? as i64))
    }),
];

fn read<'a>(args: &[Value]) -> Fallible<'a, Result<Version, String>> {
    match *args {
        [Str(text)] | [Str(text), Bool(false)] => Ok(strict(text)),
        [Str(text), Bool(true)] => Ok(normalized(text).and_then(|text| strict(&text))),
        _ => Err(Fault::MISMATCH),
    }
}

fn strict(text: &str) -> Result<Version, String> {
    match text.splitn(3, '.').count() {
        _ if text.is_empty() => Err("Version string empty".into()),
        3 => Version::parse(text).map_err(|error| error.to_string()),
        _ => Err("No Major.Minor.Patch elements found".into()),
    }
}

/// Drops a `v` and leading zeros, and fills in missing parts.
fn normalized(text: &str) -> Result<String, String> {
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        _ if part.len() < 2 => part.to_owned(),
        rest if rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<String> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    if parts.len() < 3 && parts.last().is_some_and(|last| last.contains(['+', '-'])) {
        return Err("short version cannot contain PreRelease/Build meta data".into());
    }
    parts.resize(3, "0".into());
    Ok(parts.join("."))
}

fn version<'a>(machine: &Machine<'a>, value: Value) -> Fallible<'a, Version> {
    let Opaque(Semver(text)) = value else { return Err(Fault::MISMATCH) };
    machine.step(text.len() / 8)?;
    Version::parse(text).map_err(|error| machine.fault(error))
}

fn part<'a>(machine: &Machine<'a>, value: Value, pick: fn(Version) -> u64) -> Outcome<'a> {
    super::operators::int(pick(version(machine, value)?).try_into().ok())
}

fn compare<'a>(machine: &Machine<'a>, left: Value, right: Value) -> Fallible<'a, Ordering> {
    Ok(version(machine, left)?.cmp(&version(machine, right)?))
}
