//! `ephor convert`: prints classic policies and their exceptions as CEL kinds, if both forms agree on a self-check.

mod check;
mod difference;
mod effect;
mod inputs;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Error, Result, anyhow};
use ephor_convert::{Conversion, Style};
use ephor_formats::yaml;

use self::inputs::{Classic, Inputs};
use crate::input::resources::Key;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Files or folders of policies and their exceptions; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Resources to compare both forms on, besides those that are made up
    #[arg(short, long = "resource", alias = "resources", value_name = "PATH", value_delimiter = ',')]
    resources: Vec<PathBuf>,
    /// CustomResourceDefinitions, which give their kinds' plural and the types of their fields
    #[arg(long, alias = "crd-path", value_name = "PATH", value_delimiter = ',')]
    crd_paths: Vec<PathBuf>,
    /// Keep wildcards inside a resource's own values working, at the price of longer expressions
    #[arg(long)]
    exact: bool,
    /// How many objects the self-check makes up for each policy
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    samples: u16,
}

pub(crate) fn run(flags: &Flags, out: &mut impl Write) -> Result<ExitCode> {
    let inputs = Inputs::load(flags)?;
    let styles = if flags.exact { &[Style::Exact][..] } else { &[Style::Plain, Style::Patches, Style::Exact] };
    let (mut converted, mut requests, mut separator) = (0, 0, "");
    let mut taken = BTreeSet::new();
    for classic in &inputs.policies {
        let name = classic.key();
        let checked = convert(classic, &inputs, styles, flags.samples.into());
        match checked.and_then(|checked| claim_names(classic, &checked.0, &mut taken).map(|()| checked)) {
            Ok((conversion, compared)) => {
                for document in conversion.policies.iter().chain(&conversion.exceptions) {
                    write!(out, "{separator}{document}")?;
                    separator = "---\n";
                }
                out.flush()?;
                terminal::warn(conversion.notes.iter().map(|note| format!("{name}: {note}")));
                (converted, requests) = (converted + 1, requests + compared);
            }
            Err(cause) => terminal::complain(format_args!("Left out {name}: {cause:#}")),
        }
    }
    inputs.left_out.iter().for_each(|cause| terminal::complain(format_args!("Left out {cause:#}")));
    let all = inputs.policies.len();
    let checked = if converted == 0 { String::new() } else { format!("; both forms agree on {requests} requests") };
    terminal::complain(format_args!(
        "Converted {converted} of {all} {}{checked}.",
        if all == 1 { "policy" } else { "policies" }
    ));
    Ok(if converted == all && inputs.left_out.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Of two objects with one kind and name, a cluster would keep only the second.
fn claim_names(classic: &Classic, conversion: &Conversion, taken: &mut BTreeSet<String>) -> Result<()> {
    let mut own = BTreeSet::new();
    for text in conversion.policies.iter().chain(&conversion.exceptions) {
        let title = Key::of(yaml::first_document(text)?.root()).title();
        if taken.contains(&title) || !own.insert(title.clone()) {
            let cause = format!("the output would have {title} twice; rename a policy, a rule or an exception");
            return Err(classic.manifest.error("metadata.name", cause));
        }
    }
    taken.append(&mut own);
    Ok(())
}

/// The first style that passes the check, and on how many requests.
fn convert(classic: &Classic, inputs: &Inputs, styles: &[Style], samples: usize) -> Result<(Conversion, usize)> {
    let original = classic.compile()?;
    let exceptions: Vec<_> = classic.exceptions.iter().map(|exception| exception.json()).collect();
    let mut failed: Option<(Vec<String>, Error)> = None;
    for &style in styles {
        let conversion = ephor_convert::convert(classic.manifest.json(), &exceptions, &inputs.catalog, style);
        let mut conversion = conversion.map_err(|refusal| classic.manifest.error(&refusal.field, refusal.reason))?;
        let texts = conversion.policies.iter().chain(&conversion.exceptions).cloned().collect();
        if failed.as_ref().is_some_and(|(tried, _)| *tried == texts) {
            continue;
        }
        match check::compare(classic, &original, &mut conversion, &inputs.resources, samples) {
            Ok(requests) => return Ok((conversion, requests)),
            Err(cause) => failed = Some((texts, cause)),
        }
    }
    Err(failed.map_or_else(|| anyhow!("there is no style to convert it in"), |failed| failed.1))
}
