//! Kyverno's libraries of one function each: `user`, `random` and `transform`.

use std::hash::{DefaultHasher, Hash, Hasher};

use ephor_formats::account;
use ephor_formats::re2;
use ephor_json::Json;

use super::{Function, function};
use crate::eval::{Machine, Outcome, fail};
use crate::value::List;
use crate::value::Value::{self, Map, Null, Str};

/// What reading a pattern costs.
const RANDOM_STEPS: usize = 200;

pub(super) const USERS: &[Function] =
    &[function!("parseServiceAccount|user.parseServiceAccount(string) user.ServiceAccount", |m, [Str(user)]| {
        let (namespace, name) = account::parse(user).unwrap_or_default();
        m.record([("Name", Json::Str(name)), ("Namespace", Json::Str(namespace))])
    })];

pub(super) const FUNCTIONS: &[Function] =
    &[
        function!("random|random.random() string", |m, []| random(m, "[0-9a-z]{8}")),
        function!("random|random.random(string) string", |m, [Str(pattern)]| random(m, pattern)),
        function!(
            "listObjToMap|transform.listObjToMap(list(dyn), list(dyn), string, string) map(dyn, dyn)",
            |m, [Value::List(keys), Value::List(values), key_field @ Str(_), value_field @ Str(_)]| {
                pair_up(m, [keys, values], [key_field, value_field])
            }
        ),
    ];

fn random<'a>(machine: &Machine<'a>, pattern: &str) -> Outcome<'a> {
    machine.step(RANDOM_STEPS + pattern.len() * 16)?;
    let mut seed = DefaultHasher::new();
    (machine.answers.seed(), machine.stream, machine.draws.replace(machine.draws.get() + 1)).hash(&mut seed);
    let text = re2::random_string(pattern, seed.finish()).map_err(|error| machine.fault(error))?;
    machine.step(text.len() * 16)?;
    machine.string(text)
}

fn pair_up<'a>(
    machine: &Machine<'a>,
    [keys, values]: [List<'a>; 2],
    [key_field, value_field]: [Value; 2],
) -> Outcome<'a> {
    if keys.len() != values.len() {
        return fail!(
            machine,
            "listObjToMap must take lists of equal length. list1: {}, list2: {}",
            keys.len(),
            values.len()
        );
    }
    let mut entries = machine.vector(keys.len())?;
    for pair in keys.iter().zip(values.iter()) {
        machine.visit(0, key_field.byte_length() + value_field.byte_length())?;
        let (Map(key), Map(value)) = pair else { return fail!(machine, "listObjToMap must take lists of maps") };
        let Some(key @ Str(_)) = key.get(key_field) else {
            return fail!(machine, "the passed key name cannot be handled as a string in the key object list");
        };
        entries.push((key, value.get(value_field).unwrap_or(Null)));
    }
    machine.map(None, entries.into_bump_slice_mut())
}
