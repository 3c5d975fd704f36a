//! Random rules convert, and their translations give the same verdicts under `ephor apply`, on resources that the
//! self-check has not seen. `EPHOR_SEED` picks another run.
#![cfg(test)]

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use fastrand::Rng;
use serde_json::{Map, Value, json};

const POLICIES: usize = 24;
const PODS: usize = 60;

/// A field, the values that Pods have there, and the patterns that rules try on it.
enum Shape {
    Leaf(Value, Value),
    Map(Vec<(&'static str, Shape)>),
    List(Box<Shape>),
}

fn pod_spec() -> Shape {
    let flag = || Shape::Leaf(json!([true, false]), json!([true, false, "false", "!true", "*"]));
    let user =
        || Shape::Leaf(json!([0, 1, 1000, 2500]), json!([0, ">0", "<1000", "1000-2000", "1!-1000", "0 | >=2500"]));
    let memory =
        Shape::Leaf(json!(["64Mi", "1Gi", "1024Mi", 1]), json!(["?*", "<=1Gi", "1Gi", "!1Gi", ">64Mi & <2Gi"]));
    let image = Shape::Leaf(
        json!(["nginx", "nginx:latest", "corp.io/web:1", "corp.io/db:latest"]),
        json!(["corp.io/*", "!*:latest", "*:*", "nginx | corp.io/w?b:*", "!nginx & !*db*"]),
    );
    let capabilities = Shape::Leaf(json!([[], ["ALL"], ["ALL", "CHOWN"]]), json!(["ALL", ["ALL"], ["!CHOWN"]]));
    let context =
        vec![("privileged", flag()), ("runAsUser", user()), ("capabilities", Shape::Map(vec![("drop", capabilities)]))];
    let resources = Shape::Map(vec![("limits", Shape::Map(vec![("memory", memory)]))]);
    let container =
        Shape::Map(vec![("image", image), ("securityContext", Shape::Map(context)), ("resources", resources)]);
    Shape::Map(vec![
        ("containers", Shape::List(Box::new(container))),
        ("hostPID", flag()),
        ("securityContext", Shape::Map(vec![("runAsUser", user())])),
    ])
}

impl Shape {
    fn pattern(&self, random: &mut Rng) -> Value {
        match self {
            Shape::Leaf(_, patterns) => random.choice(patterns.as_array().unwrap()).unwrap().clone(),
            Shape::List(item) => json!([item.pattern(random)]),
            Shape::Map(fields) => {
                let mut members = Map::new();
                for index in BTreeSet::from([0; 2].map(|_| random.usize(..fields.len()))) {
                    let (name, shape) = &fields[index];
                    let marks: &[&str] = if matches!(shape, Shape::List(_)) {
                        &["-", "-", "^", "="]
                    } else {
                        &["-", "-", "=", "=", "", "<", "X"]
                    };
                    let mark = *random.choice(marks).unwrap();
                    let key = if mark == "-" { (*name).to_owned() } else { format!("{mark}({name})") };
                    members.insert(key, if mark == "X" { json!("null") } else { shape.pattern(random) });
                }
                members.into()
            }
        }
    }

    fn value(&self, random: &mut Rng) -> Value {
        match self {
            Shape::Leaf(values, _) => random.choice(values.as_array().unwrap()).unwrap().clone(),
            Shape::List(item) => (0..random.usize(1..3)).map(|index| named(item.value(random), index)).collect(),
            Shape::Map(fields) => {
                let member = |(name, shape): &(&str, Shape)| {
                    (*name == "containers" || random.u8(..4) > 0).then(|| ((*name).to_owned(), shape.value(random)))
                };
                fields.iter().filter_map(member).collect()
            }
        }
    }
}

fn named(mut container: Value, index: usize) -> Value {
    container["name"] = format!("c{index}").into();
    container
}

fn condition(random: &mut Rng) -> Value {
    let sets = ["AnyIn", "AllIn", "AnyNotIn", "AllNotIn"];
    let (query, operators, values) = match random.u8(..5) {
        0 => ("containers[].image", &sets[..], json!([["nginx", "corp.io/*"], "*:latest"])),
        1 => ("containers[].securityContext.capabilities.drop[]", &sets[..], json!([["ALL"], ["CHOWN", "KILL"]])),
        2 => (
            "securityContext.runAsUser",
            &["Equals", "NotEquals", "GreaterThan", "LessThanOrEquals"][..],
            json!([0, 1000, "1"]),
        ),
        3 => ("hostPID || `false`", &["Equals", "NotEquals"][..], json!([true, false])),
        _ => ("containers[?securityContext.privileged] | length(@)", &["Equals", "GreaterThan"][..], json!([0, 1])),
    };
    let (operator, value) = (random.choice(operators), random.choice(values.as_array().unwrap()));
    json!({"key": format!("{{{{ request.object.spec.{query} }}}}"), "operator": operator, "value": value})
}

fn policy(index: usize, random: &mut Rng) -> Value {
    let mut pattern = || json!({"spec": pod_spec().pattern(random)});
    let validate = match index % 4 {
        0 => json!({"anyPattern": [pattern(), pattern()]}),
        1 => {
            json!({"deny": {"conditions": {*random.choice(&["any", "all"]).unwrap(): [condition(random), condition(random)]}}})
        }
        _ => json!({"pattern": pattern()}),
    };
    let rule = json!({"name": "rule", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, "validate": validate});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": format!("p{index}")}, "spec": {"rules": [rule]}})
}

fn resource(index: usize, random: &mut Rng) -> Value {
    let (spec, metadata) = (pod_spec().value(random), json!({"name": format!("r{index}")}));
    match index % 3 {
        0 => {
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": spec}}})
        }
        _ => json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
    }
}

fn ephor(folder: &Path, arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_ephor")).args(arguments).current_dir(folder).output().unwrap()
}

/// Each policy and resource with the result fail or error.
fn objections(folder: &Path, policies: &str) -> BTreeSet<(String, String)> {
    let done =
        ephor(folder, &["apply", policies, "-r", "resources.yaml", "--policy-report", "--output-format", "json"]);
    let report: Value = serde_json::from_slice(&done.stdout).unwrap();
    let objects = |result: &&Value| result["result"] == "fail" || result["result"] == "error";
    let results = report["results"].as_array().unwrap().iter().filter(objects);
    results.map(|result| (result["policy"].to_string(), result["resources"][0]["name"].to_string())).collect()
}

#[test]
fn random_rules_and_their_translations_agree() {
    let mut random = Rng::with_seed(env::var("EPHOR_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let folder = tempfile::tempdir().unwrap();
    let mut write = |file, count, make: fn(usize, &mut Rng) -> Value| {
        let documents: String = (0..count).map(|index| format!("---\n{}\n", make(index, &mut random))).collect();
        fs::write(folder.path().join(file), &documents).unwrap();
        documents
    };
    let policies = write("classic.yaml", POLICIES, policy);
    write("resources.yaml", PODS, resource);

    let done = ephor(folder.path(), &["convert", "classic.yaml", "--samples", "20"]);
    assert!(done.status.success(), "{}\n{policies}", String::from_utf8_lossy(&done.stderr));
    fs::write(folder.path().join("cel.yaml"), done.stdout).unwrap();

    let (before, after) = (objections(folder.path(), "classic.yaml"), objections(folder.path(), "cel.yaml"));
    assert!((POLICIES * PODS / 10..POLICIES * PODS * 9 / 10).contains(&before.len()), "{} is lopsided", before.len());
    let differences: Vec<_> = before.symmetric_difference(&after).collect();
    assert!(differences.is_empty(), "{differences:?}\n{policies}");
}
