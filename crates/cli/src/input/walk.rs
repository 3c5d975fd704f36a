//! Finds files in folders.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use walkdir::{DirEntry, WalkDir};

/// Whether names that start with a dot are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hidden {
    Read,
    Skipped,
}

/// The wanted files at any depth, in order of name. Links to folders are not followed.
pub(crate) fn files_under(folder: &Path, hidden: Hidden, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let shown = |entry: &DirEntry| {
        hidden == Hidden::Read || entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(shown) {
        let path = entry.map_err(|error| unreadable(folder, &error))?.into_path();
        if wanted(&path) && !path.is_dir() {
            files.push(path.strip_prefix(".").map_or_else(|_| path.clone(), Path::to_owned));
        }
    }
    Ok(files)
}

fn unreadable(folder: &Path, error: &walkdir::Error) -> Error {
    let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
    anyhow!("failed to read {}: {cause}", error.path().unwrap_or(folder).display())
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

/// The path itself, or if it is a folder the manifests in it.
pub(crate) fn manifest_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    files_under(path, Hidden::Skipped, |file| has_extension(file, &["yaml", "yml", "json"]))
}
