use super::*;
use crate::env::{MAX_BYTES, MAX_STEPS};
use crate::{Limit, Scope, Template};

#[test]
fn a_query_that_is_too_deep_or_long_is_refused_by_name() {
    for (part, count, limit) in [
        ("(", 10_000, "64 levels"),
        ("!", 10_000, "64 levels"),
        ("[", 10_000, "64 levels"),
        ("a[*].", 10_000, "64 levels"),
        ("f(", 10_000, "64 levels"),
        ("a.", 10_000, "256 levels"),
        ("a||", 10_000, "256 levels"),
        ("a,", 200_000, "262144 bytes"),
    ] {
        let error = Query::parse(&part.repeat(count)).unwrap_err();
        assert_eq!(error.message, format!("the query exceeds the limit of {limit}"), "{part}");
    }
    let error = Template::text(&"{{".repeat(100_000)).check().unwrap_err();
    assert_eq!(error.to_string(), "variables exceed the limit of 16 levels at path ");
}

#[test]
fn references_cannot_multiply_a_document() {
    let (big, copies) = ("x".repeat(1 << 20), "$(/0) ".repeat(20));
    let error = Template::document(Json::Array(&[Json::Str(&big), Json::Str(&copies)])).check().unwrap_err();
    assert_eq!(error.to_string(), "references exceed the limit of 16777216 bytes");
}

#[test]
fn work_that_outgrows_the_query_is_stopped_and_not_absorbed() {
    let (big, doubled) = ("x".repeat(1 << 20), "[@, @] | ".repeat(60));
    let wrapped = format!("{}@{} | ", "[".repeat(50), "]".repeat(50)).repeat(6);
    for (query, limit) in [
        (format!("{doubled}@"), Limit::Bytes),
        (format!("({doubled}to_string(@))[]"), Limit::Bytes),
        (format!("({doubled}abs(@))[]"), Limit::Bytes),
        (format!("({doubled}@ == @)[]"), Limit::Steps),
        (format!("{doubled}@{}", "[]".repeat(60)), Limit::Bytes),
        ("replace_all(@, '', @)[]".into(), Limit::Bytes),
        ("regex_replace_all('.+', @, '$0$0$0$0$0')[]".into(), Limit::Bytes),
        ("regex_match('x{999}y', @)[]".into(), Limit::Steps),
        (format!("pattern_match('*{}y*', @)[]", "?".repeat(999)), Limit::Steps),
        (format!("{wrapped}@"), Limit::Depth),
        (format!("{wrapped}@ == @"), Limit::Depth),
    ] {
        let (arena, answers, compiled) = (Arena::new(), answers(), Query::parse(&query).unwrap());
        let env = Env::new(&arena, &answers);
        // Most of the budget is spent in advance, to keep the test quick.
        env.step(MAX_STEPS - 7_000_000).and(env.produce(MAX_BYTES - (4 << 20))).unwrap();
        assert_eq!(compiled.search(&env, &Json::Null, Json::Str(&big)).map(drop), Err(limit.into()), "{query}");
    }
}

#[test]
fn a_list_of_fields_is_measured_only_if_it_repeats_one() {
    let (arena, answers, big) = (Arena::new(), answers(), "x".repeat(1 << 20));
    let object = Json::object(&arena, [("a", Json::Str(&big))]);
    for (query, expected) in
        [("[a, b]", Ok(())), ("[a, b, a]", Err(Limit::Steps.into())), ("[a, @]", Err(Limit::Steps.into()))]
    {
        let (env, compiled) = (Env::new(&arena, &answers), Query::parse(query).unwrap());
        env.step(MAX_STEPS - 1000).unwrap();
        assert_eq!(compiled.search(&env, &Json::Null, object).map(drop), expected, "{query}");
    }
}

/// Every name is the value of one template, which reads a name.
struct Endless<'e, 'a>(&'e Env<'a>, &'a Template);

impl<'a> Scope<'a> for Endless<'_, 'a> {
    fn get(&self, _: &str) -> Result<Option<Json<'a>>, Error> {
        self.all().map(Some)
    }

    fn all(&self) -> Result<Json<'a>, Error> {
        self.1.render(self.0, self)
    }
}

#[test]
fn variables_that_load_each_other_do_not_overflow_the_stack() {
    let calls = format!("{{{{ {}a{} }}}}", "to_array(".repeat(60), ")".repeat(60));
    for text in ["{{ a }}", "{{ '{{ a }}' }}", &calls, &format!("{{{{ a{} }}}}", "[]".repeat(120))] {
        let (arena, answers, template) = (Arena::new(), answers(), Template::text(text));
        assert_eq!(Endless(&Env::new(&arena, &answers), &template).all(), Err(Limit::Nesting.into()));
    }
}

#[test]
fn the_deepest_document_can_be_a_template() {
    let nested =
        |leaf| format!("{}{leaf}{}", r#"{"a":"#.repeat(ephor_json::MAX_DEPTH), "}".repeat(ephor_json::MAX_DEPTH));
    let template = Template::document(Document::parse(&nested(r#""{{ `1` }}""#)).unwrap().root());
    let (arena, answers) = (Arena::new(), answers());
    assert_eq!(shown(template.render(&Env::new(&arena, &answers), &Json::Null)), nested("1"));
}
