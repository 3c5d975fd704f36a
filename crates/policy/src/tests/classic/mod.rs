//! The rules of the classic policies, and their exceptions.

mod actions;
mod autogen;
mod conditions;
mod context;
mod enforcement;
mod exceptions;
mod images;
mod limits;
mod matching;
mod patterns;
mod tenants;
mod validating;

use super::*;

const ON_PODS: &str = "match: {any: [{resources: {kinds: [Pod]}}]}";
const DENY: &str = "validate: {message: 'no', deny: {}}";

/// A ClusterPolicy `p` whose one rule `r` has these members. `settings` is empty, or ends in a comma.
fn cluster_policy(settings: &str, rule: &str) -> String {
    let spec = format!("{settings} rules: [{{name: r, {rule}}}]");
    format!("{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{{spec}}}}}")
}

fn on_pods(rule: &str) -> String {
    cluster_policy("", &format!("{ON_PODS}, {rule}"))
}

fn enforced(rule: &str) -> String {
    cluster_policy("validationFailureAction: Enforce,", &format!("{ON_PODS}, {rule}"))
}

/// The same as a Policy in `shop`.
fn confined(policy: &str) -> String {
    policy.replacen("kind: Cluster", "kind: ", 1).replacen("metadata: {", "metadata: {namespace: shop, ", 1)
}

fn pod(metadata: &str, spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Pod, metadata: {{name: web, namespace: shop, {metadata}}}, spec: {{{spec}}}}}")
}

/// An AdmissionRequest of `ann` about a Pod in `shop`.
fn request(operation: &str, members: &str) -> String {
    format!(
        "{{operation: {operation}, kind: {{version: v1, kind: Pod}}, resource: {{version: v1, resource: pods}}, \
         namespace: shop, name: web, userInfo: {{username: ann, groups: [devs]}}, {members}}}"
    )
}

fn update(old: &str, new: &str) -> String {
    request("UPDATE", &format!("oldObject: {old}, object: {new}"))
}

/// A rule's members that fail with this text, and with an error if it cannot be substituted.
fn showing(context: &str, text: &str) -> String {
    let condition = format!("{{key: {text:?}, operator: NotEquals, value: '-'}}");
    format!("context: [{context}], validate: {{message: {text:?}, deny: {{conditions: [{condition}]}}}}")
}

/// `expected` is empty for no result. A `*` in it stands for any text.
#[track_caller]
fn expect(results: &[String], expected: &str, case: &str) {
    let results = results.join("\n");
    assert!(ephor_formats::glob::matches(expected, &results), "{case}\nexpected: {expected}\n   found: {results}");
}

#[track_caller]
fn check(policy: &str, object: &str, expected: &str) {
    expect(&World::new([policy]).create(object), expected, &format!("{policy}\n{object}"));
}
