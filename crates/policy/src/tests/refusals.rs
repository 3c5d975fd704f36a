use super::*;

#[track_caller]
fn check(policy: &str, severity: Severity, expected: &str) {
    let policy = compile(policy);
    let [problem] = policy.problems() else { panic!("{:?}", policy.problems()) };
    assert_eq!(problem.severity, severity);
    assert!(problem.to_string().starts_with(expected), "{problem}");
}

#[test]
fn a_bad_expression_is_named_with_its_position() {
    check(
        &validating(&format!(
            "{PODS}, validations: [{{expression: 'true'}}, {{expression: 'true && objet.spec == 1'}}]"
        )),
        Severity::Fault,
        r#"spec.validations[1].expression: Invalid value: "true && objet.spec == 1": ERROR: <input>:1:9: undeclared reference to 'objet'"#,
    );
    check(
        &validating(&format!("{PODS}, validations: [{{expression: object.spec.hostPID}}]")),
        Severity::Fault,
        r#"spec.validations[0].expression: Invalid value: "object.spec.hostPID": output is expected to be of type bool"#,
    );
}

#[test]
fn a_field_of_the_wrong_type_is_named() {
    check(
        &validating("validations: [{expression: []}]"),
        Severity::Fault,
        "spec.validations[0].expression: invalid type: sequence",
    );
}

#[test]
fn what_would_match_nothing_or_break_the_webhook_is_refused() {
    for (spec, expected) in [
        (String::new(), "spec.matchConstraints: Required value: a matchConstraints with at least one resource rule"),
        (
            PODS.replace("UPDATE", "PATCH"),
            r#"spec.matchConstraints.resourceRules[0].operations[1]: Unsupported value: "PATCH""#,
        ),
        (
            PODS.replace("[pods]", "[pods], scope: All"),
            r#"spec.matchConstraints.resourceRules[0].scope: Unsupported value: "All""#,
        ),
        (
            format!("{PODS}, webhookConfiguration: {{timeoutSeconds: 31}}"),
            "spec.webhookConfiguration.timeoutSeconds: Invalid value: 31",
        ),
        (
            PODS.replacen("{resourceRules", "{namespaceSelector: {matchLabels: {a: 'b*'}}, resourceRules", 1),
            r#"spec.matchConstraints.namespaceSelector: Invalid value: "b*" is not a valid label value"#,
        ),
    ] {
        check(&validating(&spec), Severity::Refusal, expected);
    }
}

#[test]
fn a_field_without_effect_is_warned_of() {
    let unknown = validating(&format!("{PODS}, autogen: {{podControllers: {{controllers: [rollouts]}}}}"));
    check(
        &unknown,
        Severity::Warning,
        r#"spec.autogen.podControllers.controllers[0]: "rollouts" is no Pod controller"#,
    );
}

#[test]
fn what_another_cel_kind_could_not_do_is_refused() {
    use Severity::{Fault, Refusal, Warning};
    let native = "autogen: {mutatingAdmissionPolicy: {enabled: true}}, variables: [{name: a, expression: 'true'}]";
    let http = "matchConditions: [{name: c, expression: \"http.Get('https://a.example') == null\"}]";
    for (kind, spec, severity, expected) in [
        ("Mutating", "mutations: [{patchType: Merge}]", Refusal, "spec.mutations[0].patchType: Unsupported value"),
        ("Mutating", "mutations: [{patchType: JSONPatch}]", Refusal, "spec.mutations[0].jsonPatch: Required value"),
        (
            "Mutating",
            "evaluation: {mutateExisting: {enabled: true}}, mutations: [{patchType: JSONPatch, jsonPatch: {expression: '1'}}]",
            Fault,
            "spec.mutations[0].jsonPatch.expression: Invalid value: \"1\": output is expected to be of type list",
        ),
        ("Mutating", "reinvocationPolicy: Always", Refusal, "spec.reinvocationPolicy: Unsupported value"),
        ("Mutating", "evaluation: {admission: {enabled: false}}", Refusal, "spec.evaluation: Forbidden"),
        ("Mutating", "targetMatchConstraints: {expression: '{}'}", Warning, "spec.targetMatchConstraints: no target"),
        (
            "Mutating",
            &format!("{native}, matchConditions: [{{name: c, expression: variables.a}}]"),
            Refusal,
            "spec.matchConditions[0].expression: Invalid value",
        ),
        ("NamespacedMutating", http, Fault, "spec.matchConditions[0].expression: Invalid value"),
        ("Generating", "generate: []", Fault, "spec.generate: Required value"),
        ("Generating", "generate: [{}]", Fault, "spec.generate[0]: Required value: one of expression or template"),
        (
            "Generating",
            "generate: [{expression: 'true', template: {value: 'a: 1'}}]",
            Fault,
            "spec.generate[0]: Forbidden",
        ),
        ("Deleting", "schedule: often", Refusal, "spec.schedule: Invalid value: \"often\""),
        ("Deleting", "", Fault, "spec: missing field `schedule`"),
    ] {
        let policy = compile(&policy(&format!("{kind}Policy"), &format!("{PODS}, {spec}")));
        let found: Vec<_> = policy.problems().iter().filter(|problem| problem.severity >= severity).collect();
        assert!(found.len() == 1 && found[0].to_string().starts_with(expected), "{spec}: {found:?}");
        assert_eq!(found[0].severity, severity);
    }
}
