use std::sync::Arc;

use ephor_lookup::{Failure, Lookup};

use super::*;
use crate::{Scope, Template};

/// Has one plain name, one that needs a lookup, and one that fails to load. It cannot be built whole.
struct Lazy;

fn needed() -> Error {
    Error::Needed(Box::new(Lookup::Namespace { name: "team".into() }))
}

impl<'a> Scope<'a> for Lazy {
    fn get(&self, name: &str) -> Result<Option<Json<'a>>, Error> {
        match name {
            "plain" => Ok(Some(Json::Int(1))),
            "remote" => Err(needed()),
            "broken" => Err(Error::MissingKey("inner".into())),
            _ => Ok(None),
        }
    }

    fn all(&self) -> Result<Json<'a>, Error> {
        Err(Error::Load("built whole".into()))
    }
}

fn evaluate(query: &str, answers: &Answers) -> Result<String, Error> {
    let (arena, query) = (Arena::new(), Query::parse(query).unwrap());
    query.evaluate(&Env::new(&arena, answers), &Lazy).map(|value| value.to_string())
}

#[test]
fn nothing_absorbs_a_lookup_or_a_failed_load() {
    for shape in
        ["# || plain", "# | @", "#[]", "#[*]", "#[?a]", "#.*", "!#", "[#]", "# == plain", "not_null(#, plain)[]"]
    {
        assert_eq!(evaluate(&shape.replace('#', "remote"), &answers()), Err(needed()), "{shape}");
        let failed = Error::Load(r#"Unknown key "inner" in path"#.into());
        assert_eq!(evaluate(&shape.replace('#', "broken"), &answers()), Err(failed), "{shape}");
    }
    let (arena, answers, template) = (Arena::new(), answers(), Template::text("a {{ '{{ remote }}' || plain }}"));
    assert_eq!(template.render(&Env::new(&arena, &answers), &Lazy), Err(needed()));
}

#[test]
fn a_name_is_loaded_only_when_it_is_read() {
    for query in ["plain || broken", "@.plain", "@ | plain", "[plain, absent][0]"] {
        assert_eq!(evaluate(query, &answers()), Ok("1".into()), "{query}");
    }
    assert_eq!(evaluate("keys(@)", &answers()), Err(Error::Load("built whole".into())));
    assert_eq!(evaluate("absent", &answers()), Err(Error::MissingKey("absent".into())));
}

#[test]
fn a_host_name_is_resolved_by_a_lookup() {
    let (query, lookup) = ("is_external_url('https://a.example/b')", Lookup::Addresses { host: "a.example".into() });
    let mut answers = answers();
    assert_eq!(evaluate(query, &answers), Err(Error::Needed(Box::new(lookup.clone()))));
    for (addresses, external) in [(r#"["192.0.2.1"]"#, "true"), (r#"["192.0.2.1", "fd00::1"]"#, "false")] {
        answers.insert(lookup.clone(), Ok(Arc::new(Document::parse(addresses).unwrap())));
        assert_eq!(evaluate(query, &answers), Ok(external.into()));
    }
    answers.insert(lookup, Err(Failure::Other("no such host".into())));
    assert_eq!(
        evaluate(query, &answers),
        Err(Error::Invalid("JMESPath function 'is_external_url': no such host".into()))
    );
}

#[test]
fn random_values_repeat_in_a_second_run_and_nowhere_else() {
    let query = Query::parse("[random('[a-z]{16}'), random('[a-z]{16}')]").unwrap();
    let draw = |seed, salt| {
        let (arena, answers) = (Arena::new(), Answers::new(jiff::Timestamp::UNIX_EPOCH, seed));
        let pair = query.evaluate(&Env::new(&arena, &answers).with_salt(salt), &Lazy).unwrap().as_array().unwrap();
        assert_ne!(pair[0], pair[1]);
        pair[0].to_string()
    };
    assert_eq!(draw(1, 7), draw(1, 7));
    assert_ne!(draw(1, 7), draw(2, 7));
    assert_ne!(draw(1, 7), draw(1, 8));
}
