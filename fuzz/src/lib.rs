//! Fuzz targets for the parsers and evaluators that are Ephor's own. `cargo xtask fuzz` runs one.
//!
//! A target panics if its input shows a flaw. libFuzzer adds the limits on time and memory.

mod expressions;
mod formats;
mod policies;
mod registry;

use ephor_json::Document;
use ephor_lookup::{Answers, Failure};

pub struct Target {
    pub name: &'static str,
    /// Returns whether the input got past the parser.
    pub run: fn(&[u8]) -> bool,
    seeds: Seeds,
}

enum Seeds {
    /// One on each line.
    Lines(&'static str),
    /// Parted by lines of `===`.
    Sections(&'static str),
    Files(&'static [&'static [u8]]),
}

macro_rules! seeds {
    ($file:literal) => {
        include_str!(concat!("../seeds/", $file))
    };
}
use seeds;

macro_rules! text_target {
    ($name:literal, $run:path, $seeds:expr) => {
        Target { name: $name, run: |input| std::str::from_utf8(input).is_ok_and($run), seeds: $seeds }
    };
}

pub const TARGETS: &[Target] = &[
    text_target!("cel", expressions::cel, Seeds::Lines(seeds!("cel.txt"))),
    text_target!("jmespath", expressions::jmespath, Seeds::Lines(seeds!("jmespath.txt"))),
    text_target!("templates", expressions::template, Seeds::Lines(seeds!("templates.txt"))),
    text_target!("formats", formats::scalars, Seeds::Lines(seeds!("formats.txt"))),
    text_target!("references", registry::reference, Seeds::Lines(seeds!("references.txt"))),
    text_target!("patterns", policies::pattern, Seeds::Lines(seeds!("patterns.txt"))),
    text_target!("policies", policies::manifests, Seeds::Sections(seeds!("policies.txt"))),
    text_target!("reviews", policies::review, Seeds::Sections(seeds!("reviews.txt"))),
    Target { name: "signatures", run: registry::signature, seeds: Seeds::Files(registry::SIGNATURES) },
];

impl Target {
    pub fn seeds(&self) -> Vec<&'static [u8]> {
        match self.seeds {
            Seeds::Lines(text) => text.lines().map(str::as_bytes).collect(),
            Seeds::Sections(text) => text.split("===\n").map(str::as_bytes).collect(),
            Seeds::Files(files) => files.to_vec(),
        }
    }
}

/// Every lookup fails. The budget is small, so that a slow input is one whose work is not charged.
fn answers() -> Answers {
    let mut answers = Answers::new(jiff::Timestamp::UNIX_EPOCH, 0);
    answers.close(Failure::NoSource);
    answers.limit_steps(100_000);
    answers
}

fn pod() -> &'static Document {
    static POD: std::sync::LazyLock<Document> =
        std::sync::LazyLock::new(|| Document::parse(seeds!("pod.json")).unwrap_or_default());
    &POD
}

#[test]
fn every_seed_gets_past_its_parser() {
    assert_eq!(pod().root().text_at(&["kind"]), "Pod");
    let stuck = |target: &Target| {
        let seeds = target.seeds().into_iter().filter(|seed| !(target.run)(seed));
        seeds.map(|seed| format!("{}: {}", target.name, String::from_utf8_lossy(seed))).collect::<Vec<_>>()
    };
    assert_eq!(TARGETS.iter().flat_map(stuck).collect::<Vec<_>>(), [""; 0]);
}
