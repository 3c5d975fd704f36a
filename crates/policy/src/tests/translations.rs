//! From policies and exceptions to Kubernetes' own admission policies.

use serde_json::{Value, json};

use super::*;

const NATIVE: &str = "autogen: {podControllers: {controllers: []}, validatingAdmissionPolicy: {enabled: true}}";

fn translate(objects: &[String]) -> Result<Value, String> {
    let resolve = |kind: &KindPattern| match kind.kind.as_str() {
        "Unknown" => Vec::new(),
        kind => vec![[String::new(), "v1".into(), kind.to_lowercase() + "s"]],
    };
    World::new(objects).policies.policies()[0].translate(&resolve).map(|translation| translation.policy)
}

fn classic(rule: &str) -> String {
    let validate = "validate: {message: No., cel: {generate: true, expressions: [{expression: 'false'}]}}";
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, \
         spec: {{background: false, rules: [{{name: r, {validate}, {rule}}}]}}}}"
    )
}

fn exception(spec: &str) -> String {
    policy("PolicyException", &format!("policyRefs: [{{kind: ValidatingPolicy, name: p}}], {spec}"))
}

#[test]
fn classic_filters_keep_their_meaning() {
    let rule = "match: {any: [{resources: {kinds: [Secret, Pod], operations: [CREATE]}}, \
                {resources: {kinds: [Service], names: [a], operations: [CREATE]}}]}, \
                exclude: {any: [{resources: {namespaces: [x], operations: [CREATE]}}]}";
    let spec = translate(&[classic(rule)]).unwrap();
    let rules = &spec["matchConstraints"]["resourceRules"];
    assert_eq!(rules[0]["resources"], json!(["pods", "pods/ephemeralcontainers", "secrets"]));
    assert_eq!((&rules[1]["resources"], &rules[1]["resourceNames"]), (&json!(["services"]), &json!(["a"])));
    assert_eq!(
        spec["matchConditions"][0]["expression"],
        "!(request.?namespace.orValue('') in ['x'] && request.operation in ['CREATE'])"
    );
    assert_eq!(spec["validations"], json!([{"expression": "false", "message": "No."}]));
}

#[test]
fn what_a_native_policy_cannot_say_is_declined() {
    let pods = "match: {any: [{resources: {kinds: [Pod]}}]}";
    for (policy, reason) in [
        (classic("match: {any: [{resources: {kinds: [Unknown]}}]}"), "no kind Unknown"),
        (classic("match: {any: [{resources: {kinds: [Pod], names: ['a*']}}]}"), "wildcards"),
        (
            classic("match: {any: [{resources: {kinds: [Pod], namespaces: [a]}}, {resources: {kinds: [Secret]}}]}"),
            "different namespaces",
        ),
        (classic(&format!("{pods}, exclude: {{any: [{{clusterRoles: [admin]}}]}}")), "clusterRoles"),
        (classic(&format!("{pods}, exclude: {{resources: {{kinds: [Pod], namespaces: [a]}}}}")), "within a namespace"),
        (validating(&format!("{PODS}, autogen: {{validatingAdmissionPolicy: {{enabled: true}}}}")), "autogen"),
        (in_shop(&validating(&format!("{PODS}, {NATIVE}"))), "namespaced"),
        (validating(&format!("{PODS}, {NATIVE}, evaluation: {{admission: {{enabled: false}}}}")), "at admission"),
    ] {
        let declined = translate(&[policy]).unwrap_err();
        assert!(declined.contains(reason), "{declined}");
    }
}

#[test]
fn an_exception_exempts_no_more_than_it_does_in_a_webhook() {
    let reads = "variables: [{name: a, expression: exceptions.allowedImages}], validations: [{expression: 'true'}]";
    let policy = validating(&format!("{PODS}, {NATIVE}, {reads}"));
    let both = exception("matchConditions: [{name: c, expression: '1 == 1'}, {name: d, expression: '2 == 2'}]");
    let listed = exception(r#"images: ["it's"], matchConditions: [{name: c, expression: 'false'}]"#);
    let spec = translate(&[policy.clone(), both.clone(), both, listed.clone()]).unwrap();
    let unless = |name| json!({"name": name, "expression": "!((1 == 1) && (2 == 2))"});
    assert_eq!(spec["matchConditions"], json!([unless("c"), unless("c-2")]));
    assert_eq!(
        spec["variables"],
        json!([
            {"name": "allowedImages", "expression": r"((false) ? ['it\'s'] : [])"},
            {"name": "a", "expression": "variables.allowedImages"},
        ])
    );
    let other = exception("images: [b], allowedValues: [c]");
    assert!(translate(&[policy, listed, other]).unwrap_err().contains("different images and values"));
}
