//! CEL, JMESPath and templates, on a Pod.

use std::hint::black_box;

use ephor_cel::{Dialect, Evaluation, Expect, Inputs};
use ephor_jmespath::{Query, Template};
use ephor_json::{Arena, Json};

use crate::{answers, pod};

/// Between them, these have every library.
const DIALECTS: [Dialect; 6] = [
    Dialect::Validating,
    Dialect::Mutating,
    Dialect::Generating,
    Dialect::Native,
    Dialect::Authorizing,
    Dialect::ImageValidating,
];

/// A trace must not change the value.
pub(crate) fn cel(source: &str) -> bool {
    let compile = |dialect| {
        let env = ephor_cel::Env::new(dialect);
        let program = env.compile(source, Expect::Any).map_err(|error| black_box(error.to_string())).ok()?;
        Some((program, env.into_variables()))
    };
    let Some((program, variables)) = DIALECTS.into_iter().find_map(compile) else { return false };
    let [plain, traced] = [answers(), answers().traced()].map(|answers| {
        let (arena, object) = (Arena::new(), pod().root());
        let inputs = Inputs { object, old_object: object, ..Inputs::default() };
        format!("{:?}", Evaluation::new(&arena, &answers, &variables, inputs).json(&program))
    });
    assert_eq!(plain, traced);
    true
}

pub(crate) fn jmespath(source: &str) -> bool {
    let Ok(query) = Query::parse(source).map_err(|error| black_box(error.to_string())) else { return false };
    let (arena, answers, object) = (Arena::new(), answers(), pod().root());
    let env = ephor_jmespath::Env::new(&arena, &answers);
    black_box((query.reads(), query.check().is_ok(), query.syntax_tree().to_string()));
    check_output(query.evaluate(&env, &object));
    true
}

pub(crate) fn template(source: &str) -> bool {
    let (arena, answers, object) = (Arena::new(), answers(), pod().root());
    let env = ephor_jmespath::Env::new(&arena, &answers);
    let template = Json::parse(&arena, source).map_or_else(|_| Template::text(source), Template::document);
    black_box((template.reads(), template.outline(), Template::tokens(source)));
    check_output(template.render(&env, &object));
    template.check().is_ok()
}

/// What is written into a patch or a report must be JSON.
fn check_output(outcome: Result<Json<'_>, ephor_jmespath::Error>) {
    match outcome.map(|value| value.to_string()) {
        Ok(text) => assert!(serde_json::from_str::<&serde_json::value::RawValue>(&text).is_ok(), "{text}"),
        Err(error) => drop(black_box(error.to_string())),
    }
}
