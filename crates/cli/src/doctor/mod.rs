//! `ephor doctor`: checks a live install, Ephor's or Kyverno's, and says how to mend what it finds. It stores nothing.
//!
//! A check that cannot read what it needs is reported as not run, and never as passed.

mod availability;
mod certificates;
mod config_maps;
mod exceptions;
mod install;
mod needs;
mod policies;
mod report;
mod requests;
mod rights;
mod survey;
mod switching;
mod tree;
mod webhooks;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;

pub(crate) use self::install::Controller;
use self::report::{Findings, Report, Severity, Unchecked};
use self::survey::Survey;
use crate::cluster::Connection;

#[derive(Args)]
pub(crate) struct Flags {
    /// The namespace of the install; without it, every namespace is searched
    #[arg(short, long, default_value = "", hide_default_value = true)]
    namespace: String,
    /// How to print the findings
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    /// The least severity that makes the exit status 1
    #[arg(long, default_value = "error", value_name = "SEVERITY")]
    fail_on: Severity,
    /// Checks to leave out
    #[arg(long, value_delimiter = ',', value_name = "CHECK")]
    skip: Vec<Check>,
    /// The age from which an UpdateRequest counts as stuck
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = ephor_runtime::flags::duration)]
    stuck_after: Duration,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Check {
    Controllers,
    Webhooks,
    Probe,
    Certificates,
    Availability,
    Rights,
    ConfigMaps,
    Policies,
    UpdateRequests,
    Exceptions,
    Switching,
}

pub(crate) fn run(flags: &Flags, out: &mut impl Write) -> Result<ExitCode> {
    let survey = Survey::take(&flags.connection, &flags.namespace)?;
    let (mut findings, mut checked, mut unchecked) = (Findings::default(), Vec::new(), Vec::new());
    for &check in Check::value_variants().iter().filter(|check| !flags.skip.contains(check)) {
        match check.run(&survey, flags, &mut findings) {
            Ok(()) => checked.push(check),
            Err(cause) => unchecked.push(Unchecked { check, cause: format!("{cause:#}") }),
        }
    }
    let report = Report::new(survey.install().ok(), findings, checked, unchecked);
    match flags.output {
        Format::Text => report.write(out)?,
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?,
    }
    Ok(ExitCode::from(report.status(flags.fail_on)))
}

impl Check {
    fn run(self, survey: &Survey, flags: &Flags, found: &mut Findings) -> Result<()> {
        match self {
            Check::Controllers => install::check(survey, found),
            Check::Webhooks => webhooks::check(survey, found),
            Check::Probe => webhooks::probe(survey, found),
            Check::Certificates => certificates::check(survey, found),
            Check::Availability => availability::check(survey, found),
            Check::Rights => rights::check(survey, found),
            Check::ConfigMaps => config_maps::check(survey, found),
            Check::Policies => policies::check(survey, found),
            Check::UpdateRequests => requests::check(survey, flags.stuck_after, found),
            Check::Exceptions => exceptions::check(survey, found),
            Check::Switching => switching::check(survey, found),
        }
    }
}
