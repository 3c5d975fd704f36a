//! The steps of one review, without a cluster or a network: `cargo bench --workspace --bench engine`.

use std::hint::black_box;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use criterion::Criterion;
use ephor_formats::yaml;
use ephor_json::{Arena, Json};
use ephor_lookup::{Answers, Lookup};
use ephor_policy::{Options, Outcome, Policy, PolicySet, Request, Schemas, Stage, evaluate};

const POLICIES: [(&str, Stage, &str); 4] = [
    ("classic validate", Stage::Validate, include_str!("../../examples/no-privileged/policy.yaml")),
    ("classic mutate", Stage::Mutate, include_str!("../../examples/non-root-defaults/policy.yaml")),
    ("CEL validate", Stage::Validate, include_str!("../../examples/requests-and-limits/policy.yaml")),
    ("CEL mutate", Stage::Mutate, include_str!("../../examples/default-seccomp/policy.yaml")),
];

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let mut pod = ephor_bench::pod(0);
    // Which leaves the mutations something to do.
    pod.pointer_mut("/spec").and_then(|spec| spec.as_object_mut()?.remove("securityContext"));
    let (text, kept, mut scratch) = (ephor_bench::review(&pod).to_string(), Arena::new(), Arena::new());
    let review = Json::parse(&kept, &text)?.get("request").context("the review has no request")?;
    let (request, mut answers) = (Request::from_review(&kept, review)?, Answers::new(jiff::Timestamp::UNIX_EPOCH, 0));
    let schema = Schemas::built_in().answer("v1", "Pod").context("there is no schema for Pods")?;
    answers.insert(Lookup::Schema { api_version: "v1".into(), kind: "Pod".into() }, Ok(schema));

    criterion.bench_function("read a review", |bencher| {
        bencher.iter(|| {
            scratch.reset();
            black_box(Json::parse(&scratch, &text)).is_ok()
        });
    });
    for (name, stage, source) in POLICIES {
        let source = yaml::first_document(source)?;
        let compile = || Policy::compile(source.root(), &Options::default());
        criterion.bench_function(&format!("compile/{name}"), |bencher| bencher.iter(compile));

        let policies = PolicySet::new(compile().map(Arc::new), []);
        let active = *policies.candidates(&request).first().with_context(|| format!("{name} does not match"))?;
        let mut judge = || {
            scratch.reset();
            evaluate(active, stage, &request, &answers, &scratch).ok()
        };
        let results = judge().with_context(|| format!("{name} needs a lookup"))?.results;
        ensure!(results.iter().any(|result| result.outcome == Outcome::Pass), "{name} gives {results:?}");
        criterion.bench_function(&format!("evaluate/{name}"), |bencher| bencher.iter(&mut judge));
    }
    criterion.final_summary();
    Ok(())
}
