//! An explanation for people: the verdict, then the rules that call for a look, and the others in a line each.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use ephor_api::report::Outcome;
use ephor_formats::text::abridged;
use ephor_formats::text::printable;
use ephor_policy::{SkipReason, Stage};

use super::account::{Account, Clause, Value};
use super::{Explanation, Fate};

/// Beyond this many, rules for other kinds and exceptions that do not apply are only counted.
const FEW: usize = 3;
const WIDEST_VALUE: usize = 100;

pub(super) struct Layout {
    pub(super) is_detailed: bool,
    pub(super) colour: bool,
}

/// Where something is written, and what is to be said of it.
type Row = (String, String);

impl Layout {
    pub(super) fn write(&self, explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
        let Explanation { title, verdict, reason, rules, .. } = explanation;
        let fate = match verdict {
            Fate::Denied => "would be denied",
            Fate::Changed => "would be allowed, with changes",
            Fate::Allowed => "would be allowed",
            Fate::Unseen => "never reaches the policies",
        };
        let bold = self.style(Style::new().bold());
        writeln!(out, "{bold}{} {fate}.{bold:#}", printable(title))?;
        if let Some(reason) = reason {
            writeln!(out, "{}.\nOtherwise:", printable(reason))?;
        }
        let is_alone = rules.len() <= FEW && rules.iter().all(|account| !account.matched);
        let (mut brief, mut other_kinds) = (Vec::new(), 0);
        for account in rules {
            let is_plain_pass = account.result == Some(Outcome::Pass)
                && matches!(account.stage, Stage::VerifyImages | Stage::Validate)
                && account.changes.is_empty()
                && account.exceptions.iter().all(|exception| !exception.applies);
            if self.is_detailed || is_alone || !(is_plain_pass || account.is_for_others) {
                self.block(account, out)?;
            } else if is_plain_pass {
                brief.push(account);
            } else {
                other_kinds += 1;
            }
        }
        if !brief.is_empty() || other_kinds > 0 {
            writeln!(out)?;
        }
        brief.into_iter().try_for_each(|account| self.heading(account, out))?;
        match other_kinds {
            0 => Ok(()),
            1 => writeln!(out, "1 rule is for other kinds or namespaces."),
            count => writeln!(out, "{count} rules are for other kinds or namespaces."),
        }
    }

    fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }

    fn heading(&self, account: &Account, out: &mut impl Write) -> io::Result<()> {
        let (word, colour) = match account.result {
            Some(Outcome::Pass) => ("pass", AnsiColor::Green),
            Some(Outcome::Fail) => ("fail", AnsiColor::Red),
            Some(Outcome::Error) => ("error", AnsiColor::Red),
            Some(Outcome::Warn) => ("warn", AnsiColor::Yellow),
            Some(Outcome::Skip) => ("skip", AnsiColor::Yellow),
            None if !account.tried => ("not run", AnsiColor::Blue),
            None if account.matched => ("no result", AnsiColor::Blue),
            None => ("no match", AnsiColor::Blue),
        };
        let style = self.style(colour.on_default().bold());
        let target = account.target.as_ref().map(|target| format!(" on {target}")).unwrap_or_default();
        let effect = effect(account).map(|effect| format!(" ({effect})")).unwrap_or_default();
        writeln!(out, "{style}{word}{style:#}  {}", printable(&format!("{}{target}{effect}", account.name())))
    }

    fn block(&self, account: &Account, out: &mut impl Write) -> io::Result<()> {
        writeln!(out)?;
        self.heading(account, out)?;
        let says_more = match (account.result, account.skipped_for) {
            (_, Some(reason)) => reason == SkipReason::DryRun && account.changes.is_empty(),
            (Some(Outcome::Fail), _) => account.stage != Stage::Delete,
            (Some(Outcome::Pass), _) => {
                account.stage == Stage::Generate && account.generates.is_empty() && !account.rule.is_empty()
            }
            (outcome, _) => outcome.is_some(),
        };
        if says_more {
            account.gist.lines().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
        }
        lines(&account.rows(self.is_detailed)).try_for_each(|line| writeln!(out, "  {line}"))
    }
}

fn effect(account: &Account) -> Option<&'static str> {
    let applies = account.exceptions.iter().any(|exception| exception.applies);
    Some(match (account.result?, account.stage) {
        _ if account.denies => "denies the request",
        _ if account.skipped_for == Some(SkipReason::DryRun) => "dry run",
        (Outcome::Pass, Stage::Delete) => "deletes it",
        (Outcome::Fail, Stage::Delete) => "keeps it",
        (Outcome::Fail | Outcome::Warn, _) => "reported, not denied",
        (Outcome::Pass, _) if !account.changes.is_empty() => "changes it",
        (Outcome::Pass | Outcome::Skip, _) if applies => "by exception",
        (Outcome::Skip, _) if account.skipped_for == Some(SkipReason::ExistingViolation) => {
            "it failed before this update too"
        }
        (Outcome::Pass | Outcome::Skip, Stage::Mutate | Stage::MutateExisting)
            if account.clauses.iter().all(|clause| clause.holds.is_none()) =>
        {
            "nothing to change"
        }
        _ => return None,
    })
}

impl Account {
    /// The clauses and values, as `explain` prints them.
    pub(crate) fn evidence(&self) -> String {
        lines(&self.rows(false)).collect::<Vec<_>>().join("\n")
    }

    fn rows(&self, is_detailed: bool) -> Vec<Row> {
        let note = |text: String| (String::new(), text);
        let mut rows: Vec<Row> = self.clauses.iter().flat_map(|clause| clause.rows("policy")).collect();
        let is_new = |variable: &&Value| {
            self.clauses.iter().flat_map(|clause| &clause.values).all(|shown| shown.expression != variable.expression)
        };
        rows.extend(self.variables.iter().filter(is_new).map(Value::row));
        rows.extend(self.lookups.iter().map(|asked| note(format!("looked up {}: {}", asked.what, asked.answer))));
        rows.extend(self.changes.iter().flat_map(|change| change.lines()).map(note));
        rows.extend(self.generates.iter().map(|object| note(format!("generates {object}"))));
        let unmet = self.exceptions.iter().filter(|exception| !exception.applies).count();
        let is_violated = matches!(self.result, Some(Outcome::Fail | Outcome::Warn));
        let shows_unmet = is_detailed || is_violated && unmet <= FEW;
        for exception in self.exceptions.iter().filter(|exception| exception.applies || shows_unmet) {
            let verb = if exception.applies { "applies" } else { "does not apply" };
            rows.push(note(format!("exception {} {verb}:", exception.name)));
            rows.extend(exception.clauses.iter().flat_map(|clause| clause.rows("exception")));
        }
        if is_violated && !shows_unmet {
            rows.push(note(format!("{unmet} exceptions do not apply; --detailed says why")));
        }
        rows
    }
}

impl Clause {
    /// `document` stands in for the position of what has no file.
    fn rows(&self, document: &str) -> Vec<Row> {
        let place = self.position.as_ref().map_or_else(|| document.into(), ToString::to_string);
        let places = [place].into_iter().chain(std::iter::repeat(String::new()));
        let mut rows: Vec<Row> = places.zip(self.source.iter().cloned()).collect();
        if let Some(((_, first), holds)) = rows.first_mut().zip(self.holds) {
            first.push_str(if holds { "   <- met" } else { "   <- not met" });
        }
        rows.extend(self.values.iter().map(Value::row));
        rows
    }
}

impl Value {
    fn row(&self) -> Row {
        let in_cluster = || self.field.as_ref().map(|_| "resource".to_owned());
        let place = self.position.as_ref().map(ToString::to_string).or_else(in_cluster).unwrap_or_default();
        let cut = |text: &str| abridged(text, WIDEST_VALUE);
        let said = match (&self.value, &self.error) {
            (_, Some(error)) => format!("fails: {}", cut(error)),
            (Some(value), _) => format!("is {}", cut(value)),
            (None, None) => "is not set".into(),
        };
        (place, format!("{} {said}", cut(&self.expression)))
    }
}

fn lines(rows: &[Row]) -> impl Iterator<Item = String> {
    let width = rows.iter().map(|(place, _)| place.chars().count()).max().unwrap_or_default();
    rows.iter().map(move |(place, text)| printable(&format!("{place:width$} | {text}")))
}
