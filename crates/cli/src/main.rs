//! `ephor`: applies and tests policies without a cluster, with the flags, files and exit codes of Kyverno's CLI.
//!
//! It holds no policy logic. It reads files, invents requests, answers lookups, and lays out what the core says.

mod apply;
mod input;
mod jp;
mod kinds;
mod pipeline;
mod table;
mod terminal;
mod test;
mod world;
mod yaml;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser};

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
    /// Check that policies give the results that test files expect
    Test(test::Flags),
    /// Try JMESPath expressions
    #[command(subcommand)]
    Jp(jp::Command),
}

fn main() -> ExitCode {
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
        Command::Test(flags) => test::run(&flags, out)?,
        Command::Jp(command) => jp::run(command, out)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn grammar() -> clap::Command {
    let inert = |name: &'static str| Arg::new(name).long(name).global(true).hide(true);
    let command = Command::command().arg(inert("v").short('v')).args(LOG_OPTIONS.map(inert));
    as_in_go(command.args(LOG_SWITCHES.map(|name| inert(name).action(ArgAction::SetTrue))))
}

/// In Go's programs a switch also takes `=true` or `=false`, and the last of a repeated flag counts.
fn as_in_go(command: clap::Command) -> clap::Command {
    let with_value = |arg: Arg| match arg.get_action() {
        ArgAction::SetTrue => {
            let arg = if arg.get_default_values().is_empty() { arg.default_value("false") } else { arg };
            let arg = arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).default_missing_value("true");
            let hidden = arg.get_default_values() == ["false"];
            let arg = arg.value_parser(clap::builder::BoolishValueParser::new()).value_name("BOOL");
            arg.hide_possible_values(true).hide_default_value(hidden)
        }
        _ => arg,
    };
    command.args_override_self(true).mut_args(with_value).mut_subcommands(as_in_go)
}
