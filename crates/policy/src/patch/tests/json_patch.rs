use ephor_json::{Arena, Json};

use super::{parse, random};
use crate::patch::budget::Budget;
use crate::patch::diff;
use crate::patch::json_patch::{Dialect, apply};

const DOCUMENT: &str = "{m: {k: 1}, l: [a, b]}";

/// Each row is the operations, and the result or a part of the error.
fn check(dialects: &[Dialect], rows: &[(&str, Result<&str, &str>)]) {
    let arena = Arena::new();
    for (&dialect, (patch, expected)) in dialects.iter().flat_map(|dialect| rows.iter().map(move |row| (dialect, row)))
    {
        let operations = parse(&arena, &format!("[{patch}]")).as_array().unwrap();
        match (apply(&arena, parse(&arena, DOCUMENT), operations, dialect, &mut Budget::default()), expected) {
            (Ok(result), Ok(expected)) => assert_eq!(result, parse(&arena, expected), "{dialect:?} {patch}"),
            (Err(error), Err(expected)) => assert!(error.to_string().contains(expected), "{patch}: {error}"),
            (result, _) => panic!("{dialect:?} {patch}: {result:?}"),
        }
    }
}

#[test]
fn both_dialects() {
    check(
        &[Dialect::Classic, Dialect::Cel],
        &[
            ("{op: add, path: /m/a~1b~01, value: 2}", Ok("{m: {k: 1, a/b~1: 2}, l: [a, b]}")),
            ("{op: add, path: /l/1, value: c}", Ok("{m: {k: 1}, l: [a, c, b]}")),
            ("{op: add, path: /l/-, value: c}, {op: add, path: /l/-1}", Ok("{m: {k: 1}, l: [a, b, c, null]}")),
            ("{op: add, path: /l/3}", Err("error in add for path: '/l/3': Unable to access invalid index: 3")),
            ("{op: add, path: /l/*}", Err("value was not a proper array index: '*'")),
            ("{op: add, path: /m/k/x}", Err("doc is missing path: \"/m/k/x\": missing value")),
            ("{op: add, path: m/x}", Err("path must start with a slash, but is \"m/x\"")),
            ("{op: remove, path: /l/-1}, {op: remove, path: /m/k}", Ok("{m: {}, l: [a]}")),
            ("{op: replace, path: '', value: {x: 1}}", Ok("{x: 1}")),
            ("{op: replace, path: /l/0, value: c}", Ok("{m: {k: 1}, l: [c, b]}")),
            ("{op: replace, path: /l/2}", Err("doc is missing key: /l/2: missing value")),
            ("{op: replace, path: /x/a}", Err("replace operation does not apply: doc is missing path: /x/a")),
            ("{op: move, from: /m/k, path: /l/0}", Ok("{m: {}, l: [1, a, b]}")),
            ("{op: move, from: /m, path: /m/x}", Err("doc is missing destination path: /m/x")),
            ("{op: copy, from: /l, path: /m/k}", Ok("{m: {k: [a, b]}, l: [a, b]}")),
            ("{op: test, path: /m, value: {k: 1.0}}, {op: test, path: /m/x}", Ok(DOCUMENT)),
            ("{op: test, path: /m/x, value: 1}", Err("testing value /m/x failed: test failed")),
            ("{op: test, path: /x/a}", Err("test operation does not apply: is missing path: /x/a")),
            ("{op: merge, path: /m}", Err("Unexpected kind: merge")),
        ],
    );
}

#[test]
fn the_classic_dialect_creates_parents_and_forgives_removals() {
    check(
        &[Dialect::Classic],
        &[
            ("{op: add, path: /x/z/-, value: 1}", Ok("{m: {k: 1}, l: [a, b], x: {z: [1]}}")),
            ("{op: add, path: /l/3/k, value: 1}", Ok("{m: {k: 1}, l: [a, b, null, {k: 1}]}")),
            ("{op: add, path: /m}, {op: add, path: /m/k, value: 2}", Ok("{m: {k: 2}, l: [a, b]}")),
            ("{op: remove, path: /x/a}, {op: remove, path: /m/x}, {op: remove, path: /l/2}", Ok(DOCUMENT)),
            ("{op: replace, path: /m/x}", Err("doc is missing key: /m/x: missing value")),
            ("{op: copy, from: /x, path: /m/k}", Err("error in copy for from: '/x': unable to get nonexistent key: x")),
            ("{op: move, from: /x, path: /m/k}", Err("error in move for path: 'x': unable to get nonexistent key: x")),
            ("{op: copy, from: /x/a, path: /m/k}", Err("doc is missing from path: \"/x/a\"")),
        ],
    );
}

#[test]
fn the_cel_dialect_forgives_a_missing_key_only_in_replace_and_copy() {
    check(
        &[Dialect::Cel],
        &[
            ("{op: copy, from: /x, path: /m/k}", Ok("{m: {k: null}, l: [a, b]}")),
            ("{op: move, from: /x, path: /m/k}", Err("doc is missing from path: /x")),
            ("{op: replace, path: /m/x, value: 2}", Ok("{m: {k: 1, x: 2}, l: [a, b]}")),
            ("{op: add, path: /x/a}", Err("add operation does not apply: doc is missing path: \"/x/a\"")),
            ("{op: remove, path: /m/x}", Err("for path: '/m/x': Unable to remove nonexistent key: x: missing value")),
        ],
    );
}

#[test]
fn a_small_patch_cannot_build_a_huge_object() {
    check(
        &[Dialect::Classic],
        &[
            (&"{op: copy, from: /l, path: /l/-},".repeat(64), Err("larger than the limit")),
            (&format!("{{op: add, path: {}}}", "/x".repeat(5000)), Err("deeper than the limit")),
            ("{op: add, path: /x/9999999999/k}", Err("steps")),
        ],
    );
}

#[test]
fn a_diff_applied_to_its_input_gives_its_output() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let arena = Arena::new();
        let (before, after) = (random(&arena, &mut rng, 3), random(&arena, &mut rng, 3));
        let operations = diff(&arena, before, after).as_array().unwrap();
        for dialect in [Dialect::Classic, Dialect::Cel] {
            assert_eq!(apply(&arena, before, operations, dialect, &mut Budget::default()), Ok(after), "{before}");
        }
        assert_eq!(diff(&arena, after, after.copy_into(&arena)), Json::Array(&[]));
    }
}

#[test]
fn a_new_first_item_is_one_operation() {
    let arena = Arena::new();
    let patch = diff(&arena, parse(&arena, "{l: [a, b], i: 1}"), parse(&arena, "{l: [c, a, b], i: 1.0}"));
    assert_eq!(patch, parse(&arena, "[{op: add, path: /l/0, value: c}]"));
}
