//! A preview as text, as Markdown or as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use ephor_formats::text::abridged;
use ephor_formats::text::printable;
use serde_json::{Value, json};

use super::Entry;
use super::effects::What;
use super::owners::Name;
use crate::explain::rule_name;

/// A comment on a pull request holds about 65,000 characters.
const MOST_ROWS: usize = 40;
const WIDEST_CELL: usize = 300;

/// Whether the effect ends, what it is, and whether it waits for a write.
type Section = (bool, What, bool);

/// One rule's effect on an owner and what it owns.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row<'e> {
    namespace: &'e str,
    owner: String,
    rule: String,
    message: &'e str,
    changes: Vec<String>,
}

fn sections<'e>(entries: &'e [Entry<'_>]) -> BTreeMap<Section, BTreeMap<Row<'e>, BTreeSet<&'e Name>>> {
    let mut sections = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
    for Entry { effect, owner, is_ended, .. } in entries {
        let row = Row {
            namespace: &effect.object.namespace,
            owner: owner.short(),
            rule: rule_name(&effect.loaded.policy().identity().key, effect.rule),
            message: if *is_ended { "" } else { &effect.message },
            changes: effect.changes.iter().flat_map(|change| change.lines()).collect(),
        };
        let section = sections.entry((*is_ended, effect.what, !effect.at_once && !is_ended)).or_default();
        section.entry(row).or_default().insert(&effect.object);
    }
    sections
}

fn heading((is_ended, what, waits): Section) -> &'static str {
    match (what, is_ended, waits) {
        (What::Denied, false, _) => "Denied when next created",
        (What::Deleted, false, _) => "Deleted",
        (What::Mutated, false, false) => "Mutated at once",
        (What::Mutated, false, true) => "Mutated at the next request",
        (What::Generated, false, false) => "Generated at once",
        (What::Generated, false, true) => "Generated at the next request",
        (What::Reported, false, _) => "Reported, not denied",
        (What::Error, false, _) => "Cannot be evaluated",
        (What::Denied, true, _) => "No longer denied",
        (What::Deleted, true, _) => "No longer deleted",
        (What::Mutated, true, _) => "No longer mutated",
        (What::Generated, true, _) => "No longer generated",
        (What::Reported, true, _) => "No longer reported",
        (What::Error, true, _) => "No longer in error",
    }
}

/// `Deployment/web and 2 Pods`, or `1 Pod of Deployment/web`.
fn objects(owner: &str, names: &BTreeSet<&Name>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    names.iter().filter(|name| name.short() != owner).for_each(|name| *counts.entry(&name.kind).or_default() += 1);
    let counted = counts.iter().map(|(kind, count)| format!("{count} {kind}{}", if *count == 1 { "" } else { "s" }));
    match (counted.collect::<Vec<_>>().join(", "), names.iter().any(|name| name.short() == owner)) {
        (owned, _) if owned.is_empty() => owner.into(),
        (owned, true) => format!("{owner} and {owned}"),
        (owned, false) => format!("{owned} of {owner}"),
    }
}

fn summary(entries: &[Entry<'_>], checked: usize) -> String {
    let words = [
        (What::Denied, "denied"),
        (What::Deleted, "deleted"),
        (What::Mutated, "mutated"),
        (What::Generated, "generated"),
        (What::Reported, "reported"),
        (What::Error, "in error"),
    ];
    let counted = words.into_iter().filter_map(|(what, word)| {
        let new = entries.iter().filter(|entry| !entry.is_ended && entry.effect.what == what);
        let count = new.map(|entry| &entry.effect.object).collect::<BTreeSet<_>>().len();
        (count > 0).then(|| format!("{count} {word}"))
    });
    let checked = format!("{checked} resource{} checked", if checked == 1 { "" } else { "s" });
    match counted.collect::<Vec<_>>().join(", ") {
        counted if counted.is_empty() => format!("{checked}. Nothing new."),
        counted => format!("{checked}. New: {counted}."),
    }
}

pub(super) fn text(entries: &[Entry<'_>], checked: usize, out: &mut impl Write) -> io::Result<()> {
    for (section, rows) in sections(entries) {
        writeln!(out, "{}", heading(section))?;
        let mut last = (None, String::new());
        for (Row { namespace, owner, rule, message, changes }, names) in &rows {
            let place = (Some(*namespace), objects(owner, names));
            if place.0 != last.0 {
                writeln!(
                    out,
                    "  {}",
                    if namespace.is_empty() {
                        "cluster-wide".into()
                    } else {
                        printable(&format!("namespace {namespace}"))
                    }
                )?;
            }
            if place != last {
                writeln!(out, "    {}", printable(&place.1))?;
            }
            writeln!(
                out,
                "      {}",
                printable(&format!("{rule}{}{message}", if message.is_empty() { "" } else { ": " }))
            )?;
            changes.iter().try_for_each(|line| writeln!(out, "        {}", printable(line)))?;
            last = place;
        }
        writeln!(out)?;
    }
    writeln!(out, "{}", summary(entries, checked))
}

pub(super) fn markdown(entries: &[Entry<'_>], checked: usize, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "## Policy preview\n\n{}", summary(entries, checked))?;
    for (section, rows) in sections(entries) {
        writeln!(out, "\n### {}\n\n| Namespace | Resource | Policy | Detail |\n|---|---|---|---|", heading(section))?;
        for (Row { namespace, owner, rule, message, changes }, names) in rows.iter().take(MOST_ROWS) {
            let detail = changes.iter().map(String::as_str).chain([*message]).filter(|line| !line.is_empty());
            let detail = detail.take(MOST_ROWS / 4).map(code).collect::<Vec<_>>().join("<br>");
            writeln!(out, "| {} | {} | {} | {detail} |", code(namespace), code(&objects(owner, names)), code(rule))?;
        }
        if rows.len() > MOST_ROWS {
            writeln!(out, "\nAnd {} more rows, which the text output has.", rows.len() - MOST_ROWS)?;
        }
    }
    Ok(())
}

/// In a code span, text from a resource is no link, mention or markup.
fn code(text: &str) -> String {
    let text = abridged(&printable(text), WIDEST_CELL).replace('`', "'");
    // A backslash of the text's own would undo the one that keeps a bar in its cell.
    if text.is_empty() { text } else { format!("`{}`", text.replace("\\|", "\\ |").replace('|', "\\|")) }
}

pub(super) fn json(entries: &[Entry<'_>], checked: usize) -> Value {
    let listed = |wanted: bool| {
        let entries = entries.iter().filter(move |entry| entry.is_ended == wanted);
        entries.map(|Entry { effect, owner, trigger, .. }| {
            json!({
                "effect": effect.what,
                "atOnce": effect.at_once,
                "resource": effect.object,
                "owner": owner,
                "trigger": trigger,
                "kind": effect.loaded.policy().kind().name(),
                "policy": effect.loaded.policy().identity().key,
                "rule": effect.rule,
                "message": effect.message,
                "changes": effect.changes,
            })
        })
    };
    json!({"checked": checked, "new": listed(false).collect::<Vec<_>>(), "ended": listed(true).collect::<Vec<_>>()})
}
