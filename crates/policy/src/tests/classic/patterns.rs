use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::*;

/// `pass`, `skip`, `error`, or the path of the failure below `/spec`.
fn judge(pattern: &str, spec: &str) -> String {
    let world = World::new([on_pods(&format!("validate: {{pattern: {{spec: {pattern}}}}}"))]);
    let result = world.create(&POD.replace("{containers: [{name: app, image: nginx}]}", spec)).remove(0);
    let path = result.strip_prefix("fail r: validation error: rule r failed at path /spec");
    path.or(result.split(' ').next()).unwrap().into()
}

#[track_caller]
fn check_all(cases: &[(&str, &str, &str)]) {
    for (pattern, spec, expected) in cases {
        assert_eq!(judge(pattern, spec), *expected, "{pattern} on {spec}");
    }
}

#[test]
fn scalars_have_operators_ranges_and_wildcards() {
    for (pattern, passes, fails) in [
        ("true", "true", "'true'"),
        ("'true'", "true", "false"),
        ("2", "'2.0'", "3"),
        ("null", "''", "a"),
        ("'?*'", "a", "''"),
        ("'!*:latest'", "'web:1'", "null"),
        ("'a | b*'", "bc", "ab"),
        ("'>1 & <=3'", "3", "1"),
        ("'<5'", "null", "a"),
        ("'>=1Gi'", "1024Mi", "1G"),
        ("'<1h'", "59m", "3600s"),
        ("'1.10'", "1.1", "1.11"),
        ("-5-10", "-5", "11"),
        ("5!-10", "11", "10"),
        ("'a*'", "[ab, ac]", "[ab, b]"),
        ("['a*']", "[]", "ab"),
    ] {
        let [pattern, passes, fails] = [pattern, passes, fails].map(|value| format!("{{a: {value}}}"));
        check_all(&[(&pattern, &passes, "pass"), (&pattern, &fails, "/a/")]);
    }
}

#[test]
fn maps_and_lists_fail_at_the_first_mismatch() {
    check_all(&[
        ("{a: {=(b): 1}}", "{}", "/a/"),
        ("{a: '*'}", "{a: {}}", "pass"),
        ("{a: '*'}", "{}", "/"),
        ("{a: 1, b: 1}", "{}", "/a/"),
        ("{a: 1, b: {=(c): 1}, c: {=(c): 1}}", "{}", "/c/"),
        ("{a: [{b: 1}, {b: 2}]}", "{a: [{b: 1}, {b: 2}]}", "/a/1/b/"),
        ("{a: [{b: 1}]}", "{a: []}", "pass"),
        ("{a: []}", "{a: []}", "/a/"),
        ("{a: [[1], [2]]}", "{a: [[1]]}", "error"),
    ]);
}

#[test]
fn anchors_make_parts_conditional() {
    check_all(&[
        ("{(a): 1, b: 1}", "{a: 1}", "/b/"),
        ("{(a): 1, b: 1}", "{a: 2}", "skip"),
        ("{(a): 1, b: 1}", "{}", "skip"),
        ("{(a): 1, =(b): 1}", "{a: 2, b: 2}", "skip"),
        ("{=(a): 1}", "{}", "pass"),
        ("{=(a): 1}", "{a: 2}", "/a/"),
        ("{X(a): 1}", "{}", "pass"),
        ("{X(a): 1}", "{a: null}", "/a/"),
        ("{^(a): [{b: 1}, {b: 2}]}", "{a: [{b: 2}, {b: 3}, {b: 1}]}", "pass"),
        ("{^(a): [{b: 1}, {b: 2}]}", "{a: [{b: 1}]}", "/a/"),
        ("{a: [{(b): 1, c: 1}]}", "{a: [{b: 2}, {b: 1, c: 1}]}", "pass"),
        ("{a: [{(b): 1, c: 1}]}", "{a: [{b: 2}, {b: 1}]}", "/a/1/c/"),
        ("{a: [{(b): 1, c: 1}]}", "{a: [{b: 2}]}", "skip"),
        ("{a: [{<(b): 1}], c: 1}", "{a: [{b: 2}, {b: 1}]}", "/c/"),
        ("{a: [{<(b): 1}], c: 1}", "{a: [{b: 2}]}", "skip"),
        ("{=(a): {(b): 1}, =(c): 1}", "{a: {b: 2}}", "pass"),
        ("{^(a): [{b: 1}], c: 1}", "{}", "error"),
    ]);
}

#[test]
fn a_wildcard_key_tests_every_label_that_it_matches() {
    let labelled = |labels| format!("{{metadata: {{labels: {{{labels}}}}}}}");
    for (pattern, labels, expected) in [
        ("'x/*': good", "x/a: good, z: bad", "pass"),
        ("'x/*': good", "x/a: good, x/b: bad", "/metadata/labels/x/b/"),
        ("'X(x/*)': '*'", "x/a: good", "/metadata/labels/x/a/"),
        ("'(x/*)': bad, z: good", "x/a: good, x/b: bad", "/metadata/labels/z/"),
    ] {
        check_all(&[(&labelled(pattern), &labelled(labels), expected)]);
    }
}

/// Any JSON without nulls, whose lists have at most one item and whose texts have no operators.
fn value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => json!(rng.bool()),
        1 => json!(rng.i8(-2..3)),
        2 => json!(rng.choice(["a", "b", "1Gi", "2h"])),
        3 => json!([object(rng, depth - 1)]),
        _ => object(rng, depth - 1),
    }
}

fn object(rng: &mut Rng, depth: u8) -> Value {
    let keys: Vec<_> = ["a", "b", "c"].into_iter().filter(|_| rng.bool()).collect();
    keys.into_iter().map(|key| (key, value(rng, depth))).collect()
}

/// The pattern with each key inside one of these anchors, where `k` is the key.
fn anchored(rng: &mut Rng, pattern: &Value, anchors: &[&str]) -> Value {
    match pattern {
        Value::Array(items) => items.iter().map(|item| anchored(rng, item, anchors)).collect(),
        Value::Object(members) => {
            let member = |(key, value): (&String, _)| {
                (rng.choice(anchors).unwrap().replace('k', key), anchored(rng, value, anchors))
            };
            members.iter().map(member).collect::<Map<_, _>>().into()
        }
        scalar => scalar.clone(),
    }
}

#[test]
fn an_object_passes_itself_under_any_positive_anchors() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let mut spec = object(rng, 3);
        let pattern = anchored(rng, &spec, &["k", "(k)", "=(k)", "<(k)"]);
        spec["extra"] = value(rng, 1);
        check_all(&[(&pattern.to_string(), &spec.to_string(), "pass")]);
    }
}

#[test]
fn a_condition_skips_exactly_where_its_pattern_does_not_pass() {
    let mut passed = 0;
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (plain, spec) = (object(rng, 2), json!({"a": object(rng, 2)}).to_string());
        let pattern = anchored(rng, &plain, &["k", "(k)", "=(k)", "<(k)", "X(k)", "^(k)"]);
        let passes = judge(&json!({"a": pattern}).to_string(), &spec) == "pass";
        check_all(&[(&json!({"(a)": pattern}).to_string(), &spec, if passes { "pass" } else { "skip" })]);
        passed += usize::from(passes);
    }
    assert!((30..120).contains(&passed), "{passed} passed");
}

#[test]
fn a_range_holds_exactly_between_its_bounds() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..100 {
        let [low, high, number] = [(); 3].map(|()| rng.i8(-4..5));
        let passes = |pattern: String| judge(&format!("{{a: '{pattern}'}}"), &format!("{{a: {number}}}")) == "pass";
        let inside = (low..=high).contains(&number);
        let found = [format!("{low}-{high}"), format!(">={low} & <={high}"), format!("{low}!-{high}")].map(passes);
        assert_eq!(found, [inside, inside, !inside], "{number} in {low} to {high}");
    }
}
