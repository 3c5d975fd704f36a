//! The flags of `ephor apply`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use crate::sources::Sources;

#[derive(Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    pub(super) sources: Sources,
    #[command(flatten)]
    pub(super) results: ResultFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub(super) struct ResultFlags {
    /// Write mutated and generated objects to this .yaml file, or into this folder
    #[arg(short, long, value_name = "PATH")]
    pub(super) output: Option<PathBuf>,
    /// Leave the progress lines out, for a pipe
    #[arg(short = 'i', long = "stdin")]
    pub(super) for_pipe: bool,
    /// Print reports
    #[arg(short, long)]
    pub(super) policy_report: bool,
    /// The format of reports; or, for a code scanner or a CI server, of the results
    #[arg(long, default_value = "yaml", value_name = "FORMAT")]
    pub(super) output_format: Format,
    /// Print an exception for each failure
    #[arg(long)]
    pub(super) generate_exceptions: bool,
    /// How long those exceptions last
    #[arg(long, default_value = "720h", value_name = "DURATION", value_parser = ephor_formats::duration::parse)]
    pub(super) generated_exception_ttl: i64,
    /// Print a table
    #[arg(short, long)]
    pub(super) table: bool,
    /// Add each rule's message to the table
    #[arg(long)]
    pub(super) detailed_results: bool,
    /// Use no colour
    #[arg(long)]
    pub(super) remove_color: bool,
    /// Count a failure that a cluster would not deny as a warning
    #[arg(long)]
    pub(super) audit_warn: bool,
    /// The exit status if there are warnings, and no failure or error
    #[arg(long, default_value_t = 0, value_name = "STATUS")]
    pub(super) warn_exit_code: u8,
    /// Also use that status if nothing passed
    #[arg(long)]
    pub(super) warn_no_pass: bool,
    /// Say how long loading and applying took
    #[arg(long)]
    pub(super) show_performance: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    Json,
    Yaml,
    Sarif,
    Junit,
}

impl Flags {
    pub(super) fn check(&self) -> Result<()> {
        let (sources, results) = (&self.sources, &self.results);
        sources.check()?;
        ensure!(!sources.policies.is_empty(), "require policy");
        ensure!(
            !sources.resources.is_empty() || sources.payloads().next().is_some() || sources.cluster.enabled,
            "resource file(s) or cluster required"
        );
        ensure!(
            !(results.has_positions() && (results.policy_report || results.generate_exceptions || results.table)),
            "SARIF and JUnit cannot be printed with --policy-report, --generate-exceptions or --table"
        );
        Ok(())
    }
}

impl ResultFlags {
    pub(super) fn has_positions(&self) -> bool {
        matches!(self.output_format, Format::Sarif | Format::Junit)
    }
}
