//! `cargo xtask bench limits`: each limit on input, from just under it and from far over it, in a running replica.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ephor_e2e::{Binaries, Cluster, Controller, text};
use serde_json::{Value, json};

use super::MEBIBYTE;

/// The chart's limit for the container.
const MOST_MEBIBYTES: f64 = 384.0;
const LONGEST_REFUSAL: Duration = Duration::from_secs(3);
const MIB: usize = 1 << 20;

/// A policy, and the JSON text of the members of the object that it judges.
type Trial = (Value, String);

struct Limit {
    name: &'static str,
    /// A size just under the limit, and one far over it.
    sizes: [usize; 2],
    /// What the refusal must say.
    words: &'static str,
    trial: fn(usize) -> Trial,
}

#[rustfmt::skip]
const LIMITS: &[Limit] = &[
    Limit { name: "Bytes of a review", sizes: [8 * MIB - 4096, 64 * MIB], words: "8 MiB", trial: |size| {
        (cel("true"), members(0, &"a".repeat(size)))
    }},
    Limit { name: "Levels of a review", sizes: [250, 4_000_000], words: "256 levels", trial: |size| {
        (cel("true"), format!(r#""a": {}"#, nested("[", "", "]", size)))
    }},
    Limit { name: "Characters of CEL", sizes: [99_900, MIB], words: "100000", trial: |size| {
        (cel(&format!("object.kind != '{}'", "a".repeat(size))), members(0, ""))
    }},
    Limit { name: "Levels of CEL", sizes: [95, 40_000], words: "100", trial: |size| {
        (cel(&nested("(", "true", ")", size)), members(0, ""))
    }},
    Limit { name: "Steps of CEL", sizes: [1280, 100_000], words: "cost limit", trial: |size| {
        (cel("object.list.all(x, object.list.all(y, y >= 0))"), members(size, ""))
    }},
    Limit { name: "Bytes made by CEL", sizes: [62, 10_000], words: "64 MiB", trial: |size| {
        (cel("object.list.map(x, object.text + 'a').size() > 0"), members(size, &"a".repeat(MIB)))
    }},
    Limit { name: "Tenfold YAML aliases", sizes: [4, 30], words: "100000", trial: |size| {
        let line = |level: usize| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(10));
        (cel("yaml.parse(object.text).a0 == 1"), members(0, &format!("a0: &a0 1\n{}", (1..=size).map(line).collect::<String>())))
    }},
    Limit { name: "Bytes of a regular expression", sizes: [65_000, MIB], words: "limit", trial: |size| {
        (cel("!object.kind.matches(object.text)"), members(0, &"a".repeat(size)))
    }},
    Limit { name: "Levels of a regular expression", sizes: [45, 30_000], words: "nest", trial: |size| {
        (cel("!object.kind.matches(object.text)"), members(0, &nested("(", "a", ")", size)))
    }},
    Limit { name: "Letters in a regular expression", sizes: [40, 1000], words: "too large", trial: |size| {
        (cel("!object.kind.matches(object.text)"), members(0, &format!(r"\pL{{{size}}}")))
    }},
    Limit { name: "Bytes of JMESPath", sizes: [262_000, MIB], words: "limit", trial: |size| {
        (classic(&format!("{{{{ request.object.kind == '{}' }}}}", "a".repeat(size)), None), members(0, ""))
    }},
    Limit { name: "Levels of JMESPath", sizes: [60, 100_000], words: "64", trial: |size| {
        (classic(&format!("{{{{ request.object.kind || {} }}}}", nested("(", "`1`", ")", size)), None), members(0, ""))
    }},
    Limit { name: "Levels of {{ }}", sizes: [16, 10_000], words: "16", trial: |size| {
        (classic(&nested("{{ request.object.", "text", " }}", size), None), members(0, "text"))
    }},
    Limit { name: "Steps of a classic rule", sizes: [6900, 100_000], words: "steps", trial: |size| {
        (classic("{{ sum(request.object.list) }}", Some("request.object.list")), members(size, ""))
    }},
    Limit { name: "Bytes made by a classic rule", sizes: [125, 10_000], words: "134217728", trial: |size| {
        let key = "{{ to_upper(request.object.text) == 'a' }}";
        (classic(key, Some("request.object.list")), members(size, &"a".repeat(MIB)))
    }},
    Limit { name: "MiB of a mutated object", sizes: [14, 10_000], words: "16777216", trial: |size| {
        let copies = "object.list.map(x, JSONPatch{op: 'copy', from: '/text', path: '/copy' + string(x)})";
        let mutations = json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": copies}}]);
        (of_cel_kind("MutatingPolicy", "mutations", mutations), members(size, &"a".repeat(MIB)))
    }},
];

pub(super) fn run(binaries: &Binaries) -> Result<()> {
    let cluster = Cluster::start_with(binaries)?;
    let (admission, mut misses) = (cluster.admission(&[])?, Vec::new());
    println!("Limit                                 Size  Seconds  Peak MiB  Answer");
    for (number, Limit { name, sizes, words, trial }) in LIMITS.iter().enumerate() {
        for (size, is_over) in sizes.iter().zip([false, true]) {
            let (refusal, time) = attempt(&cluster, &admission, &format!("trial-{number}-{size}"), trial(*size))?;
            let peak = admission.peak_memory()? as f64 / MEBIBYTE;
            let answer = refusal.as_deref().map_or("allowed".into(), ending);
            println!("{name:<32}{size:>10}  {:>7.2}  {peak:>8.0}  {answer}", time.as_secs_f64());
            let is_right = refusal.map_or(!is_over, |it| is_over && it.contains(words) && time < LONGEST_REFUSAL);
            misses.extend((!is_right).then(|| format!("{name} at {size}")));
            ensure!(peak <= MOST_MEBIBYTES, "{name}: a peak of more than {MOST_MEBIBYTES} MiB");
        }
    }
    ensure!(misses.is_empty(), "a wrong or late answer for: {}", misses.join("; "));
    Ok(())
}

/// Gives the refusal of the policy or of the object, if there is one, and the time that the last call took.
fn attempt(cluster: &Cluster, admission: &Controller, name: &str, trial: Trial) -> Result<(Option<String>, Duration)> {
    let (policy, kind) = (trial.0.to_string().replace("<name>", name), text(&trial.0, "/kind"));
    let started = Instant::now();
    if let Err(refusal) = cluster.dry_run(&policy)?.assert_accepted() {
        return Ok((Some(refusal.to_string()), started.elapsed()));
    }
    cluster.install(&policy)?;
    let path = match kind {
        "ValidatingPolicy" => format!("/vpol/{name}"),
        "MutatingPolicy" => format!("/mpol/{name}"),
        _ => "/validate/fail".into(),
    };
    let request = json!({
        "uid": "1", "operation": "CREATE", "namespace": "default", "name": "a", "dryRun": true, "object": "<object>",
        "kind": {"version": "v1", "kind": "Service"}, "resource": {"version": "v1", "resource": "services"},
    });
    let review = json!({"request": request}).to_string().replace(r#""<object>""#, &format!("{{{}}}", trial.1));
    let started = Instant::now();
    let reply = admission.post(&format!("{path}?timeout=30s"), review)?;
    let time = started.elapsed();
    cluster.delete(kind, name)?.assert_accepted()?;
    let refusal = match reply.assert_accepted() {
        Ok(answer) if answer.pointer("/response/allowed") == Some(&json!(true)) => None,
        Ok(answer) => Some(text(&answer, "/response/status/message").into()),
        Err(refusal) => Some(refusal.to_string()),
    };
    Ok((refusal, time))
}

fn ending(message: &str) -> String {
    let words = message.split_whitespace().collect::<Vec<_>>().join(" ");
    words.chars().skip(words.chars().count().saturating_sub(100)).collect()
}

fn nested(open: &str, inside: &str, close: &str, levels: usize) -> String {
    format!("{}{inside}{}", open.repeat(levels), close.repeat(levels))
}

fn members(items: usize, text: &str) -> String {
    format!(r#""list": {}, "text": {}"#, json!(Vec::from_iter(0..items)), json!(text))
}

fn cel(expression: &str) -> Value {
    of_cel_kind("ValidatingPolicy", "validations", json!([{"expression": expression}]))
}

fn of_cel_kind(kind: &str, field: &str, entries: Value) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["CREATE"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, field: entries});
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "<name>"}, "spec": spec})
}

/// It works out `key`, once for each item of `list` if there is one, and allows.
fn classic(key: &str, list: Option<&str>) -> Value {
    let deny = json!({"conditions": {"all": [{"key": key, "operator": "Equals", "value": "never"}]}});
    let validate = list.map_or(json!({"deny": deny}), |list| json!({"foreach": [{"list": list, "deny": deny}]}));
    let rule = json!({"name": "rule", "match": {"any": [{"resources": {"kinds": ["Service"]}}]}, "validate": validate});
    let spec = json!({"validationFailureAction": "Enforce", "rules": [rule]});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "<name>"}, "spec": spec})
}
