//! Writes the objects that policies mutated or generated.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ephor_json::Document;
use ephor_policy::Stage;

use super::Judged;
use super::flags::ResultFlags;
use crate::input::has_extension;
use crate::pipeline::Verdict;
use crate::yaml;

pub(super) fn write(judged: &[Judged<'_>], flags: &ResultFlags, out: &mut impl Write) -> Result<()> {
    let verdicts = judged.iter().flat_map(|one| one.verdicts.iter().map(move |verdict| (one, verdict)));
    let mut verdicts = verdicts.filter(|(_, verdict)| matches!(verdict.stage, Stage::Mutate | Stage::Generate));
    let Some(path) = &flags.output else {
        return verdicts.try_for_each(|(one, verdict)| print(one, verdict, flags.for_pipe, out));
    };
    let is_file = has_extension(path, &["yaml", "yml"]);
    let mut files = BTreeMap::<PathBuf, String>::from_iter(is_file.then(|| (path.clone(), String::new())));
    for (one, verdict) in verdicts {
        let (name, trigger) = match verdict.stage {
            Stage::Mutate => (format!("{}-mutated.yaml", one.key().name), Some(&*verdict.object)),
            _ => (format!("{}-generated.yaml", verdict.loaded.policy().identity().name), None),
        };
        // A name comes from a resource, and must not lead out of the folder.
        let file = if is_file { path.clone() } else { path.join(name.replace(['/', '\\', ':'], "_")) };
        for object in trigger.into_iter().chain(others(verdict)) {
            files.entry(file.clone()).or_default().extend([&yaml::text(object)?, "\n---\n"]);
        }
    }
    files
        .iter()
        .try_for_each(|(file, text)| save(file, text).with_context(|| format!("failed to write {}", file.display())))
}

fn save(file: &Path, text: &str) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(file, text)
}

/// The patched targets, or the generated objects.
fn others<'a>(verdict: &'a Verdict<'_>) -> impl Iterator<Item = &'a Document> {
    verdict.results.iter().flat_map(|result| &result.objects).map(|desired| &desired.object)
}

fn print(one: &Judged<'_>, verdict: &Verdict<'_>, for_pipe: bool, out: &mut impl Write) -> Result<()> {
    let heading = format!("\npolicy {} applied to {}:", verdict.loaded.policy().identity().name, one.label());
    let heading = if for_pipe { "" } else { &heading };
    if verdict.stage == Stage::Generate {
        for object in others(verdict) {
            write!(out, "{heading}\n{}\n---\n\nGenerate:\nGeneration completed successfully.", yaml::text(object)?)?;
        }
        return Ok(());
    }
    write!(out, "{heading}\n{}\n---", yaml::text(&verdict.object)?)?;
    for (number, target) in others(verdict).enumerate() {
        write!(out, "{}\n{}\n---", if number == 0 { "\npatched targets: \n" } else { "" }, yaml::text(target)?)?;
    }
    Ok(write!(out, "\n\n\nMutation:\nMutation has been applied successfully.")?)
}
