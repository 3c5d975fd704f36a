//! `ephor fix`: brings old test files and policies up to date. Documents that need nothing keep their text.

mod policy;
mod test;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Map, Value};

use crate::input::{Source, Syntax, manifest_files};
use crate::test::file::{DEFAULT_NAME, find};
use crate::{terminal, yaml};

type Fields = Map<String, Value>;
/// Changes one document, and says what it did.
type Mend<'a> = &'a dyn Fn(&mut Fields) -> Vec<String>;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Replace outdated fields in test files, and remove repeats
    Test {
        #[command(flatten)]
        flags: Flags,
        /// The name of the test files
        #[arg(short, long, default_value = DEFAULT_NAME, value_name = "NAME")]
        file_name: String,
        /// Merge the results that differ only in their resources
        #[arg(long)]
        compress: bool,
    },
    /// Replace outdated filters and operators in classic policies
    Policy(Flags),
}

#[derive(Args)]
pub(crate) struct Flags {
    /// Files, or folders to search
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write the changes; without this they are only listed
    #[arg(long)]
    save: bool,
    /// Write them even where that drops comments
    #[arg(long)]
    force: bool,
}

pub(crate) fn run(command: &Command, out: &mut impl Write) -> Result<()> {
    match command {
        Command::Test { flags, file_name, compress } => {
            flags.fix(|path| find(path, file_name), &|fields| test::mend(fields, *compress), out)
        }
        Command::Policy(flags) => flags.fix(manifest_files, &policy::mend, out),
    }
}

impl Flags {
    fn fix(&self, find: impl Fn(&Path) -> Result<Vec<PathBuf>>, mend: Mend<'_>, out: &mut impl Write) -> Result<()> {
        let mut failures = 0;
        for file in self.paths.iter().map(|path| find(path)).collect::<Result<Vec<_>>>()?.concat() {
            writeln!(out, "Processing file ({})...", file.display())?;
            if let Err(error) = self.fix_file(&file, mend, out) {
                out.flush()?;
                terminal::complain(format_args!("Error: {error:#}"));
                failures += 1;
            }
        }
        ensure!(failures == 0, "{failures} file(s) could not be fixed");
        Ok(writeln!(out, "Done.")?)
    }

    fn fix_file(&self, file: &Path, mend: Mend<'_>, out: &mut impl Write) -> Result<()> {
        let source = Source::read(file)?;
        let mut edits = Vec::new();
        for manifest in source.documents(Syntax::Strict) {
            let manifest = manifest?;
            let Ok(mut fields) = manifest.json().to_typed::<Fields>() else { continue };
            let changes = mend(&mut fields);
            changes.iter().try_for_each(|change| writeln!(out, "  {change}"))?;
            if !changes.is_empty() {
                edits.push((manifest, Value::Object(fields)));
            }
        }
        if !self.save || edits.is_empty() {
            return Ok(());
        }
        let mut text = source.text.clone();
        for (manifest, mended) in edits.iter().rev() {
            let (span, has_comments) = manifest.body();
            if has_comments && !self.force {
                return Err(manifest.error("", "saving would drop this document's comments; --force does it anyway"));
            }
            let is_json = text.get(span.clone()).is_some_and(|old| old.starts_with('{'));
            let new = if is_json { format!("{mended:#}\n") } else { yaml::manifest(mended)? };
            text.replace_range(span, &if source.text.contains("\r\n") { new.replace('\n', "\r\n") } else { new });
        }
        replace(file, &text).with_context(|| format!("failed to write {}", file.display()))?;
        Ok(writeln!(out, "  saved")?)
    }
}

/// A full disk leaves the old file whole.
fn replace(file: &Path, text: &str) -> Result<()> {
    let file = fs::canonicalize(file)?;
    let mut new = tempfile::NamedTempFile::new_in(file.parent().context("it is in no folder")?)?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(fs::metadata(&file)?.permissions())?;
    Ok(new.persist(file).map(drop)?)
}

fn items(value: Option<&mut Value>) -> impl Iterator<Item = (usize, &mut Fields)> {
    let items = value.and_then(Value::as_array_mut).into_iter().flatten().enumerate();
    items.filter_map(|(index, item)| Some((index, item.as_object_mut()?)))
}
