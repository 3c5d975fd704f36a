//! What differs between kinds of policy: dialects, variables, required types and patches.

use ephor_json::{Arena, Json};

use super::{check_with, describe, inputs, no_answers, outcome};
use crate::Dialect::{self, *};
use crate::{Env, Evaluation, Expect, Program, Reads, Variables};

#[test]
fn each_dialect_has_its_own_features() {
    let all = [Validating, Mutating, Generating, Deleting, Native, NativeMutating, Webhook];
    let cases: &[(&str, &[Dialect])] = &[
        ("[1, 'a']", &[Generating, Deleting]),
        ("duration('1d')", &[Generating, Deleting]),
        ("[1].all(i, v, i < v)", &[Validating, Mutating, Native, NativeMutating, Webhook]),
        ("cel.bind(x, 1, x)", &[Validating, Mutating, Generating, Deleting]),
        ("math.abs(1)", &[Validating, Mutating, Generating, Deleting]),
        ("resource.List('v1', 'pods', '')", &[Validating, Mutating, Generating, Deleting]),
        ("request.object", &[Validating, Mutating, Generating, Deleting]),
        ("parseServiceAccount('')", &[Validating, Mutating]),
        ("exceptions.allowedValues", &[Validating, Mutating, Generating, Deleting]),
        ("Object{}", &[Mutating, NativeMutating]),
        ("jsonpatch.escapeKey('')", &[Mutating, NativeMutating]),
        ("generator.Apply('', [])", &[Generating]),
        ("params", &[Native, NativeMutating]),
        ("authorizer.requestResource", &[Native, NativeMutating, Webhook]),
        ("namespaceObject", &all[..6]),
        ("'a'.orValue('b')", &all[..6]),
        ("quantity('1').isInteger() && object.?a.orValue(true)", &all),
    ];
    for (source, expected) in cases {
        let accepting: Vec<_> = all.into_iter().filter(|d| Env::new(*d).compile(source, Expect::Any).is_ok()).collect();
        assert_eq!(accepting, *expected, "{source}");
    }
}

#[test]
fn dialects_differ_at_run_time() {
    super::check_in(
        Webhook,
        &[("object.?n.orValue(object.missing)", "3"), ("object.n.orValue(1)", "error: no such overload")],
    );
    super::check_in(Deleting, &[("request.name", "error: no such attribute(s): request")]);
    super::check(&[(
        "exceptions.allowedImages + exceptions.allowedValues + [request.operation]",
        r#"["nginx","CREATE"]"#,
    )]);
}

#[track_caller]
fn check_as(expect: Expect, cases: &[(&str, &str)]) {
    check_with(|source| outcome(Env::new(Mutating), &no_answers(), expect, source), cases);
}

#[test]
fn a_field_requires_its_exact_type() {
    check_as(
        Expect::Bool,
        &[("object.n > 1", "true"), ("object.yes", "refused: output is expected to be of type bool")],
    );
    check_as(
        Expect::String,
        &[("'a' + object.s", r#""atext""#), ("object.s + object.s", "refused: output is expected…")],
    );
    check_as(Expect::StringOrNull, &[("null", "null"), ("1", "refused: output is expected to be either of type…")]);
    check_as(Expect::Map, &[("{'a': object.n}", r#"{"a":3}"#), ("object", "refused: output type must be a map")]);
    check_as(Expect::Object, &[("Object.spec{}", "refused: output is expected to be of type Object")]);
    check_as(Expect::JsonPatch, &[("[1]", "refused: output is expected to be of type list")]);
    assert_eq!(Env::new(Native).compile("object.a", Expect::Bool).unwrap_err().found_type(), Some("dyn"));
}

#[test]
fn only_a_generating_policy_may_annotate_with_a_dynamic_value() {
    check_as(Expect::StringOrNull, &[("object.s", "refused: output is expected to be either…")]);
    check_with(
        |source| outcome(Env::new(Generating), &no_answers(), Expect::StringOrNull, source),
        &[("object.s", r#""text""#), ("object.n", "error: type conversion error from 'int' to 'string'")],
    );
}

#[test]
fn patches() {
    check_as(
        Expect::Object,
        &[
            (
                "Object{a: Object.a{b: [Object.a.b{c: 1, ?d: object.?x}]}, e: {'f': null}}",
                r#"{"a":{"b":[{"c":1}]},"e":{"f":null}}"#,
            ),
            ("object.yes ? Object{} : Object{a: 1}", "{}"),
            (
                "Object{spec: {'k': [Object.x{}]}}",
                "error: type mismatch: unexpected type name \"Object.x\", expected \"Object.spec\", which matches field \
                 name path from root Object type",
            ),
        ],
    );
    check_as(
        Expect::JsonPatch,
        &[
            ("[JSONPatch{op: 'remove', path: '/' + jsonpatch.escapeKey('~/')}]", r#"[{"op":"remove","path":"/~0~1"}]"#),
            ("[JSONPatch{value: Object.x{y: Object.x.y{}}}]", r#"[{"value":{"y":{}}}]"#),
            ("[JSONPatch{value: Object.x{y: Object.z{}}}]", "error: type mismatch: unexpected type name…"),
            ("object.yes ? [] : [JSONPatch{}]", "[]"),
            ("[JSONPatch{op: 1}]", "refused: expected type of field 'op' is 'string' but provided type is 'int'"),
            ("[JSONPatch{to: 1}]", "refused: undefined field 'to'"),
        ],
    );
}

#[track_caller]
fn check_variables(dialect: Dialect, cases: &[(&str, &str)]) {
    let run = |source: &str| {
        let mut env = Env::new(dialect);
        env.add_variable("size", "size(object.list)").unwrap();
        env.add_variable("twice", "variables.size * 2").unwrap();
        env.add_variable("failing", "object.missing").unwrap();
        env.add_variable("early", "variables.late").unwrap_err();
        env.add_variable("late", "1").unwrap();
        outcome(env, &no_answers(), Expect::Any, source)
    };
    check_with(run, cases);
}

#[test]
fn variables_are_typed_and_lazy() {
    check_variables(
        Validating,
        &[
            ("[5].map(x, x + variables.twice)", "[11]"),
            ("has(variables.size) && variables.?size.value() == 3", "true"),
            ("variables.size + 'a'", "refused: found no matching overload for '_+_' applied to '(int, string)'"),
            ("variables.other", "refused: undefined field 'other'"),
            ("has(variables.failing)", "error: no such key: missing"),
            ("variables.failing || true", "true"),
            (
                "variables.early",
                "error: composited variable \"early\" fails to compile: ERROR: <input>:1:10: undefined…",
            ),
            ("[{'size': 1}].map(variables, variables.size)", "[1]"),
        ],
    );
    let wrapped = "error: composited variable \"failing\" fails to evaluate: no such key: missing";
    check_variables(Native, &[("variables.failing", wrapped)]);
}

#[test]
fn a_variable_keeps_its_first_value_when_the_object_changes() {
    let mut env = Env::new(Mutating);
    env.add_variable("n", "object.n").unwrap();
    let program = env.compile("[variables.n, object.n]", Expect::Any).unwrap();
    let (arena, answers, variables) = (Arena::new(), no_answers(), env.into_variables());
    let mut evaluation = Evaluation::new(&arena, &answers, &variables, inputs(&arena));
    assert_eq!(describe(evaluation.json(&program)), "[3,3]");
    evaluation.inputs_mut().object = Json::object(&arena, [("n", Json::Int(4))]);
    assert_eq!(describe(evaluation.json(&program)), "[3,4]");
}

#[test]
fn a_program_knows_what_it_reads() {
    let none = Reads::default();
    let cases = [
        ("object.a == request.operation && json.unmarshal('1') == 1", none),
        ("[1].all(oldObject, oldObject > 0)", none),
        ("oldObject.a == request.name", Reads { old_object: true, ..none }),
        ("request.?oldObject", Reads { old_object: true, ..none }),
        ("has(request.userInfo.uid)", Reads { requester: true, ..none }),
        ("dyn(request).name", Reads { old_object: true, requester: true, ..none }),
        ("namespaceObject.metadata", Reads { namespace_object: true, ..none }),
        ("variables.now", Reads { variables: true, ..none }),
        ("globalContext.Get('a')", Reads { lookups: true, ..none }),
        ("random()", Reads { clock_or_random: true, ..none }),
    ];
    let mut env = Env::new(Validating);
    env.add_variable("now", "time.now()").unwrap();
    for (source, expected) in cases {
        assert_eq!(env.compile(source, Expect::Any).unwrap().reads(), expected, "{source}");
    }
    assert_eq!(env.into_variables().reads(), Reads { clock_or_random: true, ..none });
}

#[test]
fn a_compile_error_points_at_each_cause() {
    let error = Env::new(Validating).compile("true &&\n 'é' == x || y", Expect::Bool).unwrap_err();
    assert_eq!(error.position(), Some((2, 9)));
    assert_eq!(
        error.to_string(),
        "ERROR: <input>:2:9: undeclared reference to 'x' (in container '')\n |  'é' == x || y\n | ........^\n\
         ERROR: <input>:2:14: undeclared reference to 'y' (in container '')\n |  'é' == x || y\n | .............^"
    );
}

#[test]
fn compiled_nodes_keep_their_spans_and_constants_are_folded() {
    use crate::program::{Constant, Op};

    let program = Env::new(Validating).compile(" (object.a) in ['a' + 'b'] ", Expect::Bool).unwrap();
    let Op::Call(_, args) = &program.root.op else { panic!("not a call") };
    let texts =
        [&program.root, &args[0], &args[1]].map(|n| program.source().get(n.span.start as usize..n.span.end as usize));
    assert_eq!(texts.map(Option::unwrap), ["(object.a) in ['a' + 'b']", "object.a", "['a' + 'b']"]);
    assert!(matches!(&args[1].op, Op::Constant(Constant::List(items)) if matches!(**items, [Constant::Str(_)])));
}

const _: fn(Program, Variables) -> Box<dyn Send + Sync> = |program, variables| Box::new((program, variables));
