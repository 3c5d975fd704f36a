//! Runs the commands that Markdown pages show, and compares what they print.
//!
//! A code block whose first line is `# <path>` is saved under that path. In a `console` block, a line that starts with
//! `$ ` is a command, and the lines up to the next are its standard output and error. `...` stands for any lines.
#![cfg(test)]

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn check(page: &str) {
    let (text, folder) = (fs::read_to_string(Path::new(ROOT).join(page)).unwrap(), tempfile::tempdir().unwrap());
    let (mut status, mut commands) = (0, 0);
    for block in text.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        if language == "console" {
            for step in format!("\n{body}").split("\n$ ").skip(1) {
                let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
                let printed;
                (printed, status) = run(&command.replace("$?", &status.to_string()), folder.path());
                let shown = fits(&lines(expected), &lines(&printed));
                assert!(shown, "{page}: $ {command}\n--- it shows\n{expected}\n--- but this was printed\n{printed}");
                commands += 1;
            }
        } else if let Some(name) = body.lines().next().and_then(|line| line.strip_prefix("# ")) {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, body).unwrap();
        }
    }
    assert!(commands > 0, "{page} shows no command");
}

fn run(command: &str, folder: &Path) -> (String, i32) {
    let binaries = Path::new(env!("CARGO_BIN_EXE_ephor")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec 2>&1; {command}")]).current_dir(folder).stdin(Stdio::null());
    let done = shell.env_clear().env("PATH", path).env("PROJECT", ROOT).output().unwrap();
    (String::from_utf8(done.stdout).unwrap(), done.status.code().unwrap())
}

fn lines(text: &str) -> Vec<&str> {
    text.trim_start_matches('\n').trim_end().lines().map(str::trim_end).collect()
}

fn fits(expected: &[&str], printed: &[&str]) -> bool {
    match expected.split_first() {
        Some((&"...", rest)) => (0..=printed.len()).any(|skipped| fits(rest, &printed[skipped..])),
        Some((line, rest)) => printed.first() == Some(line) && fits(rest, &printed[1..]),
        None => printed.is_empty(),
    }
}

#[test]
fn the_tutorial_shows_what_happens() {
    check("docs/tutorial.md");
}

#[test]
fn the_manual_shows_what_happens() {
    check("docs/cli.md");
}

#[test]
fn explain_points_at_what_decided() {
    check("docs/explain.md");
    check("crates/cli/tests/transcripts/explain.md");
}

#[test]
fn no_output_has_a_secrets_data() {
    check("crates/cli/tests/transcripts/secrets.md");
}

#[test]
fn preview_lists_what_would_change() {
    check("docs/preview.md");
    check("crates/cli/tests/transcripts/preview.md");
}

#[test]
fn kubernetes_own_policies_run_with_their_bindings() {
    check("crates/cli/tests/transcripts/native.md");
}

#[test]
fn payloads_reach_the_policies_of_their_mode() {
    check("crates/cli/tests/transcripts/payloads.md");
}

#[test]
fn apply_reports_results_in_every_format() {
    check("crates/cli/tests/transcripts/apply.md");
}

#[test]
fn test_tells_right_expectations_from_wrong() {
    check("crates/cli/tests/transcripts/test.md");
}

#[test]
fn messy_files_are_read_and_broken_ones_located() {
    check("crates/cli/tests/transcripts/input.md");
}

#[test]
fn the_other_commands_work() {
    check("crates/cli/tests/transcripts/tools.md");
}

#[test]
fn classic_policies_convert_or_are_left_out() {
    check("docs/convert.md");
    check("crates/cli/tests/transcripts/convert.md");
}
