//! An image's only layer: the binary, the libraries that it loads, and the roots that it trusts.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tar::{Builder, EntryType, Header};

/// A tar file, which is the same for the same inputs.
pub(super) fn archive(name: &str, binary: &Path, ca_certificates: &Path) -> Result<Vec<u8>> {
    let read = |path: &Path| fs::read(path).with_context(|| format!("failed to read {}", path.display()));
    let mut files = vec![
        (name.to_owned(), 0o755, read(binary)?),
        ("etc/ssl/certs/ca-certificates.crt".into(), 0o644, read(ca_certificates)?),
    ];
    // It prints no path for a static binary.
    let listed = Command::new("ldd").arg(binary).output().context("failed to run ldd")?;
    for library in libraries(&String::from_utf8(listed.stdout)?)? {
        files.push((library.trim_start_matches('/').into(), 0o755, read(Path::new(library))?));
    }
    let folders = files.iter().flat_map(|(path, ..)| Path::new(path).ancestors().skip(1));
    let folders: std::collections::BTreeSet<_> = folders.filter(|folder| *folder != Path::new("")).collect();

    let mut archive = Builder::new(Vec::new());
    let mut append = |path: &Path, kind, mode, content: &[u8]| {
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, content)
    };
    for folder in folders {
        append(folder, EntryType::Directory, 0o755, &[])?;
    }
    for (path, mode, content) in &files {
        append(Path::new(path), EntryType::Regular, *mode, content)?;
    }
    Ok(archive.into_inner()?)
}

/// The paths in what `ldd` prints.
fn libraries(listed: &str) -> Result<Vec<&str>> {
    ensure!(!listed.contains("not found"), "a library is missing:\n{listed}");
    // glibc took libpthread in with the same release as its DNS resolver.
    ensure!(!listed.contains("libpthread"), "before 2.34, glibc cannot resolve names by itself; use the Dockerfile");
    Ok(listed.split_whitespace().filter(|word| word.starts_with('/')).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_complete_set_of_libraries_is_packed() {
        let listed = "\tlinux-vdso.so.1 (0x1)\n\tlibc.so.6 => /lib/libc.so.6 (0x2)\n\t/lib64/ld.so.2 (0x3)\n";
        assert_eq!(libraries(listed).unwrap(), ["/lib/libc.so.6", "/lib64/ld.so.2"]);
        assert!(libraries("\tstatically linked\n").unwrap().is_empty());
        assert!(libraries("\tlibz.so.1 => not found\n").is_err());
        assert!(libraries("\tlibpthread.so.0 => /lib/libpthread.so.0 (0x2)\n").is_err());
    }
}
