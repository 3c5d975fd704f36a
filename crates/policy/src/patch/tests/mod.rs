//! What the tests of patches share: values written as YAML, and random ones.

use ephor_formats::yaml;
use ephor_json::{Arena, Json};
use fastrand::Rng;

mod apply_configuration;
mod json_patch;
mod strategic;
mod text;

fn parse<'a>(arena: &'a Arena, text: &str) -> Json<'a> {
    yaml::first_document(text).unwrap().root().copy_into(arena)
}

/// Drawn from few keys and scalars, so that two values have much in common.
fn random<'a>(arena: &'a Arena, rng: &mut Rng, depth: u32) -> Json<'a> {
    const KEYS: [&str; 7] = ["a", "b", "a/b", "~1", "", "0", "-"];
    match rng.u8(if depth == 0 { 0..4 } else { 2..10 }) {
        0 => Json::Null,
        1 => Json::Bool(rng.bool()),
        2 => Json::Int(rng.i64(0..3)),
        3 => Json::Str(KEYS[rng.usize(..KEYS.len())]),
        4..7 => Json::array(arena, (0..rng.u8(..5)).map(|_| random(arena, rng, depth - 1)).collect::<Vec<_>>()),
        _ => {
            let members = (0..rng.u8(..6)).map(|_| (KEYS[rng.usize(..KEYS.len())], random(arena, rng, depth - 1)));
            Json::object(arena, members.collect::<Vec<_>>())
        }
    }
}
