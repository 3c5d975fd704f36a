//! `ephor`: applies and tests policies without a cluster, with the flags, files and exit codes of Kyverno's CLI.
//!
//! It holds no policy logic. It reads files, invents requests, answers lookups, and lays out what the core says.

mod apply;
mod cluster;
mod convert;
mod create;
mod doctor;
mod explain;
mod fix;
mod input;
mod jp;
mod junit;
mod kinds;
mod migrate;
mod oci;
mod pipeline;
mod preview;
mod sources;
mod table;
mod terminal;
mod test;
mod ui;
mod world;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, panic, thread};

use anyhow::{Result, bail};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser};
use ephor_formats::yaml;
use ephor_runtime::flags::go_switch;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Kyverno's log flags, which pipelines pass and which have no log to steer here.
const LOG_OPTIONS: [&str; 6] =
    ["log_backtrace_at", "log_dir", "log_file", "log_file_max_size", "stderrthreshold", "vmodule"];
const LOG_SWITCHES: [&str; 6] =
    ["add_dir_header", "alsologtostderr", "logtostderr", "one_output", "skip_headers", "skip_log_headers"];

/// Applies and tests Kubernetes policies
#[derive(Parser)]
#[command(name = "ephor", version)]
enum Command {
    /// Apply policies to resources in files or in a cluster
    Apply(Box<apply::Flags>),
    /// Show why each rule passes, fails or does not apply to a resource
    Explain(Box<explain::Flags>),
    /// Show what a change of policies would do, and write nothing
    Preview(Box<preview::Flags>),
    /// Check that policies give the results that test files expect
    Test(test::Flags),
    /// Print classic policies and their exceptions as CEL kinds, checked against the originals
    Convert(convert::Flags),
    /// Try JMESPath expressions
    #[command(subcommand)]
    Jp(jp::Command),
    /// Write a first version of a test file, an exception or another file
    Create(create::Flags),
    /// Bring old test files and policies up to date
    #[command(subcommand)]
    Fix(fix::Command),
    /// Check a live install of Ephor or Kyverno, and say how to mend it
    Doctor(doctor::Flags),
    /// Store the objects of CRDs in their current version
    Migrate(migrate::Flags),
    /// Browse the cluster's policy reports on this machine
    Ui(ui::Flags),
    /// Push policies to a registry, and pull them
    #[command(subcommand)]
    Oci(oci::Command),
    /// Print a script that completes commands in a shell
    Completion { shell: clap_complete::Shell },
    /// Print the version
    Version,
    #[command(hide = true)]
    Docs(Refused),
}

/// The arguments of a command that only Kyverno has.
#[derive(clap::Args)]
struct Refused {
    #[arg(allow_hyphen_values = true)]
    _arguments: Vec<String>,
}

fn main() -> ExitCode {
    // The size of the first thread's stack is the system's choice.
    match thread::Builder::new().stack_size(terminal::STACK).spawn(parse_and_run) {
        Ok(thread) => thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
        Err(error) => {
            terminal::complain(format_args!("Error: failed to start a thread: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn parse_and_run() -> ExitCode {
    let command = match grammar().try_get_matches().and_then(|matches| Command::from_arg_matches(&matches)) {
        Ok(command) => command,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    let mut out = terminal::output();
    let status = run(command, &mut out);
    let flushed = out.flush();
    status.and_then(|status| Ok(flushed.map(|()| status)?)).unwrap_or_else(|error| {
        terminal::complain(format_args!("Error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command, out: &mut impl Write) -> Result<ExitCode> {
    match command {
        Command::Apply(flags) => return apply::run(&flags, out),
        Command::Explain(flags) => explain::run(*flags, out)?,
        Command::Preview(flags) => return preview::run(&flags, out),
        Command::Doctor(flags) => return doctor::run(&flags, out),
        Command::Test(flags) => test::run(&flags, out)?,
        Command::Convert(flags) => return convert::run(&flags, out),
        Command::Jp(command) => jp::run(command, out)?,
        Command::Create(flags) => create::run(flags, out)?,
        Command::Fix(command) => fix::run(&command, out)?,
        Command::Migrate(flags) => migrate::run(&flags, out)?,
        Command::Ui(flags) => ui::run(&flags, out)?,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut grammar(), program_name(), &mut script);
            out.write_all(&script)?;
        }
        // Scripts read these three lines, and Kyverno too prints dashes for what a build does not record.
        Command::Version => writeln!(out, "Version: {}\nTime: ---\nGit commit ID: ---", env!("CARGO_PKG_VERSION"))?,
        Command::Oci(command) => oci::run(&command, out)?,
        Command::Docs(_) => bail!("Ephor writes no manual pages; every command has --help"),
    }
    Ok(ExitCode::SUCCESS)
}

/// `ephor`, or the name of a link to it, such as `kyverno` or `kubectl-ephor`.
fn program_name() -> String {
    let path = env::args_os().next().map(PathBuf::from).unwrap_or_default();
    path.file_stem().map_or_else(|| "ephor".into(), |name| name.to_string_lossy().into())
}

fn grammar() -> clap::Command {
    let inert = |name: &'static str| Arg::new(name).long(name).global(true).hide(true);
    let command = Command::command().bin_name(program_name().replace("kubectl-", "kubectl "));
    let command = command.arg(inert("v").short('v')).args(LOG_OPTIONS.map(inert));
    as_in_go(command.args(LOG_SWITCHES.map(|name| inert(name).action(ArgAction::SetTrue))))
}

/// In Go's programs a switch also takes `=true` or `=false`, and the last of a repeated flag counts.
fn as_in_go(command: clap::Command) -> clap::Command {
    let with_value = |arg: Arg| match arg.get_action() {
        ArgAction::SetTrue => {
            let arg = go_switch(arg);
            let is_off = arg.get_default_values() == ["false"];
            arg.hide_default_value(is_off)
        }
        _ => arg,
    };
    command.args_override_self(true).mut_args(with_value).mut_subcommands(as_in_go)
}
