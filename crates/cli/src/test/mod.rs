//! `ephor test`: finds test files, runs each, and counts the rows that differ from what they expect.

mod compare;
pub(crate) mod file;
mod output;
mod rows;
mod selector;
mod setup;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, bail, ensure};
use clap::Args;

use self::file::Test;
use self::output::{Format, Printer};
use self::selector::Selector;
use self::setup::Log;
use crate::input::Checkout;
use crate::table::{Layout, Row};
use crate::terminal;

const MANY_TESTS: usize = 4;

#[derive(Args)]
pub(crate) struct Flags {
    /// Folders to search for test files, test files, or git URLs
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The name of the test files
    #[arg(short, long, default_value = file::DEFAULT_NAME, value_name = "NAME")]
    file_name: String,
    /// Check only the expected results that match
    #[arg(short, long, default_value = "policy=*,rule=*,resource=*", value_name = "TERMS")]
    test_case_selector: Selector,
    /// Print the rows in this format, in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output_format: Option<Format>,
    /// The branch of a git URL, whose path is then a folder
    #[arg(short = 'b', long, value_name = "BRANCH")]
    git_branch: Option<String>,
    /// Read image data from registries
    #[arg(long)]
    registry: bool,
    /// Print only the rows that fail
    #[arg(long)]
    fail_only: bool,
    /// Add each rule's message
    #[arg(long)]
    detailed_results: bool,
    /// Use no colour
    #[arg(long)]
    remove_color: bool,
    /// Fail if no test is found
    #[arg(long)]
    require_tests: bool,
}

pub(crate) fn run(flags: &Flags, out: &mut impl Write) -> Result<()> {
    let checkouts = flags.paths.iter().map(|path| Checkout::of(path, flags.git_branch.as_deref(), None));
    let checkouts = checkouts.collect::<Result<Vec<_>>>()?;
    let mut tests = find(&checkouts, &flags.file_name, out)?;
    if tests.is_empty() {
        ensure!(!flags.require_tests, "no tests found");
        return Ok(writeln!(out, "No test yamls available")?);
    }
    tests.iter_mut().for_each(|test| flags.test_case_selector.narrow(&mut test.spec.results));
    tests.retain(|test| !test.spec.results.is_empty());

    let colour = !flags.remove_color && flags.output_format.is_none() && terminal::has_colour();
    let printer = Printer { format: flags.output_format, layout: Layout { messages: flags.detailed_results, colour } };
    let (mut total, mut failed) = (0, Vec::new());
    for (log, rows) in terminal::map("Testing", MANY_TESTS, &tests, |test| run_one(test, flags.registry)) {
        log.lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        out.flush()?;
        terminal::warn(&log.warnings);
        let rows = rows.map_err(|cause| anyhow::anyhow!("failed to run test ({cause:#})"))?;
        if !flags.fail_only {
            printer.rows(out, &rows)?;
        }
        total += rows.len();
        failed.extend(rows.into_iter().filter(Row::failed));
    }
    let count = failed.len();
    if flags.fail_only {
        writeln!(out, "\nTest Summary: {count} out of {total} tests failed\n")?;
    } else {
        writeln!(out, "\nTest Summary: {} tests passed and {count} tests failed\n", total - count)?;
    }
    if count > 0 {
        if flags.fail_only {
            printer.failures(out, failed)?;
        }
        bail!("{count} tests failed");
    }
    Ok(())
}

/// Reads every test before any runs.
fn find(checkouts: &[Checkout], name: &str, out: &mut impl Write) -> Result<Vec<Test>> {
    let (mut tests, mut errors) = (Vec::new(), Vec::<(PathBuf, Error)>::new());
    for checkout in checkouts {
        for path in file::find(&checkout.path, name).context("failed to load tests")? {
            match Test::read(&path) {
                Ok(found) => tests.extend(found),
                Err(error) => errors.push((path, error)),
            }
        }
    }
    if errors.is_empty() {
        return Ok(tests);
    }
    writeln!(out, "Test errors:")?;
    for (path, error) in &errors {
        writeln!(out, "  Path: {}\n    Error: {error:#}", path.display())?;
    }
    bail!("found {} errors after loading tests", errors.len())
}

fn run_one(test: &Test, reads_registries: bool) -> (Log, Result<Vec<Row>>) {
    let mut log = Log::default();
    let rows = setup::prepare(test, &mut log).map(|mut setup| {
        setup.world.reads_registries = reads_registries;
        rows::check(test, &setup, &mut log)
    });
    (log, rows)
}
