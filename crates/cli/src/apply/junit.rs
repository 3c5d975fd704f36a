//! `--output-format junit`: a suite for each policy, and a case for each result.

use std::io::{self, Write};

use ephor_api::report::Outcome;

use super::Judged;
use super::flags::ResultFlags;
use crate::input::policies::Invalid;
use crate::junit::{self, Case, Verdict};

pub(super) fn write(
    judged: &[Judged<'_>],
    invalid: &[Invalid],
    flags: &ResultFlags,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut cases = Vec::new();
    for one in judged {
        let start = one.subject.written.as_ref().and_then(|written| written.position(""));
        for account in &one.accounts {
            let (summary, details) = (account.gist.clone(), account.evidence());
            let verdict = match flags.outcome_of(account) {
                None => continue,
                Some(Outcome::Pass) => Verdict::Passed(String::new()),
                Some(Outcome::Warn) => Verdict::Passed(format!("Warning: {summary}\n{details}")),
                Some(Outcome::Skip) => Verdict::Skipped(summary),
                Some(Outcome::Fail) => Verdict::Failed { summary, details },
                Some(Outcome::Error) => Verdict::Broken { summary, details },
            };
            let position = account.place_in_resource().cloned().or_else(|| start.clone());
            cases.push(Case {
                suite: account.policy.clone(),
                class: account.name(),
                name: one.label(),
                position,
                verdict,
            });
        }
    }
    cases.extend(invalid.iter().map(|Invalid { name, error }| Case {
        suite: name.clone(),
        class: name.clone(),
        name: "the policy is valid".into(),
        position: None,
        verdict: Verdict::Broken { summary: "a cluster would refuse this policy".into(), details: error.clone() },
    }));
    junit::write(&cases, out)
}
