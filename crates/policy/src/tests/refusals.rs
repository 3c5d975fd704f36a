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
fn a_kind_that_is_not_built_says_so() {
    let policy = validating("").replace("ValidatingPolicy", "ImageValidatingPolicy");
    check(&policy, Severity::Fault, "kind: ImageValidatingPolicy is not built yet");
}
