use ephor_json::{Arena, Json};

use super::parse;
use crate::patch::budget::Budget;
use crate::patch::text::PatchText;

/// Every `%` is a variable, and all have the same value.
fn fill(text: &str, value: Json<'_>) -> Result<String, String> {
    let arena = Arena::new();
    let outline: Vec<_> = text.split('%').collect();
    let patch = PatchText::parse(&outline)?;
    let filled = patch.fill(&arena, &vec![value; outline.len() - 1], &mut Budget::default());
    filled.map(|operations| Json::Array(operations).to_string()).map_err(|error| error.to_string())
}

#[test]
fn quotes_decide_the_type_of_a_value() {
    let arena = Arena::new();
    for (text, value, expected) in [
        ("- value: %", "{a: [1]}", "[value: {a: [1]}]"),
        ("%", "[op: a]", "[op: a]"),
        ("[%, {op: b}]", "{op: a}", "[op: a, op: b]"),
        ("- value: %", "'3'", "[value: 3]"),
        ("- value: %", "'true'", "[value: true]"),
        ("- value: %", "'[1]'", "[value: [1]]"),
        ("- value: %", "'[a]'", "[value: '[a]']"),
        ("- value: '%'", "'[1]'", "[value: '[1]']"),
        ("- value: '%'", "3", "[value: '3']"),
        ("- value: '%'", "{a: 1}", r#"[value: '{"a":1}']"#),
        ("- value: [%0, %Mi, %%]", "3", "[value: [30, 3Mi, 33]]"),
        (r#"[{"value": {"%": %, "k": "%"}}]"#, "3", "[value: {'3': 3, k: '3'}]"),
        ("- {path: /a/%/b, from: %/c}", "/x~1z", "[{path: /a/~1x~1z/b, from: /x~1z/c}]"),
    ] {
        assert_eq!(fill(text, parse(&arena, value)), Ok(parse(&arena, expected).to_string()), "{text}");
    }
}

#[test]
fn a_value_never_changes_the_structure() {
    const PIECES: [&str; 14] =
        ["\"", "'", "\n- op: remove", "\n  path: /x", "}", "{{", "[", ", ", ": ", " #", "\\", "*a", "\u{f8f0}", "!!"];
    let (arena, mut rng) = (Arena::new(), fastrand::Rng::with_seed(3));
    for _ in 0..300 {
        let text: String = (0..rng.u8(1..5)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect();
        let value = Json::Str(arena.alloc_str(&text));
        let expected = Json::array(&arena, [Json::object(&arena, [("value", value)])]).to_string();
        for patch in ["- value: %", "- value: \"%\"", "- value: '%'", "[{\"value\": %}]", "- value: |-\n    %"] {
            assert_eq!(fill(patch, value), Ok(expected.clone()), "{patch}");
        }
    }
    for patch in ["%", "- %", "[%]"] {
        let refused = fill(patch, Json::Str(r#"[{"op": "remove", "path": "/x"}]"#)).unwrap_err();
        assert!(refused.starts_with("a variable must give operations as objects"), "{patch}");
    }
    assert_eq!(fill("op: add", Json::Null), Err("must be a list of operations".into()));
}
