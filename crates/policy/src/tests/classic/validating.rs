use super::*;

const TWO: &str = "containers: [{name: a, image: web, ports: [{port: 80}]}, {name: b, image: db}], hostPID: true";

#[track_caller]
fn check_all(cases: &[(&str, &str)]) {
    for (validate, expected) in cases {
        check(&on_pods(&format!("validate: {{{validate}}}")), &pod("", TWO), expected);
    }
}

#[test]
#[rustfmt::skip]
fn patterns_give_kyvernos_messages() {
    check_all(&[
        ("message: 'Not {{ request.name }}', pattern: {spec: {hostPID: false}}",
         "fail r: validation error: Not web. rule r failed at path /spec/hostPID/"),
        ("pattern: {metadata: {name: '{{ request.name }}'}}", "pass r: validation rule 'r' passed."),
        ("pattern: {spec: {(hostPID): false}}",
         "skip r: conditional anchor mismatch: resource value 'true' does not match 'false' at path /spec/hostPID/"),
        ("pattern: {a: '{{ request.a }}'}",
         "error r: variable substitution failed: failed to resolve request.a at path /a: JMESPath query failed: *"),
        ("message: '{{ request.a }}', pattern: {a: b}",
         "fail r: validation error: variables substitution error in rule r execution error: resource value '<nil>' *"),
        ("anyPattern: [{a: b}, {kind: Pod}]", "pass r: validation rule 'r' anyPattern[1] passed."),
        ("message: m., anyPattern: [{a: b}, {(c): d}, {e: f}]",
         "fail r: validation error: m. rule r[0] failed at path /a/ rule r[2] failed at path /e/"),
        ("anyPattern: [{^(kind): [{a: b}], ^(c): [{a: b}]}]",
         "fail r: validation error: rule r[0] failed: invalid resource type string: Existence ^ () anchor can be used *"),
        ("anyPattern: [{(c): d}]", "skip r: rule r[0] skipped: conditional anchor mismatch: *"),
    ]);
}

#[test]
#[rustfmt::skip]
fn foreach_ends_at_the_first_failure_and_passes_over_what_is_missing() {
    let broken = "[{key: '{{ element.nope }}', operator: Equals, value: a}]";
    for (entries, expected) in [
        ("{list: SPEC.containers, pattern: {image: '?*'}}", "pass r: rule passed"),
        ("{list: SPEC.containers, pattern: {image: web}}",
         "fail r: validation failure: validation error: 1 of 1. rule r failed at path /image/"),
        ("{list: SPEC.containers, elementScope: false, pattern: {kind: Pod}}", "pass *"),
        ("{list: 'SPEC.containers[].name', pattern: {kind: Pod}}", "pass *"),
        ("{list: 'SPEC.containers[].name', elementScope: true, deny: {}}", "error r: failed to process foreach: *got type=string"),
        ("{list: 'reverse(SPEC.containers)', foreach: [{list: element.ports, deny: {}}]}",
         "fail r: validation failure: validation failure: 0 of 1"),
        ("{list: SPEC.initContainers, deny: {}}", ""),
        ("{list: SPEC.containers, pattern: {(image): cache, name: c}}", ""),
        ("{list: SPEC.containers, preconditions: {all: BROKEN}, deny: {}}", ""),
        ("{list: SPEC.containers, deny: {conditions: BROKEN}}", "error r: validation failure: failed to check deny *"),
        ("{list: 'length(SPEC.nope)', deny: {}}", "error r: failed to evaluate list: *"),
        ("{list: 'length(SPEC.nope)', deny: {}}, {list: SPEC, pattern: {hostPID: true}}", "pass *"),
    ] {
        let entries = entries.replace("SPEC", "request.object.spec").replace("BROKEN", broken);
        let message = "{{ elementIndex }} of {{ elementIndex0 }}";
        check_all(&[(&format!("message: '{message}', foreach: [{entries}]"), expected)]);
    }
}

#[test]
#[rustfmt::skip]
fn cel_fails_where_an_expression_is_false_or_breaks() {
    check_all(&[
        ("cel: {expressions: [{expression: object.spec.hostPID == true}]}", "pass r: Validation rule 'r' passed."),
        ("cel: {expressions: [{expression: 'false'}]}", "fail r: failed expression: false"),
        ("message: m, cel: {expressions: [{expression: 'false', messageExpression: string(object.kind)}]}", "fail r: Pod"),
        ("message: m, cel: {expressions: [{expression: 'false', messageExpression: string(object.a)}]}", "fail r: m"),
        ("cel: {expressions: [{expression: '!object.a'}]}", "fail r: expression '!object.a' resulted in error: no such key: a"),
        ("cel: {expressions: [{expression: object.a}]}", "fail r: compilation error: must evaluate to bool but got dyn"),
        ("cel: {expressions: [{expression: '('}]}", "fail r: compilation error: compilation failed: *"),
    ]);
}

#[test]
fn on_delete_only_conditions_run_and_they_see_the_old_object() {
    for (validate, expected) in [
        ("pattern: {a: b}", ""),
        ("podSecurity: {level: restricted}", ""),
        ("message: '{{ request.object.metadata.name }}', deny: {}", "fail r: web"),
    ] {
        let world = World::new([on_pods(&format!("validate: {{{validate}}}"))]);
        expect(&world.review(&request("DELETE", &format!("oldObject: {POD}"))), expected, validate);
    }
}

#[test]
fn apply_rules_one_stops_at_the_first_pass_or_failure() {
    let rule = |name, validate| format!("{{name: {name}, {ON_PODS}, validate: {{{validate}}}}}, ");
    let earlier = rule("a", "pattern: {(a): b}") + &rule("b", "pattern: {kind: Pod}");
    let policy = on_pods(DENY).replace("rules: [", &format!("rules: [{earlier}"));
    check(&policy, POD, "skip a: *\npass b: *\nfail r: no");
    check(&policy.replace("rules:", "applyRules: One, rules:"), POD, "skip a: *\npass b: validation rule 'b' passed.");
}

#[test]
fn report_properties_are_substituted_once_the_preconditions_hold() {
    let unmet = "preconditions: [{key: a, operator: Equals, value: b}],";
    for (preconditions, other, expected) in
        [("", "c", "web"), ("", "{{ request.nope }}", "{{ request.name }}"), (unmet, "c", "{{ request.name }}")]
    {
        let properties = format!("reportProperties: {{a: '{{{{ request.name }}}}', b: '{other}'}}");
        let world = World::new([on_pods(&format!("{preconditions} {properties}, {DENY}"))]);
        assert_eq!(world.judge(POD, Origin::Admission)[0].results[0].properties[0], ("a", expected.to_owned()));
    }
}
