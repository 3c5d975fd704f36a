//! `ephor apply`: judges resources, prints the results, and says through its exit status whether any failed.

mod exceptions;
mod flags;
mod junit;
mod objects;
mod results;
mod sarif;

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use ephor_api::report::{Outcome, Summary};
use ephor_formats::text::printable;
use ephor_json::Document;
use ephor_policy::{RuleResult, Stage};

pub(crate) use self::flags::Flags;
use self::flags::{Format, ResultFlags};
use crate::explain::{Account, Depth, explain};
use crate::input::payloads::Form;
use crate::input::policies::Family;
use crate::input::resources::Key;
use crate::pipeline::{Pipeline, Verdict};
use crate::sources::{Inputs, Subject};
use crate::terminal;

/// Below this many pairs of a policy and a resource, one core is done in a blink.
const MANY_PAIRS: usize = 20_000;

/// One resource or payload, and what the policies made of it.
struct Judged<'a> {
    resource: &'a Document,
    form: Form,
    verdicts: Vec<Verdict<'a>>,
    subject: &'a Subject,
    /// Only for the formats that have positions.
    accounts: Vec<Account>,
}

pub(crate) fn run(flags: &Flags, out: &mut impl Write) -> Result<ExitCode> {
    flags.check()?;
    let started = Instant::now();
    let (inputs, shown) = (Inputs::load(&flags.sources)?, &flags.results);
    let loading = started.elapsed();
    let is_document = shown.policy_report || shown.generate_exceptions || shown.has_positions();
    if !shown.for_pipe && !is_document {
        announce(&inputs, out)?;
    }
    let pipeline = Pipeline { policies: &inputs.policies, world: &inputs.world, now: jiff::Timestamp::now() };
    let judged = judge(&pipeline, &inputs.subjects, shown.has_positions());
    if shown.show_performance {
        terminal::complain(format_args!(
            "Loading took {loading:.1?}, and applying {:.1?}",
            started.elapsed() - loading
        ));
    }
    // A report is for a program to read, which other text would confuse.
    if !is_document || shown.output.is_some() {
        objects::write(&judged, shown, out)?;
    }
    results::invalid_policies(&inputs.invalid, is_document, out)?;

    let mut summary = Summary { error: inputs.invalid.len(), ..Summary::default() };
    for (_, verdict, result) in every_result(&judged) {
        *match shown.outcome(verdict, result) {
            Outcome::Pass => &mut summary.pass,
            Outcome::Fail => &mut summary.fail,
            Outcome::Warn => &mut summary.warn,
            Outcome::Error => &mut summary.error,
            Outcome::Skip => &mut summary.skip,
        } += 1;
    }
    if shown.output_format == Format::Sarif {
        sarif::write(&judged, &inputs.invalid, shown, out)?;
    } else if shown.output_format == Format::Junit {
        junit::write(&judged, &inputs.invalid, shown, out)?;
    } else if shown.policy_report {
        results::reports(&judged, shown, pipeline.now, out)?;
    } else if shown.generate_exceptions {
        exceptions::write(&judged, shown.generated_exception_ttl, pipeline.now, out)?;
    } else if shown.table {
        results::table(&judged, shown, out)?;
    } else {
        results::text(&judged, shown, summary, out)?;
    }
    out.flush()?;
    Ok(shown.exit_status(summary))
}

fn announce(inputs: &Inputs, out: &mut impl Write) -> Result<()> {
    let rules = inputs
        .policies
        .iter()
        .map(|loaded| if loaded.family == Family::Classic { loaded.policy().compiled_rules() } else { 1 });
    write!(out, "\nApplying {} policy rule(s) to {} resource(s)", rules.sum::<usize>(), inputs.subjects.len())?;
    if inputs.exceptions > 0 {
        write!(out, " with {} exception(s)", inputs.exceptions)?;
    }
    writeln!(out, "...")?;
    Ok(out.flush()?)
}

fn judge<'a>(pipeline: &Pipeline<'a>, subjects: &'a [Subject], with_positions: bool) -> Vec<Judged<'a>> {
    terminal::map("Applying", MANY_PAIRS / pipeline.policies.len().max(1), subjects, |subject| {
        let (form, resource) = (subject.form, &subject.document);
        let (mut verdicts, accounts) = match form {
            _ if with_positions => explain(pipeline, subject, None, Depth::Failures),
            Form::Resource => (pipeline.judge(resource, None), Vec::new()),
            _ => (pipeline.judge_payload(resource, form), Vec::new()),
        };
        verdicts.retain(|verdict| !verdict.results.is_empty() || verdict.stage == Stage::Mutate);
        verdicts.shrink_to_fit();
        Judged { resource, form, verdicts, subject, accounts }
    })
}

fn every_result<'a>(
    judged: &'a [Judged<'a>],
) -> impl Iterator<Item = (&'a Judged<'a>, &'a Verdict<'a>, &'a RuleResult<'a>)> {
    let verdicts = judged.iter().flat_map(|one| one.verdicts.iter().map(move |verdict| (one, verdict)));
    verdicts.flat_map(|(one, verdict)| verdict.results.iter().map(move |result| (one, verdict, result)))
}

impl Judged<'_> {
    fn key(&self) -> Key<'_> {
        Key::of(self.resource.root())
    }

    /// `<namespace>/<Kind>/<name>`.
    fn label(&self) -> String {
        let key = self.key();
        match self.form {
            Form::Resource => printable(&[key.namespace, key.kind, key.name].join("/")),
            form => format!("{} payload", form.mode()),
        }
    }
}

impl ResultFlags {
    fn outcome(&self, verdict: &Verdict<'_>, result: &RuleResult<'_>) -> Outcome {
        match verdict.loaded.policy().reported_outcome(result) {
            Outcome::Fail if self.is_audit_warning(verdict, result) => Outcome::Warn,
            outcome => outcome,
        }
    }

    /// `None` for a rule that gave no result.
    fn outcome_of(&self, account: &Account) -> Option<Outcome> {
        let is_audit_warning =
            self.audit_warn && matches!(account.stage, Stage::VerifyImages | Stage::Validate) && !account.is_enforced;
        account.result.map(|outcome| if outcome == Outcome::Fail && is_audit_warning { Outcome::Warn } else { outcome })
    }

    fn is_audit_warning(&self, verdict: &Verdict<'_>, result: &RuleResult<'_>) -> bool {
        self.audit_warn && matches!(verdict.stage, Stage::VerifyImages | Stage::Validate) && !result.denies()
    }

    fn exit_status(&self, summary: Summary) -> ExitCode {
        if summary.fail + summary.error > 0 {
            return ExitCode::FAILURE;
        } else if summary.warn > 0 && self.warn_exit_code != 0 {
            terminal::complain(format_args!("Error: exit as warnExitCode is {}", self.warn_exit_code));
        } else if summary.pass == 0 && self.warn_no_pass {
            terminal::complain("Error: exit as no objects satisfied policy");
        } else {
            return ExitCode::SUCCESS;
        }
        self.warn_exit_code.into()
    }
}
