//! `cargo xtask bench layout`: writes `layout/functions.ld` from what the controllers run under Valgrind.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Binaries, Cluster, build, project_root};
use regex::Regex;

use super::load::Generator;
use super::training::{self, REVIEWS};
use super::{cpu_at_rest, show};

const SCRIPT: &str = "layout/functions.ld";
const PROGRAMS: [&str; 2] = ["ephor-admission", "ephor-reports"];
const PODS: usize = 1000;

pub(super) fn run(binaries: &Binaries) -> Result<()> {
    let generator = Generator::new(binaries)?;
    let (sandbox, programs) = (&generator.sandbox, build(&generator.sandbox, binaries, &PROGRAMS)?);
    for (name, program) in &programs {
        let options =
            "--tool=callgrind --demangle=no --separate-recs=1 --compress-strings=no --callgrind-out-file=\"$0.calls\"";
        let wrapper = format!("#!/bin/sh\nexec valgrind {options} '{}' \"$@\"\n", program.display());
        fs::set_permissions(sandbox.write(name, &wrapper)?, fs::Permissions::from_mode(0o755))?;
    }
    exercise(&generator, &Cluster::start_with(&Binaries::Folder(sandbox.path("")))?)?;

    let [admission, reports] = PROGRAMS.map(|name| calls(&sandbox.path(&format!("{name}.calls"))));
    let (admission, reports, mut placed) = (admission?, reports?, BTreeSet::new());
    let mut script = String::from("/* Written by `cargo xtask bench layout`. */\nSECTIONS {\n.text.used : {\n");
    for (title, calls, least) in [
        ("For each review", &admission, REVIEWS / 2),
        ("For each scanned object", &reports, PODS / 2),
        ("Now and then, in admission", &admission, 0),
        ("Now and then, in reports", &reports, 0),
    ] {
        let names = calls.iter().filter(|(name, count)| **count >= least && placed.insert(*name));
        // The compiler may put `.hot` or `.unlikely` before a name.
        let lines: Vec<String> = names.map(|(name, _)| format!("*(.text*.{name})\n")).collect();
        show(title, lines.len() as f64);
        script += &format!("/* {title} */\n{}", lines.concat());
    }
    Ok(fs::write(project_root().join(SCRIPT), script + "*(.text.startup*)\n}\n} INSERT BEFORE .text;\n")?)
}

fn exercise(generator: &Generator, cluster: &Cluster) -> Result<()> {
    training::create_pods(generator, cluster, "/api/v1/namespaces/default/pods", PODS)?;
    let mut admission = training::admit(generator, cluster)?;
    let mut reports = cluster.reports(&[])?;
    super::scan::await_reports(&mut cluster.audit()?, PODS * 9 / 10)?;
    cpu_at_rest(&[&reports])?;
    reports.stop().and(admission.stop())
}

/// How often functions were called, by patterns of their names that hold in other builds too.
fn calls(profile: &Path) -> Result<BTreeMap<String, usize>> {
    let text = fs::read_to_string(profile).with_context(|| format!("failed to read {}", profile.display()))?;
    let changing = Regex::new(r"17h[0-9a-f]{16}E.*|Cs[0-9A-Za-z]{10,11}_|\d+_\d+_\d+")?;
    let mut calls = BTreeMap::new();
    for found in Regex::new(r"(?m)^cfn=([A-Za-z_][\w$.]*)\ncalls=(\d+)")?.captures_iter(&text) {
        let (_, [name, count]) = found.extract();
        *calls.entry(changing.replace_all(name, "*").into_owned()).or_default() += count.parse::<usize>()?;
    }
    ensure!(
        calls.keys().any(|name| name.contains("ephor_policy")),
        "the programs have no symbols; set CARGO_PROFILE_RELEASE_STRIP=false"
    );
    Ok(calls)
}
