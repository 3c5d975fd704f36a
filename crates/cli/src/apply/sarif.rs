//! `--output-format sarif`: each violation at the resource's field, with the policy's clause as a related location.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use ephor_api::report::Outcome;
use serde_json::{Value, json};
use url::Url;

use super::Judged;
use super::flags::ResultFlags;
use crate::input::Position;
use crate::input::policies::Invalid;

pub(super) fn write(
    judged: &[Judged<'_>],
    invalid: &[Invalid],
    flags: &ResultFlags,
    out: &mut impl Write,
) -> Result<()> {
    let (mut rules, mut results) = (BTreeMap::new(), Vec::new());
    for (one, account) in judged.iter().flat_map(|one| one.accounts.iter().map(move |account| (one, account))) {
        let level = match flags.outcome_of(account) {
            Some(Outcome::Fail | Outcome::Error) => "error",
            Some(Outcome::Warn) => "warning",
            _ => continue,
        };
        let id = account.name();
        let start = || one.subject.written.as_ref()?.position("");
        let mut place = location(account.place_in_resource().cloned().or_else(start).as_ref());
        place.insert("logicalLocations", json!([{"fullyQualifiedName": one.label(), "kind": "resource"}]));
        let clauses = account.clauses.iter().zip(1..).map(|(clause, number)| {
            let mut related = location(clause.position.as_ref());
            related.extend([("id", json!(number)), ("message", json!({"text": clause.field}))]);
            related
        });
        results.push(json!({
            "ruleId": id,
            "level": level,
            "message": {"text": format!("{}: {}", one.label(), account.gist)},
            "locations": [place],
            "relatedLocations": clauses.collect::<Vec<_>>(),
        }));
        rules.insert(id.clone(), json!({"id": id, "shortDescription": {"text": format!("{} {id}", account.kind)}}));
    }
    let notes: Vec<_> = invalid.iter().map(|one| json!({"level": "error", "message": {"text": one.error}})).collect();
    let rules: Vec<_> = rules.into_values().collect();
    let run = json!({
        "tool": {"driver": {"name": "ephor", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [{"executionSuccessful": notes.is_empty(), "toolConfigurationNotifications": notes}],
        "columnKind": "unicodeCodePoints",
        "results": results,
    });
    Ok(writeln!(out, "{:#}", json!({"version": "2.1.0", "runs": [run]}))?)
}

fn location(position: Option<&Position>) -> BTreeMap<&'static str, Value> {
    let physical = |Position { file, line, column }: &Position| json!({"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line, "startColumn": column}});
    position.map(|position| ("physicalLocation", physical(position))).into_iter().collect()
}

/// A relative path stays relative, which is how scanners find a file in its repository.
fn uri(file: &str) -> String {
    let encoded =
        |part: &str| url::form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>().replace('+', "%20");
    let relative =
        || file.split(std::path::is_separator).filter(|part| *part != ".").map(encoded).collect::<Vec<_>>().join("/");
    Url::from_file_path(Path::new(file)).map_or_else(|()| relative(), String::from)
}
