//! The reference of flags, from what each controller prints for `--help`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::{code, table};

const INTRODUCTION: &str = "# Flags of the controllers

The syntax is Go's: one or two dashes, `=value`, and durations such as `1h30m`. The chart sets most flags from its
values, and a controller's `extraArgs` sets any other. Flags of Kyverno that are not listed here are accepted at their
defaults, and else refused with the reason.

";

const VIEWER: &str = "
## Flags of the viewer

`ephor-ui` takes two dashes only. All else is in its [configuration](../ui.md), which its chart writes.

";

pub(super) fn page(mut binaries: BTreeMap<String, PathBuf>) -> Result<String> {
    let viewer = of(&binaries.remove("ephor-ui").context("ephor-ui was not built")?)?;
    let viewer = viewer.into_iter().map(|[name, default, meaning]| [code(&name), code(&default), meaning]);
    let mut takers = BTreeMap::<_, Vec<_>>::new();
    for (name, binary) in &binaries {
        of(binary)?
            .into_iter()
            .for_each(|flag| takers.entry(flag).or_default().push(name.trim_start_matches("ephor-")));
    }
    let rows = takers.into_iter().map(|([name, default, meaning], takers)| {
        let takers = if takers.len() == binaries.len() { "all".into() } else { takers.join(", ") };
        [code(&name), takers, code(&default), meaning]
    });
    let controllers = table(["Flag", "Controllers", "Default", "Meaning"], rows);
    Ok([INTRODUCTION, &controllers, VIEWER, &table(["Flag", "Default", "Meaning"], viewer)].concat())
}

fn of(binary: &Path) -> Result<Vec<[String; 3]>> {
    let (help, name) = (Command::new(binary).env_clear().arg("-h").output(), binary.display());
    let flags = read(&String::from_utf8(help.with_context(|| format!("failed to run {name}"))?.stdout)?)?;
    ensure!(!flags.is_empty(), "{name} -h lists no flag");
    Ok(flags)
}

/// The name, default and meaning of each flag that takes a value.
fn read(help: &str) -> Result<Vec<[String; 3]>> {
    let entry = Regex::new(
        r"^(\w+)(?:\[=<\w+>\]| <\w+>) (.*?)(?: \[env: (\w+)=\])?(?: \[default: (.*?)\])?(?: \[possible values: (.*)\])?$",
    )?;
    let start = Regex::new(r"(?m)^  (?:-\w, |    )--")?;
    let flags = start.split(help).filter_map(|lines| {
        let line = lines.split_whitespace().collect::<Vec<_>>().join(" ");
        let found = entry.captures(&line)?;
        let part = |number| found.get(number).map_or("", |part| part.as_str());
        let mut meaning = format!("{}.", part(2));
        for (words, value) in [("One of", part(5)), ("It falls back on", part(3))] {
            meaning.extend((!value.is_empty()).then(|| format!(" {words} `{}`.", value.replace(", ", "`, `"))));
        }
        Some([format!("--{}", part(1)), part(4).trim_matches('"').into(), meaning])
    });
    Ok(flags.collect())
}
