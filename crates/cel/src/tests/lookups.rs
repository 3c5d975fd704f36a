//! The functions that ask the outside world, and the confinement of namespaced policies.

use std::sync::Arc;

use ephor_json::{Arena, Document, Json};
use ephor_lookup::{Answers, Failure, Lookup};

use super::{check_with, describe, inputs, no_answers, outcome};
use crate::{Dialect, Env, Evaluation, Expect, Stop, Variables};

/// Gives every lookup the same reply. The result is what was asked, in short, and then the outcome.
fn converse(env: &Env, reply: Result<&str, Failure>, source: &str) -> String {
    let program = match env.compile(source, Expect::Any) {
        Ok(program) => program,
        Err(error) => return format!("refused: {}", error.to_string().splitn(3, ": ").last().unwrap()),
    };
    let (mut answers, mut transcript, variables) = (no_answers(), String::new(), Variables::default());
    loop {
        let arena = Arena::new();
        match Evaluation::new(&arena, &answers, &variables, inputs(&arena)).json(&program) {
            Err(Stop::Needed(lookup)) => {
                transcript += &format!("{} -> ", summary(&lookup));
                answers.insert(*lookup, reply.clone().map(|text| Arc::new(Document::parse(text).unwrap())));
            }
            result => return transcript + &describe(result),
        }
    }
}

fn summary(lookup: &Lookup) -> String {
    let (verb, collection, detail) = match lookup {
        Lookup::Get { collection, name } => ("get", collection, name.clone()),
        Lookup::List { collection, labels } => ("list", collection, format!("{labels:?}")),
        Lookup::Create { collection, body } => ("create", collection, body.clone()),
        Lookup::Http(call) => {
            return format!("{:?} {} {:?} {:?} {:?}", call.method, call.url, call.headers, call.body, call.ca_bundle);
        }
        other => return format!("{other:?}"),
    };
    format!("{verb} {} {} in '{}' {detail}", collection.api_version, collection.resource, collection.namespace)
}

#[track_caller]
fn check(env: Env, reply: Result<&str, Failure>, cases: &[(&str, &str)]) {
    check_with(|source| converse(&env, reply.clone(), source), cases);
}

#[test]
fn resources_and_other_sources() {
    check(
        Env::new(Dialect::Validating),
        Ok(r#"{"resource": "pods", "n": 1}"#),
        &[
            ("resource.Get('v1', 'pods/status', 'a', 'b').n + 1", "get v1 pods/status in 'a' b -> 2"),
            ("resource.list('apps/v1', 'x', '', {'k': 'v'}).n", r#"list apps/v1 x in '' {"k": "v"} -> 1"#),
            ("resource.Post('v1', 'x', {'a': [1]}).n", r#"create v1 x in '' {"a":[1]} -> 1"#),
            ("resource.Post('v1', 'x', 'a', {}).n", "create v1 x in 'a' {} -> 1"),
            (
                "resource.List(resource.ToGVR('v1', 'Pod'), 'a').n",
                r#"Resource { api_version: "v1", kind: "Pod" } -> list v1 pods in 'a' {} -> 1"#,
            ),
            ("globalContext.get('a', 'b').n", r#"GlobalContext { name: "a", projection: "b" } -> 1"#),
            (
                "image.GetMetadata('app').n + 0.5",
                r#"Image(Image { reference: "app", access: Access { own: false, insecure: false, providers: [], secrets: [] } }) -> 1.5"#,
            ),
            ("dyn(namespaceObject).n", r#"Namespace { name: "shop" } -> 1"#),
        ],
    );
}

#[test]
fn http_replies() {
    let env = || Env::new(Dialect::Validating);
    check(
        env(),
        Ok(r#"{"status": 404, "body": "{\"a\": 1}"}"#),
        &[
            ("http.Get('u', {'h': 'v'})", r#"Get u {"h": "v"} None None -> {"a":1,"statusCode":404}"#),
            ("http.Client('pem').Post('u', [1]).statusCode + 1", r#"Post u {} Some("[1]\n") Some("pem") -> 405"#),
        ],
    );
    for (body, expected) in [("[1]", "[1]"), ("plain", "null")] {
        let expected = format!(r#"Get u {{}} None None -> {{"body":{expected},"statusCode":200}}"#);
        check(env(), Ok(&format!(r#"{{"status": 200, "body": "{body}"}}"#)), &[("http.get('u')", &expected)]);
    }
}

#[test]
fn failures_are_errors_with_a_prefix() {
    let env = Env::new(Dialect::Validating);
    let run = |source: &str| {
        converse(&env, Err(Failure::Forbidden("no".into())), source).split(" -> ").last().unwrap().into()
    };
    check_with(
        run,
        &[
            ("resource.Get('v1', 'x', '', 'a')", "error: failed to get resource: permission denied: no"),
            ("resource.List('v1', 'x', '')", "error: failed to list resource: permission denied: no"),
            ("resource.Post('v1', 'x', {})", "error: failed to create resource: permission denied: no"),
            ("resource.ToGVR('v1', 'X')", "error: failed to map kind to resource: …"),
            ("http.Get('u')", "error: request failed: …"),
            ("globalContext.Get('a')", "error: failed to get global reference: …"),
            ("image.GetMetadata('a')", "error: failed to get image data: …"),
            ("http.Get('u').ok || true", "true"),
        ],
    );
}

#[test]
fn a_missing_answer_is_never_absorbed_and_never_asked_for_in_vain() {
    let run = |source: &str| {
        let mut env = Env::new(Dialect::Validating);
        env.add_variable("entry", "globalContext.Get('a')").unwrap();
        outcome(env, &no_answers(), Expect::Any, source)
    };
    check_with(
        run,
        &[
            ("variables.entry || true", "needs: GlobalContext…"),
            ("object.missing && variables.entry && false", "needs: GlobalContext…"),
            ("[1, 2].exists(x, x == 2 || variables.entry)", "needs: GlobalContext…"),
            ("has(variables.entry)", "needs: GlobalContext…"),
            ("object.yes || variables.entry", "true"),
            ("[2, 1].exists(x, x == 2 || variables.entry)", "true"),
            ("cel.bind(x, variables.entry, object.yes ? 1 : x)", "1"),
        ],
    );
}

#[test]
fn a_namespaced_policy_stays_in_its_namespace() {
    let confined = |allow_http| Env::new(Dialect::Generating).confined_to("own", allow_http);
    check(
        confined(false),
        Ok(r#"{"resource": "pods"}"#),
        &[
            ("resource.Get('v1', 'secrets', 'a')", "get v1 secrets in 'own' a -> …"),
            ("resource.List('v1', 'secrets')", "list v1 secrets in 'own' {} -> …"),
            ("resource.Post('v1', 'secrets', {})", "create v1 secrets in 'own' {} -> …"),
            ("resource.Get('v1', 'secrets', 'other', 'a')", "refused: found no matching overload for 'Get'…"),
            ("resource.List('v1', 'secrets', 'other')", "refused: found no matching overload for 'List'…"),
            ("generator.Apply('other', [])", "refused: found no matching overload for 'Apply'…"),
            ("dyn(resource).Get('v1', 'secrets', 'other', 'a')", "error: no such overload: Get(…"),
            ("dyn(resource).List('v1', 'secrets', 'other')", "error: no such overload: List(…"),
            ("dyn(resource).Post('v1', 'secrets', 'other', {})", "error: no such overload: Post(…"),
            ("dyn(resource).Get('entry')", "error: no such overload: Get(…"),
            ("dyn(resource).Client('pem').Get('u')", "error: no such overload: Client(…"),
            ("dyn(generator).Apply('other', [{}])", "error: no such overload: Apply(…"),
            ("resource.Get('v1', 'secrets', '../../other/secrets/a')", "error: invalid resource name…"),
            ("resource.List('v1', '../other')", "error: invalid resource \"..\"…"),
            ("resource.List('v1/namespaces/other', 'secrets')", "error: invalid API version…"),
            ("globalContext.Get('a')", "refused: globalContext is not available in namespaced policies…"),
            ("http.Get('u')", "refused: http calls are not allowed in namespaced policies: set --allowHTTP…"),
        ],
    );
    check(confined(true), Ok("{}"), &[("http.Get('u')", "Get u…")]);
}

#[test]
fn the_generator_records_what_it_is_given() {
    let cases = [
        (Env::new(Dialect::Generating), "['a', 'b'].all(ns, generator.Apply(ns, [{'n': object.n}]))", vec!["a", "b"]),
        (Env::new(Dialect::Generating).confined_to("own", false), "generator.apply([{'n': 3}])", vec!["own"]),
    ];
    for (env, source, namespaces) in cases {
        let program = env.compile(source, Expect::Bool).unwrap();
        let (arena, answers, variables) = (Arena::new(), no_answers(), env.into_variables());
        let mut evaluation = Evaluation::new(&arena, &answers, &variables, inputs(&arena));
        assert_eq!(evaluation.bool(&program), Ok(true));
        let object = Json::object(&arena, [("n", Json::Int(3))]);
        assert_eq!(evaluation.take_generated(), namespaces.into_iter().map(|ns| (ns, object)).collect::<Vec<_>>());
        assert_eq!(evaluation.take_generated(), []);
    }
}

#[test]
fn the_authorizer_creates_access_reviews() {
    let env = Env::new(Dialect::Native);
    let reply = Ok(r#"{"status": {"allowed": true, "reason": "why"}}"#);
    let preamble = r#"create authorization.k8s.io/v1 subjectaccessreviews in '' {"apiVersion":"authorization.k8s.io/v1","kind":"SubjectAccessReview","spec":"#;
    check_with(
        |source| converse(&env, reply.clone(), source).replace(preamble, "").replace('"', ""),
        &[
            (
                "authorizer.path('/a').check('get').reason()",
                "{groups:[dev],nonResourceAttributes:{path:/a,verb:get},user:ann}} -> why",
            ),
            (
                "authorizer.requestResource.subresource('scale').labelSelector('a=b').check('get').allowed()",
                "{groups:[dev],resourceAttributes:{group:apps,labelSelector:{rawSelector:a=b},name:web,namespace:shop,\
                 resource:deployments,subresource:scale,verb:get},user:ann}} -> true",
            ),
            (
                "authorizer.serviceAccount('a', 'b').group('').resource('r').namespace('n').name('m').check('v').errored()",
                "{groups:[system:serviceaccounts,system:serviceaccounts:a],resourceAttributes:{group:,name:m,namespace:n,\
                 resource:r,verb:v},user:system:serviceaccount:a:b}} -> false",
            ),
            ("authorizer.path(' ')", "error: path must not be empty"),
        ],
    );
    let source = "[authorizer.path('/').check('get')].map(d, !d.allowed() && d.errored() ? d.error() : '')";
    assert!(converse(&env, Err(Failure::Other("away".into())), source).ends_with(r#"-> ["away"]"#));
}

#[test]
fn random_values_follow_the_seed_and_the_stream() {
    let program = Env::new(Dialect::Validating).compile("random()", Expect::String).unwrap();
    let draw = |seed, stream| {
        let (arena, answers, variables) = (Arena::new(), Answers::new(no_answers().now(), seed), Variables::default());
        describe(
            Evaluation::new(&arena, &answers, &variables, inputs(&arena)).with_random_stream(stream).json(&program),
        )
    };
    assert_eq!(draw(1, "a"), draw(1, "a"));
    assert_ne!(draw(1, "a"), draw(2, "a"));
    assert_ne!(draw(1, "a"), draw(1, "b"));
}
