//! JUnit's XML, as CI servers read it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::input::Position;

pub(crate) struct Case {
    pub(crate) suite: String,
    pub(crate) class: String,
    pub(crate) name: String,
    pub(crate) position: Option<Position>,
    pub(crate) verdict: Verdict,
}

pub(crate) enum Verdict {
    /// With its output.
    Passed(String),
    Skipped(String),
    Failed {
        summary: String,
        details: String,
    },
    Broken {
        summary: String,
        details: String,
    },
}

pub(crate) fn write(cases: &[Case], out: &mut impl Write) -> io::Result<()> {
    let mut suites = BTreeMap::<&str, Vec<&Case>>::new();
    cases.iter().for_each(|case| suites.entry(&case.suite).or_default().push(case));
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {}>", counts(&cases.iter().collect::<Vec<_>>()))?;
    for (name, cases) in suites {
        writeln!(out, r#" <testsuite name="{}" {}>"#, xml(name), counts(&cases))?;
        for Case { class, name, position, verdict, .. } in cases {
            let position = position.as_ref().map(|at| format!(r#" file="{}" line="{}""#, xml(&at.file), at.line));
            let (class, name, position) = (xml(class), xml(name), position.unwrap_or_default());
            writeln!(out, r#"  <testcase classname="{class}" name="{name}"{position}>"#)?;
            match verdict {
                Verdict::Passed(output) if output.is_empty() => {}
                Verdict::Passed(output) => writeln!(out, "   <system-out>{}</system-out>", xml(output))?,
                Verdict::Skipped(reason) => writeln!(out, r#"   <skipped message="{}"/>"#, xml(reason))?,
                Verdict::Failed { summary, details } => {
                    writeln!(out, r#"   <failure message="{}">{}</failure>"#, xml(summary), xml(details))?;
                }
                Verdict::Broken { summary, details } => {
                    writeln!(out, r#"   <error message="{}">{}</error>"#, xml(summary), xml(details))?;
                }
            }
            writeln!(out, "  </testcase>")?;
        }
        writeln!(out, " </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn counts(cases: &[&Case]) -> String {
    let count = |is: fn(&Verdict) -> bool| cases.iter().filter(|case| is(&case.verdict)).count();
    let rare = [
        ("errors", count(|it| matches!(it, Verdict::Broken { .. }))),
        ("skipped", count(|it| matches!(it, Verdict::Skipped(_)))),
    ];
    let rare: String =
        rare.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!(r#" {name}="{count}""#)).collect();
    format!(r#"tests="{}" failures="{}"{rare}"#, cases.len(), count(|it| matches!(it, Verdict::Failed { .. })))
}

fn xml(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() && c != '\n' || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
