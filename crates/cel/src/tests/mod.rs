//! Tables of expressions. A result is written as its JSON, `error: <text>`, `refused: <text>` or `needs: <lookup>`, and
//! an expected result that ends in `…` is a prefix.

mod language;
mod libraries;
mod limits;
mod lookups;
mod mcp;
mod policies;
mod tokens;

use ephor_json::{Arena, Json};
use ephor_lookup::Answers;

use crate::{Dialect, Env, Evaluation, Expect, Inputs, Stop};

const OBJECT: &str = r#"{"n": 3, "half": 0.5, "two": 2.0, "s": "text", "yes": true, "nothing": null, "if": 1, "re": "^t",
    "list": [1, 2, 3], "words": ["b", "a"], "mixed": ["a", 1], "map": {"a": 1, "b": 2}, "labels": {"a.io/b-c": "x"},
    "items": [{"name": "b", "size": 1}, {"name": "a"}]}"#;
const REQUEST: &str = r#"{"operation": "CREATE", "namespace": "shop", "name": "web",
    "resource": {"group": "apps", "resource": "deployments"}, "userInfo": {"username": "ann", "groups": ["dev"]}}"#;

fn no_answers() -> Answers {
    Answers::new("2024-02-29T10:20:30Z".parse().unwrap(), 7)
}

fn inputs(arena: &Arena) -> Inputs<'_> {
    let (object, request) = (Json::parse(arena, OBJECT).unwrap(), Json::parse(arena, REQUEST).unwrap());
    Inputs { object, request, namespace: "shop", allowed_images: &[Json::Str("nginx")], ..Inputs::default() }
}

fn describe(result: Result<Json, Stop>) -> String {
    match result {
        Ok(json) => json.to_string(),
        Err(Stop::Failed(error)) => format!("error: {error}"),
        Err(Stop::Needed(lookup)) => format!("needs: {lookup:?}"),
    }
}

fn outcome(env: Env, answers: &Answers, expect: Expect, source: &str) -> String {
    let program = match env.compile(source, expect) {
        Ok(program) => program,
        Err(error) => {
            let text = error.to_string();
            let first = text.lines().next().unwrap();
            return format!("refused: {}", error.position().map_or(first, |_| first.splitn(3, ": ").last().unwrap()));
        }
    };
    let (arena, variables) = (Arena::new(), env.into_variables());
    describe(Evaluation::new(&arena, answers, &variables, inputs(&arena)).json(&program))
}

#[track_caller]
fn check_with(run: impl Fn(&str) -> String, cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(source, expected)| {
        let found = run(source);
        let fits = expected.strip_suffix('…').map_or(found == *expected, |prefix| found.starts_with(prefix));
        (!fits).then(|| format!("{source:.200}\n  expected {expected}\n     found {found:.400}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[track_caller]
fn check_in(dialect: Dialect, cases: &[(&str, &str)]) {
    check_with(|source| outcome(Env::new(dialect), &no_answers(), Expect::Any, source), cases);
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    check_in(Dialect::Validating, cases);
}
