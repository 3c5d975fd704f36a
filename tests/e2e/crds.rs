//! What the API server does with the CRDs alone.

use anyhow::Result;
use ephor_e2e::{Story, text};
use serde_json::{Value, json};

#[test]
fn the_api_server_serves_every_kind_and_defaults_a_policy() -> Result<()> {
    let cluster = Story::begin()?;
    let is_kyvernos =
        |crd: &&Value| ["kyverno.io", "wgpolicyk8s.io"].iter().any(|end| text(crd, "/spec/group").ends_with(end));
    assert_eq!(cluster.list("CustomResourceDefinition")?.iter().filter(is_kyvernos).count(), 22);

    let policy = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: bare}
spec:
  rules:
    - {name: any, match: {}, validate: {pattern: {free: [form]}}}";
    let stored = cluster.create(policy)?.assert_accepted()?;
    let validate = json!({"allowExistingViolations": true, "pattern": {"free": ["form"]}});
    let spec = json!({
        "admission": true,
        "background": true,
        "emitWarning": false,
        "validationFailureAction": "Audit",
        "rules": [{"name": "any", "match": {}, "skipBackgroundRequests": true, "validate": validate}],
    });
    assert_eq!(stored["spec"], spec);
    Ok(())
}

#[test]
fn the_api_server_refuses_what_breaks_a_schema() -> Result<()> {
    let cluster = Story::begin()?;
    let (cel, classic) = ("policies.kyverno.io/v1", "kyverno.io/v1");
    let twice = "{variables: [{name: a, expression: '1'}, {name: a, expression: '2'}]}";
    for (version, kind, spec, reason) in [
        (cel, "ValidatingPolicy", "{validationActions: [Block]}", r#"Unsupported value: "Block""#),
        (cel, "ValidatingPolicy", "{validation: []}", r#"unknown field "spec.validation""#),
        (cel, "ValidatingPolicy", twice, "spec.variables[1]: Duplicate value"),
        (cel, "GeneratingPolicy", "{generate: [{}]}", "exactly one of expression or template"),
        (classic, "Policy", "{rules: [{name: a, match: {any: [], all: []}}]}", "must not validate the schema"),
        (classic, "Policy", "{rules: [{name: a, match: {}, context: [{name: b}]}]}", "one and only one schema"),
        ("kyverno.io/v2beta1", "Policy", "{rules: [{name: a, match: {roles: []}}]}", "unknown field"),
    ] {
        let policy = format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: bad}}, spec: {spec}}}");
        cluster.dry_run(&policy)?.assert_refused(reason)?;
    }
    Ok(())
}
