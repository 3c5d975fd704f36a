use super::*;

#[track_caller]
fn check(spec: &str, expected: &str) {
    assert_eq!(World::new([validating(&format!("{PODS}, {spec}"))]).create(POD), [expected]);
}

#[test]
fn the_first_false_validation_gives_the_message() {
    check("", "pass: success");
    check(
        "validations: [{expression: 'true'}, {expression: 'false', message: b}, {expression: '1/0 > 0'}]",
        "fail denies: b",
    );
    check(
        "validations: [{expression: 'true'}, {expression: 'false'}]",
        "fail denies: CEL expression validation failed at index 1",
    );
    check(
        r#"validations: [{expression: 'false', message: unused, messageExpression: '"no " + object.metadata.name'}]"#,
        "fail denies: no web",
    );
    check(
        r#"validations: [{expression: 'false', message: unused, messageExpression: '"no " + object.x'}]"#,
        "fail denies: failed to evaluate message expression: no such key: x",
    );
}

#[test]
fn actions_decide_what_a_violation_does() {
    for (actions, expected) in [
        ("[]", "fail denies: m"),
        ("[Audit]", "fail: m"),
        ("[Warn]", "fail warns: m"),
        ("[Deny, Warn]", "fail denies warns: m"),
    ] {
        check(&format!("validationActions: {actions}, validations: [{{expression: 'false', message: m}}]"), expected);
    }
}

#[test]
fn variables_are_computed_only_when_read() {
    let variables = "variables: [{name: bad, expression: object.x}, {name: name, expression: object.metadata.name}]";
    check(&format!("{variables}, validations: [{{expression: \"variables.name == 'web'\"}}]"), "pass: success");
    check(
        &format!("{variables}, validations: [{{expression: 'variables.bad == 1'}}]"),
        "error denies: error: no such key: x",
    );
}

#[test]
fn the_absent_object_is_an_empty_map() {
    check("validations: [{expression: 'oldObject != null && !has(oldObject.spec)'}]", "pass: success");
}

#[test]
fn a_false_condition_wins_over_errors_in_earlier_ones() {
    let broken = "{name: a, expression: 'object.x == 1'}, {name: b, expression: 'object.y == 1'}";
    check(&format!("matchConditions: [{broken}, {{name: c, expression: 'false'}}]"), "skip: skip");
    check(
        &format!("matchConditions: [{broken}]"),
        "error evaluation denies: failed to load context: no such key: x; no such key: y",
    );
}

#[test]
fn a_scan_has_no_result_where_conditions_are_false() {
    let world = World::new([validating(&format!("{PODS}, matchConditions: [{{name: a, expression: 'false'}}]"))]);
    assert!(world.judge(POD, Origin::Scan)[0].results.is_empty());
}

#[test]
fn a_rule_that_cannot_be_evaluated_follows_the_failure_policy_and_hides_no_other() {
    let lookup = r#"validations: [{expression: 'has(resource.Get("v1", "services", "a", "b").spec)'}]"#;
    let budget = "validations: [{expression: 'lists.range(100000).all(a, lists.range(100000).all(b, a + b >= 0))'}]";
    let selector = PODS.replacen(
        "{resourceRules",
        "{objectSelector: {matchExpressions: [{key: a, operator: Near}]}, resourceRules",
        1,
    );
    for (spec, cause) in [
        (format!("{PODS}, {lookup}"), "connection refused"),
        (format!("{PODS}, {budget}"), "cost limit exceeded"),
        (
            format!("{PODS}, validations: [{{expression: 'nonsense('}}]"),
            "failed to compile policy: spec.validations[0]",
        ),
        (format!("{PODS}, matchConditions: [{{name: a, expression: 'object.x == 1'}}]"), "no such key: x"),
        (selector, "failed to execute matching"),
    ] {
        for (failure_policy, denies) in [("Fail", true), ("Ignore", false)] {
            let neighbour = validating(&format!("{PODS}, validations: [{{expression: 'false'}}]"));
            let world = World::new([validating(&format!("failurePolicy: {failure_policy}, {spec}")), neighbour]);
            let responses = world.judge(POD, Origin::Admission);
            let result = &responses[0].results[0];
            assert_eq!((result.outcome, result.denies(), result.warns()), (Outcome::Error, denies, !denies), "{spec}");
            assert!(result.message.contains(cause), "{}", result.message);
            assert_eq!(responses[1].results[0].outcome, Outcome::Fail);
        }
    }
}

#[test]
fn an_audit_policy_that_cannot_be_evaluated_denies_nothing() {
    check("validationActions: [Audit], validations: [{expression: 'object.x == 1'}]", "error: error: no such key: x");
}

#[test]
fn controllers_are_judged_by_their_pod_template() {
    let world = World::new([validating(&format!(
        r#"{PODS}, validations: [{{expression: 'object.spec.hostPID == false', messageExpression: 'object.metadata.labels.app + " in " + string(object.metadata.namespace)'}}]"#
    ))]);
    let template = "template: {metadata: {labels: {app: x}}, spec: {hostPID: true}}";
    for (kind, spec) in [
        ("apiVersion: apps/v1, kind: Deployment", template.to_owned()),
        ("apiVersion: batch/v1, kind: Job", template.to_owned()),
        ("apiVersion: batch/v1, kind: CronJob", format!("jobTemplate: {{spec: {{{template}}}}}")),
    ] {
        assert_eq!(
            world.create(&format!("{{{kind}, metadata: {{namespace: shop}}, spec: {{{spec}}}}}")),
            ["fail denies: x in shop"]
        );
    }
}

#[test]
fn autogen_covers_only_the_chosen_controllers() {
    let status = |spec: &str| compile(&validating(spec)).autogen_status();
    let chosen = status(&format!("{PODS}, autogen: {{podControllers: {{controllers: [jobs, deployments]}}}}"));
    let targets = chosen["configs"]["defaults"]["targets"].as_array().unwrap();
    assert_eq!(targets.iter().map(|target| &target["kind"]).collect::<Vec<_>>(), ["Deployment", "Job"]);
    assert!(chosen["configs"].get("cronjobs").is_none());
    assert_eq!(status(&format!("{PODS}, autogen: {{podControllers: {{controllers: []}}}}")).to_string(), "{}");
    assert_eq!(status(&PODS.replace("[pods]", "[pods], resourceNames: [a]")).to_string(), "{}");
}

#[test]
fn a_broken_annotation_lets_no_violation_pass() {
    let annotation = "auditAnnotations: [{key: owner, valueExpression: 'string(object.metadata.labels.owner)'}]";
    let spec =
        format!("{PODS}, failurePolicy: Ignore, validations: [{{expression: 'false', message: m}}], {annotation}");
    assert_eq!(World::new([validating(&spec)]).create(POD), ["fail denies: m"]);
}

#[test]
fn a_report_entry_carries_annotations_and_properties() {
    let policy = validating(&format!(
        r#"{PODS}, validations: [{{expression: 'false'}}], auditAnnotations: [
            {{key: owner, valueExpression: 'string(object.metadata.labels.team)'}}, {{key: none, valueExpression: 'null'}},
            {{key: warnMessage, valueExpression: '"mind this"'}}]"#
    ))
    .replace("name: p", "name: p, annotations: {policies.kyverno.io/scored: 'false', policies.kyverno.io/severity: low}");
    let world = World::new([policy]);
    let response = &world.judge(POD, Origin::Scan)[0];
    let entry = response.policy.report_entry(&response.results[0], jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(
        serde_json::to_value(entry).unwrap(),
        serde_json::json!({
            "policy": "p", "result": "warn", "message": "mind this", "severity": "low", "source": "KyvernoValidatingPolicy",
            "timestamp": {"seconds": 0, "nanos": 0},
            "properties": {"cel.validationIndex": "0", "owner": "a", "process": "background scan", "warnMessage": "mind this"},
        })
    );
}
