//! The reference of metrics. A metric is registered only when it is first used, so they are read from the source.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use walkdir::WalkDir;

use super::{code, table};

const INTRODUCTION: &str = "# Metrics

A series appears when it first has a value. The chart's `metricsConfig` drops some of these labels; see
[monitoring](../monitoring.md).

";

pub(super) fn page(root: &Path) -> Result<String> {
    let mut rows = Vec::new();
    for entry in WalkDir::new(root.join("crates")) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            rows.extend(read(&fs::read_to_string(&path)?).with_context(|| format!("in {}", path.display()))?);
        }
    }
    rows.sort();
    let page = INTRODUCTION.to_owned() + &table(["Metric", "Type", "Labels", "Meaning"], rows);
    let selector = Regex::new(r"\b((?:kyverno|ephor)_\w+?)(?:_sum|_count|_bucket)?\{")?;
    for file in ["alerts.yaml", "dashboard.yaml"] {
        let queries = fs::read_to_string(root.join(super::CHART).join("files").join(file))?;
        for found in selector.captures_iter(&queries) {
            let (_, [name]) = found.extract();
            ensure!(page.contains(&code(name)), "{file} asks for {name}, which is no metric");
        }
    }
    Ok(page)
}

fn read(source: &str) -> Result<Vec<[String; 4]>> {
    let starts = ["counter", "gauge", "histogram"].map(|kind| format!("Metric::{kind}("));
    let expected: usize = starts.iter().map(|start| source.matches(start).count()).sum();
    if expected == 0 {
        return Ok(Vec::new());
    }
    let call = Regex::new(r#"Metric::(\w+)\(\s*"(\w+)",\s*("[^"]*"|\w+),\s*(&\[[^\]]*\]|\w+),?\s*\)"#)?;
    let mut rows = Vec::new();
    for found in call.captures_iter(source) {
        let (before, _) = source.split_at(found.get_match().start());
        let (_, [kind, name, help, labels]) = found.extract();
        let labels: Vec<_> = strings(labels, before)?.into_iter().map(code).collect();
        rows.push([code(name), kind.into(), labels.join(", "), strings(help, before)?.concat()]);
    }
    ensure!(rows.len() == expected, "a metric's name must be a literal, and its help and labels literals or names");
    Ok(rows)
}

/// The strings in a literal, or in the one that a name was last given in `before`.
fn strings<'a>(expression: &'a str, before: &'a str) -> Result<Vec<&'a str>> {
    if expression.starts_with(['"', '&']) {
        return Ok(expression.split('"').skip(1).step_by(2).collect());
    }
    if let Some((whole, rest)) = expression.split_once(".split_at(") {
        let count = rest.trim_end_matches(").0").parse()?;
        return Ok(strings(whole, before)?.into_iter().take(count).collect());
    }
    let binding = Regex::new(&format!(r"(?s)(?:let|const) {}\b[^=]*=\s*(.*?);\n", regex::escape(expression)))?;
    let found =
        binding.captures_iter(before).last().with_context(|| format!("{expression} is not set before its use"))?;
    let ((earlier, _), (_, [value])) = (before.split_at(found.get_match().start()), found.extract());
    strings(value, earlier)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_is_read_in_full_or_refused() {
        let source = r#"const ALL: &[&str] = &["a", "b"];
            const SOME: &[&str] = ALL.split_at(1).0;
            let help = "Two; really.";
            Metric::gauge("one", "One.", &[]); Metric::counter("two", help, SOME)"#;
        assert_eq!(
            read(source).unwrap(),
            [["`one`", "gauge", "", "One."], ["`two`", "counter", "`a`", "Two; really."]]
        );
        assert!(read(r#"Metric::gauge(name, "One.", &[])"#).is_err());
        assert!(read(r#"Metric::gauge("one", "One.", ELSEWHERE)"#).is_err());
    }
}
