//! The classic actions other than validate.

mod cleanup;
mod generate;
mod mutate;
mod targets;

use super::*;

/// A ClusterPolicy `p` on Pods whose rules `r0`, `r1` and so on have these members.
fn with_rules(rules: &[&str]) -> String {
    let rules: Vec<_> =
        rules.iter().enumerate().map(|(index, rule)| format!("{{name: r{index}, {ON_PODS}, {rule}}}")).collect();
    let spec = format!("rules: [{}]", rules.join(", "));
    format!("{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{{spec}}}}}")
}

fn exempting_web() -> &'static str {
    "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: shop}, spec: {
        exceptions: [{policyName: p, ruleNames: [r0]}], match: {any: [{resources: {names: [web]}}]}}}"
}

fn config_map(namespace: &str, name: &str, metadata: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: {namespace}, {metadata}}}, data: {{k: v}}}}"
    )
}

/// `<namespace>/<name>` of each object.
fn keys(result: &RuleResult<'_>) -> Vec<String> {
    let key = |it: &Desired| ["namespace", "name"].map(|field| it.root().text_at(&["metadata", field])).join("/");
    result.objects.iter().map(key).collect()
}
