use super::*;

const SHOP: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}";

#[test]
#[rustfmt::skip]
fn the_first_override_that_applies_decides() {
    for (settings, own, expected) in [
        ("", "", "fail r: *"),
        ("emitWarning: true,", "", "fail r warns: *"),
        ("validationFailureAction: enforce,", "", "fail r denies: *"),
        ("validationFailureAction: Enforce,", "failureAction: Audit", "fail r: *"),
        ("validationFailureActionOverrides: [{action: Enforce, namespaces: ['s*']}],", "", "fail r denies: *"),
        ("", "failureActionOverrides: [{action: Enforce, namespaces: [other]}]", "fail r: *"),
        ("", "failureActionOverrides: [{action: Enforce, namespaceSelector: {matchLabels: {tier: gold}}}]", "fail r denies: *"),
        ("", "failureAction: Enforce, failureActionOverrides: [{action: Audit, namespaces: [shop]}, {action: Enforce}]", "fail r: *"),
        ("", "failureActionOverrides: [{action: Enforce, namespaces: [shop], namespaceSelector: {matchLabels: {a: b}}}]", "fail r warns: *"),
    ] {
        let policy = cluster_policy(settings, &format!("{ON_PODS}, validate: {{deny: {{}}, {own}}}"));
        expect(&World::new([&policy, SHOP]).create(POD), expected, &policy);
    }
}

#[test]
fn an_enforced_rule_that_breaks_follows_the_failure_policy() {
    let policy = enforced(&showing("", "{{ request.nope }}"));
    check(&policy, POD, "error r denies: *");
    check(&policy.replace("rules:", "webhookConfiguration: {failurePolicy: Ignore}, rules:"), POD, "error r warns: *");
}

#[test]
fn an_update_is_forgiven_a_violation_that_the_object_already_had() {
    let (good, bad) = (pod("", ""), pod("", "hostPID: true"));
    let forgiven = "skip r: skipping the rule evaluation as pre-existing violations are allowed";
    for form in ["pattern: {spec: {X(hostPID): null}}", "podSecurity: {level: baseline}"] {
        let policy = enforced(&format!("validate: {{{form}}}"));
        let guarded = "preconditions: [{key: a, operator: Equals, value: a}], validate:";
        for (policy, old, expected) in [
            (policy.clone(), &bad, forgiven),
            (policy.clone(), &good, "fail r denies: *"),
            (policy.replace("Enforce", "Audit"), &bad, "fail r: *"),
            (policy.replace("validate: {", "validate: {allowExistingViolations: false, "), &bad, "fail r denies: *"),
            (policy.replace("[Pod]", "[Pod], operations: [UPDATE]"), &bad, "fail r denies: *"),
            (policy.replace("validate:", guarded), &bad, "fail r denies: *"),
        ] {
            expect(&World::new([&policy]).review(&update(old, &bad)), expected, &policy);
        }
    }
}

#[test]
fn a_rule_against_some_users_forgives_them_nothing() {
    for subject in ["{kind: User, name: ann}", "{kind: Group, name: devs}"] {
        let policy = enforced("validate: {deny: {}}").replace("[Pod]}", &format!("[Pod]}}, subjects: [{subject}]"));
        assert!(policy.contains(subject));
        expect(&World::new([&policy]).review(&update(POD, POD)), "fail r denies: *", &policy);
    }
}

#[test]
fn the_old_object_is_judged_as_a_create_whatever_operation_is_given() {
    let condition = "{key: '{{ request.operation }}', operator: Equals, value: UPDATE}";
    let world = World::new([enforced(&format!("validate: {{deny: {{conditions: [{condition}]}}}}"))]);
    let (arena, object, variables) = (Arena::new(), document(POD), document("request: {operation: UPDATE}"));
    let mut request = Request::simulate(&arena, object.root(), "pods", Operation::Update, Origin::CommandLine);
    request.given.variables = variables.root();
    assert!(world.respond(Stage::Validate, &request)[0].results[0].denies());
}
