use super::*;

fn denying(conditions: &str) -> String {
    on_pods(&format!("validate: {{deny: {{conditions: {conditions}}}}}"))
}

/// The key comes from the resource, and the value from the policy.
fn holds(key: &str, operator: &str, value: &str) -> bool {
    let policy =
        denying(&format!("[{{key: '{{{{ request.object.spec.a }}}}', operator: {operator}, value: {value}}}]"));
    let results = World::new([policy]).create(&pod("", &format!("a: {key}")));
    assert!(!results[0].starts_with("error"), "{results:?}");
    results[0].starts_with("fail")
}

#[test]
fn equality_depends_on_the_type_of_the_key() {
    for (key, value, equal) in [
        ("true", "true", true),
        ("true", "'true'", false),
        ("5", "'5.0'", true),
        ("'5'", "5", false),
        ("1h", "60m", true),
        ("1m", "60", true),
        ("1Gi", "1024Mi", true),
        ("'1'", "'*'", false),
        ("nginx", "'ng*'", true),
        ("'ng*'", "nginx", false),
        ("[1, {a: b}]", "[1.0, {a: b}]", true),
        ("[a]", "['*']", false),
    ] {
        assert_eq!([holds(key, "Equals", value), holds(key, "NotEquals", value)], [equal, !equal], "{key} {value}");
    }
}

#[test]
fn order_is_that_of_numbers_durations_quantities_or_versions() {
    let operators = ["LessThan", "LessThanOrEquals", "GreaterThanOrEquals", "GreaterThan"];
    let (less, same, more) = ([true, true, false, false], [false, true, true, false], [false, false, true, true]);
    for (key, value, expected) in [
        ("2", "10", less),
        ("'2'", "2.0", same),
        ("90", "1m", more),
        ("500m", "'1'", less),
        ("500m", "1", more),
        ("1Gi", "1G", more),
        ("1.9.0", "1.10.0", less),
        ("v1.9.0", "v1.10.0", [false; 4]),
    ] {
        assert_eq!(operators.map(|operator| holds(key, operator, value)), expected, "{key} {value}");
    }
    assert!(holds("2h", "DurationGreaterThan", "3600"));
}

#[test]
fn sets_compare_texts_with_wildcards_on_either_side() {
    let operators = ["AnyIn", "AllIn", "AnyNotIn", "AllNotIn"];
    let (inside, outside, partly) =
        ([true, true, false, false], [false, false, true, true], [true, false, true, false]);
    for (key, value, expected) in [
        ("a", "[b, a]", inside),
        ("'a*'", "[ab]", inside),
        ("80", "['80']", inside),
        ("a", "b", outside),
        ("a", r#"'["a"]'"#, inside),
        ("8", "5-10", inside),
        ("[8, 11]", "5-10", partly),
        ("[a]", "5-10", [false, false, false, true]),
        ("[ab, c]", "['a?']", partly),
        ("[a]", "[]", outside),
        ("[]", "[a]", [false, true, false, true]),
        ("[1]", "1", [true, false, false, false]),
        ("a", "'5'", [false; 4]),
        ("{a: b}", "[a]", [false; 4]),
    ] {
        assert_eq!(operators.map(|operator| holds(key, operator, value)), expected, "{key} {value}");
    }
    assert_eq!([holds("[a, b]", "In", "[a, b, c]"), holds("[a, b]", "NotIn", "['*']")], [true, true]);
}

#[test]
fn a_null_key_makes_even_the_negative_operators_false() {
    for operator in ["Equals", "NotEquals", "AnyNotIn", "AllNotIn", "NotIn", "LessThan"] {
        assert!(!holds("null", operator, "[a]"), "{operator}");
    }
}

#[test]
fn lists_stop_early_and_give_the_messages_that_agree() {
    let shorthands = [
        ("YES", "{key: a, operator: Equals, value: a, message: met}"),
        ("NO", "{key: a, operator: Equals, value: b, message: unmet}"),
        ("BROKEN", "{key: '{{ request.nope }}', operator: Equals, value: a}"),
    ];
    let expand = |text: &str| shorthands.iter().fold(text.to_owned(), |text, (short, long)| text.replace(short, long));
    let broken = "error r: failed to check deny conditions: failed to substitute variables in condition key: failed to \
                  resolve request.nope at path : JMESPath query failed: Unknown key \"nope\" in path";
    for (conditions, expected) in [
        ("{any: [NO, YES, BROKEN], all: [YES]}", "fail r: met; met"),
        ("[YES, YES]", "fail r: met;met"),
        ("{all: [NO, BROKEN]}", "pass r: validation rule 'r' passed."),
        ("{any: []}", "pass *"),
        ("{}", "fail r: validation error: rule r failed"),
        ("{any: [NO], all: [BROKEN]}", broken),
    ] {
        check(&denying(&expand(conditions)), POD, expected);
    }
    check(&on_pods(&expand(&format!("preconditions: [YES, NO], {DENY}"))), POD, "skip r: preconditions not met; unmet");
    let unreadable = on_pods(&expand(&format!("preconditions: [BROKEN], {DENY}")));
    check(&unreadable, POD, "error r: failed to evaluate preconditions: *");
}
