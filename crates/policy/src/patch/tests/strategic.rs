use ephor_formats::glob;
use ephor_json::{Arena, Json};

use super::{parse, random};
use crate::patch::budget::Budget;
use crate::patch::{PatchError, diff, json_patch, strategic};

/// Enough of a pattern language to tell a condition that holds from one that does not.
fn passes(pattern: Json<'_>, value: Json<'_>) -> bool {
    match (pattern, value) {
        (Json::Str(pattern), Json::Str(text)) => glob::matches(pattern, text),
        (Json::Object(pattern), _) => pattern.iter().all(|(key, part)| value.get(key).is_some_and(|v| passes(part, v))),
        _ => false,
    }
}

fn merge<'a>(arena: &'a Arena, object: Json<'a>, patch: Json<'a>) -> Result<Json<'a>, PatchError> {
    strategic::apply(arena, object, patch, &|pattern, value| Ok(passes(pattern, value)), &mut Budget::default())
}

/// Each row is a `spec`, its patch, and the result: `=` for no change, or `!` and an error.
fn check(kind: &str, rows: &[(&str, &str, &str)]) {
    let arena = Arena::new();
    let object = |spec| parse(&arena, &format!("{{apiVersion: v1, kind: {kind}, spec: {{{spec}}}}}"));
    for &(before, patch, after) in rows {
        let result = merge(&arena, object(before), parse(&arena, &format!("spec: {{{patch}}}")));
        let expected = match after.strip_prefix('!') {
            Some(error) => Err(error.to_owned()),
            None => Ok(object(if after == "=" { before } else { after }).to_string()),
        };
        assert_eq!(result.map(|object| object.to_string()).map_err(|error| error.to_string()), expected, "{patch}");
    }
}

#[test]
fn maps_and_scalars() {
    check(
        "Pod",
        &[
            ("a: 1, b: 2, c: null", "a: null, d: {e: 1, f: null}", "b: 2, c: null, d: {e: 1}"),
            ("a: x, b: x, c: 1", "a: 1.5, b: true, c: '2', d: 3", "a: '1.5', b: 'true', c: '2', d: 3"),
            ("m: {a: 1}, o: {a: 1}", "m: {$patch: replace, b: 2}, o: {$patch: delete}", "m: {b: 2}"),
            ("m: {}", "m: {$patch: drop}", "!unknown patch strategy \"drop\" at /spec/m"),
            ("a: x", "a: {b: 1}", "!wrong node kind: expected ScalarNode but got MappingNode at /spec/a"),
            ("", "podSelector: {}, +(other): {}", "podSelector: {}, other: {}"),
        ],
    );
}

#[test]
fn lists() {
    let two = "volumes: [{name: a}, {name: b, k: 1}]";
    check(
        "Pod",
        &[
            ("tolerations: [{key: a}]", "tolerations: [{key: b}]", "tolerations: [{key: b}]"),
            (two, "volumes: [{name: c}, {name: b, j: 2}]", "volumes: [{name: c}, {name: b, j: 2, k: 1}, {name: a}]"),
            (two, "volumes: []", "="),
            (two, "volumes: [{name: b, $patch: delete}]", "volumes: [{name: a}]"),
            (two, "volumes: [{$patch: replace}, {name: b}]", "volumes: [{name: b}]"),
            (two, "volumes: [{k: 2}]", "volumes: [{k: 2}, {name: a}, {name: b, k: 1}]"),
            ("volumes: [{name: a}, {name: a}, {}]", "k: 1", "k: 1, volumes: [{name: a}, {name: a}, {}]"),
            ("volumes: [{name: a, j: 1}, {name: a, k: 1}]", "volumes: [{name: a}]", "volumes: [{name: a, k: 1}]"),
        ],
    );
    check("Widget", &[(two, "volumes: [{name: c}]", "volumes: [{name: c}]")]);
    let ports = "ports: [{port: 1}, {port: 2, protocol: TCP}]";
    check(
        "Service",
        &[
            (
                ports,
                "ports: [{port: 2, k: 1}, {port: 3}]",
                "ports: [{port: 3}, {port: 1}, {port: 2, protocol: TCP, k: 1}]",
            ),
            ("ports: [{port: 1}]", "ports: [{port: 1, protocol: UDP}]", "ports: [{port: 1, protocol: UDP}, {port: 1}]"),
        ],
    );
}

#[test]
fn anchors_in_maps() {
    check(
        "Pod",
        &[
            ("a: null", "+(a): 1, +(b): {+(c): 2}", "a: null, b: {c: 2}"),
            ("a: true", "(a): 'true', b: 1", "a: true, b: 1"),
            ("m: {a: x}", "m: {(a): z}, b: 1", "="),
            ("", "<(a): '*', b: 1", "="),
            ("m: {a: x}", "(m): {a: '?*'}, b: 1", "m: {a: x}, b: 1"),
            ("m: {a: x}", "(m): {+(a): z, +(b): z}", "m: {a: x, b: z}"),
            ("", "(m): {+(a): z}", "="),
        ],
    );
}

#[test]
fn anchors_in_lists() {
    let two = "containers: [{name: a, k: x}, {name: b}]";
    check(
        "Pod",
        &[
            (two, "containers: [{(name): b, k: z}]", "containers: [{name: b, k: z}, {name: a, k: x}]"),
            (two, "containers: [{(name): '*', +(k): z}]", "containers: [{name: b, k: z}, {name: a, k: x}]"),
            (two, "containers: [{name: c, +(j): 1}]", "containers: [{name: a, k: x, j: 1}, {name: b, j: 1}]"),
            (
                two,
                "containers: [{(k): x, i: 1}, {(name): a, j: 2}, {name: c}]",
                "containers: [{name: c}, {name: a, k: x, i: 1, j: 2}, {name: b}]",
            ),
            (two, "containers: [{(k): x, $patch: delete}]", "containers: [{name: b}]"),
            (two, "containers: [{<(k): x, j: 1}], i: 1", "containers: [{name: a, k: x}, {name: b}], i: 1"),
            (two, "containers: [{<(k): z}], i: 1", "="),
            ("", "containers: [{<(k): z}], i: 1", "="),
            ("containers: []", "containers: [{<(k): z}], i: 1", "containers: [], i: 1"),
            ("", "containers: [{(name): '*', k: z}]", "="),
            ("tolerations: [{key: a}]", "tolerations: [{(key): a, k: z}]", "="),
            (
                "containers: [{name: a, volumeMounts: [{name: v, mountPath: /v}]}]",
                "containers: [{volumeMounts: [{(name): v, readOnly: true}]}]",
                "containers: [{name: a, volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}]",
            ),
            ("", "containers: [{name: a, args: [(x)]}]", "containers: [{name: a, args: [(x)]}]"),
        ],
    );
    check("Widget", &[(two, "containers: [{(name): b, j: 1}]", "containers: [{name: a, k: x}, {name: b, j: 1}]")]);
}

#[test]
fn only_the_author_writes_anchors_and_directives() {
    let arena = Arena::new();
    for (written, rendered, expected) in [
        ("{(a): x, l: [{$patch: delete}]}", "{(a): x, l: [{$patch: delete}]}", None),
        ("{'+({{k}})': '{{v}}'}", "{+(a): {b: 1}}", None),
        ("{'{{k}}': x}", "{(a): x}", Some("(a)")),
        ("{'{{k}}': delete}", "{$patch: delete}", Some("$patch")),
        ("{l: '{{v}}'}", "{l: [{<(a): x}]}", Some("<(a)")),
    ] {
        assert_eq!(strategic::smuggled_key(parse(&arena, written), parse(&arena, rendered)), expected, "{written}");
    }
}

#[test]
fn a_merge_is_idempotent_and_its_diff_reproduces_it() {
    let (mut rng, mut changed) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..2000 {
        let arena = Arena::new();
        let mut pod = || {
            let names = rng.choose_multiple(["a", "b", "c", "d"], 2);
            let items = names.iter().map(|name| format!(r#"{{"name":"{name}","k":{}}}"#, random(&arena, &mut rng, 1)));
            let items = items.collect::<Vec<_>>().join(",");
            let text = format!(r#"{{"apiVersion":"v1","kind":"Pod","spec":{{"containers":[{items}]}}}}"#);
            Json::parse(&arena, arena.alloc_str(&text)).unwrap()
        };
        let (before, patch) = (pod(), pod());
        let Ok(after) = merge(&arena, before, patch) else { continue };
        changed += usize::from(after != before);
        assert_eq!(merge(&arena, after, patch), Ok(after), "{before} {patch}");
        let operations = diff(&arena, before, after).as_array().unwrap();
        let replayed = json_patch::apply(&arena, before, operations, json_patch::Dialect::Cel, &mut Budget::default());
        assert_eq!(replayed, Ok(after));
        let [old, new] = [before, after].map(|pod| pod.at(&["spec", "containers"]).unwrap().as_array().unwrap());
        assert!(old.iter().all(|old| new.iter().any(|new| new.get("name") == old.get("name"))), "{before} {patch}");
    }
    assert!(changed > 500, "{changed}");
}

#[test]
fn a_long_patch_merges_as_a_short_one_does() {
    let old = "containers: [{name: z}, {name: b, v: 1}, {name: a}, {name: b, v: 2}, {name: y}]";
    let many: String = (0..9).map(|number| format!("{{name: n{number}}}, ")).collect();
    for (patch, after) in [
        ("{name: b, w: 3}, {name: a, $patch: delete}", "{name: b, v: 2, w: 3}, {name: z}, {name: y}"),
        ("{name: b, w: 3}, {name: b, x: 4}", "{name: b, v: 2, w: 3, x: 4}, {name: z}, {name: a}, {name: y}"),
    ] {
        for before in ["", &many] {
            let [patch, after] = [patch, after].map(|items| format!("containers: [{before}{items}]"));
            check("Pod", &[(old, &patch, &after)]);
        }
    }
}

#[test]
fn a_patch_for_each_of_5000_containers_is_within_the_budget() {
    let all = |more| (0..5000).map(|number| format!("{{name: c{number}{more}}},")).collect::<String>();
    let [before, after] = ["", ", tty: true"].map(|more| format!("containers: [{}]", all(more)));
    check("Pod", &[(&before, "containers: [{(name): '*', tty: true}]", &after)]);
}
